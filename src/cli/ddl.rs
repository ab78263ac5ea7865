//! `tallyfold ddl`

use super::{Common, print};
use crate::config::Needs;
use crate::error::Result;
use crate::pipeline::now_us;
use crate::rollup::Shape;
use crate::store::sql::{Dialect, Engine};
use crate::store::{self, Changes, Store, books};

/// Print the SQL that creates or updates the tables, and the rights needed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold ddl | psql \"$ADMIN_URL\"   what this database still lacks
  tallyfold ddl --offline             everything, for an empty database")]
pub struct Args {
    /// Don't look at the database; assume that it is empty
    #[arg(long)]
    offline: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let store = Store::open_existing(&plan.database)?;
        let shapes: Vec<_> = plan.rollups().map(Shape::of).collect();
        let deploy = Changes::Deploy { group: &plan.kafka.group };
        let steps = match self.offline {
            true => store.steps_from_nothing(&shapes),
            false => match store.steps(&shapes, deploy, now_us()).await {
                Err(store::Error::NoFile(_)) => store.steps_from_nothing(&shapes),
                steps => steps?,
            },
        };
        if steps.is_empty() {
            print("-- The tables are up to date.\n")?;
        }
        for step in steps {
            print(format_args!("BEGIN;\n{};\nCOMMIT;\n", step.statements.join(";\n")))?;
        }
        let own = books::tables().map(|table| table.name.as_str());
        print(rights(
            store.dialect(),
            own.into_iter().chain(shapes.iter().map(|shape| shape.name())),
        ))
    }
}

/// As comments, since only the DBA knows the role's name.
fn rights<'a>(dialect: &Dialect, tables: impl Iterator<Item = &'a str>) -> String {
    if dialect.engine == Engine::Sqlite {
        return "-- tallyfold needs to write to the database's file and to its folder.".into();
    }
    let schema =
        dialect.schema.iter().map(|name| format!("GRANT USAGE ON SCHEMA {}", dialect.quote(name)));
    let tables = tables
        .map(|name| format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {}", dialect.table(name)));
    let grants = schema
        .chain(tables)
        .map(|grant| format!("{grant} TO tallyfold;").replace(['\n', '\r'], "\n-- "));
    grants.fold("-- The role in `database.url` needs these rights:".into(), |all, grant| {
        all + "\n-- " + &grant
    })
}
