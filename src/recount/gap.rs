//! Going on past offsets that can no longer be counted, and recording what was lost.

use std::ops::Range;

use super::KafkaLog;
use crate::error::{Error, Result};
use crate::progress::{Bounds, LogId, Progress, Stop};
use crate::rollup::{Bucketer, Shape};
use crate::store::Store;
use crate::store::books::gaps::{self, Gap};
use crate::store::books::{progress, rejects, rollups};
use crate::store::sql::{Datum, Mode};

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
    pub partition: i32,
    pub cause: &'static str,
    /// From the stored offset to the one at which counting goes on.
    pub offsets: Range<i64>,
    /// Whether those offsets now belong to other records than the ones that were read.
    is_new_log: bool,
}

/// Gives the partitions that it moved. Those that stopped over their rejects go on where they are.
pub async fn accept_gap(
    store: &Store,
    shape: &Shape,
    log: &mut KafkaLog,
    from: Option<Resume>,
    now_us: i64,
) -> Result<Vec<Resumed>> {
    let (name, rollup) = (shape.name(), &shape.rollup);
    let mut tx = store.begin(Mode::Snapshot).await?;
    let generation = rollups::matching(rollups::read(&mut tx, name).await?, shape)?.generation;
    let seen = progress::read(&mut tx, name, None).await?;
    tx.commit().await?;

    let (topic, all_bounds) = log.inspector.whole(&rollup.topic).await?;
    // A re-created topic may have fewer partitions.
    let bounds_of = |partition: i32| {
        all_bounds.get(partition as usize).copied().unwrap_or(Bounds { start: 0, end: 0 })
    };
    let mut moves = Vec::new();
    for row in &seen {
        moves.extend(find_gap(shape, log, row, &topic.log, bounds_of(row.partition), from).await?);
    }
    if moves.is_empty() && seen.iter().all(|row| row.stopped.is_none()) {
        return Ok(moves);
    }

    let mut tx = store.begin(Mode::Write).await?;
    let registration = rollups::matching(rollups::lock(&mut tx, name).await?, shape)?;
    let mut rows = progress::read(&mut tx, name, None).await?;
    let has_moved = |gap: &Resumed| {
        rows.get(gap.partition as usize).is_none_or(|row| row.next_offset != gap.offsets.start)
    };
    if registration.generation != generation || moves.iter().any(has_moved) {
        return Err(Error::Failed(format!(
            "{name} has moved meanwhile\nhelp: look at `tallyfold status`, and try again"
        )));
    }
    let (mut bucketer, mut recorded) = (Bucketer::new(rollup), Vec::new());
    for gap in &moves {
        let (row, offset) = (&mut rows[gap.partition as usize], gap.offsets.end);
        // With nothing to read, no event may ever come to tell where the gap ends.
        let last_bucket = (offset == bounds_of(gap.partition).end).then(|| bucketer.bucket(now_us));
        recorded.push(Gap {
            partition: gap.partition,
            cause: gap.cause.into(),
            offsets: gap.offsets.clone(),
            first_bucket: row.last_event_at.map(|time| bucketer.bucket(time)),
            last_bucket,
        });
        rejects::supersede(&mut tx, name, gap.partition, if gap.is_new_log { 0 } else { offset })
            .await?;
        row.start_offset = if gap.is_new_log { offset } else { row.start_offset.min(offset) };
        (row.log, row.next_offset, row.anchor) = (topic.log.clone(), offset, None);
        (row.truncated_at, row.after_gap) = (None, last_bucket.is_none());
    }
    rows.iter_mut().for_each(|row| row.stopped = None);
    progress::write(&mut tx, rollup, &rows).await?;
    // Offsets may now be used again, so no batch from before may be stored.
    rollups::set(&mut tx, name, "generation", Datum::Int(generation + 1)).await?;
    gaps::record(&mut tx, name, generation + 1, &recorded, now_us).await?;
    Ok(tx.commit().await.map(|()| moves)?)
}

async fn find_gap(
    shape: &Shape,
    log: &mut KafkaLog,
    row: &Progress,
    id: &LogId,
    bounds: Bounds,
    from: Option<Resume>,
) -> Result<Option<Resumed>> {
    let partition = row.partition;
    let stop = match row.obstacle(id, bounds) {
        Some(stop) => stop,
        None if has_lost_anchor(log, row, bounds)? => {
            Stop::Truncated { counted_to: row.next_offset, end: None }
        }
        None => return Ok(None),
    };
    let chosen = match from {
        Some(Resume::At(time)) if bounds.end > bounds.start => {
            let offsets = log
                .inspector
                .offsets_at(&shape.rollup.topic, &[partition], time.div_euclid(1000))
                .await?;
            Some(offsets[0].unwrap_or(bounds.end))
        }
        Some(Resume::Earliest) => Some(bounds.start),
        other => other.map(|_| bounds.end),
    };
    let (cause, offset, is_new_log) = match &stop {
        Stop::Deleted { to, .. } => ("deleted by retention", Some(*to), false),
        Stop::Recreated => ("the topic was re-created", chosen.or(Some(bounds.start)), true),
        Stop::OtherCluster { .. } => ("moved to another cluster", chosen, true),
        _ => ("the log was truncated", find_cut(log, row, bounds)?.or(chosen), false),
    };
    let Some(offset) = offset else {
        return Err(Error::Usage(format!(
            "{}/{partition}: {cause}, and this log may hold events that {} has already counted\n\
             help: say where to go on, with `--from earliest`, `--from latest` or `--from TIME`",
            shape.rollup.topic,
            shape.name()
        )));
    };
    Ok(Some(Resumed { partition, cause, offsets: row.next_offset..offset, is_new_log }))
}

fn has_lost_anchor(log: &mut KafkaLog, row: &Progress, bounds: Bounds) -> Result<bool> {
    let Some(anchor) = row.anchor.filter(|anchor| anchor.offset >= bounds.start) else {
        return Ok(false);
    };
    let found = log.record_from(row.partition, anchor.offset)?;
    Ok(anchor.is_contradicted_by(found, row.next_offset, row.truncated_at.is_some()))
}

/// The first offset whose record is not the one that was counted. A log is cut by a new leader, so
/// all that follows the cut has a later epoch than the anchor.
fn find_cut(log: &mut KafkaLog, row: &Progress, bounds: Bounds) -> Result<Option<i64>> {
    let limit =
        row.truncated_at.unwrap_or(i64::MAX).min(bounds.end).min(row.next_offset).max(bounds.start);
    let (mut low, mut high) = (bounds.start, limit);
    match row.anchor.filter(|anchor| anchor.epoch >= 0) {
        Some(anchor) => {
            while low < high {
                let middle = low.midpoint(high);
                match log.record_from(row.partition, middle)? {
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
