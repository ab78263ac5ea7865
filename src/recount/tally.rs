//! One rollup's totals, counted anew up to the offsets that are stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Action, Log, Sink};
use crate::error::Result;
use crate::fold::{BucketSum, Lane, Opening, Verdict};
use crate::progress::Tally;
use crate::rollup::{Doubt, Shape, Totals, micros};
use crate::store::books::rejects;
use crate::store::sql::{Mode, Transaction};
use crate::store::{Books, Store};

/// A lane's totals are merged into the whole at this size, so that no key is held many times.
const LANE_BYTES: usize = 16 << 20;
const HOUR_US: i64 = 3_600_000_000;

/// What the database says of a rollup at one moment.
pub struct Stored {
    pub books: Books,
    /// By partition and offset.
    verdicts: BTreeMap<(i32, i64), Verdict>,
}

impl Stored {
    pub async fn snapshot(store: &Store, shape: &Shape) -> Result<Self> {
        let mut tx = store.begin(Mode::Snapshot).await?;
        let stored = Self::read(&mut tx, shape, false).await?;
        Ok(tx.commit().await.map(|()| stored)?)
    }

    pub async fn read(tx: &mut Transaction, shape: &Shape, lock: bool) -> Result<Self> {
        let books =
            if lock { Books::lock(tx, shape).await? } else { Books::read(tx, shape).await? };
        let verdicts = rejects::verdicts(tx, shape.name()).await?.into_iter();
        let verdicts = verdicts.map(|(partition, offset, verdict)| ((partition, offset), verdict));
        Ok(Self { books, verdicts: verdicts.collect() })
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
    /// As the lanes have it.
    expired_before: Option<i64>,
    lanes: BTreeMap<i32, Lane>,
    counted: Counted,
}

pub struct Counted {
    pub shape: Arc<Shape>,
    pub books: Books,
    /// What `keep` lets expire now.
    pub cutoff: Option<i64>,
    pub totals: Totals,
    pub buckets: BTreeMap<i64, BucketSum>,
    pub doubts: BTreeMap<i64, Doubt>,
    /// Without buckets: keys whose rows may have expired and begun anew at some unknown moment.
    pub expired_keys: Totals,
    /// By partition. Stored rejects are filtered in it.
    pub tallies: BTreeMap<i32, Tally>,
    /// It has read every event that the service has, so every bucket is whole.
    pub is_whole: bool,
}

impl Recount {
    pub fn new(shape: &Arc<Shape>, stored: Stored, action: Action, now_us: i64) -> Self {
        let (rollup, registration) = (&shape.rollup, &stored.books.registration);
        let cutoff = registration.cutoff(rollup, now_us);
        let mut expired_before = registration.expired_before;
        if action != Action::Verify {
            expired_before = expired_before.min(cutoff);
        }
        if let (None, Some(keep)) = (rollup.bucket, rollup.keep.map(micros)) {
            // Rows go on expiring while we read, so allow for those that are about to.
            expired_before = expired_before.max(cutoff.map(|at| at + (keep / 2).min(HOUR_US)));
        }
        let counted = Counted {
            shape: shape.clone(),
            books: stored.books.clone(),
            cutoff,
            totals: Totals::new(shape.width),
            buckets: BTreeMap::new(),
            doubts: BTreeMap::new(),
            expired_keys: Totals::new(0),
            tallies: BTreeMap::new(),
            is_whole: false,
        };
        let mut recount =
            Self { shape: shape.clone(), stored, expired_before, lanes: BTreeMap::new(), counted };
        recount.ready_lanes();
        recount
    }

    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// Aims at a later state. If what was counted so far does not lead there, as after a restore
    /// or a retry, it gives that state back.
    pub fn follow(&mut self, later: Stored) -> std::result::Result<(), Box<Stored>> {
        let continues = |(partition, lane): (&i32, &Lane)| {
            let folded = 0..lane.next_offset();
            later
                .books
                .progress
                .get(*partition as usize)
                .is_some_and(|row| row.next_offset >= folded.end)
                && later
                    .verdicts_in(*partition, folded.clone())
                    .eq(self.stored.verdicts_in(*partition, folded))
        };
        let (was, now) = (&self.stored.books.registration, &later.books.registration);
        let expiry_fits = match self.shape.rollup.bucket {
            Some(_) => now.expired_before >= self.expired_before,
            None => now.expired_before <= self.expired_before.max(was.expired_before),
        };
        let is_same_generation = now.generation == was.generation;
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
        let Stored { books, verdicts } = self.stored;
        // No partition gives more than the service has read of it, so the sums can stand for each.
        let has_all_events = self.counted.events_read() == books.tally().read();
        let rejects = verdicts.values().filter(|verdict| **verdict == Verdict::Rejected).count();
        let has_all_verdicts = rejects as i64 == books.tally().rejected;
        let is_whole = has_all_events && has_all_verdicts && self.counted.newly_rejected() == 0;
        Counted { books, is_whole, ..self.counted }
    }

    fn ready_lanes(&mut self) {
        for row in &self.stored.books.progress {
            let lane = self.lanes.entry(row.partition).or_insert_with(|| {
                let opening = Opening {
                    partition: row.partition,
                    offset: row.start_offset,
                    start_time: self.stored.books.registration.start_time(),
                    expired_before: self.expired_before.unwrap_or(i64::MIN),
                    ..Opening::default()
                };
                Lane::new(&self.shape, opening)
            });
            lane.obey(self.stored.verdicts_in(row.partition, lane.next_offset()..i64::MAX));
        }
    }

    fn ranges(&self) -> impl Iterator<Item = (i32, Range<i64>)> {
        let rows = self.stored.books.progress.iter();
        rows.map(|row| (row.partition, self.lanes[&row.partition].next_offset()..row.next_offset))
    }
}

impl Counted {
    pub fn events_read(&self) -> i64 {
        self.tallies.values().map(|tally| tally.read()).sum()
    }

    /// Events that once passed and no longer do, as for a field that only a new measure needs.
    pub fn newly_rejected(&self) -> i64 {
        self.tallies.values().map(|tally| tally.rejected).sum()
    }

    fn absorb(&mut self, lane: &mut Lane) {
        let batch = lane.seal();
        *self.tallies.entry(batch.partition).or_default() += batch.tally;
        self.doubts.extend(batch.doubts);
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
