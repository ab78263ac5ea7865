//! One rollup's pass over one partition: a judge, an accumulator and its offsets.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::accumulator::{Accumulator, Pending};
use super::batch::{Batch, BucketSum, EventId, Reject, Verdict};
use super::judge::{Accepted, Judge};
use super::offsets::Offsets;
use super::purpose::{Purpose, Restriction, Ruling};
use super::{Content, Decoded};
use crate::core::decode::{OwnedRecord, Record};
use crate::core::progress::{Checkpoint, PartitionId, Position, Stop};
use crate::core::rollup::{GROUP, Keys, RepeatMemory, Shape, Stamp};
use crate::core::value::Row;

/// This many unfit keys, before any that fits, speak for the whole topic.
const UNFIT_KEYS_TO_REFUSE: u64 = 10;

pub struct Lane {
    shape: Arc<Shape>,
    purpose: Purpose,
    restriction: Option<Box<Restriction>>,
    partition: PartitionId,
    topic_number: u16,
    generation: i64,
    expired_before: i64,
    offsets: Offsets,
    judge: Judge,
    accumulator: Accumulator,
    stop: Option<Stop>,
    last_verdict: Verdict,
    /// Whether it takes the events of the last record that was begun.
    is_in_record: bool,
    /// How many rejects precede those that wait for the present object's verdict.
    rejects_before_object: usize,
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
            restriction: None,
            partition: from.progress.partition.clone(),
            topic_number: from.progress.topic_number,
            generation: from.generation,
            expired_before: from.expired_before.unwrap_or(i64::MIN),
            offsets: Offsets::after(&from.progress),
            judge: Judge::new(&shape.rollup, from.start_time, bounds_time, repeats),
            accumulator: Accumulator::new(shape),
            stop: None,
            last_verdict: Verdict::Rejected,
            is_in_record: false,
            rejects_before_object: 0,
            keys: Keys::default(),
        }
    }

    /// Gives a recount the verdicts for the offsets that it reads next, in place of the last ones.
    pub fn obey(&mut self, verdicts: BTreeMap<EventId, Verdict>) -> BTreeMap<EventId, Verdict> {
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
            partition: self.partition.clone(),
            topic_number: self.topic_number,
            generation: self.generation,
            from: replace(&mut self.offsets.from, self.offsets.next),
            to: self.offsets.next,
            anchor: self.offsets.anchor,
            buckets: sealed.take_buckets(),
            records: sealed.records,
            tally: sealed.tally,
            totals: sealed.totals,
            expired_keys: sealed.expired_keys,
            rejects: sealed.rejects,
            doubts: take(&mut self.judge.doubts),
            remembered: self.repeat_memory().filter(|_| has_unsealed).map(RepeatMemory::seal),
            event_times: self.judge.event_times.take(),
            caught_up_at: None,
            stop: self.stop.clone(),
            is_trial: self
                .restriction
                .take()
                .is_some_and(|it| it.is_trial && it.offset < self.offsets.next),
        }
    }

    /// It holds until the next batch is sealed.
    pub fn restrict(&mut self, restriction: Restriction) {
        self.restriction = Some(Box::new(restriction));
    }

    /// The rejects that a retry has counted or filtered.
    pub fn take_settled(&mut self) -> Vec<(EventId, Verdict)> {
        if let Purpose::Retry { settled, .. } = &mut self.purpose {
            take(settled)
        } else {
            Vec::new()
        }
    }

    pub(super) fn confirm(&mut self, records: &[impl Record]) {
        self.offsets.confirm(records).unwrap_or_else(|stop| self.stop_for(stop));
    }

    pub(super) fn move_anchor(&mut self, records: &[impl Record]) {
        self.offsets.move_anchor(records);
    }

    /// Each event is judged in turn, and then those that count are added together.
    #[inline(never)]
    pub(super) fn take(&mut self, records: &[impl Record], group: &[Decoded<'_>], now_us: i64) {
        // A record that was begun is finished, whatever stops the lane meanwhile.
        let goes_on = self.is_in_record && group.first().is_some_and(|first| first.element > 0);
        let is_read = group.last().is_none_or(|it| records[it.record].offset() < self.offsets.next);
        if !goes_on && (is_read || self.stop.is_some() || !self.make_room(GROUP)) {
            return self.is_in_record = false;
        }
        let shape = &*Arc::clone(&self.shape);
        self.keys.clear();
        let computed = Vec::with_capacity(group.len() * shape.computed.len());
        let mut pending = Pending { events: ArrayVec::new(), computed };
        for event in group {
            let record = &records[event.record];
            let id = (record.offset(), (event.elements > 1).then_some(event.element));
            if event.element == 0 {
                self.begin_record(id.0, event.elements);
            }
            if self.judge.repeats.is_some() && event.begins_object {
                self.judge.object_is_repeat = None;
                self.rejects_before_object = self.accumulator.rejects.len();
            }
            let stored = match self.purpose.ruling(id) {
                _ if !self.is_in_record => continue,
                Ruling::Skip => continue,
                Ruling::Obey(verdict) => Some(verdict),
                Ruling::Judge(None) => None,
                Ruling::Judge(is_repeat) => {
                    self.judge.object_is_repeat = self.judge.object_is_repeat.or(is_repeat);
                    None
                }
            };
            let judged = match (&event.content, stored) {
                _ if let Some(cause) = self.restriction.as_ref().and_then(|it| it.refusal(id)) => {
                    Err(cause)
                }
                (Content::Nothing, _) | (_, Some(Verdict::Rejected | Verdict::Filtered)) => {
                    Ok(None)
                }
                (Content::Bad(cause), _) => Err(cause.clone()),
                (Content::Row(row), stored) => {
                    let keys = &mut self.keys;
                    let judged =
                        self.judge.judge(shape, (record, row), now_us, stored, keys, &mut pending);
                    judged.map(|accepted| Some((accepted?, *row)))
                }
            };
            self.last_verdict = match judged {
                Ok(Some((accepted, row))) => self.count(shape, (id, row), accepted, &mut pending),
                Ok(None) => {
                    self.accumulator.tally.filtered += 1;
                    Verdict::Filtered
                }
                Err(cause) => self.reject(record, event, cause),
            };
            if id.1.is_some() || matches!(self.purpose, Purpose::Retry { .. }) {
                self.note_verdict(id);
            }
        }
        if self.has_unsealed() {
            self.accumulator.add(shape, &self.keys, &pending);
        }
    }

    #[inline(always)]
    fn make_room(&mut self, events: usize) -> bool {
        let has_room = self.repeat_memory().is_none_or(|memory| memory.make_room(events));
        if !has_room {
            self.stop_for(Stop::RepeatMemoryFull);
        }
        has_room
    }

    /// Repeat memory is set aside for all its events, and for the rest of the last one's group.
    #[inline(always)]
    fn begin_record(&mut self, offset: i64, events: usize) {
        self.is_in_record = offset >= self.offsets.next
            && self.stop.is_none()
            && (events == 1 || self.make_room(events + GROUP));
        if self.is_in_record {
            self.offsets.next = offset + 1;
            self.accumulator.records += 1;
        }
    }

    /// A rejected element must be retried with the verdict that the rest of its object got.
    #[inline(never)]
    fn note_verdict(&mut self, id: EventId) {
        let rejects = &mut self.accumulator.rejects;
        if let is_repeat @ Some(_) = self.judge.object_is_repeat {
            let first = replace(&mut self.rejects_before_object, rejects.len());
            rejects.iter_mut().skip(first).for_each(|reject| reject.is_repeat = is_repeat);
        }
        if let Purpose::Retry { settled, .. } = &mut self.purpose {
            settled.extend(Some((id, self.last_verdict)).filter(|it| it.1 != Verdict::Rejected));
        }
    }

    #[inline(always)]
    fn count<'a>(
        &mut self,
        shape: &Shape,
        ((offset, element), row): (EventId, &'a Row),
        Accepted { time, bucket, is_repeat }: Accepted,
        pending: &mut Pending<'a>,
    ) -> Verdict {
        let (topic, partition, element) =
            (self.topic_number, self.partition.number, element.unwrap_or(0));
        let (position, sums) =
            (Position { topic, partition, offset, element }, &mut self.accumulator);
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
    fn reject(&mut self, record: &impl Record, event: &Decoded<'_>, cause: String) -> Verdict {
        let count = self.rejects_in_a_row() + 1;
        if let Purpose::Live { max_rejects_in_a_row, rejects_in_a_row } = &mut self.purpose {
            if self.judge.unfit_keys >= UNFIT_KEYS_TO_REFUSE {
                // Give the batch up, so that the mended rollup reads these events again.
                (self.offsets.next, self.offsets.anchor) = (self.offsets.from, None);
                self.seal();
                self.is_in_record = false;
                self.stop_for(Stop::KeysUnfitForRepeats { cause });
                return Verdict::Rejected;
            }
            *rejects_in_a_row = count;
            if count >= *max_rejects_in_a_row {
                self.stop_for(Stop::RejectsInARow { count, last_cause: cause.clone() });
            }
        }
        let copy = || event.copy.get_or_init(|| Arc::new(OwnedRecord::copy_of(record)));
        let record = self.accumulator.rejected_record(record.offset()).unwrap_or_else(copy).clone();
        let element = (event.elements > 1).then_some(event.element);
        self.accumulator.reject(Reject { record, element, cause, is_repeat: None });
        Verdict::Rejected
    }
}
