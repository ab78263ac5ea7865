//! `tallyfold_rollups`: what each table means.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::FORMAT_VERSION;
use crate::rollup::{Definition, Shape, Start};
use crate::store::sql::SqlType::{Int, Text, Time};
use crate::store::sql::{Datum, Dialect, Fields, P, Table, Transaction};
use crate::store::{Error, Result};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("format_version", Int),
        ("definition", Text),
        ("generation", Int),
        ("revision", Int),
        ("measure_revisions", Text),
        ("start", Text),
        ("partitions", Int),
        ("expired_before", Time),
    ];
    super::table("tallyfold_rollups", &[], &columns, false)
});

#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    pub definition: Definition,
    /// Raised whenever offsets may be counted anew, so that batches from before can't be stored.
    pub generation: i64,
    /// Raised whenever measures are added. A row keeps the revision in which it began.
    pub revision: i64,
    /// The revision that brought each added measure. It is null in rows that began earlier.
    pub measure_revisions: BTreeMap<String, i64>,
    pub start: Start,
    /// How many progress rows there must be.
    pub partitions: i64,
    /// Earlier buckets have expired; without buckets, earlier events have.
    pub expired_before: Option<i64>,
}

impl Registration {
    pub fn new(shape: &Shape) -> Self {
        Self {
            definition: shape.definition.clone(),
            generation: 1,
            revision: 1,
            measure_revisions: BTreeMap::new(),
            start: shape.rollup.start,
            partitions: 0,
            expired_before: None,
        }
    }

    pub fn start_time(&self) -> i64 {
        if let Start::At(time) = self.start { time } else { i64::MIN }
    }

    /// The columns that follow from the configuration, as SQL that a DBA can run.
    fn literals(&self, dialect: &Dialect) -> [(&'static str, String); 5] {
        let json =
            |text: serde_json::Result<String>| dialect.literal(&text.expect("keys are text"));
        [
            ("definition", json(serde_json::to_string(&self.definition))),
            ("generation", self.generation.to_string()),
            ("revision", self.revision.to_string()),
            ("measure_revisions", json(serde_json::to_string(&self.measure_revisions))),
            ("start", json(serde_json::to_string(&self.start))),
        ]
    }

    pub fn insert_statement(&self, dialect: &Dialect, rollup: &str) -> String {
        let fixed =
            [("rollup", dialect.literal(rollup)), ("format_version", FORMAT_VERSION.to_string())];
        let columns =
            fixed.into_iter().chain(self.literals(dialect)).chain([("partitions", "0".into())]);
        let (names, values): (Vec<_>, Vec<_>) =
            columns.map(|(name, value)| (dialect.quote(name), value)).unzip();
        let table = dialect.table(&TABLE.name);
        format!("INSERT INTO {table} ({})\nVALUES ({})", names.join(", "), values.join(", "))
    }

    /// `anew` also forgets what came from the log.
    pub fn update_statement(&self, dialect: &Dialect, rollup: &str, anew: bool) -> String {
        let cleared = [("partitions", "0".into()), ("expired_before", "NULL".into())];
        let columns =
            self.literals(dialect).into_iter().chain(cleared.into_iter().filter(|_| anew));
        let columns: Vec<_> =
            columns.map(|(name, value)| format!("{} = {value}", dialect.quote(name))).collect();
        let (table, key) = (dialect.table(&TABLE.name), dialect.quote("rollup"));
        format!(
            "UPDATE {table} SET {}\nWHERE {key} = {}",
            columns.join(", "),
            dialect.literal(rollup)
        )
    }
}

pub async fn read(tx: &mut Transaction, rollup: &str) -> Result<Option<Registration>> {
    select(tx, rollup, "").await
}

/// Locks the registration and all of the rollup's progress, which keeps every flush out.
pub async fn lock(tx: &mut Transaction, rollup: &str) -> Result<Option<Registration>> {
    let registration = select(tx, rollup, tx.dialect().for_update()).await?;
    super::progress::lock(tx, rollup, None).await?;
    Ok(registration)
}

/// The registration, if it is that of this configuration.
pub fn matching(registration: Option<Registration>, shape: &Shape) -> Result<Registration> {
    let name = shape.name();
    match registration {
        Some(registration) if registration.definition == shape.definition => Ok(registration),
        Some(_) => Err(Error::Refused(format!(
            "{name} is stored with another definition than this configuration gives it\n\
             help: use the configuration that the service runs, or deploy this one"
        ))),
        None => {
            Err(Error::Failed(format!("{name} has not started yet\nhelp: run `tallyfold run`")))
        }
    }
}

async fn select(tx: &mut Transaction, rollup: &str, lock: &str) -> Result<Option<Registration>> {
    let rest = format!("WHERE \"rollup\" = {P}{lock}");
    let Some(row) = tx.select(&TABLE, &rest, &[Datum::text(rollup)]).await?.pop() else {
        return Ok(None);
    };
    let mut row = Fields::new(row);
    let version = row.skip().int();
    if version != FORMAT_VERSION {
        return Err(Error::Refused(format!(
            "{rollup} is stored in format {version}, and this tallyfold reads format \
             {FORMAT_VERSION}\nhelp: upgrade tallyfold"
        )));
    }
    let damaged = |cause| {
        Error::Failed(format!("the row of {rollup} in tallyfold_rollups is damaged: {cause}"))
    };
    Ok(Some(Registration {
        definition: serde_json::from_str(&row.text()).map_err(damaged)?,
        generation: row.int(),
        revision: row.int(),
        measure_revisions: serde_json::from_str(&row.text()).map_err(damaged)?,
        start: serde_json::from_str(&row.text()).map_err(damaged)?,
        partitions: row.int(),
        expired_before: row.maybe_int(),
    }))
}

/// Sets one column; the caller holds [`lock`].
pub async fn set(tx: &mut Transaction, rollup: &str, column: &str, value: Datum<'_>) -> Result<()> {
    let sql = format!("UPDATE {} SET \"{column}\" = {P} WHERE \"rollup\" = {P}", tx.name(&TABLE));
    tx.execute(&sql, &[value, Datum::text(rollup)]).await.map(drop)
}
