//! Reading one state of the database.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::books::buckets::{self, Buckets, Span};
use super::books::history::{self, HistoryEntry};
use super::books::processes::{self, Process};
use super::books::reject_causes::{self, RejectCause};
use super::books::rollups::{self, Registration};
use super::books::verdicts::{self, VerdictSums};
use super::books::{Books, has_books, progress, rejects};
use super::sql::{Access, Datum, Transaction};
use super::{Layout, Result, Store};
use crate::core::fold::{EventId, Verdict};
use crate::core::progress::{PartitionKey, Progress};
use crate::core::rollup::Shape;

/// Unless it is ended, its connection is closed and not used again.
pub struct Snapshot {
    pub(super) tx: Transaction,
}

impl Store {
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.begin(Access::Snapshot).await.map(|tx| Snapshot { tx })
    }

    /// The outcome of some reading, in a snapshot of its own.
    pub async fn read<T>(&self, read: impl AsyncFnOnce(&mut Snapshot) -> Result<T>) -> Result<T> {
        let mut snapshot = self.snapshot().await?;
        let outcome = read(&mut snapshot).await?;
        snapshot.end().await.map(|()| outcome)
    }
}

impl Snapshot {
    pub async fn end(self) -> Result<()> {
        self.tx.commit().await
    }

    /// The database evicts a client that is silent for long.
    pub async fn keep_alive(&mut self) -> Result<()> {
        self.tx.now_us().await.map(drop)
    }

    /// Whether tallyfold's own tables exist.
    pub async fn has_books(&mut self) -> Result<bool> {
        has_books(&mut self.tx).await
    }

    /// What is wrong with the database's encoding, if anything.
    pub async fn encoding_fault(&mut self) -> Result<Option<crate::core::problem::Problem>> {
        self.tx.encoding_fault().await
    }

    pub async fn rollup_names(&mut self) -> Result<Vec<String>> {
        if self.has_books().await? { rollups::names(&mut self.tx).await } else { Ok(Vec::new()) }
    }

    /// Whatever definition it has.
    pub async fn find_registration(&mut self, rollup: &str) -> Result<Option<Registration>> {
        rollups::find(&mut self.tx, rollup).await
    }

    /// Fails, with the remedy, unless the database holds the rollup as this configuration has it.
    pub async fn registration(&mut self, shape: &Shape) -> Result<Registration> {
        Registration::matching(self.find_registration(shape.name()).await?, shape)
    }

    pub async fn books(&mut self, shape: &Shape) -> Result<Books> {
        Books::read(&mut self.tx, shape).await
    }

    pub async fn books_of(&mut self, rollup: &str, registration: Registration) -> Result<Books> {
        Books::of(&mut self.tx, rollup, registration).await
    }

    /// In the order of partitions, and unchecked against the other books.
    pub async fn progress(&mut self, rollup: &str) -> Result<Vec<Progress>> {
        progress::read(&mut self.tx, rollup, None).await
    }

    /// When a process last worked on the rollup.
    pub async fn last_ran_at(&mut self, rollup: &str) -> Result<Option<i64>> {
        progress::last_written(&mut self.tx, rollup).await
    }

    pub async fn buckets(&mut self, rollup: &str) -> Result<Buckets> {
        buckets::read(&mut self.tx, rollup, "", &[]).await
    }

    pub async fn latest_buckets(&mut self, rollup: &str, count: usize) -> Result<Buckets> {
        buckets::read(&mut self.tx, rollup, &format!("ORDER BY t.bucket DESC LIMIT {count}"), &[])
            .await
    }

    /// The buckets in a range, in order, and whether each may be partial.
    pub async fn bucket_list(
        &mut self,
        rollup: &str,
        range: Range<i64>,
    ) -> Result<Vec<(i64, bool)>> {
        buckets::list(&mut self.tx, rollup, range).await
    }

    /// All the buckets from `first` on.
    pub async fn bucket_span(&mut self, rollup: &str, first: Option<i64>) -> Result<Span> {
        buckets::span(&mut self.tx, rollup, first).await
    }

    /// The partial buckets from `first` on, by their cause, which format 1 did not store.
    pub async fn partial_buckets(
        &mut self,
        rollup: &str,
        first: Option<i64>,
    ) -> Result<Vec<(Option<String>, Span)>> {
        buckets::spans(&mut self.tx, rollup, first, "partial").await
    }

    /// Hands on the rows of these buckets, in no order.
    pub async fn rows(
        &mut self,
        layout: &Layout,
        buckets: RangeInclusive<i64>,
        each: impl FnMut(Vec<Datum<'static>>),
    ) -> Result<()> {
        layout.scan(&mut self.tx, buckets, each).await
    }

    /// `with_settled` adds what a retry has since taken.
    pub async fn reject_causes(
        &mut self,
        rollup: &str,
        with_settled: bool,
    ) -> Result<Vec<RejectCause>> {
        reject_causes::read(&mut self.tx, rollup, with_settled).await
    }

    /// How many of a rollup's rejects still have their bytes.
    pub async fn rejects_kept(&mut self, rollup: &str) -> Result<i64> {
        rejects::kept(&mut self.tx, rollup).await
    }

    pub async fn open_rejects_without_bytes(&mut self, rollup: &str) -> Result<i64> {
        rejects::open_without_bytes(&mut self.tx, rollup).await
    }

    /// The first `most` verdicts on a partition's rejects within these offsets, and the rest of the
    /// last one's record.
    pub async fn verdicts(
        &mut self,
        rollup: &str,
        partition: PartitionKey,
        offsets: Range<i64>,
        most: usize,
    ) -> Result<BTreeMap<EventId, Verdict>> {
        // That tells the transaction which format it reads.
        self.has_books().await?;
        verdicts::page(&mut self.tx, rollup, partition, offsets, most).await
    }

    pub async fn verdict_sums(&mut self, rollup: &str) -> Result<VerdictSums> {
        verdicts::sums(&mut self.tx, rollup).await
    }

    /// Those that run, or lately did. None in a database that `run` has not set up yet.
    pub async fn processes(&mut self) -> Result<Vec<Process>> {
        let has_table = !self.tx.columns_of(&processes::TABLE.name).await?.is_empty();
        if has_table { processes::all(&mut self.tx).await } else { Ok(Vec::new()) }
    }

    /// Of every rollup, the oldest first.
    pub async fn history(&mut self) -> Result<Vec<HistoryEntry>> {
        history::read(&mut self.tx).await
    }
}
