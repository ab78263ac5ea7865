//! The flush transaction: totals, rejects, repeat memory and offsets, together or not at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::books::rollups::Registration;
use super::books::{buckets, gaps, progress, rejects, repeats, rollups};
use super::sql::{Mode, Transaction};
use super::{Layout, Result, Store};
use crate::fold::{Batch, BucketSum};
use crate::progress::{Progress, Stop, Tally};
use crate::rollup::{Bucketer, Rollup, Shape, SortedRows};

#[derive(Debug, Default)]
pub struct Flushed {
    /// For each batch, whether this transaction stored it. The owner of one that it did not must
    /// drop all that followed it, and start over from what is stored.
    pub stored: Vec<bool>,
    pub tally: Tally,
    pub rows: u64,
    pub expired_before: Option<i64>,
}

impl Store {
    /// After an error the transaction may have committed. Flushing the same batches again is safe.
    pub async fn flush(
        &self,
        shape: &Arc<Shape>,
        batches: &[Batch],
        now_us: i64,
    ) -> Result<Flushed> {
        let (name, rollup) = (shape.name(), &shape.rollup);
        // Sorting takes a while, and nobody should wait on our locks meanwhile.
        let sorted = SortedRows::new(batches.iter().map(|batch| &batch.totals));
        let partitions: Vec<_> = batches.iter().map(|batch| batch.partition).collect();
        let mut flushed = Flushed { stored: vec![false; batches.len()], ..Flushed::default() };

        let mut tx = self.begin(Mode::Write).await?;
        let mut rows = progress::lock(&mut tx, name, Some(&partitions)).await?;
        let Ok(registration) = rollups::matching(rollups::read(&mut tx, name).await?, shape) else {
            return tx.commit().await.map(|()| flushed);
        };
        flushed.expired_before = registration.expired_before;
        let (mut winners, mut closed_a_gap) = (Vec::new(), false);
        for (batch, stored) in batches.iter().zip(&mut flushed.stored) {
            let at = rows.binary_search_by_key(&batch.partition, |row| row.partition);
            let Some(row) = at.ok().map(|at| &mut rows[at]) else { continue };
            if !batch.follows(row, registration.generation) {
                continue;
            }
            if let Some((first, _)) = batch.event_times.filter(|_| row.after_gap) {
                let bucket = Bucketer::new(rollup).bucket(first);
                gaps::close(&mut tx, name, row.partition, bucket).await?;
                (row.after_gap, closed_a_gap) = (false, true);
            }
            let tally = registration.tally_after_expiry(rollup, batch);
            advance(row, rollup, batch, tally);
            flushed.tally += tally;
            winners.push(batch);
            *stored = true;
        }

        let is_stored = |source: usize| flushed.stored[source];
        flushed.rows =
            add_totals(&mut tx, shape, &registration, &winners, &sorted, is_stored).await?;
        if closed_a_gap {
            gaps::mark_partial(&mut tx, name, None).await?;
        }
        rejects::add(&mut tx, rollup, &winners, now_us).await?;
        repeats::write(&mut tx, name, &winners).await?;
        progress::write(&mut tx, rollup, &rows).await?;
        tx.commit().await.map(|()| flushed)
    }

    /// Adds the events of a retry, whose offsets were passed long ago. The caller holds the lock
    /// on the batch's progress row, and moves the events from `rejected` to the tally returned.
    pub async fn add_retried(
        tx: &mut Transaction,
        shape: &Arc<Shape>,
        registration: &Registration,
        batch: &Batch,
    ) -> Result<Tally> {
        let sorted = SortedRows::new([&batch.totals]);
        add_totals(tx, shape, registration, &[batch], &sorted, |_| true).await?;
        Ok(registration.tally_after_expiry(&shape.rollup, batch))
    }

    /// Shows in `status` why a rollup is not moving on these partitions; the next batch clears it.
    pub async fn note_stop(&self, rollup: &Rollup, partitions: &[i32], cause: &str) -> Result<()> {
        let mut tx = self.begin(Mode::Write).await?;
        let mut rows = progress::lock(&mut tx, &rollup.name, Some(partitions)).await?;
        rows.iter_mut().for_each(|row| row.stopped = Some(cause.into()));
        progress::write(&mut tx, rollup, &rows).await?;
        tx.commit().await
    }
}

impl Registration {
    /// The first bucket that has not expired. Without buckets, lanes expire events one by one.
    pub fn first_live_bucket(&self, rollup: &Rollup) -> i64 {
        rollup.bucket.and(self.expired_before).unwrap_or(i64::MIN)
    }

    /// A bucket can expire between the fold and the flush.
    fn tally_after_expiry(&self, rollup: &Rollup, batch: &Batch) -> Tally {
        let expired = batch.buckets.range(..self.first_live_bucket(rollup));
        let events: i64 = expired.map(|(_, sum)| sum.events).sum();
        let tally = batch.tally;
        Tally { counted: tally.counted - events, expired: tally.expired + events, ..tally }
    }
}

fn advance(row: &mut Progress, rollup: &Rollup, batch: &Batch, tally: Tally) {
    row.next_offset = batch.to;
    row.tally += tally;
    row.anchor = batch.anchor.or(row.anchor);
    row.caught_up_at = row.caught_up_at.max(batch.caught_up_at);
    row.last_event_at = batch.event_times.map(|(_, last)| last).or(row.last_event_at);
    if let Some(remembered) = &batch.remembered {
        row.repeat_clock.clone_from(&remembered.clock);
    }
    row.stopped =
        batch.stop.as_ref().map(|stop| stop.describe(&rollup.name, &rollup.topic, row.partition));
    row.truncated_at = match batch.stop {
        Some(Stop::Truncated { end, .. }) => row.truncated_at.into_iter().chain(end).min(),
        Some(_) => row.truncated_at,
        None => None,
    };
}

async fn add_totals(
    tx: &mut Transaction,
    shape: &Arc<Shape>,
    registration: &Registration,
    batches: &[&Batch],
    sorted: &SortedRows<'_>,
    is_included: impl Fn(usize) -> bool,
) -> Result<u64> {
    let live = registration.first_live_bucket(&shape.rollup);
    let mut sums = BTreeMap::<i64, BucketSum>::new();
    for (bucket, sum) in batches.iter().flat_map(|batch| batch.buckets.range(live..)) {
        *sums.entry(*bucket).or_default() += *sum;
    }
    let (Some(first), Some(last)) = (sums.keys().next(), sums.keys().last()) else { return Ok(0) };
    let layout = Layout::new(shape, registration);
    let rows = sorted.merged(shape, is_included).filter(|(key, _)| shape.bucket_of(key) >= live);

    // Every writer updates the bucket's row, so holding it guards a read and write of all its
    // keys, also of those that don't exist yet. Upserts need no guard, and take it last.
    let needs_guard = !layout.merges_in_sql(tx.dialect());
    if needs_guard {
        buckets::add(tx, shape.name(), &sums).await?;
    }
    let written = layout.merge_rows(tx, rows).await?;
    if !needs_guard {
        buckets::add(tx, shape.name(), &sums).await?;
    }
    gaps::mark_partial(tx, shape.name(), Some(*first..=*last)).await?;
    Ok(written)
}
