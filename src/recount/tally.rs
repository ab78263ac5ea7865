//! One rollup's totals, counted anew up to the offsets that are stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Log, Sink};
use crate::error::{Error, Result};
use crate::fold::{BucketSum, Lane, Opening, Verdict};
use crate::progress::{LogId, Progress};
use crate::rollup::{Shape, Totals, micros};
use crate::store::books::rollups::Registration;
use crate::store::books::{progress, rejects, rollups};
use crate::store::sql::{Mode, Transaction};
use crate::store::{Store, has_books};

/// A lane's totals are merged into the whole at this size, so that no key is held many times.
const LANE_BYTES: usize = 16 << 20;
const HOUR_US: i64 = 3_600_000_000;

/// What the database says of a rollup at one moment.
pub struct Stored {
    pub registration: Registration,
    progress: Vec<Progress>,
    /// By partition and offset.
    verdicts: BTreeMap<(i32, i64), Verdict>,
}

impl Stored {
    pub async fn snapshot(store: &Store, shape: &Shape, log: &LogId) -> Result<Self> {
        let mut tx = store.begin(Mode::Snapshot).await?;
        let stored = Self::read(&mut tx, shape, log, false).await?;
        Ok(tx.commit().await.map(|()| stored)?)
    }

    pub async fn read(
        tx: &mut Transaction,
        shape: &Shape,
        log: &LogId,
        lock: bool,
    ) -> Result<Self> {
        let name = shape.name();
        let registration = match (has_books(tx).await?, lock) {
            (false, _) => None,
            (true, true) => rollups::lock(tx, name).await?,
            (true, false) => rollups::read(tx, name).await?,
        };
        let registration = rollups::matching(registration, shape)?;
        let progress = progress::read(tx, name, None).await?;
        if let Some((row, stop)) =
            progress.iter().find_map(|row| Some((row, row.log.mismatch(log)?)))
        {
            return Err(Error::Failed(stop.describe(name, &shape.rollup.topic, row.partition)));
        }
        let verdicts = rejects::verdicts(tx, name).await?.into_iter();
        let verdicts = verdicts.map(|(partition, offset, verdict)| ((partition, offset), verdict));
        Ok(Self { registration, progress, verdicts: verdicts.collect() })
    }

    fn verdicts_in(
        &self,
        partition: i32,
        offsets: Range<i64>,
    ) -> impl Iterator<Item = (i64, Verdict)> {
        let verdicts = self.verdicts.range((partition, offsets.start)..(partition, offsets.end));
        verdicts.map(|((_, offset), verdict)| (*offset, *verdict))
    }
}

pub struct Recount {
    pub shape: Arc<Shape>,
    stored: Stored,
    expired_before: i64,
    lanes: BTreeMap<i32, Lane>,
    counted: Counted,
}

pub struct Counted {
    pub shape: Arc<Shape>,
    pub registration: Registration,
    pub totals: Totals,
    pub buckets: BTreeMap<i64, BucketSum>,
    /// Without buckets: keys whose rows may have expired and begun anew at some unknown moment.
    pub expired_keys: Totals,
    pub events_read: i64,
    /// Events that once passed and no longer do, as for a field that only a new measure needs.
    pub newly_rejected: i64,
    /// It has read every event that the service has, so every bucket is whole.
    pub is_whole: bool,
}

impl Recount {
    pub fn new(shape: &Arc<Shape>, stored: Stored, now_us: i64) -> Self {
        let rollup = &shape.rollup;
        let mut expired_before = stored.registration.expired_before.unwrap_or(i64::MIN);
        if let (None, Some(keep)) = (rollup.bucket, rollup.keep.map(micros)) {
            // Rows go on expiring while we read, so leave out those that are about to.
            expired_before = expired_before.max(now_us - keep + (keep / 2).min(HOUR_US));
        }
        let counted = Counted {
            shape: shape.clone(),
            registration: stored.registration.clone(),
            totals: Totals::new(shape.width),
            buckets: BTreeMap::new(),
            expired_keys: Totals::new(0),
            events_read: 0,
            newly_rejected: 0,
            is_whole: false,
        };
        let mut recount =
            Self { shape: shape.clone(), stored, expired_before, lanes: BTreeMap::new(), counted };
        recount.ready_lanes();
        recount
    }

    /// Aims at a later state. If what was counted so far does not lead there, as after a restore
    /// or a retry, it gives that state back.
    pub fn follow(&mut self, later: Stored) -> std::result::Result<(), Box<Stored>> {
        let continues = |(partition, lane): (&i32, &Lane)| {
            let folded = 0..lane.next_offset();
            later.progress.get(*partition as usize).is_some_and(|row| row.next_offset >= folded.end)
                && later
                    .verdicts_in(*partition, folded.clone())
                    .eq(self.stored.verdicts_in(*partition, folded))
        };
        let expired_before = later.registration.expired_before.unwrap_or(i64::MIN);
        let expiry_fits = match self.shape.rollup.bucket {
            Some(_) => expired_before >= self.expired_before,
            None => expired_before <= self.expired_before,
        };
        let is_same_generation =
            later.registration.generation == self.stored.registration.generation;
        if !(is_same_generation && expiry_fits && self.lanes.iter().all(continues)) {
            return Err(Box::new(later));
        }
        self.stored = later;
        self.ready_lanes();
        Ok(())
    }

    /// How many offsets are still to be read.
    pub fn tail(&self) -> i64 {
        self.ranges().map(|(_, range)| range.end - range.start).sum()
    }

    pub fn finish(mut self) -> Counted {
        for lane in self.lanes.values_mut() {
            self.counted.absorb(lane);
            for (key, _) in lane.expired_keys().rows() {
                self.counted.expired_keys.row_mut(key);
            }
        }
        // No partition gives more than the service has read of it, so the sums can stand for each.
        let events_read: i64 = self.stored.progress.iter().map(|row| row.tally.read()).sum();
        let is_whole = self.counted.events_read == events_read && self.counted.newly_rejected == 0;
        Counted { registration: self.stored.registration, is_whole, ..self.counted }
    }

    fn ready_lanes(&mut self) {
        for row in &self.stored.progress {
            let lane = self.lanes.entry(row.partition).or_insert_with(|| {
                let opening = Opening {
                    partition: row.partition,
                    offset: row.start_offset,
                    start_time: self.stored.registration.start_time(),
                    expired_before: self.expired_before,
                    ..Opening::default()
                };
                Lane::new(&self.shape, opening)
            });
            lane.obey(self.stored.verdicts_in(row.partition, lane.next_offset()..i64::MAX));
        }
    }

    fn ranges(&self) -> impl Iterator<Item = (i32, Range<i64>)> {
        let rows = self.stored.progress.iter();
        rows.map(|row| (row.partition, self.lanes[&row.partition].next_offset()..row.next_offset))
    }
}

impl Counted {
    fn absorb(&mut self, lane: &mut Lane) {
        let batch = lane.seal();
        self.events_read += batch.tally.read();
        self.newly_rejected += batch.tally.rejected;
        for (bucket, sum) in batch.buckets {
            *self.buckets.entry(bucket).or_default() += sum;
        }
        for (key, cells) in batch.totals.rows() {
            self.shape.merge(self.totals.row_mut(key), cells);
        }
    }
}

impl Sink for &mut [Recount] {
    fn lanes(&mut self, partition: i32) -> Vec<&mut Lane> {
        let lanes = self.iter_mut().filter_map(|recount| {
            let lane = recount.lanes.get_mut(&partition)?;
            if lane.unsealed_bytes() > LANE_BYTES {
                recount.counted.absorb(lane);
            }
            Some(lane)
        });
        lanes.collect()
    }
}

/// Reads each partition as far as all of the recounts need it.
pub async fn advance(mut recounts: &mut [Recount], log: &mut impl Log) -> Result<()> {
    let mut ranges = BTreeMap::<i32, Range<i64>>::new();
    for (partition, range) in recounts.iter().flat_map(Recount::ranges) {
        let shared = ranges.entry(partition).or_insert(range.clone());
        *shared = shared.start.min(range.start)..shared.end.min(range.end);
    }
    ranges.retain(|_, range| !range.is_empty());
    log.replay(ranges.clone(), &mut recounts).await?;
    for (partition, range) in ranges {
        recounts.lanes(partition).into_iter().for_each(|lane| lane.reach(range.end));
    }
    Ok(())
}
