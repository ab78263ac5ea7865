//! Where a rollup begins on a topic: when it is new, on added partitions, or after its table was
//! dropped.

use std::sync::Arc;

use super::books::buckets::{self, Span};
use super::books::gaps::{self, Gap};
use super::books::rollups::{self, Registration};
use super::books::{self, Books, has_books, history, progress};
use super::sql::{Access, Transaction};
use super::{Error, Result, Store};
use crate::core::progress::{Bounds, LogId, PartitionId, Progress};
use crate::core::rollup::{BucketSize, Bucketer, Doubt, Rollup, Shape, Start};

/// Producers look for new partitions this often, by default.
const PRODUCERS_NOTICE_US: i64 = 300_000_000;

/// A topic as it is when a rollup first meets some of its partitions.
#[derive(Default)]
pub struct Beginning {
    pub topic: Arc<str>,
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
    /// Gives topics their numbers and progress rows, unless they have them. So `start` is resolved
    /// once; a topic that comes after that is read whole.
    pub async fn begin_topics(
        &self,
        shape: &Shape,
        topics: &[Beginning],
        now_us: i64,
    ) -> Result<()> {
        let mut tx = self.begin(Access::Write).await?;
        let Books { registration, .. } = Books::lock(&mut tx, shape).await?;
        let is_first = registration.topics.is_empty();
        let latest = |_: &Beginning, _: &PartitionId, bounds: Bounds| {
            if is_first { bounds.end } else { bounds.start }
        };
        begin(&mut tx, shape, &registration, (topics, latest), now_us).await?;
        tx.commit().await
    }

    /// Gives a topic that has begun the rows of partitions up to `count`, which are read whole.
    pub async fn add_partitions(
        &self,
        shape: &Shape,
        topic: &Arc<str>,
        count: i32,
        now_us: i64,
    ) -> Result<()> {
        let mut tx = self.begin(Access::Write).await?;
        let Books { registration: stored, progress: mut rows, .. } =
            Books::lock(&mut tx, shape).await?;
        rows.retain(|row| row.partition.topic == *topic);
        let added = rows.len() as i32..count;
        // In another log, a new partition must stop along with the old ones.
        let Some(Progress { topic_number, log, .. }) =
            rows.first().filter(|_| !added.is_empty()).cloned()
        else {
            return tx.commit().await;
        };
        rows.extend(
            added.map(|it| Progress::beginning(PartitionId::new(topic, it), topic_number, &log, 0)),
        );
        // Keys move among the old partitions too.
        for row in &mut rows {
            let (offset, until) = (row.next_offset, Some(now_us + PRODUCERS_NOTICE_US));
            shape.rollup.miss_events(row, Doubt::Repartitioned, offset, until);
        }
        progress::write(&mut tx, &shape.rollup, &rows).await?;
        let generation = stored.generation + i64::from(shape.rollup.repeats.is_some());
        let mut grown = Registration { generation, ..stored.clone() };
        grown.topics[usize::from(topic_number)].1 = count;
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
        topics: &[Beginning],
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
        let (topics_before, was_latest) =
            (stored.definition.topics(), stored.start == Start::Latest);
        let shares_topics = topics.iter().any(|it| topics_before.contains(&&*it.topic));
        let latest = |topic: &Beginning, partition: &PartitionId, bounds: Bounds| {
            let is_its = |row: &&Progress| {
                row.partition == *partition && row.log.mismatch(&topic.log).is_none()
            };
            match was_latest && shares_topics {
                true => (before.iter().find(is_its).map_or(0, |row| row.start_offset))
                    .clamp(bounds.start, bounds.end),
                false => bounds.end,
            }
        };
        let anew = Registration {
            generation: stored.generation + 1,
            redefined_at: Some(now_us),
            ..Registration::new(shape)
        };
        rollups::update(&mut tx, name, &stored, &anew).await?;
        for statement in books::forget_statements(tx.dialect(), name) {
            tx.script(&statement).await?;
        }
        begin(&mut tx, shape, &anew, (topics, latest), now_us).await?;
        history::record(&mut tx, name, ("rebuild", effect), now_us).await?;
        tx.commit().await
    }
}

/// `latest` tells where `start = "latest"` begins on a partition.
async fn begin(
    tx: &mut Transaction,
    shape: &Shape,
    stored: &Registration,
    (topics, latest): (&[Beginning], impl Fn(&Beginning, &PartitionId, Bounds) -> i64),
    now_us: i64,
) -> Result<()> {
    let (name, rollup, mut begun) = (shape.name(), &shape.rollup, stored.clone());
    let (mut rows, mut gaps) = (Vec::new(), Vec::new());
    for topic in topics.iter().filter(|it| stored.topic(&it.topic).is_none()) {
        for (number, bounds) in (0..).zip(&topic.bounds) {
            let partition = PartitionId::new(&topic.topic, number);
            let is_latest = stored.start == Start::Latest;
            let offset = if is_latest { latest(topic, &partition, *bounds) } else { bounds.start };
            let mut row =
                Progress::beginning(partition, begun.topics.len() as u16, &topic.log, offset);
            gaps.extend(note_what_precedes(&mut row, rollup, stored.start, topic, now_us));
            rows.push(row);
        }
        begun.topics.push((topic.topic.clone(), topic.bounds.len() as i32));
    }
    progress::write(tx, rollup, &rows).await?;
    gaps::record(tx, name, stored.generation, &gaps, now_us).await?;
    gaps::mark_partial(tx, name, None).await?;
    if stored.topics.is_empty() {
        begun.expired_before =
            stored.expired_before.or(rollup.bucket.and(stored.cutoff(rollup, now_us)));
    }
    rollups::update(tx, name, stored, &begun).await
}

/// Gives the gap before a new row's offset, if there is one.
fn note_what_precedes(
    row: &mut Progress,
    rollup: &Rollup,
    start: Start,
    topic: &Beginning,
    now_us: i64,
) -> Option<Gap> {
    let (at, offset, mut bucketer) =
        (row.partition.number as usize, row.next_offset, Bucketer::new(rollup));
    let unread = what_precedes(start, topic, Bounds { start: offset, ..topic.bounds[at] }, now_us);
    if let Some((_, until)) = unread {
        rollup.miss_events(row, Doubt::Unread, offset, until);
    }
    if let Some(Growth { offsets, last_at_us }) = &topic.growth {
        let until = Some(last_at_us + PRODUCERS_NOTICE_US);
        rollup.miss_events(row, Doubt::Repartitioned, offsets[at], until);
    }
    let cut = match start {
        Start::At(time) if bucketer.bucket(time - 1) == bucketer.bucket(time) => {
            Some(("counting began within a bucket", Some(time)))
        }
        _ => None,
    };
    let (cause, until) = unread.or(cut)?;
    let last_bucket = until.map(|time| bucketer.bucket(time));
    row.after_gap = last_bucket.is_none();
    Some(Gap { partition: row.key(), cause, offsets: 0..offset, first_bucket: None, last_bucket })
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
