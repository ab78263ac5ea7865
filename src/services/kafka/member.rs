//! A member of the consumer group: it learns which partitions are ours, and commits offsets for
//! lag tools. Those offsets are never read back; the marks that go with them are.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{Context, consumer_config, create, drain};
use super::group::refusal;
use super::{Error, Mark, Result};
use crate::config::KafkaSettings;

/// KIP-848 takes these from the broker, and refuses them. A short session is safe, since an owner
/// that was wrongly given up can't write.
const CLASSIC_DEFAULTS: [(&str, &str); 3] = [
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
];

/// A member that is given no partitions may never hear that it has joined, while one that is refused
/// hears so again and again. So this long a silence means that it is in.
const SILENT_JOIN: Duration = Duration::from_secs(15);

pub enum MemberState {
    Joining,
    Joined,
    Refused(Error),
}

pub enum Rebalance {
    Assigned(Vec<(String, i32)>),
    /// The group waits for [`Member::release`].
    Revoked(Vec<(String, i32)>),
}

/// It unparks the thread that made it when there is something to poll.
pub struct Member {
    consumer: BaseConsumer<MemberContext>,
    revoked: Option<TopicPartitionList>,
    group: String,
    /// The membership as last heard of, and when that was.
    heard: (MemberState, Instant),
}

struct MemberContext {
    common: Context,
    rebalances: Mutex<VecDeque<Rebalance>>,
    is_closing: AtomicBool,
}

impl Member {
    /// `worker` counts from 0 in each process.
    pub fn join(settings: &KafkaSettings, topics: &[&str], worker: usize) -> Result<Self> {
        let property = |wanted| settings.properties.iter().find(|(name, _)| name == wanted);
        let is_classic =
            property("group.protocol").is_none_or(|(_, value)| value.expose() != "consumer");
        // New partitions are found only by a refresh.
        let mut defaults = vec![("topic.metadata.refresh.interval.ms", "10000")];
        defaults.extend(CLASSIC_DEFAULTS.iter().filter(|_| is_classic));
        let mut config = consumer_config(settings, &defaults);
        // Members that share an id fence each other.
        match property("group.instance.id").map_or("", |(_, id)| id.expose()) {
            "" => {}
            id if worker == 0 => _ = config.set("group.instance.id", id),
            id => _ = config.set("group.instance.id", format!("{id}.worker-{worker}")),
        }
        // librdkafka refuses a session that outlasts the poll interval.
        if let (true, None, Some((_, interval))) =
            (is_classic, property("session.timeout.ms"), property("max.poll.interval.ms"))
            && interval.expose().parse().is_ok_and(|ms: u32| ms < 10_000)
        {
            config.set("session.timeout.ms", interval.expose());
        }
        let context = MemberContext {
            common: Context::new(&config),
            rebalances: Mutex::default(),
            is_closing: AtomicBool::new(false),
        };
        let mut consumer: BaseConsumer<_> = create(&config, context)?;
        let thread = std::thread::current();
        consumer.set_nonempty_callback(move || thread.unpark());
        consumer.subscribe(topics).map_err(|error| Error::Fatal(error.to_string()))?;
        let heard = (MemberState::Joining, Instant::now());
        Ok(Self { consumer, revoked: None, group: settings.group.clone(), heard })
    }

    pub fn state(&self) -> &MemberState {
        if self.heard.1.elapsed() < SILENT_JOIN { &self.heard.0 } else { &MemberState::Joined }
    }

    /// Keeps the membership alive; call it often, whatever else is down.
    pub fn poll(&mut self) -> Result<Option<Rebalance>> {
        let mut is_fatal = false;
        drain(&self.consumer, |event| {
            is_fatal |= matches!(event, Err(KafkaError::MessageConsumptionFatal(_)));
            let code = event.err().and_then(|error| error.rdkafka_error_code());
            if let Some(error) = code.and_then(|code| refusal(&self.group, code)) {
                self.heard = (MemberState::Refused(error), Instant::now());
            }
        });
        if is_fatal {
            let cause = self.consumer.client().fatal_error().map(|(_, cause)| cause);
            return Err(Error::Fatal(cause.unwrap_or_default()));
        }
        let rebalance =
            self.consumer.context().rebalances.lock().expect("no holder panics").pop_front();
        if let Some(Rebalance::Assigned(_)) = &rebalance {
            self.heard.0 = MemberState::Joined;
        }
        if let Some(Rebalance::Revoked(partitions)) = &rebalance {
            let list = self.revoked.get_or_insert_default();
            for (topic, partition) in partitions {
                list.add_partition(topic, *partition);
            }
        }
        Ok(rebalance)
    }

    /// Lets the group give the revoked partitions to others.
    pub fn release(&mut self) {
        if let Some(list) = self.revoked.take() {
            log_failure("give up partitions", self.consumer.incremental_unassign(&list));
        }
    }

    /// A failure costs nothing but a stale figure in lag tools, and a stale mark.
    pub fn commit(&self, offsets: &[(&str, i32, i64)], mark: Option<&Mark>) {
        if offsets.is_empty() {
            return;
        }
        let metadata = mark.map(Mark::to_string);
        let mut list = TopicPartitionList::with_capacity(offsets.len());
        for (topic, partition, offset) in offsets {
            let mut entry = list.add_partition(topic, *partition);
            metadata.iter().for_each(|metadata| entry.set_metadata(metadata));
            log_failure("commit offsets", entry.set_offset(Offset::Offset(*offset)));
        }
        log_failure("commit offsets", self.consumer.commit(&list, CommitMode::Async));
    }
}

/// Leaves the group. That can take long while the broker is down.
impl Drop for Member {
    fn drop(&mut self) {
        self.consumer.context().is_closing.store(true, Ordering::Relaxed);
        while let Ok(Some(_)) = self.poll() {}
        self.release();
        // rdkafka's own wait looks only every 100 ms.
        if self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() {
                self.consumer.poll(Duration::from_millis(2));
            }
        }
    }
}

fn log_failure(what: &str, outcome: KafkaResult<()>) {
    if let Err(error) = outcome {
        tracing::debug!("could not {what}: {error}");
    }
}

impl AsRef<Context> for MemberContext {
    fn as_ref(&self) -> &Context {
        &self.common
    }
}

impl ClientContext for MemberContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.common.log(level, facility, message);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.common.stats_raw(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.common.error(error, reason);
    }
}

impl ConsumerContext for MemberContext {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        self.common.note_served();
        let partitions =
            list.elements().iter().map(|at| (at.topic().into(), at.partition())).collect();
        let rebalance = if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            // Readers do the fetching, so here the partitions stay paused at their end.
            let assigned =
                list.set_all_offsets(Offset::End).and_then(|()| consumer.incremental_assign(list));
            log_failure("take partitions", assigned.and_then(|()| consumer.pause(list)));
            Rebalance::Assigned(partitions)
        } else if self.is_closing.load(Ordering::Relaxed) {
            return log_failure("give up partitions", consumer.incremental_unassign(list));
        } else {
            Rebalance::Revoked(partitions)
        };
        self.rebalances.lock().expect("no holder panics").push_back(rebalance);
    }

    fn commit_callback(&self, outcome: KafkaResult<()>, _: &TopicPartitionList) {
        self.common.note_served();
        log_failure("commit offsets", outcome);
    }
}
