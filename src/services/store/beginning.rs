//! Where a rollup begins on a topic: when it is new, on added partitions, or after its table was
//! dropped.

use std::sync::Arc;

use super::books::buckets::{self, Span};
use super::books::gaps::{self, Gap};
use super::books::rollups::{self, Registration};
use super::books::{self, Books, has_books, history, progress};
use super::sql::{Access, Transaction};
use super::{Error, Result, Store};
use crate::core::progress::{Bounds, LogId, Progress};
use crate::core::rollup::{BucketSize, Bucketer, Doubt, Shape, Start};

/// Producers look for new partitions this often, by default.
const PRODUCERS_NOTICE_US: i64 = 300_000_000;

/// A topic as it is when a rollup first meets some of its partitions.
#[derive(Default)]
pub struct Beginning {
    pub log: LogId,
    /// Of every partition.
    pub bounds: Vec<Bounds>,
    pub is_compacted: bool,
    pub growth: Option<Growth>,
}

/// Partitions were added within the log that Kafka holds.
pub struct Growth {
    /// Where each partition stood just before the first time.
    pub offsets: Vec<i64>,
    pub last_at_us: i64,
}

/// What a table held before it was dropped.
pub struct Dropped {
    pub buckets: Span,
    pub bucket_kind: Option<BucketSize>,
    pub has_carried: bool,
}

impl Store {
    /// Gives a new rollup its progress rows. So `start` is resolved once.
    pub async fn begin_partitions(
        &self,
        shape: &Shape,
        topic: &Beginning,
        now_us: i64,
    ) -> Result<()> {
        let mut tx = self.begin(Access::Write).await?;
        let Books { registration, progress, .. } = Books::lock(&mut tx, shape).await?;
        if progress.is_empty() {
            let latest: Vec<_> = topic.bounds.iter().map(|bounds| bounds.end).collect();
            begin(&mut tx, shape, &registration, (topic, &latest), now_us).await?;
        }
        tx.commit().await
    }

    /// Gives a rollup that has begun the rows of partitions up to `count`, which are read whole.
    pub async fn add_partitions(&self, shape: &Shape, count: i32, now_us: i64) -> Result<()> {
        let mut tx = self.begin(Access::Write).await?;
        let Books { registration: stored, progress: mut rows, .. } =
            Books::lock(&mut tx, shape).await?;
        let added = rows.len() as i32..count;
        // In another log, a new partition must stop along with the old ones.
        let Some(log) = rows.first().filter(|_| !added.is_empty()).map(|row| row.log.clone())
        else {
            return tx.commit().await;
        };
        rows.extend(added.map(|partition| Progress::beginning(partition, &log, 0)));
        // Keys move among the old partitions too.
        for row in &mut rows {
            let (offset, until) = (row.next_offset, Some(now_us + PRODUCERS_NOTICE_US));
            shape.rollup.miss_events(row, Doubt::Repartitioned, offset, until);
        }
        progress::write(&mut tx, &shape.rollup, &rows).await?;
        let generation = stored.generation + i64::from(shape.rollup.repeats.is_some());
        let grown = Registration { partitions: count.into(), generation, ..stored.clone() };
        rollups::update(&mut tx, shape.name(), &stored, &grown).await?;
        tx.commit().await
    }

    /// `None` unless the rollup is registered and its table is gone.
    pub async fn dropped(&self, shape: &Shape) -> Result<Option<Dropped>> {
        let (name, mut tx, mut dropped) = (shape.name(), self.begin(Access::Snapshot).await?, None);
        if has_books(&mut tx).await?
            && tx.columns_of(name).await?.is_empty()
            && let Some(stored) = rollups::read(&mut tx, name).await?
        {
            if tx.reads_format_1 {
                return Err(Error::not_upgraded());
            }
            let bucket_kind = stored.definition.bucket_kind();
            let first = bucket_kind.and(stored.expired_before);
            let has_carried = !buckets::spans(&mut tx, name, first, "carried").await?.is_empty();
            dropped = Some(Dropped {
                buckets: buckets::span(&mut tx, name, first).await?,
                bucket_kind,
                has_carried,
            });
        }
        tx.commit().await.map(|()| dropped)
    }

    /// If the table is gone, forgets all that was counted and begins again with this definition.
    /// It is one transaction, or a running service could choose other offsets in between.
    pub async fn start_over(
        &self,
        shape: &Arc<Shape>,
        topic: &Beginning,
        effect: &str,
        now_us: i64,
    ) -> Result<()> {
        let (name, mut tx) = (shape.name(), self.begin(Access::Write).await?);
        tx.take_time().await?;
        let stored = rollups::lock(&mut tx, name).await?;
        let is_gone = tx.columns_of(name).await?.is_empty();
        let Some(stored) = stored.filter(|_| is_gone) else { return tx.commit().await };
        let before = match progress::read(&mut tx, name, None).await {
            Err(Error::Damaged(_)) => Vec::new(),
            rows => rows?,
        };
        // "Latest" stays the moment at which the rollup first started. What the books don't place
        // before it came later.
        let was_latest =
            stored.start == Start::Latest && stored.definition.topic == shape.definition.topic;
        let latest = (0..).zip(&topic.bounds).map(|(partition, bounds)| {
            let row = before
                .iter()
                .find(|row| row.partition == partition && row.log.mismatch(&topic.log).is_none());
            match was_latest {
                true => row.map_or(0, |row| row.start_offset).clamp(bounds.start, bounds.end),
                false => bounds.end,
            }
        });
        let anew = Registration {
            generation: stored.generation + 1,
            redefined_at: Some(now_us),
            ..Registration::new(shape)
        };
        rollups::update(&mut tx, name, &stored, &anew).await?;
        for statement in books::forget_statements(tx.dialect(), name) {
            tx.script(&statement).await?;
        }
        begin(&mut tx, shape, &anew, (topic, &Vec::from_iter(latest)), now_us).await?;
        history::record(&mut tx, name, ("rebuild", effect), now_us).await?;
        tx.commit().await
    }
}

/// `latest` is where `start = "latest"` begins on each partition.
async fn begin(
    tx: &mut Transaction,
    shape: &Shape,
    stored: &Registration,
    (topic, latest): (&Beginning, &[i64]),
    now_us: i64,
) -> Result<()> {
    let (name, rollup) = (shape.name(), &shape.rollup);
    let mut bucketer = Bucketer::new(rollup);
    let (mut rows, mut gaps) = (Vec::new(), Vec::new());
    for (at, bounds) in topic.bounds.iter().enumerate() {
        let offset = if stored.start == Start::Latest { latest[at] } else { bounds.start };
        let mut row = Progress::beginning(at as i32, &topic.log, offset);
        let unread =
            what_precedes(stored.start, topic, Bounds { start: offset, ..*bounds }, now_us);
        if let Some((_, until)) = unread {
            rollup.miss_events(&mut row, Doubt::Unread, offset, until);
        }
        if let Some(Growth { offsets, last_at_us }) = &topic.growth {
            let until = Some(last_at_us + PRODUCERS_NOTICE_US);
            rollup.miss_events(&mut row, Doubt::Repartitioned, offsets[at], until);
        }
        let cut = match stored.start {
            Start::At(time) if bucketer.bucket(time - 1) == bucketer.bucket(time) => {
                Some(("counting began within a bucket", Some(time)))
            }
            _ => None,
        };
        if let Some((cause, until)) = unread.or(cut) {
            let last_bucket = until.map(|time| bucketer.bucket(time));
            row.after_gap = last_bucket.is_none();
            gaps.push(Gap {
                partition: row.partition,
                cause,
                offsets: 0..offset,
                first_bucket: None,
                last_bucket,
            });
        }
        rows.push(row);
    }
    progress::write(tx, rollup, &rows).await?;
    gaps::record(tx, name, stored.generation, &gaps, now_us).await?;
    let expired_before = stored.expired_before.or(rollup.bucket.and(stored.cutoff(rollup, now_us)));
    let begun = Registration { partitions: rows.len() as i64, expired_before, ..stored.clone() };
    rollups::update(tx, name, stored, &begun).await
}

/// Why events before the offsets to be `read` may be missing, and up to which time, if that is
/// known before the first event.
fn what_precedes(
    start: Start,
    topic: &Beginning,
    read: Bounds,
    now_us: i64,
) -> Option<(&'static str, Option<i64>)> {
    let until = (read.start == read.end).then_some(now_us);
    match start {
        Start::Latest if read.start > 0 => Some(("counting began at the log's end", until)),
        _ if topic.is_compacted && read.end > 0 => {
            Some(("compaction may have removed events before counting began", Some(now_us)))
        }
        _ if read.start > 0 => Some(("retention removed events before counting began", until)),
        _ => None,
    }
}
