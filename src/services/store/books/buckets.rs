//! `tallyfold_buckets`: which events each bucket holds, whether it may lack some, and the control
//! total of its rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use crate::core::fold::{BucketSum, CHECKSUM_MODULUS};
use crate::core::rollup::{BucketSize, CONTROL_MODULUS, ControlTotal, bucket_text};
use crate::core::value::amount;
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Bool, Int, Number, Text, Time};
use crate::services::store::sql::{Datum, Fields, P, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("events", Int),
        ("checksum", Int),
        ("partial", Bool),
        ("partial_cause", Text),
        ("control_total", Int),
        ("control_revision", Int),
        ("carried", Bool),
    ];
    super::table("tallyfold_buckets", &[("bucket", Time)], &columns, true)
});

pub type Buckets = BTreeMap<i64, Bucket>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bucket {
    pub sum: BucketSum,
    pub partial: bool,
    pub partial_cause: Option<String>,
    /// `None` until the upgrade from format 1 has read its rows.
    pub control_total: Option<ControlTotal>,
    /// The control total covers the measures up to this revision, since every row has those.
    pub control_revision: i64,
    /// Its rows hold more than its events give, so no recount may replace them.
    pub carried: bool,
}

/// Some buckets, in short.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub count: i64,
    pub first: Option<i64>,
    pub last: Option<i64>,
}

impl Bucket {
    /// One that begins now, with no rows.
    pub fn new(revision: i64) -> Self {
        Self {
            control_total: Some(ControlTotal::default()),
            control_revision: revision,
            ..Self::default()
        }
    }

    pub fn mark_partial(&mut self, cause: &str) {
        self.partial = true;
        self.partial_cause.get_or_insert_with(|| cause.into());
    }
}

/// `condition` narrows the rows further, as in `AND bucket >= …`.
pub async fn read(
    tx: &mut Transaction,
    rollup: &str,
    condition: &str,
    scalars: &[Datum<'_>],
) -> Result<Buckets> {
    let rest = format!("WHERE \"rollup\" = {P} {condition}");
    let parse = |mut row: Fields| {
        let name = row.skip().int()?;
        let bucket = Bucket {
            sum: BucketSum { events: row.int()?, checksum: row.int()? },
            partial: row.flag()?,
            partial_cause: row.maybe_text()?,
            // The rest are null until the upgrade from format 1 has come to the bucket.
            control_total: row.maybe_int()?.map(ControlTotal::new),
            control_revision: row.maybe_int()?.unwrap_or(0),
            carried: row.maybe_flag()?.unwrap_or(false),
        };
        Ok((name, bucket))
    };
    super::select(tx, &TABLE, &rest, &[&[Datum::text(rollup)], scalars].concat(), parse).await
}

/// The buckets in a range, in order, and whether each may be partial.
pub async fn list(
    tx: &mut Transaction,
    rollup: &str,
    range: Range<i64>,
) -> Result<Vec<(i64, bool)>> {
    let (mut rest, mut scalars) =
        bounded(tx, rollup, ">=", Some(range.start).filter(|it| *it > i64::MIN));
    if range.end < i64::MAX {
        rest += &format!(" AND bucket < {P}");
        scalars.push(Datum::Time(range.end));
    }
    let mut list = Vec::new();
    let keep = |mut row: Fields| {
        list.push((row.int()?, row.flag()?));
        Ok(())
    };
    tx.for_each(&[("bucket", Time), ("partial", Bool)], &rest, &scalars, keep).await?;
    list.sort_unstable();
    Ok(list)
}

/// The events in the buckets before this one, or in all.
pub async fn events_before(tx: &mut Transaction, rollup: &str, end: Option<i64>) -> Result<i64> {
    let (rest, scalars) = bounded(tx, rollup, "<", end);
    tx.fetch_one(&[("COALESCE(SUM(events), 0)", Number { scale: 0 })], &rest, &scalars).await?.int()
}

/// The buckets from `first` on that meet the condition, by the cause for which they are partial.
pub async fn spans(
    tx: &mut Transaction,
    rollup: &str,
    first: Option<i64>,
    condition: &str,
) -> Result<Vec<(Option<String>, Span)>> {
    let (rest, scalars) = bounded(tx, rollup, ">=", first);
    let cause = super::selected(tx, "partial_cause");
    let columns =
        [(&*cause, Text), ("COUNT(*)", Int), ("MIN(bucket)", Time), ("MAX(bucket)", Time)];
    let rows = tx.fetch(&columns, &format!("{rest} AND {condition} GROUP BY 1"), &scalars).await?;
    let parse = |mut row: Fields| {
        Ok((
            row.maybe_text()?,
            Span { count: row.int()?, first: row.maybe_int()?, last: row.maybe_int()? },
        ))
    };
    rows.into_iter().map(Fields::new).map(parse).collect()
}

/// All the buckets from `first` on.
pub async fn span(tx: &mut Transaction, rollup: &str, first: Option<i64>) -> Result<Span> {
    Ok(spans(tx, rollup, first, "TRUE").await?.iter().map(|(_, span)| span).sum())
}

impl Span {
    pub fn describe(&self, size: Option<BucketSize>) -> String {
        let count = amount(self.count, "bucket");
        match [self.first, self.last].map(|end| end.map(|end| bucket_text(size, end))) {
            [Some(first), Some(last)] if first != last => format!("{count} ({first} to {last})"),
            [Some(only), _] => format!("{count} ({only})"),
            _ => count,
        }
    }
}

impl<'a> std::iter::Sum<&'a Span> for Span {
    fn sum<I: Iterator<Item = &'a Self>>(spans: I) -> Self {
        spans.fold(Self::default(), |all, more| Self {
            count: all.count + more.count,
            first: all.first.into_iter().chain(more.first).min(),
            last: all.last.max(more.last),
        })
    }
}

/// Deletes the books of the buckets before `end`, and gives the number of their events.
pub async fn forget_before(tx: &mut Transaction, rollup: &str, end: i64) -> Result<i64> {
    let events = events_before(tx, rollup, Some(end)).await?;
    let (rest, scalars) = bounded(tx, rollup, "<", Some(end));
    tx.execute(&format!("DELETE {rest}"), &scalars).await.map(|_| events)
}

fn bounded<'a>(
    tx: &Transaction,
    rollup: &'a str,
    sign: &str,
    bound: Option<i64>,
) -> (String, Vec<Datum<'a>>) {
    let condition = bound.map(|_| format!(" AND bucket {sign} {P}")).unwrap_or_default();
    let rest = format!("FROM {} WHERE \"rollup\" = {P}{condition}", tx.name(&TABLE));
    (rest, [Datum::text(rollup)].into_iter().chain(bound.map(Datum::Time)).collect())
}

/// Adds to the buckets' sums and control totals, and so locks them.
pub async fn add(tx: &mut Transaction, rollup: &str, deltas: &Buckets) -> Result<()> {
    let on_conflict =
        TABLE.on_conflict(tx.dialect(), |column, old, new| match &*TABLE.columns[column].name {
            "events" => format!("{old} + {new}"),
            "checksum" => format!("({old} + {new}) % {CHECKSUM_MODULUS}"),
            "control_total" => format!("({old} + {new}) % {CONTROL_MODULUS}"),
            "partial" => format!("({old} OR {new})"),
            "partial_cause" => format!("COALESCE({old}, {new})"),
            _ => old.into(),
        });
    write(tx, rollup, deltas, &on_conflict).await
}

/// The caller holds the rollup's lock.
pub async fn replace(tx: &mut Transaction, rollup: &str, buckets: &Buckets) -> Result<()> {
    write(tx, rollup, buckets, &TABLE.on_conflict_replace(tx.dialect())).await
}

async fn write(tx: &mut Transaction, rollup: &str, all: &Buckets, on_conflict: &str) -> Result<()> {
    let mut datums = Vec::new();
    for (name, bucket) in all {
        datums.extend([
            Datum::text(rollup),
            Datum::Time(*name),
            Datum::Int(bucket.sum.events),
            Datum::Int(bucket.sum.checksum),
            Datum::Bool(bucket.partial),
            Datum::or_null(bucket.partial_cause.as_deref(), Datum::text),
            Datum::or_null(bucket.control_total.map(ControlTotal::get), Datum::Int),
            Datum::Int(bucket.control_revision),
            Datum::Bool(bucket.carried),
        ]);
    }
    tx.insert(&TABLE, &datums, on_conflict).await
}
