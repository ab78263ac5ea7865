//! Looks at the topics every second, for lag, freshness and signs that a log was replaced.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::patience::{Patience, is_up, set_up};
use super::{Health, Shared, now_us};
use crate::progress::LogId;
use crate::{kafka, metrics};

const EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Survey {
    topics: HashMap<String, Sighting>,
}

#[derive(Clone)]
struct Sighting {
    /// Taken before the rest was asked for, so all that was published before then lies below `ends`.
    at_us: i64,
    log: LogId,
    ends: Vec<Option<i64>>,
}

impl Survey {
    /// A partition's end in this log, and a time before it was fetched.
    pub fn end(&self, topic: &str, log: &LogId, partition: i32) -> Option<(i64, i64)> {
        let sighting = self.topics.get(topic).filter(|sighting| sighting.log == *log)?;
        Some(((*sighting.ends.get(partition as usize)?)?, sighting.at_us))
    }

    /// Whether the topic has been seen in another log since `since_us`.
    pub fn contradicts(&self, topic: &str, log: &LogId, since_us: i64) -> bool {
        let sighting = self.topics.get(topic).filter(|sighting| sighting.at_us > since_us);
        sighting.is_some_and(|sighting| log.mismatch(&sighting.log).is_some())
    }
}

pub async fn run(shared: Arc<Shared>, health: Arc<Health>) {
    let flush = shared.plan.flush;
    for (budget, bytes) in
        [("totals", flush.max_memory_bytes), ("repeats", flush.max_repeat_memory_bytes)]
    {
        metrics::MEMORY_LIMIT.with_label_values(&[budget]).set(bytes as i64);
    }
    set_up("database", true);
    let (started_us, mut patience) = (now_us(), Patience::new());
    loop {
        let mut survey = Survey::clone(&shared.survey.borrow());
        for topic in shared.topics() {
            match sight(&shared, topic).await {
                Ok(sighting) => {
                    set_up("kafka", true);
                    survey.topics.insert(topic.into(), sighting);
                }
                Err(error) => patience.warn(&error.into()),
            }
        }
        set_gauges(&shared, &survey, started_us);
        shared.survey.send_replace(Arc::new(survey));
        // With no partition there is no flush to tell that the database is back.
        if !is_up("database") && shared.board.is_empty() {
            set_up("database", shared.store.has_books().await.is_ok());
        }
        let is_ready =
            is_up("kafka") && is_up("database") && !shared.is_stopping.load(Ordering::Relaxed);
        health.ready.store(is_ready, Ordering::Relaxed);
        tokio::time::sleep(EVERY).await;
    }
}

async fn sight(shared: &Shared, name: &str) -> kafka::Result<Sighting> {
    let at_us = now_us();
    let topic = shared.inspector.topic(name).await?;
    let ends = shared.inspector.ends(name, &Vec::from_iter(0..topic.partitions)).await?;
    Ok(Sighting { at_us, log: topic.log, ends })
}

fn set_gauges(shared: &Shared, survey: &Survey, started_us: i64) {
    let now_us = now_us();
    let mut figures = vec![(0, 0, now_us); shared.shapes.len()];
    for entry in &shared.board {
        let (&(rollup, partition), status) = entry.pair();
        let (lag, stopped, caught_up_at) = &mut figures[rollup];
        let sighting = survey.topics.get(&shared.shapes[rollup].rollup.topic);
        let end = sighting.and_then(|sighting| *sighting.ends.get(partition as usize)?);
        *lag += end.zip(status.stored_offset).map_or(0, |(end, stored)| (end - stored).max(0));
        *stopped += i64::from(status.stopped.is_some());
        *caught_up_at = status.caught_up_at.unwrap_or(started_us).min(*caught_up_at);
    }
    for (shape, (lag, stopped, caught_up_at)) in shared.shapes.iter().zip(figures) {
        let name = [shape.name()];
        metrics::LAG.with_label_values(&name).set(lag);
        metrics::STOPPED.with_label_values(&name).set(stopped);
        metrics::FRESHNESS.with_label_values(&name).set((now_us - caught_up_at) as f64 / 1e6);
    }
}
