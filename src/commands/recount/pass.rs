//! One rollup's totals, counted anew up to the offsets that are stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;

use super::rows::RecountedRows;
use super::{Action, Options};
use crate::core::budget::Budget;
use crate::core::fold::{BucketSum, Lane, Purpose};
use crate::core::progress::{Checkpoint, PartitionId, Progress, Tally};
use crate::core::rollup::{Doubt, RepeatMemory, Shape, micros};
use crate::error::Result;
use crate::services::spill::Spill;
use crate::services::store::{self, Books, Snapshot, VerdictSums};

const HOUR_US: i64 = 3_600_000_000;

/// What the database says of a rollup at one moment, and a recount has to arrive at.
pub struct StoredState {
    pub books: Books,
    pub verdicts: VerdictSums,
}

impl StoredState {
    pub async fn read(snapshot: &mut Snapshot, shape: &Shape) -> store::Result<Self> {
        Ok(Self {
            books: snapshot.books(shape).await?,
            verdicts: snapshot.verdict_sums(shape.name()).await?,
        })
    }
}

pub struct Pass {
    pub shape: Arc<Shape>,
    pub target: StoredState,
    /// As the lanes have it.
    expired_before: Option<i64>,
    pub lanes: BTreeMap<PartitionId, Lane>,
    /// The verdicts that the lanes have gone by.
    pub obeyed: VerdictSums,
    repeat_budget: Arc<Budget>,
    /// The repeat memories that wait on disk for their turn, each in its partition's queue.
    parked: Spill,
    queues: IndexSet<PartitionId>,
    /// Its partitions' repeat memories have not all fitted at once.
    pub takes_turns: bool,
    pub rows: RecountedRows,
    pub sums: Sums,
}

#[derive(Default)]
pub struct Sums {
    pub buckets: BTreeMap<i64, BucketSum>,
    pub doubts: BTreeMap<i64, Doubt>,
    /// By partition. Stored rejects are filtered in it.
    pub tallies: BTreeMap<PartitionId, Tally>,
}

/// All that a finished pass knows, but for its rows.
pub struct Recounted {
    pub shape: Arc<Shape>,
    pub books: Books,
    pub sums: Sums,
    /// It has read every event that the service has, so every bucket is whole.
    pub is_whole: bool,
}

impl Pass {
    pub fn new(
        shape: &Arc<Shape>,
        target: StoredState,
        options: &Options,
        repeat_budget: &Arc<Budget>,
    ) -> Self {
        let (rollup, registration) = (&shape.rollup, &target.books.registration);
        let cutoff = registration.cutoff(rollup, options.now_us);
        let mut expired_before = registration.expired_before;
        if options.action != Action::Verify {
            expired_before = expired_before.min(cutoff);
        }
        if let (None, Some(keep)) = (rollup.bucket, rollup.keep.map(micros)) {
            // Rows go on expiring while we read, so allow for those that are about to.
            expired_before = expired_before.max(cutoff.map(|at| at + (keep / 2).min(HOUR_US)));
        }
        let mut pass = Self {
            shape: shape.clone(),
            target,
            expired_before,
            lanes: BTreeMap::new(),
            obeyed: VerdictSums::default(),
            repeat_budget: repeat_budget.clone(),
            parked: Spill::default(),
            queues: IndexSet::new(),
            takes_turns: false,
            rows: RecountedRows::new(shape),
            sums: Sums::default(),
        };
        pass.add_lanes();
        pass
    }

    /// Aims at a later state. If what was counted so far does not lead there, as after a restore,
    /// it gives that state back.
    pub fn follow(&mut self, later: StoredState) -> std::result::Result<(), Box<StoredState>> {
        let continues = |(partition, lane): (&PartitionId, &Lane)| {
            let row = later.books.row(partition);
            row.is_some_and(|row| row.next_offset >= lane.next_offset())
        };
        let (was, now) = (&self.target.books.registration, &later.books.registration);
        let expiry_fits = match self.shape.rollup.bucket {
            Some(_) => now.expired_before >= self.expired_before,
            None => now.expired_before <= self.expired_before.max(was.expired_before),
        };
        let is_same_generation = now.generation == was.generation;
        if !(is_same_generation && expiry_fits && self.lanes.iter().all(continues)) {
            return Err(Box::new(later));
        }
        self.target = later;
        self.add_lanes();
        Ok(())
    }

    /// What is still to be read.
    pub fn ranges(&self) -> impl Iterator<Item = (&PartitionId, Range<i64>)> {
        let rows = self.target.books.progress.iter();
        rows.map(|row| (&row.partition, self.lanes[&row.partition].next_offset()..row.next_offset))
    }

    /// Merges what a lane has folded into the whole, so that no key is held many times.
    pub fn absorb(&mut self, partition: &PartitionId) {
        let Some(batch) = self.lanes.get_mut(partition).map(Lane::seal) else { return };
        self.rows.add(&batch);
        *self.sums.tallies.entry(batch.partition).or_default() += batch.tally;
        self.sums.doubts.extend(batch.doubts);
        for (bucket, sum) in batch.buckets {
            *self.sums.buckets.entry(bucket).or_default() += sum;
        }
    }

    /// Moves all its repeat memories to disk.
    pub fn park(&mut self) -> Result<()> {
        for (partition, lane) in &mut self.lanes {
            if let Some(memory) = lane.repeat_memory() {
                let (queue, _) = self.queues.insert_full(partition.clone());
                memory.unload(|piece| self.parked.push(queue, &piece))?;
            }
        }
        Ok(())
    }

    pub fn unpark(&mut self, partition: &PartitionId) -> Result<()> {
        let (queue, _) = self.queues.insert_full(partition.clone());
        while let Some(pieces) = self.parked.pop::<Vec<u8>>(queue)? {
            let memory = self.lanes.get_mut(partition).and_then(Lane::repeat_memory);
            memory
                .into_iter()
                .for_each(|memory| pieces.iter().for_each(|piece| memory.load(piece)));
        }
        Ok(())
    }

    /// It must have arrived at its target.
    pub fn finish(mut self) -> (Recounted, RecountedRows) {
        Vec::from_iter(self.lanes.keys().cloned()).iter().for_each(|it| self.absorb(it));
        let (StoredState { books, verdicts }, read) = (self.target, self.sums.tally());
        // No partition gives more than the service has read of it, so the sums can stand for each.
        let has_all_events = read.read() == books.tally().read();
        let has_all_verdicts = verdicts.still_rejected() == books.tally().rejected;
        let is_whole = has_all_events && has_all_verdicts && read.rejected == 0;
        (Recounted { shape: self.shape, books, sums: self.sums, is_whole }, self.rows)
    }

    fn add_lanes(&mut self) {
        let Books { registration, progress, .. } = &self.target.books;
        for row in progress {
            self.lanes.entry(row.partition.clone()).or_insert_with(|| {
                let start = Progress::beginning(
                    row.partition.clone(),
                    row.topic_number,
                    &row.log,
                    row.start_offset,
                );
                let from = Checkpoint {
                    expired_before: self.expired_before,
                    ..registration.checkpoint(start)
                };
                let memory =
                    |repeats| RepeatMemory::new(repeats, self.repeat_budget.reservation(0));
                let repeats = self.shape.rollup.repeats.as_ref().map(memory);
                Lane::new(&self.shape, &from, repeats, Purpose::Recount(BTreeMap::new()))
            });
        }
    }
}

impl Sums {
    /// Its rejects are events that once passed and no longer do, as for a field that only a new
    /// measure needs.
    pub fn tally(&self) -> Tally {
        self.tallies.values().copied().sum()
    }
}
