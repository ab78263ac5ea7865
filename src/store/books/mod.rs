//! tallyfold's own tables, a module each. Their columns are the storage format: changing one takes
//! a new [`FORMAT_VERSION`] and a migration.

pub mod buckets;
pub mod gaps;
pub mod processes;
pub mod progress;
pub mod rejects;
pub mod repeats;
pub mod rollups;

use super::sql::{Column, SqlType, Table};

pub const FORMAT_VERSION: i64 = 1;

/// `tallyfold_rollups` comes last, so that where it exists they all do.
pub fn tables() -> [&'static Table; 7] {
    [
        &progress::TABLE,
        &buckets::TABLE,
        &gaps::TABLE,
        &rejects::TABLE,
        &repeats::TABLE,
        &processes::TABLE,
        &rollups::TABLE,
    ]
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

/// Numbers, for an `IN`.
fn list(numbers: impl IntoIterator<Item = i32>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}
