//! A transaction. Dropping it closes its connection, which rolls it back: after an error nobody
//! knows what state that connection is in.

use std::sync::Arc;
use std::time::Duration;

use super::connection::{Connection, Parameters};
use super::turns::{PROMPT_TURNS, Turn};
use super::{Datum, Dialect, Engine, Fields, Pool, SqlType, Table, mysql, postgres, sqlite};
use crate::services::store::Result;

const QUICK_LOCK_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A write that waits only briefly for a lock, since other rollups wait for its turn.
    QuickWrite,
    /// One that has done so in vain.
    BlockedWrite,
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
            Self::QuickWrite | Self::BlockedWrite | Self::Write => 5,
            Self::SlowWrite => 60,
            Self::Snapshot => 600,
        })
    }
}

pub struct Transaction {
    pub(super) pool: Arc<Pool>,
    connection: Connection,
    /// How long one statement may take.
    timeout: Duration,
    /// The books that it has looked at lack the columns of format 2.
    pub reads_format_1: bool,
    turn: Turn,
}

pub(super) type Row = Vec<Datum<'static>>;

impl Transaction {
    pub async fn begin(pool: &Arc<Pool>, access: Access) -> Result<Self> {
        let turn = pool.turns.wait_for(access).await;
        let most = if access == Access::QuickWrite { QUICK_LOCK_WAIT } else { Duration::MAX };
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

    pub(super) async fn lift_server_timeout(&mut self) -> Result<()> {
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

    pub async fn roll_back(mut self) -> Result<()> {
        // An empty transaction takes its place, so that the connection is put back as usual.
        self.script("ROLLBACK; BEGIN").await?;
        self.commit().await
    }

    pub fn dialect(&self) -> &Dialect {
        &self.pool.dialect
    }

    /// A table's name as statements need it.
    pub fn name(&self, table: &Table) -> String {
        self.dialect().table(&table.name)
    }

    pub async fn script(&mut self, sql: &str) -> Result<()> {
        self.turn.run(self.pool.within(self.timeout, self.connection.script(sql))).await
    }

    /// Gives the number of rows that it changed.
    pub async fn execute(&mut self, sql: &str, scalars: &[Datum<'_>]) -> Result<u64> {
        self.execute_with(sql, Parameters { scalars, ..Parameters::default() }).await
    }

    pub(super) async fn execute_with(
        &mut self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<u64> {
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

    pub(super) async fn stream(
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
}
