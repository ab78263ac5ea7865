//! An owned partition: its rollups' slots, and where each reader stands in it.

use std::time::{Duration, Instant};

use super::slot::Slot;
use crate::decode::SchemaId;

/// A rollup that is this many offsets behind the foremost one is fed by the second reader.
const FAR_BEHIND: i64 = 50_000;
/// Rollups load one by one; waiting this long for the rest saves reading the same records twice.
const WAIT_FOR_LOADS: Duration = Duration::from_millis(500);

pub const LIVE: usize = 0;
pub const BEHIND: usize = 1;

pub struct Partition {
    pub seats: Vec<Seat>,
    /// For the [`LIVE`] reader and for the one [`BEHIND`].
    pub cursors: [Cursor; 2],
    pub committed: Option<i64>,
    /// It was revoked, and is only flushed.
    pub is_leaving: bool,
}

/// A slot, and its ties to the rest of the worker.
pub struct Seat {
    pub rollup: usize,
    pub stream: usize,
    pub track: usize,
    /// That of the request that it waits on.
    pub serial: u64,
    pub opened_at_us: i64,
    pub slot: Slot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cursor {
    /// The reader does not have the partition.
    Idle,
    /// Every lane on this track has been given all below `next`.
    At { next: i64, is_at_end: bool },
    /// The reader still has it, but skipped something: what it gives must be ignored.
    Broken,
    /// Like `Broken`, and it stays so until the registry has answered.
    Held(SchemaId),
}

/// What a reader has to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Stay,
    Stop,
    ReadFrom(i64),
}

impl Partition {
    pub fn seat(&mut self, rollup: usize) -> Option<&mut Seat> {
        self.seats.iter_mut().find(|seat| seat.rollup == rollup)
    }

    /// The lowest offset that all its rollups have stored.
    pub fn stored_offset(&self) -> Option<i64> {
        self.seats.iter().filter_map(|seat| seat.slot.status().stored_offset).min()
    }

    pub fn is_at_end(&self, track: usize) -> bool {
        matches!(self.cursors[track], Cursor::At { is_at_end: true, .. })
    }

    /// Gives each lane its reader, and tells how the readers must move so that none misses a
    /// record. It must follow every opening of a lane before anything is read.
    pub fn place(&mut self, now: Instant, has_schema: impl Fn(SchemaId) -> bool) -> [Move; 2] {
        let mut loads = self.seats.iter().filter_map(|seat| seat.slot.loading_since());
        let waits =
            self.cursors == [Cursor::Idle; 2] && loads.any(|since| now < since + WAIT_FOR_LOADS);
        let mut wanted = [None::<i64>; 2];
        let lanes = self.seats.iter_mut().filter_map(|seat| seat.slot.reading());
        let foremost = lanes.map(|lane| lane.next_offset()).max().unwrap_or(0);
        for seat in self.seats.iter_mut().filter(|_| !waits && !self.is_leaving) {
            let Some(lane) = seat.slot.reading() else { continue };
            seat.track = if foremost - lane.next_offset() > FAR_BEHIND { BEHIND } else { LIVE };
            wanted[seat.track] = wanted[seat.track].into_iter().chain(lane.read_from()).min();
        }
        [LIVE, BEHIND].map(|track| {
            let cursor = &mut self.cursors[track];
            match (*cursor, wanted[track]) {
                (Cursor::Idle, None) => Move::Stay,
                (Cursor::Held(id), Some(_)) if !has_schema(id) => Move::Stop,
                (Cursor::At { next, .. }, Some(from))
                    if (next..=next + FAR_BEHIND).contains(&from) =>
                {
                    Move::Stay
                }
                (_, Some(next)) => {
                    *cursor = Cursor::At { next, is_at_end: false };
                    Move::ReadFrom(next)
                }
                (_, None) => {
                    *cursor = Cursor::Idle;
                    Move::Stop
                }
            }
        })
    }
}
