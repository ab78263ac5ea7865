//! The accumulator: a row of cells for each key.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;
use std::mem::discriminant;
use std::sync::LazyLock;

use arrayvec::ArrayVec;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Aggregate, Cell, Function, Keys, Shape, Stamp};
use crate::core::budget::allocated;
use crate::core::value::Value;

/// How many events are folded together. Looking a key up is mostly waiting for memory, and the
/// waits overlap when each step is taken for a whole group before the next.
pub const GROUP: usize = 32;

/// What [`super::SortedRows`] takes for a row.
const SORTING_BYTES: usize = 24;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// Rows are numbered in the order of their arrival.
pub struct Totals {
    index: HashTable<IndexEntry>,
    keys: Keys,
    cells: Vec<Cell>,
    width: usize,
    heap_bytes: usize,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct IndexEntry {
    /// Kept, so that growing the index reads no key.
    hash: u32,
    row: u32,
}

/// The index takes its position from a hash's low bits and its tag from the high ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Totals {
    /// `width` is the number of cells in a row.
    pub fn new(width: usize) -> Self {
        Self {
            index: HashTable::new(),
            keys: Keys::default(),
            cells: Vec::new(),
            width,
            heap_bytes: 0,
            hasher: HASHER.clone(),
        }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// With what it takes to sort them.
    pub fn bytes_in_memory(&self) -> usize {
        let cells = self.cells.capacity() * size_of::<Cell>();
        let rows = self.keys.bytes_in_memory() + cells + self.len() * SORTING_BYTES;
        rows + self.index.allocation_size() + allocated(self.heap_bytes)
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    #[inline]
    pub fn cells(&self, row: usize) -> &[Cell] {
        &self.cells[row * self.width..][..self.width]
    }

    /// The number of a key's row.
    pub fn position(&self, key: &[u8]) -> Option<usize> {
        self.find(self.hash(key), key)
    }

    pub fn add_key(&mut self, key: &[u8]) {
        self.find_or_add(self.hash(key), key);
    }

    /// Adds the totals of other events to a key's row.
    pub fn merge(&mut self, shape: &Shape, key: &[u8], cells: &[Cell]) {
        let row = self.find_or_add(self.hash(key), key);
        let row = &mut self.cells[row * self.width..][..self.width];
        let boxed = |row: &[Cell]| row.iter().map(Cell::heap_bytes).sum::<usize>();
        let before = boxed(row);
        shape.merge(row, cells);
        self.heap_bytes = (self.heap_bytes + boxed(row)).saturating_sub(before);
    }

    pub fn rows(&self) -> impl Iterator<Item = (&[u8], &[Cell])> {
        self.keys.iter().enumerate().map(|(row, key)| (key, self.cells(row)))
    }

    /// The rows of a group's keys. New ones are added.
    pub fn locate(&mut self, keys: &Keys) -> ArrayVec<usize, GROUP> {
        let hashes: ArrayVec<_, GROUP> = keys.iter().map(|key| self.hash(key)).collect();
        let guess = |&hash: &u32| {
            let entry = self.index.find(widen(hash), |entry| entry.hash == hash);
            entry.map_or(usize::MAX, |entry| entry.row as usize)
        };
        let mut rows: ArrayVec<_, GROUP> = hashes.iter().map(guess).collect();
        rows.iter().filter(|row| **row != usize::MAX).for_each(|row| self.warm(*row));
        for ((row, key), hash) in rows.iter_mut().zip(keys.iter()).zip(&hashes) {
            if *row == usize::MAX || self.keys.get(*row) != key {
                *row = self.find_or_add(*hash, key);
            }
        }
        rows
    }

    /// Folds each event's value into its row, for one aggregate. Nulls are left out.
    #[inline(always)]
    pub fn update<'a>(
        &mut self,
        aggregate: &Aggregate,
        rows: &[usize],
        event: impl Fn(usize) -> (Value<'a>, Stamp),
    ) {
        let small = |value| match value {
            Value::Int(number) | Value::Time(number) => Some(number),
            Value::Decimal(units) => i64::try_from(units).ok(),
            _ => None,
        };
        // Nearly every update is from one small number to another.
        match aggregate.function {
            Function::Count => self.update_by(aggregate, rows, event, |count, value| {
                (value != Value::Null).then_some(count + 1)
            }),
            Function::Sum => {
                self.update_by(aggregate, rows, event, |sum, value| sum.checked_add(small(value)?))
            }
            Function::Min => {
                self.update_by(aggregate, rows, event, |held, value| Some(held.min(small(value)?)))
            }
            Function::Max => {
                self.update_by(aggregate, rows, event, |held, value| Some(held.max(small(value)?)))
            }
            _ => self.update_by(aggregate, rows, event, |_, _| None),
        }
    }

    #[inline(always)]
    fn update_by<'a>(
        &mut self,
        aggregate: &Aggregate,
        rows: &[usize],
        event: impl Fn(usize) -> (Value<'a>, Stamp),
        shortcut: impl Fn(i64, Value<'a>) -> Option<i64>,
    ) {
        let (all, width, first) = (&mut self.cells[..], self.width, aggregate.at);
        for (at, row) in rows.iter().enumerate() {
            if let Cell::Int(held) = &mut all[row * width + first]
                && let Some(next) = shortcut(*held, event(at).0)
            {
                *held = next;
            } else {
                let (value, stamp) = event(at);
                aggregate.update(&mut all[row * width..], value, stamp, &mut self.heap_bytes);
            }
        }
    }

    /// Reads both ends of a row's key and cells. No branch depends on them, so in a loop many rows
    /// are fetched at once.
    #[inline(always)]
    pub(super) fn warm(&self, row: usize) {
        let (key, cells) = (self.keys.get(row), self.cells(row));
        black_box((key.first().copied(), key.last().copied()));
        black_box((cells.first().map(discriminant), cells.last().map(discriminant)));
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish() as u32
    }

    #[inline]
    fn find(&self, hash: u32, key: &[u8]) -> Option<usize> {
        let is_it =
            |entry: &IndexEntry| entry.hash == hash && self.keys.get(entry.row as usize) == key;
        self.index.find(widen(hash), is_it).map(|entry| entry.row as usize)
    }

    #[inline(never)]
    fn find_or_add(&mut self, hash: u32, key: &[u8]) -> usize {
        self.find(hash, key).unwrap_or_else(|| {
            let row = u32::try_from(self.len()).expect("memory runs out before 2^32 rows");
            self.keys.begin().extend_from_slice(key);
            self.keys.keep();
            self.cells.resize_with(self.cells.len() + self.width, Cell::default);
            self.index
                .insert_unique(widen(hash), IndexEntry { hash, row }, |entry| widen(entry.hash));
            row as usize
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_one_row_also_where_hashes_collide() {
        // Among so many keys, some ten pairs share their 32 bits of hash.
        const KEYS: usize = 300_000;
        let (mut totals, mut keys) = (Totals::new(1), Keys::default());
        // Each key comes twice in its first group, and again in the second round.
        let numbers = Vec::from_iter((0..4 * KEYS).map(|turn| turn / 2 % KEYS));
        for group in numbers.chunks(GROUP) {
            keys.clear();
            for number in group {
                keys.begin()
                    .extend(xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()).to_le_bytes());
                keys.keep();
            }
            assert_eq!(&totals.locate(&keys)[..], group);
        }
        assert_eq!(totals.len(), KEYS);
    }
}
