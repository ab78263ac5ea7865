//! `tallyfold verify`

use std::sync::Arc;

use super::findings::{Report, RowDifference};
use super::{Common, print, progress_bar, table};
use crate::config::Needs;
use crate::error::{Error, Result};
use crate::pipeline::now_us;
use crate::recount::{self, Action, Difference, KafkaLog};
use crate::report::rollup_named;
use crate::rollup::Shape;
use crate::store::Store;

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
            let bar = progress_bar::new(0, format!("recounting {}", stream.topic));
            let mut log = KafkaLog::new(&plan, stream, bar.clone())?;
            let (mut differences, mut printed) = (Vec::new(), Ok(()));
            let on_difference = |shape: &Shape, difference: Difference<'_>| {
                let difference = RowDifference::of(&difference);
                if self.json {
                    differences.push((shape.name().to_owned(), difference));
                } else if printed.is_ok() {
                    printed =
                        bar.suspend(|| print(table::printable(&difference.describe(shape.name()))));
                }
            };
            let findings = recount::recount(
                &store,
                &shapes,
                &mut log,
                Action::Verify,
                now_us(),
                on_difference,
            )
            .await?;
            bar.finish_and_clear();
            printed?;
            for (shape, findings) in shapes.iter().zip(findings) {
                let its = differences.extract_if(.., |(name, _)| name == shape.name());
                let mut report = Report::new(shape, findings);
                report.differences = Some(its.map(|(_, difference)| difference).collect());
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
            print(serde_json::to_string_pretty(&reports).expect("keys are text"))?;
        }
        match Vec::from_iter(reports.iter().filter_map(Report::fault)) {
            none if none.is_empty() => Ok(()),
            faults => Err(Error::Failed(faults.join("\n"))),
        }
    }
}
