//! Where a rollup goes on.

use std::sync::Arc;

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
    /// The rollup needs [`Store::begin_topics`] first, for these.
    NotBegun(Vec<Arc<str>>),
    /// It needs [`Store::add_partitions`] first.
    PartitionsAdded,
}

impl Store {
    /// It also brings the claims' repeat memories up to the checkpoints.
    pub async fn checkpoints(&self, shape: &Shape, claims: &mut [Claim]) -> Result<Checkpoints> {
        let mut tx = self.begin(Access::Snapshot).await?;
        let books = Books::read(&mut tx, shape).await?;
        let is_new = |topic: &&Arc<str>| books.registration.topic(topic).is_none();
        let checkpoint = |claim: &Claim| {
            Some(books.registration.checkpoint(books.row(&claim.ticket.partition)?.clone()))
        };
        let found = match claims.iter().map(checkpoint).collect::<Option<Vec<_>>>() {
            None if claims.iter().any(|claim| is_new(&&claim.ticket.partition.topic)) => {
                Checkpoints::NotBegun(shape.rollup.topics.iter().filter(is_new).cloned().collect())
            }
            None => Checkpoints::PartitionsAdded,
            Some(checkpoints) => {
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
