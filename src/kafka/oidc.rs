//! Tokens for OAUTHBEARER, by OpenID Connect's client credentials grant. librdkafka can fetch them
//! itself only if libcurl is installed where it is built.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rdkafka::ClientConfig;
use serde_json::Value;

use super::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Provider {
    url: String,
    client_id: String,
    secret: String,
    scope: Option<String>,
    ca_file: Option<String>,
    extensions: String,
}

pub struct Token {
    pub value: String,
    pub expires_at_ms: i64,
    pub principal: String,
    /// Names and values, in turn.
    pub extensions: Vec<String>,
}

impl Provider {
    pub fn of(config: &ClientConfig) -> Option<Self> {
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

    /// The token that all of this process's clients share. It blocks when a new one is due, after
    /// four fifths of the last one's life.
    pub fn token(&self) -> Result<Arc<Token>> {
        static LAST: Mutex<Option<(Instant, Result<Arc<Token>>)>> = Mutex::new(None);
        let mut last = LAST.lock().expect("no holder panics");
        if let Some((_, outcome)) = last.as_ref().filter(|(due, _)| Instant::now() < *due) {
            return outcome.clone();
        }
        // The caller may be on a runtime, where no other can be started.
        let fetch = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime can be started").block_on(self.fetch())
        };
        let outcome =
            std::thread::scope(|scope| scope.spawn(fetch).join().expect("does not panic"));
        let life_ms = outcome.as_ref().map_or(0, |token| token.expires_at_ms - now_ms());
        let life = Duration::from_millis(life_ms.try_into().unwrap_or(0));
        last.insert((Instant::now() + RETRY_AFTER.max(life * 4 / 5), outcome.map(Arc::new)))
            .1
            .clone()
    }

    async fn fetch(&self) -> Result<Token> {
        let failed = |cause: String| {
            Error::Unavailable(format!("no token from the identity provider: {cause}"))
        };
        let broken = |error: reqwest::Error| failed(format!("{:#}", error.without_url()));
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
            .ok_or_else(|| failed("its answer has no access_token".into()))?;
        let stated =
            answer["expires_in"].as_i64().map(|seconds| now_ms() / 1000 + seconds.min(1 << 32));
        let expires_at = stated
            .or_else(|| jwt_expiry(value))
            .ok_or_else(|| failed("its token has no expiry".into()))?;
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

fn jwt_expiry(token: &str) -> Option<i64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"]
        .as_i64()
        .map(|seconds| seconds.min(1 << 36))
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
