//! Opens connections to the database that the URL names.

use std::sync::Mutex;

use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::authority::{Authorities, parameter, request_mysql_tls, request_postgres_tls};
use super::connection::Connection;
use super::{Engine, mysql, postgres, sqlite};
use crate::config::DatabaseSettings;
use crate::core::problem::Problem;
use crate::services::store::{Error, Result};

pub struct Connector {
    pub(super) engine: Engine,
    pub settings: DatabaseSettings,
    /// They change when the server turns out to have another of the trusted authorities.
    options: Mutex<Options>,
}

#[derive(Clone)]
enum Options {
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
    Sqlite(SqliteConnectOptions),
}

impl Connector {
    /// `may_create` lets it create a SQLite file.
    pub fn new(settings: &DatabaseSettings, may_create: bool) -> Result<Self> {
        let url = settings.url.expose();
        let (engine, options) = match url.split(':').next() {
            Some("sqlite") => {
                let options = sqlite::options(url, may_create, settings.timeout / 2);
                (Engine::Sqlite, options.map(Options::Sqlite))
            }
            Some("mysql" | "mariadb") => (Engine::MySql, mysql::options(url).map(Options::MySql)),
            _ => (Engine::Postgres, postgres::options(url).map(Options::Postgres)),
        };
        // The library's own message can quote a part of the URL.
        let options = options.map_err(|_| {
            Error::Refused(
                Problem::new("`database.url` is not a valid URL or has an invalid parameter")
                    .help("percent-encode characters such as @ / # ? in the password"),
            )
        })?;
        Ok(Self { engine, settings: settings.clone(), options: Mutex::new(options) })
    }

    pub async fn connect(&self) -> sqlx::Result<Connection> {
        let options = self.options.lock().expect("no holder panics").clone();
        let outcome = options.connect().await;
        if let Err(sqlx::Error::Tls(_)) = outcome
            && let Some(authority) = self.find_authority(&options).await
        {
            let options = options.trusting(authority);
            *self.options.lock().expect("no holder panics") = options.clone();
            return options.connect().await;
        }
        outcome
    }

    async fn find_authority(&self, options: &Options) -> Option<Vec<u8>> {
        let authorities = options.authorities(self.settings.url.expose())?;
        let timeout = self.settings.timeout;
        let found = tokio::task::spawn_blocking(move || authorities.find(timeout)).await.ok()?;
        found
            .inspect_err(|error| {
                tracing::warn!("the database's certificate can't be verified: {error}")
            })
            .ok()?
    }
}

impl Options {
    async fn connect(&self) -> sqlx::Result<Connection> {
        match self {
            Self::Postgres(options) => options.connect().await.map(Connection::Postgres),
            Self::MySql(options) => options.connect().await.map(Connection::MySql),
            Self::Sqlite(options) => options.connect().await.map(Connection::Sqlite),
        }
    }

    /// sqlx has no getters for some of these, so they are read by its names for them.
    fn authorities(&self, url: &str) -> Option<Authorities> {
        let or_variable =
            |names: &[&str], name| parameter(url, names).or_else(|| std::env::var(name).ok());
        match self {
            Self::Postgres(options) => Some(Authorities {
                bundle: or_variable(&["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT")?,
                host: or_variable(&["hostaddr"], "PGHOSTADDR").unwrap_or(options.get_host().into()),
                port: options.get_port(),
                server_name: options.get_host().into(),
                request_tls: request_postgres_tls,
            }),
            Self::MySql(options) => Some(Authorities {
                bundle: parameter(url, &["sslca", "ssl-ca"])?,
                host: options.get_host().into(),
                port: options.get_port(),
                server_name: parameter(url, &["tls-sni-servername"])
                    .unwrap_or(options.get_host().into()),
                request_tls: request_mysql_tls,
            }),
            Self::Sqlite(_) => None,
        }
    }

    fn trusting(self, authority: Vec<u8>) -> Self {
        match self {
            Self::Postgres(options) => Self::Postgres(options.ssl_root_cert_from_pem(authority)),
            Self::MySql(options) => Self::MySql(options.ssl_ca_from_pem(authority)),
            Self::Sqlite(_) => self,
        }
    }
}
