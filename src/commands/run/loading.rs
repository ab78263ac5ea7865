//! Finding where a rollup goes on with some partitions.

use std::sync::Arc;

use super::{Service, beginning};
use crate::core::pipeline::{Claim, Loaded};
use crate::core::progress::{Bounds, Topic};
use crate::core::rollup::{Rollup, Shape};
use crate::error::{Error, Result};
use crate::services::kafka;
use crate::services::store::{Beginning, Changes, Checkpoints, Store};

/// What Kafka knows of a rollup's topics. The simulation has its own.
pub trait Cluster {
    fn topic(&self, topic: &str) -> impl Future<Output = Result<Topic>>;

    /// `None` for a partition that has no leader.
    fn bounds(
        &self,
        topic: &str,
        partitions: &[i32],
    ) -> impl Future<Output = Result<Vec<Option<Bounds>>>>;

    fn beginning(
        &self,
        rollup: &Rollup,
        topic: &Arc<str>,
    ) -> impl Future<Output = Result<Beginning>>;
}

impl Cluster for Service {
    async fn topic(&self, topic: &str) -> Result<Topic> {
        Ok(self.inspector.topic(topic).await?)
    }

    async fn bounds(&self, topic: &str, partitions: &[i32]) -> Result<Vec<Option<Bounds>>> {
        Ok(self.inspector.bounds(topic, partitions).await?)
    }

    async fn beginning(&self, rollup: &Rollup, topic: &Arc<str>) -> Result<Beginning> {
        beginning(&self.plan, &self.inspector, rollup, topic).await
    }
}

/// The claims are of one topic. A partition gets its progress row if it lacks one.
pub async fn load(
    store: &Store,
    cluster: &impl Cluster,
    shape: &Arc<Shape>,
    claims: &mut [Claim],
    (started_us, now_us): (i64, i64),
) -> Result<Vec<Loaded>> {
    let topic = claims[0].ticket.partition.topic.clone();
    // A restore may have taken the tables back, or away.
    store.prepare(shape, Changes::Resume { started_us }, now_us).await?;
    let mut found = store.checkpoints(shape, claims).await?;
    match &found {
        Checkpoints::Found(_) => {}
        Checkpoints::NotBegun(unbegun) => {
            let mut beginnings = Vec::new();
            for name in unbegun {
                match cluster.beginning(&shape.rollup, name).await {
                    // It is read whole once it is there, and holds up no other until then.
                    Err(Error::Kafka(kafka::Error::NoTopic(_) | kafka::Error::Forbidden(_)))
                        if *name != topic => {}
                    beginning => beginnings.push(beginning?),
                }
            }
            store.begin_topics(shape, &beginnings, now_us).await?
        }
        Checkpoints::PartitionsAdded => {
            store
                .add_partitions(shape, &topic, cluster.topic(&topic).await?.partitions, now_us)
                .await?
        }
    }
    if !matches!(found, Checkpoints::Found(_)) {
        found = store.checkpoints(shape, claims).await?;
    }
    let Checkpoints::Found(checkpoints) = found else {
        return Ok(vec![Loaded::NotYet; claims.len()]);
    };
    let partitions = Vec::from_iter(claims.iter().map(|claim| claim.ticket.partition.number));
    let bounds = cluster.bounds(&topic, &partitions).await?;
    let log = cluster.topic(&topic).await?.log;
    let loaded = checkpoints.into_iter().zip(bounds).map(|(checkpoint, bounds)| match bounds {
        Some(bounds) => Loaded::At { checkpoint: Box::new(checkpoint), log: log.clone(), bounds },
        None => Loaded::NotYet,
    });
    Ok(loaded.collect())
}
