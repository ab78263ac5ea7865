//! `tallyfold status`

use indexmap::IndexSet;
use jiff::SignedDuration;

use super::table::{self, printable};
use super::{Common, print};
use crate::config::Needs;
use crate::error::{Error, Result};
use crate::kafka::{Inspector, Isolation};
use crate::report::sheet::{Entry, Sheet};
use crate::report::status::{self, Problem, RollupStatus, State, Status};
use crate::store::Store;

/// One cause tends to stop every partition alike.
const STOPS_SHOWN: usize = 8;

/// Show each rollup's lag, freshness, event accounting and stopped partitions
#[derive(clap::Args)]
#[command(after_help = "\
It exits 1 if a partition has stopped. Without Kafka it shows all but the lag.

Examples:
  tallyfold status
  tallyfold status --json | jq '.rollups[] | {rollup, lag}'")]
pub struct Args {
    /// Print JSON, with every partition
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        if !self.json {
            // Before all else, since it may be why the rest fails.
            print(format_args!("{}\n", printable(&plan.database.describe())))?;
        }
        let store = Store::open_existing(&plan.database)?;
        let inspector = Inspector::new(&plan.kafka, Isolation::Uncommitted)?;
        let status = status::read(&plan, &store, &inspector).await;
        // Closing the client waits for its threads, which nobody needs here.
        tokio::task::spawn_blocking(move || drop(inspector));
        let status = status?;
        match self.json {
            true => print(serde_json::to_string_pretty(&status).expect("keys are text"))?,
            false => print(render(&status))?,
        }
        let stopped = status.rollups.iter().filter(|rollup| rollup.state == State::Stopped);
        match Vec::from_iter(stopped.map(|rollup| rollup.rollup.as_str())).join(", ") {
            none if none.is_empty() => Ok(()),
            names => Err(Error::Failed(format!("{names} stopped on some partitions"))),
        }
    }
}

fn render(status: &Status) -> String {
    let mut sheet = Sheet::new([
        "rollup",
        "state",
        "lag",
        "freshness",
        "read",
        "counted",
        "filtered",
        "rejected",
        "expired",
    ]);
    for rollup in &status.rollups {
        let state = match rollup.state {
            State::Current => "current",
            State::Behind => "behind",
            State::Stopped => "STOPPED",
            State::NotStarted => "not started",
            State::Mismatched => "mismatched",
        };
        let events = &rollup.events;
        let counts =
            [events.read, events.counted, events.filtered, events.rejected, events.expired];
        let standing = [
            rollup.rollup.as_str().into(),
            state.into(),
            rollup.lag.map_or("?".into(), Entry::from),
            rollup.freshness_seconds.map_or("never".into(), age).into(),
        ];
        sheet.push(standing.into_iter().chain(counts.map(Entry::from)));
    }
    let unknown = status.kafka_errors.iter().map(|error| {
        let lines: Vec<_> = error.lines().map(printable).collect();
        format!("The lag is unknown: {}", lines.join("\n"))
    });
    let remarks = unknown.chain(status.rollups.iter().flat_map(remarks));
    remarks.fold(table::render(&sheet), |all, remark| all + "\n\n" + &remark)
}

fn age(seconds: f64) -> String {
    match seconds < 60.0 {
        true => format!("{seconds:.1}s"),
        false => format!("{:#}", SignedDuration::from_mins(seconds as i64 / 60)),
    }
}

fn remarks(rollup: &RollupStatus) -> Vec<String> {
    let explain = |Problem { cause, remedy }: &Problem| match remedy {
        Some(remedy) => format!("{}\nhelp: {}", printable(cause), printable(remedy)),
        None => printable(cause),
    };
    let (name, partial) = (printable(&rollup.rollup), &rollup.partial_buckets);
    let mut remarks = Vec::from_iter(rollup.problem.iter().map(explain));
    let stopped = rollup.partitions.iter().filter_map(|p| Some((p.partition, p.stopped.as_ref()?)));
    let (places, causes): (Vec<_>, IndexSet<_>) =
        stopped.map(|(partition, stop)| (partition.to_string(), explain(stop))).unzip();
    if !places.is_empty() {
        let (count, all) = (places.len(), rollup.partitions.len());
        let head =
            format!("{name} has stopped on {count} of {all} partitions: {}", places.join(", "));
        remarks.push(causes.iter().take(STOPS_SHOWN).fold(head, |all, cause| all + "\n" + cause));
    }
    remarks.extend(match (partial.count, &partial.first, &partial.last) {
        (0, ..) => None,
        (_, Entry::Null, _) => Some(format!("{name} is partial: it may lack events")),
        (1, only, _) => Some(format!("{name} has 1 partial bucket, which may lack events: {only}")),
        (count, first, last) => Some(format!(
            "{name} has {count} partial buckets, which may lack events: from {first} to {last}"
        )),
    });
    if rollup.events.rejected > 0 {
        remarks.push(format!("{name} has rejected events: `tallyfold rejects list` says why"));
    }
    remarks
}
