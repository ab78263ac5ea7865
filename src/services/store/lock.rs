//! Changing what a rollup has counted, while its flushes are kept out. All of it is stored
//! together, or none.

use std::sync::Arc;

use super::books::buckets::{self, Buckets};
use super::books::gaps::{self, Gap};
use super::books::rejects::{self, OpenRecord};
use super::books::rollups::{self, Registration};
use super::books::{Books, history, progress, repeats};
use super::rows::Writes;
use super::sql::{Access, Datum, PageSize};
use super::totals::add_totals;
use super::{Error, Layout, Result, Snapshot, Store};
use crate::core::fold::{Batch, EventId, Verdict};
use crate::core::progress::{Checkpoint, PartitionId, PartitionKey, Progress, Tally};
use crate::core::rollup::{Cell, RepeatMemory, Shape, SortedRows};

pub struct RollupLock {
    /// No flush changes what it reads.
    pub snapshot: Snapshot,
    pub books: Books,
    shape: Arc<Shape>,
}

/// The books as a rebuild leaves them.
pub struct Rebuilt {
    /// Those that change.
    pub buckets: Buckets,
    /// If the recount has read every event, each partition's tally.
    pub tallies: Option<Vec<Tally>>,
    pub expired_before: Option<i64>,
    /// For the history, unless nothing was wrong.
    pub effect: Option<String>,
}

impl Store {
    pub async fn lock(&self, shape: &Arc<Shape>) -> Result<RollupLock> {
        let mut tx = self.begin(Access::SlowWrite).await?;
        let books = Books::lock(&mut tx, shape).await?;
        Ok(RollupLock { snapshot: Snapshot { tx }, books, shape: shape.clone() })
    }
}

impl RollupLock {
    /// Adds the rows, or puts them in place of those with their keys.
    pub async fn replace_rows(
        &mut self,
        layout: &Layout,
        rows: impl Iterator<Item = (&[u8], &[Cell])>,
    ) -> Result<()> {
        let mut writes = Writes::new(layout);
        for (key, cells) in rows {
            writes.push(&mut self.snapshot.tx, key, cells, layout.revision).await?;
        }
        writes.finish(&mut self.snapshot.tx).await
    }

    /// The keys lie end to end.
    pub async fn delete_rows(&mut self, layout: &Layout, keys: &[Datum<'_>]) -> Result<()> {
        self.snapshot.tx.delete_keys(&layout.table, keys).await
    }

    pub async fn commit_rebuild(self, rebuilt: Rebuilt, now_us: i64) -> Result<()> {
        let Self { snapshot: Snapshot { mut tx }, mut books, shape } = self;
        let (name, stored) = (shape.name(), books.registration.clone());
        buckets::replace(&mut tx, name, &rebuilt.buckets).await?;
        gaps::mark_partial(&mut tx, name, None).await?;
        if let Some(tallies) = rebuilt.tallies {
            books.progress.iter_mut().zip(tallies).for_each(|(row, tally)| row.tally = tally);
            progress::write(&mut tx, &shape.rollup, &books.progress).await?;
        }
        let mut changed = Registration { expired_before: rebuilt.expired_before, ..stored.clone() };
        if changed.expired_before != stored.expired_before {
            // Lanes would go on expiring the events of what came back.
            changed.generation += 1;
            changed.forgotten_before = changed.forgotten_before.min(changed.expired_before);
        }
        let balanced = books.balanced(&mut tx, &shape.rollup, changed).await?;
        rollups::update(&mut tx, name, &stored, &balanced).await?;
        if let Some(effect) = rebuilt.effect {
            history::record(&mut tx, name, ("rebuild", &effect), now_us).await?;
        }
        tx.commit().await
    }

    /// Stores the progress rows as they now stand in `books`. Each gap comes with the offset from
    /// which its partition's offsets belong to other records.
    pub async fn commit_gaps(self, gaps: Vec<(Gap, i64)>, effect: &str, now_us: i64) -> Result<()> {
        let Self { snapshot: Snapshot { mut tx }, books, shape } = self;
        let (name, stored) = (shape.name(), &books.registration);
        for (gap, reused_from) in &gaps {
            rejects::supersede(&mut tx, name, gap.partition, *reused_from).await?;
        }
        progress::write(&mut tx, &shape.rollup, &books.progress).await?;
        // Offsets may now be used again, so no batch from before may be stored.
        let generation = stored.generation + 1;
        rollups::update(&mut tx, name, stored, &Registration { generation, ..stored.clone() })
            .await?;
        let gaps = Vec::from_iter(gaps.into_iter().map(|(gap, _)| gap));
        gaps::record(&mut tx, name, generation, &gaps, now_us).await?;
        gaps::mark_partial(&mut tx, name, None).await?;
        history::record(&mut tx, name, ("accept-gap", effect), now_us).await?;
        tx.commit().await
    }

    /// Some of a partition's open records that follow a generation and offset. They have one generation.
    pub async fn open_rejects(
        &mut self,
        partition: PartitionKey,
        after: (i64, i64),
        size: &mut PageSize,
    ) -> Result<Vec<OpenRecord>> {
        rejects::open_after(&mut self.snapshot.tx, self.shape.name(), partition, after, size).await
    }

    /// Where a retry on this partition begins. Its repeat memory is brought up to date.
    pub async fn begin_retry(
        &mut self,
        partition: &PartitionId,
        memory: Option<&mut RepeatMemory>,
    ) -> Result<Checkpoint> {
        let row = self.books.row(partition);
        let gone =
            || Error::damaged(self.shape.name(), "a partition lost its progress during the retry");
        let stored = self.books.registration.checkpoint(row.ok_or_else(gone)?.clone());
        if let Some(memory) = memory {
            repeats::load(&mut self.snapshot.tx, self.shape.name(), &stored, memory).await?;
        }
        // No batch of the service begins here, so its repeat memory gets a key of its own.
        let Progress { topic_number, log, .. } = &stored.progress;
        let progress = Progress::beginning(partition.clone(), *topic_number, log, -1);
        Ok(Checkpoint { progress, generation: stored.generation + 1, ..stored })
    }

    /// Adds the events of a retry, whose offsets were passed long ago, and records the verdicts on
    /// the rejects of its page. Gives what became of them.
    pub async fn commit_retry(
        self,
        (page, batch): (&[OpenRecord], &Batch),
        settled: &[(EventId, Verdict)],
        memory: Option<&mut RepeatMemory>,
    ) -> Result<Tally> {
        let Self { snapshot: Snapshot { mut tx }, books, shape } = self;
        let (name, stored) = (shape.name(), &books.registration);
        let mut row = books.row(&batch.partition).expect("the retry began on it").clone();
        add_totals(&mut tx, &shape, stored, &[batch], &SortedRows::new([&batch.totals]), |_| true)
            .await?;
        let tally = stored.tally_after_expiry(&shape.rollup, batch);
        let added = rejects::settle(&mut tx, name, (page, batch), settled).await?;
        let remembered = batch.remembered.as_ref().filter(|_| tally.bucketed() > 0);
        if let Some(remembered) = remembered {
            // The service must load this memory, or it would count these events' doubles.
            row.repeat_clock.clone_from(&remembered.clock);
            repeats::write(&mut tx, name, &[batch]).await?;
            let changed = Registration { generation: batch.generation, ..stored.clone() };
            rollups::update(&mut tx, name, stored, &changed).await?;
        }
        row.tally += Tally { rejected: added + tally.rejected - tally.read(), ..tally };
        progress::write(&mut tx, &shape.rollup, std::slice::from_ref(&row)).await?;
        tx.commit().await?;
        remembered
            .and(memory)
            .into_iter()
            .for_each(|it| it.note_stored(batch.generation, row.next_offset));
        Ok(tally)
    }
}
