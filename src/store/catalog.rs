//! Bringing the tables in line with the configuration. `run` takes the steps that `ddl` prints.

use std::sync::Arc;

use super::books::rollups::Registration;
use super::books::{self, progress, rejects, repeats, rollups};
use super::sql::{Datum, Dialect, Mode, P, SqlType, Transaction};
use super::{Error, Layout, Result, Store};
use crate::progress::Tally;
use crate::rollup::{Change, Shape};

/// Statements that belong in one transaction. MySQL commits at every DDL statement, so steps are
/// ordered such that a crash between any two leaves a state from which the rest follow.
#[derive(Clone, Debug)]
pub struct Step {
    pub statements: Vec<String>,
    pub is_ddl: bool,
}

/// How far a stored definition may be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    /// Mends and new measures. All that a running process may do: else the two sides of a
    /// rolling deploy would take turns at redefining an empty rollup.
    Additions,
    /// Also anything in a rollup that has counted nothing.
    AnyWhileEmpty,
}

/// What the database holds of one rollup.
#[derive(Default)]
struct Found {
    registration: Option<Registration>,
    /// None if the table is missing.
    columns: Vec<String>,
    tally: Tally,
}

impl Step {
    fn ddl(statement: String) -> Self {
        Self { statements: vec![statement], is_ddl: true }
    }
}

impl Store {
    /// Whether tallyfold's own tables exist.
    pub async fn has_books(&self) -> Result<bool> {
        let mut tx = self.begin(Mode::Snapshot).await?;
        let has_books = has_books(&mut tx).await?;
        tx.commit().await.map(|()| has_books)
    }

    /// The steps for an empty database.
    pub fn steps_from_nothing(&self, shapes: &[Arc<Shape>]) -> Result<Vec<Step>> {
        let mut steps = book_steps(self.dialect(), true);
        for shape in shapes {
            steps.extend(rollup_steps(
                self.dialect(),
                shape,
                &Found::default(),
                Changes::AnyWhileEmpty,
            )?);
        }
        Ok(steps)
    }

    /// The steps that this database still needs. Writes nothing.
    pub async fn steps(&self, shapes: &[Arc<Shape>], changes: Changes) -> Result<Vec<Step>> {
        let mut tx = self.begin(Mode::Snapshot).await?;
        let steps = steps(&mut tx, shapes, changes, false).await?;
        tx.commit().await.map(|()| steps)
    }

    /// Takes the steps that a rollup needs.
    pub async fn prepare(&self, shape: &Arc<Shape>, changes: Changes) -> Result<()> {
        let shapes = std::slice::from_ref(shape);
        loop {
            // Catalogs are no part of a snapshot, so only a look under the lock can refuse.
            match self.steps(shapes, changes).await {
                Ok(needed) if needed.is_empty() => return Ok(()),
                Err(error) if error.passes() => return Err(error),
                _ => {}
            }
            let mut tx = self.begin(Mode::Write).await?;
            tx.lock_table_changes().await?;
            let needed = steps(&mut tx, shapes, changes, true).await?;
            if !self.manages_tables && needed.iter().any(|step| step.is_ddl) {
                return Err(Error::Refused(format!(
                    "the tables for {} are missing or out of date, and `manage_tables` is false\n\
                     help: have the SQL run that `tallyfold ddl` prints",
                    shape.name()
                )));
            }
            let Some(step) = needed.first() else { return tx.commit_table_changes().await };
            for statement in &step.statements {
                tx.script(statement).await?;
            }
            tx.commit_table_changes().await?;
        }
    }

    /// Forgets all that a rollup has counted, if its table was dropped, so that it can fill itself
    /// again. Gives the progress that it had.
    pub async fn forget_if_dropped(&self, shape: &Arc<Shape>) -> Result<Option<Forgotten>> {
        let mut tx = self.begin(Mode::Write).await?;
        let mut forgotten = None;
        if has_books(&mut tx).await?
            && let Some(stored) = rollups::lock(&mut tx, shape.name()).await?
            && tx.columns_of(shape.name()).await?.is_empty()
        {
            let progress = progress::read(&mut tx, shape.name(), None).await?;
            let anew =
                Registration { generation: stored.generation + 1, ..Registration::new(shape) };
            for statement in redefinition(tx.dialect(), shape.name(), &anew, true).statements {
                tx.script(&statement).await?;
            }
            forgotten = Some((stored, progress));
        }
        tx.commit().await.map(|()| forgotten)
    }
}

pub type Forgotten = (Registration, Vec<crate::progress::Progress>);

pub async fn has_books(tx: &mut Transaction) -> Result<bool> {
    Ok(!tx.columns_of(&rollups::TABLE.name).await?.is_empty())
}

async fn steps(
    tx: &mut Transaction,
    shapes: &[Arc<Shape>],
    changes: Changes,
    lock: bool,
) -> Result<Vec<Step>> {
    let dialect = tx.dialect().clone();
    let mut steps = Vec::new();
    let has_books = has_books(tx).await?;
    if !has_books {
        if let Some(fault) = tx.encoding_fault().await? {
            return Err(Error::Refused(fault));
        }
        // Even with IF NOT EXISTS, creating a schema takes a right that few roles have.
        let mut lacks_schema = false;
        if let Some(schema) = &dialect.schema {
            let rest = format!("FROM pg_namespace WHERE nspname = {P}");
            lacks_schema = tx
                .fetch(&[("TRUE", SqlType::Bool)], &rest, &[Datum::text(schema)])
                .await?
                .is_empty();
        }
        steps = book_steps(&dialect, lacks_schema);
    }
    for shape in shapes {
        let mut found = Found::default();
        if has_books {
            found.registration = match lock {
                true => rollups::lock(tx, shape.name()).await?,
                false => rollups::read(tx, shape.name()).await?,
            };
            progress::read(tx, shape.name(), None)
                .await?
                .iter()
                .for_each(|row| found.tally += row.tally);
        }
        found.columns = tx.columns_of(shape.name()).await?;
        steps.extend(rollup_steps(&dialect, shape, &found, changes)?);
    }
    Ok(steps)
}

fn book_steps(dialect: &Dialect, lacks_schema: bool) -> Vec<Step> {
    let schema = dialect.schema.iter().filter(|_| lacks_schema);
    let schema = schema.map(|name| format!("CREATE SCHEMA IF NOT EXISTS {}", dialect.quote(name)));
    let tables = books::tables().map(|table| match &table.name {
        name if *name == rejects::TABLE.name => rejects::create_statement(dialect),
        name if *name == repeats::TABLE.name => repeats::create_statement(dialect),
        _ => table.create(dialect),
    });
    vec![Step { statements: schema.chain(tables).collect(), is_ddl: true }]
}

fn rollup_steps(
    dialect: &Dialect,
    shape: &Arc<Shape>,
    found: &Found,
    changes: Changes,
) -> Result<Vec<Step>> {
    let name = shape.name();
    let fresh = Registration::new(shape);
    let layout = Layout::new(shape, &fresh);
    let create = Step::ddl(layout.table.create(dialect));
    let mut has_table = !found.columns.is_empty();
    let Some(stored) = &found.registration else {
        if has_table {
            return Err(Error::Refused(format!(
                "the table {name} exists, but is not registered in tallyfold_rollups\n\
                 help: give the rollup another name, or drop or rename that table"
            )));
        }
        return Ok(vec![Step::ddl(fresh.insert_statement(dialect, name)), create]);
    };
    let is_empty = found.tally.counted == 0;
    if !has_table && !is_empty {
        return Err(Error::Failed(format!(
            "the table {name} was dropped, but its progress is still stored\n\
             help: run `tallyfold rebuild {name}` to fill it again from what Kafka holds"
        )));
    }
    let change = shape.definition.change_from(&stored.definition);
    let may_redefine = is_empty && changes == Changes::AnyWhileEmpty;
    if !change.conflicts.is_empty() && !may_redefine {
        return Err(refusal(name, &change));
    }

    let mut steps = Vec::new();
    let table = dialect.table(name);
    if has_table && change.reshapes_table {
        steps.push(Step::ddl(format!("DROP TABLE {table}")));
        has_table = false;
    }
    for ((position, _), column) in layout.parts.iter().zip(layout.measure_columns()) {
        let is_new = change.new_measures.contains(&shape.aggregates[*position].name);
        if has_table && is_new && !found.columns.contains(&column.name) {
            steps.push(Step::ddl(format!(
                "ALTER TABLE {table} ADD COLUMN {}",
                column.definition(dialect)
            )));
        }
    }
    let moves_start = may_redefine && stored.start != fresh.start;
    if !change.conflicts.is_empty() || moves_start {
        // Where only rejects were read, they stay, with their bytes, for `rejects retry`.
        let rereads = moves_start
            || stored.definition.topic != shape.definition.topic
            || found.tally.expired > 0
            || change.reshapes_table && stored.expired_before.is_some()
            || change.refilters && found.tally.filtered > 0;
        let registration = Registration { generation: stored.generation + 1, ..fresh };
        steps.push(redefinition(dialect, name, &registration, rereads));
    } else if stored.definition != shape.definition {
        let mut extended = Registration { definition: fresh.definition, ..stored.clone() };
        extended.revision += i64::from(!change.new_measures.is_empty());
        let revision = extended.revision;
        extended
            .measure_revisions
            .extend(change.new_measures.into_iter().map(|name| (name, revision)));
        steps.push(redefinition(dialect, name, &extended, false));
    }
    steps.extend((!has_table).then_some(create));
    Ok(steps)
}

/// With `anew`, the rollup also forgets what it has read.
fn redefinition(dialect: &Dialect, name: &str, registration: &Registration, anew: bool) -> Step {
    let its_rows = format!("WHERE {} = {}", dialect.quote("rollup"), dialect.literal(name));
    let mut statements = vec![registration.update_statement(dialect, name, anew)];
    if anew {
        let tables = books::tables().into_iter().filter(|table| table.name != rollups::TABLE.name);
        let tables = tables.filter(|table| table.name != books::processes::TABLE.name);
        statements.extend(
            tables.map(|table| format!("DELETE FROM {} {its_rows}", dialect.table(&table.name))),
        );
    } else {
        // Waits for flushes that are under way with the old definition.
        let progress = dialect.table(&progress::TABLE.name);
        statements.push(format!("UPDATE {progress} SET stopped = NULL {its_rows}"));
    }
    Step { statements, is_ddl: false }
}

fn refusal(name: &str, change: &Change) -> Error {
    Error::Refused(format!(
        "the stored totals of {name} were counted with another definition: {}\n\
         help: undo the change; or give the rollup a new name, and it fills itself from what Kafka \
         holds; or drop the table and run `tallyfold rebuild {name}`",
        change.conflicts.join("; ")
    ))
}
