//! One rollup's pass over one partition.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;

use super::batch::{Batch, BucketSum, Verdict};
use crate::decode::Record;
use crate::progress::{Anchor, Stop, Tally};
use crate::rollup::{Bucketer, Keys, RepeatMemory, Shape, Totals, micros};

mod event;
mod group;

/// Where a lane begins, and the rules that the database holds for it.
pub struct Opening {
    pub partition: i32,
    pub generation: i64,
    pub offset: i64,
    pub anchor: Option<Anchor>,
    /// The log once seemed truncated, so only the anchor itself can confirm it.
    pub doubts_log: bool,
    /// The memory as of `offset`; by default an empty one.
    pub repeats: Option<RepeatMemory>,
    /// Earlier events are filtered.
    pub start_time: i64,
    /// Earlier buckets have expired; without buckets, rows whose last event was earlier have.
    pub expired_before: i64,
    /// `u64::MAX`: no run of rejects stops the lane.
    pub max_rejects_in_a_row: u64,
}

impl Default for Opening {
    fn default() -> Self {
        Self {
            partition: 0,
            generation: 0,
            offset: 0,
            anchor: None,
            doubts_log: false,
            repeats: None,
            start_time: i64::MIN,
            expired_before: i64::MIN,
            max_rejects_in_a_row: u64::MAX,
        }
    }
}

pub struct Lane {
    shape: Arc<Shape>,
    /// The batch being filled; `to` is the next offset.
    open: Batch,
    bucketer: Bucketer,
    /// The last event's bucket, and what is yet to be added to its sum in `open`.
    bucket: (i64, BucketSum),
    repeats: Option<RepeatMemory>,
    /// The stored anchor, until the log has shown that it still stands.
    unconfirmed: Option<Anchor>,
    doubts_log: bool,
    start_time: i64,
    max_ahead_us: i64,
    expired_before: i64,
    max_rejects_in_a_row: u64,
    /// `events_read` at the last reject, and how many rejects in a row end there.
    reject_run: (i64, u64),
    events_read: i64,
    unfit_keys: u64,
    reject_bytes: usize,
    /// In a recount: the verdicts on stored rejects, by offset.
    verdicts: Option<BTreeMap<i64, Verdict>>,
    /// In a recount without buckets: the keys of events so old that their rows may have begun anew.
    expired_keys: Totals,
    last_verdict: Verdict,
    /// Those of the group that is being folded.
    keys: Keys,
}

impl Lane {
    pub fn new(shape: &Arc<Shape>, opening: Opening) -> Self {
        let rollup = &shape.rollup;
        Self {
            shape: shape.clone(),
            open: empty_batch(
                shape,
                opening.partition,
                opening.generation,
                opening.offset,
                opening.anchor,
            ),
            bucketer: Bucketer::new(rollup),
            bucket: (0, BucketSum::default()),
            repeats: opening.repeats.or_else(|| rollup.repeats.as_ref().map(RepeatMemory::new)),
            unconfirmed: opening.anchor,
            doubts_log: opening.doubts_log,
            start_time: opening.start_time,
            max_ahead_us: micros(rollup.time_bounds.max_ahead),
            expired_before: opening.expired_before,
            max_rejects_in_a_row: opening.max_rejects_in_a_row,
            reject_run: (0, 0),
            events_read: 0,
            unfit_keys: 0,
            reject_bytes: 0,
            verdicts: None,
            expired_keys: Totals::new(0),
            last_verdict: Verdict::Filtered,
            keys: Keys::default(),
        }
    }

    /// Makes this a recount, which obeys the stored rejects and applies no clock bound: what was
    /// too far ahead when it was first read may no longer be.
    pub fn obey(&mut self, verdicts: impl IntoIterator<Item = (i64, Verdict)>) {
        self.verdicts.get_or_insert_default().extend(verdicts);
    }

    pub fn next_offset(&self) -> i64 {
        self.open.to
    }

    /// Where reading has to begin, or `None` once it has stopped.
    pub fn read_from(&self) -> Option<i64> {
        self.wanted_offset().map(|next| self.unconfirmed.map_or(next, |anchor| anchor.offset))
    }

    pub(super) fn wanted_offset(&self) -> Option<i64> {
        self.open.stop.is_none().then_some(self.open.to)
    }

    /// Whether the log has been seen to continue what was counted.
    pub fn is_confirmed(&self) -> bool {
        self.unconfirmed.is_none()
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.open.stop.as_ref()
    }

    /// Folds nothing more. What it has folded can still be sealed.
    pub fn stop_for(&mut self, stop: Stop) {
        self.open.stop.get_or_insert(stop);
    }

    pub fn expire_before(&mut self, expired_before: i64) {
        self.expired_before = self.expired_before.max(expired_before);
    }

    /// Notes that the log has no more records below `offset`: the rest are transaction markers,
    /// aborted or compacted.
    pub fn reach(&mut self, offset: i64) {
        if offset >= self.open.to {
            self.judge_anchor(None);
        }
        if self.open.stop.is_none() {
            self.open.to = self.open.to.max(offset);
        }
    }

    pub fn has_unsealed(&self) -> bool {
        self.open.to > self.open.from
    }

    pub fn unsealed_keys(&self) -> usize {
        self.open.totals.len()
    }

    pub fn unsealed_bytes(&self) -> usize {
        let remembered = self.repeats.as_ref().map_or(0, RepeatMemory::unflushed_bytes);
        let buckets = self.open.buckets.len() * 48;
        self.open.totals.bytes_in_memory() + buckets + self.reject_bytes + remembered
    }

    pub fn repeat_memory_bytes(&self) -> usize {
        self.repeats.as_ref().map_or(0, RepeatMemory::bytes_in_memory)
    }

    /// What became of the last record.
    pub fn last_verdict(&self) -> Verdict {
        self.last_verdict
    }

    pub fn expired_keys(&self) -> &Totals {
        &self.expired_keys
    }

    /// Hands over all that was folded since the last batch, and goes on with an empty one.
    pub fn seal(&mut self) -> Batch {
        self.leave_bucket(self.bucket.0);
        self.reject_bytes = 0;
        let Batch { partition, generation, to, anchor, .. } = self.open;
        let mut next = empty_batch(&self.shape, partition, generation, to, anchor);
        next.stop.clone_from(&self.open.stop);
        if self.has_unsealed() {
            self.open.remembered = self.repeats.as_mut().map(RepeatMemory::seal);
        }
        replace(&mut self.open, next)
    }

    pub(super) fn check_anchor(&mut self, records: &[impl Record]) {
        let Some(anchor) = self.unconfirmed else { return };
        if let Some(found) = records.iter().find(|record| record.offset() >= anchor.offset) {
            self.judge_anchor(Some(anchor_of(found)));
        }
    }

    fn judge_anchor(&mut self, found: Option<Anchor>) {
        if let Some(anchor) = self.unconfirmed.take()
            && anchor.is_contradicted_by(found, self.open.to, self.doubts_log)
        {
            self.stop_for(Stop::Truncated { counted_to: self.open.to, end: None });
        }
    }

    pub(super) fn move_anchor(&mut self, records: &[impl Record]) {
        let read = &records[..records.partition_point(|record| record.offset() < self.open.to)];
        if let Some(last) = read.last().filter(|last| last.offset() >= self.open.from)
            && self.open.anchor.is_none_or(|anchor| anchor.offset < last.offset())
        {
            self.open.anchor = Some(anchor_of(last));
        }
    }

    fn leave_bucket(&mut self, next: i64) {
        let sum = take(&mut self.bucket.1);
        if sum.events > 0 {
            *self.open.buckets.entry(self.bucket.0).or_default() += sum;
        }
        self.bucket.0 = next;
    }
}

fn empty_batch(
    shape: &Shape,
    partition: i32,
    generation: i64,
    at: i64,
    anchor: Option<Anchor>,
) -> Batch {
    Batch {
        partition,
        generation,
        from: at,
        to: at,
        anchor,
        tally: Tally::default(),
        totals: Totals::new(shape.width),
        buckets: BTreeMap::new(),
        doubts: BTreeMap::new(),
        rejects: Vec::new(),
        remembered: None,
        event_times: None,
        caught_up_at: None,
        stop: None,
    }
}

pub fn anchor_of(record: &impl Record) -> Anchor {
    let (offset, epoch) = (record.offset(), record.leader_epoch());
    Anchor { offset, epoch, timestamp_ms: record.timestamp_ms() }
}
