//! A process: the product's workers and writers, with readers, mailboxes and a database that do
//! what the seed says. Nothing keeps processes from owning the same partitions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tallyfold::commands::run::{classify, load};
use tallyfold::core::budget::Budget;
use tallyfold::core::decode::SchemaId;
use tallyfold::core::pipeline::*;
use tallyfold::core::progress::{LogId, PartitionId, Topic as Described};
use tallyfold::services::store::Store;

use crate::log::{PARTITIONS, Topic, log_id, partition_id, position, positions};
use crate::versions::Version;

/// What a process runs in.
pub struct Scene<'a> {
    pub random: &'a mut Rng,
    pub topic: &'a Topic,
    pub store: &'a Store,
    pub now: Now,
    /// Nothing fails or dawdles.
    pub is_calm: bool,
    /// The rollup whose table somebody has locked.
    pub locked: Option<usize>,
}

pub struct Process {
    pub version: &'static Version,
    /// Its repeat memory may not be enough.
    pub is_starved: bool,
    max_bytes: usize,
    pub workers: Vec<Thread>,
    pub writers: Vec<Task>,
    /// By rollup and partition.
    pub board: BTreeMap<(usize, usize), SlotStatus>,
}

pub struct Thread {
    pub worker: Worker,
    pub owned: Vec<PartitionId>,
    /// Where each reader stands in each partition, and whether it has said that it ends there.
    readers: BTreeMap<(Track, PartitionId), (i64, bool)>,
    mailbox: VecDeque<(usize, Reply)>,
    was_told_of_a_block: bool,
}

pub struct Task {
    pub writer: Writer,
    /// The topics that Kafka has named since the last flush ended.
    confirmed: BTreeSet<Arc<str>>,
}

struct NoRegistry;

impl Schemas for NoRegistry {
    fn fetch(&self, _: &str, _: SchemaId, _: Option<i64>) -> bool {
        unreachable!("the events are plain JSON")
    }

    fn is_awaited(&self, _: &str, _: SchemaId) -> bool {
        false
    }
}

impl Process {
    pub fn new(version: &'static Version, may_starve: bool, random: &mut Rng, now: Now) -> Self {
        let (count, is_starved) = (random.usize(1..=2), may_starve && random.u8(..5) == 0);
        let settings = Settings {
            flush_interval: Duration::from_secs(1),
            deadline: Duration::from_secs(3),
            max_bytes: 1 << random.u8(11..17),
            max_keys: usize::MAX,
            max_rejects_in_a_row: 1000,
            far_behind: random.i64(10..200),
            flushes_at_the_end: random.bool(),
            started_us: 0,
        };
        let budget =
            Budget::new(if is_starved { 20_000 } else { usize::MAX }, version.shapes.len());
        let thread = |_| {
            let streams = vec![(version.folders(), version.shapes.clone())];
            let worker =
                Worker::new(settings, streams, Box::new(NoRegistry), budget.clone(), now.instant);
            let (owned, readers, mailbox) = Default::default();
            Thread { worker, owned, readers, mailbox, was_told_of_a_block: false }
        };
        let task = |shape| Task { writer: Writer::new(shape, count), confirmed: BTreeSet::new() };
        let mut process = Self {
            version,
            is_starved,
            max_bytes: settings.max_bytes,
            workers: (0..count).map(thread).collect(),
            writers: version.shapes.iter().cloned().map(task).collect(),
            board: BTreeMap::new(),
        };
        process.take_unowned(random, now);
        process
    }

    pub fn take_unowned(&mut self, random: &mut Rng, now: Now) {
        for id in (0..PARTITIONS.len()).map(partition_id) {
            let is_owned = self.workers.iter().any(|thread| thread.owned.contains(&id));
            let thread = random.choice(&mut self.workers).unwrap();
            if !is_owned && !thread.worker.is_leaving() {
                thread.owned.push(id.clone());
                thread.worker.assign(id, now.instant);
            }
        }
    }

    pub fn revoke_one(&mut self, random: &mut Rng, now: Now) {
        let thread = random.choice(&mut self.workers).unwrap();
        thread.worker.revoke(&Vec::from_iter(random.choice(thread.owned.clone())), now.instant);
    }

    /// Gives each worker and writer some turns, and tells whether any had something to do.
    pub async fn run(&mut self, scene: &mut Scene<'_>) -> bool {
        let mut was_busy = false;
        for worker in 0..self.workers.len() {
            was_busy |= self.turn_worker(worker, scene);
        }
        for rollup in 0..self.writers.len() {
            for _ in 0..if scene.is_calm { 4 } else { scene.random.u8(..6) } {
                was_busy |= self.turn_writer(rollup, scene).await && scene.locked != Some(rollup);
            }
        }
        was_busy
    }

    fn turn_worker(&mut self, number: usize, scene: &mut Scene<'_>) -> bool {
        let thread = &mut self.workers[number];
        let mut was_busy = !thread.mailbox.is_empty() || thread.worker.wake_at().is_none();
        while (scene.is_calm || scene.random.u8(..8) > 0)
            && let Some((rollup, reply)) = thread.mailbox.pop_front()
        {
            thread.was_told_of_a_block |= matches!(reply, Reply::Blocked(_));
            thread.worker.take_reply(rollup, reply, scene.now);
        }
        for order in thread.worker.step(&Watermarks::default(), scene.now) {
            match order {
                Order::Read(track, id, offset) => {
                    _ = thread.readers.insert((track, id), (offset, false))
                }
                Order::StopReading(track, id) => _ = thread.readers.remove(&(track, id)),
                Order::ReplaceReaders => thread.readers.clear(),
                Order::Send(rollup, job) => self.writers[rollup].writer.take_job(number, job),
                Order::Report(rollup, id, Some(status)) => {
                    _ = self.board.insert((rollup, position(&id.topic, id.number)), status)
                }
                Order::Report(_, at, None) => thread.owned.retain(|id| *id != at),
                Order::Release(_) => {}
            }
        }
        let is_over_budget = thread.worker.bytes_in_memory() >= self.max_bytes;
        assert!(
            !is_over_budget || thread.was_told_of_a_block || thread.worker.open_tracks().is_empty()
        );
        for (track, id) in Vec::from_iter(thread.readers.keys().cloned()) {
            was_busy |=
                thread.worker.open_tracks().contains(&track) && thread.read(track, id, scene);
        }
        was_busy
    }

    pub async fn turn_writer(&mut self, rollup: usize, scene: &mut Scene<'_>) -> bool {
        let (Task { writer, confirmed }, shape) =
            (&mut self.writers[rollup], &self.version.shapes[rollup]);
        let Some(request) = writer.request() else { return false };
        let (store, now_us) = (scene.store, scene.now.unix_us);
        let failures = [
            Failure::Outage,
            Failure::Slow,
            Failure::Slow,
            Failure::Locked,
            Failure::Broken("broken".into()),
        ];
        let failure =
            scene.random.choice(failures).filter(|_| !scene.is_calm && scene.random.u8(..6) == 0);
        let answer = match (request, failure) {
            (Request::Load(_), Some(failure)) => Answer::Loaded(Err(failure)),
            (Request::Load(claims), None) => {
                Answer::Loaded(match load(store, scene.topic, shape, claims, (0, now_us)).await {
                    Ok(loaded) => Ok(loaded),
                    Err(error) => Err(classify(error, store).await),
                })
            }
            (Request::Describe { .. }, Some(Failure::Outage | Failure::Slow)) => {
                Answer::Described(Err(Failure::Outage))
            }
            (Request::Describe { topic, .. }, failure) => {
                let partitions = positions(&topic).count() as i32;
                let log = if failure.is_none() {
                    confirmed.insert(topic);
                    log_id()
                } else {
                    LogId { topic: "another".into(), ..log_id() }
                };
                Answer::Described(Ok((Described { log, partitions }, false)))
            }
            (Request::Flush { batches, topics, is_blocked }, failure) => {
                assert!(
                    batches
                        .iter()
                        .all(|it| it.to == it.from || confirmed.contains(&it.partition.topic)),
                    "it is unconfirmed"
                );
                let loses_reply =
                    matches!(failure, Some(Failure::Outage | Failure::Slow)) && scene.random.bool();
                Answer::Flushed(match failure {
                    _ if scene.locked == Some(rollup) => Err(Failure::Locked),
                    Some(failure) if !loses_reply => Err(failure),
                    _ => match (
                        store.flush(shape, batches, topics, is_blocked, now_us).await,
                        failure,
                    ) {
                        (_, Some(failure)) => Err(failure),
                        (Ok(flushed), None) => Ok(flushed),
                        (Err(error), None) => Err(classify(error.into(), store).await),
                    },
                })
            }
            (Request::NoteStop { .. } | Request::Prune | Request::Pause(_), _) => Answer::Done,
        };
        writer.answer(answer);
        for (worker, reply) in writer.take_replies() {
            if matches!(reply, Reply::Flushed(_)) {
                confirmed.clear();
            }
            self.workers[worker].mailbox.push_back((rollup, reply));
        }
        true
    }

    pub fn has_stored_all(&self, rollup: usize, topic: &Topic) -> bool {
        (0..PARTITIONS.len()).all(|at| {
            let status = self.board.get(&(rollup, at));
            status
                .is_some_and(|it| it.is_verified && it.stored_offset == Some(topic.bounds(at).end))
        })
    }
}

impl Thread {
    fn read(&mut self, track: Track, id: PartitionId, scene: &mut Scene<'_>) -> bool {
        let (next, has_ended) = self.readers[&(track, id.clone())];
        let at = position(&id.topic, id.number);
        let (records, end) = (scene.topic.from(at, next), scene.topic.bounds(at).end);
        let records = &records[..records.len().min(scene.random.usize(1..120))];
        let (fetched, then) = match records.last() {
            _ if !scene.is_calm && scene.random.u8(..60) == 0 => {
                let kinds =
                    [ReadFailureKind::Other, ReadFailureKind::OutOfRange, ReadFailureKind::Corrupt];
                let kind = scene.random.choice(kinds).unwrap();
                (Fetched::Failed(ReadFailure { kind, cause: "by chance".into() }), None)
            }
            Some(last) => (Fetched::Records(records), Some((last.offset + 1, false))),
            None if has_ended && next == end => return false,
            None => (Fetched::End(end), Some((end, true))),
        };
        self.readers.remove(&(track, id.clone()));
        self.readers.extend(then.map(|then| ((track, id.clone()), then)));
        self.worker.take_fetched(track, &id, fetched, scene.now);
        true
    }
}
