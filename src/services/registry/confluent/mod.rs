//! Confluent's API, which Redpanda and Karapace have too.

mod lookup;
mod rules;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use url::Url;

use super::api::{Draft, Version};
use super::http::{Http, HttpFailure, base_url, joined};
use crate::config::RegistrySettings;
use crate::core::decode::SchemaId;
use crate::core::encode::Prefix;
use crate::core::problem::Problem;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const ACCEPTED: &str = "application/vnd.schemaregistry.v1+json, application/json";
const LARGEST_ID: u32 = i32::MAX as u32;

pub struct Confluent {
    http: Http,
    base: Url,
}

#[derive(Deserialize)]
struct WithId {
    id: u32,
}

#[derive(Deserialize)]
struct WithVersion {
    version: i32,
}

#[derive(Deserialize)]
struct ErrorBody {
    error_code: u32,
    #[serde(default)]
    message: String,
}

impl Confluent {
    pub fn new(settings: &RegistrySettings) -> Result<Self, String> {
        Ok(Self { base: base_url(settings)?, http: Http::new(settings, explain)? })
    }

    pub async fn register(&self, draft: &Draft<'_>) -> Result<Version, HttpFailure> {
        let references = Value::from_iter(draft.imports.iter().map(
            |(name, version)| json!({ "name": name, "subject": name, "version": version.number }),
        ));
        let body = json!({
            "schema": draft.text,
            "schemaType": draft.type_name(),
            "references": references,
        });
        let WithId { id } = self.post(&["subjects", draft.subject, "versions"], &body).await?;
        let WithVersion { version } = self.post(&["subjects", draft.subject], &body).await?;
        Ok(version_of(id, version.into()))
    }

    pub async fn latest(&self, subject: &str) -> Result<Version, HttpFailure> {
        Ok(version_of(self.newest_id(subject).await?, "latest".into()))
    }

    async fn newest_id(&self, subject: &str) -> Result<u32, HttpFailure> {
        let WithId { id } =
            self.get(self.url(&["subjects", subject, "versions", "latest"])).await?;
        Ok(id)
    }

    pub async fn probe(&self, subject: Option<&str>) -> Result<Option<Problem>, HttpFailure> {
        match self.by_id(LARGEST_ID, subject).await {
            Ok(_) | Err(HttpFailure::Absent) => return Ok(None),
            Err(HttpFailure::ForbiddenOrAbsent) => {}
            Err(failure) => return Err(failure),
        }
        // Any user who is let in may list subjects. The prefix keeps the list short.
        let mut subjects = self.url(&["subjects"]);
        subjects.query_pairs_mut().append_pair("subjectPrefix", "tallyfold");
        self.get::<Vec<IgnoredAny>>(subjects).await?;
        let warning = Problem::new(
            "it answers 403 for an id that it lacks, so an event with a wrong id can hold its \
             partition",
        );
        Ok(Some(warning.help("let this user describe the registry")))
    }

    fn url(&self, path: &[&str]) -> Url {
        joined(&self.base, path)
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, HttpFailure> {
        self.http.json(self.http.client.get(url).header(ACCEPT, ACCEPTED)).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &Value,
    ) -> Result<T, HttpFailure> {
        let request = self.http.client.post(self.url(path)).header(ACCEPT, ACCEPTED);
        self.http.json(request.header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string())).await
    }
}

fn version_of(id: u32, number: Value) -> Version {
    Version { id: SchemaId::Id(id), prefix: Prefix::Confluent(id), number }
}

fn explain(status: StatusCode, body: &[u8]) -> Option<HttpFailure> {
    let ErrorBody { error_code, message } = serde_json::from_slice(body).ok()?;
    match (status.as_u16(), error_code) {
        // No such subject, version or schema. A path that a registry doesn't serve has the code 404.
        (404, 40401..=40403) => Some(HttpFailure::Absent),
        (409 | 422, _) => Some(HttpFailure::quoting(status, &message)),
        _ => None,
    }
}
