//! Filling a dropped table again. With no rows left to keep, it starts over as a new rollup would.

use std::sync::Arc;

use crate::config::{Plan, Stream};
use crate::error::Result;
use crate::kafka::{Inspector, Isolation};
use crate::pipeline::{self, Mode, now_us};
use crate::rollup::Shape;
use crate::store::books::buckets::{self, Span};
use crate::store::{Changes, Store, sql};

/// Gives the buckets that the new table has. If this is cut short, the service fills in the rest.
pub async fn refill(plan: &Plan, store: &Store, shape: &Arc<Shape>, effect: &str) -> Result<Span> {
    let inspector = Inspector::new(&plan.kafka, Isolation::Uncommitted)?;
    let topic = pipeline::beginning(plan, &inspector, &shape.rollup).await?;
    store.start_over(shape, &topic, effect, now_us()).await?;
    store.prepare(shape, Changes::Command, now_us()).await?;
    let stream =
        Stream { rollups: vec![shape.rollup.clone()], ..plan.stream_of(&shape.rollup).clone() };
    let alone = Plan { streams: vec![Arc::new(stream)], ..plan.clone() };
    pipeline::run(Arc::new(alone), Mode::CatchUpAlone, Arc::default(), std::future::pending())
        .await?;

    let mut tx = store.begin(sql::Mode::Snapshot).await?;
    let first =
        crate::store::Books::read(&mut tx, shape).await?.registration.first_live(&shape.rollup);
    let filled = buckets::span(&mut tx, shape.name(), first).await?;
    Ok(tx.commit().await.map(|()| filled)?)
}
