//! A stream's topics in memory, with what each record means.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use tallyfold::commands::recount::{Extent, Log, Sink};
use tallyfold::commands::run::Cluster;
use tallyfold::core::decode::{OwnedRecord, Record};
use tallyfold::core::fold::{Batch, Folder, Lane, anchor_of};
use tallyfold::core::pipeline::Topics;
use tallyfold::core::progress::{self, Anchor, Bounds, LogId, PartitionId};
use tallyfold::core::rollup::{Rollup, Shape};
use tallyfold::error::Result;
use tallyfold::services::store::{Beginning, Store};

/// A partition is known by its position here.
pub const PARTITIONS: [(&str, i32); 3] = [("clicks", 0), ("clicks", 1), ("taps", 0)];
/// `per_minute` takes no row with it.
pub const REFUSED_BANNER: i64 = 7;
pub const FIRST_TIME_MS: i64 = 1_700_000_040_000;

#[derive(Clone, Debug)]
pub struct Click {
    pub time_ms: i64,
    pub banner: i64,
    pub user: Option<String>,
    /// Without it, the first configuration rejects the click.
    pub amount: Option<i64>,
}

#[derive(Default)]
pub struct Partition {
    pub records: Vec<OwnedRecord>,
    pub clicks: Vec<Click>,
    /// Events that no configuration accepts.
    pub garbage: usize,
    pub tombstones: usize,
    pub end: i64,
}

impl Partition {
    /// Gives its JSON.
    fn add_event(&mut self, user: &str, clock_ms: i64, random: &mut Rng) -> String {
        if random.u8(..80) == 0 {
            self.garbage += 1;
            return r#"{"at": "never", "banner": 0}"#.into();
        }
        let is_mendable = random.u8(..15) == 0;
        let click = Click {
            time_ms: clock_ms - if random.bool() { 0 } else { random.i64(0..15_000) },
            banner: if random.u8(..150) == 0 { REFUSED_BANNER } else { random.i64(0..3) },
            user: (!is_mendable && random.u8(..10) > 0).then(|| user.into()),
            amount: (!is_mendable)
                .then(|| random.i64(-100..1000) << if random.u8(..40) == 0 { 53 } else { 0 }),
        };
        let json = serde_json::json!({
            "at": click.time_ms, "banner": click.banner, "user": click.user, "amount": click.amount,
        });
        self.clicks.push(click);
        json.to_string()
    }
}

pub struct Topic {
    pub partitions: Vec<Partition>,
    pub now_ms: i64,
}

pub fn log_id() -> LogId {
    LogId { cluster: "simulated".into(), topic: "clicks".into() }
}

pub fn partition_id(at: usize) -> PartitionId {
    PartitionId::new(&PARTITIONS[at].0.into(), PARTITIONS[at].1)
}

pub fn position(topic: &str, number: i32) -> usize {
    PARTITIONS.iter().position(|it| *it == (topic, number)).unwrap()
}

pub fn positions(topic: &str) -> impl Iterator<Item = usize> {
    (0..PARTITIONS.len()).filter(move |at| PARTITIONS[*at].0 == topic)
}

impl Topic {
    pub fn new() -> Self {
        Self {
            partitions: PARTITIONS.iter().map(|_| Partition::default()).collect(),
            now_ms: FIRST_TIME_MS,
        }
    }

    pub fn bounds(&self, partition: usize) -> Bounds {
        Bounds { start: 0, end: self.partitions[partition].end }
    }

    pub fn whole(&self, topic: &Arc<str>) -> Beginning {
        let bounds = positions(topic).map(|at| self.bounds(at)).collect();
        Beginning { topic: topic.clone(), log: log_id(), bounds, ..Beginning::default() }
    }

    pub fn from(&self, partition: usize, offset: i64) -> &[OwnedRecord] {
        let records = &self.partitions[partition].records;
        &records[records.partition_point(|record| record.offset < offset)..]
    }

    pub fn publish(&mut self, random: &mut Rng) {
        self.now_ms += random.i64(0..1000);
        let number = random.usize(..self.partitions.len());
        self.publish_to(number, self.now_ms, random);
    }

    /// A producer whose clock is up to 50 minutes fast floods one partition.
    pub fn publish_burst(&mut self, random: &mut Rng) {
        let number = random.usize(..self.partitions.len());
        let clock_ms = self.now_ms + random.i64(20_000..3_000_000);
        (0..random.usize(200..450)).for_each(|_| self.publish_to(number, clock_ms, random));
    }

    fn publish_to(&mut self, number: usize, clock_ms: i64, random: &mut Rng) {
        let (partition, user) =
            (&mut self.partitions[number], format!("{number}-{}", random.u8(..4)));
        let payload = match random.u8(..40) {
            0 => {
                partition.tombstones += 1;
                None
            }
            1 => {
                partition.garbage += 1;
                Some("{\"at\":".into())
            }
            kind @ 2..5 => {
                let count = if random.u8(..8) == 0 { 40 } else { random.u8(1..6) };
                let events = Vec::from_iter(
                    (0..count).map(|_| partition.add_event(&user, clock_ms, random)),
                );
                Some(if kind == 2 { events.join("\n") } else { format!("[{}]", events.join(",")) })
            }
            _ => Some(partition.add_event(&user, clock_ms, random)),
        };
        let (payload, key) = (payload.map(String::into_bytes), Some(user.into_bytes()));
        let timestamp_ms = Some(clock_ms);
        partition.records.push(OwnedRecord {
            partition: PARTITIONS[number].1,
            offset: partition.end,
            payload,
            key,
            timestamp_ms,
            ..OwnedRecord::default()
        });
        // Transaction markers and aborted records leave holes.
        partition.end += 1 + if random.u8(..5) == 0 { random.i64(1..6) } else { 0 };
    }
}

impl Cluster for Topic {
    async fn topic(&self, topic: &str) -> Result<progress::Topic> {
        Ok(progress::Topic { log: log_id(), partitions: positions(topic).count() as i32 })
    }

    async fn bounds(&self, topic: &str, partitions: &[i32]) -> Result<Vec<Option<Bounds>>> {
        Ok(partitions.iter().map(|at| Some(self.bounds(position(topic, *at)))).collect())
    }

    async fn beginning(&self, _: &Rollup, topic: &Arc<str>) -> Result<Beginning> {
        Ok(self.whole(topic))
    }
}

/// What a recount finds of the topic. Offsets are by partition.
#[derive(Clone)]
pub enum View {
    Whole,
    /// Retention has taken what lies before these.
    From(Vec<i64>),
    /// Other records have taken the place of those from these on, or will once it has begun reading.
    Cut {
        cuts: Vec<i64>,
        is_pending: bool,
    },
}

/// The topic as a recount reads it, while the service goes on flushing.
pub struct ViewedLog<'a> {
    pub topic: &'a Topic,
    pub view: View,
    pub folders: BTreeMap<Arc<str>, Folder>,
    pub store: &'a Store,
    pub meanwhile: Vec<(Arc<Shape>, &'a [Batch])>,
}

impl<'a> ViewedLog<'a> {
    fn start(&self, partition: usize) -> i64 {
        if let View::From(starts) = &self.view { starts[partition] } else { 0 }
    }

    fn from(&self, partition: usize, offset: i64) -> impl Iterator<Item = OwnedRecord> + use<'a> {
        let cut = match &self.view {
            View::Cut { cuts, is_pending: false } => cuts[partition],
            _ => i64::MAX,
        };
        let all = &self.topic.partitions[partition].records;
        self.topic.from(partition, offset.max(self.start(partition))).iter().map(move |record| {
            match record.offset < cut {
                true => record.clone(),
                false => {
                    OwnedRecord { offset: record.offset, timestamp_ms: Some(1), ..all[0].clone() }
                }
            }
        })
    }
}

impl Log for ViewedLog<'_> {
    async fn extent(&mut self, topic: &str) -> Result<Extent> {
        let bounds = |at| Bounds { start: self.start(at), ..self.topic.bounds(at) };
        Ok(Extent { id: log_id(), bounds: positions(topic).map(bounds).collect() })
    }

    async fn records_from(
        &mut self,
        topic: &str,
        offsets: BTreeMap<i32, i64>,
    ) -> Result<BTreeMap<i32, Anchor>> {
        let first =
            |(at, offset)| Some((at, anchor_of(&self.from(position(topic, at), offset).next()?)));
        Ok(offsets.into_iter().filter_map(first).collect())
    }

    async fn replay(
        &mut self,
        ranges: BTreeMap<PartitionId, Range<i64>>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        for (shape, batches) in std::mem::take(&mut self.meanwhile) {
            // Its writer hears nothing of it, not even of a refusal.
            let _ = self
                .store
                .flush(&shape, batches, &Topics::new(), false, self.topic.now_ms * 1000)
                .await;
        }
        if let View::Cut { is_pending, .. } = &mut self.view {
            *is_pending = false;
        }
        for (partition, range) in ranges {
            let records = self
                .from(position(&partition.topic, partition.number), range.start)
                .take_while(|it| it.offset < range.end);
            for some in Vec::from_iter(records).chunks(50) {
                self.folders
                    .get_mut(&partition.topic)
                    .unwrap()
                    .fold(some, &mut sink.lanes(&partition), 0)
                    .unwrap();
            }
        }
        Ok(())
    }

    async fn fold(
        &mut self,
        topic: &str,
        records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<()> {
        self.folders.get_mut(topic).unwrap().fold(records, lanes, now_us).unwrap();
        Ok(())
    }
}
