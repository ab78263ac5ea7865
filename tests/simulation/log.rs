//! A topic in memory, with what each record means.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use tallyfold::decode::{OwnedRecord, Record};
use tallyfold::error::Result;
use tallyfold::fold::{Batch, Folder, Lane};
use tallyfold::progress::{Bounds, LogId};
use tallyfold::recount::{Log, Sink};
use tallyfold::rollup::Shape;
use tallyfold::store::Store;

pub const PARTITIONS: i32 = 2;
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

    pub fn from(&self, partition: i32, offset: i64) -> &[OwnedRecord] {
        let records = &self.partitions[partition as usize].records;
        &records[records.partition_point(|record| record.offset < offset)..]
    }

    pub fn publish(&mut self, random: &mut Rng) {
        self.now_ms += random.i64(0..1000);
        let number = random.usize(..self.partitions.len());
        let is_mendable = random.u8(..15) == 0;
        let click = Click {
            time_ms: self.now_ms - if random.bool() { 0 } else { random.i64(0..15_000) },
            banner: random.i64(0..3),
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
        let timestamp_ms = Some(self.now_ms);
        partition.records.push(OwnedRecord {
            offset: partition.end,
            payload,
            key,
            timestamp_ms,
            headers: Vec::new(),
        });
        partition.clicks.push(click);
        // Transaction markers and aborted records leave holes.
        partition.end += 1 + if random.u8(..5) == 0 { random.i64(1..6) } else { 0 };
    }
}

/// The topic as a recount reads it, while the service goes on flushing.
pub struct Replay<'a> {
    pub topic: &'a Topic,
    pub folder: Folder,
    pub store: &'a Store,
    pub meanwhile: Vec<(Arc<Shape>, &'a [Batch])>,
}

impl Log for Replay<'_> {
    async fn id(&mut self) -> Result<LogId> {
        Ok(log_id())
    }

    async fn replay(
        &mut self,
        ranges: BTreeMap<i32, Range<i64>>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        for (shape, batches) in std::mem::take(&mut self.meanwhile) {
            self.store.flush(&shape, batches, self.topic.now_ms * 1000).await?;
        }
        for (partition, range) in ranges {
            let records = self.topic.from(partition, range.start);
            let records = &records[..records.partition_point(|record| record.offset < range.end)];
            self.folder.fold(records, &mut sink.lanes(partition), 0).unwrap();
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
