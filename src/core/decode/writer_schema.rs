//! A schema from the registry, parsed.

use std::sync::Arc;

use super::{Format, Rules, SchemaId, Undecoded, avro, json, protobuf};

#[derive(Clone, Debug)]
pub struct WriterSchema {
    pub types: Types,
    pub rules: Arc<Rules>,
}

#[derive(Clone, Debug)]
pub enum Types {
    Avro(Arc<avro::Schema>),
    Protobuf(prost_reflect::FileDescriptor),
    Json(Arc<json::Schema>),
}

impl WriterSchema {
    /// A schema that has no rules.
    pub fn parse(
        format: Format,
        text: &str,
        references: &[(String, String)],
    ) -> Result<Self, String> {
        Self::with_rules(format, text, references, Rules::default())
    }

    /// `references` are names and texts, each after those that it needs itself.
    pub fn with_rules(
        format: Format,
        text: &str,
        references: &[(String, String)],
        mut rules: Rules,
    ) -> Result<Self, String> {
        let needs_tags = !rules.for_readers.is_empty();
        let texts = || references.iter().map(|(_, text)| text.as_str());
        let types = match format {
            Format::Avro => {
                Types::Avro(avro::Schema::parse(text, &Vec::from_iter(texts()))?.into())
            }
            Format::Protobuf => {
                if needs_tags {
                    rules.tags.extend(texts().chain([text]).flat_map(protobuf::tags));
                }
                Types::Protobuf(protobuf::parse_registered(text, references)?)
            }
            Format::Json if needs_tags => {
                Types::Json(json::Schema::parse(text, references)?.into())
            }
            Format::Json => Types::Json(Arc::default()),
        };
        Ok(Self { types, rules: rules.into() })
    }

    pub fn format(&self) -> Format {
        match self.types {
            Types::Avro(_) => Format::Avro,
            Types::Protobuf(_) => Format::Protobuf,
            Types::Json(_) => Format::Json,
        }
    }

    pub(super) fn wrong_format(&self, id: SchemaId) -> Undecoded {
        Undecoded::Bad(format!("{id} is {}, which is not the stream's `format`", self.format()))
    }
}
