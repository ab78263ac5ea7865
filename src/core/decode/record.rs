//! A Kafka record, as the decoders see it.

use crate::core::budget::allocated;

/// A Kafka record, borrowed. Its timestamp and headers cost a call, so they are read on demand.
pub trait Record {
    fn partition(&self) -> i32;
    fn offset(&self) -> i64;
    /// `None` in a tombstone.
    fn payload(&self) -> Option<&[u8]>;
    fn key(&self) -> Option<&[u8]>;
    fn timestamp_ms(&self) -> Option<i64>;
    /// The epoch of the leader that wrote it, or -1.
    fn leader_epoch(&self) -> i32 {
        -1
    }
    /// The header at this position, as its name and value.
    fn header(&self, index: usize) -> Option<(&[u8], Option<&[u8]>)>;
}

/// Its name and value.
pub type Header = (Vec<u8>, Option<Vec<u8>>);

/// A record that holds its bytes: a stored reject, or a line of a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnedRecord {
    pub partition: i32,
    pub offset: i64,
    pub payload: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub timestamp_ms: Option<i64>,
    pub leader_epoch: Option<i32>,
    pub headers: Vec<Header>,
}

impl OwnedRecord {
    pub fn bytes_in_memory(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| allocated(bytes.as_ref().map_or(0, Vec::len));
        let header = |(name, value): &Header| {
            2 * size_of::<Header>() + allocated(name.len()) + length(value)
        };
        let parts = length(&self.payload)
            + length(&self.key)
            + self.headers.iter().map(header).sum::<usize>();
        allocated(size_of::<Self>()) + parts
    }

    pub fn copy_of(record: &impl Record) -> Self {
        let headers = (0..).map_while(|index| record.header(index));
        Self {
            partition: record.partition(),
            offset: record.offset(),
            payload: record.payload().map(Vec::from),
            key: record.key().map(Vec::from),
            timestamp_ms: record.timestamp_ms(),
            leader_epoch: Some(record.leader_epoch()),
            headers: headers.map(|(name, value)| (name.into(), value.map(Vec::from))).collect(),
        }
    }
}

impl Record for OwnedRecord {
    fn partition(&self) -> i32 {
        self.partition
    }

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

    fn leader_epoch(&self) -> i32 {
        self.leader_epoch.unwrap_or(-1)
    }

    fn header(&self, index: usize) -> Option<(&[u8], Option<&[u8]>)> {
        self.headers.get(index).map(|(name, value)| (&name[..], value.as_deref()))
    }
}

/// The value of the last header of this name, which is the one that Kafka's clients read.
#[inline(always)]
pub(super) fn last_header<'a>(record: &'a impl Record, name: &str) -> Option<&'a [u8]> {
    let headers = (0..).map_while(|index| record.header(index));
    headers.filter(|(found, _)| *found == name.as_bytes()).last()?.1
}
