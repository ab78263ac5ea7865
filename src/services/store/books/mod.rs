//! tallyfold's own tables, a module each. Their columns are the storage format: changing a
//! released one takes a new [`FORMAT_VERSION`] and a migration.

mod balance;
pub mod buckets;
pub mod gaps;
pub mod history;
pub mod processes;
pub mod progress;
pub mod reject_causes;
pub mod rejects;
pub mod repeats;
pub mod rollups;
pub mod verdicts;

pub use balance::Books;

use std::collections::BTreeMap;

use super::Result;
use super::sql::{Column, Datum, Dialect, Fields, SqlType, Table, Transaction};
use crate::core::progress::PartitionKey;

pub const FORMAT_VERSION: i64 = 2;

/// The columns that format 1 lacked, in whichever table they stand.
pub(super) const ADDED_IN_FORMAT_2: [&str; 16] = [
    "topic_number",
    "element",
    "held_since",
    "partial_cause",
    "control_total",
    "control_revision",
    "carried",
    "keep_us",
    "rejects_keep_us",
    "forgotten_before",
    "events_forgotten",
    "redefined_at",
    "last_era",
    "topics",
    "is_element",
    "is_repeat",
];

/// `tallyfold_rollups` comes last, so that where it is up to date they all are.
pub fn tables() -> [&'static Table; 8] {
    let [progress, buckets, gaps, rejects, repeats] = tables_of_counting();
    [progress, buckets, gaps, rejects, repeats, &history::TABLE, &processes::TABLE, &rollups::TABLE]
}

/// Those that say what a rollup has read.
fn tables_of_counting() -> [&'static Table; 5] {
    [&progress::TABLE, &buckets::TABLE, &gaps::TABLE, &rejects::TABLE, &repeats::TABLE]
}

/// What makes a rollup forget all that it has read. Its table must be gone or empty.
pub(super) fn forget_statements(dialect: &Dialect, rollup: &str) -> [String; 5] {
    let its_rows = its_rows(dialect, rollup);
    tables_of_counting()
        .map(|table| format!("DELETE FROM {} {its_rows}", dialect.table(&table.name)))
}

pub(super) fn its_rows(dialect: &Dialect, rollup: &str) -> String {
    format!("WHERE {} = {}", dialect.quote("rollup"), dialect.literal(rollup))
}

/// Whether the books exist. From here on the transaction can also read those of format 1.
pub async fn has_books(tx: &mut Transaction) -> Result<bool> {
    let columns = tx.columns_of(&rollups::TABLE.name).await?;
    let is_missing = |column: &Column| !columns.contains(&column.name);
    tx.reads_format_1 = !columns.is_empty() && rollups::TABLE.columns.iter().any(is_missing);
    Ok(!columns.is_empty())
}

/// A column as it is selected.
fn selected(tx: &Transaction, column: &str) -> String {
    match tx.reads_format_1 && ADDED_IN_FORMAT_2.contains(&column) {
        true => "NULL".into(),
        false => tx.dialect().quote(column),
    }
}

/// Reads whole rows of one of the books, with `rest` being all from `WHERE` on. The table is `t`.
async fn select<T, All: Default + Extend<T>>(
    tx: &mut Transaction,
    table: &Table,
    rest: &str,
    scalars: &[Datum<'_>],
    parse: impl Fn(Fields) -> Result<T>,
) -> Result<All> {
    let columns = table.columns.iter().map(|column| (selected(tx, &column.name), column.sql_type));
    let (rest, mut all) = (format!("FROM {} t {rest}", tx.name(table)), All::default());
    let keep = |row| parse(row).map(|parsed| all.extend([parsed]));
    tx.for_each(&Vec::from_iter(columns), &rest, scalars, keep).await.map(|()| all)
}

/// A table whose first column is the rollup's name.
fn table(name: &str, key: &[(&str, SqlType)], rest: &[(&str, SqlType)], churns: bool) -> Table {
    let columns = [("rollup", SqlType::Name)].iter().chain(key).chain(rest);
    Table {
        name: name.into(),
        columns: columns.map(|(name, sql_type)| Column::new(name, *sql_type)).collect(),
        key_len: 1 + key.len(),
        churns,
    }
}

/// The condition for some of a rollup's partitions, which a primary key answers.
fn among(tx: &Transaction, partitions: impl IntoIterator<Item = PartitionKey>) -> String {
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for (topic, number) in partitions {
        by_topic.entry(topic).or_default().push(number.to_string());
    }
    let conditions = by_topic.into_iter().map(|(topic, numbers)| {
        let topic =
            if tx.reads_format_1 { "TRUE".into() } else { format!("topic_number = {topic}") };
        format!("{topic} AND \"partition\" IN ({})", numbers.join(", "))
    });
    format!("({})", Vec::from_iter(conditions).join(" OR "))
}

fn key_datums((topic, number): PartitionKey) -> [Datum<'static>; 2] {
    [Datum::Int(topic.into()), Datum::Int(number.into())]
}

/// Takes a row's `topic_number` and `partition`.
fn parse_key(row: &mut Fields) -> Result<PartitionKey> {
    Ok((row.maybe_int()?.unwrap_or(0) as u16, row.int()? as i32))
}
