//! Stored rows merged into the rows of an answer, and the greatest of those.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::core::rollup::{Cell, Shape};
use crate::services::store::{Layout, StoredRow};

/// Rows by key, within a budget. Past it the highest keys are left for another pass.
pub struct Groups {
    /// The cells, and the earliest revision in which a merged row began.
    rows: BTreeMap<Vec<u8>, (Vec<Cell>, i64)>,
    bytes: usize,
    max_bytes: usize,
    /// Keys from this one on are left out.
    ceiling: Option<Vec<u8>>,
}

impl Groups {
    pub fn new(max_bytes: usize) -> Self {
        Self { rows: BTreeMap::new(), bytes: 0, max_bytes, ceiling: None }
    }

    pub fn first_key(&self) -> Option<&[u8]> {
        self.rows.keys().next().map(Vec::as_slice)
    }

    pub fn add(&mut self, shape: &Shape, row: StoredRow) {
        if self.ceiling.as_ref().is_some_and(|ceiling| row.key >= *ceiling) {
            return;
        }
        if let Some((cells, revision)) = self.rows.get_mut(&row.key) {
            self.bytes -= size(&row.key, cells);
            shape.merge(cells, &row.cells);
            self.bytes += size(&row.key, cells);
            *revision = row.revision.min(*revision);
        } else {
            self.bytes += size(&row.key, &row.cells);
            self.rows.insert(row.key, (row.cells, row.revision));
        }
        while self.bytes > self.max_bytes && self.rows.len() > 1 {
            let (key, (cells, _)) = self.rows.pop_last().expect("there are several");
            self.bytes -= size(&key, &cells);
            self.ceiling = Some(key);
        }
    }

    /// Takes out the rows, in key order, and the first key that was left out.
    pub fn take(&mut self) -> (impl Iterator<Item = StoredRow> + use<>, Option<Vec<u8>>) {
        let Self { rows, ceiling, .. } = std::mem::replace(self, Self::new(self.max_bytes));
        (
            rows.into_iter().map(|(key, (cells, revision))| StoredRow { key, cells, revision }),
            ceiling,
        )
    }
}

fn size(key: &[u8], cells: &[Cell]) -> usize {
    const SHARE_OF_THE_MAP: usize = 128;
    let boxed: usize = cells.iter().map(Cell::heap_bytes).sum();
    SHARE_OF_THE_MAP + key.len() + size_of_val(cells) + boxed
}

/// The rows with the greatest value of one measure. Nulls come last, and ties in key order.
pub struct Top {
    most: usize,
    measure: usize,
    rows: Vec<(Cell, StoredRow)>,
}

impl Top {
    pub fn new(most: usize, measure: usize) -> Self {
        Self { most, measure, rows: Vec::new() }
    }

    pub fn add(&mut self, layout: &Layout, row: StoredRow) {
        let aggregate = &layout.shape.aggregates[self.measure];
        let rank = match layout.added_in[self.measure] > row.revision {
            true => Cell::Empty,
            false => {
                aggregate.result(&row.cells).unwrap_or_else(|| row.cells[aggregate.at].clone())
            }
        };
        self.rows.push((rank, row));
        if self.rows.len() / 2 > self.most {
            self.trim();
        }
    }

    pub fn finish(mut self) -> impl Iterator<Item = StoredRow> {
        self.trim();
        self.rows.into_iter().map(|(_, row)| row)
    }

    fn trim(&mut self) {
        let beats = |a: &Cell, b: &Cell| a.beats(b, Ordering::Greater);
        self.rows.sort_by(|(a, _), (b, _)| beats(b, a).cmp(&beats(a, b)));
        self.rows.truncate(self.most);
    }
}
