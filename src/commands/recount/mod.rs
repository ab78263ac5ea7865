//! Counting again from the log while the service runs: `verify`, `rebuild`, `rejects retry` and
//! `accept-gap`. None of them moves an offset that the log still continues.

mod compare;
mod continuity;
mod coverage;
mod findings;
mod gap;
mod kafka_log;
mod pass;
mod refill;
mod replay;
mod retry;
mod rows;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use continuity::Extent;
pub use findings::{Difference, Findings};
pub use gap::{Resume, Resumed, accept_gap};
pub use kafka_log::KafkaLog;
pub use refill::refill;
pub use retry::{Retried, retry_rejects};

use crate::config::FlushSettings;
use crate::core::budget::Budget;
use crate::core::decode::Record;
use crate::core::fold::Lane;
use crate::core::problem::Problem;
use crate::core::progress::{Anchor, PartitionId, Stop};
use crate::core::rollup::Shape;
use crate::error::{Error, Result};
use crate::services::store::{self, Books, Layout, Store};
use compare::{Comparison, HeldTable};
use continuity::Extents;
use coverage::Coverage;
use pass::{Pass, StoredState};
use replay::Replay;

/// A tail this short is folded while the locks or the snapshot are held.
const SHORT_TAIL: i64 = 100_000;
/// How often it chases the tail, and how often it starts over, before it stops trying.
const ATTEMPTS: usize = 4;

/// One stream's records. The simulation has its own.
pub trait Log {
    fn extent(&mut self, topic: &str) -> impl Future<Output = Result<Extent>>;

    /// For each partition, its first record at or past the offset, if it has one.
    fn records_from(
        &mut self,
        topic: &str,
        offsets: BTreeMap<i32, i64>,
    ) -> impl Future<Output = Result<BTreeMap<i32, Anchor>>>;

    /// Folds what it still holds of each partition's range into the lanes that `sink` gives.
    fn replay(
        &mut self,
        ranges: BTreeMap<PartitionId, Range<i64>>,
        sink: &mut impl Sink,
    ) -> impl Future<Output = Result<()>>;

    /// Folds records that are at hand.
    fn fold(
        &mut self,
        topic: &str,
        records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> impl Future<Output = Result<()>>;
}

pub trait Sink {
    fn lanes(&mut self, partition: &PartitionId) -> Vec<&mut Lane>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Verify,
    /// Replaces the rows that differ, in the buckets from this one on.
    Rebuild {
        from_bucket: i64,
        is_dry_run: bool,
    },
}

impl Action {
    fn first_bucket(self) -> i64 {
        if let Self::Rebuild { from_bucket, .. } = self { from_bucket } else { i64::MIN }
    }

    fn writes(self) -> bool {
        matches!(self, Self::Rebuild { is_dry_run: false, .. })
    }
}

#[derive(Clone, Copy)]
pub struct Options {
    pub action: Action,
    pub now_us: i64,
    /// Its memory budgets are those of the service.
    pub limits: FlushSettings,
}

/// Recounts rollups of one stream, reading the log once for all of them, and compares each with
/// its table.
pub async fn recount(
    store: &Store,
    shapes: &[Arc<Shape>],
    log: &mut impl Log,
    options: &Options,
    mut on_difference: impl FnMut(&Shape, Difference<'_>),
) -> Result<Vec<Findings>> {
    let (budget, mut passes) = (Budget::new(options.limits.max_repeat_memory_bytes, 1), Vec::new());
    for shape in shapes {
        let target = store.read(async |snapshot| StoredState::read(snapshot, shape).await).await?;
        confirm(log, shape, &target.books).await?;
        passes.push(Pass::new(shape, target, options, &budget));
    }
    Replay::new(&mut passes, options.limits.max_memory_bytes).advance(log, store, None).await?;
    let mut findings = Vec::new();
    for (pass, shape) in passes.into_iter().zip(shapes) {
        let (pass, table) = catch_up(store, pass, log, options, &budget).await?;
        findings.push(
            conclude(pass, table, options, |difference| on_difference(shape, difference)).await?,
        );
    }
    Ok(findings)
}

/// Follows the service until the pass and the table stand at the same offsets.
async fn catch_up(
    store: &Store,
    mut pass: Pass,
    log: &mut impl Log,
    options: &Options,
    budget: &Arc<Budget>,
) -> Result<(Pass, HeldTable)> {
    let (shape, max_bytes) = (pass.shape.clone(), options.limits.max_memory_bytes);
    let mut must_start_over = false;
    for _ in 0..ATTEMPTS {
        for _ in 0..ATTEMPTS {
            let target =
                store.read(async |snapshot| StoredState::read(snapshot, &shape).await).await?;
            let followed = if std::mem::take(&mut must_start_over) {
                Err(Box::new(target))
            } else {
                pass.follow(target)
            };
            if let Err(target) = followed {
                pass = Pass::new(&shape, *target, options, budget);
            }
            let tail: i64 = pass.ranges().map(|(_, range)| range.end - range.start).sum();
            Replay::new(std::slice::from_mut(&mut pass), max_bytes)
                .advance(log, store, None)
                .await?;
            if tail <= SHORT_TAIL {
                break;
            }
        }
        let mut table = match options.action.writes() {
            true => HeldTable::Locked(Box::new(store.lock(&shape).await?)),
            false => HeldTable::Read(Box::new(store.snapshot().await?)),
        };
        if pass.follow(StoredState::read(table.snapshot(), &shape).await?).is_ok() {
            let reading = Replay::new(std::slice::from_mut(&mut pass), max_bytes);
            reading.advance(log, store, Some(table.snapshot())).await?;
            // A retry changes verdicts on offsets that were long passed.
            if pass.obeyed == pass.target.verdicts {
                confirm(log, &shape, &pass.target.books).await?;
                return Ok((pass, table));
            }
            must_start_over = true;
        }
    }
    let problem = Problem::new(format!("{} kept changing under the recount", shape.name()));
    Err(Error::Failed(problem.help("try again once no `rejects retry` or `accept-gap` runs")))
}

/// Fails if the records below the stored offsets are no longer those that were counted.
async fn confirm(log: &mut impl Log, shape: &Shape, books: &Books) -> Result<()> {
    let stops = Extents::of(log, &books.progress).await?.obstacles(log, &books.progress).await?;
    // Retention only leaves less to recount.
    match stops.into_iter().find(|(_, stop)| !matches!(stop, Stop::Deleted { .. })) {
        Some((at, stop)) => Err(Error::Failed(stop.describe(shape.name(), &at))),
        None => Ok(()),
    }
}

async fn conclude(
    pass: Pass,
    mut table: HeldTable,
    options: &Options,
    on_difference: impl FnMut(Difference<'_>),
) -> Result<Findings> {
    let ((recounted, rows), action) = (pass.finish(), options.action);
    let name = recounted.shape.name();
    let can_rewrite_books = recounted.is_whole && action.first_bucket() == i64::MIN;
    if let Some(damage) =
        recounted.books.imbalance(name).filter(|_| action != Action::Verify && !can_rewrite_books)
    {
        return Err(store::Error::Damaged(damage).into());
    }
    let layout = Layout::new(&recounted.shape, &recounted.books.registration);
    let stored = table.snapshot().buckets(name).await?;
    let coverage = Coverage::find(&recounted, &stored, options);
    Comparison::new((&recounted, &layout, &stored, &coverage), action, on_difference)
        .run(rows, table, options)
        .await
}
