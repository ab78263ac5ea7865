//! A topic of one test's own, which remembers what was published to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, FutureRecord, Producer};
use rdkafka::util::AsyncRuntime;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{Event, block_on, patience, retry, unique_name, wait_until};

#[derive(Clone, Debug)]
pub struct Sent {
    pub partition: i32,
    pub offset: i64,
    pub event: Event,
}

pub struct Topic {
    pub name: String,
    pub brokers: String,
    state: Mutex<State>,
}

struct State {
    partitions: i32,
    producer: FutureProducer,
    sent: Vec<Sent>,
}

type FutureProducer = rdkafka::producer::FutureProducer<DefaultClientContext, Tokio>;

struct Tokio;

impl AsyncRuntime for Tokio {
    type Delay = tokio::time::Sleep;

    fn spawn<T: Future<Output = ()> + Send + 'static>(task: T) {
        tokio::spawn(task);
    }

    fn delay_for(duration: Duration) -> Self::Delay {
        tokio::time::sleep(duration)
    }
}

pub fn client(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("reconnect.backoff.max.ms", "500");
    config
}

fn producer(brokers: &str, properties: &[(&str, &str)]) -> FutureProducer {
    let mut config = client(brokers);
    config.set("enable.idempotence", "true").set("message.max.bytes", "33000000");
    for (name, value) in properties {
        config.set(*name, *value);
    }
    config.create().unwrap()
}

impl Topic {
    pub fn new(brokers: &str, partitions: i32) -> Self {
        Self::named(brokers, &unique_name(), partitions, &[])
    }

    pub fn named(brokers: &str, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let topic = Self::existing(brokers, name, partitions);
        topic.create(settings);
        topic
    }

    pub fn existing(brokers: &str, name: &str, partitions: i32) -> Self {
        let state = State { partitions, producer: producer(brokers, &[]), sent: vec![] };
        Self { name: name.into(), brokers: brokers.into(), state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        client(&self.brokers).create().unwrap()
    }

    fn create(&self, settings: &[(&str, &str)]) {
        let mut topic = NewTopic::new(&self.name, self.partitions(), TopicReplication::Fixed(-1));
        topic.config = settings.to_vec();
        let admin = self.admin();
        retry("the topic to be created", || {
            block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0)
        });
        self.use_producer(&[]);
    }

    pub fn delete(&self) -> bool {
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(5)));
        block_on(self.admin().delete_topics(&[&self.name], &options)).is_ok()
    }

    /// Deletes the topic and makes an empty one of its name. What was sent stays remembered.
    pub fn recreate(&self) {
        self.recreate_with(self.partitions());
    }

    pub fn recreate_with(&self, partitions: i32) {
        assert!(self.delete());
        self.state().partitions = partitions;
        self.create(&[]);
    }

    pub fn partitions(&self) -> i32 {
        self.state().partitions
    }

    pub fn grow_to(&self, partitions: i32) {
        let grown = NewPartitions::new(&self.name, partitions as usize);
        let done = block_on(self.admin().create_partitions([&grown], &AdminOptions::new()));
        done.unwrap().remove(0).unwrap();
        let mut state = self.state();
        state.partitions = partitions;
        self.connect(&mut state, &[]);
    }

    /// Goes on with a new producer, which knows nothing of the log's past.
    pub fn use_producer(&self, properties: &[(&str, &str)]) {
        self.connect(&mut self.state(), properties);
    }

    fn connect(&self, state: &mut State, properties: &[(&str, &str)]) {
        state.producer = producer(&self.brokers, properties);
        wait_until("the broker to know every partition", || {
            let known = state.producer.client().fetch_metadata(Some(&self.name), patience());
            known.is_ok_and(|known| {
                known.topics()[0].partitions().len() == state.partitions as usize
            })
        });
    }

    /// Does what retention does.
    pub fn delete_before(&self, partition: i32, offset: i64) {
        let mut cut = TopicPartitionList::new();
        cut.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        let done = block_on(self.admin().delete_records(&cut, &AdminOptions::new())).unwrap();
        done.elements()[0].error().unwrap();
    }

    /// Publishes `events` and waits until the broker has them.
    pub fn send(&self, events: impl IntoIterator<Item = Event>) {
        let mut state = self.state();
        let sent = self.publish(&state, &state.producer, events);
        state.sent.extend(sent);
    }

    /// Publishes more payloads than could be remembered, to each partition in turn.
    pub fn flood(&self, properties: &[(&str, &str)], payloads: impl Iterator<Item = String>) {
        let (mut config, before) = (client(&self.brokers), self.end_offsets().iter().sum::<i64>());
        config.set("enable.idempotence", "true").set("queue.buffering.max.kbytes", "200000");
        properties.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        let (producer, mut count): (BaseProducer, i64) = (config.create().unwrap(), 0);
        for (payload, partition) in payloads.zip((0..self.partitions()).cycle()) {
            let record =
                || BaseRecord::<(), _>::to(&self.name).partition(partition).payload(&payload);
            while let Err((error, _)) = producer.send(record()) {
                assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
                producer.poll(Duration::from_millis(10));
            }
            count += 1;
        }
        producer.flush(patience()).unwrap();
        assert_eq!(self.end_offsets().iter().sum::<i64>(), before + count);
    }

    /// Publishes `events` in a transaction, which stays open until the returned function is told
    /// whether to commit it.
    pub fn send_in_transaction(
        &self,
        events: impl IntoIterator<Item = Event>,
    ) -> impl FnOnce(bool) {
        let producer = producer(&self.brokers, &[("transactional.id", &unique_name())]);
        producer.init_transactions(patience()).unwrap();
        producer.begin_transaction().unwrap();
        let sent = self.publish(&self.state(), &producer, events);
        move |commit| {
            if commit {
                producer.commit_transaction(patience()).unwrap();
                self.state().sent.extend(sent);
            } else {
                producer.abort_transaction(patience()).unwrap();
            }
        }
    }

    fn publish(
        &self,
        state: &State,
        producer: &FutureProducer,
        events: impl IntoIterator<Item = Event>,
    ) -> Vec<Sent> {
        let enqueue = |(number, event): (usize, Event)| {
            let turn = (state.sent.len() + number) as i32 % state.partitions;
            let headers = event.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: Some(value) })
            });
            let mut record = FutureRecord::<[u8], [u8]>::to(&self.name).headers(headers);
            record.payload = event.payload.as_deref();
            record.key = event.key.as_deref();
            record.timestamp = event.timestamp_ms;
            record.partition = event.partition.or(event.key.is_none().then_some(turn));
            let delivery = producer.send_result(record).map_err(|(error, _)| error).unwrap();
            (event, delivery)
        };
        let pending: Vec<_> = events.into_iter().enumerate().map(enqueue).collect();
        let delivered = pending.into_iter().map(|(event, delivery)| {
            let at = block_on(delivery).unwrap().map_err(|(error, _)| error).unwrap();
            Sent { partition: at.partition, offset: at.offset, event }
        });
        delivered.collect()
    }

    /// Publishes `event(0)`, `event(1)` and so on, a few hundred a second, until dropped.
    pub fn feed(self: &Arc<Self>, event: impl Fn(usize) -> Event + Send + 'static) -> Feed {
        let (topic, stop) = (self.clone(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                let next = topic.count();
                topic.send((next..next + 24).map(&event));
                std::thread::sleep(Duration::from_millis(60));
            }
        });
        Feed { stop, thread: Some(thread) }
    }

    /// The events that rollups are expected to have read.
    pub fn sent(&self) -> Vec<Sent> {
        self.state().sent.clone()
    }

    pub fn count(&self) -> usize {
        self.state().sent.len()
    }

    /// Changes what is expected, after events were lost or came to mean something else.
    pub fn revise(&self, change: impl FnOnce(&mut Vec<Sent>)) {
        change(&mut self.state().sent);
    }

    pub fn end_offsets(&self) -> Vec<i64> {
        let state = self.state();
        let client = state.producer.client();
        let end = |partition| {
            retry("the end offset", || client.fetch_watermarks(&self.name, partition, patience())).1
        };
        (0..state.partitions).map(end).collect()
    }

    /// Compaction moves this, though not the log's start.
    pub fn first_record_offset(&self, partition: i32) -> i64 {
        let consumer: BaseConsumer =
            client(&self.brokers).set("group.id", unique_name()).create().unwrap();
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(&self.name, partition, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        consumer.poll(patience()).unwrap().unwrap().offset()
    }

    /// What Kafka holds for `group`, by partition.
    pub fn committed_offsets(&self, group: &str) -> Vec<Option<i64>> {
        let consumer: BaseConsumer = client(&self.brokers).set("group.id", group).create().unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&self.name, 0, self.partitions() - 1);
        let found = consumer.committed_offsets(partitions, patience()).unwrap();
        let offsets = found.elements().into_iter().map(|element| element.offset().to_raw());
        offsets.map(|offset| offset.filter(|offset| *offset >= 0)).collect()
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        // A test's own broker goes away whole, and may be gone already.
        if std::env::var("TALLYFOLD_TEST_KAFKA").is_ok_and(|shared| shared == self.brokers) {
            self.delete();
        }
    }
}

pub struct Feed {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || std::thread::panicking(), "publishing failed");
    }
}
