//! The flush transaction: totals, rejects, repeat memory and offsets, together or not at all.

use std::sync::Arc;

use super::books::gaps::{self, Gap};
use super::books::rollups::{self, Registration};
use super::books::{progress, rejects, repeats};
use super::sql::Access;
use super::totals::add_totals;
use super::{Error, Result, Store};
use crate::core::fold::Batch;
use crate::core::pipeline::{Flushed, Topics};
use crate::core::problem::Problem;
use crate::core::progress::{PartitionId, Progress, Stop, Tally};
use crate::core::rollup::{Bucketer, Rollup, Shape, SortedRows};

impl Store {
    /// After an error the transaction may have committed. Flushing the same batches again is safe.
    /// Unless it `is_blocked` already, it waits only briefly for a lock.
    pub async fn flush(
        &self,
        shape: &Arc<Shape>,
        batches: &[Batch],
        topics: &Topics,
        is_blocked: bool,
        now_us: i64,
    ) -> Result<Flushed> {
        let (name, rollup) = (shape.name(), &shape.rollup);
        // Sorting takes a while, and nobody should wait on our locks meanwhile.
        let sorted = SortedRows::new(batches.iter().map(|batch| &batch.totals));
        let partitions: Vec<_> = batches.iter().map(Batch::key).collect();
        let mut flushed = Flushed { stored: vec![false; batches.len()], ..Flushed::default() };

        let mut tx =
            self.begin(if is_blocked { Access::BlockedWrite } else { Access::QuickWrite }).await?;
        let mut rows = progress::lock(&mut tx, name, &partitions).await?;
        let Ok(registration) = rollups::writable(rollups::read(&mut tx, name).await?, shape) else {
            return tx.commit().await.map(|()| flushed);
        };
        // A rollup can't be caught up, nor tell repeats, while a partition is unknown to it.
        let count_of = |topic: &str| Some(topics.get(topic)?.partitions);
        let mut grown =
            registration.topics.iter().filter(|(it, known)| count_of(it) > Some(*known));
        if let Some((topic, _)) = grown.next() {
            tx.commit().await?;
            self.add_partitions(shape, topic, topics[topic].partitions, now_us).await?;
            return Box::pin(self.flush(shape, batches, topics, is_blocked, now_us)).await;
        }
        let has_all_topics = registration.topics.len() == rollup.topics.len();
        flushed.expired_before = registration.expired_before;
        let (mut winners, mut changed_gaps) = (Vec::new(), false);
        for (batch, stored) in batches.iter().zip(&mut flushed.stored) {
            let at = rows.binary_search_by_key(&batch.key(), Progress::key);
            let Some(row) = at.ok().map(|at| &mut rows[at]) else { continue };
            if !batch.follows(row, registration.generation) {
                continue;
            }
            if let Some((first, _)) = batch.event_times.filter(|_| row.after_gap) {
                gaps::close(&mut tx, name, row.key(), Bucketer::new(rollup).bucket(first)).await?;
                (row.after_gap, changed_gaps) = (false, true);
            }
            if topics.get(&batch.partition.topic).is_some_and(|it| it.is_compacted)
                && batch.has_holes()
            {
                let gap = compaction_gap(rollup, row, batch, now_us);
                gaps::extend(&mut tx, name, registration.generation, gap, now_us).await?;
                changed_gaps = true;
            }
            let tally = registration.tally_after_expiry(rollup, batch);
            advance(row, rollup, batch, tally, now_us);
            row.caught_up_at = row.caught_up_at.max(batch.caught_up_at.filter(|_| has_all_topics));
            flushed.tally += tally;
            winners.push(batch);
            *stored = true;
        }
        for first in winners.iter().filter(|it| it.partition.number == 0 && has_all_topics) {
            // Nobody owns the partitions that a re-created topic no longer has.
            let known = registration.topics[usize::from(first.topic_number)].1;
            let retired = count_of(&first.partition.topic).unwrap_or(known)..known;
            let retired =
                retired.map(|it| (first.topic_number, it)).filter(|it| !partitions.contains(it));
            for row in progress::lock(&mut tx, name, &Vec::from_iter(retired)).await? {
                rows.push(Progress {
                    caught_up_at: row.caught_up_at.max(first.caught_up_at),
                    ..row
                });
            }
        }

        let is_stored = |source: usize| flushed.stored[source];
        flushed.rows =
            add_totals(&mut tx, shape, &registration, &winners, &sorted, is_stored).await?;
        if batches.iter().any(|batch| batch.is_trial) {
            return tx
                .roll_back()
                .await
                .map(|()| Flushed { stored: vec![false], ..Flushed::default() });
        }
        if changed_gaps {
            gaps::mark_partial(&mut tx, name, None).await?;
        }
        rejects::add(&mut tx, name, &winners, now_us).await?;
        repeats::write(&mut tx, name, &winners).await.map_err(Error::in_books)?;
        progress::write(&mut tx, rollup, &rows).await.map_err(Error::in_books)?;
        tx.commit().await.map(|()| flushed)
    }

    /// Shows in `status` why a rollup is not moving on these partitions; the next batch clears it.
    pub async fn note_stop(
        &self,
        rollup: &Rollup,
        partitions: &[PartitionId],
        cause: &Problem,
    ) -> Result<()> {
        let mut tx = self.begin(Access::Write).await?;
        let registration = rollups::read(&mut tx, &rollup.name).await?;
        let keys = partitions.iter().filter_map(|it| registration.as_ref()?.key_of(it));
        let mut rows = progress::lock(&mut tx, &rollup.name, &Vec::from_iter(keys)).await?;
        rows.retain(|row| row.held_since.is_none());
        rows.iter_mut().for_each(|row| row.stopped = Some(cause.clone()));
        progress::write(&mut tx, rollup, &rows).await?;
        tx.commit().await
    }
}

impl Registration {
    /// A bucket can expire between the fold and the flush.
    pub(super) fn tally_after_expiry(&self, rollup: &Rollup, batch: &Batch) -> Tally {
        let expired = batch.buckets.range(..self.first_live_bucket(rollup));
        let expired = expired.map(|(_, sum)| sum.events).sum();
        Tally { counted: batch.tally.bucketed() - expired, expired, ..batch.tally }
    }
}

fn compaction_gap(rollup: &Rollup, row: &Progress, batch: &Batch, now_us: i64) -> Gap {
    let mut bucketer = Bucketer::new(rollup);
    let first_bucket = row.last_event_at.map(|time| bucketer.bucket(time));
    let last_bucket = batch.buckets.keys().next_back().copied().unwrap_or(bucketer.bucket(now_us));
    Gap {
        partition: batch.key(),
        cause: "compaction may have removed events before they were read",
        offsets: batch.from..batch.to,
        first_bucket,
        last_bucket: first_bucket.max(Some(last_bucket)),
    }
}

fn advance(row: &mut Progress, rollup: &Rollup, batch: &Batch, tally: Tally, now_us: i64) {
    row.next_offset = batch.to;
    row.tally += tally;
    row.anchor = batch.anchor.or(row.anchor);
    row.last_event_at = batch.event_times.map(|(_, last)| last).or(row.last_event_at);
    if let Some(remembered) = &batch.remembered {
        row.repeat_clock.clone_from(&remembered.clock);
    }
    row.stopped = batch.stop.as_ref().map(|stop| stop.describe(&rollup.name, &row.partition));
    row.held_since = match batch.stop {
        Some(Stop::RejectsInARow { .. }) if batch.to > batch.from => Some(now_us),
        Some(Stop::RejectsInARow { .. }) => row.held_since,
        _ => None,
    };
    row.truncated_at = match batch.stop {
        Some(Stop::Truncated { end, .. }) => row.truncated_at.into_iter().chain(end).min(),
        Some(_) => row.truncated_at,
        None => None,
    };
}
