//! Asks the cluster about topics: their ids, partitions and offsets.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::sync::Semaphore;

use super::answers::Answers;
use super::client::{Context, consumer_config, create, drain};
use super::raw::{self, Queue};
use super::{Error, Result};
use crate::config::KafkaSettings;
use crate::core::progress::{Bounds, LogId, Topic};

const TIMEOUT: Duration = Duration::from_secs(3);
/// Each takes a thread while it waits.
const OFFSET_REQUESTS_AT_ONCE: usize = 8;

/// Where a partition is taken to end.
#[derive(Clone, Copy, Debug)]
pub enum Isolation {
    /// At its first open transaction: as far as can be read now.
    Committed,
    /// After all that has been published.
    Uncommitted,
}

type Client = Arc<BaseConsumer<Context>>;

#[derive(Clone)]
pub struct Inspector {
    config: Arc<ClientConfig>,
    client: Arc<Mutex<Option<Client>>>,
    leaders: Arc<Mutex<HashSet<i32>>>,
    topics: Arc<Answers<Result<Topic>>>,
    compactions: Arc<Answers<Option<bool>>>,
    offset_requests: Arc<Semaphore>,
}

impl Inspector {
    /// Fails if librdkafka does not take the settings.
    pub fn new(settings: &KafkaSettings, isolation: Isolation) -> Result<Self> {
        let mut config = consumer_config(settings, &[]);
        config.remove("group.id");
        if let Isolation::Uncommitted = isolation {
            config.set("isolation.level", "read_uncommitted");
        }
        let inspector = Self {
            config: Arc::new(config),
            client: Arc::default(),
            leaders: Arc::default(),
            topics: Arc::new(Answers::new()),
            compactions: Arc::new(Answers::new()),
            offset_requests: Arc::new(Semaphore::new(OFFSET_REQUESTS_AT_ONCE)),
        };
        inspector.client().map(|_| inspector)
    }

    /// How many brokers it has seen lead a partition, among the topics whose offsets it was asked for.
    pub fn leaders(&self) -> usize {
        self.leaders.lock().expect("no holder panics").len()
    }

    pub async fn topic(&self, topic: &str) -> Result<Topic> {
        self.topic_within(topic, TIMEOUT).await
    }

    pub async fn topic_within(&self, topic: &str, timeout: Duration) -> Result<Topic> {
        self.topics.get(topic, Duration::ZERO, |_| self.describe(topic, timeout)).await
    }

    async fn describe(&self, topic: &str, timeout: Duration) -> Result<Topic> {
        self.ask(topic, move |client, topic| {
            let (id, partitions) = Queue::new(client).describe(topic, timeout)?;
            let cluster = raw::cluster_id(client.client(), timeout).unwrap_or_default();
            Ok(Topic { log: LogId { cluster, topic: id }, partitions: partitions as i32 })
        })
        .await
    }

    /// The partitions' bounds, in order; `None` for one that has no leader.
    pub async fn bounds(&self, topic: &str, partitions: &[i32]) -> Result<Vec<Option<Bounds>>> {
        let starts = self.offsets(topic, partitions, Offset::Beginning).await?;
        let ends = self.ends(topic, partitions).await?;
        Ok(starts
            .into_iter()
            .zip(ends)
            .map(|(start, end)| Some(Bounds { start: start?, end: end? }))
            .collect())
    }

    /// The topic, and the bounds of every one of its partitions.
    pub async fn whole(&self, name: &str) -> Result<(Topic, Vec<Bounds>)> {
        let topic = self.topic(name).await?;
        let bounds = self.bounds(name, &Vec::from_iter(0..topic.partitions)).await?;
        let leaderless = || Error::Unavailable(format!("a partition of {name} has no leader"));
        Ok((topic, bounds.into_iter().collect::<Option<_>>().ok_or_else(leaderless)?))
    }

    pub async fn ends(&self, topic: &str, partitions: &[i32]) -> Result<Vec<Option<i64>>> {
        self.offsets(topic, partitions, Offset::End).await
    }

    /// For each partition, the offset of its first record with a timestamp from `time_ms` on;
    /// `None` if it has no such record.
    pub async fn offsets_at(
        &self,
        topic: &str,
        partitions: &[i32],
        time_ms: i64,
    ) -> Result<Vec<Option<i64>>> {
        self.offsets(topic, partitions, Offset::Offset(time_ms.max(0))).await
    }

    async fn offsets(
        &self,
        topic: &str,
        partitions: &[i32],
        wanted: Offset,
    ) -> Result<Vec<Option<i64>>> {
        let _turn = self.offset_requests.acquire().await;
        let (partitions, leaders) = (partitions.to_vec(), self.leaders.clone());
        self.ask(topic, move |client, topic| {
            // One partition without a leader would fail the request for all.
            let metadata = client.fetch_metadata(Some(topic), TIMEOUT).map_err(code)?;
            let known = metadata.topics().iter().flat_map(|topic| topic.partitions());
            let led: HashMap<_, _> =
                known.filter(|p| p.leader() >= 0).map(|p| (p.id(), p.leader())).collect();
            leaders.lock().expect("no holder panics").extend(led.values());
            let mut list = TopicPartitionList::new();
            for partition in partitions.iter().filter(|partition| led.contains_key(partition)) {
                list.add_partition_offset(topic, *partition, wanted).map_err(code)?;
            }
            if list.count() > 0 {
                list = client.offsets_for_times(list, TIMEOUT).map_err(code)?;
            }
            let mut offsets = HashMap::new();
            for answer in list.elements() {
                answer.error().map_err(code)?;
                if let Offset::Offset(offset) = answer.offset() {
                    offsets.insert(answer.partition(), offset);
                }
            }
            Ok(partitions.iter().map(|partition| offsets.get(partition).copied()).collect())
        })
        .await
    }

    /// `None` if the cluster has never said, as without the DescribeConfigs right.
    pub async fn is_compacted(&self, topic: &str, max_age: Duration) -> Option<bool> {
        let ask =
            async |last: Option<Option<bool>>| self.compaction(topic).await.or(last.flatten());
        self.compactions.get(topic, max_age, ask).await
    }

    async fn compaction(&self, topic: &str) -> Option<bool> {
        let admin: AdminClient<_> = create(&self.config, Context::new(&self.config)).ok()?;
        admin.inner().context().log_in(admin.inner());
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        let answers = admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options).await;
        // Dropping it waits for its thread.
        tokio::task::spawn_blocking(move || drop(admin));
        let settings = answers.ok()?.pop()?.ok()?;
        Some(settings.get("cleanup.policy")?.value.as_ref()?.contains("compact"))
    }

    fn client(&self) -> Result<Client> {
        let mut held = self.client.lock().expect("no holder panics");
        if held.is_none() {
            *held = Some(Arc::new(create(&self.config, Context::new(&self.config))?));
        }
        Ok(held.clone().expect("was just made"))
    }

    async fn ask<T: Send + 'static>(
        &self,
        topic: &str,
        call: impl FnOnce(&Client, &str) -> std::result::Result<T, RDKafkaErrorCode> + Send + 'static,
    ) -> Result<T> {
        let (inspector, topic) = (self.clone(), topic.to_owned());
        let blocking = tokio::task::spawn_blocking(move || {
            let client = inspector.client()?;
            client.context().log_in(client.client());
            let outcome = call(&client, &topic);
            drain(&client, |_| {});
            let connection_error = client.context().take_error();
            outcome.map_err(|code| match code {
                RDKafkaErrorCode::UnknownTopicOrPartition => Error::NoTopic(topic),
                RDKafkaErrorCode::TopicAuthorizationFailed => Error::Forbidden(topic),
                _ => {
                    // It may cling to leaders and epochs of a topic or cluster that is gone.
                    inspector.client.lock().expect("no holder panics").take();
                    let brokers = inspector.config.get("bootstrap.servers").unwrap_or_default();
                    connection_error
                        .unwrap_or_else(|| Error::Unavailable(format!("{brokers}: {code}")))
                }
            })
        });
        blocking.await.unwrap_or_else(|error| Err(Error::Fatal(error.to_string())))
    }
}

fn code(error: KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail)
}
