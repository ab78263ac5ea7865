//! Pruning what `keep` and `rejects.keep` let go, in transactions too small to hold anybody up.

use std::sync::Arc;
use std::time::Duration;

use super::books::buckets::{self, Bucket};
use super::books::rollups::{self, Registration};
use super::books::{gaps, processes, progress, rejects};
use super::keep::YEAR_1000;
use super::sql::{Access, Datum, P, Table, Transaction};
use super::{Layout, Result, Role, Store};
use crate::core::rollup::{ControlTotal, LAST_EVENT_AT, Shape, micros};

const ROWS_PER_TRANSACTION: usize = 5000;
/// So many expired buckets keep their books: five weeks of minutes, or five years of hours.
const EXPIRED_BOOKS: u32 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pruned {
    All,
    /// More is left.
    Some,
    /// Rows without a bucket wait until the rollup has caught up.
    NotYet,
}

impl Store {
    /// Moves `expired_before` up to what `keep` allows, and prunes some of what has expired.
    pub async fn prune(
        &self,
        shape: &Arc<Shape>,
        keep_rejects: Duration,
        now_us: i64,
    ) -> Result<Pruned> {
        let (registration, is_behind) = self.expire(shape, micros(keep_rejects), now_us).await?;
        let mut is_left = match (registration.expired_before, shape.rollup.bucket) {
            (Some(_), Some(_)) => self.delete_buckets(shape).await?,
            (Some(cutoff), None) if !is_behind => {
                self.delete_idle_rows(shape, &registration, cutoff).await?
            }
            _ => false,
        };
        is_left |= self.clear_rejects(shape.name(), now_us - micros(keep_rejects)).await?;
        Ok(match (is_left, is_behind) {
            (true, _) => Pruned::Some,
            (_, true) => Pruned::NotYet,
            _ => Pruned::All,
        })
    }

    /// Clears the rejects of rollups that no process runs. Tells whether more is left.
    pub async fn prune_removed(&self, keep_rejects: Duration, now_us: i64) -> Result<bool> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let (running, mut due) = (processes::running(&mut tx, now_us).await?, Vec::new());
        for name in rollups::names(&mut tx).await? {
            if running.iter().all(|process| !process.rollups.contains(&name))
                && let Ok(Some(registration)) = rollups::read(&mut tx, &name).await
            {
                // It may belong to a batch job with another setting. Ours applies once that has not
                // run for as long.
                let ours = now_us - micros(keep_rejects);
                let is_abandoned = progress::last_written(&mut tx, &name).await? < Some(ours);
                let its_own = registration.rejects_keep_us.map(|keep_us| now_us - keep_us);
                due.extend(its_own.max(is_abandoned.then_some(ours)).map(|before| (name, before)));
            }
        }
        tx.commit().await?;
        let mut is_left = false;
        for (name, before) in due {
            is_left |= self.clear_rejects(&name, before).await?;
        }
        Ok(is_left)
    }

    /// Also tells whether rows can't expire since the rollup is behind.
    async fn expire(
        &self,
        shape: &Shape,
        rejects_keep_us: i64,
        now_us: i64,
    ) -> Result<(Registration, bool)> {
        let (name, rollup) = (shape.name(), &shape.rollup);
        let mut tx = self.begin(Access::Write).await?;
        let seen = rollups::writable(rollups::read(&mut tx, name).await?, shape)?;
        let (mut as_of, mut is_behind) = (Some(now_us), false);
        if let Some(keep) = rollup.keep {
            // One machine's wrong clock must not delete anything.
            as_of = as_of.min(Some(tx.now_us().await?));
            if rollup.bucket.is_none() {
                // An event that is still in Kafka may keep its row alive.
                let rows = progress::read(&mut tx, name, None).await?;
                let caught_up_at = rows.iter().map(|row| row.caught_up_at).min().flatten();
                is_behind =
                    caught_up_at < Some(now_us - micros((keep / 100).max(Duration::from_mins(1))));
                as_of = as_of.min(caught_up_at).filter(|_| !is_behind);
            }
        }
        let moved = |stored: &Registration| Registration {
            expired_before: stored
                .expired_before
                .max(as_of.and_then(|at| stored.cutoff(rollup, at))),
            rejects_keep_us: Some(rejects_keep_us),
            ..stored.clone()
        };
        let mut registration = moved(&seen);
        if registration == seen {
            // A flush can add a bucket while another, unseen by it, closes a gap around it.
            gaps::mark_partial(&mut tx, name, None).await?;
        } else {
            // The lock waits for flushes that would still write to what now expires.
            let stored = rollups::writable(rollups::lock(&mut tx, name).await?, shape)?;
            registration = moved(&stored);
            forget_old_books(&mut tx, shape, &mut registration).await?;
            rollups::update(&mut tx, name, &stored, &registration).await?;
        }
        tx.commit().await.map(|()| (registration, is_behind))
    }

    async fn delete_buckets(&self, shape: &Arc<Shape>) -> Result<bool> {
        let mut tx = self.begin(Access::QuickWrite).await?;
        // A rebuild may be bringing buckets back.
        let registration = rollups::writable(rollups::hold(&mut tx, shape.name()).await?, shape)?;
        let layout = Layout::new(shape, &registration);
        let first_live = layout.bucket_datum(registration.expired_before.unwrap_or(YEAR_1000));
        let condition = format!("bucket < {P}");
        let is_left = change_some(&mut tx, &layout.table, None, &condition, &[first_live]).await?;
        tx.commit().await.map(|()| is_left)
    }

    /// Finding them reads the whole table, so only the deleting holds up flushes.
    async fn delete_idle_rows(
        &self,
        shape: &Arc<Shape>,
        seen: &Registration,
        cutoff: i64,
    ) -> Result<bool> {
        let (name, layout) = (shape.name(), Layout::new(shape, seen).without(&[Role::Sketch]));
        let mut tx = self.begin(Access::Snapshot).await?;
        tx.take_time().await?;
        let some = format!("WHERE {LAST_EVENT_AT} < {P} LIMIT {ROWS_PER_TRANSACTION}");
        let (key_len, mut keys) = (layout.table.key_len, Vec::new());
        let found = |row: Vec<_>| keys.extend(row.into_iter().take(key_len));
        tx.scan(&layout.table, &some, &[Datum::Time(cutoff)], found).await?;
        tx.commit().await?;
        if keys.is_empty() {
            return Ok(false);
        }

        let mut tx = self.begin(Access::Write).await?;
        let registration = rollups::writable(rollups::lock(&mut tx, name).await?, shape)?;
        let revision =
            buckets::read(&mut tx, name, "", &[]).await?.get(&0).map(|it| it.control_revision);
        let (weights, mut unreadable) = (layout.weights(), Ok(()));
        let (mut expired, mut share) = (Vec::new(), ControlTotal::default());
        let look_again = |row: Vec<_>| match layout.parse_row(&row) {
            Ok(now) if shape.last_event_at(&now.cells) < registration.expired_before => {
                share += weights.share(&now.key, &now.cells, revision.unwrap_or_default());
                expired.extend(row.into_iter().take(key_len));
            }
            Ok(_) => {}
            Err(error) => unreadable = Err(error),
        };
        tx.select_keys(&layout.table, &keys, look_again).await.and(unreadable)?;
        tx.delete_keys(&layout.table, &expired).await?;
        let delta = revision
            .map(|revision| Bucket { control_total: Some(-share), ..Bucket::new(revision) });
        buckets::add(&mut tx, name, &delta.into_iter().map(|delta| (0, delta)).collect()).await?;
        tx.commit().await.map(|()| keys.len() / key_len == ROWS_PER_TRANSACTION)
    }

    async fn clear_rejects(&self, rollup: &str, before: i64) -> Result<bool> {
        let clear = "kept_since = NULL, payload = NULL, record_key = NULL, headers = NULL";
        let condition = format!("\"rollup\" = {P} AND kept_since < {P}");
        let scalars = [Datum::text(rollup), Datum::Time(before.max(0))];
        let mut tx = self.begin(Access::Write).await?;
        let is_left =
            change_some(&mut tx, &rejects::TABLE, Some(clear), &condition, &scalars).await?;
        tx.commit().await.map(|()| is_left)
    }
}

/// The caller holds the rollup's lock, and stores the registration.
async fn forget_old_books(
    tx: &mut Transaction,
    shape: &Shape,
    registration: &mut Registration,
) -> Result<()> {
    let (Some(size), Some(first_live)) = (shape.rollup.bucket, registration.expired_before) else {
        return Ok(());
    };
    let end = (first_live - micros(size.length() * EXPIRED_BOOKS)).max(YEAR_1000);
    let events = buckets::forget_before(tx, shape.name(), end).await?;
    registration.forgotten_before = registration.forgotten_before.max(Some(end));
    registration.events_forgotten =
        registration.events_forgotten.map(|forgotten| forgotten + events);
    Ok(())
}

/// Deletes, or updates with `assignments`, some of the rows that meet the condition. Tells whether
/// there may be more.
async fn change_some(
    tx: &mut Transaction,
    table: &Table,
    assignments: Option<&str>,
    condition: &str,
    scalars: &[Datum<'_>],
) -> Result<bool> {
    let change = match assignments {
        Some(assignments) => format!("UPDATE {} SET {assignments}", tx.name(table)),
        None => format!("DELETE FROM {}", tx.name(table)),
    };
    let (some, times) = tx.dialect().some_rows(table, condition, ROWS_PER_TRANSACTION);
    let changed = tx.execute(&format!("{change} {some}"), &vec![scalars; times].concat()).await?;
    Ok(changed >= ROWS_PER_TRANSACTION as u64)
}
