//! Going on past offsets that can no longer be counted, and recording what was lost.

use std::ops::Range;

use super::{KafkaLog, Log};
use crate::error::{Error, Result};
use crate::progress::{Anchor, Bounds, Progress, Stop};
use crate::rollup::{Bucketer, Doubt, Shape};
use crate::store::books::gaps::{self, Gap};
use crate::store::books::rollups::{self, Registration};
use crate::store::books::{history, progress, rejects, repeats};
use crate::store::sql::Mode;
use crate::store::{Books, Store};
use crate::value::amount;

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
    /// The record before the offset, by which a later truncation shows.
    anchor: Option<Anchor>,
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
    let seen = Books::read(&mut tx, shape).await?;
    tx.commit().await?;

    let topic = log.extent().await?;
    let mut moves = Vec::new();
    for (partition, stop) in topic.obstacles(log, &seen.progress).await? {
        let (row, bounds) = (&seen.progress[partition as usize], topic.bounds_of(partition));
        moves.push(find_gap(shape, log, row, &stop, bounds, from).await?);
    }
    if moves.is_empty() && seen.progress.iter().all(|row| row.stopped.is_none()) {
        return Ok(moves);
    }

    let mut tx = store.begin(Mode::Write).await?;
    let Books { registration, progress: mut rows, .. } = Books::lock(&mut tx, shape).await?;
    let has_moved = |gap: &Resumed| {
        rows.get(gap.partition as usize).is_none_or(|row| row.next_offset != gap.offsets.start)
    };
    if registration.generation != seen.registration.generation || moves.iter().any(has_moved) {
        return Err(Error::Failed(format!(
            "{name} has moved meanwhile\nhelp: look at `tallyfold status`, and try again"
        )));
    }
    let (mut bucketer, mut recorded) = (Bucketer::new(rollup), Vec::new());
    for gap in &moves {
        let (row, offset) = (&mut rows[gap.partition as usize], gap.offsets.end);
        // With nothing to read, no event may ever come to tell where the gap ends.
        let until = (offset == topic.bounds_of(gap.partition).end).then_some(now_us);
        let last_bucket = until.map(|time| bucketer.bucket(time));
        repeats::miss_events(rollup, row, Doubt::Unread, offset, until);
        recorded.push(Gap {
            partition: gap.partition,
            cause: gap.cause,
            offsets: gap.offsets.clone(),
            first_bucket: row.last_event_at.map(|time| bucketer.bucket(time)),
            last_bucket,
        });
        rejects::supersede(&mut tx, name, gap.partition, if gap.is_new_log { 0 } else { offset })
            .await?;
        row.start_offset = if gap.is_new_log { offset } else { row.start_offset.min(offset) };
        (row.log, row.next_offset, row.anchor) = (topic.id.clone(), offset, gap.anchor);
        (row.truncated_at, row.after_gap) = (None, last_bucket.is_none());
    }
    rows.iter_mut().for_each(|row| (row.stopped, row.held_since) = (None, None));
    progress::write(&mut tx, rollup, &rows).await?;
    // Offsets may now be used again, so no batch from before may be stored.
    let generation = registration.generation + 1;
    rollups::update(
        &mut tx,
        name,
        &registration,
        &Registration { generation, ..registration.clone() },
    )
    .await?;
    gaps::record(&mut tx, name, generation, &recorded, now_us).await?;
    gaps::mark_partial(&mut tx, name, None).await?;
    let effect = format!("went on past {}", amount(moves.len() as i64, "gap"));
    history::record(&mut tx, name, ("accept-gap", &effect), now_us).await?;
    Ok(tx.commit().await.map(|()| moves)?)
}

async fn find_gap(
    shape: &Shape,
    log: &mut KafkaLog,
    row: &Progress,
    stop: &Stop,
    bounds: Bounds,
    from: Option<Resume>,
) -> Result<Resumed> {
    let partition = row.partition;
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
    let (cause, offset, is_new_log) = match stop {
        Stop::Deleted { to, .. } => ("deleted by retention", Some(*to), false),
        Stop::Recreated => ("the topic was re-created", chosen.or(Some(bounds.start)), true),
        Stop::OtherCluster { .. } => ("moved to another cluster", chosen, true),
        _ => ("the log was truncated", find_cut(log, row, bounds).await?.or(chosen), false),
    };
    let Some(offset) = offset else {
        return Err(Error::Usage(format!(
            "{}/{partition}: {cause}, and this log may hold events that {} has already counted\n\
             help: say where to go on, with `--from earliest`, `--from latest` or `--from TIME`",
            shape.rollup.topic,
            shape.name()
        )));
    };
    let before =
        if offset > bounds.start { record_from(log, partition, offset - 1).await? } else { None };
    let anchor = before.filter(|record| record.offset < offset);
    Ok(Resumed { partition, cause, offsets: row.next_offset..offset, is_new_log, anchor })
}

async fn record_from(log: &mut KafkaLog, partition: i32, offset: i64) -> Result<Option<Anchor>> {
    Ok(log.records_from([(partition, offset)].into()).await?.remove(&partition))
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
                match record_from(log, row.partition, middle).await? {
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
