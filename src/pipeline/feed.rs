//! Feeding what a reader gave to a partition's lanes, and counting the memory that they take.

use std::time::{Duration, Instant};

use super::partition::{Cursor, Partition};
use super::{Shared, now_us};
use crate::decode::{Record, SchemaId};
use crate::fold::{Folder, Lane};
use crate::kafka::{Failure, Message, Run};
use crate::progress::Stop;

/// A registry that is up answers within this, and holding the partition would cost far more.
const WAIT_FOR_SCHEMA: Duration = Duration::from_millis(50);

/// Memory that lanes or batches take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub bytes: usize,
    pub keys: usize,
    pub repeat_bytes: usize,
}

impl Usage {
    pub fn of(lane: &Lane) -> Self {
        Self {
            bytes: lane.unsealed_bytes(),
            keys: lane.unsealed_keys(),
            repeat_bytes: lane.repeat_memory_bytes(),
        }
    }

    fn combine(self, other: Self, with: fn(usize, usize) -> usize) -> Self {
        Self {
            bytes: with(self.bytes, other.bytes),
            keys: with(self.keys, other.keys),
            repeat_bytes: with(self.repeat_bytes, other.repeat_bytes),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, usize::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, usize::saturating_sub)
    }
}

pub struct Feed {
    /// One for each stream.
    folders: Vec<Folder>,
    /// What each rollup's lanes take.
    pub usage: Vec<Usage>,
    /// Some cursor or lane changed, and the readers have to follow.
    pub needs_placing: bool,
    pub has_reached_an_end: bool,
    max_repeat_bytes: usize,
}

impl Feed {
    pub fn new(shared: &Shared) -> Self {
        let schemas = |topic| shared.registry.as_ref().map(|it| it.for_topic(topic).schemas());
        let streams = shared.plan.streams.iter();
        Self {
            folders: streams
                .map(|s| Folder::new(&s.encoding, &s.fields, schemas(&s.topic)))
                .collect(),
            usage: vec![Usage::default(); shared.shapes.len()],
            needs_placing: false,
            has_reached_an_end: false,
            max_repeat_bytes: shared.plan.flush.max_repeat_memory_bytes / shared.workers(),
        }
    }

    pub fn total(&self) -> Usage {
        self.usage.iter().fold(Usage::default(), |total, more| total.plus(*more))
    }

    /// Stops a lane whose repeat memory no longer fits, since no flush can free that.
    pub fn check_repeat_budget(&self, lane: &mut Lane, more_bytes: usize) {
        if lane.repeat_memory_bytes() > 0
            && self.total().repeat_bytes + more_bytes > self.max_repeat_bytes
        {
            lane.stop_for(Stop::RepeatMemoryFull);
        }
    }

    pub fn take(
        &mut self,
        shared: &Shared,
        place: (&str, i32),
        partition: &mut Partition,
        track: usize,
        run: Run<'_>,
    ) {
        let Cursor::At { next, .. } = partition.cursors[track] else { return };
        partition.cursors[track] = match run {
            Run::Records(records) => match self.fold(shared, partition, track, records) {
                Ok(()) => {
                    let next = records.last().map_or(next, |last| next.max(last.offset() + 1));
                    Cursor::At { next, is_at_end: false }
                }
                Err(id) => {
                    self.needs_placing = true;
                    Cursor::Held(id)
                }
            },
            Run::End(end) => {
                let seats = partition.seats.iter_mut().filter(|seat| seat.track == track);
                seats.filter_map(|seat| seat.slot.reading()).for_each(|lane| lane.reach(end));
                self.has_reached_an_end = true;
                Cursor::At { next: next.max(end), is_at_end: true }
            }
            Run::Failed(failure) => {
                give_up(place, partition, track, next, &failure);
                self.needs_placing = true;
                Cursor::Broken
            }
        };
    }

    fn fold(
        &mut self,
        shared: &Shared,
        partition: &mut Partition,
        track: usize,
        records: &[Message],
    ) -> Result<(), SchemaId> {
        let now_us = now_us();
        for seats in partition.seats.chunk_by_mut(|a, b| a.stream == b.stream) {
            let folder = &mut self.folders[seats[0].stream];
            let topic = &shared.plan.streams[seats[0].stream].topic;
            let seats = seats.iter_mut().filter(|seat| seat.track == track);
            let (before, mut lanes): (Vec<_>, Vec<_>) = seats
                .filter_map(|seat| {
                    seat.slot.reading().map(|lane| ((seat.rollup, Usage::of(lane)), lane))
                })
                .unzip();
            let mut rest = records;
            let outcome = loop {
                match folder.fold(rest, &mut lanes, now_us) {
                    Ok(()) => break Ok(()),
                    Err(needs) if fetch_schema(shared, topic, needs.id, &rest[needs.index]) => {
                        rest = &rest[needs.index..]
                    }
                    Err(needs) => break Err(needs.id),
                }
            };
            for ((rollup, before), lane) in before.into_iter().zip(lanes) {
                let after = Usage::of(lane);
                self.usage[rollup] = self.usage[rollup].plus(after).minus(before);
                if after.repeat_bytes > before.repeat_bytes {
                    self.check_repeat_budget(lane, 0);
                }
                self.needs_placing |= lane.stop().is_some();
            }
            outcome?;
        }
        Ok(())
    }
}

/// Has the schema fetched, however long that takes, and tells whether it came at once.
fn fetch_schema(shared: &Shared, topic: &str, id: SchemaId, record: &Message) -> bool {
    let Some(registry) = &shared.registry else { return false };
    let (registry, timestamp_ms) = (registry.for_topic(topic), record.timestamp_ms());
    let (sender, answered) = std::sync::mpsc::channel();
    shared.runtime.spawn(async move {
        registry.resolve(id, timestamp_ms).await;
        let _ = sender.send(());
    });
    answered.recv_timeout(WAIT_FOR_SCHEMA).is_ok()
}

/// Loading again finds out what became of the log, and stops the rollups with that cause.
fn give_up(
    (topic, number): (&str, i32),
    partition: &mut Partition,
    track: usize,
    offset: i64,
    failure: &Failure,
) {
    let pause = Duration::from_millis(if failure.is_out_of_range { 100 } else { 2000 });
    tracing::warn!(
        "{topic}/{number}: Kafka could not be read at offset {offset}: {}",
        failure.cause
    );
    for seat in partition.seats.iter_mut().filter(|seat| seat.track == track) {
        match seat.slot.reading() {
            Some(lane) if failure.is_corrupt && lane.next_offset() <= offset + 1 => {
                lane.stop_for(Stop::Unreadable { offset, cause: failure.cause.clone() });
            }
            _ => seat.slot.drain(pause, Instant::now()),
        }
    }
}
