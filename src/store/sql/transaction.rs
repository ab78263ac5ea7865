//! A transaction. Dropping it closes its connection, which rolls it back: after an error nobody
//! knows what state that connection is in.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use super::connection::{Connection, Parameters};
use super::{
    Column, Datum, Dialect, Engine, Fields, Pool, SqlType, Table, mysql, postgres, sqlite,
};
use crate::store::{Error, Result};

/// A statement takes further rows only up to this size; MariaDB refuses packets over 16 MiB.
const STATEMENT_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Write,
    /// A write that may have to read from Kafka while it holds its locks.
    SlowWrite,
    /// Reads one state of the database.
    Snapshot,
}

impl Mode {
    /// How long the client may be silent before the database evicts it and frees its locks.
    pub(super) fn idle_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Write => 5,
            Self::SlowWrite => 60,
            Self::Snapshot => 600,
        })
    }
}

pub struct Transaction {
    pool: Arc<Pool>,
    connection: Connection,
    /// How long one statement may take.
    patience: Duration,
    /// The books that it has looked at lack the columns of format 2.
    pub(in crate::store) reads_format_1: bool,
    _permit: OwnedSemaphorePermit,
}

type Rows = Vec<Vec<Datum<'static>>>;

impl Transaction {
    pub async fn begin(pool: &Arc<Pool>, mode: Mode) -> Result<Self> {
        let permits = if mode == Mode::Snapshot { &pool.readers } else { &pool.writers };
        let permit = permits.clone().acquire_owned().await.expect("is never closed");
        let begin = match pool.dialect.engine {
            Engine::Postgres => postgres::begin(mode, pool.timeout / 2),
            Engine::MySql => mysql::begin(mode, pool.timeout / 2),
            Engine::Sqlite => sqlite::begin(mode),
        };
        let idle = || pool.idle.lock().expect("no holder panics");
        let kept = idle().pop();
        if let Some(mut connection) = kept {
            if pool.in_time(connection.script(&begin)).await.is_ok() {
                return Ok(Self::on(pool, connection, permit));
            }
            // Whatever ended this one while it idled has ended the others too.
            idle().clear();
        }
        let mut connection = pool.connect().await?;
        pool.in_time(connection.script(&begin)).await?;
        Ok(Self::on(pool, connection, permit))
    }

    fn on(pool: &Arc<Pool>, connection: Connection, _permit: OwnedSemaphorePermit) -> Self {
        Self {
            pool: pool.clone(),
            connection,
            patience: pool.timeout,
            reads_format_1: false,
            _permit,
        }
    }

    /// Lets statements take as long as a whole table needs. Locks are waited for no longer.
    pub async fn take_time(&mut self) -> Result<()> {
        self.patience = self.patience.max(Duration::from_hours(6));
        self.lift_server_timeout().await
    }

    async fn lift_server_timeout(&mut self) -> Result<()> {
        match self.dialect().engine {
            Engine::Postgres => self.script("SET LOCAL statement_timeout = 0").await,
            _ => Ok(()),
        }
    }

    /// The time on the database's own clock.
    pub async fn now_us(&mut self) -> Result<i64> {
        let row = self.fetch(&[(self.dialect().now(), SqlType::Time)], "", &[]).await?;
        Ok(Fields::new(row.concat()).int())
    }

    /// An error leaves it open whether the transaction committed.
    pub async fn commit(mut self) -> Result<()> {
        self.script(if self.dialect().engine == Engine::MySql { mysql::COMMIT } else { "COMMIT" })
            .await?;
        self.pool.idle.lock().expect("no holder panics").push(self.connection);
        Ok(())
    }

    pub fn dialect(&self) -> &Dialect {
        &self.pool.dialect
    }

    /// A table's name as statements need it.
    pub fn name(&self, table: &Table) -> String {
        self.dialect().table(&table.name)
    }

    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.pool.within(self.patience, self.connection.script(sql)).await
    }

    /// Gives the number of rows that it changed.
    pub async fn execute(&mut self, sql: &str, scalars: &[Datum<'_>]) -> Result<u64> {
        let parameters = Parameters { scalars, ..Parameters::default() };
        self.pool.within(self.patience, self.connection.execute(sql, parameters)).await
    }

    /// Selects `expressions`, each as its type, with `rest` being all from `FROM` on.
    pub async fn fetch(
        &mut self,
        expressions: &[(impl AsRef<str>, SqlType)],
        rest: &str,
        scalars: &[Datum<'_>],
    ) -> Result<Rows> {
        let parameters = Parameters { scalars, ..Parameters::default() };
        let mut rows = Vec::new();
        self.for_each(expressions, rest, parameters, |row| rows.push(row)).await.map(|()| rows)
    }

    async fn for_each(
        &mut self,
        expressions: &[(impl AsRef<str>, SqlType)],
        rest: &str,
        parameters: Parameters<'_>,
        each: impl FnMut(Vec<Datum<'static>>),
    ) -> Result<()> {
        let (list, types): (Vec<_>, Vec<_>) = (expressions.iter())
            .map(|(sql, sql_type)| (self.dialect().readable(sql.as_ref(), *sql_type), *sql_type))
            .unzip();
        let sql = format!("SELECT {} {rest}", list.join(", "));
        let outcome =
            self.connection.for_each((&sql, parameters), &types, self.patience, each).await;
        outcome.map_err(|error| self.pool.classify(error))
    }

    /// Like [`Transaction::select`], for any number of rows: it holds one at a time.
    pub async fn scan(
        &mut self,
        table: &Table,
        rest: &str,
        scalars: &[Datum<'_>],
        each: impl FnMut(Vec<Datum<'static>>),
    ) -> Result<()> {
        self.lift_server_timeout().await?;
        let rest = format!("FROM {} {rest}", self.name(table));
        let parameters = Parameters { scalars, ..Parameters::default() };
        self.for_each(&self.expressions(table), &rest, parameters, each).await
    }

    /// Selects all of a table's columns, with `rest` being all from `WHERE` on. The table is `t`.
    pub async fn select(
        &mut self,
        table: &Table,
        rest: &str,
        scalars: &[Datum<'_>],
    ) -> Result<Rows> {
        let rest = format!("FROM {} t {rest}", self.name(table));
        self.fetch(&self.expressions(table), &rest, scalars).await
    }

    /// Selects the rows with these keys, which lie end to end.
    pub async fn select_keys(&mut self, table: &Table, keys: &[Datum<'_>]) -> Result<Rows> {
        let mut found = Vec::new();
        for rows in self.statements(table.key(), keys) {
            let rest = format!("FROM {} WHERE {}", self.name(table), self.key_among(table, rows));
            let parameters = Parameters { columns: table.key(), rows, scalars: &[] };
            self.for_each(&self.expressions(table), &rest, parameters, |row| found.push(row))
                .await?;
        }
        Ok(found)
    }

    /// Deletes the rows with these keys, which lie end to end.
    pub async fn delete_keys(&mut self, table: &Table, keys: &[Datum<'_>]) -> Result<()> {
        for rows in self.statements(table.key(), keys) {
            let sql =
                format!("DELETE FROM {} WHERE {}", self.name(table), self.key_among(table, rows));
            let parameters = Parameters { columns: table.key(), rows, scalars: &[] };
            self.pool.within(self.patience, self.connection.execute(&sql, parameters)).await?;
        }
        Ok(())
    }

    /// Inserts rows that lie end to end, in order. `on_conflict` is [`Table::on_conflict`] or empty.
    pub async fn insert(
        &mut self,
        table: &Table,
        rows: &[Datum<'_>],
        on_conflict: &str,
    ) -> Result<()> {
        let (dialect, columns) = (&self.pool.dialect, &table.columns[..]);
        let alias = if dialect.engine == Engine::MySql { "" } else { " AS t" };
        let head = format!("INSERT INTO {}{alias} ({})", self.name(table), dialect.names(columns));
        for rows in self.statements(columns, rows) {
            let source = dialect.bulk_source(columns, rows.len() / columns.len(), false);
            let parameters = Parameters { columns, rows, scalars: &[] };
            let sql = format!("{head} {source} {on_conflict}");
            self.pool.within(self.patience, self.connection.execute(&sql, parameters)).await?;
        }
        Ok(())
    }

    /// The names of a table's columns; none if there is no such table.
    pub async fn columns_of(&mut self, table: &str) -> Result<Vec<String>> {
        let (column, rest) = self.dialect().columns_query();
        let name = self.dialect().catalog_name(table);
        let rows = self.fetch(&[(column, SqlType::Text)], &rest, &[Datum::text(&name)]).await?;
        Ok(rows.into_iter().map(|row| Fields::new(row).text()).collect())
    }

    /// Keeps other processes from changing tables until [`Transaction::commit_table_changes`].
    pub async fn lock_table_changes(&mut self) -> Result<()> {
        match self.dialect().engine {
            Engine::Postgres => {
                self.script("SELECT pg_advisory_xact_lock(8386103194289923692)").await
            }
            Engine::MySql => {
                let lock = "GET_LOCK(CONCAT('tallyfold ', CRC32(DATABASE())), @@lock_wait_timeout)";
                match self.fetch(&[(lock, SqlType::Int)], "", &[]).await?.concat()[..] {
                    [Datum::Int(1)] => Ok(()),
                    _ => Err(Error::TimedOut("another process is changing tables".into())),
                }
            }
            Engine::Sqlite => Ok(()),
        }
    }

    pub async fn commit_table_changes(mut self) -> Result<()> {
        if self.dialect().engine == Engine::MySql {
            self.script("COMMIT; DO RELEASE_LOCK(CONCAT('tallyfold ', CRC32(DATABASE())))").await?;
        }
        self.commit().await
    }

    fn expressions(&self, table: &Table) -> Vec<(String, SqlType)> {
        table.columns.iter().map(|c| (self.dialect().quote(&c.name), c.sql_type)).collect()
    }

    fn key_among(&self, table: &Table, keys: &[Datum<'_>]) -> String {
        let source = self.dialect().bulk_source(table.key(), keys.len() / table.key_len, true);
        format!("({}) IN ({source})", self.dialect().names(table.key()))
    }

    /// Splits rows that lie end to end into what one statement takes.
    pub fn statements<'r, 'd>(
        &self,
        columns: &[Column],
        rows: &'r [Datum<'d>],
    ) -> Vec<&'r [Datum<'d>]> {
        let most = self.dialect().bulk_rows(columns.len()) * columns.len();
        let (mut statements, mut start, mut bytes) = (Vec::new(), 0, 0);
        for at in (0..rows.len()).step_by(columns.len()) {
            let size: usize = rows[at..at + columns.len()].iter().map(Datum::size).sum();
            if at > start && (at - start == most || bytes + size > STATEMENT_BYTES) {
                statements.push(&rows[start..at]);
                (start, bytes) = (at, 0);
            }
            bytes += size;
        }
        statements.extend(Some(&rows[start..]).filter(|rest| !rest.is_empty()));
        statements
    }
}
