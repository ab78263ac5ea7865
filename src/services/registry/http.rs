//! Requests to the registry, and what their failures mean.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use crate::config::RegistrySettings;
use crate::core::decode::MAX_EVENT_BYTES;
use crate::services::request::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const CHECK_LOGIN: &str =
    "check `user` and `password`, or `token`, under [registry], and their rights";

/// Why a request gave no answer. None of these holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum HttpFailure {
    /// The registry itself says so.
    #[error("it has no such schema")]
    Absent,
    #[error(
        "it answered {0}, and not as a registry does; check `url` under [registry], its path too"
    )]
    NoSuchPath(StatusCode),
    #[error("it answered 403 Forbidden; {CHECK_LOGIN}")]
    Forbidden,
    #[error(
        "it answered 403 Forbidden, and won't say whether it has that id; {CHECK_LOGIN}. Let this \
         user describe the registry, so that events with a wrong id can be rejected"
    )]
    ForbiddenOrAbsent,
    #[error("it has that schema already")]
    Exists,
    #[error(
        "it answered AccessDeniedException; reading takes the right glue:GetSchemaVersion, and \
         `produce` also glue:RegisterSchemaVersion and glue:CreateSchema"
    )]
    Denied,
    #[error("it answered {0}; check the AWS credentials, the region and this machine's clock")]
    Unrecognized(String),
    #[error("{0}")]
    Other(String),
}

/// What one API's own error bodies mean. `None` leaves it to the status.
pub type Explain = fn(StatusCode, &[u8]) -> Option<HttpFailure>;

pub struct Http {
    pub client: Client,
    credentials: HeaderMap,
    explain: Explain,
}

impl HttpFailure {
    /// Only for a refusal of what was sent: other messages may repeat the credentials.
    pub fn quoting(answer: impl std::fmt::Display, message: &str) -> Self {
        let message: String = message.chars().take(400).collect();
        Self::Other(format!("it answered {answer}: {message:?}"))
    }
}

impl Http {
    pub fn new(settings: &RegistrySettings, explain: Explain) -> Result<Self, String> {
        let mut client = Client::builder()
            .user_agent(concat!("tallyfold/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);
        if let Some(path) = &settings.ca_file {
            let unusable = |why: &dyn std::fmt::Display| {
                format!("the registry's ca_file {}: {why}", path.display())
            };
            let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
            let certificates =
                Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            client = client.tls_certs_merge(
                certificates.ok_or_else(|| unusable(&"it holds no PEM certificate"))?,
            );
        }
        Ok(Self {
            client: client
                .build()
                .map_err(|error| format!("the registry's client: {}", root_cause(error)))?,
            credentials: credentials(settings)?,
            explain,
        })
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, HttpFailure> {
        let (status, body) = self.send(request).await?;
        serde_json::from_slice(&body).map_err(|_| HttpFailure::NoSuchPath(status))
    }

    pub async fn text(&self, request: RequestBuilder) -> Result<String, HttpFailure> {
        let (_, body) = self.send(request).await?;
        Ok(String::from_utf8_lossy(&body).into())
    }

    async fn send(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), HttpFailure> {
        // This replaces the header that credentials in the URL have become.
        let request = request.headers(self.credentials.clone());
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = read_body(response).await?;
        if status.is_success() {
            return Ok((status, body));
        }
        Err((self.explain)(status, &body).unwrap_or_else(|| match status.as_u16() {
            400 | 404 | 405 => HttpFailure::NoSuchPath(status),
            401 => HttpFailure::Other(format!("it answered {status}; {CHECK_LOGIN}")),
            403 => HttpFailure::Forbidden,
            _ => HttpFailure::Other(format!("it answered {status}")),
        }))
    }
}

pub fn base_url(settings: &RegistrySettings) -> Result<Url, String> {
    let url = Url::parse(settings.url.expose()).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or("`url` under [registry] must be one http:// or https:// URL".into())
}

pub fn joined(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
    url
}

fn credentials(settings: &RegistrySettings) -> Result<HeaderMap, String> {
    let value = match settings {
        RegistrySettings { token: Some(token), .. } => format!("Bearer {}", token.expose().trim()),
        RegistrySettings { user: Some(user), password, .. } => {
            let password = password.as_ref().map_or("", |password| password.expose());
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        }
        _ => return Ok(HeaderMap::new()),
    };
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| "`token` under [registry] holds a character that HTTP forbids")?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
}

async fn read_body(mut response: Response) -> Result<Vec<u8>, HttpFailure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_EVENT_BYTES {
            return Err(HttpFailure::Other("its answer is larger than 16 MiB".into()));
        }
    }
    Ok(body)
}

fn unreachable(error: reqwest::Error) -> HttpFailure {
    let cause = root_cause(error);
    let advice = if cause.contains("certificate") {
        "; for a private CA, set `ca_file` under [registry]"
    } else {
        ""
    };
    HttpFailure::Other(format!("it can't be reached: {cause}{advice}"))
}
