//! Writing what a rebuild found: rows, and their books in the same transaction.

use super::Findings;
use super::scope::Scope;
use super::tally::Counted;
use crate::progress::Tally;
use crate::rollup::Cell;
use crate::store::books::buckets::{self, Buckets};
use crate::store::books::rollups::{self, Registration};
use crate::store::books::{gaps, history, progress};
use crate::store::sql::{Datum, Transaction};
use crate::store::{Layout, Result};

#[derive(Default)]
pub(super) struct Repair<'a> {
    /// Those to add or replace, by key.
    pub rows: Vec<(Vec<u8>, &'a [Cell])>,
    /// End to end.
    pub surplus_keys: Vec<Datum<'static>>,
    pub books: Buckets,
}

impl Repair<'_> {
    /// The transaction holds the rollup's lock.
    pub async fn write(
        mut self,
        tx: &mut Transaction,
        (counted, layout, scope): (&Counted, &Layout, &Scope),
        findings: &Findings,
        now_us: i64,
    ) -> Result<()> {
        let (name, rollup) = (counted.shape.name(), &counted.shape.rollup);
        tx.delete_keys(&layout.table, &self.surplus_keys).await?;
        self.rows.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let replace = layout.table.on_conflict_replace(tx.dialect());
        for rows in self.rows.chunks(tx.dialect().bulk_rows(layout.table.columns.len())) {
            let mut datums = Vec::new();
            for (key, cells) in rows {
                layout.push_row(key, cells, layout.revision, &mut datums);
            }
            tx.insert(&layout.table, &datums, &replace).await?;
        }
        buckets::replace(tx, name, &self.books).await?;
        gaps::mark_partial(tx, name, None).await?;

        let stored = &counted.books.registration;
        let mut books = counted.books.clone();
        let covers_table =
            scope.first <= rollup.bucket.and(scope.expired_before).unwrap_or(i64::MIN);
        if counted.is_whole && covers_table && scope.unproven.is_empty() {
            for row in &mut books.progress {
                row.tally = corrected(
                    row.tally,
                    counted.tallies.get(&row.partition).copied().unwrap_or_default(),
                );
            }
            progress::write(tx, rollup, &books.progress).await?;
        }
        let mut changed = Registration { expired_before: scope.expired_before, ..stored.clone() };
        if changed.expired_before != stored.expired_before {
            // Lanes would go on expiring the events of what came back.
            changed.generation += 1;
            changed.forgotten_before = changed.forgotten_before.min(changed.expired_before);
        }
        let balanced = books.balanced(tx, rollup, changed).await?;
        rollups::update(tx, name, stored, &balanced).await?;
        if findings.rows_different() > 0 || !findings.wrong_books.is_empty() {
            history::record(tx, name, ("rebuild", &findings.changes()), now_us).await?;
        }
        Ok(())
    }
}

/// What was counted and has expired since stays counted. A recount filters the stored rejects.
fn corrected(stored: Tally, recounted: Tally) -> Tally {
    let expired = stored.expired.min(recounted.expired);
    let filtered = stored.read() - stored.rejected - recounted.bucketed();
    Tally { counted: recounted.bucketed() - expired, filtered, expired, ..stored }
}
