//! `tallyfold verify`

use std::sync::Arc;

use serde::Serialize;

use super::{Common, print, progress_bar, table};
use crate::config::Needs;
use crate::error::{Error, Result};
use crate::pipeline::now_us;
use crate::recount::{self, Action, Difference, Findings, KafkaLog};
use crate::report::rollup_named;
use crate::report::sheet::{Entry, show, visible_columns};
use crate::rollup::{BucketSize, Shape};
use crate::store::Store;
use crate::store::sql::Datum;

/// Buckets beyond this many are counted, not named, in text.
const BUCKETS_NAMED: usize = 10;

/// Recount from Kafka while the service runs, and show each row that differs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold verify                         every rollup; exit 1 if a row differs
  tallyfold verify api_usage_daily --json  one, for a script")]
pub struct Args {
    /// Only this rollup
    rollup: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What a recount found, as `verify` and `rebuild` report it.
#[derive(Serialize)]
pub(super) struct Report {
    rollup: String,
    events_read: i64,
    buckets_compared: usize,
    pub rows_compared: u64,
    pub rows_different: u64,
    unverifiable_buckets: Vec<Entry>,
    unverifiable_rows: u64,
    events_newly_rejected: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    differences: Option<Vec<RowDifference>>,
}

type Named = indexmap::IndexMap<String, Entry>;

#[derive(Serialize)]
struct RowDifference {
    key: Named,
    /// Null if the row is missing.
    stored: Option<Named>,
    /// Null if the row should not exist.
    recounted: Option<Named>,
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
                let differences = Some(its.map(|(_, difference)| difference).collect());
                let report = Report { differences, ..Report::new(shape, findings) };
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
        match reports.iter().find(|report| report.rows_different > 0) {
            Some(Report { rollup, .. }) => Err(Error::Failed(format!(
                "{rollup} differs from its events\nhelp: `tallyfold rebuild {rollup}` mends it"
            ))),
            None => Ok(()),
        }
    }
}

impl Report {
    pub fn new(shape: &Shape, findings: Findings) -> Self {
        let bucket = |bucket: &i64| match shape.rollup.bucket {
            None => "all time".into(),
            Some(BucketSize::Seconds(_)) => show(&Datum::Time(*bucket)),
            Some(_) => show(&Datum::Date(*bucket)),
        };
        Self {
            rollup: shape.name().into(),
            events_read: findings.events_read,
            buckets_compared: findings.buckets_compared,
            rows_compared: findings.rows_compared,
            rows_different: findings.rows_different,
            unverifiable_buckets: findings.unverifiable_buckets.iter().map(bucket).collect(),
            unverifiable_rows: findings.unverifiable_rows,
            events_newly_rejected: findings.newly_rejected,
            differences: None,
        }
    }

    /// The verdict, and what it does not cover.
    pub fn describe(&self, verdict: &str) -> String {
        let mut text = format!(
            "{}: {verdict} ({} events recounted)",
            table::printable(&self.rollup),
            self.events_read
        );
        if !self.unverifiable_buckets.is_empty() {
            let buckets = &self.unverifiable_buckets;
            let mut names: Vec<_> =
                buckets.iter().take(BUCKETS_NAMED).map(ToString::to_string).collect();
            if let [_, .., last] | [last] = &buckets[names.len()..] {
                names.push(format!("and {} more up to {last}", buckets.len() - names.len()));
            }
            text += &format!(
                "\n  unverifiable and skipped, since Kafka no longer holds them in full: {}",
                names.join(", ")
            );
        }
        if self.unverifiable_rows > 0 {
            text += &format!(
                "\n  unverifiable and skipped, since they have outlived `keep`: {} rows",
                self.unverifiable_rows
            );
        }
        if self.events_newly_rejected > 0 {
            text += &format!(
                "\n  {} events that were once accepted no longer are, which makes their buckets \
                 unverifiable; a field that a new measure uses may need `?`",
                self.events_newly_rejected
            );
        }
        text
    }
}

impl RowDifference {
    fn of(Difference { layout, stored, recounted, columns }: &Difference<'_>) -> Self {
        let named = |row: &[Datum<'_>], columns: &[usize]| {
            columns
                .iter()
                .map(|at| (layout.table.columns[*at].name.clone(), show(&row[*at])))
                .collect()
        };
        let visible = visible_columns(layout);
        let (key, measures) = visible.split_at(layout.shape.key_kinds.len());
        let shown = if columns.is_empty() { measures } else { columns };
        Self {
            key: stored.or(*recounted).map(|row| named(row, key)).unwrap_or_default(),
            stored: stored.map(|row| named(row, shown)),
            recounted: recounted.map(|row| named(row, shown)),
        }
    }

    fn describe(&self, rollup: &str) -> String {
        let list = |named: &Named| {
            let pair = |(name, entry): (&String, &Entry)| match entry {
                Entry::Null => format!("{name}=NULL"),
                entry => format!("{name}={entry}"),
            };
            named.iter().map(pair).collect::<Vec<_>>().join(" ")
        };
        let finding = match (self.stored.as_ref().map(list), self.recounted.as_ref().map(list)) {
            (Some(stored), Some(recounted)) => {
                format!("the table has {stored}, but the events give {recounted}")
            }
            (Some(stored), None) => format!("no event gives this row, which has {stored}"),
            (None, recounted) => {
                format!("the row is missing; the events give {}", recounted.unwrap_or_default())
            }
        };
        format!("{rollup} [{}]: {finding}", list(&self.key))
    }
}
