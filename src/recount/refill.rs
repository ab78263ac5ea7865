//! Filling a dropped table again. With no rows left to keep, it starts over as a new rollup would.

use std::sync::Arc;

use crate::config::{Plan, Stream};
use crate::error::Result;
use crate::kafka::{Inspector, Isolation};
use crate::pipeline::{self, Mode};
use crate::rollup::{Shape, Start};
use crate::store::{Beginning, Changes, Store};

/// Tells whether the table was dropped, and is now filled. If this is cut short, the service fills
/// in the rest.
pub async fn refill_if_dropped(plan: &Plan, store: &Store, shape: &Arc<Shape>) -> Result<bool> {
    let stream = plan.stream_of(&shape.rollup);
    let inspector = Inspector::new(&plan.kafka, Isolation::Uncommitted)?;
    let (topic, mut bounds) = inspector.whole(&stream.topic).await?;
    let Some((before, progress)) = store.forget_if_dropped(shape).await? else { return Ok(false) };
    let is_compacted = inspector.is_compacted(&stream.topic).await.unwrap_or(false);
    store.prepare(shape, Changes::Additions).await?;
    if (before.start, shape.rollup.start) == (Start::Latest, Start::Latest) {
        // "Latest" stays the moment at which the rollup first started.
        for (bounds, row) in bounds.iter_mut().zip(progress).filter(|(_, row)| row.log == topic.log)
        {
            bounds.end = row.start_offset.clamp(bounds.start, bounds.end);
        }
    }
    store
        .begin_partitions(
            shape,
            &Beginning { log: topic.log, bounds, is_compacted },
            pipeline::now_us(),
        )
        .await?;
    let stream = Stream { rollups: vec![shape.rollup.clone()], ..stream.clone() };
    let alone = Plan { streams: vec![Arc::new(stream)], ..plan.clone() };
    pipeline::run(Arc::new(alone), Mode::CatchUpAlone, Arc::default(), std::future::pending())
        .await
        .map(|()| true)
}
