//! Adding batches to a rollup's table, and to its buckets' books in step.

use std::collections::HashSet;
use std::sync::Arc;

use super::books::buckets::{self, Bucket, Buckets};
use super::books::gaps;
use super::books::rollups::Registration;
use super::sql::{Datum, P, Transaction};
use super::{Error, Layout, Result, Role};
use crate::core::fold::{Batch, BucketSum};
use crate::core::rollup::{Cell, Shape, SortedRows};

/// `sorted` holds the batches' rows among its sources that are included. Gives the rows written.
pub(super) async fn add_totals(
    tx: &mut Transaction,
    shape: &Arc<Shape>,
    registration: &Registration,
    batches: &[&Batch],
    sorted: &SortedRows<'_>,
    is_included: impl Fn(usize) -> bool,
) -> Result<u64> {
    let name = shape.name();
    let mut deltas = bucket_deltas(batches, registration.revision);
    let (Some(&first), Some(&last)) = (deltas.keys().next(), deltas.keys().next_back()) else {
        return Ok(0);
    };
    if !registration.measure_revisions.is_empty() {
        for names in Vec::from_iter(deltas.keys().copied()).chunks(1000) {
            let among = format!("AND t.bucket IN ({})", vec![P; names.len()].join(", "));
            let names: Vec<_> = names.iter().copied().map(Datum::Time).collect();
            for (name, stored) in buckets::read(tx, name, &among, &names).await? {
                deltas.entry(name).and_modify(|it| it.control_revision = stored.control_revision);
            }
        }
    }
    let layout = Layout::new(shape, registration);
    // Every writer updates the bucket's row, so holding it guards a read and write of all its
    // keys, also of those that don't exist yet. Upserts need no guard, and take it last.
    if !layout.merges_in_sql(tx.dialect()) {
        buckets::add(tx, name, &deltas).await.map_err(Error::in_books)?;
        deltas.values_mut().for_each(|delta| delta.sum = BucketSum::default());
    }

    let (live, weights) = (registration.first_live_bucket(&shape.rollup), layout.weights());
    let mut expired_keys = HashSet::new();
    if layout.expires_rows {
        let is_old = |cells: &[Cell]| shape.last_event_at(cells) < registration.expired_before;
        let old = sorted.merged(shape, &is_included).filter(|(_, cells)| is_old(cells));
        expired_keys =
            absent_keys(tx, shape, registration, old.map(|(key, _)| key).collect()).await?;
    }
    let rows = sorted.merged(shape, &is_included).filter(|(key, cells)| {
        let bucket = shape.bucket_of(key);
        let is_written = bucket >= live && !expired_keys.contains(key);
        if is_written && let Some(delta) = deltas.get_mut(&bucket) {
            *delta.control_total.get_or_insert_default() +=
                weights.share(key, cells, delta.control_revision);
        }
        is_written
    });
    let written = layout.merge_rows(tx, rows).await?;
    buckets::add(tx, name, &deltas).await.map_err(Error::in_books)?;
    gaps::mark_partial(tx, name, Some(first..=last)).await?;
    Ok(written)
}

fn bucket_deltas(batches: &[&Batch], revision: i64) -> Buckets {
    let mut deltas = Buckets::new();
    for (bucket, sum) in batches.iter().flat_map(|batch| &batch.buckets) {
        deltas.entry(*bucket).or_insert_with(|| Bucket::new(revision)).sum += *sum;
    }
    for (bucket, doubt) in batches.iter().flat_map(|batch| &batch.doubts) {
        deltas.entry(*bucket).and_modify(|delta| delta.mark_partial(doubt.cause()));
    }
    deltas
}

/// Those of the keys that have no row. A late event counts in a row that is alive, and brings back
/// none that has expired.
async fn absent_keys<'a>(
    tx: &mut Transaction,
    shape: &Arc<Shape>,
    registration: &Registration,
    mut keys: HashSet<&'a [u8]>,
) -> Result<HashSet<&'a [u8]>> {
    let layout = Layout::new(shape, registration).without(&[Role::Sketch, Role::Order]);
    for some in Vec::from_iter(keys.iter().copied()).chunks(5000) {
        let mut datums = Vec::new();
        some.iter().for_each(|key| layout.push_key(key, &mut datums));
        let found =
            |row: Vec<_>| _ = layout.parse_key(&row).inspect(|key| _ = keys.remove(&key[..]));
        tx.select_keys(&layout.table, &datums, found).await?;
    }
    Ok(keys)
}
