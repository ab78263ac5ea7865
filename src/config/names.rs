//! The names of tables and columns.

use std::collections::HashSet;

use crate::core::problem::Problem;

const POSTGRES_COLUMNS: [&str; 6] = ["xmin", "xmax", "cmin", "cmax", "ctid", "tableoid"];

/// The names of tables, or of one table's columns. Each must work in every database.
pub struct Names {
    what: &'static str,
    max_bytes: usize,
    reserved_prefix: &'static str,
    system_names: &'static [&'static str],
    lowered: HashSet<String>,
}

impl Names {
    pub fn of_tables() -> Self {
        Self {
            what: "table",
            max_bytes: 63,
            reserved_prefix: "tallyfold_",
            system_names: &[],
            lowered: HashSet::new(),
        }
    }

    /// The limit leaves room for the names of helper columns.
    pub fn of_columns(has_bucket: bool, is_postgres: bool) -> Self {
        let lowered = has_bucket.then(|| "bucket".into()).into_iter().collect();
        let system_names = if is_postgres { &POSTGRES_COLUMNS[..] } else { &[] };
        Self { what: "column", max_bytes: 50, reserved_prefix: "_", system_names, lowered }
    }

    pub fn add(&mut self, name: &str) -> Result<(), Problem> {
        let lowered = name.to_lowercase();
        let complaint = if name.is_empty() || name.contains('\0') || name.ends_with(' ') {
            "is empty, holds a NUL or ends with a space".into()
        } else if name.len() > self.max_bytes {
            format!("is longer than {} bytes", self.max_bytes)
        } else if lowered.starts_with(self.reserved_prefix) {
            format!("starts with `{}`, as only tallyfold's own may", self.reserved_prefix)
        } else if self.system_names.contains(&name) {
            "is that of a system column, which every table in PostgreSQL has".into()
        } else if !self.lowered.insert(lowered) {
            "is already taken; some databases ignore case".into()
        } else {
            return Ok(());
        };
        let problem = Problem::new(format!("the {} name `{name:.100}` {complaint}", self.what));
        Err(match self.what {
            "column" => problem.help("rename it; a field's `from` keeps its name in the events"),
            _ => problem.help("rename the rollup"),
        })
    }
}
