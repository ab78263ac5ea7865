//! Several partitions' totals as one run of rows in key order.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::{Cell, GROUP, Shape, Totals};

/// Borrows the totals, which stay as they are, so that a failed flush can be tried again.
pub struct SortedRows<'a> {
    sources: Vec<&'a Totals>,
    entries: Vec<RowRef>,
}

struct RowRef {
    /// The key's first bytes after those that all keys share. Most comparisons end here.
    prefix: [u64; 2],
    source: u32,
    row: u32,
}

impl RowRef {
    fn key<'a>(&self, sources: &[&'a Totals]) -> &'a [u8] {
        sources[self.source as usize].keys().get(self.row as usize)
    }

    fn cells<'a>(&self, sources: &[&'a Totals]) -> &'a [Cell] {
        sources[self.source as usize].cells(self.row as usize)
    }

    #[inline]
    fn compare(&self, other: &Self, sources: &[&Totals]) -> Ordering {
        self.prefix.cmp(&other.prefix).then_with(|| self.key(sources).cmp(other.key(sources)))
    }
}

impl<'a> SortedRows<'a> {
    pub fn new(sources: impl IntoIterator<Item = &'a Totals>) -> Self {
        let sources = Vec::from_iter(sources);
        let keys = sources.iter().flat_map(|totals| totals.keys().iter());
        let shared = keys.reduce(|shared, key| match key.starts_with(shared) {
            true => shared,
            false => &key[..shared.iter().zip(key).take_while(|(ours, its)| ours == its).count()],
        });
        let shared = shared.unwrap_or_default().len();
        let mut entries = Vec::with_capacity(sources.iter().map(|totals| totals.len()).sum());
        for (source, totals) in (0..).zip(&sources) {
            entries.extend((0..).zip(totals.keys().iter()).map(|(row, key)| {
                let rest = &key[shared..key.len().min(shared + 16)];
                let mut prefix = [0; 16];
                prefix[..rest.len()].copy_from_slice(rest);
                let prefix = u128::from_be_bytes(prefix);
                RowRef { prefix: [(prefix >> 64) as u64, prefix as u64], source, row }
            }));
        }
        entries.sort_unstable_by(|a, b| a.compare(b, &sources));
        Self { sources, entries }
    }

    /// One row for each key, merged from the sources whose position `included` accepts.
    pub fn merged(
        &self,
        shape: &Shape,
        included: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (&'a [u8], Cow<'a, [Cell]>)> {
        let sources = &self.sources[..];
        let same_keys = self.entries.chunk_by(|a, b| a.compare(b, sources).is_eq());
        let (mut taken, mut warmed) = (0, 0);
        same_keys.filter_map(move |entries| {
            taken += entries.len();
            if taken > warmed {
                let ahead = &self.entries[warmed..self.entries.len().min(taken + GROUP)];
                ahead
                    .iter()
                    .for_each(|entry| sources[entry.source as usize].warm(entry.row as usize));
                warmed += ahead.len();
            }
            let mut entries = entries.iter().filter(|entry| included(entry.source as usize));
            let first = entries.next()?;
            let mut cells = Cow::Borrowed(first.cells(sources));
            entries.for_each(|entry| shape.merge(cells.to_mut(), entry.cells(sources)));
            Some((first.key(sources), cells))
        })
    }
}
