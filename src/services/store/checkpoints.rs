//! Where a rollup goes on.

use super::books::{Books, repeats};
use super::sql::Access;
use super::{Result, Store};
use crate::core::pipeline::Claim;
use crate::core::progress::Checkpoint;
use crate::core::rollup::Shape;

/// What the books have for some partitions.
pub enum Checkpoints {
    /// One for each, from one snapshot.
    Found(Vec<Checkpoint>),
    /// The rollup needs [`Store::begin_partitions`] first.
    NotBegun,
    /// It needs [`Store::add_partitions`] first.
    PartitionsAdded,
}

impl Store {
    /// It also brings the claims' repeat memories up to the checkpoints.
    pub async fn checkpoints(&self, shape: &Shape, claims: &mut [Claim]) -> Result<Checkpoints> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let Books { registration, progress, .. } = Books::read(&mut tx, shape).await?;
        let row_of = |claim: &Claim| progress.get(claim.ticket.partition as usize).cloned();
        let found = match claims.iter().map(row_of).collect::<Option<Vec<_>>>() {
            _ if progress.is_empty() => Checkpoints::NotBegun,
            None => Checkpoints::PartitionsAdded,
            Some(rows) => {
                let checkpoints =
                    Vec::from_iter(rows.into_iter().map(|it| registration.checkpoint(it)));
                for (claim, checkpoint) in claims.iter_mut().zip(&checkpoints) {
                    if let Some(memory) = &mut claim.repeats {
                        repeats::load(&mut tx, shape.name(), checkpoint, memory).await?;
                    }
                }
                Checkpoints::Found(checkpoints)
            }
        };
        tx.commit().await.map(|()| found)
    }
}
