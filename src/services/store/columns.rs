//! A rollup's columns beside those that its table has.

use super::sql::Dialect;
use super::{Error, Layout, Result, Step};
use crate::core::problem::Problem;
use crate::core::rollup::Change;

/// Adds the columns of new measures. Any other that is missing has taken its totals with it.
pub fn column_steps(
    dialect: &Dialect,
    layout: &Layout,
    found: &[String],
    change: &Change,
) -> Result<Vec<Step>> {
    let (name, mut steps) = (layout.shape.name(), Vec::new());
    let is_missing =
        |column: &str| !found.iter().any(|it| it.to_lowercase() == column.to_lowercase());
    for (at, column) in
        layout.table.columns.iter().enumerate().filter(|(_, it)| is_missing(&it.name))
    {
        let add = format!(
            "ALTER TABLE {} ADD COLUMN {}",
            dialect.table(name),
            column.definition(dialect)
        );
        let part = at.checked_sub(layout.table.key_len).and_then(|at| layout.parts.get(at));
        match part.map(|(position, _)| &layout.shape.aggregates[*position].name) {
            Some(measure) if change.new_measures.contains(measure) => steps.push(Step::ddl(add)),
            _ => {
                return Err(Error::Failed(
                    Problem::new(format!("the table {name} lacks its column {}", column.name))
                        .help(format!(
                            "rename it back or restore the table; or run `{add}`, and `tallyfold \
                     rebuild {name}` fills it where Kafka still holds the events"
                        )),
                ));
            }
        }
    }
    match is_missing("_updated_at") {
        true => Err(Error::Failed(
            Problem::new(format!("the table {name} lacks its column _updated_at"))
                .help("add it as `tallyfold ddl --offline` shows it"),
        )),
        false => Ok(steps),
    }
}
