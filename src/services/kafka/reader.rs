//! Reads partitions from given offsets, and lends their records.
//!
//! Fetches wait only briefly, so that a partition starts and is known to have ended without delay.
//! But Kafka 3.6 and 3.7 cancel a read from tiered storage when that wait is over, and reply with
//! nothing, every time. So a partition that stalls moves to a second, patient client, and comes
//! back once it has reached its end and new records arrive.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;

use super::Result;
use super::bookmark::Bookmark;
use super::client::consumer_config;
use super::fetch_size::limit_fetches;
use super::fetched::follow;
use super::fetcher::Fetcher;
use super::raw::Message;
use crate::config::KafkaSettings;
use crate::core::pipeline::{Fetched, ReadFailure, ReadFailureKind};

const FETCH_WAIT: &str = "fetch.wait.max.ms";
const PATIENT_WAIT_MS: u32 = 5000;
const LOOK_FOR_STALLS_EVERY: Duration = Duration::from_secs(1);

const DEFAULTS: [(&str, &str); 6] = [
    // A full queue is looked at again this soon; the default of a second starves the reader.
    ("fetch.queue.backoff.ms", "2"),
    // A partition that is added or rewound waits for the fetch that is under way.
    (FETCH_WAIT, "100"),
    ("fetch.error.backoff.ms", "200"),
    // It also limits a zstd batch. librdkafka guesses that size, and triples the guess until it fits.
    ("receive.message.max.bytes", "201326592"),
    // A queued message takes some 300 bytes besides its own.
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "8192"),
];

/// It unparks the thread that made it when there is something to read.
pub struct Reader {
    quick: Fetcher,
    /// It is made when first needed.
    patient: Option<Fetcher>,
    config: ClientConfig,
    /// By topic and number. A partition that has failed is not here.
    partitions: BTreeMap<String, BTreeMap<i32, Reading>>,
    look_at: Instant,
}

struct Reading {
    bookmark: Bookmark,
    is_patient: bool,
}

impl Reader {
    /// For partitions that lie on so many brokers.
    pub fn new(settings: &KafkaSettings, brokers: usize) -> Result<Self> {
        let mut config = consumer_config(settings, &DEFAULTS);
        config.set("enable.partition.eof", "true");
        limit_fetches(&mut config, brokers);
        Ok(Self {
            quick: Fetcher::new(&config)?,
            patient: None,
            config,
            partitions: BTreeMap::new(),
            look_at: Instant::now(),
        })
    }

    /// From now on the partition gives only what lies at or past `offset`.
    pub fn read_from(&mut self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        self.stop(topic, partition)?;
        let reading = Reading { bookmark: Bookmark::new(offset), is_patient: false };
        self.partitions.entry(topic.into()).or_default().insert(partition, reading);
        self.quick.start(topic, partition, offset)
    }

    /// What the partition has waiting is dropped.
    pub fn stop(&mut self, topic: &str, partition: i32) -> Result<()> {
        self.partitions.get_mut(topic).map(|all| all.remove(&partition));
        self.patient.iter_mut().try_for_each(|patient| patient.stop(topic, partition))?;
        self.quick.stop(topic, partition)
    }

    /// Hands over what is waiting, without blocking, and tells whether there was anything.
    pub fn read(&mut self, mut each: impl FnMut(&str, i32, Fetched<'_, Message>)) -> bool {
        let mut to_move = Vec::new();
        let mut pass_on = |topic: &str, partition, messages: &[Message]| {
            let Some(all) = self.partitions.get_mut(topic) else { return };
            let Some(Reading { bookmark, is_patient }) = all.get_mut(&partition) else { return };
            let was_at_end = bookmark.is_at_end();
            let fetched = follow(bookmark, messages);
            match fetched {
                Fetched::Records([]) => return,
                Fetched::Records(_) if *is_patient && was_at_end => {
                    to_move.push((topic.to_owned(), partition));
                }
                Fetched::Failed(_) => drop(all.remove(&partition)),
                _ => {}
            }
            each(topic, partition, fetched);
        };
        let has_read = self.quick.take(&mut pass_on)
            | self.patient.as_mut().is_some_and(|patient| patient.take(&mut pass_on));
        if !has_read {
            to_move = self.stalled();
        }
        for (topic, partition) in to_move {
            if let Err(error) = self.change_client(&topic, partition) {
                self.partitions.get_mut(&topic).map(|all| all.remove(&partition));
                let failure =
                    ReadFailure { kind: ReadFailureKind::Other, cause: error.to_string() };
                each(&topic, partition, Fetched::Failed(failure));
            }
        }
        has_read
    }

    fn stalled(&mut self) -> Vec<(String, i32)> {
        let (now, mut stalled) = (Instant::now(), Vec::new());
        if now < self.look_at {
            return stalled;
        }
        self.look_at = now + LOOK_FOR_STALLS_EVERY;
        let wait_ms = self.config.get(FETCH_WAIT).and_then(|wait| wait.parse::<u32>().ok());
        if wait_ms.is_some_and(|wait_ms| wait_ms >= PATIENT_WAIT_MS) {
            return stalled;
        }
        let count = self.partitions.values().map(BTreeMap::len).sum();
        for (topic, all) in &mut self.partitions {
            for (&number, reading) in all.iter_mut().filter(|(_, reading)| !reading.is_patient) {
                if reading.bookmark.is_stalled(count, || self.quick.last_known_end(topic, number)) {
                    tracing::debug!(
                        "{topic}/{number} gives nothing, so its fetches will wait longer"
                    );
                    stalled.push((topic.clone(), number));
                }
            }
        }
        stalled
    }

    fn change_client(&mut self, topic: &str, partition: i32) -> Result<()> {
        let reading = self.partitions.get_mut(topic).and_then(|all| all.get_mut(&partition));
        let Some(Reading { bookmark, is_patient }) = reading else { return Ok(()) };
        let patient = match &mut self.patient {
            Some(patient) => patient,
            none => {
                let mut config = self.config.clone();
                none.insert(Fetcher::new(config.set(FETCH_WAIT, PATIENT_WAIT_MS.to_string()))?)
            }
        };
        let (from, to) =
            if *is_patient { (patient, &mut self.quick) } else { (&mut self.quick, patient) };
        *is_patient = !*is_patient;
        from.stop(topic, partition)?;
        to.start(topic, partition, bookmark.hand_over())
    }
}
