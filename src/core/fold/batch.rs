//! What one rollup made of a range of one partition's offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::core::budget::allocated;
use crate::core::decode::OwnedRecord;
use crate::core::progress::{Anchor, PartitionId, PartitionKey, Position, Progress, Stop, Tally};
use crate::core::rollup::{Doubt, Remembered, Totals};

/// Checksums wrap here, so that SQL can add two of them in a signed 64-bit integer.
pub const CHECKSUM_MODULUS: i64 = 1 << 62;

/// The offsets `from..to`. It is stored whole or not at all, and never changes once sealed.
pub struct Batch {
    pub partition: PartitionId,
    pub topic_number: u16,
    pub generation: i64,
    pub from: i64,
    pub to: i64,
    pub anchor: Option<Anchor>,
    /// Each has given one event or more.
    pub records: i64,
    pub tally: Tally,
    pub totals: Totals,
    /// In a recount without buckets: the keys of events so old that their rows may have begun anew.
    pub expired_keys: Totals,
    /// Expired events are in these too.
    pub buckets: BTreeMap<i64, BucketSum>,
    /// The buckets in which a repeat may have counted as new.
    pub doubts: BTreeMap<i64, Doubt>,
    pub rejects: Vec<Reject>,
    pub remembered: Option<Remembered>,
    /// The times of its first and last event.
    pub event_times: Option<(i64, i64)>,
    pub caught_up_at: Option<i64>,
    pub stop: Option<Stop>,
    /// It is flushed alone, and rolled back.
    pub is_trial: bool,
}

impl Batch {
    /// Whether the batch may be stored: the whole of exactly-once.
    //
    // A stalls holding 40..60. B takes over and stores 40..75.
    // A wakes, expects 40, finds 75, and must write nothing.
    pub fn follows(&self, progress: &Progress, generation: i64) -> bool {
        self.from == progress.next_offset
            && self.generation == generation
            && self.partition == progress.partition
    }

    pub fn key(&self) -> PartitionKey {
        (self.topic_number, self.partition.number)
    }

    /// Whether offsets before its last record gave none.
    pub fn has_holes(&self) -> bool {
        self.anchor.is_some_and(|last| last.offset + 1 - self.from > self.records)
    }
}

/// Which events a bucket holds. Kafka can't say whether it still has them all; a recount that
/// arrives at the same sum can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BucketSum {
    pub events: i64,
    pub checksum: i64,
}

impl BucketSum {
    /// The sum of one event. The hash, SplitMix64's finalizer, is part of the storage format.
    #[inline]
    pub fn of_event(position: Position, is_repeat: bool) -> Self {
        let Position { topic, partition, offset, element } = position;
        let place = (offset as u64) << 1 | u64::from(is_repeat);
        let source = u64::from(element) << 48 | u64::from(topic) << 32 | (partition as u64 + 1);
        let mut hash = place.wrapping_add(source.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self { events: 1, checksum: ((hash ^ hash >> 31) >> 2) as i64 }
    }
}

impl std::ops::AddAssign for BucketSum {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.events += other.events;
        self.checksum = (self.checksum + other.checksum) & (CHECKSUM_MODULUS - 1);
    }
}

/// An event of a partition: its record's offset, and its element if the record has several.
pub type EventId = (i64, Option<u16>);

pub struct Reject {
    /// Rollups that reject the same record share it.
    pub record: Arc<OwnedRecord>,
    pub element: Option<u16>,
    pub cause: String,
    /// The verdict of `repeats` that it shares with the other elements of its object, if any has one.
    pub is_repeat: Option<bool>,
}

impl Reject {
    /// Without its record.
    pub fn bytes_in_memory(&self) -> usize {
        // Its list may be half empty.
        2 * size_of::<Self>() + allocated(self.cause.capacity())
    }
}

/// What has become of a stored reject. A recount obeys it, whatever the event looks like today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Rejected,
    Filtered,
    Counted { is_repeat: bool },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_are_those_of_format_1_and_tell_topics_and_elements_apart() {
        let checksum = |position| BucketSum::of_event(position, false).checksum;
        let first = Position::of_record(0, 0);
        // SplitMix64's first output for the seed 0.
        assert_eq!(checksum(first) as u64, 0xe220_a839_7b1d_cdaf >> 2);
        assert_ne!(checksum(Position { topic: 1, ..first }), checksum(first));
        assert_ne!(checksum(Position { element: 1, ..first }), checksum(first));
    }
}
