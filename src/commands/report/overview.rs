//! One measure over a rollup's latest buckets, and its top keys, at a bounded cost.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use super::query::{Period, Query, QueryOptions, Question};
use super::sheet::{Entry, Sheet, show};
use super::show_bucket;
use crate::core::rollup::{Function, Rollup};
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::store::{Bucket, Datum, Layout, Snapshot};

const TOP_KEYS: usize = 10;
/// Merging a sketch costs about as much as this many plain rows.
const ROWS_PER_SKETCH: usize = 10;

#[derive(Serialize)]
pub struct Overview {
    /// When the database was in this state.
    as_of: Entry,
    /// Oldest first. A rollup without buckets has one, whose name is null.
    buckets: Vec<ShownBucket>,
    /// How many of the latest of them were read. A bucket is read whole or not at all.
    buckets_read: usize,
    /// For each bucket that was read, the measure over all keys.
    totals: Sheet,
    /// Over the buckets that were read.
    top: Sheet,
}

#[derive(Serialize)]
struct ShownBucket {
    bucket: Entry,
    events: i64,
    partial: bool,
}

/// How much an overview may take on.
#[derive(Clone, Copy)]
pub struct Effort {
    pub buckets: usize,
    pub rows: usize,
    pub bytes: usize,
}

pub async fn read(
    snapshot: &mut Snapshot,
    rollup: &Arc<Rollup>,
    measure: &str,
    effort: Effort,
) -> Result<Overview> {
    let request = QueryOptions { measures: vec![measure.into()], ..QueryOptions::default() };
    let mut totals =
        Question::new(rollup, &QueryOptions { by: Some(Vec::new()), ..request.clone() })?;
    let top = QueryOptions { bucket: Some(Period::All), top: Some(TOP_KEYS), ..request };
    let mut top = Question::new(rollup, &top)?;
    let as_of = show(&Datum::Time(now_us()));
    let registration = snapshot.registration(&totals.stored).await?;

    let mut listed = snapshot.latest_buckets(&rollup.name, effort.buckets).await?;
    let listed = listed.split_off(&registration.first_live_bucket(rollup));
    let rows = match totals.source.aggregates[0].function {
        Function::ApproxCountDistinct | Function::ApproxPercentile(_) => {
            effort.rows / ROWS_PER_SKETCH
        }
        _ => effort.rows,
    };
    let beyond = Layout::new(&totals.stored, &registration).bucket_beyond(snapshot, rows).await?;
    let affordable: Vec<_> = listed.keys().filter(|bucket| Some(**bucket) > beyond).collect();

    let (mut total_rows, mut top_rows) = (Sheet::default(), Sheet::default());
    if let Some(first) = affordable.first() {
        (totals.range.start, top.range.start) = (**first, **first);
        total_rows = whole_answer(snapshot, &totals, effort.bytes).await?;
        if !rollup.group_by.is_empty() {
            top_rows = whole_answer(snapshot, &top, effort.bytes).await?;
        }
    }
    let describe = |(name, bucket): (&i64, &Bucket)| ShownBucket {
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

async fn whole_answer(snapshot: &mut Snapshot, question: &Question, bytes: usize) -> Result<Sheet> {
    let mut whole = Sheet::default();
    let append = |page| {
        whole.append(page);
        ControlFlow::Continue(())
    };
    Query::open(snapshot, question).await?.run(snapshot, bytes, append).await?;
    Ok(whole)
}
