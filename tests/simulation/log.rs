//! A topic in memory, with what each record means.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use tallyfold::commands::recount::{Extent, Log, Sink};
use tallyfold::commands::run::Cluster;
use tallyfold::core::decode::{OwnedRecord, Record};
use tallyfold::core::fold::{Batch, Folder, Lane, anchor_of};
use tallyfold::core::pipeline::TopicFacts;
use tallyfold::core::progress::{self, Anchor, Bounds, LogId};
use tallyfold::core::rollup::{Rollup, Shape};
use tallyfold::error::Result;
use tallyfold::services::store::{Beginning, Store};

pub const PARTITIONS: i32 = 2;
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
    /// For each record; `None` for garbage and tombstones.
    pub clicks: Vec<Option<Click>>,
    pub end: i64,
}

pub struct Topic {
    pub partitions: Vec<Partition>,
    pub now_ms: i64,
}

pub fn log_id() -> LogId {
    LogId { cluster: "simulated".into(), topic: "clicks".into() }
}

impl Topic {
    pub fn new() -> Self {
        Self {
            partitions: (0..PARTITIONS).map(|_| Partition::default()).collect(),
            now_ms: FIRST_TIME_MS,
        }
    }

    pub fn bounds(&self, partition: i32) -> Bounds {
        Bounds { start: 0, end: self.partitions[partition as usize].end }
    }

    pub fn whole(&self) -> Beginning {
        let bounds = (0..PARTITIONS).map(|at| self.bounds(at)).collect();
        Beginning { log: log_id(), bounds, ..Beginning::default() }
    }

    pub fn from(&self, partition: i32, offset: i64) -> &[OwnedRecord] {
        let records = &self.partitions[partition as usize].records;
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
        let is_mendable = random.u8(..15) == 0;
        let click = Click {
            time_ms: clock_ms - if random.bool() { 0 } else { random.i64(0..15_000) },
            banner: if random.u8(..150) == 0 { REFUSED_BANNER } else { random.i64(0..3) },
            user: (!is_mendable && random.u8(..10) > 0)
                .then(|| format!("{number}-{}", random.u8(..4))),
            amount: (!is_mendable)
                .then(|| random.i64(-100..1000) << if random.u8(..40) == 0 { 53 } else { 0 }),
        };
        let json = serde_json::json!({
            "at": click.time_ms, "banner": click.banner, "user": click.user, "amount": click.amount,
        });
        let key = click.user.clone().map(String::into_bytes);
        let (payload, click) = match random.u8(..40) {
            0 => (None, None),
            1 => (Some(b"{\"at\":".to_vec()), None),
            _ => (Some(json.to_string().into_bytes()), Some(click)),
        };
        let partition = &mut self.partitions[number];
        let timestamp_ms = Some(clock_ms);
        partition.records.push(OwnedRecord {
            offset: partition.end,
            payload,
            key,
            timestamp_ms,
            ..OwnedRecord::default()
        });
        partition.clicks.push(click);
        // Transaction markers and aborted records leave holes.
        partition.end += 1 + if random.u8(..5) == 0 { random.i64(1..6) } else { 0 };
    }
}

impl Cluster for Topic {
    async fn topic(&self, _: &Rollup) -> Result<progress::Topic> {
        Ok(progress::Topic { log: log_id(), partitions: PARTITIONS })
    }

    async fn bounds(&self, _: &Rollup, partitions: &[i32]) -> Result<Vec<Option<Bounds>>> {
        Ok(partitions.iter().map(|at| Some(self.bounds(*at))).collect())
    }

    async fn beginning(&self, _: &Rollup) -> Result<Beginning> {
        Ok(self.whole())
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
    pub folder: Folder,
    pub store: &'a Store,
    pub meanwhile: Vec<(Arc<Shape>, &'a [Batch])>,
}

impl<'a> ViewedLog<'a> {
    fn start(&self, partition: i32) -> i64 {
        if let View::From(starts) = &self.view { starts[partition as usize] } else { 0 }
    }

    fn from(&self, partition: i32, offset: i64) -> impl Iterator<Item = OwnedRecord> + use<'a> {
        let cut = match &self.view {
            View::Cut { cuts, is_pending: false } => cuts[partition as usize],
            _ => i64::MAX,
        };
        let all = &self.topic.partitions[partition as usize].records;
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
    async fn extent(&mut self) -> Result<Extent> {
        let bounds = |at| Bounds { start: self.start(at), ..self.topic.bounds(at) };
        Ok(Extent { id: log_id(), bounds: (0..PARTITIONS).map(bounds).collect() })
    }

    async fn records_from(&mut self, offsets: BTreeMap<i32, i64>) -> Result<BTreeMap<i32, Anchor>> {
        let first = |(at, offset)| Some((at, anchor_of(&self.from(at, offset).next()?)));
        Ok(offsets.into_iter().filter_map(first).collect())
    }

    async fn replay(
        &mut self,
        ranges: BTreeMap<i32, Range<i64>>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        for (shape, batches) in std::mem::take(&mut self.meanwhile) {
            // Its writer hears nothing of it, not even of a refusal.
            let _ = self
                .store
                .flush(&shape, batches, TopicFacts::default(), false, self.topic.now_ms * 1000)
                .await;
        }
        if let View::Cut { is_pending, .. } = &mut self.view {
            *is_pending = false;
        }
        for (partition, range) in ranges {
            let records = self.from(partition, range.start).take_while(|it| it.offset < range.end);
            for some in Vec::from_iter(records).chunks(50) {
                self.folder.fold(some, &mut sink.lanes(partition), 0).unwrap();
            }
        }
        Ok(())
    }

    async fn fold(
        &mut self,
        records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<()> {
        self.folder.fold(records, lanes, now_us).unwrap();
        Ok(())
    }
}
