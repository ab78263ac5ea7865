//! Checking rows against their buckets' control totals, which needs no log.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::books::buckets::{self, Bucket, Buckets};
use super::books::rollups::{self, Registration};
use super::books::{Books, gaps, history};
use super::sql::{Access, Datum, Fields, P, SqlType, Transaction};
use super::{Layout, Result, Role, Store};
use crate::core::rollup::{Cell, ControlTotal, Function, Shape, Sketch, Weights};

/// Floats add up differently in a different order.
const RELATIVE_TOLERANCE: f64 = 1e-9;
const ABSOLUTE_TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Rows were changed, moved, added or deleted by somebody else.
    Edited,
    /// It has rows, and the books have never heard of it.
    Unknown,
}

/// Is given every row of some buckets, and then tells which of them are not as they were written.
pub struct Audit<'a> {
    layout: &'a Layout,
    books: &'a Buckets,
    weights: Weights,
    found: BTreeMap<i64, Found>,
}

#[derive(Clone, Copy, Default)]
struct Found {
    rows: u64,
    control_total: ControlTotal,
    /// A row can't be read, or a result does not follow from its helper columns.
    has_bad_row: bool,
}

impl<'a> Audit<'a> {
    pub fn new(layout: &'a Layout, books: &'a Buckets) -> Self {
        Self { layout, books, weights: layout.weights(), found: BTreeMap::new() }
    }

    /// Gives the row's share of its bucket's control total.
    pub fn add(&mut self, row: &[Datum<'_>]) -> ControlTotal {
        let layout = self.layout;
        let Some(bucket) = layout.bucket_of_row(row) else { return ControlTotal::default() };
        let found = self.found.entry(bucket).or_default();
        found.rows += 1;
        let Some(parsed) = layout.try_parse_row(row) else {
            found.has_bad_row = true;
            return ControlTotal::default();
        };
        if layout.parts.iter().any(|(_, role)| matches!(role, Role::Count | Role::Sketch)) {
            let mut derived = Vec::with_capacity(row.len());
            layout.push_row(&parsed.key, &parsed.cells, parsed.revision, &mut derived);
            found.has_bad_row |= !layout.differing_columns(row, &derived).is_empty();
        }
        let revision = self.books.get(&bucket).map_or(0, |books| books.control_revision);
        let share = self.weights.share(&parsed.key, &parsed.cells, revision);
        found.control_total += share;
        share
    }

    pub fn flaw(&self, bucket: i64) -> Option<Flaw> {
        let found = self.found.get(&bucket).copied().unwrap_or_default();
        let Some(books) = self.books.get(&bucket) else {
            return (found.rows > 0).then_some(Flaw::Unknown);
        };
        // Rows without a bucket expire one by one.
        let is_emptied = found.rows == 0 && books.sum.events > 0 && !self.layout.expires_rows;
        let is_edited = books.control_total.is_some_and(|total| total != found.control_total)
            || !books.carried && (found.has_bad_row || is_emptied);
        is_edited.then_some(Flaw::Edited)
    }

    /// Among the buckets from `first` on that the books or the rows name.
    pub fn flaws(&self, first: i64) -> BTreeMap<i64, Flaw> {
        let buckets = self.books.range(first..).map(|(it, _)| it).chain(self.found.keys());
        buckets.filter_map(|bucket| Some((*bucket, self.flaw(*bucket)?))).collect()
    }
}

impl Layout {
    /// The columns in which two rows with one key differ by more than the order of their events explains.
    pub fn differing_columns(&self, stored: &[Datum<'_>], recounted: &[Datum<'_>]) -> Vec<usize> {
        let columns = (self.table.key_len..).zip(&self.parts);
        let differs = |(column, (aggregate, role)): &(usize, &(usize, Role))| {
            let function = self.shape.aggregates[*aggregate].function;
            let estimate =
                |bytes: &[u8]| match Sketch::from_bytes(function, bytes)?.estimate(function) {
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

    /// Hands on the rows of these buckets, in no order.
    pub(super) async fn scan(
        &self,
        tx: &mut Transaction,
        buckets: RangeInclusive<i64>,
        each: impl FnMut(Vec<Datum<'static>>),
    ) -> Result<()> {
        let (condition, scalars) = self.within(buckets);
        tx.scan(&self.table, &condition, &scalars, each).await
    }

    fn within(&self, buckets: RangeInclusive<i64>) -> (String, Vec<Datum<'static>>) {
        let (mut condition, mut scalars) = ("WHERE TRUE".to_owned(), Vec::new());
        for (sign, bound) in [(">=", *buckets.start()), ("<=", *buckets.end())] {
            if self.shape.rollup.bucket.is_some() && ![i64::MIN, i64::MAX].contains(&bound) {
                condition += &format!(" AND bucket {sign} {P}");
                scalars.push(self.bucket_datum(bound));
            }
        }
        (condition, scalars)
    }
}

/// Gives these buckets the control totals of their rows as they stand, and tells how many rows it
/// read. The caller holds the rollup's lock.
pub(super) async fn take_control_totals(
    tx: &mut Transaction,
    shape: &Arc<Shape>,
    registration: &Registration,
    mut books: Buckets,
) -> Result<u64> {
    let (Some(first), Some(last)) =
        (books.keys().next().copied(), books.keys().next_back().copied())
    else {
        return Ok(0);
    };
    let layout = Layout::new(shape, registration).without(&[Role::Sketch, Role::Order]);
    books.values_mut().for_each(|bucket| bucket.control_revision = registration.revision);
    if !registration.measure_revisions.is_empty() {
        let (condition, scalars) = layout.within(first..=last);
        let oldest = ("MIN(COALESCE(_revision, 0))", SqlType::Int);
        let (bucket, grouping) = match shape.rollup.bucket {
            Some(_) => (("bucket", layout.table.columns[0].sql_type), "GROUP BY bucket"),
            None => (("NULL", SqlType::Int), ""),
        };
        let rest = format!("FROM {} {condition} {grouping}", tx.name(&layout.table));
        for mut row in
            tx.fetch(&[bucket, oldest], &rest, &scalars).await?.into_iter().map(Fields::new)
        {
            // A row whose bucket is no time belongs to none.
            let Ok(name) = row.maybe_int() else { continue };
            if let (Some(bucket), Some(oldest)) =
                (books.get_mut(&name.unwrap_or(0)), row.maybe_int()?)
            {
                bucket.control_revision = oldest;
            }
        }
    }
    let mut audit = Audit::new(&layout, &books);
    layout.scan(tx, first..=last, |row| _ = audit.add(&row)).await?;
    let found = audit.found;
    for (name, bucket) in &mut books {
        bucket.control_total = Some(found.get(name).map(|it| it.control_total).unwrap_or_default());
    }
    buckets::replace(tx, shape.name(), &books).await?;
    Ok(found.values().map(|found| found.rows).sum())
}

impl Store {
    /// The buckets that are not as they were written, or all if the books lack events; `None` if all
    /// is well.
    pub async fn edited_buckets(&self, shape: &Arc<Shape>) -> Result<Option<Vec<i64>>> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let Books { registration, unlisted_events, .. } = Books::read(&mut tx, shape).await?;
        let (layout, first) =
            (Layout::new(shape, &registration), registration.first_live_bucket(&shape.rollup));
        let books = buckets::read(&mut tx, shape.name(), "", &[]).await?;
        let mut audit = Audit::new(&layout, &books);
        layout.scan(&mut tx, first..=i64::MAX, |row| _ = audit.add(&row)).await?;
        let mut edited = audit.flaws(first);
        if unlisted_events > 0 {
            edited.extend(books.range(first..).map(|(bucket, _)| (*bucket, Flaw::Edited)));
        }
        let is_needed = unlisted_events > 0 || !edited.is_empty();
        tx.commit().await.map(|()| is_needed.then(|| edited.into_keys().collect()))
    }

    /// Takes the rows of these buckets as right, and marks them as carried.
    pub async fn accept_edits(
        &self,
        shape: &Arc<Shape>,
        edited: &[i64],
        effect: &str,
        now_us: i64,
    ) -> Result<()> {
        let name = shape.name();
        let mut tx = self.begin(Access::SlowWrite).await?;
        tx.take_time().await?;
        let books = Books::lock(&mut tx, shape).await?;
        let mut stored = buckets::read(&mut tx, name, "", &[]).await?;
        let carried = edited.iter().map(|bucket| {
            (*bucket, Bucket { carried: true, ..stored.remove(bucket).unwrap_or_default() })
        });
        take_control_totals(&mut tx, shape, &books.registration, carried.collect()).await?;
        gaps::mark_partial(&mut tx, name, None).await?;
        let balanced = books.balanced(&mut tx, &shape.rollup, books.registration.clone()).await?;
        rollups::update(&mut tx, name, &books.registration, &balanced).await?;
        history::record(&mut tx, name, ("accept-edits", effect), now_us).await?;
        tx.commit().await
    }
}
