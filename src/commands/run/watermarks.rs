//! Looks at the topics every second, for lag, freshness and signs that a log was replaced.

use std::sync::Arc;
use std::time::Duration;

use super::Service;
use super::health::Trouble;
use super::outage::Outage;
use crate::core::pipeline::{PartitionMarks, TopicMarks, Watermarks};
use crate::error::Error;
use crate::services::clock::now_us;
use crate::services::kafka;

const EVERY: Duration = Duration::from_secs(1);

pub fn run(service: Arc<Service>) -> impl Future<Output = ()> {
    let reporter = |_| service.health.reporter(Some(Trouble::Starting));
    let reporters: Vec<_> = service.topics.iter().map(reporter).collect();
    async move {
        let outage = Outage::new();
        loop {
            let mut watermarks = Watermarks::clone(&service.watermarks.borrow());
            for (topic, reporter) in service.topics.iter().zip(&reporters) {
                match look_at(&service, topic, watermarks.topics.get(topic))
                    .await
                    .map_err(Error::from)
                {
                    Ok(marks) => {
                        reporter.set(None);
                        watermarks.missing.remove(topic);
                        watermarks.topics.insert(topic.clone(), marks);
                    }
                    Err(error) => {
                        let trouble = Trouble::of(&error);
                        reporter.set(Some(trouble));
                        watermarks
                            .missing
                            .extend((trouble == Trouble::TopicMissing).then(|| topic.clone()));
                        outage.warn(&error);
                    }
                }
            }
            service.watermarks.send_replace(Arc::new(watermarks));
            tokio::time::sleep(EVERY).await;
        }
    }
}

async fn look_at(
    service: &Service,
    name: &str,
    last: Option<&TopicMarks>,
) -> kafka::Result<TopicMarks> {
    let at_us = now_us();
    let topic = service.inspector.topic(name).await?;
    let last = last.filter(|last| last.log.mismatch(&topic.log).is_none());
    let mut partitions = last.map(|last| last.partitions.clone()).unwrap_or_default();
    partitions.truncate(topic.partitions as usize);
    let added = Vec::from_iter(partitions.len() as i32..topic.partitions);
    if !added.is_empty() {
        let bounds = service.inspector.bounds(name, &added).await?;
        partitions.extend(bounds.into_iter().map(|bounds| PartitionMarks {
            first_seen_at: at_us,
            first_start: bounds.map_or(0, |bounds| bounds.start),
            ..PartitionMarks::default()
        }));
    }
    let ends = service.inspector.ends(name, &Vec::from_iter(0..topic.partitions)).await?;
    for (partition, end) in partitions.iter_mut().zip(ends) {
        (partition.end, partition.last_known_end) = (end, end.unwrap_or(partition.last_known_end));
    }
    Ok(TopicMarks { at_us, log: topic.log, partitions })
}
