//! The service's decisions. A [`Worker`] and a [`Writer`] are told what happened and say what to
//! do next. They hold no client, clock or thread: `commands::run` gives them real ones, and the
//! simulation its own.

mod bisection;
mod culprit;
mod feed;
mod fetched;
mod job;
mod pacer;
mod partition;
mod slot;
mod watermarks;
mod worker;
mod writer;

use std::time::{Duration, Instant};

pub use feed::Schemas;
pub use fetched::{Fetched, ReadFailure, ReadFailureKind};
pub use job::{Claim, Job, Loaded, Reply};
pub use partition::Track;
pub use slot::SlotStatus;
pub use watermarks::{PartitionMarks, TopicMarks, Watermarks};
pub use worker::{Order, Worker};
pub use writer::{Answer, Failure, Flushed, Request, TopicFacts, Topics, Writer};

/// One moment, on a clock that never goes back and on the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub unix_us: i64,
}

/// What one worker goes by.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub flush_interval: Duration,
    /// How long the last flush may take.
    pub deadline: Duration,
    /// Its share of the limits on what is not yet stored.
    pub max_bytes: usize,
    pub max_keys: usize,
    pub max_rejects_in_a_row: u64,
    /// A rollup that is this many offsets behind the foremost one is fed by the second reader.
    pub far_behind: i64,
    /// For a run that is meant to end, which so need not wait for its last tick.
    pub flushes_at_the_end: bool,
    pub started_us: i64,
}
