//! `tallyfold verify`

use std::collections::HashMap;
use std::io::{BufWriter, Write, stdout};
use std::sync::Arc;

use super::findings::{Differences, Report, RowDifference};
use super::{Common, print, progress_bar, table, written};
use crate::commands::recount::{self, Action, Difference, KafkaLog, Options};
use crate::commands::report::rollup_named;
use crate::config::Needs;
use crate::core::problem::Problem;
use crate::core::rollup::Shape;
use crate::error::{Error, Result};
use crate::services::clock::now_us;
use crate::services::store::Store;

/// Check the tables against Kafka and their control totals, while the service runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold verify                         every rollup; exit 1 if a row differs or was edited
  tallyfold verify api_usage_daily --json  one, for a script")]
pub struct Args {
    /// Only this rollup
    rollup: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let only = self.rollup.map(|name| rollup_named(&plan, &name)).transpose()?;
        let store = Store::open_existing(&plan.database)?;
        let mut reports = Vec::new();
        for stream in &plan.streams {
            let rollups = stream
                .rollups
                .iter()
                .filter(|rollup| only.is_none_or(|only| Arc::ptr_eq(only, rollup)));
            let shapes: Vec<_> = rollups.map(Shape::of).collect();
            if shapes.is_empty() {
                continue;
            }
            let bar = progress_bar::new(0, format!("recounting {}", stream.topics.join(", ")));
            let mut log = KafkaLog::new(&plan, stream, bar.clone())?;
            let (mut differences, mut kept) = (HashMap::<_, Differences>::new(), Ok(()));
            let on_difference = |shape: &Shape, difference: Difference<'_>| {
                let (name, difference) = (shape.name(), RowDifference::of(&difference));
                if kept.is_ok() {
                    kept = match self.json {
                        true => differences
                            .entry(name.to_owned())
                            .or_default()
                            .push(&difference)
                            .map_err(Error::from),
                        false => {
                            bar.suspend(|| print(table::printable(&difference.describe(name))))
                        }
                    };
                }
            };
            let options = Options { action: Action::Verify, now_us: now_us(), limits: plan.flush };
            let findings =
                recount::recount(&store, &shapes, &mut log, &options, on_difference).await?;
            bar.finish_and_clear();
            kept?;
            for (shape, findings) in shapes.iter().zip(findings) {
                let mut report = Report::new(shape, findings);
                report.differences = Some(differences.remove(shape.name()).unwrap_or_default());
                if !self.json {
                    let verdict = format!(
                        "{} of {} rows differ",
                        report.rows_different, report.rows_compared
                    );
                    print(report.describe(&verdict))?;
                }
                reports.push(report);
            }
        }
        if self.json {
            let mut out = BufWriter::new(stdout().lock());
            let json = serde_json::to_writer_pretty(&mut out, &reports).map_err(Into::into);
            written(json.and_then(|()| writeln!(out)).and_then(|()| out.flush()))?;
        }
        Problem::all(reports.iter().filter_map(Report::fault))
            .map_or(Ok(()), |faults| Err(faults.into()))
    }
}
