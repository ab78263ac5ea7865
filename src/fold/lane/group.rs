//! A group of records' way through a lane: each is judged in turn, and then those that count are
//! added to the totals together.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::{Lane, empty_batch};
use crate::decode::{OwnedRecord, Record};
use crate::fold::Decoded;
use crate::fold::batch::{Batch, BucketSum, Reject, Verdict};
use crate::progress::Stop;
use crate::rollup::{GROUP, Input, Shape, Stamp};
use crate::value::{Row, Value};

/// This many unfit keys, before any that fits, speak for the whole topic.
const UNFIT_KEYS_TO_REFUSE: u64 = 10;

/// The events that count. Their keys are in [`Lane::keys`].
pub(super) struct Counted<'a> {
    pub shape: &'a Shape,
    pub events: ArrayVec<(&'a Row, Stamp), GROUP>,
    /// Each event's values of [`Shape::computed`].
    pub computed: Vec<Value<'a>>,
}

impl Lane {
    #[inline(never)]
    pub(in crate::fold) fn take(
        &mut self,
        records: &[impl Record],
        group: &[Decoded],
        now_us: i64,
    ) {
        let shape = &*Arc::clone(&self.shape);
        let computed = Vec::with_capacity(group.len() * shape.computed.len());
        let mut counted = Counted { shape, events: ArrayVec::new(), computed };
        self.keys.clear();
        for (record, decoded) in records.iter().zip(group) {
            if record.offset() < self.open.to || self.open.stop.is_some() {
                continue;
            }
            self.open.to = record.offset() + 1;
            self.events_read += 1;
            let stored = self.verdicts.as_ref().and_then(|all| all.get(&record.offset()));
            let stored_repeat = match stored {
                Some(Verdict::Counted { is_repeat }) => Some(*is_repeat),
                _ => None,
            };
            let outcome = match (decoded, stored) {
                (Decoded::Tombstone, _) | (_, Some(Verdict::Rejected | Verdict::Filtered)) => {
                    Ok(self.filter())
                }
                (Decoded::Bad(cause), _) => Err(cause.clone()),
                (Decoded::Row(row), _) => {
                    self.judge(record, row, now_us, stored_repeat, &mut counted)
                }
            };
            self.last_verdict = outcome.unwrap_or_else(|cause| self.reject(record, cause));
        }
        self.add(&counted);
    }

    #[inline(never)]
    fn add(&mut self, Counted { shape, events, computed }: &Counted) {
        let totals = &mut self.open.totals;
        let rows = totals.locate(&self.keys);
        let (events, stride, mut position) = (&events[..], shape.computed.len(), 0);
        for (aggregate, input) in shape.aggregates.iter().zip(&shape.inputs) {
            match *input {
                Input::Every => {
                    totals.update(aggregate, &rows, |at| (Value::Bool(true), events[at].1))
                }
                Input::Field(field) => {
                    totals.update(aggregate, &rows, |at| (events[at].0.get(field), events[at].1));
                }
                Input::Computed => {
                    let event = |at: usize| (computed[at * stride + position], events[at].1);
                    totals.update(aggregate, &rows, event);
                    position += 1;
                }
            }
        }
    }

    #[inline]
    pub(super) fn filter(&mut self) -> Verdict {
        self.open.tally.filtered += 1;
        Verdict::Filtered
    }

    #[cold]
    fn reject(&mut self, record: &impl Record, cause: String) -> Verdict {
        if self.unfit_keys >= UNFIT_KEYS_TO_REFUSE && self.max_rejects_in_a_row < u64::MAX {
            // Give the batch up, so that the mended rollup reads these events again.
            let Batch { partition, generation, from, .. } = self.open;
            self.bucket.1 = BucketSum::default();
            self.keys.clear();
            self.open = empty_batch(&self.shape, partition, generation, from, None);
            self.stop_for(Stop::KeysUnfitForRepeats { cause });
            return Verdict::Rejected;
        }
        let (last, run) = self.reject_run;
        let count = if last + 1 == self.events_read { run + 1 } else { 1 };
        self.reject_run = (self.events_read, count);
        if count >= self.max_rejects_in_a_row {
            self.stop_for(Stop::RejectsInARow { count, last_cause: cause.clone() });
        }
        let reject = Reject { record: OwnedRecord::copy_of(record), cause };
        self.reject_bytes += reject.bytes_in_memory();
        self.open.rejects.push(reject);
        self.open.tally.rejected += 1;
        Verdict::Rejected
    }
}
