//! Where a lane stands in its log.

use crate::core::decode::Record;
use crate::core::progress::{Anchor, Progress, Stop};

pub(super) struct Offsets {
    /// Where the open batch begins.
    pub from: i64,
    pub next: i64,
    pub anchor: Option<Anchor>,
    /// The stored anchor, until the log has shown that it still stands.
    pub unconfirmed: Option<Anchor>,
    /// The log once seemed truncated, so only the anchor itself can confirm it.
    doubts_log: bool,
}

impl Offsets {
    pub fn after(progress: &Progress) -> Self {
        let Progress { next_offset: next, anchor, .. } = *progress;
        let doubts_log = progress.truncated_at.is_some();
        Self { from: next, next, anchor, unconfirmed: anchor, doubts_log }
    }

    /// Looks for the stored anchor among records that are about to be folded.
    pub fn confirm(&mut self, records: &[impl Record]) -> Result<(), Stop> {
        let Some(anchor) = self.unconfirmed else { return Ok(()) };
        match records.iter().find(|record| record.offset() >= anchor.offset) {
            Some(found) => self.confirm_by(Some(anchor_of(found))),
            None => Ok(()),
        }
    }

    /// The log has no more records below `offset`.
    pub fn reach(&mut self, offset: i64) -> Result<(), Stop> {
        if offset >= self.next {
            self.confirm_by(None)?;
            self.next = offset;
        }
        Ok(())
    }

    /// Makes the last of these records that was folded the anchor.
    pub fn move_anchor(&mut self, records: &[impl Record]) {
        let read = &records[..records.partition_point(|record| record.offset() < self.next)];
        if let Some(last) = read.last().filter(|last| last.offset() >= self.from)
            && self.anchor.is_none_or(|anchor| anchor.offset < last.offset())
        {
            self.anchor = Some(anchor_of(last));
        }
    }

    fn confirm_by(&mut self, found: Option<Anchor>) -> Result<(), Stop> {
        let doubts_log = std::mem::take(&mut self.doubts_log);
        match self.unconfirmed.take() {
            Some(anchor) if anchor.is_contradicted_by(found, self.next, doubts_log) => {
                Err(Stop::Truncated { counted_to: self.next, end: None })
            }
            _ => Ok(()),
        }
    }
}

pub fn anchor_of(record: &impl Record) -> Anchor {
    let (offset, epoch) = (record.offset(), record.leader_epoch());
    Anchor { offset, epoch, timestamp_ms: record.timestamp_ms() }
}
