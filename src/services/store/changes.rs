//! Which differences between a rollup's file and its registration are stored, by whom, and how.

use std::sync::Arc;

use super::books::rollups::{self, Registration};
use super::books::{self, buckets, has_books, processes, progress};
use super::columns::column_steps;
use super::sql::{Dialect, SqlType, Transaction};
use super::{Error, Layout, Result, Step, keep};
use crate::core::problem::Problem;
use crate::core::progress::Tally;
use crate::core::rollup::{Change, Shape};

/// Who asks, which decides how far the stored definition may change.
#[derive(Clone, Copy, Debug)]
pub enum Changes<'a> {
    /// A process that starts in this consumer group: mends, new measures, a `keep` that deletes no
    /// row, and anything in a rollup that is empty and not another configuration's.
    Deploy { group: &'a str },
    /// A running process puts back what a restore took. It undoes no later deploy.
    Resume { started_us: i64 },
    /// A command such as `rebuild`. It changes no definition that a running process uses.
    Command,
    /// `migrate`, once the user has said yes.
    Migrate,
}

pub(super) struct Planner<'a> {
    pub shape: &'a Arc<Shape>,
    pub changes: Changes<'a>,
    pub now_us: i64,
}

pub(super) fn creation_steps(dialect: &Dialect, shape: &Arc<Shape>) -> [Step; 2] {
    let fresh = Registration::new(shape);
    [
        fresh.insert_statement(dialect, shape.name()),
        Layout::new(shape, &fresh).table.create(dialect),
    ]
    .map(Step::ddl)
}

impl Planner<'_> {
    pub async fn steps(&self, tx: &mut Transaction, lock: bool) -> Result<Vec<Step>> {
        let (shape, name, dialect) = (self.shape, self.shape.name(), &tx.dialect().clone());
        let stored = match (has_books(tx).await?, lock) {
            (false, _) => None,
            (true, true) => rollups::lock(tx, name).await?,
            (true, false) => rollups::read(tx, name).await?,
        };
        let columns = tx.columns_of(name).await?;
        let Some(stored) = stored else {
            if columns.is_empty() {
                return Ok(creation_steps(dialect, shape).into());
            }
            return Err(Error::Refused(
                Problem::new(format!(
                    "the table {name} exists, but is not registered in tallyfold_rollups"
                ))
                .help("restore that row if it was deleted; else rename the rollup or that table"),
            ));
        };
        let layout = Layout::new(shape, &stored);
        let change =
            shape.definition.change_from(&stored.definition, |it| stored.topic(it).is_none());
        let differs = !change.conflicts.is_empty() || stored.start != shape.rollup.start;
        // Looking at the table waits for whoever has locked it.
        let tally = match differs || columns.is_empty() {
            true => tally_if_empty(tx, &layout, &stored, !columns.is_empty()).await?,
            false => None,
        };
        if columns.is_empty() && tally.is_none() {
            return Err(Error::Failed(
                Problem::new(format!(
                    "the table {name} was dropped, but its progress is still stored"
                ))
                .help(format!(
                    "restore it, or run `tallyfold rebuild {name}` to fill it with only what Kafka \
                 still holds"
                )),
            ));
        }
        let empty = tally.filter(|_| !matches!(self.changes, Changes::Resume { .. }));
        if !change.conflicts.is_empty() && empty.is_none() {
            return Err(self.refusal(tx, &stored, &change).await?);
        }
        let redefines = empty.filter(|_| differs);
        if redefines.is_some() || stored.definition != shape.definition {
            self.check_right_to_change(tx, &stored, redefines.is_some()).await?;
        }

        let drops_table = !columns.is_empty() && change.reshapes_table;
        let keeps_table = !columns.is_empty() && !drops_table;
        let mut steps = Vec::new();
        if keeps_table {
            steps = column_steps(dialect, &layout, &columns, &change)?;
        }
        if let Some(tally) = redefines {
            let mut statements =
                Vec::from_iter((!columns.is_empty()).then(|| guard(dialect, name)));
            if drops_table {
                // MySQL lets go of the locks before it drops, so waiting flushes must lose first.
                let fenced = Registration { generation: stored.generation + 1, ..stored.clone() };
                statements.push(fenced.update_statement(dialect, name, Some(&stored)));
                statements.push(format!("DROP TABLE {}", dialect.table(name)));
            }
            statements.extend(self.redefinition(dialect, &stored, &change, tally));
            steps.push(Step { statements, is_ddl: drops_table });
        } else {
            let keep_us = keep::to_store(tx, shape, &stored, self.changes, self.now_us).await?;
            steps.extend(self.extension(dialect, &stored, change, keep_us));
        }
        steps.extend((!keeps_table).then(|| Step::ddl(layout.table.create(dialect))));
        Ok(steps)
    }

    async fn check_right_to_change(
        &self,
        tx: &mut Transaction,
        stored: &Registration,
        redefines: bool,
    ) -> Result<()> {
        let name = self.shape.name();
        let mut running = if tx.reads_format_1 {
            Vec::new()
        } else {
            processes::running(tx, self.now_us).await?
        };
        running.retain(|process| process.rollups.contains(name));
        let (topics, ours) = (stored.definition.topics(), self.shape.definition.topics());
        let shares_topics = topics.iter().any(|topic| ours.contains(topic));
        let stranger = |group: &str| running.iter().find(|it| it.group != group || !shares_topics);
        Err(Error::Refused(match self.changes {
            Changes::Resume { started_us } if stored.redefined_at > Some(started_us) => {
                Problem::new(format!(
                    "{name} was given another definition after this process started"
                ))
                .help("replace this process with one that has the new configuration")
            }
            Changes::Command if !running.is_empty() => Problem::new(format!(
                "{name} differs in this configuration from the one that the service runs, and \
                 storing the difference would stop the service"
            ))
            .help("deploy this configuration first"),
            Changes::Deploy { group }
                if let Some(process) = stranger(group).filter(|_| redefines) =>
            {
                Problem::new(format!(
                    "{name} is in use by another configuration, which reads {} in the group {}",
                    topics.join(", "),
                    process.group
                ))
                .help(format!(
                    "rename the rollup; or, to take it over, run `tallyfold migrate {name}`"
                ))
            }
            _ => return Ok(()),
        }))
    }

    /// For a rollup that has counted nothing.
    fn redefinition(
        &self,
        dialect: &Dialect,
        stored: &Registration,
        change: &Change,
        tally: Tally,
    ) -> Vec<String> {
        let name = self.shape.name();
        let anew = Registration {
            generation: stored.generation + 2,
            redefined_at: Some(self.now_us),
            ..Registration::new(self.shape)
        };
        // Where only rejects were read, they stay, with their bytes, for `rejects retry`.
        let rereads = stored.start != anew.start
            || change.reads_other_events
            || tally.expired > 0
            || change.reshapes_table && stored.expired_before.is_some()
            || change.refilters && tally.filtered > 0;
        if rereads {
            let update = anew.update_statement(dialect, name, None);
            return [update].into_iter().chain(books::forget_statements(dialect, name)).collect();
        }
        let Registration { topics, expired_before, .. } = stored.clone();
        let changed = Registration { topics, expired_before, ..anew };
        vec![changed.update_statement(dialect, name, Some(stored)), clear_stops(dialect, name)]
    }

    /// For mends, new measures and `keep`.
    fn extension(
        &self,
        dialect: &Dialect,
        stored: &Registration,
        change: Change,
        keep_us: Option<i64>,
    ) -> Option<Step> {
        let (name, definition) = (self.shape.name(), self.shape.definition.clone());
        let revision = stored.revision + i64::from(!change.new_measures.is_empty());
        let mut extended = Registration { definition, revision, keep_us, ..stored.clone() };
        extended.measure_revisions.extend(change.new_measures.into_iter().map(|it| (it, revision)));
        (extended != *stored).then(|| {
            let update = extended.update_statement(dialect, name, Some(stored));
            Step { statements: vec![update, clear_stops(dialect, name)], is_ddl: false }
        })
    }

    async fn refusal(
        &self,
        tx: &mut Transaction,
        stored: &Registration,
        change: &Change,
    ) -> Result<Error> {
        let (name, rollup) = (self.shape.name(), &self.shape.rollup);
        let held = buckets::span(tx, name, stored.first_live(rollup)).await?;
        let history = match stored.definition.bucket_kind() {
            Some(size) if held.count > 0 => format!("its {}", held.describe(Some(size))),
            _ => "its history".into(),
        };
        Ok(Error::Refused(
            Problem::new(format!(
                "the stored totals of {name} were counted with another definition: {}",
                change.conflicts.join("; ")
            ))
            .help(format!(
                "undo the change, or give the rollup a new name. The new table then gets only what \
             Kafka still holds, so keep this one for {history}"
            )),
        ))
    }
}

/// What the rollup has read, if it has counted nothing. Only the table itself can show that.
async fn tally_if_empty(
    tx: &mut Transaction,
    layout: &Layout,
    stored: &Registration,
    has_table: bool,
) -> Result<Option<Tally>> {
    let progress = progress::read(tx, layout.shape.name(), None).await?;
    let tally: Tally = progress.iter().map(|row| row.tally).sum();
    if tally.counted > 0 || !stored.lists(&progress) {
        return Ok(None);
    }
    let any_row = format!("FROM {} LIMIT 1", tx.name(&layout.table));
    let has_rows =
        has_table && !tx.fetch(&[("TRUE", SqlType::Bool)], &any_row, &[]).await?.is_empty();
    Ok((!has_rows).then_some(tally))
}

/// Fails if the table has got rows by the time that printed SQL is run.
fn guard(dialect: &Dialect, name: &str) -> String {
    format!(
        "-- Fails if the table is no longer empty.\nINSERT INTO {} ({}) SELECT {} FROM {} LIMIT 1",
        dialect.table(&rollups::TABLE.name),
        dialect.quote("rollup"),
        dialect.literal(name),
        dialect.table(name),
    )
}

/// It also waits for flushes that are under way with the old definition.
fn clear_stops(dialect: &Dialect, name: &str) -> String {
    let (table, its_rows) = (dialect.table(&progress::TABLE.name), books::its_rows(dialect, name));
    format!("UPDATE {table} SET stopped = NULL, held_since = NULL {its_rows}")
}
