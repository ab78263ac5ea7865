//! Pruning what `keep` and `rejects.keep` let go, in transactions too small to hold anybody up.

use std::sync::Arc;
use std::time::Duration;

use super::books::{buckets, gaps, rejects, rollups};
use super::sql::{Datum, Engine, Mode, P, Table};
use super::{Layout, Result, Store};
use crate::rollup::{Bucketer, LAST_EVENT_AT, Rollup, Shape, micros};

const ROWS_PER_TRANSACTION: u64 = 5000;

/// The first bucket to keep; without buckets, the first event time.
pub(super) fn cutoff(rollup: &Rollup, now_us: i64) -> Option<i64> {
    // No database takes every time that a `keep` of millennia would give.
    const YEAR_1000: i64 = -30_610_224_000_000_000;
    let time = (now_us - micros(rollup.keep?)).max(YEAR_1000);
    Some(if rollup.bucket.is_some() { Bucketer::new(rollup).bucket(time) } else { time })
}

impl Store {
    /// Moves `expired_before` up to what `keep` allows, and prunes some of what has expired.
    /// Tells whether more is left.
    pub async fn prune(
        &self,
        shape: &Arc<Shape>,
        keep_rejects: Duration,
        now_us: i64,
    ) -> Result<bool> {
        let (name, rollup) = (shape.name(), &shape.rollup);
        let mut tx = self.begin(Mode::Write).await?;
        let mut registration = rollups::matching(rollups::read(&mut tx, name).await?, shape)?;
        if let Some(cutoff) =
            cutoff(rollup, now_us).filter(|at| Some(*at) > registration.expired_before)
        {
            // The lock waits for flushes that would still write to what now expires.
            registration = rollups::matching(rollups::lock(&mut tx, name).await?, shape)?;
            let cutoff = cutoff.max(registration.expired_before.unwrap_or(cutoff));
            rollups::set(&mut tx, name, "expired_before", Datum::Time(cutoff)).await?;
            registration.expired_before = Some(cutoff);
        } else {
            // A flush can add a bucket while another, unseen by it, closes a gap around it.
            gaps::mark_partial(&mut tx, name, None).await?;
        }
        tx.commit().await?;

        let mut is_left = false;
        if let Some(cutoff) = registration.expired_before {
            let table = Layout::new(shape, &registration).table;
            if rollup.bucket.is_some() {
                let bucket = Datum::of_time(cutoff, table.columns[0].sql_type);
                is_left |=
                    self.change_some(&table, None, &format!("bucket < {P}"), &[bucket]).await?;
                let condition = format!("\"rollup\" = {P} AND bucket < {P}");
                let scalars = [Datum::text(name), Datum::Time(cutoff)];
                is_left |= self.change_some(&buckets::TABLE, None, &condition, &scalars).await?;
            } else {
                let condition = format!("{LAST_EVENT_AT} < {P}");
                is_left |=
                    self.change_some(&table, None, &condition, &[Datum::Time(cutoff)]).await?;
            }
        }
        let clear = "kept_since = NULL, payload = NULL, record_key = NULL, headers = NULL";
        let condition = format!("\"rollup\" = {P} AND kept_since < {P}");
        let scalars = [Datum::text(name), Datum::Time((now_us - micros(keep_rejects)).max(0))];
        Ok(is_left | self.change_some(&rejects::TABLE, Some(clear), &condition, &scalars).await?)
    }

    /// Deletes, or updates with `assignments`, some of the rows that meet the condition. Tells
    /// whether there may be more.
    async fn change_some(
        &self,
        table: &Table,
        assignments: Option<&str>,
        condition: &str,
        scalars: &[Datum<'_>],
    ) -> Result<bool> {
        let dialect = self.dialect();
        let (name, key) = (dialect.table(&table.name), dialect.names(table.key()));
        let change = match assignments {
            Some(assignments) => format!("UPDATE {name} SET {assignments}"),
            None => format!("DELETE FROM {name}"),
        };
        let some = format!("{condition} LIMIT {ROWS_PER_TRANSACTION}");
        let sql = match dialect.engine {
            Engine::MySql => format!("{change} WHERE {some}"),
            Engine::Sqlite => {
                format!("{change} WHERE ({key}) IN (SELECT {key} FROM {name} WHERE {some})")
            }
            // Skipping locked rows leaves alone those that a flush is bringing back to life.
            Engine::Postgres => {
                let rows = format!("SELECT ctid FROM {name} WHERE {some} FOR UPDATE SKIP LOCKED");
                format!("{change} WHERE ctid = ANY (ARRAY({rows}))")
            }
        };
        let mut tx = self.begin(Mode::Write).await?;
        let changed = tx.execute(&sql, scalars).await?;
        tx.commit().await.map(|()| changed >= ROWS_PER_TRANSACTION)
    }
}
