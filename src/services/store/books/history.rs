//! `tallyfold_history`: what commands did to a rollup's stored rows.

use std::sync::LazyLock;

use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Text, Time};
use crate::services::store::sql::{Datum, Fields, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [("command", Text), ("effect", Text)];
    super::table("tallyfold_history", &[("recorded_at", Time)], &columns, false)
});

pub struct HistoryEntry {
    pub rollup: String,
    pub recorded_at: i64,
    pub command: String,
    pub effect: String,
}

pub async fn record(
    tx: &mut Transaction,
    rollup: &str,
    (command, effect): (&str, &str),
    now_us: i64,
) -> Result<()> {
    let row = [Datum::text(rollup), Datum::Time(now_us), Datum::text(command), Datum::text(effect)];
    tx.insert(&TABLE, &row, &TABLE.on_conflict_replace(tx.dialect())).await
}

/// Of every rollup, the oldest first.
pub async fn read(tx: &mut Transaction) -> Result<Vec<HistoryEntry>> {
    if !super::has_books(tx).await? || tx.reads_format_1 {
        return Ok(Vec::new());
    }
    let parse = |mut row: Fields| {
        Ok(HistoryEntry {
            rollup: row.text()?,
            recorded_at: row.int()?,
            command: row.text()?,
            effect: row.text()?,
        })
    };
    super::select(tx, &TABLE, "ORDER BY t.recorded_at", &[], parse).await
}
