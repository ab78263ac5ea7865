//! An owned partition: its rollups' slots, and where each reader stands in it.

use std::time::{Duration, Instant};

use super::slot::Slot;
use crate::core::decode::SchemaId;

/// Rollups load one by one; waiting this long for the rest saves reading the same records twice.
const WAIT_FOR_LOADS: Duration = Duration::from_millis(500);

/// One of a worker's two readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Live,
    /// It feeds the rollups that are far behind the others on their partition.
    Behind,
}

pub struct Partition {
    /// In the order of their rollups, and so of their streams.
    pub slots: Vec<Slot>,
    /// By track.
    pub placements: [Placement; 2],
    /// It was revoked, and is only flushed.
    pub is_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The reader does not have the partition.
    Idle,
    /// Every slot on this track has been given all that it wants below `next`.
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
    pub fn slot(&mut self, rollup: usize) -> Option<&mut Slot> {
        let at = self.slots.binary_search_by_key(&rollup, |slot| slot.rollup).ok()?;
        Some(&mut self.slots[at])
    }

    /// The lowest offset that all its rollups have stored.
    pub fn stored_offset(&self) -> Option<i64> {
        self.slots.iter().filter_map(|slot| slot.status.stored_offset).min()
    }

    /// Gives each slot its reader, and tells how the readers must move so that none misses a
    /// record. Whenever a slot comes to want records, this must follow before anything is read.
    pub fn place(
        &mut self,
        far_behind: i64,
        now: Instant,
        is_awaited: impl Fn(SchemaId) -> bool,
    ) -> [(Track, Move); 2] {
        let mut loads = self.slots.iter().filter_map(Slot::loading_since);
        let waits = self.placements == [Placement::Idle; 2]
            && loads.any(|since| now < since + WAIT_FOR_LOADS);
        let mut wanted = [None::<i64>; 2];
        let foremost = self.slots.iter().filter_map(Slot::read_from).max().unwrap_or(0);
        for slot in self.slots.iter_mut().filter(|_| !waits && !self.is_leaving) {
            let Some(from) = slot.read_from() else { continue };
            slot.track = if foremost - from > far_behind { Track::Behind } else { Track::Live };
            let lowest = wanted[slot.track as usize].get_or_insert(from);
            *lowest = from.min(*lowest);
        }
        [Track::Live, Track::Behind].map(|track| {
            let placement = &mut self.placements[track as usize];
            let step = match (*placement, wanted[track as usize]) {
                (Placement::Idle, None) => Move::Stay,
                (Placement::Held(id), Some(_)) if is_awaited(id) => Move::Stop,
                (Placement::At { next, .. }, Some(from))
                    if (next..=next + far_behind).contains(&from) =>
                {
                    Move::Stay
                }
                (was, Some(mut next)) => {
                    // A reader sees a truncation only at the offset that it has followed the log to.
                    if !matches!(was, Placement::At { next: at, .. } if at < next) {
                        let fed = self.slots.iter_mut().filter(|slot| slot.track == track);
                        next = fed.filter_map(Slot::confirm_again).fold(next, i64::min);
                    }
                    *placement = Placement::At { next, is_at_end: false };
                    Move::ReadFrom(next)
                }
                (_, None) => {
                    *placement = Placement::Idle;
                    Move::Stop
                }
            };
            (track, step)
        })
    }
}
