//! What a recount found.

use crate::core::problem::Problem;
use crate::core::value::amount;
use crate::services::store::{Datum, Layout};

/// A row that is wrong, missing or should not be there. Both sides are rows of `layout`.
pub struct Difference<'a> {
    pub layout: &'a Layout,
    pub stored: Option<&'a [Datum<'a>]>,
    pub recounted: Option<&'a [Datum<'a>]>,
    /// Where both sides exist, the columns in which they differ.
    pub columns: &'a [usize],
}

/// In a rebuild, the rows and books that it names as wrong are mended; edited and unknown buckets
/// never are.
#[derive(Debug, Default)]
pub struct Findings {
    pub events_read: i64,
    pub buckets_compared: usize,
    pub rows_compared: u64,
    pub rows_missing: u64,
    pub rows_wrong: u64,
    pub rows_surplus: u64,
    /// Buckets whose checksum or control total is not that of their events.
    pub wrong_books: Vec<i64>,
    /// Buckets that Kafka no longer holds in full. Only their control totals are checked.
    pub unverifiable_buckets: Vec<i64>,
    /// Buckets whose rows are not as they were written, and that no recount can put right.
    pub edited_buckets: Vec<i64>,
    /// Buckets that have rows, and no books.
    pub unknown_buckets: Vec<i64>,
    /// Expired buckets that a longer `keep` brings back.
    pub restored_buckets: Vec<i64>,
    /// Rows without a bucket that differ, and may have expired and begun anew.
    pub unverifiable_rows: u64,
    /// Events that were counted, and that the present configuration would reject.
    pub newly_rejected: i64,
    /// The measures that the control totals of the unverifiable rows don't cover.
    pub unchecked_measures: Vec<String>,
    /// Why the books can't be trusted.
    pub imbalance: Option<Problem>,
}

impl Findings {
    pub fn rows_different(&self) -> u64 {
        self.rows_missing + self.rows_wrong + self.rows_surplus
    }

    /// What a rebuild does to the rows.
    pub fn changes(&self) -> String {
        let (added, changed, deleted) = (self.rows_missing, self.rows_wrong, self.rows_surplus);
        format!("{} added, {changed} changed, {deleted} deleted", amount(added as i64, "row"))
    }
}
