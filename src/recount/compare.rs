//! A recount beside the table: the rows that differ, and the buckets that were edited.

use std::collections::{BTreeMap, BTreeSet};

use super::repair::Repair;
use super::scope::Scope;
use super::tally::Counted;
use super::{Action, Difference, Findings};
use crate::rollup::{Cell, ControlTotal, Totals, Weights};
use crate::store::books::buckets::{Bucket, Buckets};
use crate::store::sql::{Datum, Transaction};
use crate::store::{Audit, Flaw, Layout, Result};

/// A proven bucket's rows as they would be after a rebuild.
#[derive(Default)]
struct Mended {
    /// Their control total at the stored revision, and at the present one.
    as_stored: ControlTotal,
    as_present: ControlTotal,
    has_unverifiable_rows: bool,
    surplus_keys: Vec<Datum<'static>>,
}

pub(super) struct Comparison<'a, F> {
    counted: &'a Counted,
    layout: &'a Layout,
    stored: &'a Buckets,
    scope: &'a Scope,
    weights: Weights,
    audit: Audit<'a>,
    /// A measure is rightly null in a row that began before it, until a rebuild.
    fills_measures: bool,
    seen: Totals,
    mended: BTreeMap<i64, Mended>,
    repair: Repair<'a>,
    findings: Findings,
    on_difference: F,
}

pub(super) async fn compare<'a>(
    tx: &mut Transaction,
    (counted, layout, stored, scope): (&'a Counted, &'a Layout, &'a Buckets, &'a Scope),
    action: Action,
    on_difference: impl FnMut(Difference<'_>),
) -> Result<(Findings, Repair<'a>)> {
    let mut comparison = Comparison {
        counted,
        layout,
        stored,
        scope,
        weights: layout.weights(),
        audit: Audit::new(layout, stored),
        fills_measures: action != Action::Verify,
        seen: Totals::new(0),
        mended: scope.proven.iter().map(|bucket| (*bucket, Mended::default())).collect(),
        repair: Repair::default(),
        findings: Findings::default(),
        on_difference,
    };
    layout.scan(tx, scope.first..=i64::MAX, |row| comparison.take_stored(row)).await?;
    counted.totals.rows().for_each(|(key, cells)| comparison.take_unseen(key, cells));
    Ok(comparison.finish())
}

impl<'a, F: FnMut(Difference<'_>)> Comparison<'a, F> {
    fn take_stored(&mut self, stored: Vec<Datum<'static>>) {
        let (layout, counted) = (self.layout, self.counted);
        let Some(bucket) = layout.bucket_of_row(&stored) else { return };
        let is_proven = self.scope.proven.contains(&bucket);
        // In any other bucket the recount decides alone.
        let needs_audit = !is_proven || self.is_partial(bucket) || !counted.expired_keys.is_empty();
        let share = if needs_audit { self.audit.add(&stored) } else { ControlTotal::default() };
        let Some(mended) = self.mended.get_mut(&bucket) else { return };
        let mut difference =
            Difference { layout, stored: Some(&stored), recounted: None, columns: &[] };
        let found =
            layout.parse_key(&stored).and_then(|key| Some((counted.totals.row(&key)?, key)));
        let Some((cells, key)) = found.filter(|(_, key)| self.seen.row(key).is_none()) else {
            self.findings.rows_compared += 1;
            (self.on_difference)(difference);
            return mended.surplus_keys.extend(stored.into_iter().take(layout.table.key_len));
        };
        self.seen.row_mut(&key);
        let began_in = if let Some(Datum::Int(revision)) = stored.last() {
            *revision
        } else {
            layout.revision
        };
        let recounted_at = |revision| {
            let mut recounted = Vec::with_capacity(stored.len());
            layout.push_row(&key, cells, revision, &mut recounted);
            (layout.differing_columns(&stored, &recounted), recounted)
        };
        if counted.expired_keys.row(&key).is_some() && !recounted_at(began_in).0.is_empty() {
            self.findings.unverifiable_rows += 1;
            mended.has_unverifiable_rows = true;
            return mended.as_stored += share;
        }
        self.findings.rows_compared += 1;
        let (columns, recounted) =
            recounted_at(if self.fills_measures { layout.revision } else { began_in });
        if !columns.is_empty() {
            (difference.recounted, difference.columns) = (Some(&recounted[..]), &columns[..]);
            self.findings.rows_wrong += 1;
            (self.on_difference)(difference);
        }
        let must_write = !columns.is_empty() || stored.last() != recounted.last();
        self.keep_row(bucket, &key, cells, must_write);
    }

    fn take_unseen(&mut self, key: &[u8], cells: &'a [Cell]) {
        let (layout, counted) = (self.layout, self.counted);
        let bucket = counted.shape.bucket_of(key);
        let has_expired =
            layout.expires_rows && counted.shape.last_event_at(cells) < self.scope.expired_before;
        if has_expired || !self.scope.proven.contains(&bucket) || self.seen.row(key).is_some() {
            return;
        }
        let mut recounted = Vec::new();
        layout.push_row(key, cells, layout.revision, &mut recounted);
        self.findings.rows_compared += 1;
        self.findings.rows_missing += 1;
        (self.on_difference)(Difference {
            layout,
            stored: None,
            recounted: Some(&recounted),
            columns: &[],
        });
        self.keep_row(bucket, key, cells, true);
    }

    fn keep_row(&mut self, bucket: i64, key: &[u8], cells: &'a [Cell], must_write: bool) {
        let (mended, present) = (self.mended.entry(bucket).or_default(), self.layout.revision);
        let revision = self.stored.get(&bucket).map_or(present, |books| books.control_revision);
        let share = self.weights.share(key, cells, revision);
        mended.as_stored += share;
        mended.as_present +=
            if revision == present { share } else { self.weights.share(key, cells, present) };
        self.repair.rows.extend(must_write.then(|| (key.to_vec(), cells)));
    }

    fn is_partial(&self, bucket: i64) -> bool {
        self.stored.get(&bucket).is_some_and(|books| books.partial)
    }

    fn finish(mut self) -> (Findings, Repair<'a>) {
        let (counted, scope, layout) = (self.counted, self.scope, self.layout);
        let mut flaws = self.audit.flaws(scope.first);
        let mut findings = std::mem::take(&mut self.findings);
        let first_live = counted.books.registration.first_live_bucket(&counted.shape.rollup);
        for (bucket, mended) in std::mem::take(&mut self.mended) {
            let (stored, was_edited) = (self.stored.get(&bucket), flaws.remove(&bucket).is_some());
            let mut books =
                Bucket { sum: counted.buckets[&bucket], ..stored.cloned().unwrap_or_default() };
            // Format 1 has no control totals.
            let fits = books.control_total.is_none_or(|total| total == mended.as_stored);
            let has_surplus = !mended.surplus_keys.is_empty();
            // Where events are missing, rows that somebody added may be the only record of them.
            let keeps_surplus = has_surplus && was_edited && self.is_partial(bucket);
            if keeps_surplus || mended.has_unverifiable_rows && was_edited && !fits {
                flaws.insert(bucket, Flaw::Edited);
            } else if bucket < first_live {
                findings.restored_buckets.push(bucket);
            } else if stored.is_none_or(|stored| stored.sum != books.sum)
                || !fits && !layout.expires_rows
            {
                findings.wrong_books.push(bucket);
            }
            if !keeps_surplus {
                findings.rows_surplus += (mended.surplus_keys.len() / layout.table.key_len) as u64;
                self.repair.surplus_keys.extend(mended.surplus_keys);
            }
            if !mended.has_unverifiable_rows {
                (books.control_total, books.control_revision) =
                    (Some(mended.as_present), layout.revision);
            } else if !was_edited {
                books.control_total = Some(mended.as_stored);
            }
            if let Some(doubt) =
                counted.doubts.get(&bucket).filter(|_| stored.is_none_or(|it| it.sum != books.sum))
            {
                books.mark_partial(doubt.cause());
            }
            self.repair.books.extend((stored != Some(&books)).then_some((bucket, books)));
        }
        let with =
            |wanted| flaws.iter().filter(move |(_, flaw)| **flaw == wanted).map(|(it, _)| *it);
        let unchecked =
            scope.unproven.iter().copied().chain((findings.unverifiable_rows > 0).then_some(0));
        let findings = Findings {
            events_read: counted.events_read(),
            buckets_compared: scope.proven.len(),
            unverifiable_buckets: scope.unproven.iter().copied().collect(),
            edited_buckets: with(Flaw::Edited).collect(),
            unknown_buckets: with(Flaw::Unknown).collect(),
            newly_rejected: counted.newly_rejected(),
            unchecked_measures: self.unchecked_measures(unchecked.collect()),
            imbalance: counted.books.imbalance(counted.shape.name()),
            ..findings
        };
        (findings, self.repair)
    }

    fn unchecked_measures(&self, buckets: BTreeSet<i64>) -> Vec<String> {
        let covered_up_to = |bucket| {
            self.stored.get(bucket).and_then(|it| it.control_total.and(Some(it.control_revision)))
        };
        let Some(revision) = buckets.iter().map(covered_up_to).min() else { return Vec::new() };
        let shape = &self.counted.shape;
        let measures =
            shape.aggregates.iter().zip(&self.layout.added_in).take(shape.rollup.measures.len());
        let unchecked = measures
            .filter(|(it, added_in)| !it.has_control_total() || Some(**added_in) > revision);
        unchecked.map(|(aggregate, _)| aggregate.name.clone()).collect()
    }
}
