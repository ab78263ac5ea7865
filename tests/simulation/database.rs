//! A SQLite file, as the product uses it and as people look at it, edit it and restore it.

use std::path::PathBuf;
use std::time::Duration;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Row, SqliteConnection};
use tallyfold::config::{DatabaseSettings, Secret};
use tallyfold::services::store::Store;
use tempfile::TempDir;

use crate::oracle::Rows;

pub struct Database {
    pub store: Store,
    by_hand: SqliteConnection,
    folder: TempDir,
    /// Files are numbered: this is the one in use, and the next holds a backup, if any.
    file: u32,
}

async fn open(path: PathBuf) -> (Store, SqliteConnection) {
    let (url, timeout) =
        (Secret::new(format!("sqlite://{}", path.display())), Duration::from_secs(60));
    let store = Store::open(&DatabaseSettings { url, schema: None, manage_tables: true, timeout });
    let by_hand = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .pragma("synchronous", "off");
    (store.unwrap(), by_hand.connect().await.unwrap())
}

impl Database {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (store, by_hand) = open(folder.path().join("0")).await;
        Self { store, by_hand, folder, file: 0 }
    }

    fn backup(&self) -> PathBuf {
        self.folder.path().join((self.file + 1).to_string())
    }

    pub async fn back_up(&mut self) {
        let _ = std::fs::remove_file(self.backup());
        self.execute(&format!("VACUUM INTO '{}'", self.backup().display())).await;
    }

    pub async fn restore(&mut self) {
        if self.backup().exists() {
            (self.store, self.by_hand) = open(self.backup()).await;
            self.file += 1;
        }
    }

    pub async fn execute(&mut self, sql: &str) -> u64 {
        let done = sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(&mut self.by_hand).await;
        done.unwrap().rows_affected()
    }

    /// By the first expression.
    pub async fn rows(&mut self, expressions: &[&str], from: &str) -> Rows {
        let texts = expressions.iter().map(|it| format!("coalesce(CAST({it} AS TEXT), 'null')"));
        let sql = format!("SELECT {} FROM {from}", Vec::from_iter(texts).join(", "));
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.by_hand).await.unwrap();
        rows.iter()
            .map(|row| (row.get(0), (1..row.len()).map(|at| row.get(at)).collect()))
            .collect()
    }

    /// The rows of `per_minute`, with these measures.
    pub async fn minutes(&mut self, measures: &[&str]) -> Rows {
        self.rows(
            &[&["(unixepoch(bucket) / 60) || ' ' || banner"], measures].concat(),
            "per_minute",
        )
        .await
    }
}
