//! `tallyfold rebuild`

use super::verify::Report;
use super::{Common, parse_time, print, progress_bar, table};
use crate::config::Needs;
use crate::error::{Error, Result};
use crate::pipeline::now_us;
use crate::recount::{self, Action, KafkaLog};
use crate::report::rollup_named;
use crate::rollup::{Bucketer, Shape};
use crate::store::{Changes, Store};

/// Replace a rollup's rows with a recount from Kafka, in one transaction, while the service runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold rebuild api_usage_daily                    mend all that Kafka still holds
  tallyfold rebuild api_usage_daily --from 2026-12-01  leave earlier buckets as they are")]
pub struct Args {
    rollup: String,
    /// Only the bucket of this date or time, in the rollup's zone, and later ones
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let rollup = rollup_named(&plan, &self.rollup)?;
        let (shape, stream) = (Shape::of(rollup), plan.stream_of(rollup));
        let from_bucket = match (&self.from, rollup.bucket) {
            (None, _) => i64::MIN,
            (Some(from), Some(_)) => Bucketer::new(rollup).bucket(parse_time(from, rollup)?),
            (Some(_), None) => {
                return Err(Error::Usage(format!(
                    "--from needs buckets, and {} has none",
                    rollup.name
                )));
            }
        };
        let store = Store::open_existing(&plan.database)?;
        if recount::refill_if_dropped(&plan, &store, &shape).await? {
            return print(match self.json {
                true => serde_json::json!({ "rollup": rollup.name, "refilled": true }).to_string(),
                false => format!(
                    "{}: the dropped table was filled again from Kafka",
                    table::printable(&rollup.name)
                ),
            });
        }
        if store.has_books().await? {
            // A new measure can be filled before the service has been deployed with it.
            store.prepare(&shape, Changes::Additions).await?;
        }
        let bar = progress_bar::new(0, format!("recounting {}", stream.topic));
        let mut log = KafkaLog::new(&plan, stream, bar.clone())?;
        let shapes = [shape.clone()];
        let mut findings = recount::recount(
            &store,
            &shapes,
            &mut log,
            Action::Rebuild { from_bucket },
            now_us(),
            |_, _| {},
        )
        .await?;
        bar.finish_and_clear();
        let report = Report::new(&shape, findings.pop().unwrap_or_default());
        print(match self.json {
            true => serde_json::to_string_pretty(&report).expect("keys are text"),
            false => report.describe(&format!(
                "{} of {} rows were mended",
                report.rows_different, report.rows_compared
            )),
        })
    }
}
