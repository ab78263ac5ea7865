//! Reading and writing whole rows of a table, in statements of bounded size.

use std::sync::atomic::Ordering;

use super::connection::Parameters;
use super::transaction::Row;
use super::{Column, Datum, Engine, Page, PageSize, SqlType, Table, Transaction};
use crate::services::store::{Error, Result};

/// A statement takes further rows only up to this size.
pub const STATEMENT_BYTES: usize = 2 << 20;
/// For a statement's own text, and what the protocol adds.
const PACKET_OVERHEAD_BYTES: usize = 16 << 10;

impl Transaction {
    /// The largest row that the server takes.
    pub fn max_row_bytes(&self) -> usize {
        self.pool.packet_bytes.load(Ordering::Relaxed).saturating_sub(PACKET_OVERHEAD_BYTES)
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
