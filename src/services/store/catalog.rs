//! Bringing the tables in line with the configuration. `run` takes the steps that `ddl` prints.

use std::sync::Arc;
use std::time::Duration;

use super::books::{self, has_books, rejects, repeats};
use super::changes::{Changes, Planner, creation_steps};
use super::sql::{Access, Datum, Dialect, P, SqlType, Table, Transaction};
use super::{Error, Result, Store, upgrade};
use crate::core::problem::Problem;
use crate::core::rollup::Shape;

const PAUSE: Duration = Duration::from_secs(2);
const PAUSES: u32 = 5;

/// Statements that belong in one transaction. MySQL commits at every DDL statement, so they are
/// ordered such that a crash between any two leaves a state from which the rest follow.
#[derive(Clone, Debug)]
pub struct Step {
    pub statements: Vec<String>,
    pub is_ddl: bool,
}

impl Step {
    pub(super) fn ddl(statement: String) -> Self {
        Self { statements: vec![statement], is_ddl: true }
    }
}

impl Store {
    /// The steps for an empty database.
    pub fn steps_from_nothing(&self, shapes: &[Arc<Shape>]) -> Vec<Step> {
        let dialect = self.dialect();
        let rollups = shapes.iter().flat_map(|shape| creation_steps(dialect, shape));
        [new_books(dialect, true)].into_iter().chain(rollups).collect()
    }

    /// The steps that this database still needs. Writes nothing.
    pub async fn steps(
        &self,
        shapes: &[Arc<Shape>],
        changes: Changes<'_>,
        now_us: i64,
    ) -> Result<Vec<Step>> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let mut steps = book_steps(&mut tx, true).await?;
        for shape in shapes {
            steps.extend(Planner { shape, changes, now_us }.steps(&mut tx, false).await?);
        }
        tx.commit().await.map(|()| steps)
    }

    /// Readies all of a configuration's tables, or none if a change is refused: else a release that
    /// can't start could have stopped the one before it. A broken rollup is left to its own writer.
    /// So is one whose table is in use, with all after it; it gives the position of that one.
    pub async fn deploy(
        &self,
        shapes: &[Arc<Shape>],
        changes: Changes<'_>,
        now_us: i64,
    ) -> Result<usize> {
        for shape in shapes {
            match self.needs_steps(&Planner { shape, changes, now_us }).await {
                Ok(_) | Err(Error::Failed(_) | Error::Damaged(_) | Error::Locked(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.prepare_books(changes, true).await?;
        for (at, shape) in shapes.iter().enumerate() {
            match self.prepare(shape, changes, now_us).await {
                Err(Error::Failed(cause) | Error::Damaged(cause)) => {
                    tracing::debug!(rollup = shape.name(), "{cause}");
                }
                Err(Error::Locked(_)) if matches!(changes, Changes::Deploy { .. }) => {
                    return Ok(at);
                }
                outcome => outcome?,
            }
        }
        Ok(shapes.len())
    }

    /// Takes the steps that a rollup needs.
    pub async fn prepare(
        &self,
        shape: &Arc<Shape>,
        changes: Changes<'_>,
        now_us: i64,
    ) -> Result<()> {
        self.prepare_books(changes, false).await?;
        let planner = Planner { shape, changes, now_us };
        let (is_command, mut pauses) =
            (matches!(changes, Changes::Command | Changes::Migrate), 0..PAUSES);
        while self.needs_steps(&planner).await? {
            let mut tx = self.begin_table_changes().await?;
            let steps = planner.steps(&mut tx, true).await?;
            match self.take_first(tx, &steps).await {
                // The service comes back by itself. A command waits, and lets readers through meanwhile.
                Err(Error::Locked(_)) if is_command && pauses.next().is_some() => {
                    tokio::time::sleep(PAUSE).await
                }
                outcome => outcome?,
            }
        }
        self.finish_upgrade(shape, now_us).await
    }

    async fn needs_steps(&self, planner: &Planner<'_>) -> Result<bool> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let steps = match planner.steps(&mut tx, false).await {
            Err(error) if error.passes() => return Err(error),
            Ok(steps) => tx.commit().await.map(|()| steps)?,
            // Catalogs are no part of a snapshot, so only a look under the lock can refuse.
            Err(_) => {
                drop(tx);
                let mut tx = self.begin_table_changes().await?;
                let steps = planner.steps(&mut tx, true).await?;
                tx.commit_table_changes().await.map(|()| steps)?
            }
        };
        self.check_managed(&steps).map(|()| !steps.is_empty())
    }

    async fn prepare_books(&self, changes: Changes<'_>, is_thorough: bool) -> Result<()> {
        loop {
            let mut tx = self.begin(Access::Snapshot).await?;
            let is_done = book_steps(&mut tx, is_thorough).await?.is_empty();
            if tx.reads_format_1 && matches!(changes, Changes::Command) {
                return Err(Error::not_upgraded());
            }
            tx.commit().await?;
            if is_done {
                return Ok(());
            }
            let mut tx = self.begin_table_changes().await?;
            let steps = book_steps(&mut tx, is_thorough).await?;
            self.take_first(tx, &steps).await?;
        }
    }

    async fn begin_table_changes(&self) -> Result<Transaction> {
        let mut tx = self.begin(Access::Write).await?;
        tx.lock_table_changes().await.map(|()| tx)
    }

    async fn take_first(&self, mut tx: Transaction, steps: &[Step]) -> Result<()> {
        self.check_managed(steps)?;
        tx.take_time().await?;
        for Step { statements, is_ddl } in steps.iter().take(1) {
            for statement in statements {
                if *is_ddl {
                    tx.change_table(statement).await?
                } else {
                    tx.script(statement).await?
                }
            }
        }
        tx.commit_table_changes().await
    }

    fn check_managed(&self, steps: &[Step]) -> Result<()> {
        if self.manages_tables || !steps.iter().any(|step| step.is_ddl) {
            return Ok(());
        }
        Err(Error::Refused(
            Problem::new("tables are missing or out of date, and `manage_tables` is false")
                .help("have the SQL run that `tallyfold ddl` prints"),
        ))
    }
}

/// Unless it `is_thorough`, an up-to-date `tallyfold_rollups` speaks for all of the books.
async fn book_steps(tx: &mut Transaction, is_thorough: bool) -> Result<Vec<Step>> {
    let dialect = tx.dialect().clone();
    if !has_books(tx).await? {
        if let Some(fault) = tx.encoding_fault().await? {
            return Err(Error::Refused(fault));
        }
        // Even with IF NOT EXISTS, creating a schema takes a right that few roles have.
        let mut lacks_schema = false;
        if let Some(schema) = &dialect.schema {
            let rest = format!("FROM pg_namespace WHERE nspname = {P}");
            let found = tx.fetch(&[("TRUE", SqlType::Bool)], &rest, &[Datum::text(schema)]).await?;
            lacks_schema = found.is_empty();
        }
        return Ok(vec![new_books(&dialect, lacks_schema)]);
    }
    let mut steps = Vec::from_iter(upgrade::fence(tx).await?);
    if is_thorough || tx.reads_format_1 {
        for table in books::tables() {
            steps.extend(match &tx.columns_of(&table.name).await?[..] {
                // Where one was dropped, the other books show what it lacks.
                [] => Some(Step::ddl(create_statement(&dialect, table))),
                columns => upgrade::table_step(tx, table, columns).await?,
            });
        }
    }
    Ok(steps)
}

fn new_books(dialect: &Dialect, lacks_schema: bool) -> Step {
    let schema = dialect.schema.iter().filter(|_| lacks_schema);
    let schema = schema.map(|name| format!("CREATE SCHEMA IF NOT EXISTS {}", dialect.quote(name)));
    let tables = books::tables().map(|table| create_statement(dialect, table));
    Step { statements: schema.chain(tables).collect(), is_ddl: true }
}

fn create_statement(dialect: &Dialect, table: &Table) -> String {
    match &table.name {
        name if *name == rejects::TABLE.name => rejects::create_statement(dialect),
        name if *name == repeats::TABLE.name => repeats::create_statement(dialect),
        _ => table.create(dialect),
    }
}
