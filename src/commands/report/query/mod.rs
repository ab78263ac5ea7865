//! Rows by range and key, regrouped with the same merge that counted them.

mod groups;
mod question;

use std::collections::BTreeSet;
use std::ops::ControlFlow;

pub use question::{Period, QueryOptions, Question};

use super::sheet::{Entry, Sheet, show, visible_columns};
use crate::core::rollup::{Bucketer, Cell, Start, key_values, push_key_value};
use crate::core::value::Value;
use crate::error::Result;
use crate::services::store::{Datum, Layout, Registration, Role, Scan, Snapshot, StoredRow};
use groups::{Groups, Top};

/// The column that tells whether a row may lack events. No field or measure can have its name.
pub const PARTIAL: &str = "_partial";
const ROWS_PER_PAGE: usize = 5000;

/// A question, with what one snapshot of the database says about it.
pub struct Query<'a> {
    question: &'a Question,
    source: Layout,
    result: Layout,
    /// The stored buckets to read.
    buckets: Vec<i64>,
    /// The answer's buckets that may lack events.
    partial: BTreeSet<i64>,
    /// Whether the rows that merge into one are stored next to each other, in the answer's order.
    is_in_order: bool,
}

impl<'a> Query<'a> {
    pub async fn open(snapshot: &mut Snapshot, question: &'a Question) -> Result<Self> {
        let registration = snapshot.registration(&question.stored).await?;
        let rollup = &question.stored.rollup;
        let first = question.range.start.max(registration.first_live_bucket(rollup));
        let listed = snapshot.bucket_list(&rollup.name, first..question.range.end).await?;
        let mut rebucket = question.rebucketer();
        let partial = listed.iter().filter(|(_, is_partial)| *is_partial);
        let mut partial: BTreeSet<_> = partial.map(|(bucket, _)| rebucket(*bucket)).collect();
        partial.extend(cut_buckets(question, &registration));

        let merges_buckets = question.changes_bucket() && listed.len() > 1;
        let is_free = |at: &usize| question.keys[*at].is_none();
        let free: Vec<_> = (0..question.keys.len()).filter(is_free).collect();
        let kept: Vec<_> = question.by.iter().copied().filter(is_free).collect();
        // Sketches are most of a row, and only a merge needs them.
        let merges = merges_buckets || kept.len() < free.len();
        let unread: &[_] = if merges { &[] } else { &[Role::Sketch] };
        Ok(Self {
            question,
            source: Layout::new(&question.source, &registration).without(unread),
            result: Layout::new(&question.result, &registration).without(&[Role::Sketch]),
            buckets: listed.into_iter().map(|(bucket, _)| bucket).collect(),
            partial,
            is_in_order: kept.is_empty() || !merges_buckets && free.starts_with(&kept),
        })
    }

    pub fn may_be_partial(&self) -> bool {
        !self.partial.is_empty()
    }

    /// Hands the answer to `sink` in pages, of which there is at least one. Merging holds about
    /// `max_bytes` at most, and reads a bucket several times if that takes more.
    pub async fn run(
        &self,
        snapshot: &mut Snapshot,
        max_bytes: usize,
        mut sink: impl FnMut(Sheet) -> ControlFlow<()>,
    ) -> Result<()> {
        let visible = visible_columns(&self.result);
        let names = visible.iter().map(|at| self.result.column_name(*at));
        let blank = Sheet::new(names.chain([PARTIAL]));
        let (mut page, mut shown, mut is_wanted) = (blank.clone(), 0, true);
        let mut emit = |row: StoredRow| {
            if page.rows.len() == ROWS_PER_PAGE {
                is_wanted = sink(std::mem::replace(&mut page, blank.clone())).is_continue();
            }
            if shown < self.question.limit {
                page.rows.push(self.entries(&row, &visible));
                shown += 1;
            }
            is_wanted && shown < self.question.limit
        };
        if let Some((most, measure)) = self.question.top {
            let mut top = Top::new(most, measure);
            let rank = |row| {
                top.add(&self.result, row);
                true
            };
            self.merge(snapshot, max_bytes, rank).await?;
            top.finish().all(emit);
        } else {
            self.merge(snapshot, max_bytes, &mut emit).await?;
        }
        if is_wanted {
            let _ = sink(page);
        }
        Ok(())
    }

    /// Gives each of the answer's rows to `take`, until that returns false.
    async fn merge(
        &self,
        snapshot: &mut Snapshot,
        max_bytes: usize,
        mut take: impl FnMut(StoredRow) -> bool,
    ) -> Result<()> {
        let fixed = self.fixed_columns();
        let (shape, mut rebucket) = (&self.result.shape, self.question.rebucketer());
        let mut scan = Scan::new(snapshot, &self.source, &self.buckets, &fixed).await?;
        let (mut groups, mut floor) = (Groups::new(max_bytes), Vec::new());
        loop {
            let row = scan.next(snapshot).await?.map(|row| self.regrouped(row, &mut rebucket));
            let may_grow =
                groups.first_key().zip(row.as_ref()).is_some_and(|(held, row)| {
                    match self.is_in_order {
                        true => held == row.key,
                        false => shape.bucket_of(held) == shape.bucket_of(&row.key),
                    }
                });
            if !may_grow {
                let (mut complete, left_out) = groups.take();
                if !complete.all(&mut take) {
                    return Ok(());
                }
                if let Some(key) = left_out {
                    let first =
                        self.buckets.partition_point(|b| rebucket(*b) < shape.bucket_of(&key));
                    scan =
                        Scan::new(snapshot, &self.source, &self.buckets[first..], &fixed).await?;
                    floor = key;
                    continue;
                }
            }
            match row {
                Some(row) if row.key >= floor => groups.add(&self.source.shape, row),
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    /// A stored row under the key of the answer's row that it belongs to.
    fn regrouped(&self, mut row: StoredRow, rebucket: &mut impl FnMut(i64) -> i64) -> StoredRow {
        let (source, result) = (&self.source.shape, &self.result.shape);
        let mut key = Vec::with_capacity(row.key.len());
        if result.rollup.bucket.is_some() {
            push_key_value(&mut key, Value::Time(rebucket(source.bucket_of(&row.key))));
        }
        let values: Vec<_> = key_values(&row.key, &source.key_kinds).collect();
        let fields = &values[usize::from(source.rollup.bucket.is_some())..];
        self.question.by.iter().for_each(|at| push_key_value(&mut key, fields[*at]));
        row.cells.resize(result.width, Cell::Empty);
        StoredRow { key, ..row }
    }

    /// The positions in the table's key that must have one value, and that value.
    fn fixed_columns(&self) -> Vec<(usize, Datum<'a>)> {
        let keys =
            (usize::from(self.source.shape.rollup.bucket.is_some())..).zip(&self.question.keys);
        keys.filter_map(|(at, value)| Some((at, self.source.key_datum(at, value.as_ref()?.get()))))
            .collect()
    }

    fn entries(&self, row: &StoredRow, visible: &[usize]) -> Vec<Entry> {
        let mut datums = Vec::new();
        self.result.push_row(&row.key, &row.cells, row.revision, &mut datums);
        let is_partial = self.partial.contains(&self.result.shape.bucket_of(&row.key));
        visible.iter().map(|at| show(&datums[*at])).chain([Entry::Bool(is_partial)]).collect()
    }
}

/// The answer's buckets of which the range, `keep` or `start` leaves only a part.
fn cut_buckets(question: &Question, registration: &Registration) -> Vec<i64> {
    let (rollup, range) = (&question.stored.rollup, &question.range);
    let began = match registration.start {
        Start::At(time) => Some(Bucketer::new(rollup).bucket(time)),
        _ => None,
    };
    let first_kept = began.max(registration.expired_before).unwrap_or(i64::MIN);
    if question.result.rollup.bucket.is_none() {
        // "All" is all that is asked for, or without `from`, all that the rollup is meant to hold.
        let is_cut = range.start != i64::MIN && range.start < first_kept;
        return Vec::from_iter(is_cut.then_some(0));
    }
    let mut rebucket = question.rebucketer();
    let first = Some(range.start.max(first_kept)).filter(|first| *first != i64::MIN);
    let begins_inside = first.filter(|first| rebucket(first - 1) == rebucket(*first));
    let ends_inside = question
        .bucket_at_end
        .filter(|end| question.changes_bucket() && rebucket(range.end - 1) == rebucket(*end));
    begins_inside.into_iter().chain(ends_inside).map(rebucket).collect()
}
