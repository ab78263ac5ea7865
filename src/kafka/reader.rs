//! Reads partitions from given offsets, and lends their records.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Context, consumer_config, create, drain};
use super::raw::{Message, Queue};
use super::{Error, Result};
use crate::config::KafkaSettings;
use crate::decode::Record;

/// Small enough that its messages are still in the cache when they are folded and freed.
const BATCH_SIZE: usize = 512;

const DEFAULTS: [(&str, &str); 6] = [
    // A full queue is looked at again this soon; the default of a second starves the reader.
    ("fetch.queue.backoff.ms", "2"),
    // A partition that is added or rewound waits for the fetch that is under way.
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "200"),
    // A queued message takes some 300 bytes besides its own, and fetches grow when unpacked.
    ("fetch.max.bytes", "1048576"),
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "16384"),
];

/// What a partition gave.
pub enum Run<'a> {
    /// In order. Offsets can have holes.
    Records(&'a [Message]),
    /// All below this offset has been given. It stops short of an open transaction.
    End(i64),
    /// Nothing that follows can be trusted until the partition is read anew.
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// A batch failed its checksum or can't be unpacked. librdkafka would go on past it.
    pub is_corrupt: bool,
    /// The offset is not, or no longer, in the log.
    pub is_out_of_range: bool,
    pub is_forbidden: bool,
    pub cause: String,
}

/// It unparks the thread that made it when there is something to read.
pub struct Reader {
    queue: Queue,
    events: Queue,
    consumer: Arc<BaseConsumer<Context>>,
    assigned: HashSet<(String, i32)>,
}

impl Reader {
    pub fn new(settings: &KafkaSettings) -> Result<Self> {
        let mut config = consumer_config(settings, &DEFAULTS);
        config.set("enable.partition.eof", "true");
        // librdkafka wants a fetch to hold the largest message that the user has named.
        if config.get("message.max.bytes").is_some()
            && config.get("fetch.max.bytes") == Some(DEFAULTS[3].1)
        {
            config.remove("fetch.max.bytes");
        }
        let consumer = Arc::new(create(&config, Context::new(&config))?);
        let events = Queue::of_events(&consumer);
        drain(&consumer, |_| {});
        let queue = Queue::of_messages(&consumer, BATCH_SIZE);
        Ok(Self { queue, events, consumer, assigned: HashSet::new() })
    }

    /// From now on the partition gives only what lies at or past `offset`.
    pub fn read_from(&mut self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        self.stop(topic, partition)?;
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
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        self.consumer.incremental_unassign(&list).map_err(fatal)
    }

    /// Hands over what is waiting, without blocking, and tells whether there was anything.
    pub fn read(&mut self, mut each: impl FnMut(&str, i32, Run<'_>)) -> bool {
        self.events.serve_events();
        self.queue.take(|messages| {
            let together =
                |a: &Message, b: &Message| a.is_record() && b.is_record() && a.is_beside(b);
            for run in messages.chunk_by(together) {
                if let Some((topic, partition)) = run[0].place() {
                    each(topic, partition, classify(run));
                }
            }
            !messages.is_empty()
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.events.merge_events();
    }
}

fn classify(run: &[Message]) -> Run<'_> {
    use RDKafkaErrorCode::{
        AutoOffsetReset, BadCompression, BadMessage, InvalidMessage, NoError, NotImplemented,
        PartitionEOF,
    };
    match run[0].code() {
        NoError => Run::Records(run),
        PartitionEOF => Run::End(run[0].offset()),
        code => Run::Failed(Failure {
            is_corrupt: matches!(
                code,
                BadMessage | BadCompression | InvalidMessage | NotImplemented
            ),
            is_out_of_range: code == AutoOffsetReset,
            is_forbidden: code == RDKafkaErrorCode::TopicAuthorizationFailed,
            cause: run[0]
                .payload()
                .map_or(code.to_string(), |text| String::from_utf8_lossy(text).into()),
        }),
    }
}

fn fatal(error: rdkafka::error::KafkaError) -> Error {
    Error::Fatal(error.to_string())
}
