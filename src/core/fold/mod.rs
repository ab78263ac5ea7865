//! Records in, batches out: the one path by which every command counts.

mod accumulator;
mod batch;
mod checks;
mod judge;
mod lane;
mod offsets;

use std::cell::OnceCell;
use std::sync::Arc;

use arrayvec::ArrayVec;

pub use batch::{Batch, BucketSum, CHECKSUM_MODULUS, Reject, Verdict};
pub use checks::UNFIT_KEY;
pub use lane::{Lane, Purpose};
pub use offsets::anchor_of;

use crate::core::decode::{
    Decoder, Encoding, OwnedRecord, Record, RegistrySchemas, SchemaId, Undecoded,
};
use crate::core::rollup::GROUP;
use crate::core::value::{Field, Row};

/// A record whose schema the registry has yet to give. It and those after it were not folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeedsSchema {
    pub id: SchemaId,
    /// The record's position among those given.
    pub index: usize,
}

/// A row keeps the room that its largest event took, so only the first row takes larger ones.
const LARGE_PAYLOAD_BYTES: usize = 64 << 10;

/// Decodes one stream's records, each once, for all of its rollups.
pub struct Folder {
    decoder: Decoder,
    rows: [Row; GROUP],
}

/// A record, decoded.
enum Decoded<'a> {
    Row(&'a Row),
    Tombstone,
    Bad(String),
}

/// Each with the copy of its record that is made for the first rollup that rejects it.
type DecodedGroup<'a> = [(Decoded<'a>, OnceCell<Arc<OwnedRecord>>)];

impl Folder {
    pub fn new(
        encoding: &Encoding,
        fields: &Arc<[Field]>,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        Self {
            decoder: Decoder::new(encoding, fields.clone(), registry),
            rows: std::array::from_fn(|_| Row::new(fields.len())),
        }
    }

    /// Folds one partition's records, in order, into each lane that has not yet counted them.
    pub fn fold(
        &mut self,
        records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<(), NeedsSchema> {
        lanes.iter_mut().for_each(|lane| lane.confirm(records));
        let going = lanes.iter().filter(|lane| lane.stop().is_none());
        let wanted = going.map(|lane| lane.next_offset()).min().unwrap_or(i64::MAX);
        let mut next = records.partition_point(|record| record.offset() < wanted);
        let mut outcome = Ok(());
        while next < records.len() && outcome.is_ok() {
            let (rest, mut group) = (&records[next..], ArrayVec::<_, GROUP>::new());
            for (record, row) in rest.iter().zip(&mut self.rows) {
                let decoded = match record.payload() {
                    None => Decoded::Tombstone,
                    Some(bytes) if bytes.len() > LARGE_PAYLOAD_BYTES && !group.is_empty() => break,
                    Some(_) => match self.decoder.decode(record, row) {
                        Ok(()) => Decoded::Row(row),
                        Err(Undecoded::Bad(cause)) => Decoded::Bad(cause),
                        Err(Undecoded::NeedsSchema(id)) => {
                            outcome = Err(NeedsSchema { id, index: next + group.len() });
                            break;
                        }
                    },
                };
                group.push((decoded, OnceCell::new()));
            }
            lanes.iter_mut().for_each(|lane| lane.take(rest, &group, now_us));
            next += group.len();
        }
        lanes.iter_mut().for_each(|lane| lane.move_anchor(records));
        outcome
    }
}
