//! The registry's calls for `produce` and `check`.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::http::HttpFailure;
use super::lookup::LARGEST_ID;
use super::{Reference, Registry, RegistryError};
use crate::core::decode::{Format, SchemaId};
use crate::core::problem::Problem;

#[derive(Deserialize)]
struct WithId {
    id: u32,
}

#[derive(Deserialize)]
struct WithVersion {
    version: i32,
}

impl Registry {
    /// Registers a schema under a subject, unless it is there already, and gives its id and version.
    pub async fn register(
        &self,
        subject: &str,
        format: Format,
        text: &str,
        references: &[Reference],
    ) -> Result<(SchemaId, i32), RegistryError> {
        let http = &self.shared.http;
        let schema_type = format.to_string().to_uppercase();
        let body = json!({ "schema": text, "schemaType": schema_type, "references": references });
        let failed =
            |failure| self.error(format_args!("register the subject {subject:?} in"), &failure);
        let WithId { id } =
            http.post(http.url(&["subjects", subject, "versions"]), &body).await.map_err(failed)?;
        let WithVersion { version } =
            http.post(http.url(&["subjects", subject]), &body).await.map_err(failed)?;
        Ok((SchemaId::Id(id), version))
    }

    /// The id of a subject's newest schema. `None` if there is no such subject.
    pub async fn latest(&self, subject: &str) -> Result<Option<SchemaId>, RegistryError> {
        match self.newest_id(subject).await {
            Ok(id) => Ok(Some(SchemaId::Id(id))),
            Err(HttpFailure::Absent) => Ok(None),
            Err(failure) => {
                Err(self.error(format_args!("get the subject {subject:?} from"), &failure))
            }
        }
    }

    pub(super) async fn newest_id(&self, subject: &str) -> Result<u32, HttpFailure> {
        let http = &self.shared.http;
        let WithId { id } =
            http.get(http.url(&["subjects", subject, "versions", "latest"])).await?;
        Ok(id)
    }

    /// Whether a registry answers at the URL and takes the credentials, and a warning if one is
    /// due. It changes nothing.
    pub async fn check(&self) -> Result<Option<Problem>, RegistryError> {
        self.probe().await.map_err(|failure| self.error(format_args!("use"), &failure))
    }

    pub(super) async fn probe(&self) -> Result<Option<Problem>, HttpFailure> {
        match self.by_id(LARGEST_ID).await {
            Ok(_) | Err(HttpFailure::Absent) => return Ok(None),
            Err(HttpFailure::ForbiddenOrAbsent) => {}
            Err(failure) => return Err(failure),
        }
        // Any user who is let in may list subjects. The prefix keeps the list short.
        let mut subjects = self.shared.http.url(&["subjects"]);
        subjects.query_pairs_mut().append_pair("subjectPrefix", "tallyfold");
        self.shared.http.get::<Vec<IgnoredAny>>(subjects).await?;
        Ok(Some(
            Problem::new(
                "it answers 403 for an id that it lacks, so an event with a wrong id can hold its \
             partition",
            )
            .help("let this user describe the registry"),
        ))
    }
}
