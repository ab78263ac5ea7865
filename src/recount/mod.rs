//! Counting again from the log while the service runs: `verify`, `rebuild`, `rejects retry` and
//! `accept-gap`. None of them moves an offset that the log still continues.

mod compare;
mod gap;
mod kafka_log;
mod refill;
mod retry;
mod tally;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use compare::{Difference, Findings};
pub use gap::{Resume, Resumed, accept_gap};
pub use kafka_log::KafkaLog;
pub use refill::refill_if_dropped;
pub use retry::{Retried, retry_rejects};

use crate::decode::Record;
use crate::error::{Error, Result};
use crate::fold::Lane;
use crate::progress::LogId;
use crate::rollup::Shape;
use crate::store::Store;
use crate::store::sql::Mode;
use tally::{Recount, Stored};

/// A tail this short is folded while the locks or the snapshot are held.
const SHORT_TAIL: i64 = 100_000;
/// How often it chases the tail, and how often it starts over, before it stops trying.
const ATTEMPTS: usize = 4;

/// One stream's records. The simulation has its own.
pub trait Log {
    fn id(&mut self) -> impl Future<Output = Result<LogId>>;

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
    },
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
    let id = log.id().await?;
    let mut recounts = Vec::new();
    for shape in shapes {
        recounts.push(Recount::new(shape, Stored::snapshot(store, shape, &id).await?, now_us));
    }
    tally::advance(&mut recounts, log).await?;
    let mut findings = Vec::new();
    for recount in recounts {
        let shape = recount.shape.clone();
        let report = |difference: Difference<'_>| on_difference(&shape, difference);
        findings.push(finish(store, recount, log, &id, (action, now_us), report).await?);
    }
    Ok(findings)
}

/// Follows the service until the recount and the table stand at the same offsets.
async fn finish(
    store: &Store,
    mut recount: Recount,
    log: &mut impl Log,
    id: &LogId,
    (action, now_us): (Action, i64),
    on_difference: impl FnMut(Difference<'_>),
) -> Result<Findings> {
    let shape = recount.shape.clone();
    for _ in 0..ATTEMPTS {
        for _ in 0..ATTEMPTS {
            let stored = Stored::snapshot(store, &shape, id).await?;
            if let Err(stored) = recount.follow(stored) {
                recount = Recount::new(&shape, *stored, now_us);
            }
            let is_short = recount.tail() <= SHORT_TAIL;
            tally::advance(std::slice::from_mut(&mut recount), log).await?;
            if is_short {
                break;
            }
        }
        let locks = action != Action::Verify;
        let mut tx = store.begin(if locks { Mode::SlowWrite } else { Mode::Snapshot }).await?;
        if recount.follow(Stored::read(&mut tx, &shape, id, locks).await?).is_err() {
            tx.commit().await?;
            continue;
        }
        tally::advance(std::slice::from_mut(&mut recount), log).await?;
        if id.mismatch(&log.id().await?).is_some() {
            return Err(Error::Failed(format!(
                "{} was re-created during the recount",
                shape.rollup.topic
            )));
        }
        let findings = compare::compare(&mut tx, recount.finish(), action, on_difference).await?;
        tx.commit().await?;
        return Ok(findings);
    }
    Err(Error::Failed(format!(
        "{} kept changing under the recount\nhelp: try again once no `rejects retry` or `accept-gap` runs",
        shape.name()
    )))
}
