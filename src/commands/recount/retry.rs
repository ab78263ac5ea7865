//! Counting stored rejects, once, after the configuration was mended.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::Log;
use crate::core::budget::Budget;
use crate::core::fold::{Lane, Purpose, Restriction};
use crate::core::progress::{PartitionId, Progress, Tally};
use crate::core::rollup::{RepeatMemory, Shape};
use crate::error::{Error, Result};
use crate::services::store::{self, OpenRecord, PageSize, Store};

/// Records in one transaction, at most. It holds up the rollup's flushes.
const PAGE: usize = 2000;

#[derive(Debug, Default)]
pub struct Retried {
    /// `rejected` are those that still are, and have their bytes.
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
    let (budget, retried) = (Budget::new(max_repeat_bytes, 1), Retried::default());
    let mut retry = Retry { store, shape, log, now_us, memory: None, retried };
    for row in books.progress.iter().filter(|it| it.tally.rejected > 0) {
        let memory = |repeats| RepeatMemory::new(repeats, budget.reservation(0));
        retry.memory = shape.rollup.repeats.as_ref().map(memory);
        retry.partition(row, bar).await?;
    }
    let left = store.read(async |snapshot| {
        let rejected = snapshot.books(shape).await?.tally().rejected;
        Ok((rejected, snapshot.open_rejects_without_bytes(shape.name()).await?))
    });
    let ((rejected, without_bytes), mut retried) = (left.await?, retry.retried);
    retried.tally.rejected = (rejected - without_bytes).max(0);
    Ok(Retried { without_bytes: without_bytes.unsigned_abs(), ..retried })
}

struct Retry<'a, L> {
    store: &'a Store,
    shape: &'a Arc<Shape>,
    log: &'a mut L,
    now_us: i64,
    /// That of the present partition.
    memory: Option<RepeatMemory>,
    retried: Retried,
}

/// The database would not store some elements of a page's records.
struct Refusal {
    elements: Range<usize>,
    cause: String,
}

impl<L: Log> Retry<'_, L> {
    /// As in a flush, an event that the database refuses is found by halving: first the page, and
    /// then its one record's elements.
    async fn partition(&mut self, row: &Progress, bar: &ProgressBar) -> Result<()> {
        let (mut after, mut size) = ((0, -1), PageSize::up_to(PAGE));
        let (mut halved, mut halves) = (after, Vec::new());
        loop {
            let mut lock = self.store.lock(self.shape).await?;
            let mut page = lock.open_rejects(row.key(), after, &mut size).await?;
            let Some(first) = page.first().map(place) else {
                return Ok(lock.snapshot.end().await?);
            };
            if first != halved {
                halves.clear();
            }
            let half = halves.pop();
            page.truncate(if half.is_some() { 1 } else { PAGE });
            match self.page(lock, &row.partition, &page, half).await? {
                Some(_) if page.len() > 1 => {
                    size.shrink_to(page.len() / 2);
                    continue;
                }
                Some(Refusal { elements, cause }) if elements.len() > 1 => {
                    let middle = elements.start.midpoint(elements.end);
                    let half = |elements| Refusal { elements, cause: cause.clone() };
                    halves.extend([half(middle..elements.end), half(elements.start..middle)]);
                    halved = first;
                }
                Some(Refusal { cause, .. }) => self.retried.last_cause = Some(cause),
                None => {}
            }
            if halves.is_empty() {
                after = place(&page[page.len() - 1]);
                bar.inc(page.iter().map(|open| open.elements.len() as u64).sum());
            }
        }
    }

    /// With a `half`, the page is one record, and only those of its elements are tried.
    async fn page(
        &mut self,
        mut lock: store::RollupLock,
        partition: &PartitionId,
        page: &[OpenRecord],
        half: Option<Refusal>,
    ) -> Result<Option<Refusal>> {
        let from = lock.begin_retry(partition, self.memory.as_mut()).await?;
        let open = page.iter().flat_map(|open| {
            let offset = open.record.offset;
            open.elements.iter().map(move |(element, is_repeat)| ((offset, *element), *is_repeat))
        });
        let purpose = Purpose::Retry { open: open.collect(), settled: Vec::new() };
        let mut lane = Lane::new(self.shape, &from, self.memory.take(), purpose);
        if let Some(Refusal { elements: tried, cause }) = half {
            let (offset, refused) = (page[0].record.offset, BTreeMap::new());
            lane.restrict(Restriction { offset, tried, cause, refused, is_trial: false });
        }
        for open in page {
            let records = std::slice::from_ref(&open.record);
            self.log.fold(&partition.topic, records, &mut [&mut lane], self.now_us).await?;
        }
        if let Some(stop) = lane.stop() {
            return Err(Error::Failed(stop.describe(self.shape.name(), partition)));
        }
        let (batch, settled) = (lane.seal(), lane.take_settled());
        self.memory = lane.into_repeat_memory();
        match lock.commit_retry((page, &batch), &settled, self.memory.as_mut()).await {
            Err(error @ store::Error::Unstorable(_)) => {
                let elements = settled.iter().map(|((_, it), _)| usize::from(it.unwrap_or(0)));
                let elements = elements.clone().min().unwrap_or(0)..elements.max().unwrap_or(0) + 1;
                return Ok(Some(Refusal { elements, cause: error.to_string() }));
            }
            tally => self.retried.tally += tally?,
        }
        if let Some(reject) = batch.rejects.last() {
            self.retried.last_cause = Some(reject.cause.clone());
        }
        Ok(None)
    }
}

fn place(open: &OpenRecord) -> (i64, i64) {
    (open.generation, open.record.offset)
}
