//! Folding records with no database, to show what a stream's rollups would make of them.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use crate::config::Stream;
use crate::core::budget::Reservation;
use crate::core::decode::{Decoder, Encoding, OwnedRecord, RegistrySchemas};
use crate::core::fold::{Folder, Lane, NeedsSchema, Purpose, Reject};
use crate::core::progress::{Checkpoint, Progress, Tally};
use crate::core::rollup::{RepeatMemory, Shape, Totals};
use crate::services::clock::now_us;

/// A lane holds on to rejected records until it is sealed.
const SEAL_AT_BYTES: usize = 64 << 20;
const MAX_CAUSES: usize = 100;
const EXAMPLES_OF_A_CAUSE: usize = 5;

/// One stream's rollups, over what it takes to be one partition.
pub struct Trial {
    folder: Folder,
    lanes: Vec<Lane>,
    outcomes: Vec<Tried>,
}

/// What one rollup made of the records.
pub struct Tried {
    pub shape: Arc<Shape>,
    pub tally: Tally,
    /// To be merged.
    pub totals: Vec<Totals>,
    /// By the part of their cause before the colon, in the order of appearance.
    pub rejects: IndexMap<String, Rejects>,
}

#[derive(Default, Serialize)]
pub struct Rejects {
    pub events: u64,
    /// The first few.
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    /// The record's offset, which in a file is its number.
    #[serde(rename = "line")]
    pub offset: i64,
    /// The event's place in a record that holds several, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element: Option<u16>,
    pub cause: String,
}

impl Trial {
    pub fn new(
        stream: &Stream,
        topic: &str,
        encoding: &Encoding,
        schemas: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        let outcomes = stream.rollups.iter().map(|rollup| Tried {
            shape: Shape::of(rollup),
            tally: Tally::default(),
            totals: Vec::new(),
            rejects: IndexMap::new(),
        });
        let outcomes: Vec<_> = outcomes.collect();
        let lanes = outcomes.iter().map(|Tried { shape, .. }| {
            let (progress, start_time) = (Progress::default(), shape.rollup.start.time());
            let from = Checkpoint { progress, generation: 0, start_time, expired_before: None };
            let memory = |repeats| RepeatMemory::new(repeats, Reservation::unlimited());
            Lane::new(shape, &from, shape.rollup.repeats.as_ref().map(memory), Purpose::Offline)
        });
        let folder =
            Folder::new(Decoder::new(encoding, stream.fields.clone(), schemas).of_topic(topic));
        Self { folder, lanes: lanes.collect(), outcomes }
    }

    /// Their offsets must rise. Records that it has already folded are skipped.
    pub fn fold(&mut self, records: &[OwnedRecord]) -> Result<(), NeedsSchema> {
        let folded = self.folder.fold(records, &mut Vec::from_iter(&mut self.lanes), now_us());
        if self.lanes.iter().any(|lane| lane.unsealed_bytes() > SEAL_AT_BYTES) {
            self.seal();
        }
        folded
    }

    /// Notes an event that never became a record.
    pub fn reject(&mut self, offset: i64, cause: &str) {
        for outcome in &mut self.outcomes {
            outcome.tally.rejected += 1;
            outcome.note_reject(Example { offset, element: None, cause: cause.into() });
        }
    }

    /// Ends a batch, as a flush does.
    pub fn seal(&mut self) {
        for (lane, outcome) in self.lanes.iter_mut().zip(&mut self.outcomes) {
            let batch = lane.seal();
            outcome.tally += batch.tally;
            outcome.totals.push(batch.totals);
            for Reject { record, element, cause, .. } in batch.rejects {
                outcome.note_reject(Example { offset: record.offset, element, cause });
            }
        }
    }

    pub fn finish(mut self) -> Vec<Tried> {
        self.seal();
        self.outcomes
    }
}

/// What follows a record's place in a message.
pub fn in_element(element: Option<u16>) -> String {
    element.map(|element| format!(", element {element}")).unwrap_or_default()
}

impl Tried {
    fn note_reject(&mut self, example: Example) {
        let what = example.cause.split(':').next().unwrap_or_default();
        let has_room = self.rejects.len() < MAX_CAUSES || self.rejects.contains_key(what);
        let rejects = self.rejects.entry(if has_room { what } else { "other" }.into()).or_default();
        rejects.events += 1;
        if rejects.examples.len() < EXAMPLES_OF_A_CAUSE {
            rejects.examples.push(example);
        }
    }
}
