//! `tallyfold_processes`: the processes that run on this database, or lately did.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use crate::core::problem::Problem;
use crate::services::store::sql::SqlType::{Bool, Name, Text, Time};
use crate::services::store::sql::{Access, Column, Datum, Fields, P, Table, Transaction};
use crate::services::store::{Error, Result, Store};

/// A process that has written no heartbeat for this long is taken to have crashed.
const RUNNING_FOR_US: i64 = 15_000_000;
const KEEP_US: i64 = 3_600_000_000;

/// Unlike the other books, it has no `rollup` column.
pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let columns = [
        ("id", Name),
        ("kafka_group", Text),
        ("rollups", Text),
        ("partitions", Text),
        ("started_at", Time),
        ("heartbeat_at", Time),
        ("has_ended", Bool),
    ];
    Table {
        name: "tallyfold_processes".into(),
        columns: columns.map(|(name, sql_type)| Column::new(name, sql_type)).into(),
        key_len: 1,
        churns: true,
    }
});

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub id: String,
    pub group: String,
    pub rollups: BTreeSet<String>,
    /// Those that it owns, by topic.
    pub partitions: BTreeMap<String, BTreeSet<i32>>,
    pub started_at: i64,
    pub heartbeat_at: i64,
    pub has_ended: bool,
}

impl Process {
    pub fn is_running(&self, now_us: i64) -> bool {
        !self.has_ended && now_us - self.heartbeat_at < RUNNING_FOR_US
    }
}

pub async fn all(tx: &mut Transaction) -> Result<Vec<Process>> {
    super::select(tx, &TABLE, "ORDER BY id", &[], |row| {
        parse(row).map_err(|_| {
            let problem = Problem::new("a row of tallyfold_processes is damaged");
            Error::Failed(
                problem.help("delete the table's rows; running processes write theirs again"),
            )
        })
    })
    .await
}

/// One that has crashed is among them for some seconds more.
pub async fn running(tx: &mut Transaction, now_us: i64) -> Result<Vec<Process>> {
    Ok(all(tx).await?.into_iter().filter(|process| process.is_running(now_us)).collect())
}

fn parse(mut row: Fields) -> Result<Process> {
    Ok(Process {
        id: row.text()?,
        group: row.text()?,
        rollups: row.json()?,
        partitions: row.json()?,
        started_at: row.int()?,
        heartbeat_at: row.int()?,
        has_ended: row.flag()?,
    })
}

impl Store {
    /// A process's first one also clears away the rows of processes that are long gone.
    pub async fn write_heartbeat(&self, process: &Process, is_first: bool) -> Result<()> {
        let mut tx = self.begin(Access::Write).await?;
        if is_first {
            delete_old(&mut tx, process.heartbeat_at).await?;
        }
        write(&mut tx, process).await?;
        tx.commit().await
    }
}

async fn write(tx: &mut Transaction, process: &Process) -> Result<()> {
    let [rollups, partitions] =
        [serde_json::to_string(&process.rollups), serde_json::to_string(&process.partitions)]
            .map(|json| json.expect("keys are text"));
    let row = [
        Datum::text(&process.id),
        Datum::text(&process.group),
        Datum::text(&rollups),
        Datum::text(&partitions),
        Datum::Time(process.started_at),
        Datum::Time(process.heartbeat_at),
        Datum::Bool(process.has_ended),
    ];
    tx.insert(&TABLE, &row, &TABLE.on_conflict_replace(tx.dialect())).await
}

/// It goes by key, since in MySQL a search would wait for the locks on running processes' rows.
async fn delete_old(tx: &mut Transaction, now_us: i64) -> Result<()> {
    let sql = format!("DELETE FROM {} WHERE id = {P}", tx.name(&TABLE));
    for old in all(tx).await?.iter().filter(|process| now_us - process.heartbeat_at > KEEP_US) {
        tx.execute(&sql, &[Datum::text(&old.id)]).await?;
    }
    Ok(())
}
