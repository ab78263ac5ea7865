//! Tokens for OAUTHBEARER, by OpenID Connect's client credentials grant. librdkafka can fetch them
//! itself only if libcurl is installed where it is built.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rdkafka::ClientConfig;
use serde_json::Value;

use super::tokens::{Token, Tokens, now_ms};
use super::{Error, Result};
use crate::services::request::root_cause;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The tokens that all of this process's clients share, if they log in by OIDC.
pub fn tokens(config: &ClientConfig) -> Option<Arc<Tokens>> {
    static TOKENS: OnceLock<Arc<Tokens>> = OnceLock::new();
    let provider = Provider::of(config)?;
    let fetch = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| failed(cause.to_string()))?;
        let token = runtime.block_on(provider.fetch());
        // Looking up the provider's name may still be blocking.
        runtime.shutdown_background();
        token
    };
    Some(TOKENS.get_or_init(|| Tokens::keep_fresh(fetch)).clone())
}

struct Provider {
    url: String,
    client_id: String,
    secret: String,
    scope: Option<String>,
    ca_file: Option<String>,
    extensions: String,
}

impl Provider {
    fn of(config: &ClientConfig) -> Option<Self> {
        let property =
            |name: &str| config.get(&format!("sasl.oauthbearer.{name}")).map(String::from);
        property("method").filter(|method| method.eq_ignore_ascii_case("oidc"))?;
        Some(Self {
            url: property("token.endpoint.url").unwrap_or_default(),
            client_id: property("client.id").unwrap_or_default(),
            secret: property("client.secret").unwrap_or_default(),
            scope: property("scope"),
            ca_file: config.get("https.ca.location").map(String::from),
            extensions: property("extensions").unwrap_or_default(),
        })
    }

    async fn fetch(&self) -> Result<Token> {
        let mut client = reqwest::Client::builder().timeout(TIMEOUT);
        if let Some(path) = &self.ca_file {
            let pem = std::fs::read(path).map_err(|cause| failed(format!("{path}: {cause}")))?;
            client = client
                .tls_certs_merge(reqwest::Certificate::from_pem_bundle(&pem).map_err(broken)?);
        }
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let request = client.build().map_err(broken)?.post(&self.url);
        let request = request.basic_auth(&self.client_id, Some(&self.secret));
        let request =
            request.header("content-type", "application/x-www-form-urlencoded").body(form);
        let response = request.send().await.map_err(broken)?;
        if matches!(response.status().as_u16(), 400 | 401 | 403) {
            let status = response.status();
            return Err(Error::Denied(format!(
                "the identity provider gave no token, but {status}"
            )));
        }
        let answer: Value =
            response.error_for_status().map_err(broken)?.json().await.map_err(broken)?;
        let value = answer["access_token"]
            .as_str()
            .filter(|value| !value.is_empty())
            .ok_or_else(|| failed("its answer has no access_token".into()))?;
        let stated =
            answer["expires_in"].as_i64().map(|seconds| now_ms() / 1000 + seconds.min(1 << 32));
        let expires_at = stated
            .or_else(|| jwt_expiry(value))
            .ok_or_else(|| failed("its token has no expiry".into()))?;
        if expires_at <= now_ms() / 1000 {
            return Err(failed("its token has expired, by this machine's clock".into()));
        }
        let extensions = self.extensions.split(',').filter_map(|pair| pair.split_once('='));
        Ok(Token {
            value: value.into(),
            expires_at_ms: expires_at.saturating_mul(1000),
            principal: self.client_id.clone(),
            extensions: extensions
                .flat_map(|(name, value)| [name.trim().into(), value.trim().into()])
                .collect(),
        })
    }
}

fn failed(cause: String) -> Error {
    Error::Unavailable(format!("no token from the identity provider: {cause}"))
}

fn broken(error: reqwest::Error) -> Error {
    failed(root_cause(error))
}

fn jwt_expiry(token: &str) -> Option<i64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"]
        .as_i64()
        .map(|seconds| seconds.min(1 << 36))
}
