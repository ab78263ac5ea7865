//! One Kafka client of a reader.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::client::{Context, create, drain};
use super::raw::{self, Message, Queue};
use super::{Error, Result};

/// Small enough that its messages are still in the cache when they are folded and freed.
const BATCH_SIZE: usize = 512;
/// Budgets are looked at between batches, and every rollup may keep a copy of one.
const BATCH_BYTES: usize = 256 << 10;

/// It unparks the thread that made it when there is something to read.
pub struct Fetcher {
    queue: Queue,
    events: Queue,
    consumer: Arc<BaseConsumer<Context>>,
    assigned: HashSet<(String, i32)>,
}

impl Fetcher {
    pub fn new(config: &ClientConfig) -> Result<Self> {
        let consumer = Arc::new(create(config, Context::new(config))?);
        let events = Queue::of_events(&consumer);
        drain(&consumer, |_| {});
        let queue = Queue::of_messages(&consumer, BATCH_SIZE);
        Ok(Self { queue, events, consumer, assigned: HashSet::new() })
    }

    /// The partition must be stopped.
    pub fn start(&mut self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).map_err(fatal)?;
        let is_new_topic = self.assigned.iter().all(|(known, _)| known != topic);
        self.assigned.insert((topic.into(), partition));
        self.consumer.incremental_assign(&list).map_err(fatal)?;
        if is_new_topic {
            // Unasked, librdkafka looks for the leaders only once a second. It needs the answer; we don't.
            let _ = self.consumer.fetch_metadata(Some(topic), Duration::ZERO);
        }
        Ok(())
    }

    /// Before it returns, librdkafka marks the partition's queued messages as outdated.
    pub fn stop(&mut self, topic: &str, partition: i32) -> Result<()> {
        if !self.assigned.remove(&(topic.into(), partition)) {
            return Ok(());
        }
        self.queue.discard(topic, partition);
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        self.consumer.incremental_unassign(&list).map_err(fatal)
    }

    /// The partition's end, as the broker gave it in its last reply to a fetch.
    pub fn last_known_end(&self, topic: &str, partition: i32) -> Option<i64> {
        raw::last_known_end(self.consumer.client(), topic, partition)
    }

    /// Lends what is waiting, as runs of one partition's records or as single events, and tells
    /// whether there was anything.
    pub fn take(&mut self, mut each: impl FnMut(&str, i32, &[Message])) -> bool {
        self.events.serve_events();
        self.queue.take(BATCH_BYTES, |messages| {
            let together =
                |a: &Message, b: &Message| a.is_record() && b.is_record() && a.is_beside(b);
            for run in messages.chunk_by(together) {
                if let Some((topic, partition)) = run[0].place() {
                    each(topic, partition, run);
                }
            }
            !messages.is_empty()
        })
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.events.merge_events();
    }
}

fn fatal(error: rdkafka::error::KafkaError) -> Error {
    Error::Fatal(error.to_string())
}
