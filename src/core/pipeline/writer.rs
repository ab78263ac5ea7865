//! A rollup's writer: it loads and flushes for all workers, one request at a time. Each rollup has
//! its own, so that one whose table is locked or broken holds up no other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::job::{Claim, Job, Loaded, Outcome, Reply, Ticket};
use crate::core::backoff::Backoff;
use crate::core::fold::Batch;
use crate::core::problem::Problem;
use crate::core::progress::{LogId, PartitionId, Tally, Topic};
use crate::core::rollup::Shape;

/// How often a flush is tried that is too slow for a database that is well.
const ATTEMPTS: u32 = 3;

/// Each names the [`Answer`] that it takes.
pub enum Request<'a> {
    /// `Loaded`, once their repeat memories are up to date.
    Load(&'a mut [Claim]),
    /// `Described`. Kafka is asked after the reading and before the writing, so that no event of a
    /// re-created topic is counted under the old one's offsets.
    Describe {
        topic: Arc<str>,
        with_compaction: bool,
    },
    /// `Flushed`. A flush that `is_blocked` may wait long for locks, and must hold up no other.
    Flush {
        batches: &'a [Batch],
        topics: &'a Topics,
        is_blocked: bool,
    },
    /// `Done`, like the rest.
    NoteStop {
        partitions: &'a [PartitionId],
        cause: &'a Problem,
    },
    Prune,
    Pause(Duration),
}

pub enum Answer {
    Loaded(Result<Vec<Loaded>, Failure>),
    /// The topic, and whether it is compacted. Only an outage is asked about again.
    Described(Result<(Topic, bool), Failure>),
    Flushed(Result<Flushed, Failure>),
    Done,
}

/// Why a request failed, by what to do about it.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Wait, and ask the same again. A flush may have been stored.
    Outage,
    /// Likewise, though the database is well; but less might do.
    Slow,
    /// Wait for the lock.
    Locked,
    /// Find the event at fault, and reject it.
    Unstorable(Problem),
    /// Stop, and say why.
    Broken(Problem),
}

pub type Topics = BTreeMap<Arc<str>, TopicFacts>;

/// What Kafka said of a topic after the batches were read.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicFacts {
    pub partitions: i32,
    /// Holes among the offsets may be events that compaction took.
    pub is_compacted: bool,
}

#[derive(Debug, Default)]
pub struct Flushed {
    /// For each batch, whether this transaction stored it. The owner of one that it did not must
    /// drop all that followed it, and start over from what is stored.
    pub stored: Vec<bool>,
    pub tally: Tally,
    pub rows: u64,
    pub expired_before: Option<i64>,
}

pub struct Writer {
    shape: Arc<Shape>,
    workers: usize,
    /// Each with its worker.
    loads: VecDeque<(usize, Vec<Claim>)>,
    waiting: Flush,
    /// The last is asked for first.
    tasks: Vec<Task>,
    flush: Flush,
    is_blocked: bool,
    replies: Vec<(usize, Reply)>,
}

enum Task {
    Load(usize, Vec<Claim>),
    Describe {
        topic: Arc<str>,
        was_away: bool,
        backoff: Backoff,
    },
    /// Some of the flush's batches.
    Store {
        batches: Range<usize>,
        slow_attempts: u32,
        backoff: Backoff,
    },
    NoteStop(Vec<PartitionId>, Problem),
    Prune,
    Pause(Duration),
}

/// All workers' batches of one rollup, which are stored together.
#[derive(Default)]
struct Flush {
    batches: Vec<Batch>,
    /// For each batch: its worker and ticket, and the log that it was read from.
    senders: Vec<(usize, Ticket, LogId)>,
    topics: Topics,
    /// Those that are decided, each with its worker.
    outcomes: Vec<(usize, Ticket, Outcome)>,
}

impl Writer {
    pub fn new(shape: Arc<Shape>, workers: usize) -> Self {
        let (loads, waiting, tasks, flush, replies) = Default::default();
        Self { shape, workers, loads, waiting, tasks, flush, is_blocked: false, replies }
    }

    pub fn take_job(&mut self, worker: usize, job: Job) {
        match job {
            Job::Load(claims) => self.loads.push_back((worker, claims)),
            Job::Flush(batches) => batches.into_iter().for_each(|(ticket, log, batch)| {
                self.waiting.senders.push((worker, ticket, log));
                self.waiting.batches.push(batch);
            }),
        }
    }

    /// Each with its worker.
    pub fn take_replies(&mut self) -> Vec<(usize, Reply)> {
        take(&mut self.replies)
    }

    /// What to do next, if anything. It stays the same until it is answered.
    pub fn request(&mut self) -> Option<Request<'_>> {
        if self.tasks.is_empty() {
            // The flush goes first, or a load would give an offset that is about to move.
            self.tasks.extend(
                self.loads.drain(..).rev().map(|(worker, claims)| Task::Load(worker, claims)),
            );
            self.flush = take(&mut self.waiting);
            let moving = self.flush.batches.iter().filter(|batch| batch.to > batch.from);
            let topics = BTreeSet::from_iter(moving.map(|batch| batch.partition.topic.clone()));
            let describe =
                |topic| Task::Describe { topic, was_away: false, backoff: Backoff::OUTAGE };
            self.tasks.extend(topics.into_iter().map(describe));
            self.store_once_described();
        }
        Some(match self.tasks.last_mut()? {
            Task::Load(_, claims) => Request::Load(claims),
            Task::Describe { topic, .. } => {
                let has_holes = (self.flush.batches.iter())
                    .any(|batch| batch.partition.topic == *topic && batch.has_holes());
                Request::Describe {
                    topic: topic.clone(),
                    with_compaction: has_holes && self.shape.rollup.needs_every_event(),
                }
            }
            Task::Store { batches, .. } => Request::Flush {
                batches: &self.flush.batches[batches.clone()],
                topics: &self.flush.topics,
                is_blocked: self.is_blocked,
            },
            Task::NoteStop(partitions, cause) => Request::NoteStop { partitions, cause },
            Task::Prune => Request::Prune,
            Task::Pause(pause) => Request::Pause(*pause),
        })
    }

    pub fn answer(&mut self, answer: Answer) {
        match (self.tasks.pop().expect("a request is out"), answer) {
            (Task::Load(worker, claims), Answer::Loaded(loaded)) => {
                self.loaded(worker, claims, loaded)
            }
            (
                Task::Describe { topic, mut backoff, .. },
                Answer::Described(Err(Failure::Outage)),
            ) => {
                let pause = Task::Pause(backoff.next_pause());
                self.tasks.extend([Task::Describe { topic, was_away: true, backoff }, pause]);
            }
            (Task::Describe { topic, was_away, .. }, Answer::Described(described)) => {
                // Without an id, only reading the anchor again shows what became of the topic.
                self.described(
                    topic,
                    described.ok().filter(|(it, _)| !was_away || !it.log.topic.is_empty()),
                );
            }
            (Task::Store { batches, slow_attempts, backoff }, Answer::Flushed(flushed)) => {
                self.flushed(batches, flushed, slow_attempts, backoff);
            }
            (Task::NoteStop(..) | Task::Prune | Task::Pause(_), Answer::Done) => {}
            _ => unreachable!("an answer fits its request"),
        }
        self.reply_if_decided();
    }

    fn loaded(&mut self, worker: usize, claims: Vec<Claim>, loaded: Result<Vec<Loaded>, Failure>) {
        let loaded = loaded.unwrap_or_else(|failure| {
            let for_all = match failure {
                Failure::Outage | Failure::Slow => Loaded::NotYet,
                Failure::Locked => Loaded::Locked,
                Failure::Unstorable(cause) | Failure::Broken(cause) => Loaded::Failed(
                    self.stop(claims.iter().map(|it| it.ticket.partition.clone()).collect(), cause),
                ),
            };
            vec![for_all; claims.len()]
        });
        self.replies.push((worker, Reply::Loaded(claims.into_iter().zip(loaded).collect())));
    }

    /// What is not confirmed is not stored.
    fn described(&mut self, name: Arc<str>, described: Option<(Topic, bool)>) {
        let (batches, senders) = (take(&mut self.flush.batches), take(&mut self.flush.senders));
        for (batch, (worker, ticket, log)) in batches.into_iter().zip(senders) {
            if batch.to == batch.from
                || batch.partition.topic != name
                || described.iter().any(|(it, _)| log.mismatch(&it.log).is_none())
            {
                self.flush.senders.push((worker, ticket, log));
                self.flush.batches.push(batch);
            } else {
                self.flush.outcomes.push((worker, ticket, Outcome::Lost));
            }
        }
        if let Some((topic, is_compacted)) = described {
            self.flush
                .topics
                .insert(name, TopicFacts { partitions: topic.partitions, is_compacted });
        }
        self.store_once_described();
    }

    fn store_once_described(&mut self) {
        if !matches!(self.tasks.last(), Some(Task::Describe { .. })) {
            self.store(0..self.flush.batches.len());
        }
    }

    fn store_in_halves(&mut self, batches: Range<usize>) {
        let middle = batches.start.midpoint(batches.end);
        self.store(middle..batches.end);
        self.store(batches.start..middle);
    }

    fn store(&mut self, batches: Range<usize>) {
        if batches.len() > 1 && self.flush.batches[batches.clone()].iter().any(|it| it.is_trial) {
            return self.store_in_halves(batches);
        }
        let task =
            Task::Store { batches: batches.clone(), slow_attempts: 0, backoff: Backoff::OUTAGE };
        self.tasks.extend((!batches.is_empty()).then_some(task));
    }

    /// The identical batches are tried until the database decides.
    fn flushed(
        &mut self,
        batches: Range<usize>,
        flushed: Result<Flushed, Failure>,
        mut slow_attempts: u32,
        mut backoff: Backoff,
    ) {
        let is_blocked = matches!(flushed, Err(Failure::Slow | Failure::Locked));
        slow_attempts += u32::from(matches!(flushed, Err(Failure::Slow)));
        let goes_on = slow_attempts < ATTEMPTS;
        if replace(&mut self.is_blocked, is_blocked && goes_on) != self.is_blocked {
            self.replies
                .extend((0..self.workers).map(|worker| (worker, Reply::Blocked(self.is_blocked))));
        }
        let for_all = match flushed {
            Ok(Flushed { stored, expired_before, .. }) => {
                let outcome =
                    |won| if won { Outcome::Stored { expired_before } } else { Outcome::Lost };
                return self.decide(batches, stored.into_iter().map(outcome));
            }
            Err(Failure::Outage | Failure::Slow | Failure::Locked) if goes_on => {
                let pause = Task::Pause(backoff.next_pause());
                return self.tasks.extend([Task::Store { batches, slow_attempts, backoff }, pause]);
            }
            Err(Failure::Outage | Failure::Slow | Failure::Locked) => {
                tracing::warn!(
                    rollup = self.shape.name(),
                    "a flush keeps failing, and is read again in smaller ones"
                );
                Outcome::TooLarge
            }
            Err(Failure::Unstorable(_)) if batches.len() > 1 => {
                return self.store_in_halves(batches);
            }
            Err(Failure::Unstorable(cause)) => Outcome::Unstorable(cause),
            Err(Failure::Broken(cause)) => {
                let partitions =
                    self.flush.batches[batches.clone()].iter().map(|it| it.partition.clone());
                Outcome::Failed(self.stop(partitions.collect(), cause))
            }
        };
        self.decide(batches, std::iter::repeat(for_all));
    }

    fn decide(&mut self, batches: Range<usize>, outcomes: impl Iterator<Item = Outcome>) {
        let decided = self.flush.senders[batches].iter().zip(outcomes);
        self.flush.outcomes.extend(
            decided.map(|((worker, ticket, _), outcome)| (*worker, ticket.clone(), outcome)),
        );
    }

    fn stop(&mut self, partitions: Vec<PartitionId>, cause: Problem) -> Problem {
        let cause = cause.context(format!("{} can't be stored", self.shape.name()));
        self.tasks.push(Task::NoteStop(partitions, cause.clone()));
        cause
    }

    fn reply_if_decided(&mut self) {
        if self.tasks.iter().any(|task| !matches!(task, Task::Load(..) | Task::Prune)) {
            return;
        }
        // The batches' memory is free before the workers hear that it is.
        let mut outcomes = take(&mut self.flush).outcomes;
        let is_first = |(_, ticket, outcome): &(_, Ticket, _)| {
            ticket.partition.number == 0 && matches!(outcome, Outcome::Stored { .. })
        };
        self.tasks.extend(outcomes.iter().any(is_first).then_some(Task::Prune));
        while let Some(&(worker, ..)) = outcomes.first() {
            let its = outcomes.extract_if(.., |(sender, ..)| *sender == worker);
            self.replies.push((
                worker,
                Reply::Flushed(its.map(|(_, ticket, outcome)| (ticket, outcome)).collect()),
            ));
        }
    }
}
