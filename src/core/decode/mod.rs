//! From a record's bytes to the fields wanted.
//!
//! Whether a record decodes never depends on which fields are wanted: a value that is only wrong
//! once it is read is a fault of its field. So no rollup rejects an event for another's sake.

pub mod avro;
mod cursor;
mod decimal;
mod decoder;
mod describe;
mod encoding;
mod envelope;
mod framing;
mod json;
mod leaves;
mod part;
mod plans;
pub mod protobuf;
mod put;
mod record;
mod rules;
mod schemas;
mod wanted;
mod writer_schema;

pub use decoder::{Contents, Decoder, Element};
pub use describe::{
    ANY_DECIMAL, Description, Leaf, describe, describe_json, describe_key, describe_schemas,
};
pub use encoding::{Encoding, KeyEncoding, read_text};
pub use framing::{ANOTHER_KIND, ApicurioId, Framing, GLUE_MARK, SINGLE_OBJECT_MARK, SchemaId};
pub use json::{Json, Members, objects_in};
pub use record::{Header, OwnedRecord, Record};
pub use rules::{Reach, Rule, Rules};
pub use schemas::{Missing, RegistrySchemas};
pub use writer_schema::{Types, WriterSchema};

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
