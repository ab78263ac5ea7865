//! One rollup's pass over one partition: a judge, an accumulator and its offsets.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::accumulator::{Accumulator, Pending};
use super::batch::{Batch, BucketSum, Reject, Verdict};
use super::judge::{Accepted, Judge};
use super::offsets::Offsets;
use super::{Decoded, DecodedGroup};
use crate::core::decode::{OwnedRecord, Record};
use crate::core::progress::{Checkpoint, Position, Stop};
use crate::core::rollup::{Keys, RepeatMemory, Shape, Stamp};
use crate::core::value::Row;

/// This many unfit keys, before any that fits, speak for the whole topic.
const UNFIT_KEYS_TO_REFUSE: u64 = 10;

pub enum Purpose {
    /// The service. A run of rejects stops it, counting those that the last batch ended with.
    Live { max_rejects_in_a_row: u64, rejects_in_a_row: u64 },
    /// It obeys the verdicts on stored rejects, by offset, and applies no clock bound: what was too
    /// far ahead when it was first read may no longer be.
    Recount(BTreeMap<i64, Verdict>),
    /// Records that are at hand, as in `preview` and `rejects retry`. No reject stops it.
    Offline,
}

pub struct Lane {
    shape: Arc<Shape>,
    purpose: Purpose,
    partition: i32,
    generation: i64,
    expired_before: i64,
    offsets: Offsets,
    judge: Judge,
    accumulator: Accumulator,
    stop: Option<Stop>,
    last_verdict: Verdict,
    /// Those of the group that is being folded.
    keys: Keys,
}

impl Lane {
    /// A rollup with `repeats` needs its memory, as of the checkpoint.
    pub fn new(
        shape: &Arc<Shape>,
        from: &Checkpoint,
        repeats: Option<RepeatMemory>,
        purpose: Purpose,
    ) -> Self {
        assert_eq!(repeats.is_some(), shape.rollup.repeats.is_some());
        let bounds_time = !matches!(purpose, Purpose::Recount(_));
        Self {
            shape: shape.clone(),
            purpose,
            partition: from.progress.partition,
            generation: from.generation,
            expired_before: from.expired_before.unwrap_or(i64::MIN),
            offsets: Offsets::after(&from.progress),
            judge: Judge::new(&shape.rollup, from.start_time, bounds_time, repeats),
            accumulator: Accumulator::new(shape),
            stop: None,
            last_verdict: Verdict::Rejected,
            keys: Keys::default(),
        }
    }

    /// Gives a recount the verdicts for the offsets that it reads next, in place of the last ones.
    pub fn obey(&mut self, verdicts: BTreeMap<i64, Verdict>) -> BTreeMap<i64, Verdict> {
        let Purpose::Recount(held) = &mut self.purpose else {
            unreachable!("only a recount obeys")
        };
        replace(held, verdicts)
    }

    pub fn generation(&self) -> i64 {
        self.generation
    }

    pub fn next_offset(&self) -> i64 {
        self.offsets.next
    }

    /// Where reading has to begin, or `None` once it has stopped.
    pub fn read_from(&self) -> Option<i64> {
        let Offsets { next, unconfirmed, .. } = self.offsets;
        self.stop.is_none().then(|| unconfirmed.map_or(next, |anchor| anchor.offset))
    }

    /// Whether the log has been seen to continue what was counted.
    pub fn is_confirmed(&self) -> bool {
        self.offsets.unconfirmed.is_none()
    }

    /// For when no reader has followed the log for a while, and so would have seen it cut.
    pub fn confirm_again(&mut self) {
        self.offsets.unconfirmed = self.offsets.anchor;
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// Folds nothing more. What it has folded can still be sealed.
    pub fn stop_for(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
    }

    /// Goes on after a stop for memory, once some has been freed.
    pub fn resume(&mut self) {
        self.stop.take_if(|stop| *stop == Stop::RepeatMemoryFull);
    }

    pub fn expire_before(&mut self, expired_before: Option<i64>) {
        self.expired_before = self.expired_before.max(expired_before.unwrap_or(i64::MIN));
    }

    /// Notes that the log has no more records below `offset`: the rest are transaction markers,
    /// aborted or compacted.
    pub fn reach(&mut self, offset: i64) {
        if self.stop.is_none() {
            self.stop = self.offsets.reach(offset).err();
        }
    }

    pub fn has_unsealed(&self) -> bool {
        self.offsets.next > self.offsets.from
    }

    pub fn unsealed_keys(&self) -> usize {
        self.accumulator.totals.len()
    }

    pub fn unsealed_bytes(&self) -> usize {
        let remembered = self.judge.repeats.as_ref().map_or(0, RepeatMemory::unsealed_bytes);
        self.accumulator.bytes_in_memory() + remembered
    }

    pub fn repeat_memory(&mut self) -> Option<&mut RepeatMemory> {
        self.judge.repeats.as_mut()
    }

    pub fn into_repeat_memory(self) -> Option<RepeatMemory> {
        self.judge.repeats
    }

    /// What became of the last record.
    pub fn last_verdict(&self) -> Verdict {
        self.last_verdict
    }

    pub fn rejects_in_a_row(&self) -> u64 {
        match (&self.purpose, self.last_verdict) {
            (Purpose::Live { rejects_in_a_row, .. }, Verdict::Rejected) => *rejects_in_a_row,
            _ => 0,
        }
    }

    /// Hands over all that was folded since the last batch, and goes on with an empty one.
    pub fn seal(&mut self) -> Batch {
        let has_unsealed = self.has_unsealed();
        let mut sealed = replace(&mut self.accumulator, Accumulator::new(&self.shape));
        Batch {
            partition: self.partition,
            generation: self.generation,
            from: replace(&mut self.offsets.from, self.offsets.next),
            to: self.offsets.next,
            anchor: self.offsets.anchor,
            buckets: sealed.take_buckets(),
            tally: sealed.tally,
            totals: sealed.totals,
            expired_keys: sealed.expired_keys,
            rejects: sealed.rejects,
            doubts: take(&mut self.judge.doubts),
            remembered: self.repeat_memory().filter(|_| has_unsealed).map(RepeatMemory::seal),
            event_times: self.judge.event_times.take(),
            caught_up_at: None,
            stop: self.stop.clone(),
        }
    }

    /// Rejects the last of these records, which must be the next one.
    pub fn reject_last(&mut self, records: &[OwnedRecord], cause: String) {
        self.confirm(records);
        if let Some(record) = records.last().filter(|_| self.stop.is_none()) {
            self.offsets.next = record.offset + 1;
            self.last_verdict = self.reject(Arc::new(record.clone()), cause);
            self.move_anchor(records);
        }
    }

    pub(super) fn confirm(&mut self, records: &[impl Record]) {
        self.offsets.confirm(records).unwrap_or_else(|stop| self.stop_for(stop));
    }

    pub(super) fn move_anchor(&mut self, records: &[impl Record]) {
        self.offsets.move_anchor(records);
    }

    /// Each record is judged in turn, and then those that count are added together.
    #[inline(never)]
    pub(super) fn take(&mut self, records: &[impl Record], group: &DecodedGroup, now_us: i64) {
        let is_read =
            records[..group.len()].last().is_none_or(|it| it.offset() < self.offsets.next);
        if is_read || self.stop.is_some() {
            return;
        } else if self.repeat_memory().is_some_and(|memory| !memory.make_room()) {
            return self.stop_for(Stop::RepeatMemoryFull);
        }
        let shape = &*Arc::clone(&self.shape);
        self.keys.clear();
        let computed = Vec::with_capacity(group.len() * shape.computed.len());
        let mut pending = Pending { events: ArrayVec::new(), computed };
        for (record, (decoded, copy)) in records.iter().zip(group) {
            let offset = record.offset();
            if offset < self.offsets.next || self.stop.is_some() {
                continue;
            }
            self.offsets.next = offset + 1;
            let stored =
                if let Purpose::Recount(all) = &self.purpose { all.get(&offset) } else { None };
            let judged = match (decoded, stored.copied()) {
                (Decoded::Tombstone, _) | (_, Some(Verdict::Rejected | Verdict::Filtered)) => {
                    Ok(None)
                }
                (Decoded::Bad(cause), _) => Err(cause.clone()),
                (Decoded::Row(row), stored) => {
                    let judged = self.judge.judge(
                        shape,
                        (record, row),
                        now_us,
                        stored,
                        &mut self.keys,
                        &mut pending,
                    );
                    judged.map(|accepted| Some((accepted?, *row)))
                }
            };
            self.last_verdict = match judged {
                Ok(Some((event, row))) => self.count(shape, (offset, row), event, &mut pending),
                Ok(None) => {
                    self.accumulator.tally.filtered += 1;
                    Verdict::Filtered
                }
                Err(cause) => self.reject(
                    copy.get_or_init(|| Arc::new(OwnedRecord::copy_of(record))).clone(),
                    cause,
                ),
            };
        }
        if self.has_unsealed() {
            self.accumulator.add(shape, &self.keys, &pending);
        }
    }

    #[inline(always)]
    fn count<'a>(
        &mut self,
        shape: &Shape,
        (offset, row): (i64, &'a Row),
        Accepted { time, bucket, is_repeat }: Accepted,
        pending: &mut Pending<'a>,
    ) -> Verdict {
        let (position, sums) = (Position::of_record(self.partition, offset), &mut self.accumulator);
        // Without buckets, a row goes by its last event, and until then every event counts in it.
        let has_buckets = shape.rollup.bucket.is_some();
        if has_buckets && bucket < self.expired_before {
            sums.tally.expired += 1;
        } else {
            if !has_buckets
                && time < self.expired_before
                && matches!(self.purpose, Purpose::Recount(_))
            {
                sums.expired_keys.add_key(self.keys.begun());
            }
            self.keys.keep();
            pending.events.push((row, Stamp { time, position }));
            sums.tally.counted += 1;
        }
        sums.add_to_bucket(bucket, BucketSum::of_event(position, is_repeat));
        Verdict::Counted { is_repeat }
    }

    #[cold]
    fn reject(&mut self, record: Arc<OwnedRecord>, cause: String) -> Verdict {
        let count = self.rejects_in_a_row() + 1;
        if let Purpose::Live { max_rejects_in_a_row, rejects_in_a_row } = &mut self.purpose {
            if self.judge.unfit_keys >= UNFIT_KEYS_TO_REFUSE {
                // Give the batch up, so that the mended rollup reads these events again.
                (self.offsets.next, self.offsets.anchor) = (self.offsets.from, None);
                self.seal();
                self.stop_for(Stop::KeysUnfitForRepeats { cause });
                return Verdict::Rejected;
            }
            *rejects_in_a_row = count;
            if count >= *max_rejects_in_a_row {
                self.stop_for(Stop::RejectsInARow { count, last_cause: cause.clone() });
            }
        }
        self.accumulator.reject(Reject { record, cause });
        Verdict::Rejected
    }
}
