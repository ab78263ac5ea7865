//! Reading rows of unknown size in pages of bounded memory.

use super::Datum;

/// A page keeps no further row past this.
const PAGE_BYTES: usize = 2 << 20;

/// How many rows to ask for. It follows the size of those that came last.
pub struct PageSize {
    rows: usize,
    most: usize,
}

/// The first of the rows that a statement gave.
#[derive(Default)]
pub struct Page {
    pub rows: Vec<Vec<Datum<'static>>>,
    /// Some were left out.
    pub is_cut: bool,
    bytes: usize,
}

impl PageSize {
    pub fn up_to(most: usize) -> Self {
        Self { rows: most.min(128), most }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn shrink_to(&mut self, rows: usize) {
        self.rows = rows.max(1);
    }

    pub(super) fn follow(&mut self, page: &Page) {
        let fitting = (PAGE_BYTES / 2 * page.rows.len()).checked_div(page.bytes);
        self.rows = fitting.unwrap_or(usize::MAX).clamp(1, self.most.min(self.rows * 8));
    }
}

impl Page {
    pub(super) fn push(&mut self, row: Vec<Datum<'static>>) {
        self.is_cut = self.bytes >= PAGE_BYTES;
        if !self.is_cut {
            self.bytes += row.iter().map(Datum::size).sum::<usize>();
            self.rows.push(row);
        }
    }
}
