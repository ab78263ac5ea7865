//! `tallyfold_repeats`: the repeat memory, a row for each batch or each megabyte of one.

use std::sync::LazyLock;

use crate::fold::Batch;
use crate::progress::Progress;
use crate::rollup::{Clock, Doubt, RepeatMemory, Rollup};
use crate::store::Result;
use crate::store::sql::SqlType::{Bytes, Int};
use crate::store::sql::{Datum, Dialect, Engine, Fields, P, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let key =
        ["topic_number", "partition", "generation", "from_offset", "piece"].map(|it| (it, Int));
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
    let Some(repeats) = &rollup.repeats else { return Ok(None) };
    let among = super::among(tx, [progress.partition]);
    let rest = format!("FROM {} WHERE \"rollup\" = {P} AND {among}", tx.name(&TABLE));
    let rows = tx.fetch(&[("entries", Bytes)], &rest, &[Datum::text(&rollup.name)]).await?;
    let pieces = rows.into_iter().filter_map(|row| Fields::new(row).bytes());
    Ok(Some(RepeatMemory::restore(repeats, &progress.repeat_clock, pieces)))
}

/// Changes a progress row as [`Clock::miss_events`] does. Lanes must then load it again.
pub fn miss_events(
    rollup: &Rollup,
    row: &mut Progress,
    doubt: Doubt,
    offset: i64,
    until: Option<i64>,
) {
    if let Some(repeats) = &rollup.repeats {
        let mut clock = Clock::new(repeats, &row.repeat_clock);
        clock.miss_events(doubt, offset, until);
        row.repeat_clock = clock.to_stored();
    }
}

/// Adds what the batches remember, and deletes what they have forgotten.
pub async fn write(tx: &mut Transaction, rollup: &str, batches: &[&Batch]) -> Result<()> {
    let (mut datums, mut horizons) = (Vec::new(), String::new());
    for batch in batches {
        let Some(remembered) = &batch.remembered else { continue };
        horizons += &format!(" WHEN {} THEN {}", batch.partition, remembered.horizon);
        for (piece, entries) in (0..).zip(remembered.pieces()) {
            let numbers = [
                super::TOPIC_NUMBER,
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
        "DELETE FROM {} WHERE \"rollup\" = {P} AND {} AND seen_until_us < CASE \"partition\"{horizons} END",
        tx.name(&TABLE),
        super::among(tx, batches.iter().map(|batch| batch.partition)),
    );
    tx.execute(&sql, &[Datum::text(rollup)]).await?;
    tx.insert(&TABLE, &datums, "").await
}
