//! Going on past offsets that can no longer be counted, and recording what was lost.

use std::ops::Range;
use std::sync::Arc;

use super::continuity::Extents;
use super::{KafkaLog, Log};
use crate::core::problem::Problem;
use crate::core::progress::{Anchor, Bounds, PartitionId, Progress, Stop};
use crate::core::rollup::{Bucketer, Doubt, Shape};
use crate::core::value::amount;
use crate::error::{Error, Result};
use crate::services::store::{Gap, Store};

/// Where to go on in a log that does not say so itself.
#[derive(Clone, Copy, Debug)]
pub enum Resume {
    Earliest,
    Latest,
    /// At the first record with this Kafka timestamp, in microseconds, or a later one.
    At(i64),
}

#[derive(Debug)]
pub struct Resumed {
    pub partition: PartitionId,
    pub cause: &'static str,
    /// From the stored offset to the one at which counting goes on.
    pub offsets: Range<i64>,
    /// Whether those offsets now belong to other records than the ones that were read.
    is_new_log: bool,
    /// The record before the offset, by which a later truncation shows.
    anchor: Option<Anchor>,
}

/// Gives the partitions that it moved. Those that stopped over their rejects go on where they are.
pub async fn accept_gap(
    store: &Store,
    shape: &Arc<Shape>,
    log: &mut KafkaLog,
    from: Option<Resume>,
    now_us: i64,
) -> Result<Vec<Resumed>> {
    let (name, rollup) = (shape.name(), &shape.rollup);
    let seen = store.read(async |snapshot| snapshot.books(shape).await).await?;

    let topics = Extents::of(log, &seen.progress).await?;
    let mut moves = Vec::new();
    for (partition, stop) in topics.obstacles(log, &seen.progress).await? {
        let (row, bounds) =
            (seen.row(&partition).expect("it has an obstacle"), topics.bounds_of(&partition));
        moves.push(find_gap(shape, log, row, &stop, bounds, from).await?);
    }
    if moves.is_empty() && seen.progress.iter().all(|row| row.stopped.is_none()) {
        return Ok(moves);
    }

    let mut lock = store.lock(shape).await?;
    let books = &mut lock.books;
    let has_moved = |gap: &Resumed| {
        books.row(&gap.partition).is_none_or(|row| row.next_offset != gap.offsets.start)
    };
    if books.registration.generation != seen.registration.generation || moves.iter().any(has_moved)
    {
        return Err(Error::Failed(
            Problem::new(format!("{name} has moved meanwhile"))
                .help("look at `tallyfold status`, and try again"),
        ));
    }
    let (mut bucketer, mut recorded) = (Bucketer::new(rollup), Vec::new());
    for gap in &moves {
        let at = books.position(&gap.partition).expect("it has not moved");
        let (row, offset) = (&mut books.progress[at], gap.offsets.end);
        // With nothing to read, no event may ever come to tell where the gap ends.
        let until = (offset == topics.bounds_of(&gap.partition).end).then_some(now_us);
        let last_bucket = until.map(|time| bucketer.bucket(time));
        rollup.miss_events(row, Doubt::Unread, offset, until);
        let record = Gap {
            partition: row.key(),
            cause: gap.cause,
            offsets: gap.offsets.clone(),
            first_bucket: row.last_event_at.map(|time| bucketer.bucket(time)),
            last_bucket,
        };
        recorded.push((record, if gap.is_new_log { 0 } else { offset }));
        row.start_offset = if gap.is_new_log { offset } else { row.start_offset.min(offset) };
        (row.log, row.next_offset, row.anchor) =
            (topics.log_of(&gap.partition).clone(), offset, gap.anchor);
        (row.truncated_at, row.after_gap) = (None, last_bucket.is_none());
    }
    books.progress.iter_mut().for_each(|row| (row.stopped, row.held_since) = (None, None));
    let effect = format!("went on past {}", amount(moves.len() as i64, "gap"));
    Ok(lock.commit_gaps(recorded, &effect, now_us).await.map(|()| moves)?)
}

async fn find_gap(
    shape: &Shape,
    log: &mut KafkaLog,
    row: &Progress,
    stop: &Stop,
    bounds: Bounds,
    from: Option<Resume>,
) -> Result<Resumed> {
    let partition = &row.partition;
    let chosen = match from {
        Some(Resume::At(time)) if bounds.end > bounds.start => {
            let offsets = log
                .inspector
                .offsets_at(&partition.topic, &[partition.number], time.div_euclid(1000))
                .await?;
            Some(offsets[0].unwrap_or(bounds.end))
        }
        Some(Resume::Earliest) => Some(bounds.start),
        other => other.map(|_| bounds.end),
    };
    let (cause, offset, is_new_log) = match stop {
        Stop::Deleted { to, .. } => ("deleted by retention", Some(*to), false),
        Stop::Recreated => ("the topic was re-created", chosen.or(Some(bounds.start)), true),
        Stop::OtherCluster { .. } => ("moved to another cluster", chosen, true),
        _ => ("the log was truncated", find_cut(log, row, bounds).await?.or(chosen), false),
    };
    let Some(offset) = offset else {
        return Err(Error::Usage(
            Problem::new(format!(
                "{partition}: {cause}, and this log may hold events that {} has already counted",
                shape.name()
            ))
            .help("say where to go on, with `--from earliest`, `--from latest` or `--from TIME`"),
        ));
    };
    let before =
        if offset > bounds.start { record_from(log, partition, offset - 1).await? } else { None };
    let anchor = before.filter(|record| record.offset < offset);
    Ok(Resumed {
        partition: partition.clone(),
        cause,
        offsets: row.next_offset..offset,
        is_new_log,
        anchor,
    })
}

async fn record_from(
    log: &mut KafkaLog,
    partition: &PartitionId,
    offset: i64,
) -> Result<Option<Anchor>> {
    let found = log.records_from(&partition.topic, [(partition.number, offset)].into()).await?;
    Ok(found.into_values().next())
}

/// The first offset whose record is not the one that was counted. A log is cut by a new leader, so
/// all that follows the cut has a later epoch than the anchor.
async fn find_cut(log: &mut KafkaLog, row: &Progress, bounds: Bounds) -> Result<Option<i64>> {
    let limit =
        row.truncated_at.unwrap_or(i64::MAX).min(bounds.end).min(row.next_offset).max(bounds.start);
    let (mut low, mut high) = (bounds.start, limit);
    match row.anchor.filter(|anchor| anchor.epoch >= 0) {
        Some(anchor) => {
            while low < high {
                let middle = low.midpoint(high);
                match record_from(log, &row.partition, middle).await? {
                    Some(found) if found.epoch <= anchor.epoch => {
                        low = (found.offset + 1).min(high)
                    }
                    _ => high = middle,
                }
            }
        }
        None => low = limit,
    }
    let is_known = row.anchor.is_none_or(|anchor| low <= anchor.offset) || limit < row.next_offset;
    Ok(is_known.then_some(low))
}
