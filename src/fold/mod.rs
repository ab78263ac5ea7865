//! Records in, batches out: the one path by which every command counts.

mod batch;
mod checks;
mod lane;

use std::sync::Arc;

pub use batch::{Batch, BucketSum, CHECKSUM_MODULUS, Reject, Verdict};
pub use checks::UNFIT_KEY;
pub use lane::{Lane, Opening, anchor_of};

use crate::decode::{Decoder, Encoding, Record, RegistrySchemas, SchemaId, Undecoded};
use crate::value::{Field, Row};

/// A record whose schema the registry has yet to give. It and those after it were not folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeedsSchema {
    pub id: SchemaId,
    /// The record's position among those given.
    pub index: usize,
}

/// Decodes one stream's records, each once, for all of its rollups.
pub struct Folder {
    decoder: Decoder,
    row: Row,
}

/// A record, decoded.
#[derive(Clone, Copy)]
enum Decoded<'a> {
    Row(&'a Row),
    Tombstone,
    Bad(&'a str),
}

impl Folder {
    pub fn new(
        encoding: &Encoding,
        fields: &Arc<[Field]>,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        Self {
            decoder: Decoder::new(encoding, fields.clone(), registry),
            row: Row::new(fields.len()),
        }
    }

    /// Folds one partition's records, in order, into each lane that has not yet counted them.
    pub fn fold(
        &mut self,
        records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<(), NeedsSchema> {
        lanes.iter_mut().for_each(|lane| lane.check_anchor(records));
        let wanted = lanes.iter().filter_map(|lane| lane.wanted_offset()).min().unwrap_or(i64::MAX);
        let first = records.partition_point(|record| record.offset() < wanted);
        let mut outcome = Ok(());
        for (index, record) in records.iter().enumerate().skip(first) {
            let cause;
            let decoded = match record.payload() {
                None => Decoded::Tombstone,
                Some(_) => match self.decoder.decode(record, &mut self.row) {
                    Ok(()) => Decoded::Row(&self.row),
                    Err(Undecoded::Bad(why)) => {
                        cause = why;
                        Decoded::Bad(&cause)
                    }
                    Err(Undecoded::NeedsSchema(id)) => {
                        outcome = Err(NeedsSchema { id, index });
                        break;
                    }
                },
            };
            for lane in &mut *lanes {
                lane.take(record, decoded, now_us);
            }
        }
        lanes.iter_mut().for_each(|lane| lane.move_anchor(records));
        outcome
    }
}
