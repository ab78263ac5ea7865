//! Changing tables: one process at a time, and without making users' reads wait.

use std::time::Duration;

use super::connection::Parameters;
use super::{Datum, Engine, Fields, P, SqlType, Table, Transaction};
use crate::services::store::{Error, Result};

/// Reads queue behind a change that waits for its lock, so it waits only this long.
const LOCK_WAIT: Duration = Duration::from_millis(500);
const MYSQL_LOCK: &str = "CONCAT('tallyfold ', CRC32(DATABASE()))";

impl Transaction {
    /// Keeps other processes from changing tables until [`Transaction::commit_table_changes`].
    pub async fn lock_table_changes(&mut self) -> Result<()> {
        match self.dialect().engine {
            Engine::Postgres => {
                self.script("SELECT pg_advisory_xact_lock(8386103194289923692)").await
            }
            Engine::MySql => {
                let lock = format!("GET_LOCK({MYSQL_LOCK}, @@lock_wait_timeout)");
                match self.fetch_one(&[(lock, SqlType::Int)], "", &[]).await?.maybe_int()? {
                    Some(1) => Ok(()),
                    _ => Err(Error::Locked("another process is changing tables".into())),
                }
            }
            Engine::Sqlite => Ok(()),
        }
    }

    pub async fn commit_table_changes(mut self) -> Result<()> {
        if self.dialect().engine == Engine::MySql {
            self.script(&format!("COMMIT; DO RELEASE_LOCK({MYSQL_LOCK})")).await?;
        }
        self.commit().await
    }

    /// Fails with [`Error::Locked`] while somebody else uses the table.
    pub async fn change_table(&mut self, statement: &str) -> Result<()> {
        match self.dialect().engine {
            Engine::Postgres => {
                self.script(&format!("SET LOCAL lock_timeout = {}", LOCK_WAIT.as_millis())).await?;
                self.script(statement).await
            }
            Engine::MySql => self.change_mysql_table(statement).await,
            Engine::Sqlite => self.script(statement).await,
        }
    }

    /// MySQL's own limit can't be under a second, so a second connection ends the wait.
    async fn change_mysql_table(&mut self, statement: &str) -> Result<()> {
        self.script("SET SESSION lock_wait_timeout = 1").await?;
        let id = [("CAST(CONNECTION_ID() AS SIGNED)", SqlType::Int)];
        let (id, pool) = (self.fetch_one(&id, "", &[]).await?.int()?, self.pool.clone());
        let mut was_ended = false;
        let watch = async {
            tokio::time::sleep(LOCK_WAIT / 2).await;
            let Ok(mut watcher) = pool.connect().await else { return };
            let waits = format!(
                "SELECT 1 FROM information_schema.processlist \
                 WHERE id = {id} AND state = 'Waiting for table metadata lock'"
            );
            let mut looks = 0;
            while looks < 2 {
                let mut is_waiting = false;
                let look = (&*waits, Parameters::default());
                let _ = watcher.for_each(look, &[], pool.timeout, |_| is_waiting = true).await;
                looks = if is_waiting { looks + 1 } else { 0 };
                tokio::time::sleep(LOCK_WAIT / 4).await;
            }
            was_ended = true;
            // If it fails, the server's own limit is left.
            let _ = watcher.script(&format!("KILL QUERY {id}")).await;
        };
        let outcome = tokio::select! {
            outcome = self.script(statement) => outcome,
            never = async { watch.await; std::future::pending().await } => never,
        };
        if was_ended { Err(Error::Locked("the table is in use".into())) } else { outcome }
    }

    /// The statements that give a table, which has the `found` columns, the `new` ones of `table`.
    /// New columns of the key are 0 in the rows that it has.
    pub async fn add_columns(
        &mut self,
        table: &Table,
        found: &[String],
        new: &[&str],
    ) -> Result<Vec<String>> {
        let (dialect, name) = (&self.dialect().clone(), self.name(table));
        let new_key =
            Vec::from_iter(table.key().iter().map(|it| &*it.name).filter(|it| new.contains(it)));
        let columns = table.columns.iter().filter(|column| new.contains(&&*column.name));
        let mut changes = Vec::from_iter(columns.map(|column| {
            let default = if new_key.contains(&&*column.name) { " NOT NULL DEFAULT 0" } else { "" };
            format!("ADD COLUMN {}{default}", column.definition(dialect))
        }));
        match (dialect.engine, new_key.is_empty()) {
            (Engine::Sqlite, true) => {
                return Ok(changes.iter().map(|it| format!("ALTER TABLE {name} {it}")).collect());
            }
            (Engine::Sqlite, false) => return self.copy_statements(table, found, &new_key).await,
            (_, true) => {}
            (Engine::MySql, false) => changes.push("DROP PRIMARY KEY".into()),
            (Engine::Postgres, false) => {
                let rest = format!(
                    "FROM pg_constraint WHERE conrelid = to_regclass({P}) AND contype = 'p'"
                );
                let column = [("CAST(conname AS text)", SqlType::Text)];
                for row in self.fetch(&column, &rest, &[Datum::text(&name)]).await? {
                    changes.push(format!(
                        "DROP CONSTRAINT {}",
                        dialect.quote(&Fields::new(row).text()?)
                    ));
                }
            }
        }
        changes.extend(
            (!new_key.is_empty())
                .then(|| format!("ADD PRIMARY KEY ({})", dialect.names(table.key()))),
        );
        Ok(vec![format!("ALTER TABLE {name}\n  {}", changes.join(",\n  "))])
    }

    /// SQLite can't change a key. Renaming would break users' views, so the rows go out and back in.
    async fn copy_statements(
        &mut self,
        table: &Table,
        found: &[String],
        new_key: &[&str],
    ) -> Result<Vec<String>> {
        let rest = format!(
            "FROM sqlite_schema WHERE tbl_name = {P} AND type <> 'table' AND sql IS NOT NULL"
        );
        let attached =
            self.fetch(&[("sql", SqlType::Text)], &rest, &[Datum::text(&table.name)]).await?;
        let (dialect, name) = (self.dialect(), self.name(table));
        let ours = table.columns.iter().map(|column| &*column.name).chain(["_updated_at"]);
        let kept =
            ours.filter(|name| found.iter().any(|it| it == name)).map(|it| dialect.quote(it));
        let (kept, zeros) = (Vec::from_iter(kept).join(", "), ", 0".repeat(new_key.len()));
        let new_key = new_key.join(", ");
        let copy = [
            format!("CREATE TABLE tallyfold_upgrade AS SELECT * FROM {name}"),
            format!("DROP TABLE {name}"),
            table.create(dialect),
            format!(
                "INSERT INTO {name} ({kept}, {new_key})\nSELECT {kept}{zeros} FROM tallyfold_upgrade"
            ),
            "DROP TABLE tallyfold_upgrade".into(),
        ];
        copy.into_iter()
            .map(Ok)
            .chain(attached.into_iter().map(|row| Fields::new(row).text()))
            .collect()
    }
}
