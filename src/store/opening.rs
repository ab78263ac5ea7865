//! Where a rollup goes on.

use std::sync::Arc;

use super::books::{Books, repeats};
use super::sql::Mode;
use super::{Result, Store};
use crate::fold::{Lane, Opening};
use crate::progress::{Bounds, LogId, Progress};
use crate::rollup::Shape;

/// What is stored for a rollup on one partition, from one snapshot.
pub struct Checkpoint {
    progress: Progress,
    opening: Opening,
}

impl Checkpoint {
    /// Why it stopped, if that was over its rejects and since this process started. Only a restart
    /// can bring a mended configuration, and a rebalance must not pass for one.
    pub fn held_cause(&self, started_us: i64) -> Option<String> {
        self.progress.stopped.clone().filter(|_| self.progress.held_since > Some(started_us))
    }

    /// The lane that goes on from here, or that has stopped because it can't. `bounds` must be
    /// newer than the checkpoint: else another owner's progress could look like a truncation.
    pub fn into_lane(
        self,
        shape: &Arc<Shape>,
        log: &LogId,
        bounds: Bounds,
        max_rejects_in_a_row: u64,
    ) -> Lane {
        let anchor = self.progress.anchor_within(bounds);
        let mut lane = Lane::new(shape, Opening { anchor, max_rejects_in_a_row, ..self.opening });
        if let Some(stop) = self.progress.obstacle(log, bounds) {
            lane.stop_for(stop);
        }
        lane
    }
}

impl Store {
    /// Those of the partitions that have progress rows, in order; `None` if the rollup needs
    /// [`Store::begin_partitions`] first.
    pub async fn checkpoints(
        &self,
        shape: &Shape,
        partitions: &[i32],
    ) -> Result<Option<Vec<Checkpoint>>> {
        let mut tx = self.begin(Mode::Snapshot).await?;
        let Books { registration, progress, .. } = Books::read(&mut tx, shape).await?;
        let mut checkpoints = Vec::new();
        for progress in progress.into_iter().filter(|row| partitions.contains(&row.partition)) {
            let opening = Opening {
                partition: progress.partition,
                generation: registration.generation,
                offset: progress.next_offset,
                doubts_log: progress.truncated_at.is_some(),
                repeats: repeats::read(&mut tx, &shape.rollup, &progress).await?,
                start_time: registration.start_time(),
                expired_before: registration.expired_before.unwrap_or(i64::MIN),
                ..Opening::default()
            };
            checkpoints.push(Checkpoint { progress, opening });
        }
        tx.commit().await?;
        Ok((registration.partitions > 0).then_some(checkpoints))
    }
}
