//! From a record's bytes to the fields wanted.
//!
//! Whether a record decodes never depends on which fields are wanted: a value that is only wrong
//! once it is read is a fault of its field. So no rollup rejects an event for another's sake.

pub mod avro;
mod cursor;
mod describe;
mod encoding;
mod framing;
mod json;
mod leaves;
mod plans;
pub mod protobuf;
mod record;
mod rules;
mod schemas;
mod wanted;
mod writer_schema;

use std::sync::Arc;

pub use describe::{Description, Leaf, describe, describe_schemas};
pub use encoding::{Encoding, read_text};
pub use framing::{SINGLE_OBJECT_MARK, SchemaId};
pub use json::{Json, Members};
pub use record::{Header, OwnedRecord, Record};
pub use rules::{Reach, Rule, Rules};
pub use schemas::{Missing, RegistrySchemas};
pub use writer_schema::{Types, WriterSchema};

use crate::core::value::{Field, FieldSet, Raw, Row, Source, TimeUnit, members};
use record::last_header;
use wanted::Wanted;

/// The largest event that is decoded.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

/// How deep records, objects, arrays and maps may lie in each other.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Avro,
    Json,
    Protobuf,
}

impl std::fmt::Display for Format {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Avro => "avro",
            Self::Json => "json",
            Self::Protobuf => "protobuf",
        })
    }
}

/// Why a record gave no row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecoded {
    /// It never will: this is the cause of its rejection.
    Bad(String),
    /// The registry has to be asked first. Decode the same record again afterwards.
    NeedsSchema(SchemaId),
}

/// Decodes one stream's records on one thread.
pub struct Decoder {
    reader: Reader,
    wanted: Wanted,
    /// The fields that come from the key, the timestamp or a header.
    outside_payload: FieldSet,
    with_default: FieldSet,
}

enum Reader {
    Avro(avro::Reader),
    Json(json::Reader),
    RegisteredJson(json::RegisteredReader),
    Protobuf(protobuf::Reader),
}

impl Decoder {
    /// `registry` is `None` when no registry is configured.
    pub fn new(
        encoding: &Encoding,
        fields: Arc<[Field]>,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        let wanted = Wanted::new(fields);
        Self {
            reader: match encoding.format {
                Format::Avro => Reader::Avro(avro::Reader::new(&encoding.avro, &wanted, registry)),
                Format::Json => match registry {
                    Some(registry) => Reader::RegisteredJson(json::RegisteredReader::new(registry)),
                    None => Reader::Json(json::Reader::default()),
                },
                Format::Protobuf => Reader::Protobuf(protobuf::Reader::new(
                    encoding.protobuf.as_ref(),
                    &wanted,
                    registry,
                )),
            },
            outside_payload: wanted
                .select(|field| !matches!(field.source, Source::Path(_) | Source::Schema)),
            with_default: wanted.select(|field| field.default.is_some()),
            wanted,
        }
    }

    /// Clears `row` and fills it from a record that is no tombstone. Defaults are applied; a field
    /// that is null or absent stays null, and one of the wrong type is a fault of the row.
    #[inline(always)]
    pub fn decode(&mut self, record: &impl Record, row: &mut Row) -> Result<(), Undecoded> {
        row.clear();
        let payload = record.payload().unwrap_or_default();
        if payload.len() > MAX_EVENT_BYTES {
            return Err(Undecoded::Bad("the event is larger than the limit of 16 MiB".into()));
        }
        let id_header = || last_header(record, framing::ID_HEADER);
        match &mut self.reader {
            Reader::Avro(reader) => reader.read(payload, id_header(), &self.wanted, row),
            Reader::Json(reader) => reader.read(payload, &self.wanted, row),
            Reader::RegisteredJson(reader) => reader.read(payload, id_header, &self.wanted, row),
            Reader::Protobuf(reader) => reader.read(payload, id_header, &self.wanted, row),
        }?;
        for index in members(self.outside_payload) {
            let field = &self.wanted.fields[index];
            let raw = match &field.source {
                Source::Key => record.key().map(Raw::Text),
                Source::Timestamp => {
                    record.timestamp_ms().map(|ms| Raw::Time(ms, TimeUnit::Millis))
                }
                Source::Header(name) => last_header(record, name).map(Raw::Text),
                Source::Path(_) | Source::Schema => None,
            };
            row.put(index, field, raw.unwrap_or(Raw::Null));
        }
        if self.with_default == 0 {
            return Ok(());
        }
        for index in members(self.with_default & !(row.present() | row.faulty())) {
            if let Some(default) = &self.wanted.fields[index].default {
                row.set(index, default.get());
            }
        }
        Ok(())
    }
}
