//! A recount's rows. When they outgrow their memory they go to disk in shards, by their keys'
//! hashes, and are compared a few shards at a time. So the log is read once, however large the table.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::fold::Batch;
use crate::core::rollup::{Shape, Totals};
use crate::error::{Error, Result};
use crate::services::spill::Spill;
use crate::services::store::{Datum, Layout};

const SHARDS: usize = 1024;

/// The rows of some keys, each whole.
pub struct RowSet {
    pub totals: Totals,
    /// Without buckets: keys whose rows may have expired and begun anew at some unknown moment.
    pub expired_keys: Totals,
}

#[derive(Serialize, Deserialize)]
enum Spilled<'a> {
    Row(Vec<Datum<'a>>),
    ExpiredKey(Vec<u8>),
}

pub struct RecountedRows {
    layout: Layout,
    pub held: RowSet,
    /// A queue for each shard of the recount, and then one for each of the table.
    spill: Spill,
    pub has_spilled: bool,
    pub has_expired_keys: bool,
}

impl RowSet {
    fn new(shape: &Shape) -> Self {
        Self { totals: Totals::new(shape.width), expired_keys: Totals::new(0) }
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.totals.bytes_in_memory() + self.expired_keys.bytes_in_memory()
    }
}

impl RecountedRows {
    pub fn new(shape: &Arc<Shape>) -> Self {
        let (layout, held) = (Layout::of_new(shape), RowSet::new(shape));
        Self { layout, held, spill: Spill::default(), has_spilled: false, has_expired_keys: false }
    }

    pub fn add(&mut self, batch: &Batch) {
        batch
            .totals
            .rows()
            .for_each(|(key, cells)| self.held.totals.merge(&self.layout.shape, key, cells));
        batch.expired_keys.rows().for_each(|(key, _)| self.held.expired_keys.add_key(key));
        self.has_expired_keys |= !batch.expired_keys.is_empty();
    }

    pub fn spill(&mut self) -> Result<()> {
        let RowSet { totals, expired_keys } =
            std::mem::replace(&mut self.held, RowSet::new(&self.layout.shape));
        for (key, cells) in totals.rows() {
            let mut row = Vec::new();
            self.layout.push_row(key, cells, self.layout.revision, &mut row);
            self.spill.push(shard_of(key), &Spilled::Row(row))?;
        }
        for (key, _) in expired_keys.rows() {
            self.spill.push(shard_of(key), &Spilled::ExpiredKey(key.into()))?;
        }
        self.has_spilled = true;
        Ok(self.spill.flush()?)
    }

    /// Keeps a row of the table until its shard's turn comes.
    pub fn set_aside(&mut self, stored: &[Datum<'_>]) -> Result<()> {
        let key = self.layout.parse_key(stored).unwrap_or_default();
        Ok(self.spill.push(SHARDS + shard_of(&key), &stored)?)
    }

    /// Holds the next shards in place of these, as many as fit. Gives none after the last.
    pub fn hold_shards_after(
        &mut self,
        last: &Range<usize>,
        max_bytes: usize,
    ) -> Result<Range<usize>> {
        self.held = RowSet::new(&self.layout.shape);
        let mut shards = last.end..last.end;
        while shards.end < SHARDS && (shards.is_empty() || self.held.bytes_in_memory() < max_bytes)
        {
            while let Some(items) = self.spill.pop(shards.end)? {
                items.into_iter().try_for_each(|item| self.hold(item))?;
            }
            shards.end += 1;
        }
        Ok(shards)
    }

    /// The next few rows of the table that were set aside for this shard.
    pub fn stored_rows(&mut self, shard: usize) -> Result<Option<Vec<Vec<Datum<'static>>>>> {
        Ok(self.spill.pop(SHARDS + shard)?)
    }

    fn hold(&mut self, item: Spilled<'_>) -> Result<()> {
        match item {
            Spilled::ExpiredKey(key) => self.held.expired_keys.add_key(&key),
            Spilled::Row(row) => {
                let row = self.layout.parse_row(&row).map_err(Error::from)?;
                self.held.totals.merge(&self.layout.shape, &row.key, &row.cells);
            }
        }
        Ok(())
    }
}

fn shard_of(key: &[u8]) -> usize {
    xxhash_rust::xxh3::xxh3_64(key) as usize % SHARDS
}
