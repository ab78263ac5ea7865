//! When a run that is meant to end has done its work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Service;
use crate::core::problem::Problem;
use crate::core::progress::{LogId, PartitionId, Progress};
use crate::error::{Error, Result};
use crate::services::kafka::{Inspector, Isolation};

/// Other members' partitions are looked up in the database this often.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A member that is given no partitions may never hear so.
const WAIT_FOR_GROUP: Duration = Duration::from_secs(15);

/// For each topic, its log and its partitions' ends.
pub struct Goal(BTreeMap<Arc<str>, (LogId, Vec<i64>)>);

enum Reach {
    Reached,
    Short,
    Stopped(Problem),
}

impl Goal {
    pub(super) async fn present_ends(service: &Service) -> Result<Self> {
        let inspector = Inspector::new(&service.plan.kafka, Isolation::Committed)?;
        let mut topics = BTreeMap::new();
        for name in &service.topics {
            let (topic, bounds) = inspector.whole(name).await?;
            topics.insert(
                name.clone(),
                (topic.log, bounds.iter().map(|bounds| bounds.end).collect()),
            );
        }
        Ok(Self(topics))
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        self.0.keys().flat_map(|topic| self.ends(topic)).map(|(partition, ..)| partition).collect()
    }

    fn ends(&self, topic: &Arc<str>) -> impl Iterator<Item = (PartitionId, &LogId, i64)> {
        let (log, ends) = &self.0[topic];
        (0..).zip(ends).map(move |(number, end)| (PartitionId::new(topic, number), log, *end))
    }

    /// Ends once every partition is stored up to its end, whoever owns it; with an error if some
    /// have stopped short.
    pub(super) async fn reached(&self, service: &Service) -> Result<()> {
        let started = Instant::now();
        loop {
            let _ = tokio::time::timeout(LOOK_EVERY, service.progressed.notified()).await;
            let has_joined =
                service.workers_assigned.load(Ordering::Relaxed) == service.mailboxes.len();
            if !has_joined && started.elapsed() < WAIT_FOR_GROUP {
                continue;
            }
            // An error here is an outage, which the writers report.
            if let Ok(Some(stops)) = self.stops_if_settled(service, has_joined).await {
                return Problem::all(stops).map_or(Ok(()), |stops| Err(Error::Failed(stops)));
            }
        }
    }

    async fn stops_if_settled(
        &self,
        service: &Service,
        has_joined: bool,
    ) -> Result<Option<BTreeSet<Problem>>> {
        let mut stops = BTreeSet::new();
        for (rollup, shape) in service.shapes.iter().enumerate() {
            let mut stored = None;
            for (partition, log, end) in
                shape.rollup.topics.iter().flat_map(|topic| self.ends(topic))
            {
                let ours =
                    service.board.get(&(rollup, partition.clone())).map(|status| status.clone());
                let reach = match ours {
                    Some(status) if status.is_verified && status.stored_offset >= Some(end) => {
                        Reach::Reached
                    }
                    Some(status) => status.stopped.map_or(Reach::Short, Reach::Stopped),
                    None => {
                        if stored.is_none() {
                            let rows = service
                                .store
                                .read(async |it| it.progress(shape.name()).await)
                                .await?;
                            stored = Some(BTreeMap::from_iter(
                                rows.into_iter().map(|row| (row.partition.clone(), row)),
                            ));
                        }
                        let row = stored.as_ref().and_then(|rows| rows.get(&partition));
                        row.map_or(Reach::Short, |row| stored_reach(row, log, end, has_joined))
                    }
                };
                match reach {
                    Reach::Reached => {}
                    Reach::Short => return Ok(None),
                    Reach::Stopped(cause) => drop(stops.insert(cause)),
                }
            }
        }
        Ok(Some(stops))
    }
}

/// Before the group has formed, a stored stop may be an earlier run's, with its cause mended.
fn stored_reach(row: &Progress, log: &LogId, end: i64, has_joined: bool) -> Reach {
    match &row.stopped {
        Some(cause) if has_joined => Reach::Stopped(cause.clone()),
        None if row.log.mismatch(log).is_none() && row.next_offset >= end => Reach::Reached,
        _ => Reach::Short,
    }
}
