//! `tallyfold_repeats`: the repeat memory, a row for each batch or each megabyte of one.

use std::sync::LazyLock;

use crate::fold::Batch;
use crate::progress::Progress;
use crate::rollup::{RepeatMemory, Rollup};
use crate::store::Result;
use crate::store::sql::SqlType::{Bytes, Int};
use crate::store::sql::{Datum, Dialect, Engine, Fields, P, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let key = [("partition", Int), ("generation", Int), ("from_offset", Int), ("piece", Int)];
    super::table("tallyfold_repeats", &key, &[("seen_until_us", Int), ("entries", Bytes)], false)
});

/// Compressing hashes would be most of PostgreSQL's work, and gain little.
pub fn create_statement(dialect: &Dialect) -> String {
    let (create, table) = (TABLE.create(dialect), dialect.table(&TABLE.name));
    match dialect.engine {
        Engine::Postgres => {
            format!("{create};\nALTER TABLE {table} ALTER entries SET STORAGE EXTERNAL")
        }
        _ => create,
    }
}

/// The memory as of `progress`, which must come from the same snapshot.
pub async fn read(
    tx: &mut Transaction,
    rollup: &Rollup,
    progress: &Progress,
) -> Result<Option<RepeatMemory>> {
    let Some(mut memory) = rollup.repeats.as_ref().map(RepeatMemory::new) else { return Ok(None) };
    memory.restore_clock(&progress.repeat_clock);
    if !memory.is_unused() {
        let rest =
            format!("FROM {} WHERE \"rollup\" = {P} AND \"partition\" = {P}", tx.name(&TABLE));
        let scalars = [Datum::text(&rollup.name), Datum::Int(progress.partition.into())];
        for row in tx.fetch(&[("entries", Bytes)], &rest, &scalars).await? {
            memory.restore_entries(&Fields::new(row).bytes().unwrap_or_default());
        }
    }
    Ok(Some(memory))
}

/// Adds what the batches remember, and deletes what they have forgotten.
pub async fn write(tx: &mut Transaction, rollup: &str, batches: &[&Batch]) -> Result<()> {
    let (mut datums, mut horizons) = (Vec::new(), String::new());
    for batch in batches {
        let Some(remembered) = &batch.remembered else { continue };
        horizons += &format!(" WHEN {} THEN {}", batch.partition, remembered.horizon);
        for (piece, entries) in (0..).zip(remembered.pieces()) {
            let numbers = [
                batch.partition.into(),
                batch.generation,
                batch.from,
                piece,
                remembered.seen_until,
            ];
            datums.push(Datum::text(rollup));
            datums.extend(numbers.map(Datum::Int));
            datums.push(Datum::bytes(entries));
        }
    }
    if horizons.is_empty() {
        return Ok(());
    }
    let sql = format!(
        "DELETE FROM {} WHERE \"rollup\" = {P} AND \"partition\" IN ({}) \
         AND seen_until_us < CASE \"partition\"{horizons} END",
        tx.name(&TABLE),
        super::list(batches.iter().map(|batch| batch.partition)),
    );
    tx.execute(&sql, &[Datum::text(rollup)]).await?;
    tx.insert(&TABLE, &datums, "").await
}
