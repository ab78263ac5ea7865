//! Asking the registry, once, for the schema of an id.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Confluent;
use super::rules::{Metadata, RuleSet};
use crate::core::decode::{Format, WriterSchema};
use crate::core::value::excerpt;
use crate::services::registry::api::{NoSchema, format_named};
use crate::services::registry::http::HttpFailure;
use crate::services::registry::references::{Reference, referenced};

/// Ids count up, and no registry holds so many schemas.
const FAR_PAST_NEWEST: u32 = 1_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    schema: String,
    /// With its context, if it is in one.
    subject: Option<String>,
    references: Option<Vec<SubjectVersion>>,
    schema_type: Option<String>,
    rule_set: Option<RuleSet>,
    metadata: Option<Metadata>,
}

#[derive(Clone, Deserialize)]
struct SubjectVersion {
    name: String,
    subject: String,
    version: i32,
}

impl Reference for SubjectVersion {
    fn name(&self) -> &str {
        &self.name
    }

    fn target(&self) -> String {
        format!("version {} of {}", self.version, excerpt(self.subject.as_bytes()))
    }
}

impl Confluent {
    pub async fn schema_of_id(
        &self,
        id: u32,
        subject: Option<&str>,
    ) -> Result<WriterSchema, NoSchema> {
        self.put_together(self.by_id(id, subject).await?).await
    }

    pub async fn schema_of_guid(
        &self,
        guid: u128,
        subject: Option<&str>,
    ) -> Result<WriterSchema, NoSchema> {
        let guid = uuid::Uuid::from_u128(guid).to_string();
        let stored = match self.get(self.url(&["schemas", "guids", &guid])).await {
            // Many registries have no GUIDs, and garbage that looks like one must not wait for
            // ever. If the rest is served here, the URL is right.
            Err(HttpFailure::NoSuchPath(status)) if status.is_client_error() => {
                self.probe(subject).await.and(Err(HttpFailure::Absent))
            }
            other => other,
        };
        self.put_together(stored?).await
    }

    async fn put_together(&self, mut stored: Registered) -> Result<WriterSchema, NoSchema> {
        let format = stored.schema_type.as_deref().map_or(Ok(Format::Avro), format_named)?;
        let metadata = stored.metadata.take().unwrap_or_default();
        let rules = stored.rule_set.take().unwrap_or_default().into_rules(metadata);
        let rules = rules.map_err(NoSchema::Unusable)?;
        let references = match format {
            Format::Json if rules.for_readers.is_empty() => Vec::new(),
            _ => referenced(&references_of(&stored, ""), format, |it| self.follow(it)).await?,
        };
        WriterSchema::with_rules(format, &stored.schema, &references, rules)
            .map_err(NoSchema::Unusable)
    }

    async fn follow(
        &self,
        reference: SubjectVersion,
    ) -> Result<(String, Vec<SubjectVersion>), HttpFailure> {
        let SubjectVersion { subject, version, .. } = &reference;
        let mut url = self.url(&["subjects", subject, "versions", &version.to_string()]);
        url.query_pairs_mut().append_pair("deleted", "true");
        let stored: Registered = self.get(url).await?;
        let inner = references_of(&stored, subject);
        Ok((stored.schema, inner))
    }

    /// Where rights go by subject, Redpanda forbids an id that it lacks, since that has no subject.
    pub(super) async fn by_id(
        &self,
        id: u32,
        subject: Option<&str>,
    ) -> Result<Registered, HttpFailure> {
        match self.about_id(id, subject, None).await {
            Err(HttpFailure::Forbidden) => {}
            other => return other,
        }
        // It lists an id's versions for whoever may describe the registry.
        Err(match self.about_id::<IgnoredAny>(id, subject, Some("versions")).await {
            Err(HttpFailure::Absent) => HttpFailure::Absent,
            Err(HttpFailure::Forbidden) if self.is_far_past_newest(id, subject).await => {
                HttpFailure::Absent
            }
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
        subject: Option<&str>,
        detail: Option<&str>,
    ) -> Result<T, HttpFailure> {
        let id = id.to_string();
        let url = self.url(&Vec::from_iter(["schemas", "ids", &id].into_iter().chain(detail)));
        let Some(subject) = subject else { return self.get(url).await };
        let mut in_subject = url.clone();
        in_subject.query_pairs_mut().append_pair("subject", subject);
        match self.get(in_subject).await {
            Err(HttpFailure::Absent) => self.get(url).await,
            other => other,
        }
    }

    /// False unless the topic's own subject may be read.
    async fn is_far_past_newest(&self, id: u32, subject: Option<&str>) -> bool {
        let Some(subject) = subject else { return false };
        self.newest_id(subject).await.is_ok_and(|it| id.saturating_sub(it) > FAR_PAST_NEWEST)
    }
}

/// A subject that names no context is in that of the schema which refers to it.
fn references_of(schema: &Registered, asked_as: &str) -> Vec<SubjectVersion> {
    let context = schema.subject.as_deref().and_then(context_of).or(context_of(asked_as));
    let mut references = schema.references.clone().unwrap_or_default();
    for reference in references.iter_mut().filter(|it| context_of(&it.subject).is_none()) {
        reference.subject.insert_str(0, context.unwrap_or_default());
    }
    references
}

/// The `:.context:` that begins a subject.
fn context_of(subject: &str) -> Option<&str> {
    let length = subject.strip_prefix(":.")?.find(':')?;
    Some(&subject[..length + ":.:".len()])
}
