//! The fields that come from outside the payload: the key, the headers, and where the record lies.

use std::sync::Arc;

use super::framing::OF_KEY;
use super::part::PartReader;
use super::wanted::ROOT;
use super::{KeyEncoding, Record, RegistrySchemas, Undecoded, Wanted, last_header};
use crate::core::value::{Field, Raw, Root, Row, TimeUnit};

pub struct Envelope {
    pub topic: String,
    /// Only those that some field reads.
    plain: Vec<(Root, Wanted)>,
    has_int_key: bool,
    structured_key: Option<Box<PartReader>>,
}

impl Envelope {
    pub fn new(
        key: &KeyEncoding,
        fields: &Arc<[Field]>,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        use Root::{Headers, Key, Offset, Partition, Timestamp, Topic};
        let roots = [Key, Headers, Timestamp, Topic, Partition, Offset];
        let mut plain = Vec::from(roots.map(|root| (root, Wanted::new(fields, root, None))));
        plain.retain(|(_, wanted)| !wanted.is_empty());
        let structured_key = match (key, plain.first()) {
            (KeyEncoding::Structured(encoding), Some((Key, _))) => {
                Some(Box::new(PartReader::new(encoding, plain.remove(0).1, OF_KEY, registry)))
            }
            _ => None,
        };
        let has_int_key = matches!(key, KeyEncoding::Int);
        Self { topic: String::new(), plain, has_int_key, structured_key }
    }

    #[inline(always)]
    pub fn read(&mut self, record: &impl Record, row: &mut Row) -> Result<(), Undecoded> {
        for (root, wanted) in &self.plain {
            let raw = match root {
                Root::Timestamp => record.timestamp_ms().map(|ms| Raw::Time(ms, TimeUnit::Millis)),
                Root::Key if self.has_int_key => record.key().map(int_key),
                Root::Key => record.key().map(Raw::Text),
                Root::Topic => Some(Raw::Text(self.topic.as_bytes())),
                Root::Partition => Some(Raw::Int(record.partition().into())),
                Root::Offset => Some(Raw::Int(record.offset())),
                _ => {
                    read_headers(wanted, record, row);
                    continue;
                }
            };
            wanted.put(ROOT, raw.unwrap_or(Raw::Null), row);
        }
        match &mut self.structured_key {
            Some(reader) if let Some(key) = record.key() => reader.read_key(key, record, row),
            _ => Ok(()),
        }
    }
}

#[inline(never)]
fn read_headers(wanted: &Wanted, record: &impl Record, row: &mut Row) {
    for (name, place) in &wanted.place(ROOT).children {
        wanted.put(*place, last_header(record, name).map_or(Raw::Null, Raw::Text), row);
    }
}

fn int_key(key: &[u8]) -> Raw<'static> {
    match *key {
        [a, b] => Raw::Int(i16::from_be_bytes([a, b]).into()),
        [a, b, c, d] => Raw::Int(i32::from_be_bytes([a, b, c, d]).into()),
        _ => match key.try_into() {
            Ok(bytes) => Raw::Int(i64::from_be_bytes(bytes)),
            Err(_) => Raw::Other("a key that has not the 2, 4 or 8 bytes of an int"),
        },
    }
}
