//! The accumulator: a row of cells for each key.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Cell;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// Keys and cells lie end to end in two vectors, so that a new row allocates nothing.
pub struct Totals {
    index: HashTable<Slot>,
    keys: Vec<u8>,
    cells: Vec<Cell>,
    width: usize,
    heap_bytes: usize,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Slot {
    /// Kept, so that growing the index reads no key.
    hash: u32,
    row: u32,
    /// The key's start above its length in the low 16 bits.
    key: u64,
}

impl Slot {
    #[inline]
    fn key(self, keys: &[u8]) -> &[u8] {
        &keys[(self.key >> 16) as usize..][..usize::from(self.key as u16)]
    }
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
            keys: Vec::new(),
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

    pub fn bytes_in_memory(&self) -> usize {
        let rows = self.keys.len() + self.cells.len() * size_of::<Cell>();
        rows + self.index.allocation_size() + self.heap_bytes
    }

    /// The key's row, which is added if it is new, and the count of bytes that rows have boxed.
    #[inline(always)]
    pub fn row_mut(&mut self, key: &[u8]) -> (&mut [Cell], &mut usize) {
        let hash = self.hash(key);
        let row = match self.find(hash, key) {
            Some(slot) => slot.row,
            None => self.add_row(hash, key),
        };
        (&mut self.cells[row as usize * self.width..][..self.width], &mut self.heap_bytes)
    }

    pub fn row(&self, key: &[u8]) -> Option<&[Cell]> {
        self.find(self.hash(key), key).map(|slot| self.cells_of(*slot))
    }

    pub fn rows(&self) -> impl Iterator<Item = (&[u8], &[Cell])> {
        self.index.iter().map(|slot| (slot.key(&self.keys), self.cells_of(*slot)))
    }

    fn cells_of(&self, slot: Slot) -> &[Cell] {
        &self.cells[slot.row as usize * self.width..][..self.width]
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish() as u32
    }

    #[inline]
    fn find(&self, hash: u32, key: &[u8]) -> Option<&Slot> {
        self.index.find(widen(hash), |slot| slot.hash == hash && slot.key(&self.keys) == key)
    }

    #[inline(never)]
    fn add_row(&mut self, hash: u32, key: &[u8]) -> u32 {
        let row = u32::try_from(self.len()).expect("memory runs out before 2^32 rows");
        let length = u16::try_from(key.len()).expect("longer keys are rejected");
        let slot = Slot { hash, row, key: (self.keys.len() as u64) << 16 | u64::from(length) };
        self.keys.extend_from_slice(key);
        self.cells.resize_with(self.cells.len() + self.width, Cell::default);
        self.index.insert_unique(widen(hash), slot, |slot| widen(slot.hash));
        row
    }
}
