//! Counting stored rejects, once, after the configuration was mended.

use std::collections::BTreeMap;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::Log;
use crate::core::budget::Budget;
use crate::core::fold::{Lane, Purpose};
use crate::core::progress::Tally;
use crate::core::rollup::{RepeatMemory, Shape};
use crate::error::{Error, Result};
use crate::services::store::{self, PageSize, Store};

/// Rejects in one transaction, at most. It holds up the rollup's flushes.
const PAGE: usize = 2000;

#[derive(Debug, Default)]
pub struct Retried {
    /// `rejected` are those that still are.
    pub tally: Tally,
    /// Rejects whose bytes are no longer kept.
    pub without_bytes: u64,
    /// One cause for which events are still rejected.
    pub last_cause: Option<String>,
}

pub async fn retry_rejects(
    store: &Store,
    shape: &Arc<Shape>,
    log: &mut impl Log,
    (max_repeat_bytes, now_us): (usize, i64),
    bar: &ProgressBar,
) -> Result<Retried> {
    let books = store.read(async |snapshot| snapshot.books(shape).await).await?;
    bar.set_length(books.tally().rejected.unsigned_abs());
    let (rollup, budget, mut retried) =
        (&shape.rollup, Budget::new(max_repeat_bytes, 1), Retried::default());
    for partition in books.progress.iter().filter(|it| it.tally.rejected > 0).map(|it| it.partition)
    {
        let mut memory =
            rollup.repeats.as_ref().map(|it| RepeatMemory::new(it, budget.reservation(0)));
        let (mut after, mut size) = ((0, -1), PageSize::up_to(PAGE));
        loop {
            let mut lock = store.lock(shape).await?;
            let page = lock.open_rejects(partition, after, &mut size).await?;
            let Some(last) = page.last() else {
                lock.snapshot.end().await?;
                break;
            };
            let from = lock.begin_retry(partition, memory.as_mut()).await?;
            let mut lane = Lane::new(shape, &from, memory, Purpose::Offline);
            let mut verdicts = BTreeMap::<_, Vec<_>>::new();
            for reject in page.iter().filter(|reject| reject.kept_since.is_some()) {
                log.fold(std::slice::from_ref(&reject.record), &mut [&mut lane], now_us).await?;
                verdicts.entry(lane.last_verdict()).or_default().push(reject.record.offset);
            }
            if let Some(stop) = lane.stop() {
                return Err(Error::Failed(stop.describe(&rollup.name, &rollup.topic, partition)));
            }
            let mut batch = lane.seal();
            memory = lane.into_repeat_memory();
            let mut cause = batch.rejects.pop().map(|reject| reject.cause);
            match lock.commit_retry(&batch, last.generation, verdicts, memory.as_mut()).await {
                // As in a flush, an event that the database refuses is found by halving.
                Err(store::Error::Unstorable(_)) if page.len() > 1 => {
                    size.shrink_to(page.len() / 2);
                    continue;
                }
                Err(error @ store::Error::Unstorable(_)) => {
                    (retried.tally.rejected, cause) =
                        (retried.tally.rejected + 1, Some(error.to_string()));
                }
                tally => retried.tally += tally?,
            }
            after = (last.generation, last.record.offset);
            retried.without_bytes +=
                page.iter().filter(|it| it.kept_since.is_none()).count() as u64;
            retried.last_cause = cause.or(retried.last_cause);
            bar.inc(page.len() as u64);
        }
    }
    Ok(retried)
}
