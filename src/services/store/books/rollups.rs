//! `tallyfold_rollups`: what each table means.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::FORMAT_VERSION;
use crate::core::problem::Problem;
use crate::core::progress::{Checkpoint, PartitionId, PartitionKey, Progress};
use crate::core::rollup::{Definition, Rollup, Shape, Start, micros};
use crate::services::store::sql::SqlType::{Int, Text, Time};
use crate::services::store::sql::{Datum, Dialect, Fields, P, Table, Transaction, unreadable};
use crate::services::store::{Error, Result};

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
        ("keep_us", Int),
        ("rejects_keep_us", Int),
        ("forgotten_before", Time),
        ("events_forgotten", Int),
        ("redefined_at", Time),
        ("topics", Text),
    ];
    super::table("tallyfold_rollups", &[], &columns, false)
});

#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    pub definition: Definition,
    /// Raised whenever lanes must load again, so that batches from before can't be stored.
    pub generation: i64,
    /// Raised whenever measures are added. A row keeps the revision in which it began.
    pub revision: i64,
    /// The revision that brought each added measure. It is null in rows that began earlier.
    pub measure_revisions: BTreeMap<String, i64>,
    pub start: Start,
    /// Those that it has begun, by their permanent numbers, each with how many progress rows it
    /// must have.
    pub topics: Vec<(Arc<str>, i32)>,
    /// Earlier buckets have expired; without buckets, rows whose last event was earlier have.
    pub expired_before: Option<i64>,
    /// Nothing is deleted sooner than this allows, whatever a process's file says.
    pub keep_us: Option<i64>,
    /// Kept for when the rollup is removed from its file.
    pub rejects_keep_us: Option<i64>,
    /// The books of earlier buckets are deleted. Those of expired ones stay for a while, as the
    /// proof that a recount needs to bring them back.
    pub forgotten_before: Option<i64>,
    /// The events in those books. `None` until the upgrade from format 1 is done.
    pub events_forgotten: Option<i64>,
    /// When it last got a definition that does not extend the one before.
    pub redefined_at: Option<i64>,
}

impl Registration {
    pub fn new(shape: &Shape) -> Self {
        Self {
            definition: shape.definition.clone(),
            generation: 1,
            revision: 1,
            measure_revisions: BTreeMap::new(),
            start: shape.rollup.start,
            topics: Vec::new(),
            expired_before: None,
            keep_us: shape.rollup.keep.map(micros),
            rejects_keep_us: None,
            forgotten_before: None,
            events_forgotten: Some(0),
            redefined_at: None,
        }
    }

    pub fn partitions(&self) -> i64 {
        self.topics.iter().map(|(_, partitions)| i64::from(*partitions)).sum()
    }

    /// Its number, and how many of its partitions are known.
    pub fn topic(&self, name: &str) -> Option<(u16, i32)> {
        (0..).zip(&self.topics).find(|(_, it)| *it.0 == *name).map(|(number, it)| (number, it.1))
    }

    pub fn key_of(&self, partition: &PartitionId) -> Option<PartitionKey> {
        Some((self.topic(&partition.topic)?.0, partition.number))
    }

    pub fn is_upgraded(&self) -> bool {
        self.events_forgotten.is_some()
    }

    /// The registration, if it is that of this configuration.
    pub fn matching(registration: Option<Self>, shape: &Shape) -> Result<Self> {
        let name = shape.name();
        match registration {
            Some(registration) if registration.definition == shape.definition => Ok(registration),
            Some(_) => Err(Error::Refused(
                Problem::new(format!(
                    "{name} is stored with another definition than this configuration gives it"
                ))
                .help("use the configuration that the service runs, or deploy this one"),
            )),
            None => Err(Error::Failed(
                Problem::new(format!("{name} has not started yet")).help("run `tallyfold run`"),
            )),
        }
    }

    pub fn checkpoint(&self, progress: Progress) -> Checkpoint {
        let Self { generation, expired_before, .. } = *self;
        Checkpoint { progress, generation, start_time: self.start.time(), expired_before }
    }

    /// The first bucket that has not expired, if any has.
    pub fn first_live(&self, rollup: &Rollup) -> Option<i64> {
        rollup.bucket.and(self.expired_before)
    }

    pub fn first_live_bucket(&self, rollup: &Rollup) -> i64 {
        self.first_live(rollup).unwrap_or(i64::MIN)
    }

    /// The columns after the rollup's name, as SQL that a DBA can run.
    fn literals(&self, dialect: &Dialect) -> [String; 14] {
        let json =
            |text: serde_json::Result<String>| dialect.literal(&text.expect("keys are text"));
        let int = |number: Option<i64>| number.map_or("NULL".into(), |number| number.to_string());
        let time =
            |time: Option<i64>| time.map_or("NULL".into(), |time| dialect.time_literal(time));
        [
            FORMAT_VERSION.to_string(),
            json(serde_json::to_string(&self.definition)),
            self.generation.to_string(),
            self.revision.to_string(),
            json(serde_json::to_string(&self.measure_revisions)),
            json(serde_json::to_string(&self.start)),
            self.partitions().to_string(),
            time(self.expired_before),
            int(self.keep_us),
            int(self.rejects_keep_us),
            time(self.forgotten_before),
            int(self.events_forgotten),
            time(self.redefined_at),
            json(serde_json::to_string(&self.topics)),
        ]
    }

    pub(in crate::services::store) fn insert_statement(
        &self,
        dialect: &Dialect,
        rollup: &str,
    ) -> String {
        let (table, names) = (dialect.table(&TABLE.name), dialect.names(&TABLE.columns));
        let values = self.literals(dialect).join(", ");
        format!("INSERT INTO {table} ({names})\nVALUES ({}, {values})", dialect.literal(rollup))
    }

    /// Sets the columns that differ from `stored`, of which there must be one; or else all.
    pub(in crate::services::store) fn update_statement(
        &self,
        dialect: &Dialect,
        rollup: &str,
        stored: Option<&Self>,
    ) -> String {
        let mut stored = stored.map(|stored| stored.literals(dialect)).unwrap_or_default();
        // Format 1 left `topics` to follow from the definition, which may be about to change.
        stored.last_mut().into_iter().for_each(String::clear);
        let columns = TABLE.columns[1..].iter().zip(self.literals(dialect)).zip(stored);
        let changes: Vec<_> = (columns.filter(|((_, value), stored)| value != stored))
            .map(|((column, value), _)| format!("{} = {value}", dialect.quote(&column.name)))
            .collect();
        let (table, its_row) = (dialect.table(&TABLE.name), super::its_rows(dialect, rollup));
        format!("UPDATE {table} SET {}\n{its_row}", changes.join(", "))
    }
}

pub async fn read(tx: &mut Transaction, rollup: &str) -> Result<Option<Registration>> {
    select(tx, rollup, "").await
}

/// Like [`read`], in a database that may have no books yet, or those of format 1.
pub async fn find(tx: &mut Transaction, rollup: &str) -> Result<Option<Registration>> {
    if super::has_books(tx).await? { read(tx, rollup).await } else { Ok(None) }
}

/// Keeps the registration from changing, and lets flushes go on.
pub async fn hold(tx: &mut Transaction, rollup: &str) -> Result<Option<Registration>> {
    select(tx, rollup, tx.dialect().for_update()).await
}

/// Locks the registration and all of the rollup's progress, which keeps every flush out.
pub async fn lock(tx: &mut Transaction, rollup: &str) -> Result<Option<Registration>> {
    let registration = hold(tx, rollup).await?;
    super::progress::lock_all(tx, rollup).await?;
    Ok(registration)
}

/// The caller holds [`lock`], under which it read `stored`.
pub async fn update(
    tx: &mut Transaction,
    rollup: &str,
    stored: &Registration,
    changed: &Registration,
) -> Result<()> {
    if stored == changed {
        return Ok(());
    }
    tx.script(&changed.update_statement(tx.dialect(), rollup, Some(stored))).await
}

/// The names of all that are registered.
pub async fn names(tx: &mut Transaction) -> Result<Vec<String>> {
    let rest = format!("FROM {} ORDER BY 1", tx.name(&TABLE));
    let rows = tx.fetch(&[("\"rollup\"", Text)], &rest, &[]).await?;
    rows.into_iter().map(|row| Fields::new(row).text()).collect()
}

/// Like [`Registration::matching`], if it is also of the present storage format.
pub fn writable(registration: Option<Registration>, shape: &Shape) -> Result<Registration> {
    let registration = Registration::matching(registration, shape)?;
    if registration.is_upgraded() { Ok(registration) } else { Err(Error::not_upgraded()) }
}

async fn select(tx: &mut Transaction, rollup: &str, lock: &str) -> Result<Option<Registration>> {
    let rest = format!("WHERE \"rollup\" = {P}{lock}");
    let mut rows: Vec<_> = super::select(tx, &TABLE, &rest, &[Datum::text(rollup)], Ok).await?;
    let Some(mut row) = rows.pop() else {
        return Ok(None);
    };
    let damaged = |_| Error::damaged(rollup, "its row in tallyfold_rollups can't be read");
    let version = row.skip().int().map_err(damaged)?;
    if version > FORMAT_VERSION {
        return Err(Error::Refused(
            Problem::new(format!(
                "{rollup} is stored in format {version}, and this tallyfold reads format \
             {FORMAT_VERSION}"
            ))
            .help("upgrade tallyfold"),
        ));
    }
    parse(row).map(Some).map_err(damaged)
}

fn parse(mut row: Fields) -> Result<Registration> {
    let definition: Definition = row.json()?;
    let (generation, revision) = (row.int()?, row.int()?);
    let (measure_revisions, start, partitions) = (row.json()?, row.json()?, row.int()? as i32);
    let in_format_1 = (partitions > 0).then(|| (definition.topics()[0].into(), partitions));
    Ok(Registration {
        definition,
        generation,
        revision,
        measure_revisions,
        start,
        expired_before: row.maybe_int()?,
        keep_us: row.maybe_int()?,
        rejects_keep_us: row.maybe_int()?,
        forgotten_before: row.maybe_int()?,
        events_forgotten: row.maybe_int()?,
        redefined_at: row.maybe_int()?,
        topics: match row.maybe_text()? {
            Some(json) => serde_json::from_str(&json).map_err(|_| unreadable("list of topics"))?,
            None => in_format_1.into_iter().collect(),
        },
    })
}
