//! What `status`, `query` and the dashboard show. Nothing here writes to the database.

pub mod others;
pub mod overview;
pub mod query;
pub mod rejects;
pub mod sheet;
pub mod status;

use std::ops::Range;
use std::sync::Arc;

use crate::config::Plan;
use crate::error::{Error, Result};
use crate::expr::Problem;
use crate::rollup::{Rollup, Shape, bucket_text};
use crate::store::books::buckets;
use crate::store::books::rollups::{self, Registration};
use crate::store::sql::{Datum, Fields, P, SqlType, Transaction};
use sheet::Entry;

/// The rollup of this name.
pub fn rollup_named<'a>(plan: &'a Plan, name: &str) -> Result<&'a Arc<Rollup>> {
    let found = plan.rollups().find(|rollup| rollup.name == name);
    found.ok_or_else(|| unknown("rollup", name, plan.rollups().map(|rollup| rollup.name.as_str())))
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    usage(Problem::unknown(what, name, known))
}

pub fn usage(Problem { message, help }: Problem) -> Error {
    Error::Usage(help.into_iter().fold(message, |message, help| format!("{message}\nhelp: {help}")))
}

/// Fails, with the remedy, unless the database holds the rollup as this configuration has it.
async fn registration(tx: &mut Transaction, shape: &Shape) -> Result<Registration> {
    let stored = rollups::find(tx, shape.name()).await?;
    Ok(rollups::matching(stored, shape)?)
}

/// As the table's `bucket` column has it.
fn show_bucket(rollup: &Rollup, bucket: i64) -> Entry {
    rollup.bucket.map(|size| bucket_text(Some(size), bucket)).into()
}

/// The buckets in a range that have not expired, in order, and whether each may be partial.
async fn bucket_list(
    tx: &mut Transaction,
    rollup: &Rollup,
    registration: &Registration,
    range: Range<i64>,
) -> Result<Vec<(i64, bool)>> {
    const PAGE: usize = 20_000;
    let columns = [("t.bucket", SqlType::Time), ("partial", SqlType::Bool)];
    let (mut list, mut first) =
        (Vec::new(), range.start.max(registration.first_live_bucket(rollup)));
    loop {
        let (mut bounds, mut scalars) = (String::new(), vec![Datum::text(&rollup.name)]);
        for (sign, bound, open) in [(">=", first, i64::MIN), ("<", range.end, i64::MAX)] {
            if bound != open {
                bounds += &format!(" AND t.bucket {sign} {P}");
                scalars.push(Datum::Time(bound));
            }
        }
        let table = tx.name(&buckets::TABLE);
        let rest =
            format!("FROM {table} t WHERE \"rollup\" = {P}{bounds} ORDER BY t.bucket LIMIT {PAGE}");
        let rows = tx.fetch(&columns, &rest, &scalars).await?;
        let is_last = rows.len() < PAGE;
        list.extend(rows.into_iter().map(Fields::new).map(|mut row| (row.int(), row.flag())));
        match list.last() {
            Some((last, _)) if !is_last => first = last + 1,
            _ => return Ok(list),
        }
    }
}
