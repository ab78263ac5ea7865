//! What `status`, `query` and the dashboard show. Nothing here writes to the database.

pub mod others;
pub mod overview;
pub mod query;
pub mod rejects;
pub mod sheet;
pub mod status;

use std::sync::Arc;

use crate::config::Plan;
use crate::core::problem::Problem;
use crate::core::rollup::{Rollup, bucket_text};
use crate::error::{Error, Result};
use sheet::Entry;

/// The rollup of this name.
pub fn rollup_named<'a>(plan: &'a Plan, name: &str) -> Result<&'a Arc<Rollup>> {
    let found = plan.rollups().find(|rollup| rollup.name == name);
    found.ok_or_else(|| unknown("rollup", name, plan.rollups().map(|rollup| rollup.name.as_str())))
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::Usage(Problem::unknown(what, name, known))
}

/// As the table's `bucket` column has it.
fn show_bucket(rollup: &Rollup, bucket: i64) -> Entry {
    rollup.bucket.map(|size| bucket_text(Some(size), bucket)).into()
}
