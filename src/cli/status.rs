//! `tallyfold status`

use indexmap::IndexSet;
use jiff::SignedDuration;

use super::table::{self, printable};
use super::{Common, print};
use crate::commands::report::sheet::{Entry, Sheet, show};
use crate::commands::report::status::{
    self, PartialBuckets, PartitionStatus, RollupStatus, State, Status,
};
use crate::config::Needs;
use crate::core::problem::Problem;
use crate::core::value::amount;
use crate::error::{Error, Result};
use crate::services::kafka::{Inspector, Isolation};
use crate::services::store::{Datum, HistoryEntry, Snapshot, Store};

/// One cause tends to stop every partition alike.
const STOPS_SHOWN: usize = 8;

/// Show each rollup's lag, freshness, event accounting and stopped partitions
#[derive(clap::Args)]
#[command(after_help = "\
It exits 1 if a partition has stopped or books are damaged. Without Kafka it shows all but the lag.

Examples:
  tallyfold status
  tallyfold status --json | jq '.rollups[] | {rollup, lag}'")]
pub struct Args {
    /// Show what commands have done to the stored rows instead
    #[arg(long)]
    history: bool,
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
        if self.history {
            let history = history(&store).await?;
            return print(match self.json {
                true => serde_json::to_string_pretty(&history).expect("keys are text"),
                false => table::render(&history),
            });
        }
        let inspector = Inspector::new(&plan.kafka, Isolation::Uncommitted)?;
        let status = status::read(&plan, &store, &inspector).await;
        // Closing the client waits for its threads, which nobody needs here.
        tokio::task::spawn_blocking(move || drop(inspector));
        let status = status?;
        match self.json {
            true => print(serde_json::to_string_pretty(&status).expect("keys are text"))?,
            false => print(render(&status))?,
        }
        let faults =
            status.rollups.iter().filter_map(|RollupStatus { rollup, state, .. }| match state {
                State::Stopped => Some(format!("{rollup} stopped on some partitions")),
                State::Damaged => Some(format!("the books of {rollup} are damaged")),
                _ => None,
            });
        match Vec::from_iter(faults).join("; ") {
            none if none.is_empty() => Ok(()),
            faults => Err(Error::Failed(printable(&faults).into())),
        }
    }
}

async fn history(store: &Store) -> Result<Sheet> {
    let mut sheet = Sheet::new(["recorded_at", "rollup", "command", "effect"]);
    for HistoryEntry { rollup, recorded_at, command, effect } in
        store.read(Snapshot::history).await?
    {
        let second = recorded_at - recorded_at % 1_000_000;
        sheet.push([show(&Datum::Time(second)), rollup.into(), command.into(), effect.into()]);
    }
    Ok(sheet)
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
            State::Damaged => "DAMAGED",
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
    let others = status.other_rollups.iter().map(|other| {
        let ran = match &other.last_ran_at {
            Entry::Null => "never ran".into(),
            time => format!("last ran at {time}"),
        };
        let (name, kept) = (printable(&other.rollup), amount(other.rejects_kept, "reject"));
        format!("{name} is stored, but not in this configuration. It {ran}, and keeps the bytes of {kept}.")
    });
    let remarks = unknown.chain(status.rollups.iter().flat_map(remarks)).chain(others);
    remarks.fold(table::render(&sheet), |all, remark| all + "\n\n" + &remark)
}

fn age(seconds: f64) -> String {
    match seconds < 60.0 {
        true => format!("{seconds:.1}s"),
        false => format!("{:#}", SignedDuration::from_mins(seconds as i64 / 60)),
    }
}

fn remarks(rollup: &RollupStatus) -> Vec<String> {
    let explain = |Problem { message, help }: &Problem| {
        Problem { message: printable(message), help: help.as_deref().map(printable) }.to_string()
    };
    let (name, partial) = (printable(&rollup.rollup), &rollup.partial_buckets);
    let mut remarks = Vec::from_iter(rollup.problem.iter().map(explain));
    let place = |it: &PartitionStatus| match rollup.topics.len() {
        1 => it.partition.to_string(),
        _ => format!("{}/{}", it.topic, it.partition),
    };
    let stopped = rollup.partitions.iter().filter_map(|p| Some((p, p.stopped.as_ref()?)));
    let (places, causes): (Vec<_>, IndexSet<_>) =
        stopped.map(|(partition, stop)| (place(partition), explain(stop))).unzip();
    if !places.is_empty() {
        let (count, all) = (places.len(), rollup.partitions.len());
        let head =
            format!("{name} has stopped on {count} of {all} partitions: {}", places.join(", "));
        remarks.push(causes.iter().take(STOPS_SHOWN).fold(head, |all, cause| all + "\n" + cause));
    }
    if partial.count > 0 {
        let head = match partial.first {
            Entry::Null => format!("{name} is partial, so its totals may be off"),
            _ => format!(
                "{name} has {}, whose totals may be off: {}",
                amount(partial.count, "partial bucket"),
                span(partial)
            ),
        };
        let causes = rollup
            .partial_causes
            .iter()
            .map(|it| format!("\n  {}: {}", span(&it.buckets), printable(&it.cause)));
        remarks.push(head + &String::from_iter(causes));
    }
    if rollup.events.rejected > 0 {
        remarks.push(format!("{name} has rejected events: `tallyfold rejects list` says why"));
    }
    remarks
}

fn span(buckets: &PartialBuckets) -> String {
    match (&buckets.first, &buckets.last) {
        (Entry::Null, _) => "all time".into(),
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("from {first} to {last}"),
    }
}
