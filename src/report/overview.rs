//! One measure over a rollup's latest buckets, and its top keys, at a bounded cost.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use super::query::{Period, Query, Question, Request};
use super::sheet::{Entry, Sheet, show};
use super::{registration, show_bucket};
use crate::error::Result;
use crate::pipeline::now_us;
use crate::rollup::{Function, Rollup};
use crate::store::Layout;
use crate::store::books::buckets;
use crate::store::sql::{Datum, Transaction};

const TOP_KEYS: usize = 10;
/// Merging a sketch costs about as much as this many plain rows.
const ROWS_PER_SKETCH: usize = 10;

#[derive(Serialize)]
pub struct Overview {
    /// When the database was in this state.
    as_of: Entry,
    /// Oldest first. A rollup without buckets has one, whose name is null.
    buckets: Vec<Bucket>,
    /// How many of the latest of them were read. A bucket is read whole or not at all.
    buckets_read: usize,
    /// For each bucket that was read, the measure over all keys.
    totals: Sheet,
    /// Over the buckets that were read.
    top: Sheet,
}

#[derive(Serialize)]
struct Bucket {
    bucket: Entry,
    events: i64,
    partial: bool,
}

/// How much an overview may take on.
#[derive(Clone, Copy)]
pub struct Budget {
    pub buckets: usize,
    pub rows: usize,
    pub bytes: usize,
}

pub async fn read(
    tx: &mut Transaction,
    rollup: &Arc<Rollup>,
    measure: &str,
    budget: Budget,
) -> Result<Overview> {
    let request = Request { measures: vec![measure.into()], ..Request::default() };
    let mut totals = Question::new(rollup, &Request { by: Some(Vec::new()), ..request.clone() })?;
    let top = Request { bucket: Some(Period::All), top: Some(TOP_KEYS), ..request };
    let mut top = Question::new(rollup, &top)?;
    let as_of = show(&Datum::Time(now_us()));
    let registration = registration(tx, &totals.stored).await?;

    let latest = format!("ORDER BY t.bucket DESC LIMIT {}", budget.buckets);
    let mut listed = buckets::read(tx, &rollup.name, &latest, &[]).await?;
    let listed = listed.split_off(&registration.first_live_bucket(rollup));
    let rows = match totals.source.aggregates[0].function {
        Function::ApproxCountDistinct | Function::ApproxPercentile(_) => {
            budget.rows / ROWS_PER_SKETCH
        }
        _ => budget.rows,
    };
    let beyond = Layout::new(&totals.stored, &registration).bucket_beyond(tx, rows).await?;
    let affordable: Vec<_> = listed.keys().filter(|bucket| Some(**bucket) > beyond).collect();

    let (mut total_rows, mut top_rows) = (Sheet::default(), Sheet::default());
    if let Some(first) = affordable.first() {
        (totals.range.start, top.range.start) = (**first, **first);
        total_rows = whole_answer(tx, &totals, budget.bytes).await?;
        if !rollup.group_by.is_empty() {
            top_rows = whole_answer(tx, &top, budget.bytes).await?;
        }
    }
    let describe = |(name, bucket): (&i64, &buckets::Bucket)| Bucket {
        bucket: show_bucket(rollup, *name),
        events: bucket.sum.events,
        partial: bucket.partial,
    };
    Ok(Overview {
        as_of,
        buckets: listed.iter().map(describe).collect(),
        buckets_read: affordable.len(),
        totals: total_rows,
        top: top_rows,
    })
}

async fn whole_answer(tx: &mut Transaction, question: &Question, bytes: usize) -> Result<Sheet> {
    let mut whole = Sheet::default();
    let append = |page| {
        whole.append(page);
        ControlFlow::Continue(())
    };
    Query::open(tx, question).await?.run(tx, bytes, append).await?;
    Ok(whole)
}
