//! All that the pipeline needs around it to run the example in one process: a broker, a database
//! and a source of events.

mod events;
mod ledger;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use crate::commands::report::sheet::Sheet;
use crate::config::{self, Plan};
use crate::core::encode::Encoder;
use crate::core::rollup::{Cell, Rollup, Shape};
use crate::error::{Error, Result};
use crate::services::clock::now_us;
use crate::services::kafka::{Publisher, start_embedded_brokers};
use crate::services::store::{Changes, Layout, Store, StoredRow};
use events::Generator;
use ledger::Ledger;

const CONFIGURATION: &str = include_str!("../../../examples/tallyfold.toml");
const SCHEMA: &str = include_str!("../../../schemas/api_usage.avsc");
const PARTITIONS: i32 = 4;
/// The broker forgets all but 5 MiB of a partition. This many of our events are less than that.
const MAX_UNSTORED_EVENTS: u64 = 40_000;
const EVENTS_AT_ONCE: u64 = 2_000;

/// The example's files and services. Dropping it removes the files.
pub struct Stage {
    pub plan: Arc<Plan>,
    pub store: Store,
    /// Other commands can run with it.
    pub config_file: PathBuf,
    _folder: TempDir,
}

impl Stage {
    pub async fn set_up() -> Result<Self> {
        let unwritable =
            |error| Error::failed(format!("can't write to a temporary folder: {error}"));
        let folder = TempDir::with_prefix("tallyfold-demo-").map_err(unwritable)?;
        let config_file = folder.path().join("tallyfold.toml");
        std::fs::write(folder.path().join("api_usage.avsc"), SCHEMA).map_err(unwritable)?;
        let text = CONFIGURATION.replace("../schemas/", "");
        // The user's own DATABASE_URL and KAFKA_BROKERS must never get made-up events.
        let env = |name: &str| std::env::var(name).ok().filter(|_| name.starts_with("TALLYFOLD_"));
        let mut plan = config::parse(&text, "the example", folder.path(), env).map_err(Box::new)?;

        let topics = plan.streams.iter().map(|stream| &*stream.topics[0]);
        let brokers = start_embedded_brokers(1, topics, PARTITIONS)?;
        plan.kafka.brokers.clone_from(&brokers);
        plan.flush.interval = Duration::from_millis(200);
        // With no address of its own, it takes a free port if the usual one is in use.
        plan.http.listen = plan.http.listen.filter(|_| env("TALLYFOLD_LISTEN").is_some());
        let text = text
            .replace("${KAFKA_BROKERS:-localhost:9092}", &brokers)
            .replace("${DATABASE_URL:-sqlite://tallyfold.db}", "sqlite://tallyfold.db")
            .replace("${REGISTRY_URL:-}", "");
        std::fs::write(&config_file, text).map_err(unwritable)?;

        let store = Store::open(&plan.database)?;
        for rollup in plan.rollups() {
            store.prepare(&Shape::of(rollup), Changes::Command, now_us()).await?;
        }
        Ok(Self { plan: Arc::new(plan), store, config_file, _folder: folder })
    }

    /// How many events the tables account for. Each of the example's streams has one rollup.
    pub async fn events_stored(&self) -> Result<u64> {
        let mut snapshot = self.store.snapshot().await?;
        let mut events = 0;
        for rollup in self.plan.rollups() {
            let partitions = snapshot.progress(&rollup.name).await?;
            events += partitions.iter().map(|partition| partition.tally.read() as u64).sum::<u64>();
        }
        Ok(snapshot.end().await.map(|()| events)?)
    }

    /// How many rows a rollup has, and the largest of its newest.
    pub async fn newest_rows(&self, rollup: &Arc<Rollup>, limit: usize) -> Result<(i64, Sheet)> {
        let (layout, mut rows) = (Layout::of_new(&Shape::of(rollup)), Vec::new());
        self.store
            .read(async |it| it.rows(&layout, i64::MIN..=i64::MAX, |row| rows.push(row)).await)
            .await?;
        let rank = |row: &StoredRow| match (rollup.bucket, &row.cells[0]) {
            (Some(_), Cell::Int(first)) => (layout.shape.bucket_of(&row.key), Some(*first)),
            _ => (0, layout.shape.last_event_at(&row.cells)),
        };
        rows.sort_by_cached_key(|row| Reverse(layout.try_parse_row(row).as_ref().map(rank)));
        Ok((rows.len() as i64, Sheet::of_rows(&layout, rows.iter().take(limit))))
    }
}

/// Publishes made-up events, and keeps its own account of them.
pub struct Source<'a> {
    stage: &'a Stage,
    /// By stream.
    outlets: HashMap<&'a str, (Encoder, Publisher)>,
    generator: Generator,
    ledger: Ledger,
    sent: u64,
}

impl<'a> Source<'a> {
    pub fn connect(stage: &'a Stage) -> Result<Self> {
        let mut outlets = HashMap::new();
        for stream in &stage.plan.streams {
            let encoder = Encoder::new(&stream.encoding).map_err(Error::failed)?;
            let publisher = Publisher::connect(&stage.plan.kafka, &stream.topics[0])?;
            outlets.insert(stream.name.as_str(), (encoder, publisher));
        }
        let (generator, ledger) = (Generator::seeded(), Ledger::default());
        Ok(Self { stage, outlets, generator, ledger, sent: 0 })
    }

    /// Sends `total` events of the last two weeks, and waits until they are stored. `on_stored`
    /// hears how many are.
    pub async fn send_history(&mut self, total: u64, on_stored: impl Fn(u64)) -> Result<()> {
        let end_ms = now_us() / 1000;
        loop {
            let stored = self.stage.events_stored().await?;
            on_stored(stored);
            if stored >= total {
                return Ok(());
            }
            let until = total.min(stored + MAX_UNSTORED_EVENTS).min(self.sent + EVENTS_AT_ONCE);
            if until <= self.sent {
                for (_, publisher) in self.outlets.values() {
                    publisher.settle().map_err(|failure| Error::failed(failure.cause))?;
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            for number in self.sent..until {
                self.send(events::past_time_ms(number, total, end_ms))?;
            }
        }
    }

    pub fn send(&mut self, now_ms: i64) -> Result<()> {
        let event = self.generator.event(now_ms);
        self.ledger.note(event);
        self.sent += 1;
        let (stream, key, json) = event.written();
        let (encoder, publisher) = self.outlets.get_mut(stream).expect("the example has it");
        let payload = encoder.encode(json.as_bytes()).map_err(Error::failed)?;
        let queued = publisher.send(self.sent, Some(key.as_bytes()), &payload);
        queued.map_err(|failure| Error::failed(failure.cause))
    }

    /// Where the tables differ from what was sent.
    pub async fn differences(&self) -> Result<Vec<String>> {
        Ok(self.ledger.differences(&self.stage.store, &self.stage.plan).await?)
    }
}
