//! Merging totals into a rollup's table: inside the upsert where the database can, else by reading
//! the rows, merging them here, and writing them back.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;

use super::sql::{Datum, Dialect, PageSize, STATEMENT_BYTES, SqlType, Transaction};
use super::{Error, Layout, Result, Role};
use crate::core::rollup::{Cell, Function};
use crate::core::value::Kind;

const MOST_ROWS_PER_READ: usize = 1000;

type Delta<'a> = (&'a [u8], Cow<'a, [Cell]>);

/// Whole rows on their way into a table, a statement at a time.
pub(super) struct Writes<'a> {
    layout: &'a Layout,
    datums: Vec<Datum<'static>>,
    bytes: usize,
}

impl<'a> Writes<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self { layout, datums: Vec::new(), bytes: 0 }
    }

    pub async fn push(
        &mut self,
        tx: &mut Transaction,
        key: &[u8],
        cells: &[Cell],
        revision: i64,
    ) -> Result<()> {
        let mut row = Vec::with_capacity(self.layout.table.columns.len());
        self.layout.push_row(key, cells, revision, &mut row);
        let bytes: usize = row.iter().map(Datum::size).sum();
        if self.bytes + bytes > STATEMENT_BYTES {
            self.finish(tx).await?;
        }
        self.bytes += bytes;
        self.datums.extend(row.into_iter().map(Datum::into_owned));
        Ok(())
    }

    pub async fn finish(&mut self, tx: &mut Transaction) -> Result<()> {
        let (table, datums) = (&self.layout.table, std::mem::take(&mut self.datums));
        self.bytes = 0;
        tx.insert(table, &datums, &table.on_conflict_replace(tx.dialect())).await
    }
}

impl Layout {
    /// If not, [`Layout::merge_rows`] needs the rows' buckets locked first.
    pub(super) fn merges_in_sql(&self, dialect: &Dialect) -> bool {
        self.shape.aggregates.iter().all(|aggregate| match (aggregate.function, aggregate.kind) {
            (Function::ApproxCountDistinct | Function::ApproxPercentile(_), _) => false,
            // The databases each round a quotient in their own way.
            (Function::Avg, Kind::Decimal { .. }) => false,
            (Function::Sum | Function::Min | Function::Max, Kind::Decimal { .. }) => {
                dialect.has_decimals()
            }
            _ => true,
        })
    }

    /// Takes rows in key order, each key once, and gives their number.
    pub(super) async fn merge_rows<'a>(
        &self,
        tx: &mut Transaction,
        mut rows: impl Iterator<Item = Delta<'a>>,
    ) -> Result<u64> {
        let dialect = tx.dialect();
        let upsert = self.merges_in_sql(dialect).then(|| self.merging_upsert(dialect));
        let most = dialect.bulk_rows(self.table.columns.len());
        let (mut size, mut written) = (PageSize::up_to(most.min(MOST_ROWS_PER_READ)), 0);
        loop {
            let (mut chunk, mut copied_bytes) = (Vec::new(), 0);
            for (key, cells) in
                rows.by_ref().take(if upsert.is_some() { most } else { size.rows() })
            {
                if let Cow::Owned(merged) = &cells {
                    copied_bytes += merged.iter().map(Cell::heap_bytes).sum::<usize>();
                }
                chunk.push((key, cells));
                if copied_bytes > STATEMENT_BYTES {
                    break;
                }
            }
            written += chunk.len() as u64;
            match &upsert {
                _ if chunk.is_empty() => return Ok(written),
                Some(upsert) => self.upsert(tx, &chunk, upsert, &mut size).await?,
                None => self.read_merge_write(tx, &chunk, &mut size).await?,
            }
        }
    }

    async fn upsert(
        &self,
        tx: &mut Transaction,
        mut rows: &[Delta<'_>],
        upsert: &str,
        size: &mut PageSize,
    ) -> Result<()> {
        let columns = &self.table.columns;
        let mut datums = Vec::with_capacity(rows.len() * columns.len());
        for (key, cells) in rows {
            self.push_row(key, cells, self.revision, &mut datums);
        }
        for statement in tx.statements(columns, &datums) {
            let (these, rest) = rows.split_at(statement.len() / columns.len());
            match tx.insert(&self.table, statement, upsert).await {
                Err(Error::Unstorable(_)) if !tx.dialect().has_decimals() => {
                    self.read_merge_write(tx, these, size).await?
                }
                outcome => outcome?,
            }
            rows = rest;
        }
        Ok(())
    }

    /// A stored row can be far larger than what is added to it, so only one is unpacked at a time.
    async fn read_merge_write(
        &self,
        tx: &mut Transaction,
        mut rows: &[Delta<'_>],
        size: &mut PageSize,
    ) -> Result<()> {
        let mut writes = Writes::new(self);
        while !rows.is_empty() {
            let (these, rest) = rows.split_at(size.rows().min(rows.len()));
            let mut keys = Vec::new();
            these.iter().for_each(|(key, _)| self.push_key(key, &mut keys));
            let page = tx.page_of_keys(&self.table, &keys, size).await?;
            if page.is_cut && these.len() > 1 {
                size.shrink_to(size.rows().min(these.len() / 2));
                continue;
            }
            let stored: HashMap<_, _> =
                page.rows.iter().map(|row| (self.parse_key(row), row)).collect();
            if let Some(unreadable) = stored.get(&None) {
                self.parse_row(unreadable)?;
            }
            for (key, cells) in these {
                match stored.get(&Some(key.to_vec())).map(|row| self.parse_row(row)).transpose()? {
                    Some(mut row) => {
                        self.shape.merge(&mut row.cells, cells);
                        writes.push(tx, key, &row.cells, row.revision).await?;
                    }
                    None => writes.push(tx, key, cells, self.revision).await?,
                }
            }
            rows = rest;
        }
        writes.finish(tx).await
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

    /// What [`crate::core::rollup::Aggregate::merge`] does, in SQL.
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
