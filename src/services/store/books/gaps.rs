//! `tallyfold_gaps`: offsets that a rollup never counted, and the buckets that may lack them.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use super::buckets;
use crate::core::progress::PartitionKey;
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Int, Text, Time};
use crate::services::store::sql::{Datum, P, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("cause", Text),
        ("to_offset", Int),
        ("first_bucket", Time),
        ("last_bucket", Time),
        ("recorded_at", Time),
    ];
    let key =
        [("topic_number", Int), ("partition", Int), ("generation", Int), ("from_offset", Int)];
    super::table("tallyfold_gaps", &key, &columns, false)
});

#[derive(Clone, Debug)]
pub struct Gap {
    pub partition: PartitionKey,
    pub cause: &'static str,
    pub offsets: Range<i64>,
    /// `None`: from the very first.
    pub first_bucket: Option<i64>,
    /// `None`: not known until an event follows the gap.
    pub last_bucket: Option<i64>,
}

pub async fn record(
    tx: &mut Transaction,
    rollup: &str,
    generation: i64,
    gaps: &[Gap],
    now_us: i64,
) -> Result<()> {
    let mut datums = Vec::new();
    for gap in gaps {
        datums.push(Datum::text(rollup));
        datums.extend(super::key_datums(gap.partition));
        datums.extend([
            Datum::Int(generation),
            Datum::Int(gap.offsets.start),
            Datum::text(gap.cause),
            Datum::Int(gap.offsets.end),
            Datum::or_null(gap.first_bucket, Datum::Time),
            Datum::or_null(gap.last_bucket, Datum::Time),
            Datum::Time(now_us),
        ]);
    }
    tx.insert(&TABLE, &datums, "").await
}

/// Widens the gap that begins at the same offset, or the one of the same cause whose buckets reach
/// this one's, or else records it.
pub async fn extend(
    tx: &mut Transaction,
    rollup: &str,
    generation: i64,
    gap: Gap,
    now_us: i64,
) -> Result<()> {
    let Range { start, end } = gap.offsets;
    let mut scalars = Vec::new();
    let mut widen = |column: &str, falls_short: &str, bucket: Option<i64>| match bucket {
        None => format!("{column} = NULL"),
        Some(bucket) => {
            scalars.extend([Datum::Time(bucket), Datum::Time(bucket)]);
            format!("{column} = CASE WHEN {column} {falls_short} {P} THEN {P} ELSE {column} END")
        }
    };
    let mut sql = format!(
        "UPDATE {} SET {}, {}, \
           to_offset = CASE WHEN to_offset < from_offset THEN to_offset ELSE {end} END \
         WHERE \"rollup\" = {P} AND {} AND generation = {generation} AND (from_offset = {start}",
        tx.name(&TABLE),
        widen("first_bucket", ">", gap.first_bucket),
        widen("last_bucket", "<", gap.last_bucket),
        super::among(tx, [gap.partition]),
    );
    scalars.push(Datum::text(rollup));
    if let (Some(first), Some(last)) = (gap.first_bucket, gap.last_bucket) {
        sql += &format!(" OR cause = {P} AND last_bucket BETWEEN {P} AND {P}");
        scalars.extend([Datum::text(gap.cause), Datum::Time(first), Datum::Time(last)]);
    }
    sql += ")";
    if tx.execute(&sql, &scalars).await? > 0 {
        return Ok(());
    }
    record(tx, rollup, generation, &[gap], now_us).await
}

/// Ends a partition's open gaps at the bucket of the first event after them.
pub async fn close(
    tx: &mut Transaction,
    rollup: &str,
    partition: PartitionKey,
    bucket: i64,
) -> Result<()> {
    let sql = format!(
        "UPDATE {} SET last_bucket = {P} WHERE \"rollup\" = {P} AND {} AND last_bucket IS NULL",
        tx.name(&TABLE),
        super::among(tx, [partition]),
    );
    let scalars = [Datum::Time(bucket), Datum::text(rollup)];
    tx.execute(&sql, &scalars).await.map(drop)
}

/// Marks the buckets that a gap touches, among these or among all.
pub async fn mark_partial(
    tx: &mut Transaction,
    rollup: &str,
    among: Option<RangeInclusive<i64>>,
) -> Result<()> {
    let mut scalars = vec![Datum::text(rollup); 3];
    let its_gaps = format!(
        "FROM {} WHERE \"rollup\" = {P} AND (bucket IN (first_bucket, last_bucket) \
           OR bucket < last_bucket AND (first_bucket IS NULL OR bucket > first_bucket))",
        tx.name(&TABLE),
    );
    let mut sql = format!(
        "UPDATE {} SET partial = TRUE, partial_cause = (SELECT MIN(cause) {its_gaps}) \
         WHERE \"rollup\" = {P} AND partial_cause IS NULL AND EXISTS (SELECT 1 {its_gaps})",
        tx.name(&buckets::TABLE),
    );
    if let Some(among) = among {
        sql += &format!(" AND bucket BETWEEN {P} AND {P}");
        scalars.extend([Datum::Time(*among.start()), Datum::Time(*among.end())]);
    }
    tx.execute(&sql, &scalars).await.map(drop)
}
