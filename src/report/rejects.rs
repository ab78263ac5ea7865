//! Rejected events, by cause.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::sheet::{Entry, show};
use crate::error::Result;
use crate::rollup::Rollup;
use crate::store::books::{self, rejects};
use crate::store::sql::SqlType::{Int, Text, Time};
use crate::store::sql::{Datum, Engine, Fields, Mode, P, Transaction};
use crate::store::{Store, has_books};

#[derive(Serialize)]
pub struct Cause {
    pub rollup: String,
    /// What the causes have in common: their part before the colon.
    pub cause: String,
    pub events: i64,
    /// How many of them still have their bytes.
    pub kept: i64,
    pub last_rejected_at: Entry,
    pub example: Example,
}

#[derive(Serialize)]
pub struct Example {
    pub topic: String,
    pub partition: i64,
    pub offset: i64,
    pub cause: String,
}

/// One cause's rejects so far, and the key of the latest.
#[derive(Default)]
struct Group {
    events: i64,
    kept: i64,
    last: (i64, [i64; 3]),
}

/// Each rollup's causes, the commonest first. `with_settled` adds what a retry has since taken.
pub async fn by_cause(
    store: &Store,
    rollups: &[Arc<Rollup>],
    with_settled: bool,
) -> Result<Vec<Cause>> {
    let mut tx = store.begin(Mode::Snapshot).await?;
    let mut causes = Vec::new();
    if has_books(&mut tx).await? {
        for rollup in rollups {
            let mut groups = Vec::from_iter(groups(&mut tx, &rollup.name, with_settled).await?);
            groups.sort_by_key(|(_, group)| -group.events);
            for (cause, Group { events, kept, last: (at, key) }) in groups {
                let example = example(&mut tx, &rollup.name, key).await?;
                let (rollup, last_rejected_at) = (rollup.name.clone(), show(&Datum::Time(at)));
                causes.push(Cause { rollup, cause, events, kept, last_rejected_at, example });
            }
        }
    }
    tx.commit().await?;
    Ok(causes)
}

async fn groups(
    tx: &mut Transaction,
    rollup: &str,
    with_settled: bool,
) -> Result<BTreeMap<String, Group>> {
    let what = match tx.dialect().engine {
        Engine::Postgres => "split_part(cause, ': ', 1)",
        Engine::MySql => "SUBSTRING_INDEX(cause, ': ', 1)",
        Engine::Sqlite => "substr(cause, 1, instr(cause || ': ', ': ') - 1)",
    };
    let columns = [
        (what, Text),
        ("\"partition\"", Int),
        ("generation", Int),
        ("MAX(\"offset\")", Int),
        ("MAX(rejected_at)", Time),
        ("COUNT(*)", Int),
        ("COUNT(kept_since)", Int),
    ];
    let status = if with_settled { "" } else { "AND status = 'rejected'" };
    let table = tx.name(&rejects::TABLE);
    let rest = format!("FROM {table} WHERE \"rollup\" = {P} {status} GROUP BY 1, 2, 3");
    let mut groups = BTreeMap::<_, Group>::new();
    for mut row in
        tx.fetch(&columns, &rest, &[Datum::text(rollup)]).await?.into_iter().map(Fields::new)
    {
        let group = groups.entry(row.text()).or_default();
        let key = [row.int(), row.int(), row.int()];
        group.last = group.last.max((row.int(), key));
        group.events += row.int();
        group.kept += row.int();
    }
    Ok(groups)
}

async fn example(tx: &mut Transaction, rollup: &str, key: [i64; 3]) -> Result<Example> {
    let [partition, generation, offset] = key;
    let rest = format!(
        "FROM {} WHERE \"rollup\" = {P} AND {} \
         AND generation = {generation} AND \"offset\" = {offset}",
        tx.name(&rejects::TABLE),
        books::among(tx, [partition as i32]),
    );
    let rows = tx.fetch(&[("topic", Text), ("cause", Text)], &rest, &[Datum::text(rollup)]).await?;
    let mut row = Fields::new(rows.concat());
    Ok(Example { topic: row.text(), partition, offset, cause: row.text() })
}
