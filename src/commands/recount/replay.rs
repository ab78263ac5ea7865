//! Reading the log for some passes at once, within the memory budgets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::pass::Pass;
use super::{Log, Sink};
use crate::core::fold::Lane;
use crate::core::progress::{PartitionId, Stop};
use crate::core::rollup::Rollup;
use crate::error::{Error, Result};
use crate::services::store::{Snapshot, Store};

/// What a verdict takes in a lane's map.
const VERDICT_BYTES: usize = 48;

/// Of `max_bytes`, half is for the passes' rows, a quarter for their lanes, and an eighth for verdicts.
pub struct Replay<'a> {
    passes: &'a mut [Pass],
    max_bytes: usize,
    lane_bytes: usize,
    last_partition: PartitionId,
    outcome: Result<()>,
}

impl<'a> Replay<'a> {
    pub fn new(passes: &'a mut [Pass], max_bytes: usize) -> Self {
        let lanes: usize = passes.iter().map(|pass| pass.lanes.len()).sum();
        Self {
            passes,
            max_bytes,
            lane_bytes: max_bytes / 4 / lanes.max(1),
            last_partition: PartitionId::default(),
            outcome: Ok(()),
        }
    }

    /// Reads each partition as far as all of the passes need it. Verdicts come from the `held`
    /// snapshot, or else from the database as it is by then.
    pub async fn advance(
        mut self,
        log: &mut impl Log,
        store: &Store,
        mut held: Option<&mut Snapshot>,
    ) -> Result<()> {
        loop {
            let mut ranges = self.next_ranges();
            let Some(first) = ranges.keys().next().cloned() else { return Ok(()) };
            let takes_turns = self.passes.iter().any(|pass| pass.takes_turns);
            if takes_turns {
                ranges.retain(|partition, _| *partition == first);
                self.passes.iter_mut().try_for_each(|pass| pass.unpark(&first))?;
            }
            match &mut held {
                Some(snapshot) => self.load_verdicts(snapshot, &mut ranges).await?,
                None => {
                    let mut snapshot = store.snapshot().await?;
                    self.load_verdicts(&mut snapshot, &mut ranges).await?;
                    snapshot.end().await?;
                }
            }
            log.replay(ranges.clone(), &mut self).await?;
            std::mem::replace(&mut self.outcome, Ok(()))?;
            let lacked_memory = self.end_ranges(&ranges);
            if let Some((rollup, at)) = lacked_memory.as_ref().filter(|_| takes_turns) {
                return Err(Error::Failed(Stop::RepeatMemoryFull.describe(&rollup.name, at)));
            }
            for pass in self.passes.iter_mut().filter(|_| takes_turns || lacked_memory.is_some()) {
                pass.takes_turns = true;
                pass.park()?;
            }
        }
    }

    fn next_ranges(&self) -> BTreeMap<PartitionId, Range<i64>> {
        let mut ranges = BTreeMap::<PartitionId, Range<i64>>::new();
        for (partition, range) in self.passes.iter().flat_map(Pass::ranges) {
            let shared = ranges.entry(partition.clone()).or_insert(range.clone());
            *shared = shared.start.min(range.start)..shared.end.min(range.end);
        }
        ranges.retain(|_, range| !range.is_empty());
        ranges
    }

    /// Shortens the ranges whose verdicts don't all fit.
    async fn load_verdicts(
        &mut self,
        snapshot: &mut Snapshot,
        ranges: &mut BTreeMap<PartitionId, Range<i64>>,
    ) -> Result<()> {
        let with_any =
            |pass: &Pass| ranges.keys().filter(|it| pass.target.verdicts.has_any(it)).count();
        let lanes: usize = self.passes.iter().map(with_any).sum();
        let most = (self.max_bytes / 8 / VERDICT_BYTES / lanes.max(1)).max(1);
        for pass in self.passes.iter_mut() {
            for (partition, range) in
                ranges.iter_mut().filter(|(it, _)| pass.target.verdicts.has_any(it))
            {
                let key = pass.target.books.registration.key_of(partition);
                let Some((lane, key)) = pass.lanes.get_mut(partition).zip(key) else { continue };
                let offsets = lane.next_offset()..range.end;
                let verdicts = snapshot.verdicts(pass.shape.name(), key, offsets, most).await?;
                if let Some(((last, _), _)) =
                    verdicts.last_key_value().filter(|_| verdicts.len() >= most)
                {
                    range.end = last + 1;
                }
                lane.obey(verdicts);
            }
        }
        Ok(())
    }

    /// Tells of a rollup and partition that stopped short for lack of repeat memory.
    fn end_ranges(
        &mut self,
        ranges: &BTreeMap<PartitionId, Range<i64>>,
    ) -> Option<(Arc<Rollup>, PartitionId)> {
        let mut lacked_memory = None;
        for pass in self.passes.iter_mut() {
            for (partition, range) in ranges {
                let Some(lane) = pass.lanes.get_mut(partition) else { continue };
                lane.reach(range.end);
                lacked_memory = lacked_memory
                    .or(lane.stop().map(|_| (pass.shape.rollup.clone(), partition.clone())));
                lane.resume();
                let obeyed = lane.obey(BTreeMap::new());
                for ((offset, _), verdict) in obeyed.range(..(lane.next_offset(), None)) {
                    pass.obeyed.add(partition, *offset, *verdict);
                }
            }
        }
        lacked_memory
    }

    fn keep_within_budget(&mut self) -> Result<()> {
        let (partition, mut has_grown) = (&self.last_partition, false);
        for pass in self.passes.iter_mut() {
            if pass.lanes.get(partition).is_some_and(|lane| lane.unsealed_bytes() > self.lane_bytes)
            {
                pass.absorb(partition);
                has_grown = true;
            }
        }
        let bytes = |pass: &Pass| pass.rows.held.bytes_in_memory();
        while has_grown && self.passes.iter().map(bytes).sum::<usize>() > self.max_bytes / 2 {
            self.passes
                .iter_mut()
                .max_by_key(|pass| bytes(pass))
                .expect("one has grown")
                .rows
                .spill()?;
        }
        Ok(())
    }
}

impl Sink for Replay<'_> {
    fn lanes(&mut self, partition: &PartitionId) -> Vec<&mut Lane> {
        if self.outcome.is_ok() {
            self.outcome = self.keep_within_budget();
        }
        self.last_partition.clone_from(partition);
        let passes = self.passes.iter_mut().filter(|_| self.outcome.is_ok());
        passes.filter_map(|pass| pass.lanes.get_mut(partition)).collect()
    }
}
