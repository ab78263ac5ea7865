//! Publishes records to one topic, and keeps count of what Kafka has confirmed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};

use super::{Context, Error, Result, client_config, create};
use crate::config::KafkaSettings;

const DEFAULTS: [(&str, &str); 7] = [
    ("enable.idempotence", "true"),
    ("compression.type", "lz4"),
    // As the Java client, so that a key's events share a partition whoever sends them.
    ("partitioner", "murmur2_random"),
    ("linger.ms", "10"),
    ("message.timeout.ms", "30000"),
    // The broker's limit decides.
    ("message.max.bytes", "20000000"),
    ("queue.buffering.max.kbytes", "65536"),
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A broker that creates topics on first use calls them unknown for a moment.
const CREATION_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(5);

/// All of its calls block.
pub struct Publisher {
    producer: ThreadedProducer<Deliveries>,
    topic: String,
    queued: u64,
}

/// The first record that Kafka did not confirm.
#[derive(Clone, Debug)]
pub struct Undelivered {
    /// As given to [`Publisher::send`].
    pub number: u64,
    pub cause: String,
}

struct Deliveries {
    common: Context,
    confirmed: AtomicU64,
    failed: AtomicU64,
    first_failure: OnceLock<Undelivered>,
}

impl Publisher {
    /// Fails unless the topic exists, or the broker creates it.
    pub fn connect(settings: &KafkaSettings, topic: &str) -> Result<Self> {
        let mut config = client_config(settings, &DEFAULTS);
        config.set("delivery.report.only.error", "false");
        let deliveries = Deliveries {
            common: Context::new(&config),
            confirmed: AtomicU64::new(0),
            failed: AtomicU64::new(0),
            first_failure: OnceLock::new(),
        };
        let producer: ThreadedProducer<_> = create(&config, deliveries)?;
        producer.context().common.log_in(producer.client());
        let mut first_answer = None;
        loop {
            let metadata = producer.client().fetch_metadata(Some(topic), CONNECT_TIMEOUT);
            let metadata = metadata.map_err(|error| {
                let cause = producer.context().common.take_error();
                cause.unwrap_or(Error::Unavailable(format!("{}: {error}", settings.brokers)))
            })?;
            let is_late =
                first_answer.get_or_insert_with(Instant::now).elapsed() > CREATION_TIMEOUT;
            match metadata.topics().first().and_then(|topic| topic.error()).map(Into::into) {
                None => return Ok(Self { producer, topic: topic.into(), queued: 0 }),
                Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                    return Err(Error::Forbidden(topic.into()));
                }
                Some(_) if !is_late => std::thread::sleep(20 * PAUSE),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                    return Err(Error::NoTopic(topic.into()));
                }
                Some(code) => return Err(Error::Unavailable(format!("{topic}: {code}"))),
            }
        }
    }

    /// Queues a record, and waits while the queue is full. Fails once any record has.
    pub fn send(
        &mut self,
        number: u64,
        key: Option<&[u8]>,
        payload: &[u8],
    ) -> std::result::Result<(), Undelivered> {
        self.producer.context().common.log_in(self.producer.client());
        let mut record = BaseRecord::with_opaque_to(&self.topic, number as usize).payload(payload);
        record.key = key;
        loop {
            self.outcome()?;
            match self.producer.send(record) {
                Ok(()) => break,
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => {
                    record = unsent;
                    std::thread::sleep(PAUSE);
                }
                Err((error, _)) => return Err(Undelivered { number, cause: cause_of(&error) }),
            }
        }
        self.queued += 1;
        Ok(())
    }

    /// Waits until each queued record is confirmed or has failed, as it does after a timeout.
    pub fn settle(&self) -> std::result::Result<(), Undelivered> {
        while self.confirmed() + self.failed() < self.queued {
            std::thread::sleep(PAUSE);
        }
        self.outcome()
    }

    pub fn confirmed(&self) -> u64 {
        self.producer.context().confirmed.load(Ordering::Acquire)
    }

    pub fn failed(&self) -> u64 {
        self.producer.context().failed.load(Ordering::Acquire)
    }

    fn outcome(&self) -> std::result::Result<(), Undelivered> {
        self.producer.context().first_failure.get().cloned().map_or(Ok(()), Err)
    }
}

fn cause_of(error: &KafkaError) -> String {
    error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string())
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.common.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.common.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, number: usize) {
        let counter = match outcome {
            Ok(_) => &self.confirmed,
            Err((error, _)) => {
                let failure = || Undelivered { number: number as u64, cause: cause_of(error) };
                self.first_failure.get_or_init(failure);
                &self.failed
            }
        };
        counter.fetch_add(1, Ordering::Release);
    }
}
