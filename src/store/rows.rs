//! Merging totals into a rollup's table: inside the upsert where the database can, else by reading
//! the rows, merging them here, and writing them back.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;

use super::sql::{Dialect, Engine, SqlType, Transaction};
use super::{Error, Layout, Result, Role};
use crate::rollup::{Cell, Function};
use crate::value::Kind;

/// Rows with sketches take kilobytes each, and are held twice while they are merged.
const ROWS_PER_READ: usize = 1000;

type Row<'a> = (&'a [u8], Cow<'a, [Cell]>);

impl Layout {
    /// If not, [`Layout::merge_rows`] needs the rows' buckets locked first.
    pub(super) fn merges_in_sql(&self, dialect: &Dialect) -> bool {
        self.shape.aggregates.iter().all(|aggregate| match (aggregate.function, aggregate.kind) {
            (Function::ApproxCountDistinct | Function::ApproxPercentile(_), _) => false,
            // The databases each round a quotient in their own way.
            (Function::Avg, Kind::Decimal { .. }) => false,
            (Function::Sum | Function::Min | Function::Max, Kind::Decimal { .. }) => {
                dialect.engine != Engine::Sqlite
            }
            _ => true,
        })
    }

    /// Takes rows in key order, each key once, and gives their number.
    pub(super) async fn merge_rows<'a>(
        &self,
        tx: &mut Transaction,
        mut rows: impl Iterator<Item = Row<'a>>,
    ) -> Result<u64> {
        let dialect = tx.dialect();
        let upsert = self.merges_in_sql(dialect).then(|| self.merging_upsert(dialect));
        let mut most = dialect.bulk_rows(self.table.columns.len());
        if upsert.is_none() {
            most = most.min(ROWS_PER_READ);
        }
        let mut written = 0;
        loop {
            let chunk: Vec<_> = rows.by_ref().take(most).collect();
            written += chunk.len() as u64;
            match &upsert {
                _ if chunk.is_empty() => return Ok(written),
                Some(upsert) => self.upsert(tx, &chunk, upsert).await?,
                None => self.read_merge_write(tx, &chunk).await?,
            }
        }
    }

    async fn upsert(&self, tx: &mut Transaction, mut rows: &[Row<'_>], upsert: &str) -> Result<()> {
        let columns = &self.table.columns;
        let mut datums = Vec::with_capacity(rows.len() * columns.len());
        for (key, cells) in rows {
            self.push_row(key, cells, self.revision, &mut datums);
        }
        for statement in tx.statements(columns, &datums) {
            let (these, rest) = rows.split_at(statement.len() / columns.len());
            match tx.insert(&self.table, statement, upsert).await {
                // SQLite can't add past 64 bits. It has undone just this statement.
                Err(Error::Check(_)) => self.read_merge_write(tx, these).await?,
                outcome => outcome?,
            }
            rows = rest;
        }
        Ok(())
    }

    async fn read_merge_write(&self, tx: &mut Transaction, rows: &[Row<'_>]) -> Result<()> {
        let mut keys = Vec::new();
        rows.iter().for_each(|(key, _)| self.push_key(key, &mut keys));
        let mut stored = HashMap::with_capacity(rows.len());
        for row in tx.select_keys(&self.table, &keys).await? {
            let row = self.parse_row(&row)?;
            stored.insert(row.key, (row.cells, row.revision));
        }
        for (key, cells) in rows {
            if let Some((held, _)) = stored.get_mut(*key) {
                self.shape.merge(held, cells);
            }
        }
        let mut datums = Vec::with_capacity(rows.len() * self.table.columns.len());
        for (key, cells) in rows {
            match stored.get(*key) {
                Some((merged, revision)) => self.push_row(key, merged, *revision, &mut datums),
                None => self.push_row(key, cells, self.revision, &mut datums),
            }
        }
        tx.insert(&self.table, &datums, &self.table.on_conflict_replace(tx.dialect())).await
    }

    fn merging_upsert(&self, dialect: &Dialect) -> String {
        self.table.on_conflict(dialect, |column, old, _| {
            let Some((position, _)) = self.parts.get(column - self.table.key_len) else {
                return old.into();
            };
            let merged = self.merged_column(dialect, column);
            match self.added_in[*position] {
                0 => merged,
                added => {
                    format!("CASE WHEN {} >= {added} THEN {merged} END", dialect.old("_revision"))
                }
            }
        })
    }

    /// What [`crate::rollup::Aggregate::merge`] does, in SQL.
    fn merged_column(&self, dialect: &Dialect, column: usize) -> String {
        let (position, role) = self.parts[column - self.table.key_len];
        let aggregate = &self.shape.aggregates[position];
        let versions = |column: usize| {
            let name = &self.table.columns[column].name;
            (dialect.old(name), dialect.offered(name))
        };
        let sum = |column| {
            let (old, new) = versions(column);
            format!("COALESCE({old} + {new}, {old}, {new})")
        };
        let winner_by = |judge: usize| {
            let sql_type = self.table.columns[judge].sql_type;
            let ((old, new), (held, offered)) = (versions(column), versions(judge));
            let [held, offered] = [held, offered].map(|sql| dialect.comparable(&sql, sql_type));
            let beats = if aggregate.wanted() == Ordering::Less { "<" } else { ">" };
            format!(
                "CASE WHEN {held} IS NULL OR {offered} {beats} {held} THEN {new} ELSE {old} END"
            )
        };
        match (aggregate.function, role) {
            (Function::Avg, Role::Result) => {
                let (total, count) = (dialect.to_float(&sum(column + 1)), sum(column + 2));
                match self.table.columns[column + 1].sql_type {
                    // PostgreSQL takes a quotient that rounds to zero for an error.
                    SqlType::Float => {
                        format!("CASE WHEN ABS({total}) < 1e-300 THEN 0 ELSE {total} / {count} END")
                    }
                    _ => format!("{total} / {count}"),
                }
            }
            (Function::Count | Function::Sum | Function::Avg, _) => sum(column),
            (Function::Latest | Function::Earliest, Role::Result) => winner_by(column + 1),
            _ => winner_by(column),
        }
    }
}
