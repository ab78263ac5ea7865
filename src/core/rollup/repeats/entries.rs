//! Entries by identity and time. Memory is drawn from the budget before it is allocated, and
//! nothing is ever held twice while it grows.

use hashbrown::HashTable;

use super::entry::{Entry, Horizon, Identity};
use crate::core::budget::Reservation;

/// An identity's events are indexed in slices of this many windows, so that a busy identity
/// never makes a long search.
const WINDOWS_PER_SLICE: u32 = 32;
const CHUNK: usize = 256;
/// The time of a place that is free. Its `high` is the next such place.
const FREE: i64 = i64::MIN;

pub(super) struct Entries {
    window: i64,
    slice_shift: u32,
    #[allow(clippy::vec_box)]
    chunks: Vec<Box<[Entry; CHUNK]>>,
    index: HashTable<u32>,
    first_free: u32,
    reservation: Reservation,
    /// What the budget last refused, or what was given back while it was needed.
    wanted_bytes: usize,
}

impl Entries {
    pub fn new(window: i64, reservation: Reservation) -> Self {
        let slice_shift = (window.ilog2() + 1 + WINDOWS_PER_SLICE.ilog2()).min(62);
        let (chunks, index) = Default::default();
        Self { window, slice_shift, chunks, index, first_free: 0, reservation, wanted_bytes: 0 }
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.reservation.bytes()
    }

    pub fn places(&self) -> usize {
        self.chunks.len() * CHUNK
    }

    #[inline]
    pub fn free_places(&self) -> usize {
        self.places() - self.index.len()
    }

    /// Whether so many events can be inserted.
    #[inline]
    pub fn has_room(&self, events: usize) -> bool {
        self.free_places().min(self.index.capacity() - self.index.len()) >= events
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.chunks.iter().flat_map(|chunk| &**chunk).copied().filter(|entry| entry.time != FREE)
    }

    /// Whether it has the identity less than a window from this time.
    #[inline]
    pub fn has_near(&self, identity: Identity, time: i64, horizon: Horizon) -> bool {
        let in_slice = |slice| {
            let found = self.index.find(slice_hash(identity.low, slice), |at| {
                let entry = self.get(*at);
                (entry.low, entry.high) == (identity.low, identity.high)
                    && (entry.time - time).abs() < self.window
                    && entry.is_within(horizon)
            });
            found.is_some()
        };
        let first = (time - self.window) >> self.slice_shift;
        let last = (time + self.window) >> self.slice_shift;
        in_slice(last) || (first != last && in_slice(first))
    }

    pub fn place_of(&self, entry: Entry) -> Option<u32> {
        self.index.find(self.hash(entry), |at| self.get(*at) == entry).copied()
    }

    /// It must have room.
    #[inline]
    pub fn insert(&mut self, entry: Entry) {
        assert!(self.free_places() > 0, "room is made before each group");
        let at = self.first_free;
        self.first_free = std::mem::replace(self.get_mut(at), entry).high;
        self.index.insert_unique(self.hash(entry), at, |_| unreachable!("the index has room"));
    }

    pub fn remove(&mut self, at: u32) {
        let hash = self.hash(self.get(at));
        self.index.find_entry(hash, |held| *held == at).expect("is indexed").remove();
        self.free(at);
    }

    /// Frees what is forgotten, and tells whether there was any.
    pub fn sweep(&mut self, horizon: Horizon) -> bool {
        let before = self.index.len();
        for at in (0..self.places() as u32).rev() {
            let entry = self.get(at);
            if entry.time != FREE && !entry.is_within(horizon) {
                self.remove(at);
            }
        }
        self.index.len() < before
    }

    /// Makes room if the budget allows, by an eighth unless `events` need more: doubling would
    /// waste half of it.
    pub fn grow(&mut self, events: usize) -> bool {
        let held = self.index.len();
        let is_index_full = self.index.capacity() - held < events;
        let capacity = is_index_full.then_some(held + held / 4 + CHUNK.max(events));
        let index_bytes = capacity.map_or(self.index.allocation_size(), index_bytes);
        let least = events.saturating_sub(self.free_places()).div_ceil(CHUNK);
        let more = if least > 0 { [self.chunks.len() / 8 + least, least] } else { [0; 2] };
        let is_granted = |chunks: &usize| {
            self.wanted_bytes = chunks * size_of::<[Entry; CHUNK]>() + index_bytes;
            self.reservation.resize(self.wanted_bytes)
        };
        let Some(chunks) = more.map(|more| self.chunks.len() + more).into_iter().find(is_granted)
        else {
            return false;
        };
        let first_new = self.places();
        let blank = Entry { low: 0, high: 0, arrival: 0, time: FREE };
        self.chunks.resize_with(chunks, || Box::new([blank; CHUNK]));
        (first_new..self.places()).rev().for_each(|at| self.free(at as u32));
        capacity.into_iter().for_each(|capacity| self.reindex(capacity));
        self.wanted_bytes = 0;
        true
    }

    /// Gives memory back if most of it is free.
    pub fn shrink(&mut self) {
        let held = self.index.len();
        if held + CHUNK >= self.places() / 3 {
            return;
        }
        let mut next = 0;
        for at in 0..self.places() as u32 {
            if self.get(at).time != FREE {
                *self.get_mut(next) = self.get(at);
                next += 1;
            }
        }
        self.chunks.truncate(held / CHUNK + 1);
        (next..self.places() as u32).rev().for_each(|at| self.free(at));
        self.reindex(held + held / 4 + CHUNK);
        let bytes = self.places() * size_of::<Entry>() + self.index.allocation_size();
        self.reservation.resize(bytes);
    }

    pub fn clear(&mut self) {
        (self.chunks, self.index) = Default::default();
        self.reservation.resize(0);
    }

    /// Like [`Entries::clear`], when the entries are still needed.
    pub fn give_up(&mut self) {
        self.wanted_bytes = self.wanted_bytes.max(self.reservation.bytes());
        self.clear();
    }

    /// Whether the budget now has what it lacked when the entries were given up.
    pub fn could_refill(&mut self) -> bool {
        self.reservation.resize(self.wanted_bytes) && self.reservation.resize(0)
    }

    fn reindex(&mut self, capacity: usize) {
        self.index = HashTable::new();
        let mut index = HashTable::with_capacity(capacity);
        for at in (0..self.places() as u32).filter(|at| self.get(*at).time != FREE) {
            index.insert_unique(self.hash(self.get(at)), at, |_| unreachable!("it has room"));
        }
        self.index = index;
    }

    fn free(&mut self, at: u32) {
        let next = std::mem::replace(&mut self.first_free, at);
        *self.get_mut(at) = Entry { low: 0, high: next, arrival: 0, time: FREE };
    }

    #[inline]
    fn get(&self, at: u32) -> Entry {
        self.chunks[at as usize / CHUNK][at as usize % CHUNK]
    }

    #[inline]
    fn get_mut(&mut self, at: u32) -> &mut Entry {
        &mut self.chunks[at as usize / CHUNK][at as usize % CHUNK]
    }

    #[inline]
    fn hash(&self, entry: Entry) -> u64 {
        slice_hash(entry.low, entry.time >> self.slice_shift)
    }
}

/// The index is at most seven eighths full, and has a tag beside each place's number.
fn index_bytes(capacity: usize) -> usize {
    (capacity * 8 / 7).next_power_of_two() * (size_of::<u32>() + 1) + 16
}

#[inline]
fn slice_hash(identity: u64, slice: i64) -> u64 {
    identity ^ (slice as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
