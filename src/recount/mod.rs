//! Counting again from the log while the service runs: `verify`, `rebuild`, `rejects retry` and
//! `accept-gap`. None of them moves an offset that the log still continues.

mod compare;
mod continuity;
mod findings;
mod gap;
mod kafka_log;
mod refill;
mod repair;
mod retry;
mod scope;
mod tally;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use continuity::Extent;
pub use findings::{Difference, Findings};
pub use gap::{Resume, Resumed, accept_gap};
pub use kafka_log::KafkaLog;
pub use refill::refill;
pub use retry::{Retried, retry_rejects};

use crate::decode::Record;
use crate::error::{Error, Result};
use crate::fold::Lane;
use crate::progress::{Anchor, Stop};
use crate::rollup::Shape;
use crate::store::books::buckets;
use crate::store::sql::{Mode, Transaction};
use crate::store::{self, Layout, Store};
use scope::Scope;
use tally::{Counted, Recount, Stored};

/// A tail this short is folded while the locks or the snapshot are held.
const SHORT_TAIL: i64 = 100_000;
/// How often it chases the tail, and how often it starts over, before it stops trying.
const ATTEMPTS: usize = 4;

/// One stream's records. The simulation has its own.
pub trait Log {
    fn extent(&mut self) -> impl Future<Output = Result<Extent>>;

    /// For each partition, its first record at or past the offset, if it has one.
    fn records_from(
        &mut self,
        offsets: BTreeMap<i32, i64>,
    ) -> impl Future<Output = Result<BTreeMap<i32, Anchor>>>;

    /// Folds what it still holds of each partition's range into the lanes that `sink` gives.
    fn replay(
        &mut self,
        ranges: BTreeMap<i32, Range<i64>>,
        sink: &mut impl Sink,
    ) -> impl Future<Output = Result<()>>;

    /// Folds records that are at hand.
    fn fold(
        &mut self,
        records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> impl Future<Output = Result<()>>;
}

pub trait Sink {
    fn lanes(&mut self, partition: i32) -> Vec<&mut Lane>;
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

/// Recounts rollups of one stream, reading the log once for all of them, and compares each with
/// its table.
pub async fn recount(
    store: &Store,
    shapes: &[Arc<Shape>],
    log: &mut impl Log,
    action: Action,
    now_us: i64,
    mut on_difference: impl FnMut(&Shape, Difference<'_>),
) -> Result<Vec<Findings>> {
    let mut recounts = Vec::new();
    for shape in shapes {
        let stored = Stored::snapshot(store, shape).await?;
        confirm(log, shape, &stored).await?;
        recounts.push(Recount::new(shape, stored, action, now_us));
    }
    tally::advance(&mut recounts, log).await?;
    let mut findings = Vec::new();
    for recount in recounts {
        let shape = recount.shape.clone();
        let report = |difference: Difference<'_>| on_difference(&shape, difference);
        findings.push(finish(store, recount, log, (action, now_us), report).await?);
    }
    Ok(findings)
}

/// Follows the service until the recount and the table stand at the same offsets.
async fn finish(
    store: &Store,
    mut recount: Recount,
    log: &mut impl Log,
    (action, now_us): (Action, i64),
    on_difference: impl FnMut(Difference<'_>),
) -> Result<Findings> {
    let shape = recount.shape.clone();
    for _ in 0..ATTEMPTS {
        for _ in 0..ATTEMPTS {
            let stored = Stored::snapshot(store, &shape).await?;
            if let Err(stored) = recount.follow(stored) {
                recount = Recount::new(&shape, *stored, action, now_us);
            }
            let is_short = recount.tail() <= SHORT_TAIL;
            tally::advance(std::slice::from_mut(&mut recount), log).await?;
            if is_short {
                break;
            }
        }
        let locks = action.writes();
        let mut tx = store.begin(if locks { Mode::SlowWrite } else { Mode::Snapshot }).await?;
        if recount.follow(Stored::read(&mut tx, &shape, locks).await?).is_err() {
            tx.commit().await?;
            continue;
        }
        tally::advance(std::slice::from_mut(&mut recount), log).await?;
        confirm(log, &shape, recount.stored()).await?;
        let findings =
            conclude(&mut tx, &recount.finish(), (action, now_us), on_difference).await?;
        tx.commit().await?;
        return Ok(findings);
    }
    Err(Error::Failed(format!(
        "{} kept changing under the recount\nhelp: try again once no `rejects retry` or `accept-gap` runs",
        shape.name()
    )))
}

/// Fails if the records below the stored offsets are no longer those that were counted.
async fn confirm(log: &mut impl Log, shape: &Shape, stored: &Stored) -> Result<()> {
    let stops = log.extent().await?.obstacles(log, &stored.books.progress).await?;
    // Retention only leaves less to recount.
    match stops.into_iter().find(|(_, stop)| !matches!(stop, Stop::Deleted { .. })) {
        Some((at, stop)) => {
            Err(Error::Failed(stop.describe(shape.name(), &shape.rollup.topic, at)))
        }
        None => Ok(()),
    }
}

async fn conclude(
    tx: &mut Transaction,
    counted: &Counted,
    (action, now_us): (Action, i64),
    on_difference: impl FnMut(Difference<'_>),
) -> Result<Findings> {
    let name = counted.shape.name();
    let can_rewrite_books = counted.is_whole && action.first_bucket() == i64::MIN;
    if let Some(damage) =
        counted.books.imbalance(name).filter(|_| action != Action::Verify && !can_rewrite_books)
    {
        return Err(store::Error::Damaged(damage).into());
    }
    let layout = Layout::new(&counted.shape, &counted.books.registration);
    let stored = buckets::read(tx, name, "", &[]).await?;
    let scope = Scope::find(counted, &stored, action);
    let (findings, repair) =
        compare::compare(tx, (counted, &layout, &stored, &scope), action, on_difference).await?;
    if action.writes() {
        repair.write(tx, (counted, &layout, &scope), &findings, now_us).await?;
    }
    Ok(findings)
}
