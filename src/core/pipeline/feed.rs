//! Handing what a reader gave to a partition's slots.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Now;
use super::fetched::{Fetched, ReadFailure, ReadFailureKind};
use super::partition::{Partition, Placement, Track};
use super::slot::Slot;
use crate::core::decode::{Record, SchemaId};
use crate::core::fold::{Folder, Lane};
use crate::core::progress::Stop;

/// The schema registry, by topic.
pub trait Schemas {
    /// Has the schema of a record with this timestamp fetched, however long that takes, and tells
    /// whether it came at once.
    fn fetch(&self, topic: &str, id: SchemaId, timestamp_ms: Option<i64>) -> bool;

    fn is_awaited(&self, topic: &str, id: SchemaId) -> bool;
}

/// A stream's, by topic.
pub type Folders = BTreeMap<Arc<str>, Folder>;

pub struct Feed {
    /// By stream.
    pub folders: Vec<Folders>,
    /// By rollup.
    pub streams: Vec<usize>,
    pub schemas: Box<dyn Schemas>,
}

impl Feed {
    pub fn take(
        &mut self,
        topic: &str,
        partition: &mut Partition,
        track: Track,
        fetched: Fetched<'_, impl Record>,
        now: Now,
    ) {
        let Placement::At { next, .. } = partition.placements[track as usize] else { return };
        let is_fed = |slot: &&mut Slot| {
            let from = slot.read_from().filter(|_| slot.track == track);
            from.inspect(|from| assert!(*from >= next, "a reader is past what a slot wants"))
                .is_some()
        };
        let mut slots = Vec::from_iter(partition.slots.iter_mut().filter(is_fed));
        partition.placements[track as usize] = match fetched {
            Fetched::Records(records) => match self.fold(topic, &mut slots, records, now.unix_us) {
                Ok(()) => {
                    let next = records.last().map_or(next, |last| next.max(last.offset() + 1));
                    Placement::At { next, is_at_end: false }
                }
                Err(id) => Placement::Held(id),
            },
            Fetched::End(end) => {
                slots.into_iter().for_each(|slot| match slot.parts() {
                    (_, Some(bisection)) => bisection.reach(end),
                    (lane, None) => lane.into_iter().for_each(|lane| lane.reach(end)),
                });
                Placement::At { next: next.max(end), is_at_end: true }
            }
            Fetched::Failed(failure) => {
                slots.into_iter().for_each(|slot| give_up(slot, next, &failure, now.instant));
                Placement::Broken
            }
        };
    }

    /// Folds the next part of a refused batch, once the last is stored.
    pub fn bisect(&mut self, topic: &str, slot: &mut Slot, now_us: i64) {
        slot.review_bisection();
        let (stream, has_unstored) = (self.streams[slot.rollup], slot.has_unstored());
        let (false, (Some(lane), Some(bisection))) = (has_unstored, slot.parts()) else { return };
        if let Some((records, restriction)) = bisection.next_attempt(lane) {
            restriction.into_iter().for_each(|restriction| lane.restrict(restriction));
            // What waits for a schema is tried again at the next step.
            _ = self.fold_lanes((topic, stream), records, &mut [lane], now_us);
        }
    }

    fn fold(
        &mut self,
        topic: &str,
        slots: &mut [&mut Slot],
        records: &[impl Record],
        now_us: i64,
    ) -> Result<(), SchemaId> {
        let mut rest = slots;
        while let Some(stream) = rest.first().map(|slot| self.streams[slot.rollup]) {
            let count = rest.partition_point(|slot| self.streams[slot.rollup] == stream);
            let mut lanes = Vec::with_capacity(count);
            for slot in rest.split_off_mut(..count).into_iter().flatten() {
                match slot.parts() {
                    (_, Some(bisection)) => bisection.keep(records),
                    (lane, None) => lanes.extend(lane),
                }
            }
            self.fold_lanes((topic, stream), records, &mut lanes, now_us)?;
        }
        Ok(())
    }

    fn fold_lanes(
        &mut self,
        (topic, stream): (&str, usize),
        mut records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<(), SchemaId> {
        let folder = self.folders[stream].get_mut(topic).expect("a slot's stream has its topic");
        while let Err(needs) = folder.fold(records, lanes, now_us) {
            records = &records[needs.index..];
            if !self.schemas.fetch(topic, needs.id, records[0].timestamp_ms()) {
                return Err(needs.id);
            }
        }
        Ok(())
    }
}

/// Loading again finds out what became of the log, and stops the rollup with that cause.
fn give_up(slot: &mut Slot, offset: i64, failure: &ReadFailure, now: Instant) {
    let stop = match failure.kind {
        ReadFailureKind::Corrupt => Some(Stop::Corrupt { offset, cause: failure.cause.clone() }),
        ReadFailureKind::Oversized => Some(Stop::Oversized { offset }),
        _ => None,
    };
    let is_out_of_range = failure.kind == ReadFailureKind::OutOfRange;
    match (slot.parts(), stop) {
        ((Some(lane), None), Some(stop)) if lane.next_offset() <= offset + 1 => lane.stop_for(stop),
        _ => slot.drain(Duration::from_millis(if is_out_of_range { 100 } else { 2000 }), now),
    }
}
