//! The memory by which one partition tells repeats. Its verdicts follow from the log alone: no
//! wall clock, flush or restart changes them.
//!
//! It outlives its lanes. When a batch is lost, it is rewound to the last one that was stored, and
//! loads only what others have stored since.

mod clock;
mod entries;
mod entry;
mod eras;

use std::sync::Arc;

pub use clock::Doubt;
pub use entry::{Horizon, Identity, LastArrivals};

use super::{GROUP, Repeats, micros};
use crate::core::budget::Reservation;
use crate::core::progress::Progress;
use clock::Clock;
use entries::Entries;
use entry::{Entry, StoredEntry};

/// Any database takes this many in one value.
const ENTRIES_PER_PIECE: usize = 40_000;

/// What a batch adds to the stored memory.
#[derive(Clone)]
pub struct Remembered {
    entries: Arc<Vec<StoredEntry>>,
    pub latest: LastArrivals,
    /// The clock after the batch, in its stored form.
    pub clock: Vec<u8>,
    pub horizon: Horizon,
}

impl Remembered {
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.chunks(ENTRIES_PER_PIECE).map(|piece| piece.as_flattened().as_flattened())
    }
}

/// The stored pieces that a memory must be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lacking {
    Nothing,
    /// Those of the present generation, from the batch that holds this offset on.
    From(i64),
    All,
}

/// A state that the database has stored, and to which the memory can be rewound.
#[derive(Clone, Copy)]
struct Savepoint {
    generation: i64,
    offset: i64,
    horizon: Horizon,
}

pub struct RepeatMemory {
    entries: Entries,
    clock: Clock,
    /// False while it lacks entries, which it does not tell from new events.
    is_whole: bool,
    /// Among all that it has held.
    latest: LastArrivals,
    savepoint: Option<Savepoint>,
    /// The batch in flight.
    sealed: Option<Remembered>,
    unsealed: Vec<Entry>,
    /// Whether it has dropped what a rewind needs: before the last seal, and since.
    has_dropped: [bool; 2],
    added_since_sweep: usize,
    /// The clock's time at the last sweep.
    swept_at: i64,
}

impl RepeatMemory {
    /// That of a log from which nothing has been read.
    pub fn new(repeats: &Repeats, reservation: Reservation) -> Self {
        Self {
            entries: Entries::new(micros(repeats.window).max(1), reservation),
            clock: Clock::new(repeats, &[]),
            is_whole: true,
            latest: LastArrivals::default(),
            savepoint: None,
            sealed: None,
            unsealed: Vec::new(),
            has_dropped: [false; 2],
            added_since_sweep: 0,
            swept_at: i64::MIN,
        }
    }

    /// Whether no event has ever reached it.
    pub fn is_unused(&self) -> bool {
        self.clock.is_unused()
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.entries.bytes_in_memory()
    }

    pub fn unsealed_bytes(&self) -> usize {
        self.unsealed.capacity() * size_of::<Entry>()
    }

    /// Call it before each group of events. False: the budget has no room, so judge none of them.
    #[inline]
    pub fn make_room(&mut self, events: usize) -> bool {
        self.is_whole && (self.entries.has_room(events) || self.sweep_or_grow(events))
    }

    #[inline]
    pub fn is_repeat(&self, identity: Identity, time: i64) -> bool {
        self.entries.has_near(identity, time, self.clock.horizon())
    }

    /// Remembers an event that is no repeat, and tells if that verdict may be wrong.
    #[inline]
    pub fn remember(&mut self, identity: Identity, offset: i64, time: i64) -> Option<Doubt> {
        let entry = self.clock.admit(identity, time);
        self.entries.insert(entry);
        self.added_since_sweep += 1;
        if self.unsealed.len() == self.unsealed.capacity() {
            self.thin_unsealed();
            self.unsealed.reserve(self.unsealed.len());
        }
        self.unsealed.push(entry);
        self.clock.doubt(offset, time)
    }

    /// Moves the clock on, after an event's verdict.
    #[inline]
    pub fn observe(&mut self, offset: i64, time: i64) {
        self.clock.observe(offset, time);
    }

    pub fn seal(&mut self) -> Remembered {
        self.thin_unsealed();
        let entries = std::mem::take(&mut self.unsealed);
        let remembered = Remembered {
            latest: entries.iter().copied().fold(LastArrivals::default(), LastArrivals::with),
            entries: Arc::new(entries.into_iter().map(Entry::to_stored).collect()),
            clock: self.clock.to_stored(),
            horizon: self.clock.horizon(),
        };
        if self.savepoint.is_some() {
            self.sealed = Some(remembered.clone());
        }
        self.has_dropped = [self.has_dropped.contains(&true), false];
        remembered
    }

    /// The sealed batch is stored, and ends here.
    pub fn note_stored(&mut self, generation: i64, offset: i64) {
        let Some(savepoint) = &mut self.savepoint else { return };
        (savepoint.generation, savepoint.offset) = (generation, offset);
        if let Some(Remembered { horizon, latest, .. }) = self.sealed.take() {
            (savepoint.horizon, self.has_dropped[0]) = (horizon, false);
            self.latest.time = self.latest.time.max(latest.time);
            self.latest.era = self.latest.era.max(latest.era);
            // After a peak nothing else would sweep for long.
            if horizon.time > self.swept_at {
                self.sweep(horizon);
                self.entries.shrink();
            }
        }
    }

    /// Forgets all that is not stored. It must be loaded before it judges again.
    pub fn rewind(&mut self) {
        let (sealed, unsealed) = (self.sealed.take(), std::mem::take(&mut self.unsealed));
        if std::mem::take(&mut self.has_dropped).contains(&true) {
            self.entries.clear();
            self.savepoint = None;
        }
        let sealed = sealed.iter().flat_map(|sealed| &*sealed.entries).map(Entry::from_stored);
        for entry in sealed.chain(unsealed) {
            self.entries.place_of(entry).into_iter().for_each(|at| self.entries.remove(at));
        }
        self.is_whole = false;
    }

    /// Frees its entries for another rollup. What it has judged can still be sealed.
    pub fn give_up(&mut self) {
        self.entries.give_up();
        (self.is_whole, self.savepoint) = (false, None);
    }

    /// Begins to load what is stored as of `progress`. [`RepeatMemory::load`] takes the pieces
    /// that it lacks, from the same snapshot, and [`RepeatMemory::end_load`] follows.
    pub fn begin_load(&mut self, generation: i64, progress: &Progress) -> Lacking {
        self.rewind();
        self.clock.restore(&progress.repeat_clock);
        self.is_whole = true;
        match self.savepoint.take().filter(|held| held.generation == generation) {
            Some(held) if held.offset == progress.next_offset => Lacking::Nothing,
            Some(held) if held.offset < progress.next_offset => Lacking::From(held.offset),
            _ => {
                self.entries.clear();
                (self.latest, self.is_whole) =
                    (LastArrivals::default(), self.entries.could_refill());
                if self.is_whole { Lacking::All } else { Lacking::Nothing }
            }
        }
    }

    pub fn load(&mut self, piece: &[u8]) {
        for entry in piece.as_chunks().0.as_chunks().0.iter().map(Entry::from_stored) {
            self.latest = self.latest.with(entry);
            if !entry.is_within(self.clock.horizon()) || self.entries.place_of(entry).is_some() {
                continue;
            }
            if !self.make_room(GROUP) {
                return self.give_up();
            }
            self.entries.insert(entry);
        }
    }

    pub fn end_load(&mut self, generation: i64, offset: i64) {
        if self.is_whole {
            self.clock.check_loaded(self.latest);
            self.savepoint = Some(Savepoint { generation, offset, horizon: self.clock.horizon() });
            self.has_dropped = [false; 2];
        }
    }

    /// Hands on all that it holds, as pieces for [`RepeatMemory::load`], and frees it.
    pub fn unload<E>(&mut self, mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut entries = self.entries.iter().map(Entry::to_stored).peekable();
        while entries.peek().is_some() {
            let piece = Vec::from_iter(entries.by_ref().take(ENTRIES_PER_PIECE));
            each(piece.as_flattened().as_flattened())?;
        }
        drop(entries);
        self.entries.clear();
        Ok(())
    }

    /// In a backlog most events are forgotten again before their batch is sealed.
    fn thin_unsealed(&mut self) {
        let (horizon, before) = (self.clock.horizon(), self.unsealed.len());
        self.unsealed.retain(|entry| entry.is_within(horizon));
        self.has_dropped[1] |= self.unsealed.len() < before;
    }

    /// What a rewind would need is dropped only if it has been already, or the budget is spent.
    #[cold]
    fn sweep_or_grow(&mut self, events: usize) -> bool {
        let places = self.entries.places();
        if self.added_since_sweep >= places / 16 {
            match self.savepoint.filter(|_| !self.has_dropped.contains(&true)) {
                Some(savepoint) => _ = self.sweep(savepoint.horizon),
                None => self.has_dropped[1] |= self.sweep(self.clock.horizon()),
            }
        }
        self.entries.has_room(events) || self.entries.grow(events) || {
            self.has_dropped[1] |= self.sweep(self.clock.horizon());
            // With less it would do little but sweep.
            self.entries.free_places() >= places / 64 && self.entries.grow(events)
        }
    }

    fn sweep(&mut self, horizon: Horizon) -> bool {
        (self.added_since_sweep, self.swept_at) = (0, self.clock.time());
        self.entries.sweep(horizon)
    }
}

#[cfg(test)]
mod tests;
