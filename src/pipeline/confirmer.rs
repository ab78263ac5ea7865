//! Asks Kafka about the topic after the reading and before the writing, so that no event of a
//! re-created topic is counted under the old one's offsets. What is not confirmed is not stored.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Shared;
use super::patience::Patience;
use crate::fold::Batch;
use crate::kafka;
use crate::progress::{LogId, Topic};
use crate::rollup::Rollup;
use crate::store::Sighted;

/// How long Kafka has for naming a topic's id, each time that it is asked.
const WAIT_FOR_TOPIC_ID: Duration = Duration::from_secs(3);
const ASK_FOR_COMPACTION_EVERY: Duration = Duration::from_mins(1);

pub struct Confirmer {
    shared: Arc<Shared>,
    rollup: Arc<Rollup>,
    compaction: Option<(Instant, bool)>,
}

pub struct Confirmed {
    log: Option<LogId>,
    pub sighted: Sighted,
}

impl Confirmed {
    /// Whether a batch that was read from `log` may be stored.
    pub fn covers(&self, log: &LogId, batch: &Batch) -> bool {
        batch.to == batch.from
            || self.log.as_ref().is_some_and(|present| log.mismatch(present).is_none())
    }
}

impl Confirmer {
    pub fn new(shared: &Arc<Shared>, rollup: usize) -> Self {
        Self {
            shared: shared.clone(),
            rollup: shared.shapes[rollup].rollup.clone(),
            compaction: None,
        }
    }

    pub async fn confirm(&mut self, batches: impl Iterator<Item = &Batch>) -> Confirmed {
        let (has_events, has_holes) = batches.fold((false, false), |(events, holes), it| {
            (events || it.to > it.from, holes || it.has_holes())
        });
        let is_compacted =
            has_holes && self.rollup.needs_every_event() && self.is_compacted().await;
        let topic = if has_events { self.topic().await } else { None };
        // A batch's `caught_up_at` comes from the survey, so its partitions must all be known too.
        let surveyed = self
            .shared
            .survey
            .borrow()
            .sighting(&self.rollup.topic)
            .map(|it| it.partitions.len() as i32);
        let partitions = surveyed.max(topic.as_ref().map(|topic| topic.partitions));
        Confirmed {
            log: topic.map(|topic| topic.log),
            sighted: Sighted { partitions, is_compacted },
        }
    }

    /// An outage is waited out, since the reader may be back before the inspector is. At shutdown
    /// the events are left to the next owner instead.
    async fn topic(&self) -> Option<Topic> {
        let Shared { inspector, plan, is_stopping, .. } = &*self.shared;
        let timeout = (plan.flush.deadline / 3).clamp(WAIT_FOR_TOPIC_ID / 3, WAIT_FOR_TOPIC_ID);
        let (mut patience, since, mut was_away) = (Patience::new(), Instant::now(), false);
        loop {
            match inspector.topic_within(&self.rollup.topic, timeout).await {
                // Without an id, only reading the anchor again shows what became of the topic.
                Ok(topic) if was_away && topic.log.topic.is_empty() => return None,
                Ok(topic) => return Some(topic),
                Err(kafka::Error::NoTopic(_)) => return None,
                Err(error) if is_stopping.load(Ordering::Relaxed) && since.elapsed() >= timeout => {
                    tracing::warn!(
                        rollup = self.rollup.name,
                        "the last events will be read again: {error}"
                    );
                    return None;
                }
                Err(error) => patience.wait(&error.into()).await,
            }
            was_away = true;
        }
    }

    async fn is_compacted(&mut self) -> bool {
        let known = self.compaction.filter(|(at, _)| at.elapsed() < ASK_FOR_COMPACTION_EVERY);
        if known.is_none() {
            let answer = self.shared.inspector.is_compacted(&self.rollup.topic).await;
            let last = self.compaction.map(|(_, is_compacted)| is_compacted);
            self.compaction = Some((Instant::now(), answer.or(last).unwrap_or(false)));
        }
        self.compaction.is_some_and(|(_, is_compacted)| is_compacted)
    }
}
