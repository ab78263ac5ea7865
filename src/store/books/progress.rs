//! `tallyfold_progress`: how far each rollup has counted on each partition.

use std::sync::LazyLock;

use crate::progress::{Anchor, LogId, Progress, Tally};
use crate::rollup::Rollup;
use crate::store::Result;
use crate::store::sql::SqlType::{Bool, Bytes, Int, Text, Time};
use crate::store::sql::{Datum, Fields, P, Table, Transaction};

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
    ];
    super::table("tallyfold_progress", &[("partition", Int)], &columns, true)
});

/// The rows of these partitions, or of all, in order.
pub async fn read(
    tx: &mut Transaction,
    rollup: &str,
    partitions: Option<&[i32]>,
) -> Result<Vec<Progress>> {
    select(tx, rollup, partitions, "").await
}

/// Like [`read`], and it locks them.
pub async fn lock(
    tx: &mut Transaction,
    rollup: &str,
    partitions: Option<&[i32]>,
) -> Result<Vec<Progress>> {
    select(tx, rollup, partitions, tx.dialect().for_update()).await
}

async fn select(
    tx: &mut Transaction,
    rollup: &str,
    partitions: Option<&[i32]>,
    lock: &str,
) -> Result<Vec<Progress>> {
    let among = |partitions: &[i32]| {
        format!("AND \"partition\" IN ({})", super::list(partitions.iter().copied()))
    };
    let among = partitions.map(among).unwrap_or_default();
    let rest = format!("WHERE \"rollup\" = {P} {among} ORDER BY \"partition\"{lock}");
    let rows = tx.select(&TABLE, &rest, &[Datum::text(rollup)]).await?;
    Ok(rows.into_iter().map(|row| parse(Fields::new(row))).collect())
}

fn parse(mut row: Fields) -> Progress {
    Progress {
        partition: row.skip().int() as i32,
        log: LogId { cluster: row.skip().text(), topic: row.text() },
        start_offset: row.int(),
        next_offset: row.int(),
        anchor: match (row.maybe_int(), row.int() as i32, row.maybe_int()) {
            (Some(offset), epoch, timestamp_ms) => Some(Anchor { offset, epoch, timestamp_ms }),
            _ => None,
        },
        tally: Tally {
            counted: row.skip().int(),
            filtered: row.int(),
            rejected: row.int(),
            expired: row.int(),
        },
        caught_up_at: row.maybe_int(),
        last_event_at: row.maybe_int(),
        stopped: row.maybe_text(),
        truncated_at: row.maybe_int(),
        after_gap: row.flag(),
        repeat_clock: row.bytes().unwrap_or_default(),
    }
}

/// Writes rows that are locked, or new.
pub async fn write(tx: &mut Transaction, rollup: &Rollup, rows: &[Progress]) -> Result<()> {
    let mut datums = Vec::new();
    for row in rows {
        let Tally { counted, filtered, rejected, expired } = row.tally;
        datums.extend([
            Datum::text(&rollup.name),
            Datum::Int(row.partition.into()),
            Datum::text(&rollup.topic),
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
            Datum::or_null(row.stopped.as_deref(), Datum::text),
            Datum::or_null(row.truncated_at, Datum::Int),
            Datum::Bool(row.after_gap),
            Datum::bytes(&row.repeat_clock),
        ]);
    }
    tx.insert(&TABLE, &datums, &TABLE.on_conflict_replace(tx.dialect())).await
}
