//! The command line, a file for each command.

mod accept_edits;
mod accept_gap;
mod check;
mod completions;
mod confirm;
mod ddl;
mod demo;
mod event_file;
mod findings;
mod init;
mod logging;
mod migrate;
mod preview;
mod produce;
mod progress_bar;
mod query;
mod rebuild;
mod rejects;
mod rejects_list;
mod rejects_retry;
mod run;
mod signals;
mod status;
mod table;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};

use crate::config::{self, Needs, Plan};
use crate::core::rollup::Rollup;
use crate::error::{Error, Result};
use logging::LogFormat;

/// Turns Kafka events into always-current totals in your SQL database, exactly once.
#[derive(Parser)]
#[command(name = "tallyfold", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

/// The options of every command.
#[derive(clap::Args)]
struct Common {
    /// The configuration file
    #[arg(
        short,
        long,
        global = true,
        value_name = "FILE",
        env = "TALLYFOLD_CONFIG",
        default_value = "tallyfold.toml"
    )]
    config: PathBuf,
    /// How logs are written to standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "TALLYFOLD_LOG_FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
    /// How the command says which database it uses, unless its output does.
    #[arg(skip)]
    announce: Option<fn(&str)>,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Check(check::Args),
    Preview(preview::Args),
    Produce(produce::Args),
    Run(run::Args),
    Status(status::Args),
    Query(query::Args),
    Verify(verify::Args),
    Rebuild(rebuild::Args),
    Rejects(rejects::Args),
    AcceptGap(accept_gap::Args),
    AcceptEdits(accept_edits::Args),
    Migrate(migrate::Args),
    Ddl(ddl::Args),
    Completions(completions::Args),
}

impl Common {
    fn plan(&self, needs: Needs) -> Result<Arc<Plan>> {
        let plan = config::load_for(needs, &self.config).map_err(Box::new)?;
        if let Some(announce) = self.announce.filter(|_| needs == Needs::Everything) {
            announce(&format!("using {}", plan.database.describe()));
        }
        Ok(Arc::new(plan))
    }
}

/// Exit 0 is success, 1 a failure or a difference found, 2 bad usage or configuration.
pub fn main() -> ExitCode {
    let Cli { command, mut common } = Cli::parse();
    let is_service = matches!(command, Command::Run(_));
    logging::init(common.log_format, is_service);
    if !matches!(command, Command::Check(_) | Command::Status(_)) {
        common.announce = Some(logging::announcer(common.log_format, is_service));
    }
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.expect("threads can be started");
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo(args) => args.run().await,
            Command::Init(args) => args.run().await,
            Command::Check(args) => args.run(&common).await,
            Command::Preview(args) => args.run(&common),
            Command::Produce(args) => args.run(&common).await,
            Command::Completions(args) => args.run(),
            Command::Run(args) => args.run(&common).await,
            Command::Status(args) => args.run(&common).await,
            Command::Query(args) => args.run(&common).await,
            Command::Rejects(args) => args.run(&common).await,
            Command::Verify(args) => args.run(&common).await,
            Command::Rebuild(args) => args.run(&common).await,
            Command::AcceptGap(args) => args.run(&common).await,
            Command::AcceptEdits(args) => args.run(&common).await,
            Command::Migrate(args) => args.run(&common).await,
            Command::Ddl(args) => args.run(&common).await,
        }
    });
    let code = match outcome {
        Ok(()) => 0,
        Err(error) => {
            let code = if error.is_usage() { 2 } else { 1 };
            logging::report(error, common.log_format);
            code
        }
    };
    // A call to a broker that is down may still be blocking.
    runtime.shutdown_background();
    ExitCode::from(code)
}

/// An option's date or time, in microseconds. Without an offset it is in the rollup's zone.
fn parse_time(text: &str, rollup: &Rollup) -> Result<i64> {
    let time = crate::core::expr::parse_instant(text, &rollup.time_zone);
    time.map(|time| time.as_microsecond()).map_err(Error::usage)
}

/// Writes a line to standard output.
fn print(text: impl std::fmt::Display) -> Result<()> {
    use std::io::Write;
    written(writeln!(std::io::stdout().lock(), "{text}"))
}

/// A reader that has gone, as `head` does, is no failure.
fn written(outcome: std::io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("can't write the output: {error}")))
        }
        _ => Ok(()),
    }
}
