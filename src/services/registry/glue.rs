//! The API of the AWS Glue Schema Registry.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use super::api::{Draft, NoSchema, Version, format_named};
use super::aws::Aws;
use super::http::{Http, HttpFailure, base_url};
use crate::config::RegistrySettings;
use crate::core::decode::{SchemaId, WriterSchema};
use crate::core::encode::Prefix;
use crate::core::problem::Problem;
use crate::core::value::excerpt;

const DEFAULT_REGISTRY: &str = "default-registry";
/// Glue checks a new version's compatibility after it has answered.
const PENDING_PAUSE: Duration = Duration::from_millis(500);
const MAX_PENDING_PAUSES: u32 = 60;

pub struct Glue {
    http: Http,
    aws: Aws,
    /// It replaces the region's own.
    endpoint: Option<Url>,
    /// Where `produce` registers.
    registry: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stored {
    schema_definition: String,
    data_format: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    schema_version_id: String,
    #[serde(alias = "SchemaVersionStatus")]
    status: String,
    #[serde(alias = "LatestSchemaVersion", default)]
    version_number: Value,
}

#[derive(Deserialize)]
struct ErrorBody {
    #[serde(rename = "__type")]
    kind: String,
    #[serde(alias = "Message", default)]
    message: String,
}

impl Glue {
    pub fn new(settings: &RegistrySettings) -> Result<Self, String> {
        let http = Http::new(settings, explain)?;
        let has_url = !settings.url.expose().is_empty();
        Ok(Self {
            aws: Aws::new(http.client.clone(), settings.region.clone()),
            http,
            endpoint: has_url.then(|| base_url(settings)).transpose()?,
            registry: settings.group.clone().unwrap_or(DEFAULT_REGISTRY.into()),
        })
    }

    /// A version's text never changes, so its status doesn't matter to a reader.
    pub async fn schema(&self, id: u128) -> Result<WriterSchema, NoSchema> {
        let stored: Stored = self.by_id(&Uuid::from_u128(id).to_string()).await?;
        WriterSchema::parse(format_named(&stored.data_format)?, &stored.schema_definition, &[])
            .map_err(NoSchema::Unusable)
    }

    pub async fn probe(&self) -> Result<Option<Problem>, HttpFailure> {
        match self.by_id::<Stored>(&Uuid::nil().to_string()).await {
            Ok(_) | Err(HttpFailure::Absent) => Ok(None),
            Err(HttpFailure::Denied) => {
                let warning = Problem::new(
                    "it takes the credentials but denies the request for an id that it lacks, so \
                     an event with a wrong id can hold its partition",
                );
                Ok(Some(warning.help("allow glue:GetSchemaVersion on the resource \"*\"")))
            }
            Err(failure) => Err(failure),
        }
    }

    pub async fn latest(&self, name: &str) -> Result<Version, HttpFailure> {
        let newest = json!({ "LatestVersion": true });
        let body = json!({ "SchemaId": self.schema_id(name), "SchemaVersionNumber": newest });
        self.available(self.call("GetSchemaVersion", &body).await?).await
    }

    /// A schema is created only if it is lacking, so adding a version takes no right to create.
    pub async fn register(&self, draft: &Draft<'_>) -> Result<Version, HttpFailure> {
        let version =
            json!({ "SchemaId": self.schema_id(draft.subject), "SchemaDefinition": draft.text });
        let schema = json!({
            "RegistryId": { "RegistryName": self.registry },
            "SchemaName": draft.subject,
            "DataFormat": draft.type_name(),
            "Compatibility": "BACKWARD",
            "SchemaDefinition": draft.text,
        });
        let mut state = self.call("RegisterSchemaVersion", &version).await;
        if let Err(HttpFailure::Absent) = state {
            state = match self.call("CreateSchema", &schema).await {
                Err(HttpFailure::Exists) => self.call("RegisterSchemaVersion", &version).await,
                Err(HttpFailure::Absent) => Err(HttpFailure::Other(format!(
                    "it has no registry {:?}; check `name` under [registry]",
                    self.registry
                ))),
                other => other,
            };
        }
        self.available(state?).await
    }

    async fn available(&self, mut state: State) -> Result<Version, HttpFailure> {
        for _ in 0..MAX_PENDING_PAUSES {
            if state.status != "PENDING" {
                break;
            }
            tokio::time::sleep(PENDING_PAUSE).await;
            state = self.by_id(&state.schema_version_id).await?;
        }
        let id = Uuid::try_parse(&state.schema_version_id);
        let id = id.map_err(|_| HttpFailure::NoSuchPath(StatusCode::OK))?.as_u128();
        let cause = match &*state.status {
            "AVAILABLE" => {
                let number = state.version_number;
                return Ok(Version { id: SchemaId::Guid(id), prefix: Prefix::Glue(id), number });
            }
            "FAILURE" => "the version is not compatible with the earlier ones".into(),
            other => format!("the version's status is {}", excerpt(other.as_bytes())),
        };
        Err(HttpFailure::Other(cause))
    }

    async fn by_id<T: DeserializeOwned>(&self, id: &str) -> Result<T, HttpFailure> {
        self.call("GetSchemaVersion", &json!({ "SchemaVersionId": id })).await
    }

    fn schema_id(&self, name: &str) -> Value {
        json!({ "RegistryName": self.registry, "SchemaName": name })
    }

    async fn call<T: DeserializeOwned>(
        &self,
        action: &str,
        body: &Value,
    ) -> Result<T, HttpFailure> {
        let session = self.aws.session().await.map_err(HttpFailure::Other)?;
        let url = self.endpoint.clone().map_or_else(|| endpoint_of(&session.region), Ok)?;
        let target = format!("AWSGlue.{action}");
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        let request =
            session.signed_post(&self.http.client, "glue", url, &headers, body.to_string());
        let answer = self.http.json(request.map_err(HttpFailure::Other)?).await;
        if let Err(HttpFailure::Denied | HttpFailure::Unrecognized(_)) = answer {
            self.aws.forget_session().await;
        }
        answer
    }
}

fn endpoint_of(region: &str) -> Result<Url, HttpFailure> {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let is_name = region.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    let url = Url::parse(&format!("https://glue.{region}.{domain}/")).ok().filter(|_| is_name);
    url.ok_or_else(|| {
        HttpFailure::Other(format!("{} is no AWS region", excerpt(region.as_bytes())))
    })
}

/// The message about a wrong signature repeats the session's token, so few messages are quoted.
fn explain(status: StatusCode, body: &[u8]) -> Option<HttpFailure> {
    let Ok(ErrorBody { kind, message }) = serde_json::from_slice(body) else {
        let is_refusal = matches!(status.as_u16(), 401 | 403);
        return is_refusal.then(|| HttpFailure::Unrecognized(status.to_string()));
    };
    let name = kind
        .rsplit('#')
        .next()
        .filter(|it| it.len() < 64 && it.chars().all(char::is_alphabetic))?;
    Some(match name {
        "EntityNotFoundException" => HttpFailure::Absent,
        "AlreadyExistsException" => HttpFailure::Exists,
        "AccessDeniedException" => HttpFailure::Denied,
        "InvalidInputException" => HttpFailure::quoting(name, &message),
        _ if ["Signature", "Token", "Client"].iter().any(|part| name.contains(part)) => {
            HttpFailure::Unrecognized(name.into())
        }
        _ => HttpFailure::Other(format!("it answered {name}")),
    })
}

#[cfg(test)]
mod tests {
    use super::endpoint_of;

    #[test]
    fn a_region_names_its_endpoint_and_no_other_host() {
        let url = |region| endpoint_of(region).map(String::from).ok();
        assert_eq!(url("eu-west-1").unwrap(), "https://glue.eu-west-1.amazonaws.com/");
        assert_eq!(url("cn-north-1").unwrap(), "https://glue.cn-north-1.amazonaws.com.cn/");
        assert_eq!(url("example.org/"), None);
    }
}
