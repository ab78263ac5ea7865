//! `tallyfold accept-gap`

use indicatif::ProgressBar;

use super::{Common, parse_time, print, table};
use crate::commands::recount::{KafkaLog, Resume, Resumed, accept_gap};
use crate::commands::report::rollup_named;
use crate::config::Needs;
use crate::core::rollup::Shape;
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::store::Store;

/// Resume a rollup's stopped partitions, and record what was lost
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold accept-gap banner_clicks_daily                          after retention or truncation
  tallyfold accept-gap banner_clicks_daily --from 2026-12-01T08:00  after a move to a mirror")]
pub struct Args {
    rollup: String,
    /// Where to go on in another log: earliest, latest, or a time that Kafka's timestamps are searched for
    #[arg(long, value_name = "WHEN")]
    from: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let rollup = rollup_named(&plan, &self.rollup)?;
        let from = match self.from.as_deref() {
            None => None,
            Some("earliest") => Some(Resume::Earliest),
            Some("latest") => Some(Resume::Latest),
            Some(time) => Some(Resume::At(parse_time(time, rollup)?)),
        };
        let store = Store::open_existing(&plan.database)?;
        let mut log = KafkaLog::new(&plan, plan.stream_of(rollup), ProgressBar::hidden())?;
        let resumed = accept_gap(&store, &Shape::of(rollup), &mut log, from, now_us()).await?;
        if self.json {
            let entry = |gap: &Resumed| {
                serde_json::json!({
                    "topic": &*gap.partition.topic, "partition": gap.partition.number, "cause": gap.cause,
                    "from_offset": gap.offsets.start, "to_offset": gap.offsets.end,
                })
            };
            return print(format_args!(
                "{:#}",
                resumed.iter().map(entry).collect::<serde_json::Value>()
            ));
        }
        let name = table::printable(&rollup.name);
        for Resumed { partition, cause, offsets, .. } in &resumed {
            let (from, to) = (offsets.start, offsets.end);
            print(format_args!(
                "{partition}: {cause}; {name} goes on at offset {to} instead of {from}"
            ))?;
        }
        print(match resumed.is_empty() {
            true => format!("{name} has no gap to accept."),
            false => {
                "This is recorded in tallyfold_gaps, and the buckets around it are marked partial."
                    .into()
            }
        })
    }
}
