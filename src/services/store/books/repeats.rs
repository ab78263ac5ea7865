//! `tallyfold_repeats`: the repeat memory, a row for each batch or each megabyte of one.

use std::sync::LazyLock;

use crate::core::fold::Batch;
use crate::core::progress::Checkpoint;
use crate::core::rollup::{Lacking, RepeatMemory};
use crate::services::store::Result;
use crate::services::store::sql::SqlType::{Bytes, Int};
use crate::services::store::sql::{Datum, Dialect, Fields, P, Table, Transaction};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let key =
        ["topic_number", "partition", "generation", "from_offset", "piece"].map(|it| (it, Int));
    super::table(
        "tallyfold_repeats",
        &key,
        &[("seen_until_us", Int), ("entries", Bytes), ("last_era", Int)],
        false,
    )
});

/// Compressing hashes would be most of PostgreSQL's work, and gain little.
pub fn create_statement(dialect: &Dialect) -> String {
    TABLE.create_uncompressed(dialect, "entries")
}

/// Brings the memory up to the checkpoint, which must come from the same snapshot.
pub async fn load(
    tx: &mut Transaction,
    rollup: &str,
    to: &Checkpoint,
    memory: &mut RepeatMemory,
) -> Result<()> {
    let Checkpoint { progress, generation, .. } = to;
    let among = super::among(tx, [progress.key()]);
    let all = format!("FROM {} WHERE \"rollup\" = {P} AND {among}", tx.name(&TABLE));
    let lacking = match memory.begin_load(*generation, progress) {
        Lacking::Nothing => None,
        Lacking::All => Some(all),
        Lacking::From(offset) => {
            let present = format!("{all} AND generation = {generation}");
            let holds_it = format!("SELECT MAX(from_offset) {present} AND from_offset <= {offset}");
            Some(format!("{present} AND from_offset >= COALESCE(({holds_it}), {offset})"))
        }
    };
    if let Some(rest) = lacking {
        let scalars = vec![Datum::text(rollup); rest.matches(P).count()];
        let load = |mut row: Fields| {
            row.maybe_bytes().map(|piece| memory.load(&piece.unwrap_or_default()))
        };
        tx.for_each(&[("entries", Bytes)], &rest, &scalars, load).await?;
    }
    memory.end_load(*generation, progress.next_offset);
    Ok(())
}

/// Adds what the batches remember, and deletes what they have forgotten.
pub async fn write(tx: &mut Transaction, rollup: &str, batches: &[&Batch]) -> Result<()> {
    let (mut datums, mut horizons, mut eras) = (Vec::new(), String::new(), String::new());
    for batch in batches {
        let Some(remembered) = &batch.remembered else { continue };
        let (topic, partition) = batch.key();
        let is_its = format!("topic_number = {topic} AND \"partition\" = {partition}");
        horizons += &format!(" WHEN {is_its} THEN {}", remembered.horizon.time);
        eras += &format!(" WHEN {is_its} THEN {}", remembered.horizon.era);
        for (piece, entries) in (0..).zip(remembered.pieces()) {
            let numbers = [
                topic.into(),
                partition.into(),
                batch.generation,
                batch.from,
                piece,
                remembered.latest.time.unwrap_or(i64::MIN),
            ];
            datums.push(Datum::text(rollup));
            datums.extend(numbers.map(Datum::Int));
            datums.push(Datum::bytes(entries));
            datums.push(Datum::or_null(remembered.latest.era, |era| Datum::Int(era.into())));
        }
    }
    if horizons.is_empty() {
        return Ok(());
    }
    let sql = format!(
        "DELETE FROM {} WHERE \"rollup\" = {P} AND {} AND seen_until_us < CASE{horizons} END \
         AND COALESCE(last_era, -1) < CASE{eras} END",
        tx.name(&TABLE),
        super::among(tx, batches.iter().map(|batch| batch.key())),
    );
    tx.execute(&sql, &[Datum::text(rollup)]).await?;
    tx.insert(&TABLE, &datums, "").await
}
