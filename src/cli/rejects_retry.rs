//! `tallyfold rejects retry`

use super::{Common, print, progress_bar, table};
use crate::commands::recount::{KafkaLog, Retried, retry_rejects};
use crate::commands::report::rollup_named;
use crate::config::Needs;
use crate::core::progress::Tally;
use crate::core::rollup::Shape;
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::store::{Changes, Store};

/// Count the rejected events that the mended configuration accepts, each once
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold rejects retry                  of every rollup
  tallyfold rejects retry api_usage_daily  of one")]
pub struct Args {
    /// Only this rollup's
    rollup: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let rollups = match &self.rollup {
            Some(name) => vec![rollup_named(&plan, name)?],
            None => plan.rollups().collect(),
        };
        let store = Store::open_existing(&plan.database)?;
        let mut reports = Vec::new();
        for rollup in rollups {
            let shape = Shape::of(rollup);
            // The mend may not have been deployed yet.
            store.prepare(&shape, Changes::Command, now_us()).await?;
            let bar = progress_bar::new(0, format!("retrying {}", table::printable(&rollup.name)));
            let mut log =
                KafkaLog::new(&plan, plan.stream_of(rollup), indicatif::ProgressBar::hidden())?;
            let Retried { tally, without_bytes, last_cause } = retry_rejects(
                &store,
                &shape,
                &mut log,
                (plan.flush.max_repeat_memory_bytes, now_us()),
                &bar,
            )
            .await?;
            bar.finish_and_clear();
            let Tally { counted, filtered, rejected, expired } = tally;
            if self.json {
                reports.push(serde_json::json!({
                    "rollup": rollup.name, "counted": counted, "filtered": filtered, "expired": expired,
                    "still_rejected": rejected, "without_bytes": without_bytes,
                }));
                continue;
            }
            let mut line = format!(
                "{}: {counted} counted, {filtered} filtered, {expired} expired, {rejected} still rejected",
                rollup.name
            );
            line.extend(last_cause.map(|cause| format!(" (such as: {cause})")));
            line.extend(
                (without_bytes > 0)
                    .then(|| format!(", {without_bytes} whose bytes are no longer kept")),
            );
            print(table::printable(&line))?;
        }
        if self.json {
            print(format_args!("{:#}", serde_json::Value::Array(reports)))
        } else {
            Ok(())
        }
    }
}
