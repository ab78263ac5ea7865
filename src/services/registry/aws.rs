//! Finding AWS's credentials and region as its own tools do, and signing requests with them.

use std::time::{Duration, SystemTime};

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use reqwest::header::HeaderValue;
use reqwest::{Client, RequestBuilder};
use tokio::sync::Mutex;
use url::Url;

/// So that credentials don't expire on their way, or by a clock that is a little ahead.
const RENEWED_BEFORE: Duration = Duration::from_secs(300);

pub struct Aws {
    client: Client,
    configured_region: Option<String>,
    session: Mutex<Option<Session>>,
}

#[derive(Clone)]
pub struct Session {
    pub region: String,
    credentials: Credentials,
}

impl Aws {
    pub fn new(client: Client, configured_region: Option<String>) -> Self {
        Self { client, configured_region, session: Mutex::default() }
    }

    pub async fn session(&self) -> Result<Session, String> {
        let mut kept = self.session.lock().await;
        let soon = SystemTime::now() + RENEWED_BEFORE;
        match &*kept {
            Some(session) if session.credentials.expiry().is_none_or(|at| at > soon) => {
                Ok(session.clone())
            }
            _ => Ok(kept.insert(Box::pin(self.begin_session()).await?).clone()),
        }
    }

    /// Credentials in a file may be replaced without ever having named an expiry.
    pub async fn forget_session(&self) {
        *self.session.lock().await = None;
    }

    async fn begin_session(&self) -> Result<Session, String> {
        let config = self.load_config().await;
        let region = config.region().map(Region::to_string);
        let region =
            region.ok_or("no AWS region is set; set `region` under [registry], or AWS_REGION")?;
        let provider = config.credentials_provider().ok_or("there are no AWS credentials")?;
        // The causes behind this error may quote what a provider printed, so they are left out.
        let credentials = provider.provide_credentials().await.map_err(|error| {
            format!(
                "there are no AWS credentials ({error}); set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or run with a role"
            )
        })?;
        Ok(Session { region, credentials })
    }

    async fn load_config(&self) -> SdkConfig {
        let client = self.client.clone();
        let http = http_client_fn(move |settings, _| {
            let limits = settings.connect_timeout().zip(settings.read_timeout());
            let timeout = limits.map(|(connect, read)| connect + read);
            SharedHttpConnector::new(Connector { client: client.clone(), timeout })
        });
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http);
        if let Some(region) = &self.configured_region {
            loader = loader.region(Region::new(region.clone()));
        }
        loader.load().await
    }
}

impl Session {
    pub fn signed_post(
        &self,
        client: &Client,
        service: &str,
        url: Url,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<RequestBuilder, String> {
        let unsigned = |_| "the request can't be signed; check the AWS credentials".to_owned();
        let identity = self.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .expect("every parameter is set");
        let payload = SignableBody::Bytes(body.as_bytes());
        let signed = SignableRequest::new("POST", url.as_str(), headers.iter().copied(), payload)
            .and_then(|request| sign(request, &parameters.into()))
            .map_err(drop)
            .map_err(unsigned)?;
        let mut request = client.post(url);
        for (name, value) in headers.iter().copied().chain(signed.output().headers()) {
            let mut value = HeaderValue::try_from(value).map_err(drop).map_err(unsigned)?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(request.body(body))
    }
}

/// Makes the requests of the credential providers, so that AWS's own HTTP client isn't needed.
#[derive(Clone, Debug)]
struct Connector {
    client: Client,
    timeout: Option<Duration>,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().send(request))
    }
}

impl Connector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let failed = |error: reqwest::Error| match error.is_timeout() {
            true => ConnectorError::timeout(error.without_url().into()),
            false => ConnectorError::io(error.without_url().into()),
        };
        let request = request.try_into_http1x().map_err(|it| ConnectorError::user(it.into()))?;
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        *request.timeout_mut() = self.timeout;
        let response = self.client.execute(request).await.map_err(failed)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut answer =
            http::Response::new(SdkBody::from(response.bytes().await.map_err(failed)?));
        (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
        HttpResponse::try_from(answer).map_err(|error| ConnectorError::other(error.into(), None))
    }
}
