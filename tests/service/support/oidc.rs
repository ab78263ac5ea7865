//! What a test needs to be its own identity provider.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::{Config, setting};

/// A provider's answer, with an unsigned token that the broker takes for an hour. The client may
/// be told of a shorter life.
pub fn token_answer(stated_seconds: Option<u32>) -> String {
    let expiry = jiff::Timestamp::now().as_second() + 3600;
    let [header, claims] = [json!({"alg": "none"}), json!({"sub": "tallyfold", "exp": expiry})]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    json!({"access_token": format!("{header}.{claims}."), "expires_in": stated_seconds}).to_string()
}

impl Config {
    /// Logs in to Kafka, over TLS, with tokens from `provider`. It names no authority.
    pub fn with_oidc(&self, provider: &str) -> Self {
        self.with_brokers(&setting("KAFKA_SASL")).with_kafka(&[
            ("security.protocol", "sasl_ssl"),
            ("sasl.mechanism", "OAUTHBEARER"),
            ("sasl.oauthbearer.method", "oidc"),
            ("sasl.oauthbearer.token.endpoint.url", provider),
            ("sasl.oauthbearer.client.id", "tallyfold"),
            ("sasl.oauthbearer.client.secret", "right"),
        ])
    }
}
