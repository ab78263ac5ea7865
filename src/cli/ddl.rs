//! `tallyfold ddl`

use super::{Common, print};
use crate::config::Needs;
use crate::core::rollup::Shape;
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::store::{self, Changes, Store};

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
        print(store.grants(&shapes))
    }
}
