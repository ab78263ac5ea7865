//! A recount beside the table: the rows that differ, and the buckets that were edited.

use std::collections::{BTreeMap, BTreeSet};

use super::coverage::Coverage;
use super::pass::Recounted;
use super::rows::{RecountedRows, RowSet};
use super::{Action, Difference, Findings, Options};
use crate::core::progress::Tally;
use crate::core::rollup::{Cell, ControlTotal, Weights};
use crate::error::Result;
use crate::services::spill::Spill;
use crate::services::store::{
    Audit, Bucket, Buckets, Datum, Flaw, Layout, Rebuilt, RollupLock, Snapshot,
};

/// A rollup's table at one moment. Only a rebuild that writes locks it.
pub enum HeldTable {
    Read(Box<Snapshot>),
    Locked(Box<RollupLock>),
}

impl HeldTable {
    pub fn snapshot(&mut self) -> &mut Snapshot {
        match self {
            Self::Read(snapshot) => snapshot,
            Self::Locked(lock) => &mut lock.snapshot,
        }
    }
}

/// A proven bucket's rows as they would be after a rebuild.
#[derive(Default)]
struct Mended {
    /// Their control total at the stored revision, and at the present one.
    as_stored: ControlTotal,
    as_present: ControlTotal,
    has_unverifiable_rows: bool,
    surplus_rows: u64,
}

/// What the table has for one of the recount's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Match {
    Nothing,
    Same,
    /// A rebuild writes the recount's.
    Other,
}

pub struct Comparison<'a, F> {
    recounted: &'a Recounted,
    layout: &'a Layout,
    stored: &'a Buckets,
    coverage: &'a Coverage,
    weights: Weights,
    audit: Audit<'a>,
    /// A measure is rightly null in a row that began before it, until a rebuild.
    fills_measures: bool,
    audits_all: bool,
    /// For each row of the part that is being compared.
    matches: Vec<Match>,
    mended: BTreeMap<i64, Mended>,
    /// The bucket and key of each row that no event gives, for a rebuild that writes.
    surplus: Option<Spill>,
    findings: Findings,
    on_difference: F,
}

impl<'a, F: FnMut(Difference<'_>)> Comparison<'a, F> {
    pub fn new(
        (recounted, layout, stored, coverage): (
            &'a Recounted,
            &'a Layout,
            &'a Buckets,
            &'a Coverage,
        ),
        action: Action,
        on_difference: F,
    ) -> Self {
        Self {
            recounted,
            layout,
            stored,
            coverage,
            weights: layout.weights(),
            audit: Audit::new(layout, stored),
            fills_measures: action != Action::Verify,
            audits_all: false,
            matches: Vec::new(),
            mended: coverage.proven.iter().map(|bucket| (*bucket, Mended::default())).collect(),
            surplus: action.writes().then(Spill::default),
            findings: Findings::default(),
            on_difference,
        }
    }

    /// A table that is locked is mended on the way.
    pub async fn run(
        mut self,
        mut rows: RecountedRows,
        mut table: HeldTable,
        options: &Options,
    ) -> Result<Findings> {
        let (layout, coverage, mut outcome) = (self.layout, self.coverage, Ok(()));
        if rows.has_spilled {
            rows.spill()?;
        }
        self.audits_all = rows.has_expired_keys;
        self.matches = vec![Match::Nothing; rows.held.totals.len()];
        let take = |stored: Vec<_>| {
            let is_proven =
                layout.bucket_of_row(&stored).is_some_and(|it| coverage.proven.contains(&it));
            if outcome.is_ok() {
                outcome = if is_proven && rows.has_spilled {
                    rows.set_aside(&stored)
                } else {
                    self.take_stored(&rows.held, stored)
                };
            }
        };
        table.snapshot().rows(layout, coverage.first..=i64::MAX, take).await?;
        outcome?;
        self.end_part(&rows.held, &mut table).await?;
        let mut shards = 0..0;
        while rows.has_spilled {
            shards = rows.hold_shards_after(&shards, options.limits.max_memory_bytes / 4)?;
            rows.has_spilled = !shards.is_empty();
            self.matches = vec![Match::Nothing; rows.held.totals.len()];
            for shard in shards.clone() {
                while let Some(stored) = rows.stored_rows(shard)? {
                    stored
                        .into_iter()
                        .try_for_each(|stored| self.take_stored(&rows.held, stored))?;
                }
            }
            self.end_part(&rows.held, &mut table).await?;
            table.snapshot().keep_alive().await?;
        }
        self.finish(table, options.now_us).await
    }

    fn take_stored(&mut self, part: &RowSet, stored: Vec<Datum<'static>>) -> Result<()> {
        let layout = self.layout;
        let Some(bucket) = layout.bucket_of_row(&stored) else { return Ok(()) };
        // In any other bucket the recount decides alone.
        let needs_audit =
            !self.coverage.proven.contains(&bucket) || self.is_partial(bucket) || self.audits_all;
        let share = if needs_audit { self.audit.add(&stored) } else { ControlTotal::default() };
        let Some(mended) = self.mended.get_mut(&bucket) else { return Ok(()) };
        let mut difference =
            Difference { layout, stored: Some(&stored), recounted: None, columns: &[] };
        let found = layout.parse_key(&stored).and_then(|key| part.totals.position(&key));
        let Some(at) = found.filter(|at| self.matches[*at] == Match::Nothing) else {
            self.findings.rows_compared += 1;
            (self.on_difference)(difference);
            mended.surplus_rows += 1;
            let key = (bucket, &stored[..layout.key_len()]);
            return Ok(self.surplus.iter_mut().try_for_each(|surplus| surplus.push(0, &key))?);
        };
        self.matches[at] = Match::Same;
        let (key, cells) = (part.totals.keys().get(at), part.totals.cells(at));
        let began_in = if let Some(Datum::Int(it)) = stored.last() { *it } else { layout.revision };
        let recounted_at = |revision| {
            let mut recounted = Vec::with_capacity(stored.len());
            layout.push_row(key, cells, revision, &mut recounted);
            (layout.differing_columns(&stored, &recounted), recounted)
        };
        if part.expired_keys.position(key).is_some() && !recounted_at(began_in).0.is_empty() {
            self.findings.unverifiable_rows += 1;
            mended.has_unverifiable_rows = true;
            mended.as_stored += share;
            return Ok(());
        }
        self.findings.rows_compared += 1;
        let (columns, recounted) =
            recounted_at(if self.fills_measures { layout.revision } else { began_in });
        if !columns.is_empty() {
            (difference.recounted, difference.columns) = (Some(&recounted[..]), &columns[..]);
            self.findings.rows_wrong += 1;
            (self.on_difference)(difference);
        }
        if !columns.is_empty() || stored.last() != recounted.last() {
            self.matches[at] = Match::Other;
        }
        self.keep_row(bucket, key, cells);
        Ok(())
    }

    /// Once every stored row with one of the part's keys has been taken, the rest are missing.
    async fn end_part(&mut self, part: &RowSet, table: &mut HeldTable) -> Result<()> {
        let (layout, shape) = (self.layout, &self.recounted.shape);
        for (at, (key, cells)) in part.totals.rows().enumerate() {
            let bucket = shape.bucket_of(key);
            let has_expired =
                layout.expires_rows && shape.last_event_at(cells) < self.coverage.expired_before;
            if self.matches[at] != Match::Nothing
                || has_expired
                || !self.coverage.proven.contains(&bucket)
            {
                continue;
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
            self.matches[at] = Match::Other;
            self.keep_row(bucket, key, cells);
        }
        if let HeldTable::Locked(lock) = table {
            let others =
                part.totals.rows().zip(&self.matches).filter(|(_, it)| **it == Match::Other);
            let mut rows = Vec::from_iter(others.map(|(row, _)| row));
            rows.sort_unstable_by_key(|(key, _)| *key);
            lock.replace_rows(layout, rows.into_iter()).await?;
        }
        Ok(())
    }

    fn keep_row(&mut self, bucket: i64, key: &[u8], cells: &[Cell]) {
        let (mended, present) = (self.mended.entry(bucket).or_default(), self.layout.revision);
        let revision = self.stored.get(&bucket).map_or(present, |books| books.control_revision);
        let share = self.weights.share(key, cells, revision);
        mended.as_stored += share;
        mended.as_present +=
            if revision == present { share } else { self.weights.share(key, cells, present) };
    }

    fn is_partial(&self, bucket: i64) -> bool {
        self.stored.get(&bucket).is_some_and(|books| books.partial)
    }

    async fn finish(mut self, table: HeldTable, now_us: i64) -> Result<Findings> {
        let (findings, buckets, spared) = self.judge_buckets();
        let mut lock = match table {
            HeldTable::Read(snapshot) => return Ok(snapshot.end().await.map(|()| findings)?),
            HeldTable::Locked(lock) => lock,
        };
        let mut surplus = self.surplus.take().unwrap_or_default();
        while let Some(rows) = surplus.pop::<(i64, Vec<Datum>)>(0)? {
            let keys = rows.into_iter().filter(|(bucket, _)| !spared.contains(bucket));
            lock.delete_rows(self.layout, &Vec::from_iter(keys.flat_map(|(_, key)| key))).await?;
        }
        let is_changed = findings.rows_different() > 0 || !findings.wrong_books.is_empty();
        let (tallies, effect) = (self.corrected_tallies(), is_changed.then(|| findings.changes()));
        let rebuilt =
            Rebuilt { buckets, tallies, expired_before: self.coverage.expired_before, effect };
        lock.commit_rebuild(rebuilt, now_us).await?;
        Ok(findings)
    }

    /// What was counted and has expired since stays counted. A recount filters the stored rejects.
    fn corrected_tallies(&self) -> Option<Vec<Tally>> {
        let (Recounted { shape, books, sums, is_whole }, coverage) =
            (self.recounted, self.coverage);
        let covers_table =
            coverage.first <= shape.rollup.bucket.and(coverage.expired_before).unwrap_or(i64::MIN);
        let corrected = books.progress.iter().map(|row| {
            let (stored, found) =
                (row.tally, sums.tallies.get(&row.partition).copied().unwrap_or_default());
            let expired = stored.expired.min(found.expired);
            let filtered = stored.read() - stored.rejected - found.bucketed();
            Tally { counted: found.bucketed() - expired, filtered, expired, ..stored }
        });
        (*is_whole && covers_table && coverage.unproven.is_empty()).then(|| corrected.collect())
    }

    /// Also gives the books that change, and the buckets whose surplus rows must stay.
    fn judge_buckets(&mut self) -> (Findings, Buckets, BTreeSet<i64>) {
        let (recounted, coverage, layout) = (self.recounted, self.coverage, self.layout);
        let (mut changed, mut spared) = (Buckets::new(), BTreeSet::new());
        let mut flaws = self.audit.flaws(coverage.first);
        let mut findings = std::mem::take(&mut self.findings);
        let first_live = recounted.books.registration.first_live_bucket(&recounted.shape.rollup);
        for (bucket, mended) in std::mem::take(&mut self.mended) {
            let (stored, was_edited) = (self.stored.get(&bucket), flaws.remove(&bucket).is_some());
            let mut books = Bucket {
                sum: recounted.sums.buckets[&bucket],
                ..stored.cloned().unwrap_or_default()
            };
            // Format 1 has no control totals.
            let fits = books.control_total.is_none_or(|total| total == mended.as_stored);
            // Where events are missing, rows that somebody added may be the only record of them.
            let keeps_surplus = mended.surplus_rows > 0 && was_edited && self.is_partial(bucket);
            if keeps_surplus || mended.has_unverifiable_rows && was_edited && !fits {
                flaws.insert(bucket, Flaw::Edited);
            } else if bucket < first_live {
                findings.restored_buckets.push(bucket);
            } else if stored.is_none_or(|stored| stored.sum != books.sum)
                || !fits && !layout.expires_rows
            {
                findings.wrong_books.push(bucket);
            }
            if keeps_surplus {
                spared.insert(bucket);
            } else {
                findings.rows_surplus += mended.surplus_rows;
            }
            if !mended.has_unverifiable_rows {
                (books.control_total, books.control_revision) =
                    (Some(mended.as_present), layout.revision);
            } else if !was_edited {
                books.control_total = Some(mended.as_stored);
            }
            if let Some(doubt) = recounted
                .sums
                .doubts
                .get(&bucket)
                .filter(|_| stored.is_none_or(|it| it.sum != books.sum))
            {
                books.mark_partial(doubt.cause());
            }
            changed.extend((stored != Some(&books)).then_some((bucket, books)));
        }
        let with =
            |wanted| flaws.iter().filter(move |(_, flaw)| **flaw == wanted).map(|(it, _)| *it);
        let unchecked =
            coverage.unproven.iter().copied().chain((findings.unverifiable_rows > 0).then_some(0));
        let findings = Findings {
            events_read: recounted.sums.tally().read(),
            buckets_compared: coverage.proven.len(),
            unverifiable_buckets: coverage.unproven.iter().copied().collect(),
            edited_buckets: with(Flaw::Edited).collect(),
            unknown_buckets: with(Flaw::Unknown).collect(),
            newly_rejected: recounted.sums.tally().rejected,
            unchecked_measures: self.unchecked_measures(unchecked.collect()),
            imbalance: recounted.books.imbalance(recounted.shape.name()),
            ..findings
        };
        (findings, changed, spared)
    }

    fn unchecked_measures(&self, buckets: BTreeSet<i64>) -> Vec<String> {
        let covered_up_to = |bucket| {
            self.stored.get(bucket).and_then(|it| it.control_total.and(Some(it.control_revision)))
        };
        let Some(revision) = buckets.iter().map(covered_up_to).min() else { return Vec::new() };
        let shape = &self.recounted.shape;
        let measures =
            shape.aggregates.iter().zip(&self.layout.added_in).take(shape.rollup.measures.len());
        let unchecked = measures
            .filter(|(it, added_in)| !it.has_control_total() || Some(**added_in) > revision);
        unchecked.map(|(aggregate, _)| aggregate.name.clone()).collect()
    }
}
