//! Where the topics' partitions were last seen to end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::core::progress::{LogId, PartitionId};

#[derive(Clone, Default)]
pub struct Watermarks {
    pub topics: HashMap<Arc<str>, TopicMarks>,
    /// The topics that did not exist when they were last looked for.
    pub missing: HashSet<Arc<str>>,
}

#[derive(Clone)]
pub struct TopicMarks {
    /// Taken before the rest was asked for, so all that was published before then lies below the ends.
    pub at_us: i64,
    pub log: LogId,
    pub partitions: Vec<PartitionMarks>,
}

#[derive(Clone, Copy, Default)]
pub struct PartitionMarks {
    pub first_seen_at: i64,
    /// Where it started at that time.
    pub first_start: i64,
    /// `None` while it has no leader.
    pub end: Option<i64>,
    pub last_known_end: i64,
}

impl PartitionMarks {
    /// The lag of a rollup that has stored this offset, or nothing of this log.
    pub fn offsets_past(&self, stored: Option<i64>) -> i64 {
        (self.last_known_end - stored.unwrap_or(self.first_start)).max(0)
    }
}

impl Watermarks {
    /// A partition's end in this log, and a time before it was fetched.
    pub(super) fn end(&self, partition: &PartitionId, log: &LogId) -> Option<(i64, i64)> {
        let marks = self.topics.get(&partition.topic).filter(|marks| marks.log == *log)?;
        Some((marks.partitions.get(partition.number as usize)?.end?, marks.at_us))
    }

    /// Whether the topic has been seen in another log since `since_us`.
    pub(super) fn contradict(&self, topic: &str, log: &LogId, since_us: i64) -> bool {
        let marks = self.topics.get(topic).filter(|marks| marks.at_us > since_us);
        marks.is_some_and(|marks| log.mismatch(&marks.log).is_some())
    }
}
