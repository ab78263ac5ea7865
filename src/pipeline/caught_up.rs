//! When a run that is meant to end has done its work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Shared;
use crate::error::{Error, Result};
use crate::kafka::{Inspector, Isolation};
use crate::progress::{LogId, Progress};
use crate::store::books::progress;
use crate::store::sql::Mode;

/// Other members' partitions are looked up in the database this often.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A member that is given no partitions may never hear so.
const WAIT_FOR_GROUP: Duration = Duration::from_secs(15);

/// For each topic, its log and its partitions' ends.
pub struct Goal(BTreeMap<String, (LogId, Vec<i64>)>);

enum Standing {
    Reached,
    Short,
    Stopped(String),
}

impl Goal {
    pub(super) async fn present_ends(shared: &Shared) -> Result<Self> {
        let inspector = Inspector::new(&shared.plan.kafka, Isolation::Committed)?;
        let mut topics = BTreeMap::new();
        for name in shared.topics() {
            let (topic, bounds) = inspector.whole(name).await?;
            topics
                .insert(name.into(), (topic.log, bounds.iter().map(|bounds| bounds.end).collect()));
        }
        Ok(Self(topics))
    }

    pub fn partitions(&self) -> Vec<(String, i32)> {
        let topics = self.0.iter();
        topics
            .flat_map(|(name, (_, ends))| (0..ends.len() as i32).map(|at| (name.clone(), at)))
            .collect()
    }

    /// Ends once every partition is stored up to its end, whoever owns it; with an error if some
    /// have stopped short.
    pub(super) async fn reached(&self, shared: &Shared) -> Result<()> {
        let started = Instant::now();
        loop {
            let _ = tokio::time::timeout(LOOK_EVERY, shared.progressed.notified()).await;
            let has_joined = shared.workers_assigned.load(Ordering::Relaxed) == shared.workers();
            if !has_joined && started.elapsed() < WAIT_FOR_GROUP {
                continue;
            }
            // An error here is an outage, which the writers report.
            if let Ok(Some(stops)) = self.stops_if_settled(shared, has_joined).await {
                let causes = Vec::from_iter(stops).join("\n");
                return if causes.is_empty() { Ok(()) } else { Err(Error::Failed(causes)) };
            }
        }
    }

    async fn stops_if_settled(
        &self,
        shared: &Shared,
        has_joined: bool,
    ) -> Result<Option<BTreeSet<String>>> {
        let mut stops = BTreeSet::new();
        for (rollup, shape) in shared.shapes.iter().enumerate() {
            let (log, ends) = &self.0[&shape.rollup.topic];
            let mut stored = None;
            for (partition, end) in (0..).zip(ends) {
                let ours = shared.board.get(&(rollup, partition)).map(|status| status.clone());
                let standing = match ours {
                    Some(status) if status.is_verified && status.stored_offset >= Some(*end) => {
                        Standing::Reached
                    }
                    Some(status) => status.stopped.map_or(Standing::Short, Standing::Stopped),
                    None => {
                        if stored.is_none() {
                            let mut tx = shared.store.begin(Mode::Snapshot).await?;
                            stored = Some(progress::read(&mut tx, shape.name(), None).await?);
                            tx.commit().await?;
                        }
                        let row = stored.as_ref().and_then(|rows| rows.get(partition as usize));
                        row.map_or(Standing::Short, |row| {
                            stored_standing(row, log, *end, has_joined)
                        })
                    }
                };
                match standing {
                    Standing::Reached => {}
                    Standing::Short => return Ok(None),
                    Standing::Stopped(cause) => drop(stops.insert(cause)),
                }
            }
        }
        Ok(Some(stops))
    }
}

/// Before the group has formed, a stored stop may be an earlier run's, with its cause mended.
fn stored_standing(row: &Progress, log: &LogId, end: i64, has_joined: bool) -> Standing {
    match &row.stopped {
        Some(cause) if has_joined => Standing::Stopped(cause.clone()),
        None if row.log.mismatch(log).is_none() && row.next_offset >= end => Standing::Reached,
        _ => Standing::Short,
    }
}
