//! A JSON Schema. Events are read without it; it only tells which of their values have tags.

use serde_json::Value;

use crate::core::decode::rules::{SchemaField, TAGS_PROPERTY, tags_in};

#[derive(Debug, Default)]
pub struct Schema {
    /// The schema itself, then its references, each with its name.
    documents: Vec<(String, Value)>,
}

/// A subschema, and the document that it is in.
type Part<'a> = (&'a Value, &'a Value);

impl Schema {
    pub fn parse(text: &str, references: &[(String, String)]) -> Result<Self, String> {
        let references = references.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let documents = [("", text)].into_iter().chain(references).map(|(name, text)| {
            Ok((name.into(), serde_json::from_str(text).map_err(|it| format!("not JSON: {it}"))?))
        });
        Ok(Self { documents: documents.collect::<Result<_, String>>()? })
    }

    /// The property in which a path ends.
    pub(in crate::core::decode) fn holders(&self, path: &[String]) -> Vec<SchemaField> {
        let root = self.documents.first().map(|(_, root)| (root, root));
        let parts = self.with_alternatives(root.into_iter().collect()).and_then(|root| {
            path.iter().try_fold(root, |parts, step| {
                let inner = parts.into_iter().filter_map(|(part, document)| {
                    Some((part.get("properties")?.get(step)?, document))
                });
                self.with_alternatives(inner.collect())
            })
        });
        let tags = parts.map(|parts| {
            parts.iter().flat_map(|(part, _)| tags_in(part.get(TAGS_PROPERTY))).collect()
        });
        vec![SchemaField { full_name: format!("$.{}", path.join(".")), tags }]
    }

    /// These and all others that describe the same value, or its items. `None` if a `$ref` can't be followed.
    fn with_alternatives<'a>(&'a self, mut pending: Vec<Part<'a>>) -> Option<Vec<Part<'a>>> {
        let mut found: Vec<Part> = Vec::new();
        while let Some((part, document)) = pending.pop() {
            if found.iter().any(|(known, _)| std::ptr::eq(*known, part)) {
                continue;
            }
            found.push((part, document));
            let lists = ["allOf", "anyOf", "oneOf"].map(|key| part.get(key)?.as_array());
            let branches = ["then", "else", "items"].map(|key| part.get(key));
            let others =
                lists.into_iter().flatten().flatten().chain(branches.into_iter().flatten());
            pending.extend(others.map(|other| (other, document)));
            if let Some(target) = part.get("$ref").and_then(Value::as_str) {
                pending.push(self.follow(target, document)?);
            }
        }
        Some(found)
    }

    fn follow<'a>(&'a self, target: &str, from: &'a Value) -> Option<Part<'a>> {
        let (name, pointer) = target.split_once('#').unwrap_or((target, ""));
        let is_named = |(known, document): &&(String, Value)| {
            known == name || document.get("$id").is_some_and(|id| id == name)
        };
        let document =
            if name.is_empty() { from } else { &self.documents.iter().find(is_named)?.1 };
        Some((document.pointer(pointer)?, document))
    }
}
