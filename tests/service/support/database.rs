//! A database of one test's own. Its cells read as the same text whatever the engine.

use std::str::FromStr;
use std::sync::Mutex;

use bigdecimal::BigDecimal;
use sqlx::{
    AssertSqlSafe, Column, Connection as _, MySqlConnection, PgConnection, Row as _,
    SqliteConnection, TypeInfo,
};
use tempfile::TempDir;
use url::Url;

use super::{block_on, scratch_folder, setting, unique_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    PgBouncer,
    Mysql,
    Mariadb,
    Sqlite,
}

impl Engine {
    pub fn is_mysql(self) -> bool {
        matches!(self, Self::Mysql | Self::Mariadb)
    }
}

/// Null is `NULL`, booleans are `0` and `1`, numbers and times have no trailing zeros, and times
/// are in UTC: `2024-03-01 09:30:00.5`.
pub type Row = Vec<String>;

pub struct Database {
    pub engine: Engine,
    pub name: String,
    /// What to give tallyfold.
    pub url: String,
    /// The tests' own way in, which no pooler is on.
    direct_url: String,
    connection: Mutex<Option<Connection>>,
    /// Through which to drop the database in the end.
    admin_url: Option<String>,
    folder: Option<TempDir>,
}

impl Database {
    pub fn new(engine: Engine) -> Self {
        match engine {
            Engine::Postgres => Self::on_server(engine, &setting("POSTGRES")),
            Engine::Mysql => Self::on_server(engine, &setting("MYSQL")),
            Engine::Mariadb => Self::on_server(engine, &setting("MARIADB")),
            Engine::PgBouncer => {
                let mut database = Self::on_server(engine, &setting("POSTGRES"));
                database.url = with_database(&setting("PGBOUNCER"), &database.name);
                database
            }
            Engine::Sqlite => {
                let folder = scratch_folder();
                let url = format!("sqlite://{}/totals.db", folder.path().display());
                let mut database = Self::existing(engine, &url);
                database.direct_url.push_str("?mode=rwc");
                database.folder = Some(folder);
                database
            }
        }
    }

    pub fn on_server(engine: Engine, admin_url: &str) -> Self {
        let name = unique_name();
        Self::existing(engine, admin_url).execute(&format!("CREATE DATABASE {name}"));
        let mut database = Self::existing(engine, &with_database(admin_url, &name));
        database.admin_url = Some(admin_url.into());
        database
    }

    /// A connection to a database that stays when this is dropped.
    pub fn existing(engine: Engine, url: &str) -> Self {
        Self {
            engine,
            name: Url::parse(url).unwrap().path().trim_start_matches('/').into(),
            url: url.into(),
            direct_url: url.into(),
            connection: Mutex::default(),
            admin_url: None,
            folder: None,
        }
    }

    /// A connection of its own, whose locks end when it is dropped.
    pub fn another_session(&self) -> Self {
        Self::existing(self.engine, &self.direct_url)
    }

    /// Runs one or more statements. Names are quoted with `"` on every engine.
    pub fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<Row>> {
        let mut kept = self.connection.lock().unwrap();
        let mut connection = kept.take().map_or_else(|| Connection::open(&self.direct_url), Ok)?;
        // After an error the connection is dropped: it may be broken, or inside a transaction.
        let rows = connection.rows(sql)?;
        *kept = Some(connection);
        Ok(rows)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Row> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql:.2000}"),
        }
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.rows(sql);
    }

    /// The one cell that `sql` gives.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let rows = self.rows(sql);
        assert!(rows.len() == 1 && rows[0].len() == 1, "{sql} gave {rows:?}");
        rows[0][0].clone()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.value(sql).parse().unwrap()
    }

    pub fn tables(&self) -> Vec<String> {
        let sql = match self.engine {
            Engine::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table'",
            Engine::Mysql | Engine::Mariadb => "SHOW TABLES",
            _ => "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
        };
        self.rows(sql).concat()
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.try_rows(&format!("SELECT count(*) FROM \"{table}\"")).is_ok()
    }

    pub fn url_as(&self, user: &str, password: &str) -> String {
        let mut url = Url::parse(&self.url).unwrap();
        url.set_username(user).unwrap();
        url.set_password(Some(password)).unwrap();
        url.into()
    }

    /// Makes a user of the database's name, who may log in and no more, and gives its URL.
    pub fn create_user(&self) -> String {
        let clause = if self.engine.is_mysql() { "IDENTIFIED BY" } else { "PASSWORD" };
        self.execute(&format!("CREATE USER {} {clause} 'secret'", self.name));
        self.url_as(&self.name, "secret")
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(url) = &self.admin_url {
            let admin = Self::existing(self.engine, url);
            let force = if self.engine.is_mysql() { "" } else { "WITH (FORCE)" };
            // The test may have left the server dead.
            let _ = admin.try_rows(&format!("DROP DATABASE {} {force}", self.name));
            let _ = admin.try_rows(&format!("DROP USER IF EXISTS {}", self.name));
        }
    }
}

fn with_database(url: &str, name: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_path(name);
    url.into()
}

enum Connection {
    Postgres(PgConnection),
    Mysql(MySqlConnection),
    Sqlite(SqliteConnection),
}

impl Connection {
    fn open(url: &str) -> sqlx::Result<Self> {
        Ok(match url.split_once(':').unwrap().0 {
            "sqlite" => Self::Sqlite(block_on(SqliteConnection::connect(url))?),
            "mysql" => {
                let mut connection = Self::Mysql(block_on(MySqlConnection::connect(url))?);
                connection.rows("SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')")?;
                connection
            }
            _ => Self::Postgres(block_on(PgConnection::connect(url))?),
        })
    }

    fn rows(&mut self, sql: &str) -> sqlx::Result<Vec<Row>> {
        // Unprepared statements give every cell as text.
        macro_rules! fetch {
            ($connection:expr) => {
                block_on(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all($connection))?
                    .iter()
                    .map(|row| {
                        let cells = row.columns().iter().map(|column| {
                            let text: Option<String> = row.try_get_unchecked(column.ordinal())?;
                            let kind = column.type_info().name();
                            Ok(text.map_or("NULL".into(), |text| plain(kind, text)))
                        });
                        cells.collect()
                    })
                    .collect()
            };
        }
        match self {
            Self::Postgres(connection) => fetch!(connection),
            Self::Mysql(connection) => fetch!(connection),
            Self::Sqlite(connection) => fetch!(connection),
        }
    }
}

fn plain(kind: &str, text: String) -> String {
    let starts_with_digit = text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
    if kind == "BOOL" {
        u8::from(text == "t").to_string()
    } else if !starts_with_digit || text.bytes().all(|byte| byte.is_ascii_digit()) {
        text
    } else if let Ok(number) = BigDecimal::from_str(&text) {
        number.normalized().to_plain_string()
    } else if text.contains(':')
        && let Ok(time) = text.parse::<jiff::civil::DateTime>()
    {
        time.to_string().replace('T', " ")
    } else {
        text
    }
}
