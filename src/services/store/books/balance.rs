//! A rollup's books read together, and checked against each other. Missing or contradictory books
//! are damage, never emptiness.

use super::rollups::{self, Registration};
use super::{buckets, has_books, progress};
use crate::core::problem::Problem;
use crate::core::progress::{PartitionId, Progress, Tally};
use crate::core::rollup::{Rollup, Shape};
use crate::services::store::sql::Transaction;
use crate::services::store::{Error, Result};

#[derive(Clone)]
pub struct Books {
    pub registration: Registration,
    /// One for each partition, by the topic's number and its own.
    pub progress: Vec<Progress>,
    /// Events that were counted, and that no bucket accounts for. While there are any, a bucket's
    /// checksum may be that of only a part of its events.
    pub unlisted_events: i64,
}

impl Books {
    /// The transaction must be a snapshot.
    pub(in crate::services::store) async fn read(
        tx: &mut Transaction,
        shape: &Shape,
    ) -> Result<Self> {
        let stored = rollups::find(tx, shape.name()).await?;
        Self::of(tx, shape.name(), Registration::matching(stored, shape)?).await
    }

    /// Keeps every flush out, so that they can be changed.
    pub(in crate::services::store) async fn lock(
        tx: &mut Transaction,
        shape: &Shape,
    ) -> Result<Self> {
        let stored =
            if has_books(tx).await? { rollups::lock(tx, shape.name()).await? } else { None };
        Self::of(tx, shape.name(), rollups::writable(stored, shape)?).await
    }

    pub(in crate::services::store) async fn of(
        tx: &mut Transaction,
        name: &str,
        registration: Registration,
    ) -> Result<Self> {
        let progress = progress::read(tx, name, None).await?;
        if !registration.lists(&progress) {
            let (found, expected) = (progress.len(), registration.partitions());
            let damage =
                format!("tallyfold_progress has {found} rows for its {expected} partitions");
            return Err(Error::damaged(name, &damage));
        }
        let mut books = Self { registration, progress, unlisted_events: 0 };
        if let Some(forgotten) = books.registration.events_forgotten {
            books.unlisted_events = books.events_outside_buckets(tx, name).await? - forgotten;
        }
        if books.unlisted_events < 0 {
            let damage = format!(
                "tallyfold_progress is {} events behind tallyfold_buckets, as after restoring only \
                 some tables",
                -books.unlisted_events
            );
            return Err(Error::damaged(name, &damage));
        }
        Ok(books)
    }

    pub fn row(&self, partition: &PartitionId) -> Option<&Progress> {
        Some(&self.progress[self.position(partition)?])
    }

    pub fn position(&self, partition: &PartitionId) -> Option<usize> {
        let key = self.registration.key_of(partition)?;
        self.progress.binary_search_by_key(&key, Progress::key).ok()
    }

    pub fn tally(&self) -> Tally {
        self.progress.iter().map(|row| row.tally).sum()
    }

    /// What [`Registration::events_forgotten`] must be for the books to agree as they stand.
    pub(in crate::services::store) async fn events_outside_buckets(
        &self,
        tx: &mut Transaction,
        name: &str,
    ) -> Result<i64> {
        Ok(self.tally().bucketed() - buckets::events_before(tx, name, None).await?)
    }

    /// `changed`, made to agree with the buckets as they stand. The caller holds the lock, and has
    /// seen to it that every live bucket's books are right or carried.
    pub(in crate::services::store) async fn balanced(
        &self,
        tx: &mut Transaction,
        rollup: &Rollup,
        mut changed: Registration,
    ) -> Result<Registration> {
        if self.unlisted_events > 0 {
            changed.forgotten_before = changed.first_live(rollup);
        }
        changed.events_forgotten = Some(self.events_outside_buckets(tx, &rollup.name).await?);
        Ok(changed)
    }

    /// Why no recount can trust the buckets, if so.
    pub fn imbalance(&self, name: &str) -> Option<Problem> {
        (self.unlisted_events > 0).then(|| {
            Problem::new(format!(
                "the books of {name} are damaged: tallyfold_buckets lacks {} counted events",
                self.unlisted_events
            ))
            .help(format!(
                "`tallyfold rebuild {name}` mends that if Kafka still holds every event; else \
                 `tallyfold accept-edits {name}` keeps the table as it is"
            ))
        })
    }
}

impl Registration {
    /// Whether these are all of the rollup's progress rows.
    pub fn lists(&self, progress: &[Progress]) -> bool {
        let listed = (0..).zip(&self.topics).flat_map(|(topic, (name, partitions))| {
            (0..*partitions).map(move |number| ((topic, number), name))
        });
        progress.iter().map(|row| (row.key(), &row.partition.topic)).eq(listed)
    }
}
