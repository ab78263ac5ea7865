//! The search for an event that the database refuses. The refused batch's records are read again
//! and kept, and flushed in ever smaller parts until its record stands alone.

use super::culprit::Culprit;
use crate::core::decode::{OwnedRecord, Record};
use crate::core::fold::{Lane, Restriction};
use crate::core::problem::Problem;
use crate::core::progress::LogId;

/// It reads on only when it has used up so many bytes of records.
const KEPT_BYTES: usize = 4 << 20;

pub struct Bisection {
    /// Offsets mean the same only within these.
    pub origin: (LogId, i64),
    /// Where the first refused batch ended.
    until: i64,
    /// All that the log has of `from..next`.
    records: Vec<OwnedRecord>,
    from: i64,
    next: i64,
    bytes: usize,
    is_full: bool,
    /// A refused event is among so many next records, unless this is 0.
    suspects: usize,
    /// How many to try while none is suspect.
    stride: usize,
    /// The record that was refused alone.
    culprit: Option<Culprit>,
}

/// What a batch in flight holds.
#[derive(Clone, Copy)]
pub struct Sealed {
    pub records: usize,
    pub events: usize,
    pub last_offset: i64,
}

impl Bisection {
    pub fn new(origin: (LogId, i64), until: i64) -> Self {
        let (records, from, next) = (Vec::new(), i64::MAX, i64::MAX);
        Self {
            origin,
            until,
            records,
            from,
            next,
            bytes: 0,
            is_full: false,
            suspects: 0,
            stride: 1,
            culprit: None,
        }
    }

    /// A lone record may be only the anchor. It must not pause the reading that would replace it.
    pub fn bytes_in_memory(&self) -> usize {
        if self.records.len() > 1 { self.bytes } else { 0 }
    }

    pub fn is_over(&self, lane: &Lane) -> bool {
        lane.next_offset() >= self.until || self.next >= self.until && self.unread(lane).is_empty()
    }

    /// Lets go of what the lane is past. If the lane is before the rest, it lets go of all.
    pub fn follow(&mut self, lane: &Lane) {
        let Some(offset) = lane.read_from() else { return };
        let is_within = (self.from..=self.next).contains(&offset);
        // The last record that was folded is the anchor of the next lane.
        let passed = self.records.len() - self.unread(lane).len();
        let dropped = if is_within { passed.saturating_sub(1) } else { self.records.len() };
        self.bytes -= self.records.drain(..dropped).map(|it| it.bytes_in_memory()).sum::<usize>();
        if !is_within {
            (self.from, self.next) = (offset, offset);
        } else if dropped > 0 {
            self.from = self.records[0].offset;
        }
        self.is_full &= !self.unread(lane).is_empty();
    }

    /// Where reading has to go on, if it does.
    pub fn read_from(&self) -> Option<i64> {
        (!self.is_full && self.next < self.until).then_some(self.next)
    }

    pub fn keep(&mut self, records: &[impl Record]) {
        for record in &records[records.partition_point(|it| it.offset() < self.next)..] {
            if self.is_full || record.offset() >= self.until {
                return self.reach(record.offset());
            }
            let record = OwnedRecord::copy_of(record);
            (self.next, self.bytes) = (record.offset + 1, self.bytes + record.bytes_in_memory());
            self.records.push(record);
            self.is_full = self.bytes >= KEPT_BYTES;
        }
    }

    pub fn reach(&mut self, offset: i64) {
        self.next = self.next.max(offset);
    }

    /// What to flush next. The records begin at the lane's anchor, if it has yet to see that.
    pub fn next_attempt(&self, lane: &Lane) -> Option<(&[OwnedRecord], Option<Restriction>)> {
        let unread = self.unread(lane);
        let (first, passed) = (unread.first()?, self.records.len() - unread.len());
        let culprit = self.culprit.as_ref().filter(|culprit| culprit.offset == first.offset);
        let count = match self.suspects {
            _ if culprit.is_some() => 1,
            0 => self.stride,
            suspects => suspects.div_ceil(2),
        };
        Some((
            &self.records[..passed + count.min(unread.len())],
            culprit.map(Culprit::next_attempt),
        ))
    }

    pub fn note_stored(&mut self, records: usize) {
        self.stride = if self.suspects > 0 { 1 } else { self.stride.max(records * 4) };
        self.suspects = self.suspects.saturating_sub(records);
    }

    pub fn note_trial_passed(&mut self) {
        self.culprit.iter_mut().for_each(Culprit::note_passed);
    }

    /// False if no smaller batch is left to try: not even a record's rejection could be stored.
    pub fn note_refused(&mut self, batch: Sealed, cause: &Problem) -> bool {
        self.suspects = batch.records;
        if batch.records != 1 {
            return batch.records > 1;
        }
        self.culprit.take_if(|culprit| culprit.offset != batch.last_offset);
        let new = || Culprit::new(batch.last_offset, batch.events);
        self.culprit.get_or_insert_with(new).note_refused(&cause.message)
    }

    fn unread(&self, lane: &Lane) -> &[OwnedRecord] {
        &self.records[self.records.partition_point(|it| it.offset < lane.next_offset())..]
    }
}
