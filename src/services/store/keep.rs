//! A rollup's `keep`: what it lets expire, and when a changed one takes effect.

use std::sync::Arc;
use std::time::Duration;

use super::books::buckets::Span;
use super::books::rollups::{self, Registration};
use super::books::{history, progress};
use super::sql::{Access, Datum, P, SqlType, Transaction};
use super::{Changes, Error, Layout, Result, Store};
use crate::config::duration_text;
use crate::core::problem::Problem;
use crate::core::rollup::{Bucketer, LAST_EVENT_AT, Rollup, Shape, micros};
use crate::core::value::amount;

/// No database takes every time that a `keep` of millennia would give.
pub(super) const YEAR_1000: i64 = -30_610_224_000_000_000;

/// The first bucket to keep; without buckets, the first time of a row's last event.
fn cutoff(rollup: &Rollup, keep_us: Option<i64>, now_us: i64) -> Option<i64> {
    let time = (now_us - keep_us?).max(YEAR_1000);
    Some(if rollup.bucket.is_some() { Bucketer::new(rollup).bucket(time) } else { time })
}

/// `None` is for ever.
fn longer(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.zip(b).map(|(a, b)| a.max(b))
}

impl Registration {
    /// What may expire by `now_us`. Both the file and the database must allow it, so that neither
    /// an old process nor a restore brings a shorter `keep` back.
    pub fn cutoff(&self, rollup: &Rollup, now_us: i64) -> Option<i64> {
        cutoff(rollup, longer(self.keep_us, rollup.keep.map(micros)), now_us)
    }
}

/// The `keep` that the registration is to have.
pub(super) async fn to_store(
    tx: &mut Transaction,
    shape: &Arc<Shape>,
    stored: &Registration,
    changes: Changes<'_>,
    now_us: i64,
) -> Result<Option<i64>> {
    let (name, wanted) = (shape.name(), shape.rollup.keep.map(micros));
    match changes {
        Changes::Deploy { .. } => match loss(tx, shape, stored, now_us).await? {
            None => Ok(wanted),
            Some(loss) => Err(Error::Refused(
                Problem::new(describe(&shape.rollup, "would delete", &loss)).help(format!(
                    "undo the change, or confirm it with `tallyfold migrate {name} --yes`"
                )),
            )),
        },
        _ if !stored.is_upgraded() && pruned_by(tx, shape, stored).await? => Ok(wanted),
        Changes::Command => Ok(longer(stored.keep_us, wanted)),
        // `migrate` stores it together with its record.
        Changes::Resume { .. } | Changes::Migrate => Ok(stored.keep_us),
    }
}

fn describe(rollup: &Rollup, verb: &str, loss: &str) -> String {
    let keep = rollup.keep.map(duration_text).unwrap_or_default();
    format!("keep = \"{keep}\" {verb} {loss} of {}", rollup.name)
}

/// Format 1 did not store `keep`, but how far it had pruned when it last ran shows if it was this.
async fn pruned_by(tx: &mut Transaction, shape: &Shape, stored: &Registration) -> Result<bool> {
    let last_ran = progress::last_written(tx, shape.name()).await?;
    let (Some(keep_us), Some(last_ran)) = (shape.rollup.keep.map(micros), last_ran) else {
        return Ok(false);
    };
    // It pruned every hundredth of `keep`, and at most once a second.
    let last_pruned = last_ran - keep_us / 20 - micros(Duration::from_secs(10));
    Ok(cutoff(&shape.rollup, Some(keep_us), last_pruned) <= stored.expired_before)
}

/// The rows that the file's `keep` would delete and the stored one would not, in words.
async fn loss(
    tx: &mut Transaction,
    shape: &Arc<Shape>,
    stored: &Registration,
    now_us: i64,
) -> Result<Option<String>> {
    let rollup = &shape.rollup;
    let first_kept = cutoff(rollup, stored.keep_us, now_us).max(stored.first_live(rollup));
    let end = cutoff(rollup, rollup.keep.map(micros), now_us);
    let Some(end) = end.filter(|end| Some(*end) > first_kept) else { return Ok(None) };
    if tx.columns_of(shape.name()).await?.is_empty()
        || !stored.is_upgraded() && pruned_by(tx, shape, stored).await?
    {
        return Ok(None);
    }
    let table = Layout::new(shape, stored).table;
    let (column, sql_type) = match rollup.bucket {
        Some(_) => ("bucket", table.columns[0].sql_type),
        None => (LAST_EVENT_AT, SqlType::Time),
    };
    let figures = [
        ("COUNT(*)".into(), SqlType::Int),
        (format!("COUNT(DISTINCT {column})"), SqlType::Int),
        (format!("MIN({column})"), sql_type),
        (format!("MAX({column})"), sql_type),
    ];
    let rest = format!("FROM {} WHERE {column} >= {P} AND {column} < {P}", tx.name(&table));
    let bounds = [first_kept.unwrap_or(YEAR_1000), end].map(|at| Datum::of_time(at, sql_type));
    tx.take_time().await?;
    let mut row = tx.fetch_one(&figures, &rest, &bounds).await?;
    let rows = row.int()?;
    let span = Span { count: row.int()?, first: row.maybe_int()?, last: row.maybe_int()? };
    Ok((rows > 0).then(|| match rollup.bucket {
        Some(_) => format!("{} in {}", amount(rows, "row"), span.describe(rollup.bucket)),
        None => amount(rows, "row"),
    }))
}

impl Store {
    /// What storing the file's `keep` would delete, in words.
    pub async fn keep_loss(&self, shape: &Arc<Shape>, now_us: i64) -> Result<Option<String>> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let mut lost = None;
        if let Some(stored) = rollups::find(&mut tx, shape.name()).await?
            && !shape
                .definition
                .change_from(&stored.definition, |it| stored.topic(it).is_none())
                .reshapes_table
        {
            lost = loss(&mut tx, shape, &stored, now_us).await?;
        }
        tx.commit().await?;
        Ok(lost.map(|loss| describe(&shape.rollup, "deletes", &loss)))
    }

    /// Stores the file's `keep`, whatever it deletes.
    pub async fn store_keep(&self, shape: &Arc<Shape>, effect: &str, now_us: i64) -> Result<()> {
        let (name, keep_us) = (shape.name(), shape.rollup.keep.map(micros));
        let mut tx = self.begin(Access::Write).await?;
        let stored = rollups::writable(rollups::lock(&mut tx, name).await?, shape)?;
        rollups::update(&mut tx, name, &stored, &Registration { keep_us, ..stored.clone() })
            .await?;
        history::record(&mut tx, name, ("migrate", effect), now_us).await?;
        tx.commit().await
    }
}
