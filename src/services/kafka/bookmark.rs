//! Where a reader stands in a partition, so that another of its clients can go on from there.

use crate::core::decode::Record;
use crate::core::fold::anchor_of;
use crate::core::progress::Anchor;

/// A partition that was at its end may be waiting behind an open transaction, which looks the same
/// as a stall. So it has to be silent for this many looks, a second apart.
const LOOKS_AFTER_AN_END: usize = 120;
/// In a backlog one partition fills a whole fetch, and they take turns: about this many a look.
const TURNS_PER_LOOK: usize = 16;

pub struct Bookmark {
    /// All below it has been given.
    next: i64,
    last: Option<Anchor>,
    /// The next record that comes must be `last` again.
    expects_last: bool,
    is_at_end: bool,
    /// How many looks found that nothing had come since the one before.
    silent_looks: Option<usize>,
}

/// The log no longer holds the last record that was given.
#[derive(Debug, PartialEq, Eq)]
pub struct LostPlace;

impl Bookmark {
    pub fn new(next: i64) -> Self {
        Self { next, last: None, expects_last: false, is_at_end: false, silent_looks: None }
    }

    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Those of `records` that were not given before.
    pub fn pass<'a, R: Record>(&mut self, mut records: &'a [R]) -> Result<&'a [R], LostPlace> {
        self.silent_looks = None;
        if std::mem::take(&mut self.expects_last) {
            if records.first().map(anchor_of) != self.last {
                return Err(LostPlace);
            }
            records = &records[1..];
        }
        if let Some(last) = records.last() {
            (self.last, self.next) = (Some(anchor_of(last)), last.offset() + 1);
            self.is_at_end = false;
        }
        Ok(records)
    }

    pub fn reach_end(&mut self, end: i64) -> Result<(), LostPlace> {
        (self.next, self.is_at_end, self.silent_looks) = (self.next.max(end), true, None);
        if std::mem::take(&mut self.expects_last) { Err(LostPlace) } else { Ok(()) }
    }

    /// Takes a look: whether the broker says that the partition holds more, yet gives none of it.
    /// The reader has so many `partitions`.
    pub fn is_stalled(&mut self, partitions: usize, end: impl FnOnce() -> Option<i64>) -> bool {
        let looks = *self.silent_looks.insert(self.silent_looks.map_or(0, |looks| looks + 1));
        let needed = if self.is_at_end { LOOKS_AFTER_AN_END } else { 1 };
        looks >= needed + partitions / TURNS_PER_LOOK && end().is_some_and(|end| end > self.next)
    }

    /// The offset from which another client goes on. That client can't know whether the log was
    /// cut meanwhile, so it reads the last record again.
    pub fn hand_over(&mut self) -> i64 {
        (self.expects_last, self.silent_looks) = (self.last.is_some(), None);
        self.last.map_or(self.next, |last| last.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::decode::OwnedRecord;

    fn records(offsets: std::ops::Range<i64>, time: i64) -> Vec<OwnedRecord> {
        let timestamp_ms = Some(time);
        offsets.map(|offset| OwnedRecord { offset, timestamp_ms, ..Default::default() }).collect()
    }

    fn handed_over() -> Bookmark {
        let mut bookmark = Bookmark::new(0);
        bookmark.pass(&records(0..5, 1)).unwrap();
        assert_eq!(bookmark.hand_over(), 4);
        bookmark
    }

    #[test]
    fn another_client_goes_on_only_in_the_same_log() {
        let first_new = |again: &[OwnedRecord]| handed_over().pass(again).map(|new| new[0].offset);
        assert_eq!(first_new(&records(4..9, 1)), Ok(5));
        assert_eq!(first_new(&records(4..9, 2)), Err(LostPlace));
        assert_eq!(first_new(&records(5..9, 1)), Err(LostPlace));
        assert_eq!(handed_over().reach_end(4), Err(LostPlace));
    }

    #[test]
    fn an_outage_an_idle_partition_and_a_short_transaction_are_no_stall() {
        let first_stalled_look = |is_at_end, end| {
            let mut bookmark = Bookmark::new(5);
            if is_at_end {
                bookmark.reach_end(5).unwrap();
            }
            (0..1000).find(|_| bookmark.is_stalled(1, || end))
        };
        assert_eq!(first_stalled_look(false, Some(9)), Some(1));
        assert_eq!(first_stalled_look(false, None), None);
        assert_eq!(first_stalled_look(true, Some(5)), None);
        assert_eq!(first_stalled_look(true, Some(9)), Some(LOOKS_AFTER_AN_END));
    }
}
