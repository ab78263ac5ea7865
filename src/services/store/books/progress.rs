//! `tallyfold_progress`: how far each rollup has counted on each partition.

use std::sync::LazyLock;

use crate::core::problem::Problem;
use crate::core::progress::{Anchor, LogId, PartitionId, PartitionKey, Progress, Tally};
use crate::core::rollup::Rollup;
use crate::services::store::sql::SqlType::{Bool, Bytes, Int, Text, Time};
use crate::services::store::sql::{Datum, Fields, P, Table, Transaction};
use crate::services::store::{Error, Result};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("topic", Text),
        ("cluster_id", Text),
        ("topic_id", Text),
        ("start_offset", Int),
        ("next_offset", Int),
        ("last_offset", Int),
        ("last_leader_epoch", Int),
        ("last_timestamp_ms", Int),
        ("events_read", Int),
        ("events_counted", Int),
        ("events_filtered", Int),
        ("events_rejected", Int),
        ("events_expired", Int),
        ("caught_up_at", Time),
        ("last_event_at", Time),
        ("stopped", Text),
        ("truncated_at", Int),
        ("after_gap", Bool),
        ("repeat_clock", Bytes),
        ("held_since", Time),
    ];
    super::table("tallyfold_progress", &[("topic_number", Int), ("partition", Int)], &columns, true)
});

/// The rows of these partitions, or of all, in order.
pub async fn read(
    tx: &mut Transaction,
    rollup: &str,
    partitions: Option<&[PartitionKey]>,
) -> Result<Vec<Progress>> {
    select(tx, rollup, partitions, "").await
}

/// Like [`read`], and it locks them.
pub async fn lock(
    tx: &mut Transaction,
    rollup: &str,
    partitions: &[PartitionKey],
) -> Result<Vec<Progress>> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    select(tx, rollup, Some(partitions), tx.dialect().for_update()).await
}

/// It reads none of them, so it also takes rows that are damaged.
pub(super) async fn lock_all(tx: &mut Transaction, rollup: &str) -> Result<()> {
    let (table, order, lock) = (tx.name(&TABLE), order(tx), tx.dialect().for_update());
    let rest = format!("FROM {table} WHERE \"rollup\" = {P} {order}{lock}");
    tx.fetch(&[("\"partition\"", Int)], &rest, &[Datum::text(rollup)]).await.map(drop)
}

fn order(tx: &Transaction) -> String {
    format!("ORDER BY {}\"partition\"", if tx.reads_format_1 { "" } else { "topic_number, " })
}

async fn select(
    tx: &mut Transaction,
    rollup: &str,
    partitions: Option<&[PartitionKey]>,
    lock: &str,
) -> Result<Vec<Progress>> {
    let among = partitions.map_or("TRUE".into(), |some| super::among(tx, some.iter().copied()));
    let rest = format!("WHERE \"rollup\" = {P} AND {among} {}{lock}", order(tx));
    let parse = |mut row: Fields| {
        let key @ (_, partition) = super::parse_key(row.skip())?;
        parse(key, row).ok().flatten().ok_or_else(|| {
            let damage = format!(
                "the offsets or counts of partition {partition} in tallyfold_progress are missing \
                 or contradict each other"
            );
            Error::damaged(rollup, &damage)
        })
    };
    super::select(tx, &TABLE, &rest, &[Datum::text(rollup)], parse).await
}

fn parse((topic_number, number): PartitionKey, mut row: Fields) -> Result<Option<Progress>> {
    let partition = PartitionId { topic: row.text()?.into(), number };
    let log = LogId { cluster: row.text()?, topic: row.text()? };
    let (start_offset, next_offset) = (row.int()?, row.int()?);
    let anchor = match (row.maybe_int()?, row.maybe_int()?, row.maybe_int()?) {
        (Some(offset), Some(epoch), timestamp_ms) => {
            Some(Anchor { offset, epoch: epoch as i32, timestamp_ms })
        }
        (None, ..) => None,
        _ => return Ok(None),
    };
    let events_read = row.int()?;
    let tally = Tally {
        counted: row.int()?,
        filtered: row.int()?,
        rejected: row.int()?,
        expired: row.int()?,
    };
    let is_sound = events_read == tally.read()
        && start_offset <= next_offset
        && anchor.is_none_or(|anchor| anchor.offset < next_offset);
    Ok(is_sound.then_some(Progress {
        partition,
        topic_number,
        log,
        start_offset,
        next_offset,
        anchor,
        tally,
        caught_up_at: row.maybe_int()?,
        last_event_at: row.maybe_int()?,
        stopped: row.maybe_text()?.map(stored_problem),
        truncated_at: row.maybe_int()?,
        after_gap: row.flag()?,
        repeat_clock: row.maybe_bytes()?.unwrap_or_default(),
        held_since: row.maybe_int()?,
    }))
}

/// The column holds a problem as it is displayed, for people who read it with SQL.
fn stored_problem(text: String) -> Problem {
    text.rsplit_once("\nhelp: ")
        .map_or(Problem::new(&*text), |(it, help)| Problem::new(it).help(help))
}

/// When a process last wrote any of the rollup's rows, as it does every few seconds.
pub async fn last_written(tx: &mut Transaction, rollup: &str) -> Result<Option<i64>> {
    let rest = format!("FROM {} WHERE \"rollup\" = {P}", tx.name(&TABLE));
    tx.fetch_one(&[("MAX(_updated_at)", Time)], &rest, &[Datum::text(rollup)]).await?.maybe_int()
}

/// Writes rows that are locked, or new.
pub async fn write(tx: &mut Transaction, rollup: &Rollup, rows: &[Progress]) -> Result<()> {
    let mut datums = Vec::new();
    for row in rows {
        let Tally { counted, filtered, rejected, expired } = row.tally;
        datums.push(Datum::text(&rollup.name));
        datums.extend(super::key_datums(row.key()));
        datums.extend([
            Datum::text(&row.partition.topic),
            Datum::text(&row.log.cluster),
            Datum::text(&row.log.topic),
            Datum::Int(row.start_offset),
            Datum::Int(row.next_offset),
            Datum::or_null(row.anchor, |anchor| Datum::Int(anchor.offset)),
            Datum::or_null(row.anchor, |anchor| Datum::Int(anchor.epoch.into())),
            Datum::or_null(row.anchor.and_then(|anchor| anchor.timestamp_ms), Datum::Int),
        ]);
        datums.extend([row.tally.read(), counted, filtered, rejected, expired].map(Datum::Int));
        datums.extend([
            Datum::or_null(row.caught_up_at, Datum::Time),
            Datum::or_null(row.last_event_at, Datum::Time),
            Datum::or_null(row.stopped.as_ref(), |it| Datum::Text(it.to_string().into())),
            Datum::or_null(row.truncated_at, Datum::Int),
            Datum::Bool(row.after_gap),
            Datum::bytes(&row.repeat_clock),
            Datum::or_null(row.held_since, Datum::Time),
        ]);
    }
    tx.insert(&TABLE, &datums, &TABLE.on_conflict_replace(tx.dialect())).await
}
