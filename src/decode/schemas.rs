//! What the registry has said about each schema id.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;

use super::{Format, SchemaId, Undecoded, avro, protobuf};

/// Long enough that garbage causes no storm of requests, and short enough to see a late schema.
const UNKNOWN_FOR: Duration = Duration::from_secs(30);
const MAX_UNKNOWN_IDS: usize = 10_000;

#[derive(Clone, Debug)]
pub enum WriterSchema {
    Avro(Arc<avro::Schema>),
    Protobuf(prost_reflect::FileDescriptor),
    /// JSON is read without its schema.
    Json,
}

impl WriterSchema {
    /// `references` are names and texts, each after those that it needs itself.
    pub fn parse(
        format: Format,
        text: &str,
        references: &[(String, String)],
    ) -> Result<Self, String> {
        Ok(match format {
            Format::Avro => {
                let references: Vec<_> = references.iter().map(|(_, text)| text.as_str()).collect();
                Self::Avro(Arc::new(avro::Schema::parse(text, &references)?))
            }
            Format::Protobuf => Self::Protobuf(protobuf::parse_registered(text, references)?),
            Format::Json => Self::Json,
        })
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Avro(_) => Format::Avro,
            Self::Protobuf(_) => Format::Protobuf,
            Self::Json => Format::Json,
        }
    }

    pub(super) fn wrong_format(&self, id: SchemaId) -> Undecoded {
        Undecoded::Bad(format!("{id} is {}, which is not the stream's `format`", self.format()))
    }
}

/// The registry's answers so far, shared by all threads.
#[derive(Default)]
pub struct RegistrySchemas {
    /// A registered schema never changes, so these stay.
    known: DashMap<SchemaId, Result<WriterSchema, String>>,
    /// When the registry said that it lacks the id or a part of its schema, and the cause to give.
    unknown: DashMap<SchemaId, (Instant, String)>,
}

impl RegistrySchemas {
    /// Whether a record with this id can now be decoded or rejected.
    pub fn has_answer(&self, id: SchemaId) -> bool {
        self.known.contains_key(&id) || self.is_unknown(id)
    }

    /// Notes a schema, or why it will never be of use.
    pub fn insert(&self, id: SchemaId, schema: Result<WriterSchema, String>) {
        self.known.insert(id, schema);
    }

    /// Notes, for a short while, that the registry lacks something that this id needs.
    pub fn insert_unknown(&self, id: SchemaId, cause: String) {
        if self.unknown.len() >= MAX_UNKNOWN_IDS {
            // The newer half stays: a record may be waiting for one of those answers.
            let mut times: Vec<_> = self.unknown.iter().map(|entry| entry.value().0).collect();
            times.sort_unstable();
            self.unknown.retain(|_, (time, _)| Some(&*time) > times.get(times.len() / 2));
        }
        self.unknown.insert(id, (Instant::now(), cause));
    }

    pub fn get(&self, id: SchemaId) -> Result<WriterSchema, Undecoded> {
        let cause = match self.known.get(&id).as_deref() {
            Some(Ok(schema)) => return Ok(schema.clone()),
            Some(Err(cause)) => format!("{id} can't be used: {cause}"),
            None => self.recent_refusal(id).ok_or(Undecoded::NeedsSchema(id))?,
        };
        Err(Undecoded::Bad(cause))
    }

    pub(super) fn is_unknown(&self, id: SchemaId) -> bool {
        self.recent_refusal(id).is_some()
    }

    fn recent_refusal(&self, id: SchemaId) -> Option<String> {
        let (time, cause) = &*self.unknown.get(&id)?;
        (time.elapsed() < UNKNOWN_FOR).then(|| cause.clone())
    }
}
