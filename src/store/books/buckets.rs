//! `tallyfold_buckets`: which events each bucket holds, and whether it may lack some.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::fold::{BucketSum, CHECKSUM_MODULUS};
use crate::store::Result;
use crate::store::sql::SqlType::{Bool, Int, Time};
use crate::store::sql::{Datum, Fields, P, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [("events", Int), ("checksum", Int), ("partial", Bool)];
    super::table("tallyfold_buckets", &[("bucket", Time)], &columns, true)
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub sum: BucketSum,
    pub partial: bool,
}

/// `condition` narrows the rows further, as in `AND bucket >= …`.
pub async fn read(
    tx: &mut Transaction,
    rollup: &str,
    condition: &str,
    scalars: &[Datum<'_>],
) -> Result<BTreeMap<i64, Bucket>> {
    let rest = format!("WHERE \"rollup\" = {P} {condition}");
    let rows = tx.select(&TABLE, &rest, &[&[Datum::text(rollup)], scalars].concat()).await?;
    let parse = |mut row: Fields| {
        let (bucket, events, checksum) = (row.skip().int(), row.int(), row.int());
        (bucket, Bucket { sum: BucketSum { events, checksum }, partial: row.flag() })
    };
    Ok(rows.into_iter().map(Fields::new).map(parse).collect())
}

/// Adds to the buckets' sums, and so locks them.
pub async fn add(
    tx: &mut Transaction,
    rollup: &str,
    sums: &BTreeMap<i64, BucketSum>,
) -> Result<()> {
    write(tx, rollup, sums, |old, new| format!("({old} + {new}) % {CHECKSUM_MODULUS}")).await
}

pub async fn replace(
    tx: &mut Transaction,
    rollup: &str,
    sums: &BTreeMap<i64, BucketSum>,
) -> Result<()> {
    write(tx, rollup, sums, |_, new| new.into()).await
}

async fn write(
    tx: &mut Transaction,
    rollup: &str,
    sums: &BTreeMap<i64, BucketSum>,
    merge: fn(&str, &str) -> String,
) -> Result<()> {
    let mut datums = Vec::new();
    for (bucket, sum) in sums {
        datums.extend([Datum::text(rollup), Datum::Time(*bucket)]);
        datums.extend([Datum::Int(sum.events), Datum::Int(sum.checksum), Datum::Bool(false)]);
    }
    let on_conflict = TABLE.on_conflict(tx.dialect(), |column, old, new| {
        if TABLE.columns[column].name == "partial" { old.into() } else { merge(old, new) }
    });
    tx.insert(&TABLE, &datums, &on_conflict).await
}
