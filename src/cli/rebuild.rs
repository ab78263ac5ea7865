//! `tallyfold rebuild`

use std::sync::Arc;

use super::confirm::Consent;
use super::findings::Report;
use super::table::printable;
use super::{Common, parse_time, print, progress_bar};
use crate::commands::recount::{self, Action, KafkaLog, Options};
use crate::commands::report::rollup_named;
use crate::config::{Needs, Plan};
use crate::core::rollup::{Bucketer, Shape};
use crate::error::{Error, Result};
use crate::services::clock::now_us;
use crate::services::store::{Changes, Dropped, Snapshot, Store};

/// Replace a rollup's rows with a recount from Kafka, in one transaction, while the service runs
#[derive(clap::Args)]
#[command(after_help = "\
It touches only buckets that Kafka still holds in full. It asks only before it starts over on a
dropped table that had rows which no event gives.

Examples:
  tallyfold rebuild api_usage_daily --dry-run          see what it would add, change and delete
  tallyfold rebuild api_usage_daily                    mend all that Kafka still holds
  tallyfold rebuild api_usage_daily --from 2026-12-01  leave earlier buckets as they are")]
pub struct Args {
    rollup: String,
    /// Only the bucket of this date or time, in the rollup's zone, and later ones
    #[arg(long, value_name = "DATE")]
    from: Option<String>,
    /// Say what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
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
                return Err(Error::usage(format!(
                    "--from needs buckets, and {} has none",
                    rollup.name
                )));
            }
        };
        let store = Store::open_existing(&plan.database)?;
        if let Some(dropped) = store.dropped(&shape).await? {
            return self.start_over(&plan, &store, &shape, dropped).await;
        }
        if !self.dry_run && store.read(Snapshot::has_books).await? {
            // A new measure can be filled before the service is started with it.
            store.prepare(&shape, Changes::Command, now_us()).await?;
        }
        let bar = progress_bar::new(0, format!("recounting {}", stream.topics.join(", ")));
        let mut log = KafkaLog::new(&plan, stream, bar.clone())?;
        let (shapes, action) =
            ([shape.clone()], Action::Rebuild { from_bucket, is_dry_run: self.dry_run });
        let options = Options { action, now_us: now_us(), limits: plan.flush };
        let mut findings = recount::recount(&store, &shapes, &mut log, &options, |_, _| {}).await?;
        bar.finish_and_clear();
        let findings = findings.pop().unwrap_or_default();
        let (changes, report) = (findings.changes(), Report::new(&shape, findings));
        print(match (self.json, self.dry_run) {
            (true, _) => serde_json::to_string_pretty(&report).expect("keys are text"),
            (_, true) => report.describe(&format!("dry run: {changes}; nothing was written")),
            _ => report.describe(&changes),
        })?;
        report.unmendable().inspect(|fault| eprintln!("warning: {fault}"));
        Ok(())
    }

    async fn start_over(
        &self,
        plan: &Plan,
        store: &Store,
        shape: &Arc<Shape>,
        dropped: Dropped,
    ) -> Result<()> {
        let (name, had) = (shape.name(), dropped.buckets.describe(dropped.bucket_kind));
        let effect =
            format!("the dropped table had {had}; the new one gets only what Kafka still holds");
        if self.dry_run {
            return self.conclude(name, &format!("{effect}; nothing was written"), None);
        }
        if dropped.has_carried {
            eprintln!("{}: {effect}, and no edits that were accepted", printable(name));
            self.consent.require()?;
        }
        let filled = recount::refill(plan, store, shape, &effect).await?;
        let has = filled.describe(shape.rollup.bucket);
        let text = format!(
            "the dropped table was filled again from Kafka. It had {had}, and now has {has}"
        );
        self.conclude(name, &text, Some([dropped.buckets.count, filled.count]))
    }

    fn conclude(&self, name: &str, text: &str, buckets: Option<[i64; 2]>) -> Result<()> {
        print(match self.json {
            true => serde_json::json!({
                "rollup": name, "refilled": buckets.is_some(),
                "buckets_before": buckets.map(|it| it[0]), "buckets_after": buckets.map(|it| it[1]),
            })
            .to_string(),
            false => printable(&format!("{name}: {text}")),
        })
    }
}
