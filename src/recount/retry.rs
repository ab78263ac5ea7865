//! Counting stored rejects, once, after the configuration was mended.

use std::collections::BTreeMap;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::Log;
use crate::error::Result;
use crate::fold::{Lane, Opening, Verdict};
use crate::progress::{Progress, Tally};
use crate::rollup::Shape;
use crate::store::Store;
use crate::store::books::rejects::StoredReject;
use crate::store::books::rollups::Registration;
use crate::store::books::{progress, rejects, repeats, rollups};
use crate::store::sql::{Mode, Transaction};

/// Rejects in one transaction. It holds up their partition's flushes.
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
    let partitions = progress::read(&mut tx, shape.name(), None).await?;
    bar.set_length(partitions.iter().map(|row| row.tally.rejected.unsigned_abs()).sum());
    tx.commit().await?;
    let mut retry = Retry { shape, log, now_us, lane: None, retried: Retried::default() };
    for Progress { partition, .. } in partitions {
        retry.lane = None;
        let mut after = (0, -1);
        loop {
            let mut tx = store.begin(Mode::SlowWrite).await?;
            let page = retry.page(&mut tx, partition, after).await?;
            tx.commit().await?;
            let Some(last) = page.last() else { break };
            after = (last.generation, last.record.offset);
            bar.inc(page.iter().filter(|reject| reject.verdict == Verdict::Rejected).count() as u64);
        }
    }
    Ok(retry.retried)
}

struct Retry<'a, L> {
    shape: &'a Arc<Shape>,
    log: &'a mut L,
    now_us: i64,
    /// Its repeat memory starts as the stored one and is never written back, or the service's
    /// verdicts would depend on when a retry ran.
    lane: Option<Lane>,
    retried: Retried,
}

impl<L: Log> Retry<'_, L> {
    /// Retries the rejects that follow a generation and offset, and gives them as they were.
    async fn page(
        &mut self,
        tx: &mut Transaction,
        partition: i32,
        (generation, offset): (i64, i64),
    ) -> Result<Vec<StoredReject>> {
        let (name, rollup) = (self.shape.name(), &self.shape.rollup);
        let Some(mut row) = progress::lock(tx, name, Some(&[partition])).await?.pop() else {
            return Ok(Vec::new());
        };
        let registration = rollups::matching(rollups::read(tx, name).await?, self.shape)?;
        // Those that an earlier retry counted pass through the repeat memory again, for their doubles' sake.
        let statuses =
            if rollup.repeats.is_some() { "'rejected', 'counted'" } else { "'rejected'" };
        let mut page = Vec::new();
        for position in [
            format!("generation = {generation} AND \"offset\" > {offset}"),
            format!("generation > {generation}"),
        ] {
            if page.is_empty() {
                let rest = format!(
                    "AND \"partition\" = {partition} AND {position} AND status IN ({statuses}) \
                     ORDER BY generation, \"offset\" LIMIT {PAGE}"
                );
                page = rejects::read(tx, name, &rest).await?;
            }
        }
        for run in page.chunk_by(|a, b| (a.generation, a.verdict) == (b.generation, b.verdict)) {
            self.run(tx, &registration, &mut row, run).await?;
        }
        progress::write(tx, rollup, &[row]).await?;
        Ok(page)
    }

    /// The rejects have one generation and one verdict.
    async fn run(
        &mut self,
        tx: &mut Transaction,
        registration: &Registration,
        row: &mut Progress,
        run: &[StoredReject],
    ) -> Result<()> {
        let lane = match &mut self.lane {
            Some(lane) if lane.next_offset() <= run[0].record.offset => lane,
            // Offsets begin again after a topic is re-created.
            other => other.insert(Lane::new(
                self.shape,
                Opening {
                    partition: row.partition,
                    repeats: repeats::read(tx, &self.shape.rollup, row).await?,
                    start_time: registration.start_time(),
                    ..Opening::default()
                },
            )),
        };
        lane.expire_before(registration.expired_before.unwrap_or(i64::MIN));
        let mut offsets = BTreeMap::<Verdict, Vec<i64>>::new();
        for reject in run.iter().filter(|reject| reject.kept_since.is_some()) {
            self.log.fold(std::slice::from_ref(&reject.record), &mut [lane], self.now_us).await?;
            offsets.entry(lane.last_verdict()).or_default().push(reject.record.offset);
        }
        let mut batch = lane.seal();
        if run[0].verdict != Verdict::Rejected {
            return Ok(());
        }
        let tally = Store::add_retried(tx, self.shape, registration, &batch).await?;
        for (verdict, offsets) in
            offsets.into_iter().filter(|(verdict, _)| *verdict != Verdict::Rejected)
        {
            rejects::settle(
                tx,
                self.shape.name(),
                (row.partition, run[0].generation),
                &offsets,
                verdict,
            )
            .await?;
        }
        row.tally += Tally { rejected: tally.rejected - tally.read(), ..tally };
        self.retried.tally += tally;
        self.retried.without_bytes +=
            run.iter().filter(|reject| reject.kept_since.is_none()).count() as u64;
        if let Some(reject) = batch.rejects.pop() {
            self.retried.last_cause = Some(reject.cause);
        }
        Ok(())
    }
}
