//! `tallyfold rejects`

use super::{Common, rejects_list, rejects_retry};
use crate::error::Result;

/// Show or count again the events that a rollup could not count
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(rejects_list::Args),
    Retry(rejects_retry::Args),
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        match self.command {
            Command::List(args) => args.run(common).await,
            Command::Retry(args) => args.run(common).await,
        }
    }
}
