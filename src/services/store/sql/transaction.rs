//! A transaction. Dropping it closes its connection, which rolls it back: after an error nobody
//! knows what state that connection is in.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::connection::{Connection, Parameters};
use super::turns::{PROMPT_TURNS, Turn};
use super::{
    Column, Datum, Dialect, Engine, Fields, Page, PageSize, Pool, SqlType, Table, mysql, postgres,
    sqlite,
};
use crate::services::store::{Error, Result};

/// A statement takes further rows only up to this size.
pub const STATEMENT_BYTES: usize = 2 << 20;
/// For a statement's own text, and what the protocol adds.
const PACKET_OVERHEAD_BYTES: usize = 16 << 10;
const FLUSH_LOCK_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A write that waits only briefly for a lock, since other rollups wait for its turn.
    Flush,
    /// One that has done so in vain.
    BlockedFlush,
    Write,
    /// A write that may have to read from Kafka while it holds its locks.
    SlowWrite,
    /// Reads one state of the database.
    Snapshot,
}

impl Access {
    /// How long the client may be silent before the database evicts it and frees its locks.
    pub(super) fn idle_limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Flush | Self::BlockedFlush | Self::Write => 5,
            Self::SlowWrite => 60,
            Self::Snapshot => 600,
        })
    }
}

pub struct Transaction {
    pool: Arc<Pool>,
    connection: Connection,
    /// How long one statement may take.
    timeout: Duration,
    /// The books that it has looked at lack the columns of format 2.
    pub reads_format_1: bool,
    turn: Turn,
}

type Row = Vec<Datum<'static>>;

impl Transaction {
    pub async fn begin(pool: &Arc<Pool>, access: Access) -> Result<Self> {
        let turn = pool.turns.wait_for(access).await;
        let most = if access == Access::Flush { FLUSH_LOCK_WAIT } else { Duration::MAX };
        let lock_wait = most.min(pool.timeout / 2);
        let begin = match pool.dialect.engine {
            Engine::Postgres => postgres::begin(access, lock_wait, pool.timeout),
            Engine::MySql => mysql::begin(access, lock_wait),
            Engine::Sqlite => sqlite::begin(access),
        };
        let idle = || pool.idle.lock().expect("no holder panics");
        let kept = idle().pop();
        if let Some(mut connection) = kept {
            if pool.within(pool.timeout, connection.script(&begin)).await.is_ok() {
                return Ok(Self::on(pool, connection, turn));
            }
            // Whatever ended this one while it idled has ended the others too.
            idle().clear();
        }
        let mut connection = pool.connect().await?;
        pool.within(pool.timeout, connection.script(&begin)).await?;
        Ok(Self::on(pool, connection, turn))
    }

    fn on(pool: &Arc<Pool>, connection: Connection, turn: Turn) -> Self {
        Self { pool: pool.clone(), connection, timeout: pool.timeout, reads_format_1: false, turn }
    }

    /// Lets statements take as long as a whole table needs. Locks are waited for no longer.
    pub async fn take_time(&mut self) -> Result<()> {
        self.timeout = self.timeout.max(Duration::from_hours(6));
        self.lift_server_timeout().await
    }

    async fn lift_server_timeout(&mut self) -> Result<()> {
        self.set_in_postgres("statement_timeout = 0").await
    }

    async fn set_in_postgres(&mut self, setting: &str) -> Result<()> {
        match self.dialect().engine {
            Engine::Postgres => self.script(&format!("SET LOCAL {setting}")).await,
            _ => Ok(()),
        }
    }

    /// The time on the database's own clock.
    pub async fn now_us(&mut self) -> Result<i64> {
        self.fetch_one(&[(self.dialect().now(), SqlType::Time)], "", &[]).await?.int()
    }

    /// An error leaves it open whether the transaction committed.
    pub async fn commit(mut self) -> Result<()> {
        self.script(if self.dialect().engine == Engine::MySql { mysql::COMMIT } else { "COMMIT" })
            .await?;
        let mut idle = self.pool.idle.lock().expect("no holder panics");
        idle.push(self.connection);
        idle.truncate(2 * PROMPT_TURNS);
        Ok(())
    }

    pub fn dialect(&self) -> &Dialect {
        &self.pool.dialect
    }

    /// A table's name as statements need it.
    pub fn name(&self, table: &Table) -> String {
        self.dialect().table(&table.name)
    }

    pub(super) fn pool(&self) -> Arc<Pool> {
        self.pool.clone()
    }

    /// The largest row that the server takes.
    pub fn max_row_bytes(&self) -> usize {
        self.pool.packet_bytes.load(Ordering::Relaxed).saturating_sub(PACKET_OVERHEAD_BYTES)
    }

    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.turn.run(self.pool.within(self.timeout, self.connection.script(sql))).await
    }

    /// Gives the number of rows that it changed.
    pub async fn execute(&mut self, sql: &str, scalars: &[Datum<'_>]) -> Result<u64> {
        self.execute_with(sql, Parameters { scalars, ..Parameters::default() }).await
    }

    async fn execute_with(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<u64> {
        self.turn
            .run(self.pool.within(self.timeout, self.connection.execute(sql, parameters)))
            .await
    }

    /// Selects `expressions`, each as its type, with `rest` being all from `FROM` on.
    pub async fn fetch(
        &mut self,
        expressions: &[(impl AsRef<str>, SqlType)],
        rest: &str,
        scalars: &[Datum<'_>],
    ) -> Result<Vec<Row>> {
        let (parameters, mut rows) = (Parameters { scalars, ..Parameters::default() }, Vec::new());
        self.stream(expressions, rest, parameters, |row| rows.push(row)).await.map(|()| rows)
    }

    /// Like [`Transaction::fetch`], for a statement that gives one row.
    pub async fn fetch_one(
        &mut self,
        expressions: &[(impl AsRef<str>, SqlType)],
        rest: &str,
        scalars: &[Datum<'_>],
    ) -> Result<Fields> {
        Ok(Fields::new(self.fetch(expressions, rest, scalars).await?.concat()))
    }

    /// Like [`Transaction::fetch`], for any number of rows: it holds one at a time.
    pub async fn for_each(
        &mut self,
        expressions: &[(impl AsRef<str>, SqlType)],
        rest: &str,
        scalars: &[Datum<'_>],
        mut each: impl FnMut(Fields) -> Result<()>,
    ) -> Result<()> {
        let (parameters, mut outcome) = (Parameters { scalars, ..Parameters::default() }, Ok(()));
        let each = |row| outcome = outcome.clone().and_then(|()| each(Fields::new(row)));
        self.stream(expressions, rest, parameters, each).await.and(outcome)
    }

    async fn stream(
        &mut self,
        expressions: &[(impl AsRef<str>, SqlType)],
        rest: &str,
        parameters: Parameters<'_>,
        each: impl FnMut(Row),
    ) -> Result<()> {
        let (list, types): (Vec<_>, Vec<_>) = (expressions.iter())
            .map(|(sql, sql_type)| (self.dialect().readable(sql.as_ref(), *sql_type), *sql_type))
            .unzip();
        let sql = format!("SELECT {} {rest}", list.join(", "));
        let rows = self.connection.for_each((&sql, parameters), &types, self.timeout, each);
        self.turn.run(rows).await.map_err(|error| self.pool.classify(error))
    }

    /// Hands on whole rows of a table, one at a time, with `rest` being all from `WHERE` on.
    pub async fn scan(
        &mut self,
        table: &Table,
        rest: &str,
        scalars: &[Datum<'_>],
        each: impl FnMut(Row),
    ) -> Result<()> {
        self.lift_server_timeout().await?;
        self.select(table, rest, Parameters { scalars, ..Parameters::default() }, each).await
    }

    /// Like [`Transaction::scan`], for the first rows. The table is `t`.
    pub async fn page(
        &mut self,
        table: &Table,
        rest: &str,
        scalars: &[Datum<'_>],
        size: &mut PageSize,
    ) -> Result<Page> {
        let (rest, mut page) = (format!("{rest} LIMIT {}", size.rows()), Page::default());
        self.select(table, &rest, Parameters { scalars, ..Parameters::default() }, |row| {
            page.push(row)
        })
        .await?;
        if !page.rows.is_empty() {
            size.follow(&page);
        }
        Ok(page)
    }

    /// The rows with these keys, which lie end to end.
    pub async fn page_of_keys(
        &mut self,
        table: &Table,
        keys: &[Datum<'_>],
        size: &mut PageSize,
    ) -> Result<Page> {
        let mut page = Page::default();
        self.select_keys(table, keys, |row| page.push(row)).await?;
        size.follow(&page);
        Ok(page)
    }

    /// Like [`Transaction::page_of_keys`], for any number of rows.
    pub async fn select_keys(
        &mut self,
        table: &Table,
        keys: &[Datum<'_>],
        mut each: impl FnMut(Row),
    ) -> Result<()> {
        for rows in self.statements(table.key(), keys) {
            let rest = format!("WHERE {}", self.key_among(table, rows));
            self.select(
                table,
                &rest,
                Parameters { columns: table.key(), rows, scalars: &[] },
                &mut each,
            )
            .await?;
        }
        Ok(())
    }

    async fn select(
        &mut self,
        table: &Table,
        rest: &str,
        parameters: Parameters<'_>,
        each: impl FnMut(Row),
    ) -> Result<()> {
        let rest = format!("FROM {} t {rest}", self.name(table));
        self.stream(&self.expressions(table), &rest, parameters, each).await
    }

    /// Deletes the rows with these keys, which lie end to end.
    pub async fn delete_keys(&mut self, table: &Table, keys: &[Datum<'_>]) -> Result<()> {
        for rows in self.statements(table.key(), keys) {
            let sql =
                format!("DELETE FROM {} WHERE {}", self.name(table), self.key_among(table, rows));
            self.execute_with(&sql, Parameters { columns: table.key(), rows, scalars: &[] })
                .await?;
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
        let (columns, most) = (&table.columns[..], self.max_row_bytes());
        let alias = if self.dialect().engine == Engine::MySql { "" } else { " AS t" };
        let head =
            format!("INSERT INTO {}{alias} ({})", self.name(table), self.dialect().names(columns));
        for rows in self.statements(columns, rows) {
            if rows[..columns.len()].iter().map(Datum::size).sum::<usize>() > most {
                return Err(Error::Unstorable("it is larger than `max_allowed_packet`".into()));
            }
            let source = self.dialect().bulk_source(columns, rows.len() / columns.len(), false);
            let sql = format!("{head} {source} {on_conflict}");
            match self.execute_with(&sql, Parameters { columns, rows, scalars: &[] }).await {
                Err(Error::NotNull(cause)) if is_null_blamed(&cause, columns, rows) => {
                    return Err(Error::Unstorable(cause));
                }
                outcome => _ = outcome?,
            }
        }
        Ok(())
    }

    /// Keeps the planner to a table's primary key. With stale statistics PostgreSQL would sort a
    /// whole bucket for each page.
    pub async fn forbid_sorting(&mut self) -> Result<()> {
        self.set_in_postgres("enable_sort = off").await
    }

    /// The names of a table's columns; none if there is no such table.
    pub async fn columns_of(&mut self, table: &str) -> Result<Vec<String>> {
        let (column, rest) = self.dialect().columns_query();
        let name = self.dialect().catalog_name(table);
        let rows = self.fetch(&[(column, SqlType::Text)], &rest, &[Datum::text(&name)]).await?;
        rows.into_iter().map(|row| Fields::new(row).text()).collect()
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
            if at > start
                && (at - start == most || bytes + size > STATEMENT_BYTES.min(self.max_row_bytes()))
            {
                statements.push(&rows[start..at]);
                (start, bytes) = (at, 0);
            }
            bytes += size;
        }
        statements.extend(Some(&rows[start..]).filter(|rest| !rest.is_empty()));
        statements
    }
}

/// Whether the rows offer a null in a column that the refusal names. Else a column of the user's
/// own is at fault, and would be with any row.
fn is_null_blamed(refusal: &str, columns: &[Column], rows: &[Datum<'_>]) -> bool {
    let mut offered = rows.iter().zip(columns.iter().cycle());
    offered.any(|(datum, column)| *datum == Datum::Null && refusal.contains(&column.name))
}
