//! From a record's bytes to the fields wanted.

pub mod avro;
mod encoding;
pub mod protobuf;

use std::sync::Arc;

pub use encoding::Encoding;

use crate::value::{Field, Row};

/// The largest event that is decoded.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Avro,
    Json,
    Protobuf,
}

/// A Kafka record, borrowed. Its timestamp and headers cost a call, so they are read on demand.
pub trait Record {
    fn offset(&self) -> i64;
    /// `None` in a tombstone.
    fn payload(&self) -> Option<&[u8]>;
    fn key(&self) -> Option<&[u8]>;
    fn timestamp_ms(&self) -> Option<i64>;
    /// The header at this position, as its name and value.
    fn header(&self, index: usize) -> Option<(&[u8], Option<&[u8]>)>;
}

/// A record that holds its bytes: a stored reject, or a line of a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnedRecord {
    pub offset: i64,
    pub payload: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub timestamp_ms: Option<i64>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl OwnedRecord {
    pub fn copy_of(record: &impl Record) -> Self {
        let headers = (0..).map_while(|index| record.header(index));
        Self {
            offset: record.offset(),
            payload: record.payload().map(Vec::from),
            key: record.key().map(Vec::from),
            timestamp_ms: record.timestamp_ms(),
            headers: headers.map(|(name, value)| (name.into(), value.map(Vec::from))).collect(),
        }
    }
}

impl Record for OwnedRecord {
    fn offset(&self) -> i64 {
        self.offset
    }

    fn payload(&self) -> Option<&[u8]> {
        self.payload.as_deref()
    }

    fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    fn timestamp_ms(&self) -> Option<i64> {
        self.timestamp_ms
    }

    fn header(&self, index: usize) -> Option<(&[u8], Option<&[u8]>)> {
        self.headers.get(index).map(|(name, value)| (&name[..], value.as_deref()))
    }
}

/// How a record names its schema in the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Id(u32),
    Guid(uuid::Uuid),
}

/// Why a record gave no row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecoded {
    /// It never will: this is the cause of its rejection.
    Bad(String),
    /// The registry has to be asked first. Decode the same record again afterwards.
    NeedsSchema(SchemaId),
}

/// The registry's answers so far, shared by all threads.
#[derive(Default)]
pub struct RegistrySchemas {}

impl RegistrySchemas {
    /// Whether a record with this id can now be decoded or rejected.
    pub fn has_answer(&self, _id: SchemaId) -> bool {
        todo!()
    }
}

/// Decodes one stream's records on one thread.
pub struct Decoder {}

impl Decoder {
    /// `registry` is `None` when no registry is configured.
    pub fn new(
        _encoding: &Encoding,
        _fields: Arc<[Field]>,
        _registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        todo!()
    }

    /// Clears `row` and fills it from a record that is no tombstone. Defaults are applied; a field
    /// that is null or absent stays null, and one of the wrong type is a fault of the row.
    pub fn decode(&mut self, _record: &impl Record, _row: &mut Row) -> Result<(), Undecoded> {
        todo!()
    }
}
