//! When a rollup is pruned. The owner of its first partition does that, between flushes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Service;
use crate::services::clock::now_us;
use crate::services::store::{self, Pruned};

/// Pruning gives way to the next flush after this long.
const TURN: Duration = Duration::from_millis(200);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Pruner {
    service: Arc<Service>,
    rollup: usize,
    due_at: Instant,
}

impl Pruner {
    pub fn new(service: &Arc<Service>, rollup: usize) -> Self {
        Self { service: service.clone(), rollup, due_at: Instant::now() }
    }

    pub async fn take_turn(&mut self) {
        let started = Instant::now();
        while self.due_at <= started && started.elapsed() < TURN {
            self.step().await;
        }
    }

    /// For a run that has caught up, and is about to end.
    pub async fn finish(mut self) {
        while self.step().await == Pruned::Some {}
    }

    async fn step(&mut self) -> Pruned {
        let pruned = self.prune().await.unwrap_or_else(|error| {
            tracing::warn!(
                rollup = self.service.shapes[self.rollup].name(),
                "could not prune: {error}"
            );
            Pruned::All
        });
        match pruned {
            Pruned::All => self.due_at = Instant::now() + self.pause(),
            Pruned::NotYet => self.due_at = Instant::now() + SHORTEST_PAUSE,
            Pruned::Some => {}
        }
        pruned
    }

    async fn prune(&self) -> store::Result<Pruned> {
        let Service { store, shapes, plan, .. } = &*self.service;
        if self.rollup == 0 && store.prune_removed(plan.rejects.keep, now_us()).await? {
            return Ok(Pruned::Some);
        }
        store.prune(&shapes[self.rollup], plan.rejects.keep, now_us()).await
    }

    fn pause(&self) -> Duration {
        let (rollup, keep_rejects) =
            (&self.service.shapes[self.rollup].rollup, self.service.plan.rejects.keep);
        // Without buckets, finding the expired rows reads the whole table.
        let longest = Duration::from_mins(if rollup.bucket.is_none() && rollup.keep.is_some() {
            60
        } else {
            1
        });
        (rollup.keep.map_or(keep_rejects, |keep| keep.min(keep_rejects)) / 100)
            .clamp(SHORTEST_PAUSE, longest)
    }
}
