//! The schemas that a schema refers to.

use std::collections::HashSet;

use super::api::NoSchema;
use super::http::HttpFailure;
use crate::core::decode::{Format, Missing};

const MAX_REFERENCES: usize = 1000;

/// How one API points from a schema to another that it uses.
pub trait Reference: Clone {
    /// The type's full name in Avro, and the imported file's in Protobuf.
    fn name(&self) -> &str;
    /// Where it points, in words.
    fn target(&self) -> String;
}

/// The names and texts of a schema's references and of theirs, each after those that it needs.
/// `follow` gives the text that one points to, and the references of that.
///
/// A writer has one version of each name. As in Confluent's clients, that is the first found.
pub async fn referenced<R: Reference, Answer>(
    own: &[R],
    format: Format,
    follow: impl Fn(R) -> Answer,
) -> Result<Vec<(String, String)>, NoSchema>
where
    Answer: Future<Output = Result<(String, Vec<R>), HttpFailure>>,
{
    let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = own.iter().rev().map(|it| (it.clone(), None)).collect();
    while let Some((mut reference, text)) = pending.pop() {
        if let Some(text) = text {
            ordered.push((reference.name().into(), text));
        } else if seen.insert(reference.name().to_owned()) {
            if seen.len() > MAX_REFERENCES {
                return Err(NoSchema::Unusable(format!("it has over {MAX_REFERENCES} references")));
            }
            // Protobuf's versions read each other's bytes, so the one that the schema itself
            // imports can win, and none of its fields is lost to an older one found first.
            if format == Format::Protobuf {
                let imported = own.iter().find(|it| it.name() == reference.name());
                reference = imported.cloned().unwrap_or(reference);
            }
            let (text, inner) =
                follow(reference.clone()).await.map_err(|failure| match failure {
                    HttpFailure::Absent => {
                        NoSchema::Missing(Missing::Reference(reference.target()))
                    }
                    other => NoSchema::Failed(other),
                })?;
            pending.push((reference, Some(text)));
            pending.extend(inner.into_iter().rev().map(|inner| (inner, None)));
        }
    }
    Ok(ordered)
}
