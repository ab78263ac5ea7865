//! Filling a dropped table again. With no rows left to keep, it starts over as a new rollup would.

use std::sync::Arc;

use crate::commands::run::{self, Mode};
use crate::config::{Plan, Stream};
use crate::core::rollup::Shape;
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::kafka::{Inspector, Isolation};
use crate::services::store::{Changes, Span, Store};

/// Gives the buckets that the new table has. If this is cut short, the service fills in the rest.
pub async fn refill(plan: &Plan, store: &Store, shape: &Arc<Shape>, effect: &str) -> Result<Span> {
    let inspector = Inspector::new(&plan.kafka, Isolation::Uncommitted)?;
    let mut topics = Vec::new();
    for topic in &shape.rollup.topics {
        topics.push(run::beginning(plan, &inspector, &shape.rollup, topic).await?);
    }
    store.start_over(shape, &topics, effect, now_us()).await?;
    store.prepare(shape, Changes::Command, now_us()).await?;
    let stream =
        Stream { rollups: vec![shape.rollup.clone()], ..plan.stream_of(&shape.rollup).clone() };
    let alone = Plan { streams: vec![Arc::new(stream)], ..plan.clone() };
    run::run(Arc::new(alone), Mode::CatchUpAlone, Arc::default(), std::future::pending()).await?;

    let filled = store.read(async |snapshot| {
        let first = snapshot.books(shape).await?.registration.first_live(&shape.rollup);
        snapshot.bucket_span(shape.name(), first).await
    });
    Ok(filled.await?)
}
