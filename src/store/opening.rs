//! Where a rollup begins on a topic, and where it goes on.

use std::sync::Arc;

use super::books::gaps::{self, Gap};
use super::books::{progress, repeats, rollups};
use super::sql::{Datum, Mode};
use super::{Error, Result, Store};
use crate::fold::{Lane, Opening};
use crate::progress::{Bounds, LogId, Progress};
use crate::rollup::{Bucketer, Shape, Start};

/// A topic as it is when a rollup first meets some of its partitions.
pub struct Beginning {
    pub log: LogId,
    /// Of every partition.
    pub bounds: Vec<Bounds>,
    pub is_compacted: bool,
}

/// What is stored for a rollup on one partition, from one snapshot.
pub struct Position {
    pub progress: Progress,
    opening: Opening,
}

impl Position {
    /// The lane that goes on from here, or that has stopped because it can't. `bounds` must be
    /// newer than the position: else another owner's progress could look like a truncation.
    pub fn into_lane(
        self,
        shape: &Arc<Shape>,
        log: &LogId,
        bounds: Bounds,
        max_rejects_in_a_row: u64,
    ) -> Lane {
        let anchor = self.progress.anchor.filter(|anchor| anchor.offset >= bounds.start);
        let mut lane = Lane::new(shape, Opening { anchor, max_rejects_in_a_row, ..self.opening });
        if let Some(stop) = self.progress.obstacle(log, bounds) {
            lane.stop_for(stop);
        }
        lane
    }
}

impl Store {
    /// `None` if some of the partitions need [`Store::begin_partitions`] first.
    pub async fn positions(
        &self,
        shape: &Shape,
        partitions: &[i32],
    ) -> Result<Option<Vec<Position>>> {
        let mut tx = self.begin(Mode::Snapshot).await?;
        let registration = rollups::matching(rollups::read(&mut tx, shape.name()).await?, shape)?;
        let mut positions = Vec::new();
        for progress in progress::read(&mut tx, shape.name(), Some(partitions)).await? {
            let opening = Opening {
                partition: progress.partition,
                generation: registration.generation,
                offset: progress.next_offset,
                doubts_log: progress.truncated_at.is_some(),
                repeats: repeats::read(&mut tx, &shape.rollup, &progress).await?,
                start_time: registration.start_time(),
                expired_before: registration.expired_before.unwrap_or(i64::MIN),
                ..Opening::default()
            };
            positions.push(Position { progress, opening });
        }
        tx.commit().await?;
        Ok((positions.len() == partitions.len()).then_some(positions))
    }

    /// Gives each partition that has none its progress row. `start` is resolved once, for all
    /// the partitions of that moment; one that is added later is read whole.
    pub async fn begin_partitions(
        &self,
        shape: &Shape,
        topic: &Beginning,
        now_us: i64,
    ) -> Result<()> {
        let (name, rollup) = (shape.name(), &shape.rollup);
        let mut tx = self.begin(Mode::Write).await?;
        let registration = rollups::matching(rollups::lock(&mut tx, name).await?, shape)?;
        let known = progress::read(&mut tx, name, None).await?;
        if known.len() as i64 != registration.partitions {
            return Err(Error::Failed(format!(
                "rows of {name} were deleted from tallyfold_progress, so going on would count \
                 events twice\nhelp: restore them, or drop the table and run `tallyfold rebuild {name}`"
            )));
        }
        let mut bucketer = Bucketer::new(rollup);
        let (mut rows, mut gaps) = (Vec::new(), Vec::new());
        for (partition, bounds) in (0..).zip(&topic.bounds).skip(known.len()) {
            let offset = match (known.is_empty(), registration.start) {
                (false, _) => 0,
                (true, Start::Latest) => bounds.end,
                (true, _) => bounds.start,
            };
            let gap = known.is_empty().then(|| {
                let (cause, until) =
                    what_precedes(registration.start, topic, *bounds, &mut bucketer, now_us)?;
                let last_bucket = until.map(|time| bucketer.bucket(time));
                Some(Gap {
                    partition,
                    cause: cause.into(),
                    offsets: 0..offset,
                    first_bucket: None,
                    last_bucket,
                })
            });
            let gap = gap.flatten();
            rows.push(Progress {
                partition,
                // In another log, a new partition must stop along with the old ones.
                log: known.first().map_or(&topic.log, |row| &row.log).clone(),
                start_offset: offset,
                next_offset: offset,
                after_gap: gap.as_ref().is_some_and(|gap| gap.last_bucket.is_none()),
                ..Progress::default()
            });
            gaps.extend(gap);
        }
        progress::write(&mut tx, rollup, &rows).await?;
        gaps::record(&mut tx, name, registration.generation, &gaps, now_us).await?;
        rollups::set(&mut tx, name, "partitions", Datum::Int((known.len() + rows.len()) as i64))
            .await?;
        if registration.expired_before.is_none()
            && let Some(cutoff) = super::expiry::cutoff(rollup, now_us)
        {
            rollups::set(&mut tx, name, "expired_before", Datum::Time(cutoff)).await?;
        }
        tx.commit().await
    }
}

/// Why a new rollup's first buckets may be partial, and up to which time, if that is known
/// before its first event.
fn what_precedes(
    start: Start,
    topic: &Beginning,
    bounds: Bounds,
    bucketer: &mut Bucketer,
    now_us: i64,
) -> Option<(&'static str, Option<i64>)> {
    let is_empty = bounds.start == bounds.end;
    match start {
        Start::Latest if bounds.end > 0 => Some(("counting began at the log's end", Some(now_us))),
        _ if topic.is_compacted && bounds.end > 0 => {
            Some(("compaction may have removed events before counting began", Some(now_us)))
        }
        _ if bounds.start > 0 => {
            Some(("retention removed events before counting began", is_empty.then_some(now_us)))
        }
        Start::At(time) if bucketer.bucket(time - 1) == bucketer.bucket(time) => {
            Some(("counting began within a bucket", Some(time)))
        }
        _ => None,
    }
}
