//! Counting stored rejects, once, after the configuration was mended.

use std::collections::BTreeMap;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::Log;
use crate::error::Result;
use crate::fold::{Lane, Opening, Verdict};
use crate::progress::{Progress, Tally};
use crate::rollup::Shape;
use crate::store::books::rejects::StoredReject;
use crate::store::books::rollups::Registration;
use crate::store::books::{progress, rejects, repeats, rollups};
use crate::store::sql::{Mode, Transaction};
use crate::store::{Books, Store};

/// Rejects in one transaction. It holds up the rollup's flushes.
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
    now_us: i64,
    bar: &ProgressBar,
) -> Result<Retried> {
    let mut tx = store.begin(Mode::Snapshot).await?;
    let books = Books::read(&mut tx, shape).await?;
    tx.commit().await?;
    bar.set_length(books.tally().rejected.unsigned_abs());
    let mut retry = Retry { shape, log, now_us, retried: Retried::default() };
    for Progress { partition, .. } in
        books.progress.into_iter().filter(|row| row.tally.rejected > 0)
    {
        let mut after = (0, -1);
        loop {
            let mut tx = store.begin(Mode::SlowWrite).await?;
            let registration =
                rollups::writable(rollups::lock(&mut tx, shape.name()).await?, shape)?;
            let row = progress::read(&mut tx, shape.name(), Some(&[partition])).await?.pop();
            let page = rejects::open_after(&mut tx, shape.name(), partition, after, PAGE).await?;
            let (Some(row), Some(last)) = (row, page.last()) else {
                tx.commit().await?;
                break;
            };
            after = (last.generation, last.record.offset);
            retry.page(&mut tx, &registration, row, &page).await?;
            tx.commit().await?;
            bar.inc(page.len() as u64);
        }
    }
    Ok(retry.retried)
}

struct Retry<'a, L> {
    shape: &'a Arc<Shape>,
    log: &'a mut L,
    now_us: i64,
    retried: Retried,
}

impl<L: Log> Retry<'_, L> {
    /// The rejects have one generation.
    async fn page(
        &mut self,
        tx: &mut Transaction,
        registration: &Registration,
        mut row: Progress,
        page: &[StoredReject],
    ) -> Result<()> {
        let (name, rollup) = (self.shape.name(), &self.shape.rollup);
        let next_generation = registration.generation + 1;
        let opening = Opening {
            partition: row.partition,
            generation: next_generation,
            // No batch of the service begins here, so its repeat memory gets a key of its own.
            offset: -1,
            repeats: repeats::read(tx, rollup, &row).await?,
            start_time: registration.start_time(),
            expired_before: registration.expired_before.unwrap_or(i64::MIN),
            ..Opening::default()
        };
        let (mut lane, mut offsets) =
            (Lane::new(self.shape, opening), BTreeMap::<_, Vec<_>>::new());
        for reject in page.iter().filter(|reject| reject.kept_since.is_some()) {
            self.log
                .fold(std::slice::from_ref(&reject.record), &mut [&mut lane], self.now_us)
                .await?;
            offsets.entry(lane.last_verdict()).or_default().push(reject.record.offset);
        }
        let mut batch = lane.seal();
        let tally = Store::add_retried(tx, self.shape, registration, &batch).await?;
        offsets.remove(&Verdict::Rejected);
        for (verdict, offsets) in offsets {
            rejects::settle(tx, name, (row.partition, page[0].generation), &offsets, verdict)
                .await?;
        }
        if let Some(remembered) = batch.remembered.as_ref().filter(|_| tally.bucketed() > 0) {
            // The service must load this memory, or it would count these events' doubles.
            row.repeat_clock.clone_from(&remembered.clock);
            repeats::write(tx, name, &[&batch]).await?;
            let changed = Registration { generation: next_generation, ..registration.clone() };
            rollups::update(tx, name, registration, &changed).await?;
        }
        row.tally += Tally { rejected: tally.rejected - tally.read(), ..tally };
        progress::write(tx, rollup, &[row]).await?;

        self.retried.tally += tally;
        self.retried.without_bytes +=
            page.iter().filter(|it| it.kept_since.is_none()).count() as u64;
        if let Some(reject) = batch.rejects.pop() {
            self.retried.last_cause = Some(reject.cause);
        }
        Ok(())
    }
}
