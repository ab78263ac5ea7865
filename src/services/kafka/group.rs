//! The consumer group from outside: who commits its offsets. Looking does not join it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, TopicPartitionList};

use super::client::{Context, consumer_config, create, drain};
use super::{Error, Result};
use crate::config::KafkaSettings;
use crate::core::problem::Problem;

const TIMEOUT: Duration = Duration::from_secs(3);
/// A new cluster can take a while to give its first group a coordinator.
const ATTEMPTS: u32 = 3;

/// What a process commits with each offset, as its metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub process: String,
    pub started_at: i64,
    /// The last heartbeat that its database has stored.
    pub heartbeat_at: i64,
}

impl Mark {
    /// A later release may add words at the end.
    fn parse(metadata: &str) -> Option<Self> {
        let mut words = metadata.strip_prefix("tallyfold ")?.split(' ');
        Some(Self {
            process: words.next()?.into(),
            started_at: words.next()?.parse().ok()?,
            heartbeat_at: words.next()?.parse().ok()?,
        })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tallyfold {} {} {}", self.process, self.started_at, self.heartbeat_at)
    }
}

type Client = BaseConsumer<Context>;

pub struct Group {
    name: String,
    topics: BTreeSet<String>,
    config: ClientConfig,
    client: Option<Arc<Client>>,
}

impl Group {
    /// It begins to connect at once.
    pub fn new(settings: &KafkaSettings, topics: &[&str]) -> Result<Self> {
        let mut group = Self {
            name: settings.group.clone(),
            topics: topics.iter().map(|topic| topic.to_string()).collect(),
            config: consumer_config(settings, &[]),
            client: None,
        };
        group.client().map(|_| group)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The mark on each partition that has one, with its topic. It takes the Describe right.
    pub async fn marks(&mut self) -> Result<Vec<(String, Mark)>> {
        let (client, name, topics) = (self.client()?, self.name.clone(), self.topics.clone());
        let blocking = tokio::task::spawn_blocking(move || ask(&client, &name, &topics));
        let marks = blocking.await.unwrap_or_else(|error| Err(Error::Fatal(error.to_string())));
        // A client tells of a refusal only once.
        marks.inspect_err(|_| self.disconnect())
    }

    fn client(&mut self) -> Result<Arc<Client>> {
        if self.client.is_none() {
            self.client = Some(Arc::new(create(&self.config, Context::new(&self.config))?));
        }
        Ok(self.client.clone().expect("was just made"))
    }

    /// Closing a client waits for its threads.
    fn disconnect(&mut self) {
        if let Some(client) = self.client.take() {
            std::thread::spawn(move || drop(client));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.disconnect();
    }
}

fn ask(client: &Client, group: &str, topics: &BTreeSet<String>) -> Result<Vec<(String, Mark)>> {
    let mut attempts = 0;
    loop {
        client.context().log_in(client.client());
        let outcome = read_marks(client, topics);
        // A refusal to name the coordinator comes as an event, while the call itself times out.
        let mut errors = Vec::new();
        drain(client, |event| errors.extend(event.err()));
        let connection_error = client.context().take_error();
        let error = match outcome {
            Ok(marks) => return Ok(marks),
            Err(error) => error,
        };
        let mut codes = errors.iter().chain([&error]).filter_map(KafkaError::rdkafka_error_code);
        if let Some(cause) = codes.find_map(|code| refusal(group, code)).or(connection_error) {
            return Err(cause);
        }
        attempts += 1;
        if attempts == ATTEMPTS {
            return Err(Error::Unavailable(format!("the group {group}: {error}")));
        }
    }
}

fn read_marks(client: &Client, topics: &BTreeSet<String>) -> KafkaResult<Vec<(String, Mark)>> {
    let mut list = TopicPartitionList::new();
    for topic in topics {
        let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
        let partitions = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
        // A missing topic is asked about too, which still tries the right to the group.
        list.add_partition_range(topic, 0, partitions.max(1) as i32 - 1);
    }
    let committed = client.committed_offsets(list, TIMEOUT)?;
    let partitions = committed.elements().into_iter();
    Ok(partitions.filter_map(|it| Some((it.topic().into(), Mark::parse(it.metadata())?))).collect())
}

/// The error, if this code means that the group does not take this client.
pub(super) fn refusal(group: &str, code: RDKafkaErrorCode) -> Option<Error> {
    use RDKafkaErrorCode::{
        GroupAuthorizationFailed, GroupMaxSizeReached, InconsistentGroupProtocol, InvalidGroupId,
        InvalidSessionTimeout,
    };
    let (cause, help) = match code {
        GroupAuthorizationFailed => ("this user has no right to it", "grant Read on the group"),
        GroupMaxSizeReached => ("it is full", "run fewer processes or `kafka.workers`"),
        InconsistentGroupProtocol => (
            "its members share partitions in another way",
            "set `kafka.group` to a name that no other application uses",
        ),
        InvalidGroupId => ("its name is not allowed", "change `kafka.group`"),
        InvalidSessionTimeout => (
            "the session timeout is outside the broker's limits",
            "set `session.timeout.ms` in `kafka.properties` to a value that it allows",
        ),
        _ => return None,
    };
    let message = format!("Kafka does not let this process join the group {group}: {cause}");
    Some(Error::GroupRefused(Problem::new(message).help(help)))
}
