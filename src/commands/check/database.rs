//! The database's connection, tables and rights.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;

use super::Finding;
use crate::config::Plan;
use crate::core::problem::Problem;
use crate::core::rollup::Shape;
use crate::services::clock::now_us;
use crate::services::store::{Changes, Error, Result, Snapshot, Store};

const SUBJECT: &str = "database";

pub async fn check(plan: &Plan) -> Result<Vec<Finding>> {
    let store = Store::open_existing(&plan.database)?;
    let mut findings = vec![Finding::ok(SUBJECT, format!("it is {}", plan.database.describe()))];
    match examine(plan, &store, &mut findings).await {
        Ok(()) => {}
        Err(Error::NoFile(_)) if plan.database.manage_tables && can_create_file(plan) => {
            findings.push(Finding::ok(SUBJECT, "`run` will create the file and its tables"));
        }
        Err(error) => findings.push(Finding::problem(SUBJECT, error.problem())),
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
    let has_books = store.read(Snapshot::has_books).await?;
    findings.push(Finding::ok(SUBJECT, "connected"));
    match store.read(Snapshot::encoding_fault).await? {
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
                Problem::new("it is missing or out of date, and `manage_tables` is false")
                    .help("have the SQL run that `tallyfold ddl` prints"),
            ),
            Err(error) if error.passes() => return Err(error),
            Err(error) => Finding::problem(subject, error.problem()),
        });
    }

    let refusals =
        store.missing_rights(&Vec::from_iter(plan.rollups().map(Shape::of)), &pending).await?;
    if refusals.is_empty() {
        findings.push(Finding::ok(SUBJECT, "this user has the rights needed"));
    }
    let help = "`tallyfold ddl` prints the tables and the rights needed";
    findings.extend(
        refusals.into_iter().map(|it| Finding::problem(SUBJECT, Problem::new(it).help(help))),
    );
    Ok(())
}
