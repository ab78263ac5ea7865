//! Asking the registry, once, for the schema of an id.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Registry;
use super::http::HttpFailure;
use super::references::{Incomplete, Reference};
use super::rules::{Metadata, RuleSet};
use crate::core::decode::{Format, Missing, SchemaId, WriterSchema};
use crate::core::value::excerpt;

/// Ids are signed in a registry, which answers a larger one as it does a wrong path.
pub const LARGEST_ID: u32 = i32::MAX as u32;
/// Ids count up, and no registry holds so many schemas.
const FAR_PAST_NEWEST: u32 = 1_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub schema: String,
    /// With its context, if it is in one.
    pub subject: Option<String>,
    pub references: Option<Vec<Reference>>,
    schema_type: Option<String>,
    rule_set: Option<RuleSet>,
    metadata: Option<Metadata>,
}

impl Registry {
    /// Stores the schema, or why it is of no use, or else tells what the registry lacks.
    pub(super) async fn fetch(&self, id: SchemaId) -> Result<Option<Missing>, HttpFailure> {
        let stored = match self.stored(id).await {
            Err(HttpFailure::Absent) => return Ok(Some(Missing::Id)),
            other => other?,
        };
        let schema = match self.put_together(stored).await {
            Ok(schema) => Ok(schema),
            Err(Incomplete::Unusable(cause)) => Err(cause),
            Err(Incomplete::Missing(what)) => return Ok(Some(Missing::Reference(what))),
            Err(Incomplete::Failed(failure)) => return Err(failure),
        };
        self.topic.schemas.insert(id, schema);
        Ok(None)
    }

    async fn put_together(&self, mut stored: Registered) -> Result<WriterSchema, Incomplete> {
        let format = match stored.schema_type.as_deref() {
            None | Some("AVRO") => Format::Avro,
            Some("PROTOBUF") => Format::Protobuf,
            Some("JSON") => Format::Json,
            Some(other) => {
                let cause = format!("its type is {}", excerpt(other.as_bytes()));
                return Err(Incomplete::Unusable(cause));
            }
        };
        let metadata = stored.metadata.take().unwrap_or_default();
        let rules = stored.rule_set.take().unwrap_or_default().into_rules(metadata);
        let rules = rules.map_err(Incomplete::Unusable)?;
        let references = match format {
            Format::Json if rules.for_readers.is_empty() => Vec::new(),
            _ => self.referenced(&stored, format).await?,
        };
        WriterSchema::with_rules(format, &stored.schema, &references, rules)
            .map_err(Incomplete::Unusable)
    }

    async fn stored(&self, id: SchemaId) -> Result<Registered, HttpFailure> {
        let guid = match id {
            SchemaId::Id(id) => return self.by_id(id).await,
            SchemaId::Guid(guid) => uuid::Uuid::from_u128(guid).to_string(),
        };
        let http = &self.shared.http;
        match http.get(http.url(&["schemas", "guids", &guid])).await {
            // Many registries have no GUIDs, and garbage that looks like one must not wait for
            // ever. If the rest is served here, the URL is right.
            Err(HttpFailure::NoSuchPath(status)) if status.is_client_error() => {
                self.probe().await.and(Err(HttpFailure::Absent))
            }
            other => other,
        }
    }

    /// Where rights go by subject, Redpanda forbids an id that it lacks, since that has no subject.
    pub(super) async fn by_id(&self, id: u32) -> Result<Registered, HttpFailure> {
        match self.about_id(id, None).await {
            Err(HttpFailure::Forbidden) => {}
            other => return other,
        }
        // It lists an id's versions for whoever may describe the registry.
        Err(match self.about_id::<IgnoredAny>(id, Some("versions")).await {
            Err(HttpFailure::Absent) => HttpFailure::Absent,
            Err(HttpFailure::Forbidden) if self.is_far_past_newest(id).await => HttpFailure::Absent,
            Err(HttpFailure::Forbidden) => HttpFailure::ForbiddenOrAbsent,
            Err(outage @ HttpFailure::Other(_)) => outage,
            _ => HttpFailure::Forbidden,
        })
    }

    /// The subject lets the registry find the id's context. Some then look in that subject alone,
    /// though producers may name their subjects in other ways.
    async fn about_id<T: DeserializeOwned>(
        &self,
        id: u32,
        detail: Option<&str>,
    ) -> Result<T, HttpFailure> {
        let (http, id) = (&self.shared.http, id.to_string());
        let url = http.url(&Vec::from_iter(["schemas", "ids", &id].into_iter().chain(detail)));
        let Some(subject) = &self.topic.subject else { return http.get(url).await };
        let mut in_subject = url.clone();
        in_subject.query_pairs_mut().append_pair("subject", subject);
        match http.get(in_subject).await {
            Err(HttpFailure::Absent) => http.get(url).await,
            other => other,
        }
    }

    /// False unless the topic's own subject may be read.
    async fn is_far_past_newest(&self, id: u32) -> bool {
        let Some(subject) = &self.topic.subject else { return false };
        self.newest_id(subject).await.is_ok_and(|it| id.saturating_sub(it) > FAR_PAST_NEWEST)
    }
}
