//! The database's connection, tables and rights.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;

use super::Finding;
use crate::config::Plan;
use crate::pipeline::now_us;
use crate::rollup::Shape;
use crate::store::books::rollups::Registration;
use crate::store::sql::{Engine, Fields, Mode, SqlType, Table};
use crate::store::{Changes, Error, Layout, Result, Step, Store, books};

const SUBJECT: &str = "database";

pub async fn check(plan: &Plan) -> Result<Vec<Finding>> {
    let store = Store::open_existing(&plan.database)?;
    let mut findings = vec![Finding::ok(SUBJECT, format!("it is {}", plan.database.describe()))];
    match examine(plan, &store, &mut findings).await {
        Ok(()) => {}
        Err(Error::NoFile(_)) if plan.database.manage_tables && can_create_file(plan) => {
            findings.push(Finding::ok(SUBJECT, "`run` will create the file and its tables"));
        }
        Err(error) => findings.push(Finding::problem(SUBJECT, error)),
    }
    Ok(findings)
}

fn can_create_file(plan: &Plan) -> bool {
    plan.database.url.expose().parse::<SqliteConnectOptions>().is_ok_and(|options| {
        let file = Path::new(".").join(options.get_filename());
        let folder = file.parent().and_then(|folder| folder.metadata().ok());
        !file.exists() && folder.is_some_and(|it| it.is_dir() && !it.permissions().readonly())
    })
}

async fn examine(plan: &Plan, store: &Store, findings: &mut Vec<Finding>) -> Result<()> {
    let has_books = store.has_books().await?;
    findings.push(Finding::ok(SUBJECT, "connected"));
    match store.begin(Mode::Snapshot).await?.encoding_fault().await? {
        // `run` goes on with the totals that such a database already holds.
        Some(fault) if has_books => findings.push(Finding::warning(SUBJECT, fault)),
        Some(fault) => return Err(Error::Refused(fault)),
        None => {}
    }

    let (mut pending, deploy) = (Vec::new(), Changes::Deploy { group: &plan.kafka.group });
    for rollup in plan.rollups() {
        let subject = format!("table {}", rollup.name);
        findings.push(match store.steps(&[Shape::of(rollup)], deploy, now_us()).await {
            Ok(steps) if steps.is_empty() => Finding::ok(subject, "it is up to date"),
            Ok(steps) if plan.database.manage_tables || !steps.iter().any(|step| step.is_ddl) => {
                pending.extend(steps);
                Finding::ok(subject, "`run` will create or update it")
            }
            Ok(_) => Finding::problem(
                subject,
                "it is missing or out of date, and `manage_tables` is false\n\
                 help: have the SQL run that `tallyfold ddl` prints",
            ),
            Err(error) if error.passes() => return Err(error),
            Err(error) => Finding::problem(subject, error),
        });
    }

    let mut refusals = Vec::from_iter(creation_refusal(store, &pending).await?);
    let layouts = plan.rollups().map(Shape::of).map(|it| Layout::new(&it, &Registration::new(&it)));
    let totals = Vec::from_iter(layouts.map(|layout| layout.table));
    for table in books::tables().into_iter().chain(&totals) {
        refusals.extend(use_refusal(store, table).await?);
    }
    if refusals.is_empty() {
        findings.push(Finding::ok(SUBJECT, "this user has the rights needed"));
    }
    let help = "help: `tallyfold ddl` prints the tables and the rights needed";
    findings.extend(refusals.iter().map(|it| Finding::problem(SUBJECT, format!("{it}\n{help}"))));
    Ok(())
}

/// Why the tables that `pending` creates can't be created, if so.
async fn creation_refusal(store: &Store, pending: &[Step]) -> Result<Option<String>> {
    let mut statements = pending.iter().flat_map(|step| &step.statements);
    let Some(create) = statements.rfind(|it| it.starts_with("CREATE TABLE")) else {
        return Ok(None);
    };
    let dialect = store.dialect();
    let mut tx = store.begin(Mode::Write).await?;
    let refusal = match dialect.engine {
        Engine::Postgres => {
            let named = dialect.schema.as_ref().map(|name| dialect.literal(name));
            let may_create = format!(
                "coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace \
                 WHERE nspname = {}), {} AND has_database_privilege(current_database(), 'CREATE'))",
                named.as_deref().unwrap_or("current_schema()"),
                named.is_some(),
            );
            let answer = tx.fetch(&[(may_create, SqlType::Bool)], "", &[]).await?;
            (!Fields::new(answer.concat()).flag()).then(|| "it lacks CREATE on the schema".into())
        }
        // Preparing a statement checks its rights, and does not run it.
        Engine::MySql => {
            let probe =
                format!("SET @probe = {}; PREPARE probe FROM @probe", dialect.literal(create));
            refusal_in(tx.script(&probe).await)?
        }
        Engine::Sqlite => None,
    };
    Ok(refusal.map(|cause| format!("this user can't create tables: {cause}")))
}

/// Tries each kind of statement on no rows, in a transaction that is never committed.
async fn use_refusal(store: &Store, ours: &Table) -> Result<Option<String>> {
    let (dialect, name) = (store.dialect(), &ours.name);
    let mut tx = store.begin(Mode::Write).await?;
    let columns = tx.columns_of(name).await?;
    // In PostgreSQL and SQLite whoever creates a table may use it. MySQL grants that apart, and
    // checks the right before it looks for the table.
    if columns.is_empty() && dialect.engine != Engine::MySql {
        return Ok(None);
    }
    // The user's own columns, generated ones too, are never written. `run` adds those of new measures.
    let mut written = ours.columns.clone();
    written.retain(|column| columns.is_empty() || columns.contains(&column.name));
    let Some(last) = written.last() else { return Ok(None) };
    let (table, list, column) =
        (dialect.table(name), dialect.names(&written), dialect.quote(&last.name));
    for statement in [
        format!("INSERT INTO {table} ({list}) SELECT {list} FROM {table} WHERE 1 = 0"),
        format!("UPDATE {table} SET {column} = {column} WHERE 1 = 0"),
        format!("DELETE FROM {table} WHERE 1 = 0"),
    ] {
        let refusal = refusal_in(tx.script(&statement).await)?;
        if let Some(cause) = refusal.filter(|it| !columns.is_empty() || it.contains("denied")) {
            return Ok(Some(format!("this user can't read and change {name}: {cause}")));
        }
    }
    Ok(None)
}

fn refusal_in(outcome: Result<()>) -> Result<Option<String>> {
    match outcome {
        Ok(()) => Ok(None),
        Err(Error::Failed(cause) | Error::Denied(cause)) => Ok(Some(cause)),
        Err(error) => Err(error),
    }
}
