//! The rights that tallyfold needs, and trying them without changing anything.

use super::{Dialect, Engine, SqlType, Table, Transaction};
use crate::services::store::{Error, Result};

impl Dialect {
    /// As comments, since only the DBA knows the role's name.
    pub fn grants<'a>(&self, tables: impl Iterator<Item = &'a str>) -> String {
        if self.engine == Engine::Sqlite {
            return "-- tallyfold needs to write to the database's file and to its folder.".into();
        }
        let schema =
            self.schema.iter().map(|name| format!("GRANT USAGE ON SCHEMA {}", self.quote(name)));
        let tables = tables
            .map(|name| format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {}", self.table(name)));
        let grants = schema
            .chain(tables)
            .map(|grant| format!("{grant} TO tallyfold;").replace(['\n', '\r'], "\n-- "));
        grants.fold("-- The role in `database.url` needs these rights:".into(), |all, grant| {
            all + "\n-- " + &grant
        })
    }
}

impl Transaction {
    /// Why this `CREATE TABLE` would be refused, if so.
    pub async fn creation_refusal(&mut self, create: &str) -> Result<Option<String>> {
        let dialect = self.dialect().clone();
        Ok(match dialect.engine {
            Engine::Postgres => {
                let named = dialect.schema.as_ref().map(|name| dialect.literal(name));
                let may_create = format!(
                    "coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace \
                 WHERE nspname = {}), {} AND has_database_privilege(current_database(), 'CREATE'))",
                    named.as_deref().unwrap_or("current_schema()"),
                    named.is_some(),
                );
                let mut answer = self.fetch_one(&[(may_create, SqlType::Bool)], "", &[]).await?;
                (!answer.flag()?).then(|| "it lacks CREATE on the schema".into())
            }
            // Preparing a statement checks its rights, and does not run it.
            Engine::MySql => {
                let probe =
                    format!("SET @probe = {}; PREPARE probe FROM @probe", dialect.literal(create));
                refusal_in(self.script(&probe).await)?
            }
            Engine::Sqlite => None,
        })
    }

    /// Tries each kind of statement on no rows. The transaction must not be committed.
    pub async fn use_refusal(&mut self, ours: &Table) -> Result<Option<String>> {
        let (dialect, name) = (self.dialect().clone(), &ours.name);
        let columns = self.columns_of(name).await?;
        // In PostgreSQL and SQLite whoever creates a table may use it. MySQL grants that apart, and
        // checks the right before it looks for the table.
        if columns.is_empty() && dialect.engine != Engine::MySql {
            return Ok(None);
        }
        // The user's own columns, generated ones too, are never written. `run` adds those of new measures.
        let mut written = ours.columns.clone();
        written.retain(|column| columns.is_empty() || columns.contains(&column.name));
        let Some(last) = written.last() else { return Ok(None) };
        let (table, list, column) =
            (dialect.table(name), dialect.names(&written), dialect.quote(&last.name));
        for statement in [
            format!("INSERT INTO {table} ({list}) SELECT {list} FROM {table} WHERE 1 = 0"),
            format!("UPDATE {table} SET {column} = {column} WHERE 1 = 0"),
            format!("DELETE FROM {table} WHERE 1 = 0"),
        ] {
            let refusal = refusal_in(self.script(&statement).await)?;
            if let Some(cause) = refusal.filter(|it| !columns.is_empty() || it.contains("denied")) {
                return Ok(Some(format!("this user can't read and change {name}: {cause}")));
            }
        }
        Ok(None)
    }
}

fn refusal_in(outcome: Result<()>) -> Result<Option<String>> {
    match outcome {
        Ok(()) => Ok(None),
        Err(Error::Failed(problem)) => Ok(Some(problem.message)),
        Err(Error::Denied(cause)) => Ok(Some(cause)),
        Err(error) => Err(error),
    }
}
