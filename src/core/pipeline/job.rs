//! What workers and writers say to each other. A worker has at most one flush out for each
//! rollup, and one load for each of its topics.

use crate::core::fold::Batch;
use crate::core::problem::Problem;
use crate::core::progress::{Bounds, Checkpoint, LogId, PartitionId};
use crate::core::rollup::RepeatMemory;

/// Names one request of one slot. A reply to an earlier request or assignment finds no taker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub partition: PartitionId,
    pub serial: u64,
}

/// A slot that asks where it stands. Its repeat memory goes along, to be brought up to date.
pub struct Claim {
    pub ticket: Ticket,
    pub repeats: Option<RepeatMemory>,
}

pub enum Job {
    /// Of one topic, in the order of their partitions.
    Load(Vec<Claim>),
    /// Each with the log that it was read from.
    Flush(Vec<(Ticket, LogId, Batch)>),
}

#[derive(Clone)]
pub enum Loaded {
    /// The bounds must be newer than the checkpoint: else another owner's progress could look like
    /// a truncation.
    At {
        checkpoint: Box<Checkpoint>,
        log: LogId,
        bounds: Bounds,
    },
    /// A service is down; ask again.
    NotYet,
    /// Somebody holds a lock that a table change needs; ask again, but leave the table alone first.
    Locked,
    Failed(Problem),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Stored {
        expired_before: Option<i64>,
    },
    /// It did not follow what is stored, or it was a trial that passed.
    Lost,
    /// It kept failing in a way that a smaller one may not.
    TooLarge,
    /// The database refused it, alone, for some value or size.
    Unstorable(Problem),
    Failed(Problem),
}

pub enum Reply {
    Loaded(Vec<(Claim, Loaded)>),
    Flushed(Vec<(Ticket, Outcome)>),
    /// Whether the rollup's flushes are held up while the database is well.
    Blocked(bool),
}
