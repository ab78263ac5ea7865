//! Several partitions' totals as one run of rows in key order.

use std::borrow::Cow;

use super::{Cell, Shape, Totals};

/// Borrows the totals, which stay as they are, so that a failed flush can be tried again.
pub struct SortedRows<'a> {
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    /// The key's first bytes after those that all keys share. Most comparisons end here.
    prefix: [u64; 2],
    key: &'a [u8],
    cells: &'a [Cell],
    source: usize,
}

impl<'a> SortedRows<'a> {
    pub fn new(sources: impl IntoIterator<Item = &'a Totals>) -> Self {
        let mut entries = Vec::new();
        for (source, totals) in sources.into_iter().enumerate() {
            entries.reserve(totals.len());
            let entry = |(key, cells)| Entry { prefix: [0; 2], key, cells, source };
            entries.extend(totals.rows().map(entry));
        }
        let first = entries.first().map_or(&[][..], |entry| entry.key);
        let shared = entries.iter().fold(first.len(), |shared, entry| {
            first[..shared].iter().zip(entry.key).take_while(|(ours, its)| ours == its).count()
        });
        for entry in &mut entries {
            let rest = &entry.key[shared..entry.key.len().min(shared + 16)];
            let mut prefix = [0; 16];
            prefix[..rest.len()].copy_from_slice(rest);
            let prefix = u128::from_be_bytes(prefix);
            entry.prefix = [(prefix >> 64) as u64, prefix as u64];
        }
        entries.sort_unstable_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| a.key.cmp(b.key)));
        Self { entries }
    }

    /// One row for each key, merged from the sources whose position `included` accepts.
    pub fn merged(
        &self,
        shape: &Shape,
        included: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (&'a [u8], Cow<'a, [Cell]>)> {
        let same_keys = self.entries.chunk_by(|a, b| a.prefix == b.prefix && a.key == b.key);
        same_keys.filter_map(move |entries| {
            let mut entries = entries.iter().filter(|entry| included(entry.source));
            let first = entries.next()?;
            let mut cells = Cow::Borrowed(first.cells);
            entries.for_each(|entry| shape.merge(cells.to_mut(), entry.cells));
            Some((first.key, cells))
        })
    }
}
