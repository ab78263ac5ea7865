//! What a recount found, as `verify` and `rebuild` report it.

use std::cell::RefCell;

use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::table::printable;
use crate::commands::recount::{Difference, Findings};
use crate::commands::report::sheet::{Entry, show, visible_columns};
use crate::core::problem::Problem;
use crate::core::rollup::{Shape, bucket_text};
use crate::services::spill::Spill;
use crate::services::store::Datum;

/// Buckets beyond this many are counted, not named, in text.
const BUCKETS_NAMED: usize = 10;

#[derive(Serialize)]
pub struct Report {
    rollup: String,
    events_read: i64,
    buckets_compared: usize,
    pub rows_compared: u64,
    pub rows_different: u64,
    rows_added: u64,
    rows_changed: u64,
    rows_deleted: u64,
    buckets_with_wrong_books: Vec<String>,
    restored_buckets: Vec<String>,
    edited_buckets: Vec<String>,
    unknown_buckets: Vec<String>,
    unverifiable_buckets: Vec<String>,
    unverifiable_rows: u64,
    unchecked_measures: Vec<String>,
    events_newly_rejected: i64,
    #[serde(serialize_with = "as_text")]
    damage: Option<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Differences>,
}

fn as_text<S: Serializer>(problem: &Option<Problem>, out: S) -> Result<S::Ok, S::Error> {
    problem.as_ref().map(Problem::to_string).serialize(out)
}

/// Every row of a table can differ, so they wait on disk, as JSON. They are written once.
#[derive(Default)]
pub struct Differences(RefCell<Spill>);

impl Differences {
    pub fn push(&mut self, difference: &RowDifference) -> Result<(), Problem> {
        self.0.get_mut().push(0, &serde_json::to_string(difference).expect("keys are text"))
    }
}

impl Serialize for Differences {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut list = out.serialize_seq(None)?;
        while let Some(some) = self.0.borrow_mut().pop::<String>(0).map_err(S::Error::custom)? {
            for json in some {
                list.serialize_element(&RawValue::from_string(json).map_err(S::Error::custom)?)?;
            }
        }
        list.end()
    }
}

type Named = indexmap::IndexMap<String, Entry>;

#[derive(Serialize)]
pub struct RowDifference {
    key: Named,
    /// Null if the row is missing.
    stored: Option<Named>,
    /// Null if the row should not exist.
    recounted: Option<Named>,
}

impl Report {
    pub fn new(shape: &Shape, findings: Findings) -> Self {
        let names = |buckets: &[i64]| {
            buckets.iter().map(|it| bucket_text(shape.rollup.bucket, *it)).collect()
        };
        Self {
            rollup: shape.name().into(),
            events_read: findings.events_read,
            buckets_compared: findings.buckets_compared,
            rows_compared: findings.rows_compared,
            rows_different: findings.rows_different(),
            rows_added: findings.rows_missing,
            rows_changed: findings.rows_wrong,
            rows_deleted: findings.rows_surplus,
            buckets_with_wrong_books: names(&findings.wrong_books),
            restored_buckets: names(&findings.restored_buckets),
            edited_buckets: names(&findings.edited_buckets),
            unknown_buckets: names(&findings.unknown_buckets),
            unverifiable_buckets: names(&findings.unverifiable_buckets),
            unverifiable_rows: findings.unverifiable_rows,
            unchecked_measures: findings.unchecked_measures,
            events_newly_rejected: findings.newly_rejected,
            damage: findings.imbalance,
            differences: None,
        }
    }

    /// The verdict, and what it does not cover.
    pub fn describe(&self, verdict: &str) -> String {
        let mut lines =
            vec![format!("{}: {verdict} ({} events recounted)", self.rollup, self.events_read)];
        let of_buckets = [
            ("brought back by the longer `keep`", &self.restored_buckets),
            ("their books differ from their events", &self.buckets_with_wrong_books),
            ("EDITED, and left as they are since Kafka can't put them right", &self.edited_buckets),
            ("UNKNOWN to tallyfold, and left as they are", &self.unknown_buckets),
            (
                "unverifiable from Kafka, which does not hold them in full",
                &self.unverifiable_buckets,
            ),
        ];
        let of_buckets = of_buckets.iter().filter(|(_, buckets)| !buckets.is_empty());
        lines.extend(of_buckets.map(|(what, buckets)| format!("{what}: {}", some_of(buckets))));
        if self.unverifiable_rows > 0 {
            let rows = self.unverifiable_rows;
            lines.push(format!(
                "unverifiable from Kafka, since they may have expired and begun anew: {rows} rows"
            ));
        }
        if self.unverifiable_rows > 0 || !self.unverifiable_buckets.is_empty() {
            lines.push(match &self.unchecked_measures[..] {
                [] => "their control totals cover every measure".into(),
                some => format!("their control totals don't cover {}", some.join(", ")),
            });
        }
        if self.events_newly_rejected > 0 {
            lines.push(format!(
                "{} events that were once accepted no longer are, which makes their buckets \
                 unverifiable; a field that a new measure uses may need `?`",
                self.events_newly_rejected
            ));
        }
        Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n  ")
    }

    /// What is wrong that a rebuild does not mend, and what to do.
    pub fn unmendable(&self) -> Option<Problem> {
        let (name, buckets) =
            (&self.rollup, [&self.edited_buckets[..], &self.unknown_buckets].concat());
        (!buckets.is_empty()).then(|| {
            Problem::new(format!("{name} has rows that are not as tallyfold wrote them, and no recount can replace them: {}", some_of(&buckets))).help(format!("put them back from a backup; or, if the edits are meant, run `tallyfold accept-edits {name}`"))
        })
    }

    /// Why `verify` fails, if it does.
    pub fn fault(&self) -> Option<Problem> {
        let name = &self.rollup;
        let differs = self.rows_added + self.rows_changed + self.rows_deleted > 0
            || !self.buckets_with_wrong_books.is_empty();
        let mendable = differs.then(|| {
            Problem::new(format!("{name} differs from its events")).help(format!(
                "`tallyfold rebuild {name}` mends what Kafka holds in full; --dry-run shows how"
            ))
        });
        self.damage.clone().or(Problem::all(mendable.into_iter().chain(self.unmendable())))
    }
}

pub fn some_of(buckets: &[String]) -> String {
    let (named, rest) = buckets.split_at(buckets.len().min(BUCKETS_NAMED));
    let more = rest.last().map(|last| format!(", and {} more up to {last}", rest.len()));
    named.join(", ") + &more.unwrap_or_default()
}

impl RowDifference {
    pub fn of(Difference { layout, stored, recounted, columns }: &Difference<'_>) -> Self {
        let named = |row: &[Datum<'_>], columns: &[usize]| {
            columns.iter().map(|at| (layout.column_name(*at).into(), show(&row[*at]))).collect()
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

    pub fn describe(&self, rollup: &str) -> String {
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
