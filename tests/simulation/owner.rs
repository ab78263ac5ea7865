//! A process that believes that it owns every partition. Nothing keeps owners apart but the flush.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use tallyfold::config::{self, Needs, Plan};
use tallyfold::fold::{Batch, Folder};
use tallyfold::pipeline::{Opened, Outcome, Slot};
use tallyfold::rollup::Shape;
use tallyfold::store::{Beginning, Changes, Error, Sighted, Store};

use crate::log::{PARTITIONS, Topic, log_id};

pub const KEEP_MINUTES: i64 = 3;

const FIRST: &str = r#"
[streams.clicks]
topic = "clicks"
format = "json"
time = "at"
[streams.clicks.fields]
at = "timestamp_ms"
banner = "int"
user = "text?"
amount = "int"

[rollups.per_minute]
stream = "clicks"
bucket = "minute"
group_by = ["banner"]
keep = "3m"
repeats = { by = ["user", "banner"], window = "10s", grace = "20s" }
[rollups.per_minute.measures]
clicks = "count(*)"
valid = "count(*) filter (where not is_repeat)"
total = "sum(amount)"
"#;

/// The second configuration mends `amount`, and adds a measure and a rollup.
const ADDED: &str = r#"
largest = "max(amount)"

[rollups.per_banner]
stream = "clicks"
group_by = ["banner"]
where = "banner <> 2"
repeats = { by = ["user", "banner"], window = "10s", grace = "20s", drop = true }
measures = { total = "sum(amount)", last = "latest(amount)", users = "approx_count_distinct(user)" }
"#;

pub struct Version {
    pub plan: Plan,
    pub shapes: Vec<Arc<Shape>>,
}

pub static VERSIONS: LazyLock<[Version; 2]> = LazyLock::new(|| {
    let second =
        FIRST.replace(r#"amount = "int""#, r#"amount = { type = "int", default = 0 }"#) + ADDED;
    [FIRST, &second].map(Version::parse)
});

/// Only an empty rollup may get this, since it takes a new table.
pub static REDEFINED: LazyLock<Version> =
    LazyLock::new(|| Version::parse(&FIRST.replace("sum(amount)", "min(amount)")));

impl Version {
    fn parse(text: &str) -> Self {
        let plan =
            config::parse_for(Needs::Nothing, text, "simulated", Path::new(""), |_| None).unwrap();
        Self { shapes: plan.rollups().map(Shape::of).collect(), plan }
    }

    pub fn folder(&self) -> Folder {
        Folder::new(&self.plan.streams[0].encoding, &self.plan.streams[0].fields, None)
    }
}

pub struct Owner {
    pub version: &'static Version,
    folder: Folder,
    /// By rollup and partition.
    slots: Vec<Vec<Slot>>,
    /// For each rollup, the sealed batches whose reply is outstanding.
    pub in_flight: Vec<Vec<Batch>>,
}

impl Owner {
    pub fn new(version: &'static Version, now: Instant) -> Self {
        let slots = |_| (0..PARTITIONS).map(|partition| Slot::new(partition, now)).collect();
        Self {
            version,
            folder: version.folder(),
            slots: version.shapes.iter().map(slots).collect(),
            in_flight: version.shapes.iter().map(|_| Vec::new()).collect(),
        }
    }

    pub async fn load(&mut self, store: &Store, topic: &Topic, now: Instant) {
        for (shape, slots) in self.version.shapes.iter().zip(&mut self.slots) {
            let due: Vec<_> =
                (0..PARTITIONS).filter(|at| slots[*at as usize].begin_load(now)).collect();
            if due.is_empty() {
                continue;
            }
            match store.prepare(shape, Changes::Resume { started_us: 0 }, topic.now_ms * 1000).await
            {
                Ok(()) => {}
                // The other side of the deploy has taken the rollup over.
                Err(Error::Refused(cause)) => {
                    due.iter().for_each(|at| {
                        slots[*at as usize].opened(Opened::Failed(cause.clone()), now)
                    });
                    continue;
                }
                Err(error) => panic!("{error}"),
            }
            let mut checkpoints = store.checkpoints(shape, &due).await.unwrap();
            if checkpoints.is_none() {
                let bounds = (0..PARTITIONS).map(|at| topic.bounds(at)).collect();
                let beginning = Beginning { log: log_id(), bounds, ..Beginning::default() };
                store.begin_partitions(shape, &beginning, topic.now_ms * 1000).await.unwrap();
                checkpoints = store.checkpoints(shape, &due).await.unwrap();
            }
            for (at, checkpoint) in due.into_iter().zip(checkpoints.unwrap()) {
                let lane = checkpoint.into_lane(shape, &log_id(), topic.bounds(at), 1000);
                slots[at as usize].opened(Opened::Lane(Box::new(lane), log_id()), now);
            }
        }
    }

    pub fn read(&mut self, topic: &Topic, partition: i32, most: usize) {
        let slots = self.slots.iter_mut().map(|slots| &mut slots[partition as usize]);
        let mut lanes: Vec<_> = slots.filter_map(Slot::reading).collect();
        let Some(from) = lanes.iter().filter_map(|lane| lane.read_from()).min() else { return };
        let records = topic.from(partition, from);
        self.folder
            .fold(&records[..most.min(records.len())], &mut lanes, topic.now_ms * 1000)
            .unwrap();
        if most >= records.len() {
            lanes.iter_mut().for_each(|lane| lane.reach(topic.bounds(partition).end));
        }
    }

    pub fn seal(&mut self, now: Instant) {
        for (slots, batches) in self.slots.iter_mut().zip(&mut self.in_flight) {
            if batches.is_empty() {
                batches.extend(slots.iter_mut().filter_map(|slot| slot.seal(None, true, now)));
            }
        }
    }

    /// Flushes a rollup's batches. Without `replies` they stay in flight, to be tried again.
    pub async fn flush(
        &mut self,
        rollup: usize,
        store: &Store,
        topic: &Topic,
        replies: bool,
        now: Instant,
    ) {
        let (shape, batches) = (&self.version.shapes[rollup], &self.in_flight[rollup]);
        if batches.is_empty() {
            return;
        }
        let flushed = store.flush(shape, batches, Sighted::default(), topic.now_ms * 1000).await;
        let outcome = |at: usize| match &flushed {
            Ok(flushed) if flushed.stored[at] => {
                Outcome::Stored { expired_before: flushed.expired_before }
            }
            Ok(_) => Outcome::Lost,
            Err(error) => panic!("{error}"),
        };
        let outcomes: Vec<_> = (0..batches.len()).map(outcome).collect();
        if replies {
            self.reply(rollup, outcomes, now);
        }
    }

    pub fn reply(
        &mut self,
        rollup: usize,
        outcomes: impl IntoIterator<Item = Outcome>,
        now: Instant,
    ) {
        for (batch, outcome) in self.in_flight[rollup].drain(..).zip(outcomes) {
            let slot = &mut self.slots[rollup][batch.partition as usize];
            slot.flushed(&self.version.shapes[rollup].rollup, outcome, now);
        }
    }

    pub fn has_stored_all(&self, topic: &Topic) -> bool {
        self.slots.iter().flat_map(|slots| (0..).zip(slots)).all(|(partition, slot)| {
            slot.status().is_verified
                && slot.status().stored_offset == Some(topic.bounds(partition).end)
        })
    }
}
