//! From storage format 1 to 2. Each step can be seen to be done, so a kill at any point is safe.
//!
//! 1. Every registration is marked as format 2, which makes old processes refuse to write.
//! 2. The books get their new columns and keys.
//! 3. Each rollup's buckets get control totals from their rows. Only then does it count again.

use std::sync::Arc;

use super::audit::take_control_totals;
use super::books::rollups::{self, Registration};
use super::books::{ADDED_IN_FORMAT_2, Books, FORMAT_VERSION, buckets, gaps, history};
use super::sql::{Access, Datum, P, SqlType, Table, Transaction};
use super::{Result, Step, Store};
use crate::core::rollup::Shape;

/// A transaction takes about this many rows, so that a kill loses little work.
const ROWS_PER_TRANSACTION: u64 = 500_000;

pub(super) async fn fence(tx: &mut Transaction) -> Result<Option<Step>> {
    let (table, old) =
        (tx.name(&rollups::TABLE), format!("WHERE format_version < {FORMAT_VERSION}"));
    let found =
        tx.fetch(&[("TRUE", SqlType::Bool)], &format!("FROM {table} {old} LIMIT 1"), &[]).await?;
    Ok((!found.is_empty()).then(|| {
        let statement = format!("UPDATE {table} SET format_version = {FORMAT_VERSION} {old}");
        Step { statements: vec![statement], is_ddl: false }
    }))
}

/// Gives one of the books, which has the `found` columns, those of format 2.
pub(super) async fn table_step(
    tx: &mut Transaction,
    table: &Table,
    found: &[String],
) -> Result<Option<Step>> {
    let names = table.columns.iter().map(|column| &*column.name);
    let new = Vec::from_iter(
        names.filter(|it| ADDED_IN_FORMAT_2.contains(it) && found.iter().all(|has| has != it)),
    );
    if new.is_empty() {
        return Ok(None);
    }
    Ok(Some(Step { statements: tx.add_columns(table, found, &new).await?, is_ddl: true }))
}

impl Store {
    /// The last step, if this rollup still needs it.
    pub(super) async fn finish_upgrade(&self, shape: &Arc<Shape>, now_us: i64) -> Result<()> {
        let name = shape.name();
        let mut tx = self.begin(Access::Snapshot).await?;
        let is_done = rollups::read(&mut tx, name).await?.is_none_or(|it| it.is_upgraded());
        tx.commit().await?;
        if is_done {
            return Ok(());
        }
        tracing::info!(rollup = name, "upgrading to storage format 2, which reads the table once");
        let (mut most, mut after) = (16, super::keep::YEAR_1000);
        loop {
            let mut tx = self.begin(Access::SlowWrite).await?;
            tx.take_time().await?;
            let stored = Registration::matching(rollups::lock(&mut tx, name).await?, shape)?;
            if stored.is_upgraded() {
                return tx.commit().await;
            }
            let some = format!(
                "AND t.bucket > {P} AND control_total IS NULL ORDER BY t.bucket LIMIT {most}"
            );
            let books = buckets::read(&mut tx, name, &some, &[Datum::Time(after)]).await?;
            let Some(last) = books.keys().next_back() else {
                open_balance(&mut tx, shape, stored).await?;
                history::record(&mut tx, name, ("run", "upgraded to storage format 2"), now_us)
                    .await?;
                return tx.commit().await;
            };
            after = *last;
            let rows = take_control_totals(&mut tx, shape, &stored, books).await?;
            most = (most * ROWS_PER_TRANSACTION / rows.max(1)).clamp(1, (most * 4).min(50_000));
            tx.commit().await?;
        }
    }
}

/// Format 1 deleted the books of expired buckets without counting their events. Where nothing has
/// expired, events that the buckets lack are damage, and stay so.
async fn open_balance(tx: &mut Transaction, shape: &Shape, stored: Registration) -> Result<()> {
    let name = shape.name();
    let books = Books::of(tx, name, stored.clone()).await?;
    let (outside, forgotten_before) =
        (books.events_outside_buckets(tx, name).await?, stored.first_live(&shape.rollup));
    let events_forgotten = Some(if forgotten_before.is_some() { outside } else { outside.min(0) });
    gaps::mark_partial(tx, name, None).await?;
    rollups::update(
        tx,
        name,
        &stored,
        &Registration { forgotten_before, events_forgotten, ..stored.clone() },
    )
    .await
}
