//! Looks at the topics every second, for lag, freshness and signs that a log was replaced.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::health::Trouble;
use super::patience::Patience;
use super::{Shared, now_us};
use crate::error::Error;
use crate::kafka;
use crate::progress::LogId;

const EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Survey {
    /// Each as it was last seen.
    topics: HashMap<String, Sighting>,
    missing: HashSet<String>,
}

#[derive(Clone)]
pub struct Sighting {
    /// Taken before the rest was asked for, so all that was published before then lies below the ends.
    at_us: i64,
    pub log: LogId,
    pub partitions: Vec<SeenPartition>,
}

#[derive(Clone, Copy)]
pub struct SeenPartition {
    pub first_seen_at: i64,
    /// Where it started at that time.
    first_start: i64,
    /// `None` while it has no leader.
    end: Option<i64>,
    last_known_end: i64,
}

impl SeenPartition {
    /// The lag of a rollup that has stored this offset, or nothing of this log.
    pub fn offsets_past(&self, stored: Option<i64>) -> i64 {
        (self.last_known_end - stored.unwrap_or(self.first_start)).max(0)
    }
}

impl Survey {
    /// A partition's end in this log, and a time before it was fetched.
    pub fn end(&self, topic: &str, log: &LogId, partition: i32) -> Option<(i64, i64)> {
        let sighting = self.topics.get(topic).filter(|sighting| sighting.log == *log)?;
        Some((sighting.partitions.get(partition as usize)?.end?, sighting.at_us))
    }

    /// Whether the topic has been seen in another log since `since_us`.
    pub fn contradicts(&self, topic: &str, log: &LogId, since_us: i64) -> bool {
        let sighting = self.topics.get(topic).filter(|sighting| sighting.at_us > since_us);
        sighting.is_some_and(|sighting| log.mismatch(&sighting.log).is_some())
    }

    pub fn sighting(&self, topic: &str) -> Option<&Sighting> {
        self.topics.get(topic)
    }

    pub fn is_missing(&self, topic: &str) -> bool {
        self.missing.contains(topic)
    }
}

pub fn run(shared: Arc<Shared>) -> impl Future<Output = ()> {
    let reporter = |_| shared.health.reporter(Some(Trouble::Starting));
    let reporters: Vec<_> = shared.topics().into_iter().map(reporter).collect();
    async move {
        let mut patience = Patience::new();
        loop {
            let mut survey = Survey::clone(&shared.survey.borrow());
            for (topic, reporter) in shared.topics().into_iter().zip(&reporters) {
                match sight(&shared, topic, survey.sighting(topic)).await.map_err(Error::from) {
                    Ok(sighting) => {
                        reporter.set(None);
                        survey.missing.remove(topic);
                        survey.topics.insert(topic.into(), sighting);
                    }
                    Err(error) => {
                        let trouble = Trouble::of(&error);
                        reporter.set(Some(trouble));
                        survey
                            .missing
                            .extend((trouble == Trouble::TopicMissing).then(|| topic.into()));
                        patience.warn(&error);
                    }
                }
            }
            shared.survey.send_replace(Arc::new(survey));
            tokio::time::sleep(EVERY).await;
        }
    }
}

async fn sight(shared: &Shared, name: &str, last: Option<&Sighting>) -> kafka::Result<Sighting> {
    let at_us = now_us();
    let topic = shared.inspector.topic(name).await?;
    let last = last.filter(|last| last.log.mismatch(&topic.log).is_none());
    let mut partitions = last.map(|last| last.partitions.clone()).unwrap_or_default();
    partitions.truncate(topic.partitions as usize);
    let added = Vec::from_iter(partitions.len() as i32..topic.partitions);
    if !added.is_empty() {
        let bounds = shared.inspector.bounds(name, &added).await?;
        partitions.extend(bounds.into_iter().map(|bounds| SeenPartition {
            first_seen_at: at_us,
            first_start: bounds.map_or(0, |bounds| bounds.start),
            end: None,
            last_known_end: 0,
        }));
    }
    let ends = shared.inspector.ends(name, &Vec::from_iter(0..topic.partitions)).await?;
    for (partition, end) in partitions.iter_mut().zip(ends) {
        (partition.end, partition.last_known_end) = (end, end.unwrap_or(partition.last_known_end));
    }
    Ok(Sighting { at_us, log: topic.log, partitions })
}
