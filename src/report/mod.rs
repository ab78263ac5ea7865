//! What `status`, `query` and the dashboard show. Nothing here writes to the database.

pub mod rejects;
pub mod sheet;

use std::sync::Arc;

use crate::config::Plan;
use crate::error::{Error, Result};
use crate::rollup::Rollup;

/// The rollup of this name.
pub fn rollup_named<'a>(plan: &'a Plan, name: &str) -> Result<&'a Arc<Rollup>> {
    let found = plan.rollups().find(|rollup| rollup.name == name);
    found.ok_or_else(|| unknown("rollup", name, plan.rollups().map(|rollup| rollup.name.as_str())))
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let help = match Vec::from_iter(known).join(", ") {
        none if none.is_empty() => "the configuration gives none".into(),
        names => format!("choose from {names}"),
    };
    Error::Usage(format!("there is no {what} {name:?}\nhelp: {help}"))
}
