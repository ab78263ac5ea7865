//! The schemas that a schema refers to.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::Registry;
use super::http::HttpFailure;
use super::lookup::Registered;
use crate::core::decode::Format;
use crate::core::value::excerpt;

const MAX_REFERENCES: usize = 1000;

/// A schema that another one uses.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Reference {
    /// The type's full name in Avro, and the imported file's in Protobuf.
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// Why a schema that the registry has can't be put together.
pub enum Incomplete {
    Failed(HttpFailure),
    Missing(String),
    Unusable(String),
}

impl Registry {
    /// The names and texts of its references and of theirs, each after those that it needs.
    ///
    /// A writer has one version of each name. As in Confluent's clients, that is the first found.
    pub(super) async fn referenced(
        &self,
        schema: &Registered,
        format: Format,
    ) -> Result<Vec<(String, String)>, Incomplete> {
        let http = &self.shared.http;
        let own = references_of(schema, "");
        let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<_> = own.iter().rev().map(|it| (it.clone(), None)).collect();
        while let Some((mut reference, text)) = pending.pop() {
            if let Some(text) = text {
                ordered.push((reference.name, text));
            } else if seen.insert(reference.name.clone()) {
                if seen.len() > MAX_REFERENCES {
                    let cause = format!("it has over {MAX_REFERENCES} references");
                    return Err(Incomplete::Unusable(cause));
                }
                // Protobuf's versions read each other's bytes, so the one that the schema itself
                // imports can win, and none of its fields is lost to an older one found first.
                if format == Format::Protobuf {
                    let imported = own.iter().find(|it| it.name == reference.name);
                    reference = imported.cloned().unwrap_or(reference);
                }
                let Reference { subject, version, .. } = &reference;
                let mut url = http.url(&["subjects", subject, "versions", &version.to_string()]);
                url.query_pairs_mut().append_pair("deleted", "true");
                let stored: Registered = http.get(url).await.map_err(|failure| match failure {
                    HttpFailure::Absent => Incomplete::Missing(format!(
                        "version {version} of {}",
                        excerpt(subject.as_bytes())
                    )),
                    other => Incomplete::Failed(other),
                })?;
                let inner = references_of(&stored, subject);
                pending.push((reference, Some(stored.schema)));
                pending.extend(inner.into_iter().rev().map(|inner| (inner, None)));
            }
        }
        Ok(ordered)
    }
}

/// A subject that names no context is in that of the schema which refers to it.
fn references_of(schema: &Registered, asked_as: &str) -> Vec<Reference> {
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
