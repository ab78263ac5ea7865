//! `tallyfold run`

use std::sync::Arc;

use super::{Common, signals};
use crate::commands::http;
use crate::commands::run::{self, Health, Mode};
use crate::config::Needs;
use crate::core::problem::Problem;
use crate::error::{Error, Result};

/// Run the service: keep every rollup's table current
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold run -c billing.toml    until SIGTERM, which flushes and exits 0
  tallyfold run --until-caught-up  as a batch job")]
pub struct Args {
    /// End once all that was published before the start is stored
    #[arg(long)]
    until_caught_up: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let stop = signals::stop_requested();
        let plan = common.plan(Needs::Everything)?;
        if plan.rollups().next().is_none() {
            return Err(Error::Usage(
                Problem::new("the configuration has no rollup").help("add [rollups.NAME]"),
            ));
        }
        let health = Arc::new(Health::default());
        http::serve(&plan, health.clone()).await?;
        let mode = if self.until_caught_up { Mode::UntilCaughtUp } else { Mode::Forever };
        run::run(plan, mode, health, stop).await
    }
}
