//! `tallyfold rejects list`

use super::{Common, print, table};
use crate::commands::report::sheet::Sheet;
use crate::commands::report::{rejects, rollup_named};
use crate::config::Needs;
use crate::error::Result;
use crate::services::store::{RejectExample, Store};

/// Show rejected events by cause, with counts and an example
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold rejects list                         of every rollup
  tallyfold rejects list api_usage_daily --json  of one, for a script")]
pub struct Args {
    /// Only this rollup's
    rollup: Option<String>,
    /// Also those that a retry has since counted or filtered
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let rollups = match &self.rollup {
            Some(name) => vec![rollup_named(&plan, name)?.clone()],
            None => plan.rollups().cloned().collect(),
        };
        let store = Store::open_existing(&plan.database)?;
        let causes = rejects::by_cause(&store, &rollups, self.all).await?;
        if self.json {
            return print(serde_json::to_string_pretty(&causes).expect("keys are text"));
        }
        if causes.is_empty() {
            return print("No rejected events.");
        }
        let mut sheet = Sheet::new(["rollup", "events", "cause", "example", "detail"]);
        for cause in causes {
            let RejectExample { topic, partition, offset, element, cause: whole } = cause.example;
            let element = String::from_iter(element.map(|it| format!("[{it}]")));
            sheet.push([
                cause.rollup.into(),
                cause.events.into(),
                cause.cause.into(),
                format!("{topic}/{partition}@{offset}{element}").into(),
                whole.split_once(": ").map_or("", |(_, detail)| detail).into(),
            ]);
        }
        print(table::render(&sheet))
    }
}
