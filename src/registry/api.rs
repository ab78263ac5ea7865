//! The registry's calls.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::http::Failure;
use super::{Registry, RegistryError};
use crate::decode::{Format, SchemaId, WriterSchema};
use crate::value::excerpt;

const MAX_REFERENCES: usize = 1000;
/// Ids are signed in a registry, which answers a larger one as it does a wrong path.
const LARGEST_ID: u32 = i32::MAX as u32;

/// A schema that another one uses.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Reference {
    /// The type's full name in Avro, and the imported file's in Protobuf.
    pub name: String,
    pub subject: String,
    pub version: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct WithId {
    id: u32,
}

#[derive(Deserialize)]
struct WithVersion {
    version: i32,
}

/// Why a schema that the registry has can't be put together.
enum Incomplete {
    Failed(Failure),
    Missing(String),
    TooMany,
}

impl Registry {
    /// Stores the answer for an id.
    pub(super) async fn fetch(&self, id: SchemaId) -> Result<(), Failure> {
        let schemas = &self.0.schemas;
        let stored = match self.stored(id).await {
            Err(Failure::Absent) => {
                schemas.insert_unknown(id, format!("the registry has no {id}"));
                return Ok(());
            }
            other => other?,
        };
        let format = match stored.schema_type.as_deref() {
            None | Some("AVRO") => Ok(Format::Avro),
            Some("PROTOBUF") => Ok(Format::Protobuf),
            Some("JSON") => Ok(Format::Json),
            Some(other) => Err(format!("its type is {}", excerpt(other.as_bytes()))),
        };
        match self.referenced(stored.references.unwrap_or_default()).await {
            Ok(references) => {
                schemas.insert(
                    id,
                    format.and_then(|format| {
                        WriterSchema::parse(format, &stored.schema, &references)
                    }),
                );
            }
            Err(Incomplete::TooMany) => {
                schemas.insert(id, Err(format!("it has over {MAX_REFERENCES} references")))
            }
            Err(Incomplete::Missing(what)) => {
                schemas.insert_unknown(
                    id,
                    format!("{id} refers to {what}, which the registry doesn't have"),
                );
            }
            Err(Incomplete::Failed(failure)) => return Err(failure),
        }
        Ok(())
    }

    async fn stored(&self, id: SchemaId) -> Result<Stored, Failure> {
        let http = &self.0.http;
        let by_id = |id: u32| http.get(http.url(&["schemas", "ids", &id.to_string()]));
        let guid = match id {
            SchemaId::Id(id @ ..=LARGEST_ID) => return by_id(id).await,
            SchemaId::Id(_) => return Err(Failure::Absent),
            SchemaId::Guid(guid) => uuid::Uuid::from_u128(guid).to_string(),
        };
        match http.get(http.url(&["schemas", "guids", &guid])).await {
            // Many registries have no GUIDs, and garbage that looks like one must not wait for
            // ever. If ids are served here, the URL is right.
            Err(Failure::NoSuchPath(status)) if status.is_client_error() => {
                by_id(LARGEST_ID).await.and(Err(Failure::Absent))
            }
            other => other,
        }
    }

    /// The names and texts of these references and of theirs, each after those that it needs.
    async fn referenced(
        &self,
        references: Vec<Reference>,
    ) -> Result<Vec<(String, String)>, Incomplete> {
        let http = &self.0.http;
        let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<_> =
            references.into_iter().rev().map(|reference| (reference, None)).collect();
        while let Some((reference, text)) = pending.pop() {
            let Reference { name, subject, version } = reference.clone();
            if let Some(text) = text {
                ordered.push((name, text));
            } else if seen.insert((name, subject.clone(), version)) {
                if seen.len() > MAX_REFERENCES {
                    return Err(Incomplete::TooMany);
                }
                let mut url = http.url(&["subjects", &subject, "versions", &version.to_string()]);
                url.query_pairs_mut().append_pair("deleted", "true");
                let stored: Stored = http.get(url).await.map_err(|failure| match failure {
                    Failure::Absent => Incomplete::Missing(format!(
                        "version {version} of {}",
                        excerpt(subject.as_bytes())
                    )),
                    other => Incomplete::Failed(other),
                })?;
                pending.push((reference, Some(stored.schema)));
                pending.extend(
                    stored.references.into_iter().flatten().rev().map(|inner| (inner, None)),
                );
            }
        }
        Ok(ordered)
    }

    /// Registers a schema under a subject, unless it is there already, and gives its id and version.
    pub async fn register(
        &self,
        subject: &str,
        format: Format,
        text: &str,
        references: &[Reference],
    ) -> Result<(SchemaId, i32), RegistryError> {
        let http = &self.0.http;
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

    /// The id of a subject's newest schema, which [`Registry::schemas`] then has an answer for.
    /// `None` if there is no such subject.
    pub async fn latest(&self, subject: &str) -> Result<Option<SchemaId>, RegistryError> {
        let http = &self.0.http;
        let id = match http.get(http.url(&["subjects", subject, "versions", "latest"])).await {
            Ok(WithId { id }) => SchemaId::Id(id),
            Err(Failure::Absent) => return Ok(None),
            Err(failure) => {
                return Err(self.error(format_args!("get the subject {subject:?} from"), &failure));
            }
        };
        self.try_resolve(id).await?;
        Ok(Some(id))
    }

    /// Whether a registry answers at the URL and takes the credentials. It changes nothing.
    pub async fn check(&self) -> Result<(), RegistryError> {
        match self.stored(SchemaId::Id(LARGEST_ID)).await {
            Ok(_) | Err(Failure::Absent) => Ok(()),
            Err(failure) => Err(self.error(format_args!("use"), &failure)),
        }
    }
}
