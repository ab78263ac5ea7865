//! A recount beside the table: the rows that differ, and their repair.

use std::collections::{BTreeMap, BTreeSet};

use super::Action;
use super::tally::Counted;
use crate::fold::BucketSum;
use crate::rollup::{Cell, Function, Sketch, Totals};
use crate::store::books::{buckets, gaps};
use crate::store::sql::{Column, Datum, Fields, P, Transaction};
use crate::store::{Layout, Result, Role};

/// Floats add up differently in a different order.
const RELATIVE_TOLERANCE: f64 = 1e-9;
const ABSOLUTE_TOLERANCE: f64 = 1e-6;

/// A row that is wrong, missing or should not be there. Both sides are rows of `layout`.
pub struct Difference<'a> {
    pub layout: &'a Layout,
    pub stored: Option<&'a [Datum<'a>]>,
    pub recounted: Option<&'a [Datum<'a>]>,
    /// Where both sides exist, the columns in which they differ.
    pub columns: &'a [usize],
}

#[derive(Debug, Default)]
pub struct Findings {
    pub events_read: i64,
    pub buckets_compared: usize,
    pub rows_compared: u64,
    pub rows_different: u64,
    /// Buckets that Kafka no longer holds in full. They are neither compared nor touched.
    pub unverifiable_buckets: Vec<i64>,
    /// Rows without a bucket that have outlived `keep`, and may once have expired.
    pub unverifiable_rows: u64,
    /// Events that were counted, and that the present configuration would reject.
    pub newly_rejected: i64,
}

pub async fn compare(
    tx: &mut Transaction,
    counted: Counted,
    action: Action,
    mut on_difference: impl FnMut(Difference<'_>),
) -> Result<Findings> {
    let layout = Layout::new(&counted.shape, &counted.registration);
    let scope = Scope::find(tx, &layout, &counted, action).await?;
    let mut findings = Findings {
        events_read: counted.events_read,
        buckets_compared: scope.whole.len(),
        newly_rejected: counted.newly_rejected,
        ..Findings::default()
    };
    let mends = action != Action::Verify;
    let (mut seen, mut to_write, mut to_delete) = (Totals::new(0), Vec::new(), Vec::new());
    let mut check_stored = |stored: Vec<Datum<'static>>| {
        let key = layout.parse_key(&stored);
        if key.as_ref().is_some_and(|key| counted.expired_keys.row(key).is_some()) {
            findings.unverifiable_rows += 1;
            return;
        }
        findings.rows_compared += 1;
        let mut difference =
            Difference { layout: &layout, stored: Some(&stored), recounted: None, columns: &[] };
        let found = key.and_then(|key| counted.totals.row(&key).map(|cells| (key, cells)));
        let Some((key, cells)) = found.filter(|(key, _)| seen.row(key).is_none()) else {
            findings.rows_different += 1;
            on_difference(difference);
            return to_delete.extend(stored.into_iter().take(layout.table.key_len));
        };
        seen.row_mut(&key);
        // A measure is rightly null in a row that began before it, until a rebuild.
        let revision = match stored.last() {
            Some(Datum::Int(revision)) if !mends => *revision,
            _ => layout.revision,
        };
        let mut recounted = Vec::with_capacity(stored.len());
        layout.push_row(&key, cells, revision, &mut recounted);
        let columns = differing_columns(&layout, &stored, &recounted);
        if !columns.is_empty() {
            (difference.recounted, difference.columns) = (Some(&recounted[..]), &columns[..]);
            findings.rows_different += 1;
            on_difference(difference);
        }
        if !columns.is_empty() || stored.last() != recounted.last() {
            to_write.push((key.clone(), cells));
        }
    };
    for (condition, scalars) in scope.conditions(&layout) {
        tx.scan(&layout.table, &condition, &scalars, &mut check_stored).await?;
    }
    for (key, cells) in counted.totals.rows() {
        let is_left_out = !scope.whole.contains(&counted.shape.bucket_of(key))
            || counted.expired_keys.row(key).is_some();
        if !is_left_out && seen.row(key).is_none() {
            let mut recounted = Vec::new();
            layout.push_row(key, cells, layout.revision, &mut recounted);
            findings.rows_compared += 1;
            findings.rows_different += 1;
            on_difference(Difference {
                layout: &layout,
                stored: None,
                recounted: Some(&recounted),
                columns: &[],
            });
            to_write.push((key.to_vec(), cells));
        }
    }
    if mends {
        tx.delete_keys(&layout.table, &to_delete).await?;
        replace_rows(tx, &layout, to_write).await?;
        buckets::replace(tx, counted.shape.name(), &scope.wrong_sums).await?;
        gaps::mark_partial(tx, counted.shape.name(), None).await?;
    }
    Ok(Findings { unverifiable_buckets: scope.unverifiable.into_iter().collect(), ..findings })
}

/// The buckets that are known to the table, the books or the recount.
#[derive(Default)]
struct Scope {
    whole: BTreeSet<i64>,
    unverifiable: BTreeSet<i64>,
    /// The right sums of whole buckets whose stored sums are not.
    wrong_sums: BTreeMap<i64, BucketSum>,
}

impl Scope {
    async fn find(
        tx: &mut Transaction,
        layout: &Layout,
        counted: &Counted,
        action: Action,
    ) -> Result<Self> {
        let stored = buckets::read(tx, counted.shape.name(), "", &[]).await?;
        let mut all = BTreeSet::from([0]);
        if counted.shape.rollup.bucket.is_some() {
            let Column { sql_type, .. } = layout.table.columns[0];
            let rest = format!("FROM {} GROUP BY bucket", tx.name(&layout.table));
            let in_table = tx.fetch(&[("bucket", sql_type)], &rest, &[]).await?;
            let in_table = in_table.into_iter().filter_map(|row| Fields::new(row).maybe_int());
            let mut first = counted.registration.expired_before.unwrap_or(i64::MIN);
            if let Action::Rebuild { from_bucket } = action {
                first = first.max(from_bucket);
            }
            let known = in_table.chain(stored.keys().chain(counted.buckets.keys()).copied());
            all = known.filter(|bucket| *bucket >= first).collect();
        }
        let mut scope = Self::default();
        for bucket in all {
            let sum = counted.buckets.get(&bucket).copied().unwrap_or_default();
            if sum != stored.get(&bucket).map(|stored| stored.sum).unwrap_or_default() {
                if !counted.is_whole {
                    scope.unverifiable.insert(bucket);
                    continue;
                }
                scope.wrong_sums.insert(bucket, sum);
            }
            scope.whole.insert(bucket);
        }
        Ok(scope)
    }

    /// Conditions that select the whole buckets' rows, one for each run of them.
    fn conditions(&self, layout: &Layout) -> Vec<(String, Vec<Datum<'static>>)> {
        let whole: Vec<_> = self.whole.iter().copied().collect();
        let runs = whole.chunk_by(|a, b| self.unverifiable.range(*a..*b).next().is_none());
        let condition = |run: &[i64]| match layout.shape.rollup.bucket {
            None => (String::new(), Vec::new()),
            Some(_) => {
                let ends = [run[0], run[run.len() - 1]];
                let ends =
                    ends.map(|bucket| Datum::of_time(bucket, layout.table.columns[0].sql_type));
                (format!("WHERE bucket BETWEEN {P} AND {P}"), ends.into())
            }
        };
        runs.map(condition).collect()
    }
}

fn differing_columns(layout: &Layout, stored: &[Datum<'_>], recounted: &[Datum<'_>]) -> Vec<usize> {
    let columns = (layout.table.key_len..).zip(&layout.parts);
    let differs = |(column, (aggregate, role)): &(usize, &(usize, Role))| {
        let function = layout.shape.aggregates[*aggregate].function;
        let estimate = |bytes: &[u8]| match Sketch::from_bytes(function, bytes)?.estimate(function)
        {
            Cell::Int(count) => Some(count as f64),
            Cell::Float(number) => Some(number),
            _ => None,
        };
        match (&stored[*column], &recounted[*column]) {
            (stored, recounted) if stored == recounted => false,
            (Datum::Float(stored), Datum::Float(recounted))
                if matches!(function, Function::Sum | Function::Avg) =>
            {
                let is_near = (stored - recounted).abs()
                    <= ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * recounted.abs();
                !is_near
            }
            // A sketch's bytes depend on the order of its events; its estimate does not.
            (Datum::Bytes(stored), Datum::Bytes(recounted)) if *role == Role::Sketch => {
                estimate(stored) != estimate(recounted)
            }
            _ => true,
        }
    };
    columns.filter(differs).map(|(column, _)| column).collect()
}

async fn replace_rows(
    tx: &mut Transaction,
    layout: &Layout,
    mut rows: Vec<(Vec<u8>, &[Cell])>,
) -> Result<()> {
    rows.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let replace = layout.table.on_conflict_replace(tx.dialect());
    for rows in rows.chunks(tx.dialect().bulk_rows(layout.table.columns.len())) {
        let mut datums = Vec::new();
        for (key, cells) in rows {
            layout.push_row(key, cells, layout.revision, &mut datums);
        }
        tx.insert(&layout.table, &datums, &replace).await?;
    }
    Ok(())
}
