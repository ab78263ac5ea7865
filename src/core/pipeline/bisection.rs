//! The search for an event that the database refuses. The refused batch's records are read again
//! and kept, and flushed in ever smaller parts until that event stands alone.

use crate::core::decode::{OwnedRecord, Record};
use crate::core::fold::Lane;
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
    /// A refused event is among so many next ones, unless this is 0.
    suspects: usize,
    /// How many to try while none is suspect.
    stride: usize,
    /// The offset of the event that was refused alone, and why.
    culprit: Option<(i64, String)>,
}

/// What to flush next. The records begin at the lane's anchor, if it has yet to see that.
pub enum Attempt<'a> {
    Fold(&'a [OwnedRecord]),
    RejectLast(&'a [OwnedRecord], String),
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

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes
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

    pub fn next_attempt(&self, lane: &Lane) -> Option<Attempt<'_>> {
        let unread = self.unread(lane);
        let (first, passed) = (unread.first()?, self.records.len() - unread.len());
        Some(match &self.culprit {
            Some((offset, cause)) if *offset == first.offset => {
                Attempt::RejectLast(&self.records[..=passed], cause.clone())
            }
            _ => {
                let count = if self.suspects > 0 { self.suspects.div_ceil(2) } else { self.stride };
                Attempt::Fold(&self.records[..passed + count.min(unread.len())])
            }
        })
    }

    pub fn note_stored(&mut self, events: usize) {
        self.stride = if self.suspects > 0 { 1 } else { self.stride.max(events * 4) };
        self.suspects = self.suspects.saturating_sub(events);
    }

    /// False if no smaller batch is left to try: not even the event's rejection could be stored.
    pub fn note_refused(&mut self, events: usize, last_offset: i64, cause: &Problem) -> bool {
        let was_culprit = self.culprit.as_ref().is_some_and(|(offset, _)| *offset == last_offset);
        self.suspects = events;
        if events == 1 {
            self.culprit = Some((last_offset, cause.message.clone()));
        }
        events > 1 || events == 1 && !was_culprit
    }

    fn unread(&self, lane: &Lane) -> &[OwnedRecord] {
        &self.records[self.records.partition_point(|it| it.offset < lane.next_offset())..]
    }
}
