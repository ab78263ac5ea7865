//! When each rollup is flushed, and whether reading goes on, by the memory that totals take.
//!
//! What blocked rollups hold is set aside, and the others share the rest as if it were all.

use std::time::Instant;

use super::Settings;
use super::partition::Track;
use super::slot::Slot;
use crate::core::progress::PartitionId;

/// Flushes are never made smaller than this.
const SMALLEST_FLUSH_BYTES: usize = 32 << 10;
/// A flush takes no further partition once it holds this share of the budget. The rest of the
/// budget goes on merging events meanwhile, so a slow database gets each key less often.
const LARGEST_FLUSH: f64 = 0.125;
/// Here the rollups that hold their part of it are flushed early.
const FLUSH_EARLY_AT: f64 = 0.5;
/// What is left is kept for the rollups that are not behind.
const PAUSE_BEHIND_AT: f64 = 0.75;
/// What is left is kept for the others, should these rollups turn out to be blocked.
const PAUSE_AT: f64 = 0.875;

/// Memory that lanes or batches take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub bytes: usize,
    pub keys: usize,
}

impl Footprint {
    pub fn of(slot: &Slot) -> Self {
        let kept = slot.bisection().map_or(0, |bisection| bisection.bytes_in_memory());
        let (bytes, keys) =
            slot.lane().map_or((0, 0), |it| (it.unsealed_bytes(), it.unsealed_keys()));
        Self { bytes: bytes + kept, keys }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, keys: self.keys + other.keys }
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(other.bytes),
            keys: self.keys.saturating_sub(other.keys),
        }
    }
}

pub struct Pacer {
    settings: Settings,
    pub tick_at: Instant,
    pub rollups: Vec<Pace>,
}

#[derive(Clone, Default)]
pub struct Pace {
    pub open: Footprint,
    pub in_flight: Option<Footprint>,
    pub is_due: bool,
    /// The first partition that the last flush had no room for.
    pub left_off_at: Option<PartitionId>,
    /// A part of a refused batch is ready, and waits for no tick.
    pub is_bisecting: bool,
    pub is_blocked: bool,
    pub is_resting: bool,
    /// Set after a flush that was too large, and raised again by each one that succeeds.
    max_bytes: Option<usize>,
}

impl Pace {
    fn footprint(&self) -> Footprint {
        self.open.plus(self.in_flight.unwrap_or_default())
    }
}

impl Pacer {
    pub fn new(settings: Settings, rollups: usize, now: Instant) -> Self {
        Self {
            settings,
            tick_at: now + settings.flush_interval,
            rollups: vec![Pace::default(); rollups],
        }
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.rollups.iter().map(|pace| pace.footprint().bytes).sum()
    }

    /// Marks the rollups that are due for a flush, and those that must be fed nothing meanwhile.
    /// Tells whether the latter have changed.
    pub fn review(&mut self, is_urgent: bool, now: Instant) -> bool {
        let is_tick = now >= self.tick_at;
        if is_tick {
            let interval = self.settings.flush_interval;
            self.tick_at = (self.tick_at + interval).max(now + interval / 2);
        }
        let (room, count, mut has_changed) = (self.room(), self.rollups.len(), false);
        let is_filling = self.share_of(false, |pace| pace.open) >= FLUSH_EARLY_AT * room;
        for at in 0..count {
            let part = self.share(self.rollups[at].open) * count as f64;
            let pace = &mut self.rollups[at];
            let is_heavy = is_filling && part >= FLUSH_EARLY_AT * room / 2.0;
            let is_at_limit = pace.max_bytes.is_some_and(|limit| pace.open.bytes >= limit);
            pace.is_due |= is_urgent || is_tick || is_heavy || is_at_limit;
            // Pausing would hold up the other rollups; this one catches up by itself.
            let rests = pace.is_blocked && room <= 0.5 || is_at_limit && pace.in_flight.is_some();
            has_changed |= std::mem::replace(&mut pace.is_resting, rests) != rests;
        }
        has_changed
    }

    /// The readers whose records may be taken now.
    pub fn open_tracks(&self) -> &'static [Track] {
        match self.share_of(false, Pace::footprint) / self.room() {
            PAUSE_AT.. => &[],
            PAUSE_BEHIND_AT.. => &[Track::Live],
            _ => &[Track::Live, Track::Behind],
        }
    }

    pub fn is_flush_full(&self, sealed: Footprint) -> bool {
        self.share(sealed) >= LARGEST_FLUSH
    }

    pub fn note_flushed(&mut self, rollup: usize, was_too_large: bool) {
        let pace = &mut self.rollups[rollup];
        let bytes = pace.in_flight.take().unwrap_or_default().bytes;
        let raised =
            pace.max_bytes.map(|it| it + it / 4).filter(|it| *it < self.settings.max_bytes);
        pace.max_bytes =
            if was_too_large { Some(SMALLEST_FLUSH_BYTES.max(bytes / 4)) } else { raised };
    }

    /// The share of the budget that blocked rollups leave.
    fn room(&self) -> f64 {
        (1.0 - self.share_of(true, Pace::footprint)).max(1.0 / 64.0)
    }

    fn share_of(&self, are_blocked: bool, footprint: impl Fn(&Pace) -> Footprint) -> f64 {
        let paces = self.rollups.iter().filter(|pace| pace.is_blocked == are_blocked);
        self.share(paces.map(footprint).fold(Footprint::default(), Footprint::plus))
    }

    /// The larger of the shares of the two limits that `footprint` takes.
    fn share(&self, footprint: Footprint) -> f64 {
        let Settings { max_bytes, max_keys, .. } = self.settings;
        (footprint.bytes as f64 / max_bytes as f64).max(footprint.keys as f64 / max_keys as f64)
    }
}
