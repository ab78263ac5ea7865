//! Connections, and the few that are kept open.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::error::BoxDynError;
use sqlx::{
    Arguments, AssertSqlSafe, Connection as _, Database, Encode, MySql, MySqlConnection,
    PgConnection, Sqlite, SqliteConnection, Type,
};

use super::connector::Connector;
use super::datum::{date_text, time_text};
use super::turns::Turns;
use super::{Column, Datum, Dialect, Engine, P, SqlType, mysql, postgres, sqlite};
use crate::config::DatabaseSettings;
use crate::core::problem::Problem;
use crate::services::store::{Error, Result};

pub struct Pool {
    pub dialect: Dialect,
    pub(super) timeout: Duration,
    pub(super) turns: Turns,
    pub(super) idle: Mutex<Vec<Connection>>,
    /// The most that the server takes in one statement, as of the last connection.
    pub(super) packet_bytes: AtomicUsize,
    connector: Connector,
}

pub(super) enum Connection {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

/// A statement's parameters: first the `rows` of a bulk source, end to end, then the `scalars`.
#[derive(Clone, Copy, Default)]
pub(super) struct Parameters<'a> {
    pub columns: &'a [Column],
    pub rows: &'a [Datum<'a>],
    pub scalars: &'a [Datum<'a>],
}

impl Pool {
    /// Connects only when first used. `may_create` lets it create a SQLite file.
    pub fn new(settings: &DatabaseSettings, may_create: bool) -> Result<Self> {
        let connector = Connector::new(settings, may_create)?;
        let engine = connector.engine;
        Ok(Self {
            dialect: Dialect { engine, schema: settings.schema.clone() },
            timeout: settings.timeout,
            turns: Turns::new(engine),
            packet_bytes: AtomicUsize::new(usize::MAX),
            idle: Mutex::default(),
            connector,
        })
    }

    pub async fn close(&self) {
        let idle = std::mem::take(&mut *self.idle.lock().expect("no holder panics"));
        for connection in idle {
            // One that fails to say goodbye is closed all the same.
            let _ = match connection {
                Connection::Postgres(connection) => connection.close().await,
                Connection::MySql(connection) => connection.close().await,
                Connection::Sqlite(connection) => connection.close().await,
            };
        }
    }

    pub(super) async fn connect(&self) -> Result<Connection> {
        let connect = async {
            let mut connection = self.connector.connect().await?;
            if let Connection::MySql(connection) = &mut connection {
                self.packet_bytes.store(mysql::packet_bytes(connection).await?, Ordering::Relaxed);
            }
            Ok(connection)
        };
        within(self.timeout, connect).await.map_err(|error| {
            let is_server = self.dialect.engine != Engine::Sqlite;
            let refusal = error.as_database_error().filter(|_| is_server);
            let refusal = refusal.map(|it| self.connector.settings.redact(it.message()));
            match self.classify(error) {
                Error::Unavailable(cause) | Error::TimedOut(cause) | Error::Locked(cause) => {
                    Error::Unavailable(refusal.unwrap_or(cause))
                }
                Error::Denied(cause) | Error::Failed(Problem { message: cause, .. })
                    if is_server =>
                {
                    Error::Denied(refusal.unwrap_or(cause))
                }
                other => other,
            }
        })
    }

    pub(super) async fn within<T>(
        &self,
        timeout: Duration,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        within(timeout, call).await.map_err(|error| self.classify(error))
    }

    pub(super) fn classify(&self, error: sqlx::Error) -> Error {
        match (&error, self.dialect.engine) {
            (sqlx::Error::PoolTimedOut, _) => {
                Error::TimedOut(format!("no reply in {:?}", self.timeout))
            }
            (sqlx::Error::Database(error), Engine::Postgres) => postgres::classify(&**error),
            (sqlx::Error::Database(error), Engine::MySql) => mysql::classify(&**error),
            (sqlx::Error::Database(error), Engine::Sqlite) => sqlite::classify(&**error),
            (sqlx::Error::Io(cause), _) => Error::Unavailable(cause.to_string()),
            (sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::WorkerCrashed, _) => {
                Error::Unavailable(error.to_string())
            }
            _ => Error::statement(error),
        }
    }
}

/// Runs `$body` on whichever database it is, with `$query` bound and `$read` reading its columns.
macro_rules! with_query {
    ($self:ident, $sql:ident, $parameters:ident, |$query:ident, $connection:ident, $read:pat_param| $body:expr) => {
        match $self {
            Self::Postgres($connection) => {
                let (sql, arguments) =
                    postgres::bind($sql, $parameters).map_err(sqlx::Error::Encode)?;
                let $query = sqlx::query_with(AssertSqlSafe(sql), arguments).persistent(false);
                let $read = postgres::read;
                $body
            }
            Self::MySql($connection) => {
                let arguments = bind::<MySql>($parameters).map_err(sqlx::Error::Encode)?;
                let $query = sqlx::query_with(AssertSqlSafe($sql.replace(P, "?")), arguments);
                let $read = mysql::read;
                $body
            }
            Self::Sqlite($connection) => {
                let arguments = bind::<Sqlite>($parameters).map_err(sqlx::Error::Encode)?;
                let $query = sqlx::query_with(AssertSqlSafe($sql.replace(P, "?")), arguments);
                let $read = sqlite::read;
                $body
            }
        }
    };
}

impl Connection {
    /// Runs statements that have no parameters.
    pub async fn script(&mut self, sql: &str) -> sqlx::Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        match self {
            Self::Postgres(connection) => script.execute(connection).await.map(drop),
            Self::MySql(connection) => script.execute(connection).await.map(drop),
            Self::Sqlite(connection) => script.execute(connection).await.map(drop),
        }
    }

    pub async fn execute(&mut self, sql: &str, parameters: Parameters<'_>) -> sqlx::Result<u64> {
        with_query!(self, sql, parameters, |query, connection, _| {
            Ok(query.execute(connection).await?.rows_affected())
        })
    }

    /// Hands on rows as they come. `timeout` is for each of them, however many there are.
    pub async fn for_each(
        &mut self,
        (sql, parameters): (&str, Parameters<'_>),
        types: &[SqlType],
        timeout: Duration,
        mut each: impl FnMut(Vec<Datum<'static>>),
    ) -> sqlx::Result<()> {
        with_query!(self, sql, parameters, |query, connection, read| {
            let mut rows = query.fetch(connection);
            while let Some(row) = within(timeout, rows.try_next()).await? {
                let datums = (0..).zip(types).map(|(at, sql_type)| read(&row, at, *sql_type));
                each(datums.collect::<sqlx::Result<_>>()?);
            }
            Ok(())
        })
    }
}

/// sqlx sets no keepalive, so only a deadline ends the wait on a connection that went silent.
async fn within<T>(
    timeout: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    tokio::time::timeout(timeout, call).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
}

/// Binds each value by itself, as MySQL and SQLite need.
fn bind<DB: Database>(parameters: Parameters<'_>) -> std::result::Result<DB::Arguments, BoxDynError>
where
    for<'q> i64: Encode<'q, DB> + Type<DB>,
    for<'q> Option<i64>: Encode<'q, DB>,
    for<'q> f64: Encode<'q, DB> + Type<DB>,
    for<'q> String: Encode<'q, DB> + Type<DB>,
    for<'q> &'q str: Encode<'q, DB> + Type<DB>,
    for<'q> &'q [u8]: Encode<'q, DB> + Type<DB>,
{
    let mut arguments = DB::Arguments::default();
    arguments.reserve(parameters.rows.len() + parameters.scalars.len(), 0);
    for datum in parameters.rows.iter().chain(parameters.scalars) {
        match datum {
            Datum::Null => arguments.add(None::<i64>),
            Datum::Bool(flag) => arguments.add(i64::from(*flag)),
            Datum::Int(number) => arguments.add(*number),
            Datum::Float(number) => arguments.add(*number),
            Datum::Number(digits) => arguments.add(digits.as_str()),
            Datum::Time(micros) => arguments.add(time_text(*micros)),
            Datum::Date(micros) => arguments.add(date_text(*micros)),
            Datum::Text(text) => arguments.add(&**text),
            Datum::Bytes(bytes) => arguments.add(&**bytes),
        }?;
    }
    Ok(arguments)
}
