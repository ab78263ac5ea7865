//! How far a rollup has counted on a partition, and when it is safe to go on from there.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use super::problem::Problem;

/// What became of the events that a rollup read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub counted: i64,
    pub filtered: i64,
    pub rejected: i64,
    pub expired: i64,
}

impl Tally {
    pub fn read(self) -> i64 {
        self.counted + self.filtered + self.rejected + self.expired
    }

    /// The events that belong to a bucket.
    pub fn bucketed(self) -> i64 {
        self.counted + self.expired
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut sum, more| {
            sum += more;
            sum
        })
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.counted += other.counted;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
        self.expired += other.expired;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Arc<str>,
    pub number: i32,
}

impl PartitionId {
    pub fn new(topic: &Arc<str>, number: i32) -> Self {
        Self { topic: topic.clone(), number }
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.topic, self.number)
    }
}

/// How one rollup's books name a partition: by its topic's permanent number, and its own.
pub type PartitionKey = (u16, i32);

/// Where an event stands in a rollup's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The topic's permanent number in its rollup. The first is 0.
    pub topic: u16,
    pub partition: i32,
    pub offset: i64,
    /// The event's place in its record. The first is 0.
    pub element: u16,
}

#[cfg(test)]
impl Position {
    /// Of a record that is one event, in a rollup's first topic.
    pub fn of_record(partition: i32, offset: i64) -> Self {
        Self { partition, offset, ..Self::default() }
    }
}

/// The log that an offset belongs to. An id is empty where the broker gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogId {
    pub cluster: String,
    pub topic: String,
}

impl LogId {
    /// Why offsets of this log mean nothing in `present`, if so.
    pub fn mismatch(&self, present: &Self) -> Option<Stop> {
        let differs = |ours: &str, its: &str| !ours.is_empty() && !its.is_empty() && ours != its;
        if differs(&self.cluster, &present.cluster) {
            let (stored, present) = (self.cluster.clone(), present.cluster.clone());
            return Some(Stop::OtherCluster { stored, present });
        }
        differs(&self.topic, &present.topic).then_some(Stop::Recreated)
    }
}

/// The offsets that a partition holds: from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub start: i64,
    pub end: i64,
}

/// A topic, as the cluster describes it.
#[derive(Clone, Debug, Default)]
pub struct Topic {
    pub log: LogId,
    pub partitions: i32,
}

/// The last record read. Reading resumes on it: if another record stands there, the log was
/// truncated and has grown again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub offset: i64,
    /// The leader epoch that wrote it, or -1.
    pub epoch: i32,
    pub timestamp_ms: Option<i64>,
}

impl Anchor {
    /// Whether `found`, the first record at or past the anchor, shows a truncation. Where one was
    /// `suspected`, nothing but the anchor itself clears the log.
    pub fn is_contradicted_by(
        self,
        found: Option<Self>,
        next_offset: i64,
        suspected: bool,
    ) -> bool {
        match found {
            Some(found) if found.offset == self.offset => {
                let newer_leader = self.epoch >= 0 && found.epoch > self.epoch;
                newer_leader || found.timestamp_ms != self.timestamp_ms
            }
            // Compaction may have taken the anchor, but it never fills the holes behind it.
            _ => suspected || found.is_some_and(|found| found.offset < next_offset),
        }
    }
}

/// One row of `tallyfold_progress`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub partition: PartitionId,
    /// See [`Position::topic`].
    pub topic_number: u16,
    pub log: LogId,
    /// Where counting began in this log.
    pub start_offset: i64,
    pub next_offset: i64,
    pub anchor: Option<Anchor>,
    pub tally: Tally,
    pub caught_up_at: Option<i64>,
    /// The time of the last event read.
    pub last_event_at: Option<i64>,
    pub stopped: Option<Problem>,
    /// When it stopped over its rejects. Only a process that started later goes on by itself.
    pub held_since: Option<i64>,
    /// The log was once seen to end here, below `next_offset`.
    pub truncated_at: Option<i64>,
    /// A gap lies right before `next_offset`; the next event's time tells where it ends.
    pub after_gap: bool,
    /// The clock of the repeat memory, in its stored form.
    pub repeat_clock: Vec<u8>,
}

/// Where a rollup goes on with a partition, and by which rules.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub progress: Progress,
    pub generation: i64,
    /// Earlier events are filtered.
    pub start_time: i64,
    /// Earlier buckets have expired; without buckets, rows whose last event was earlier have.
    pub expired_before: Option<i64>,
}

impl Progress {
    pub fn beginning(partition: PartitionId, topic_number: u16, log: &LogId, offset: i64) -> Self {
        let (log, start_offset, next_offset) = (log.clone(), offset, offset);
        Self { partition, topic_number, log, start_offset, next_offset, ..Self::default() }
    }

    pub fn key(&self) -> PartitionKey {
        (self.topic_number, self.partition.number)
    }

    /// Whether it stopped over its rejects since a process started. Only a restart can bring a
    /// mended configuration, and a rebalance must not pass for one.
    pub fn is_held(&self, started_us: i64) -> bool {
        self.stopped.is_some() && self.held_since > Some(started_us)
    }

    /// The anchor, unless retention has taken its record.
    pub fn anchor_within(&self, bounds: Bounds) -> Option<Anchor> {
        self.anchor.filter(|anchor| anchor.offset >= bounds.start)
    }

    /// Why counting can't go on from `next_offset`, if so.
    ///
    /// | The log | Verdict |
    /// |---|---|
    /// | is on another cluster, or has another topic id | stop: the offset means nothing there |
    /// | ends below `next_offset` | stop: truncated |
    /// | once did | go on only if the anchor still stands, since a deposed leader may have answered |
    /// | starts above `next_offset` | stop: retention |
    /// | starts at `next_offset`, also if it is empty | go on |
    pub fn obstacle(&self, log: &LogId, bounds: Bounds) -> Option<Stop> {
        if let Some(stop) = self.log.mismatch(log) {
            return Some(stop);
        }
        let shorter = (bounds.end < self.next_offset).then_some(bounds.end);
        let has_anchor = self.anchor_within(bounds).is_some();
        if let Some(end) = shorter.or(self.truncated_at.filter(|_| !has_anchor)) {
            return Some(Stop::Truncated { counted_to: self.next_offset, end: Some(end) });
        }
        (bounds.start > self.next_offset)
            .then_some(Stop::Deleted { from: self.next_offset, to: bounds.start })
    }
}

/// Why a rollup does not go on with a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Deleted { from: i64, to: i64 },
    Truncated { counted_to: i64, end: Option<i64> },
    Recreated,
    OtherCluster { stored: String, present: String },
    Corrupt { offset: i64, cause: String },
    Oversized { offset: i64 },
    RejectsInARow { count: u64, last_cause: String },
    RepeatMemoryFull,
    KeysUnfitForRepeats { cause: String },
}

impl Stop {
    /// Whether only a changed configuration or `accept-gap` ends it. Other stops are looked at
    /// again from time to time.
    pub fn needs_operator(&self) -> bool {
        matches!(self, Self::RejectsInARow { .. } | Self::KeysUnfitForRepeats { .. })
    }

    /// What happened, where, and what to do.
    pub fn describe(&self, rollup: &str, partition: &PartitionId) -> Problem {
        let accept = format!("run `tallyfold accept-gap {rollup}`");
        let (cause, remedy) = match self {
            Self::Deleted { from, to } => (
                format!("offsets {from}..{to} were deleted by retention before {rollup} counted them"),
                format!("{accept} to go on without them"),
            ),
            Self::Truncated { counted_to, .. } => (
                format!("the log was truncated below offset {counted_to}, up to which {rollup} has counted"),
                format!("{accept} to go on from the cut"),
            ),
            Self::Recreated => (
                format!("the topic was re-created since {rollup} counted from it"),
                format!("{accept} to count the new topic from its start"),
            ),
            Self::OtherCluster { stored, present } => (
                format!("{rollup} counted on cluster {stored}, but this is another cluster, {present}"),
                format!(
                    "mend `kafka.brokers`, or run `tallyfold accept-gap {rollup} --from WHEN` to \
                     count here from where the other cluster left off"
                ),
            ),
            Self::Corrupt { offset, cause } => (
                format!("{rollup} can't read the corrupt batch at offset {offset}: {cause}"),
                format!("restore it from a replica, or delete the records through it and {accept}"),
            ),
            Self::Oversized { offset } => (
                format!("the zstd batch at offset {offset} unpacks to more than the limit of 64 MiB"),
                "set `receive.message.max.bytes` in `kafka.properties` to three times its size, and \
                 allow the process that much more memory"
                    .into(),
            ),
            Self::RejectsInARow { count, last_cause } => (
                format!("{rollup} rejected {count} events in a row, the last because {last_cause}"),
                "mend the configuration or raise `rejects.max_in_a_row`, restart, and run \
                 `tallyfold rejects retry`"
                    .into(),
            ),
            Self::RepeatMemoryFull => (
                format!("the repeat memory of {rollup} is over its budget"),
                "raise `flush.max_repeat_memory` or add instances".into(),
            ),
            Self::KeysUnfitForRepeats { cause } => (
                format!("{rollup} can't find repeats on this topic: {cause}"),
                "key the topic by one of the `by` fields, or set `partitioned = true` in `repeats` \
                 if one identity always goes to one partition"
                    .into(),
            ),
        };
        Problem::new(format!("{partition}: {cause}")).help(remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(cluster: &str, topic: &str) -> LogId {
        LogId { cluster: cluster.into(), topic: topic.into() }
    }

    #[test]
    fn counting_goes_on_only_where_the_offset_still_means_the_same() {
        let progress = Progress { log: log("a", "t"), next_offset: 40, ..Progress::default() };
        let verdict = |log, start, end| progress.obstacle(&log, Bounds { start, end });
        assert_eq!(verdict(log("a", "t"), 0, 90), None);
        assert_eq!(verdict(log("a", "t"), 40, 40), None);
        assert_eq!(verdict(log("a", ""), 0, 90), None);
        assert_eq!(verdict(log("a", "t"), 41, 90), Some(Stop::Deleted { from: 40, to: 41 }));
        assert_eq!(
            verdict(log("a", "t"), 0, 39),
            Some(Stop::Truncated { counted_to: 40, end: Some(39) })
        );
        assert_eq!(verdict(log("a", "u"), 0, 90), Some(Stop::Recreated));
        assert!(matches!(verdict(log("b", "u"), 0, 90), Some(Stop::OtherCluster { .. })));
    }

    #[test]
    fn a_truncation_is_not_forgotten_when_the_log_grows_again() {
        let progress = Progress { next_offset: 40, truncated_at: Some(30), ..Progress::default() };
        let verdict = progress.obstacle(&LogId::default(), Bounds { start: 0, end: 90 });
        assert_eq!(verdict, Some(Stop::Truncated { counted_to: 40, end: Some(30) }));
    }

    #[test]
    fn only_another_record_contradicts_the_anchor() {
        let at = |offset, epoch, stamp| Anchor { offset, epoch, timestamp_ms: Some(stamp) };
        let contradicts = |found| at(7, 2, 100).is_contradicted_by(Some(found), 9, false);
        assert!(!contradicts(at(7, 2, 100)));
        assert!(!contradicts(at(9, 3, 200)));
        assert!(contradicts(at(7, 3, 100)));
        assert!(contradicts(at(7, 2, 101)));
        assert!(contradicts(at(8, 2, 100)));
        assert!(at(7, 2, 100).is_contradicted_by(Some(at(9, 3, 200)), 9, true));
    }
}
