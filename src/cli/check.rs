//! `tallyfold check`

use super::{Common, print, table};
use crate::commands::check::{self, Finding, Level};
use crate::config::Needs;
use crate::error::{Error, Result};

/// Try the configuration on the real services and events, and write nothing
#[derive(clap::Args)]
#[command(after_help = "\
Exits 1 if it finds a problem, and 2 if the configuration is invalid.

Examples:
  tallyfold check                            before a deployment
  tallyfold check --offline -c billing.toml  in CI, with no services and no secrets")]
pub struct Args {
    /// Check only the file
    #[arg(long)]
    offline: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sample: SampleSize,
}

#[derive(clap::Args)]
pub struct SampleSize {
    /// How many of a topic's newest events to read
    #[arg(
        long = "sample",
        value_name = "N",
        default_value = "2000",
        value_parser = clap::value_parser!(u32).range(1..=1_000_000)
    )]
    pub events: u32,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(if self.offline { Needs::Nothing } else { Needs::Everything });
        let plan = plan.inspect_err(|error| {
            if self.json {
                let _ = print_json(&[Finding::problem("configuration", error.problem())]);
            }
        })?;
        let mut findings = check::configuration(&plan, &common.config);
        if !self.offline {
            findings.extend(check::services(&plan, self.sample.events).await?);
        }
        if self.json {
            print_json(&findings)?;
        } else {
            findings.iter().try_for_each(|finding| print(text(finding)))?;
        }
        match findings.iter().filter(|finding| finding.level == Level::Problem).count() {
            0 => Ok(()),
            1 => Err(Error::Failed("found 1 problem".into())),
            problems => Err(Error::failed(format!("found {problems} problems"))),
        }
    }
}

fn print_json(findings: &[Finding]) -> Result<()> {
    let ok = findings.iter().all(|finding| finding.level != Level::Problem);
    print(format_args!("{:#}", serde_json::json!({ "ok": ok, "findings": findings })))
}

fn text(Finding { level, subject, message, help }: &Finding) -> String {
    let label = match level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Problem => "PROBLEM",
    };
    let help = help.iter().map(|help| format!("\n         help: {}", table::printable(help)));
    let finding = table::printable(&format!("{subject}: {message}"));
    format!("{label:8} {finding}{}", String::from_iter(help))
}
