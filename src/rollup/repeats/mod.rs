//! The memory by which one partition tells repeats. Its verdicts follow from the log alone: no
//! wall clock, flush or restart changes them.

mod clock;

use hashbrown::HashTable;

pub use clock::{Clock, Doubt};

use super::{Repeats, micros};

/// An identity's events are indexed in slices of this many windows, so that a busy identity
/// never makes a long search.
const WINDOWS_PER_SLICE: u32 = 32;
const ENTRY_BYTES: usize = 24;

/// 96 bits of a hash of the `by` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    low: u64,
    high: u32,
}

impl Identity {
    #[inline]
    pub fn of(values: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(values);
        Self { low: hash as u64, high: (hash >> 64) as u32 }
    }
}

/// An event that was no repeat.
#[derive(Clone, Copy)]
struct Entry {
    low: u64,
    high: u32,
    /// How far the clock was past `time` on arrival. A late event is remembered from then, or its
    /// own double would be missed.
    late_seconds: u32,
    time: i64,
}

impl Entry {
    const FREE: i64 = i64::MIN;

    #[inline]
    fn seen_at(self) -> i64 {
        self.time + i64::from(self.late_seconds) * 1_000_000
    }

    fn to_stored(self) -> [[u8; 8]; 3] {
        let middle = u64::from(self.late_seconds) << 32 | u64::from(self.high);
        [self.low, middle, self.time as u64].map(u64::to_le_bytes)
    }

    fn from_stored(words: &[[u8; 8]; 3]) -> Self {
        let [low, middle, time] = words.map(u64::from_le_bytes);
        Self { low, high: middle as u32, late_seconds: (middle >> 32) as u32, time: time as i64 }
    }
}

/// What a batch adds to the stored memory.
pub struct Remembered {
    entries: Vec<u8>,
    /// The latest time from which one of them is remembered.
    pub seen_until: i64,
    /// The clock after the batch, in its stored form.
    pub clock: Vec<u8>,
    /// Entries seen before this are forgotten.
    pub horizon: i64,
}

impl Remembered {
    /// The new entries in their stored form, in pieces that any database takes.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.chunks(ENTRY_BYTES * 40_000)
    }
}

pub struct RepeatMemory {
    window: i64,
    slice_shift: u32,
    entries: Vec<Entry>,
    index: HashTable<u32>,
    free: Vec<u32>,
    added_since_sweep: usize,
    clock: Clock,
    unflushed: Vec<Entry>,
}

impl RepeatMemory {
    pub fn new(repeats: &Repeats) -> Self {
        Self::restore(repeats, &[], [])
    }

    /// From the stored [`Remembered::clock`] and [`Remembered::pieces`].
    pub fn restore(
        repeats: &Repeats,
        clock: &[u8],
        pieces: impl IntoIterator<Item = Vec<u8>>,
    ) -> Self {
        let window = micros(repeats.window).max(1);
        let mut memory = Self {
            window,
            slice_shift: (window.ilog2() + 1 + WINDOWS_PER_SLICE.ilog2()).min(62),
            entries: Vec::new(),
            index: HashTable::new(),
            free: Vec::new(),
            added_since_sweep: 0,
            clock: Clock::new(repeats, clock),
            unflushed: Vec::new(),
        };
        let mut last_seen = None;
        for piece in pieces {
            for entry in piece.as_chunks().0.as_chunks().0.iter().map(Entry::from_stored) {
                last_seen = last_seen.max(Some(entry.seen_at()));
                if entry.seen_at() >= memory.clock.horizon() {
                    memory.insert(entry);
                }
            }
        }
        memory.clock.check_restored(last_seen);
        memory
    }

    /// Whether no event has ever reached it.
    pub fn is_unused(&self) -> bool {
        self.clock.is_unused()
    }

    pub fn bytes_in_memory(&self) -> usize {
        let lists = self.entries.capacity() * size_of::<Entry>() + self.free.capacity() * 4;
        lists + self.index.allocation_size()
    }

    pub fn unflushed_bytes(&self) -> usize {
        self.unflushed.len() * ENTRY_BYTES
    }

    #[inline]
    pub fn is_repeat(&self, identity: Identity, time: i64) -> bool {
        let in_slice = |slice| {
            let found = self.index.find(slice_hash(identity.low, slice), |at| {
                let entry = self.entries[*at as usize];
                (entry.low, entry.high) == (identity.low, identity.high)
                    && (entry.time - time).abs() < self.window
                    && entry.seen_at() >= self.clock.horizon()
            });
            found.is_some()
        };
        let first = (time - self.window) >> self.slice_shift;
        let last = (time + self.window) >> self.slice_shift;
        in_slice(last) || (first != last && in_slice(first))
    }

    /// Remembers an event that is no repeat, and tells if that verdict may be wrong.
    #[inline]
    pub fn remember(&mut self, identity: Identity, offset: i64, time: i64) -> Option<Doubt> {
        let Identity { low, high } = identity;
        let late = u64::try_from(self.clock.time() - time).unwrap_or(0).div_ceil(1_000_000);
        let entry = Entry { low, high, late_seconds: late.try_into().unwrap_or(u32::MAX), time };
        self.insert(entry);
        if self.unflushed.len() == self.unflushed.capacity() {
            self.thin_unflushed();
            self.unflushed.reserve(self.unflushed.len());
        }
        self.unflushed.push(entry);
        self.clock.note_remembered(entry.seen_at());
        self.clock.doubt(offset, time)
    }

    /// Moves the clock on, after an event's verdict.
    #[inline]
    pub fn observe(&mut self, offset: i64, time: i64) {
        self.clock.observe(offset, time);
    }

    pub fn seal(&mut self) -> Remembered {
        self.thin_unflushed();
        let entries = std::mem::take(&mut self.unflushed);
        Remembered {
            seen_until: entries.iter().map(|entry| entry.seen_at()).max().unwrap_or(i64::MIN),
            entries: Vec::from_iter(entries.into_iter().map(Entry::to_stored))
                .into_flattened()
                .into_flattened(),
            clock: self.clock.to_stored(),
            horizon: self.clock.horizon(),
        }
    }

    /// In a backlog most events are forgotten again before their batch is sealed.
    fn thin_unflushed(&mut self) {
        let horizon = self.clock.horizon();
        self.unflushed.retain(|entry| entry.seen_at() >= horizon);
    }

    #[inline]
    fn insert(&mut self, entry: Entry) {
        if self.free.is_empty() && self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.added_since_sweep += 1;
        let at = self.free.pop().unwrap_or_else(|| {
            self.entries.push(entry);
            u32::try_from(self.entries.len() - 1).expect("the budget ends before 2^32 entries")
        });
        self.entries[at as usize] = entry;
        let hash = |at: &u32| entry_hash(self.entries[*at as usize], self.slice_shift);
        self.index.insert_unique(hash(&at), at, hash);
    }

    /// Frees forgotten entries, or grows by an eighth: doubling would waste half of the budget.
    #[cold]
    fn make_room(&mut self) {
        if self.added_since_sweep >= self.entries.len() / 16 {
            self.added_since_sweep = 0;
            let horizon = self.clock.horizon();
            for (at, entry) in (0..).zip(&mut self.entries) {
                if entry.time != Entry::FREE && entry.seen_at() < horizon {
                    let hash = entry_hash(*entry, self.slice_shift);
                    self.index.find_entry(hash, |held| *held == at).expect("is indexed").remove();
                    entry.time = Entry::FREE;
                    self.free.push(at);
                }
            }
        }
        if self.free.is_empty() {
            self.entries.reserve_exact(self.entries.len() / 8 + 64);
        }
    }
}

#[inline]
fn entry_hash(entry: Entry, slice_shift: u32) -> u64 {
    slice_hash(entry.low, entry.time >> slice_shift)
}

#[inline]
fn slice_hash(identity: u64, slice: i64) -> u64 {
    identity ^ (slice as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests;
