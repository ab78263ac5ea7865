//! Records in, batches out: the one path by which every command counts.

mod accumulator;
mod batch;
mod checks;
mod judge;
mod lane;
mod offsets;
mod purpose;

use std::cell::OnceCell;
use std::sync::Arc;

use arrayvec::ArrayVec;

pub use batch::{Batch, BucketSum, CHECKSUM_MODULUS, EventId, Reject, Verdict};
pub use checks::UNFIT_KEY;
pub use lane::Lane;
pub use offsets::anchor_of;
pub use purpose::{Purpose, Restriction};

use crate::core::decode::{Contents, Decoder, Element, OwnedRecord, Record, SchemaId, Undecoded};
use crate::core::rollup::GROUP;
use crate::core::value::Row;

/// A record whose schema the registry has yet to give. It and those after it were not folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeedsSchema {
    pub id: SchemaId,
    /// The record's position among those given.
    pub index: usize,
}

/// A row keeps the room that its largest event took, so only the first row takes larger ones.
const LARGE_PAYLOAD_BYTES: usize = 64 << 10;

/// Decodes one topic's records, each once, for all of a stream's rollups.
pub struct Folder {
    decoder: Decoder,
    rows: [Row; GROUP],
}

/// One of a record's events.
struct Decoded<'a> {
    /// A position among the records.
    record: usize,
    /// Its place among so many events of that record.
    element: u16,
    elements: usize,
    /// Else it was unnested from the same object as the last.
    begins_object: bool,
    content: Content<'a>,
    /// The record, copied for the first rollup that rejects the event.
    copy: OnceCell<Arc<OwnedRecord>>,
}

enum Content<'a> {
    Row(&'a Row),
    /// A tombstone, or an empty array.
    Nothing,
    Bad(String),
}

impl Folder {
    pub fn new(decoder: Decoder) -> Self {
        Self { rows: std::array::from_fn(|_| decoder.new_row()), decoder }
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
        // The events that the record at `next` has left, once it is decoded.
        let (mut left, mut outcome) = (0..0, Ok(()));
        while next < records.len() && outcome.is_ok() {
            let (mut group, mut has_large_element) = (ArrayVec::<_, GROUP>::new(), false);
            for row in &mut self.rows {
                let Some(record) = records.get(next).filter(|_| !has_large_element) else { break };
                let decoded = match record.payload() {
                    _ if !left.is_empty() => Ok(Contents::Events(left.end)),
                    None => Ok(Contents::Nothing),
                    Some(bytes) if bytes.len() > LARGE_PAYLOAD_BYTES && !group.is_empty() => break,
                    Some(_) => self.decoder.decode(record, row),
                };
                let (mut element, mut elements, mut begins_object) = (0, 1, true);
                let content = match decoded {
                    Ok(Contents::InRow) => Content::Row(row),
                    Ok(Contents::Nothing) => Content::Nothing,
                    Ok(Contents::Events(count)) => {
                        (element, elements) = (if left.is_empty() { 0 } else { left.start }, count);
                        left = element + 1..count;
                        match self.decoder.next_event(record, row) {
                            Element::InRow { begins_object: begins } => {
                                begins_object = begins;
                                has_large_element =
                                    row.text_bytes() > LARGE_PAYLOAD_BYTES && !group.is_empty();
                                Content::Row(row)
                            }
                            Element::Nothing => Content::Nothing,
                            Element::Bad(cause) => Content::Bad(cause),
                        }
                    }
                    Err(Undecoded::Bad(cause)) => Content::Bad(cause),
                    Err(Undecoded::NeedsSchema(id)) => {
                        outcome = Err(NeedsSchema { id, index: next });
                        break;
                    }
                };
                let (element, copy) = (element as u16, OnceCell::new());
                group.push(Decoded {
                    record: next,
                    element,
                    elements,
                    begins_object,
                    content,
                    copy,
                });
                next += usize::from(left.is_empty());
            }
            lanes.iter_mut().for_each(|lane| lane.take(records, &group, now_us));
            let last = group.into_iter().len().saturating_sub(1);
            if has_large_element {
                self.rows[last] = self.decoder.new_row();
            }
        }
        lanes.iter_mut().for_each(|lane| lane.move_anchor(records));
        outcome
    }
}
