//! The thread that tells a [`Worker`] what happens, and carries out its orders.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::health::{Reporter, Trouble};
use super::membership::Membership;
use super::{Mode, Service};
use crate::core::decode::SchemaId;
use crate::core::fold::Folder;
use crate::core::pipeline::{
    Fetched, Job, Order, ReadFailureKind, Reply, Schemas, Settings, SlotStatus, Worker,
};
use crate::core::problem::Problem;
use crate::core::progress::PartitionId;
use crate::error::{Error, Result};
use crate::services::clock::now;
use crate::services::kafka::Reader;
use crate::services::metrics;

const FAR_BEHIND: i64 = 50_000;
/// A registry that is up answers within this, and holding the partition would cost far more.
const WAIT_FOR_SCHEMA: Duration = Duration::from_millis(50);
/// How often it commits and sets its gauges, unless a reply gives it cause sooner.
const PUBLISH_EVERY: Duration = Duration::from_millis(100);

/// How writers reach a worker.
pub struct Mailbox {
    sender: Sender<(usize, Reply)>,
    pub thread: OnceLock<Thread>,
}

impl Mailbox {
    pub fn new() -> (Self, Receiver<(usize, Reply)>) {
        let (sender, replies) = channel();
        (Self { sender, thread: OnceLock::new() }, replies)
    }

    /// A worker that has ended needs no reply.
    pub fn send(&self, rollup: usize, reply: Reply) {
        let _ = self.sender.send((rollup, reply));
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}

/// What a worker is started with.
pub struct Wiring {
    pub service: Arc<Service>,
    pub number: usize,
    pub writers: Vec<UnboundedSender<(usize, Job)>>,
    pub replies: Receiver<(usize, Reply)>,
    /// If there are any, it takes those and joins no group.
    pub partitions: Option<Vec<PartitionId>>,
}

struct WorkerThread {
    wiring: Wiring,
    worker: Worker,
    membership: Option<Membership>,
    /// By track.
    readers: [Option<Reader>; 2],
    reading: Reporter,
    publish_at: Instant,
    /// What the process's gauges hold of it: bytes, partitions, and whether it is paused.
    published: [i64; 3],
    last_logged: Option<Problem>,
}

/// It sends its outcome once it has flushed, and closes `exits` once it has left the group.
pub fn spawn(wiring: Wiring, exits: UnboundedSender<Result<()>>) {
    let joining = wiring.service.health.reporter(Some(Trouble::Joining));
    let work = move || {
        let mut thread = WorkerThread::new(wiring);
        // Its partitions would stand still while the process looked healthy.
        let outcome = catch_unwind(AssertUnwindSafe(|| thread.run(joining)));
        let _ =
            exits.send(outcome.unwrap_or_else(|_| Err(Error::Failed("a worker panicked".into()))));
        // Leaving the group is worth waiting for; closing the readers is not.
        thread.membership = None;
        drop(exits);
    };
    std::thread::Builder::new().name("worker".into()).spawn(work).expect("a thread can be started");
}

impl WorkerThread {
    fn new(wiring: Wiring) -> Self {
        let service = &wiring.service;
        service.mailboxes[wiring.number].thread.get_or_init(std::thread::current);
        let (flush, workers) = (service.plan.flush, service.mailboxes.len());
        let settings = Settings {
            flush_interval: flush.interval,
            deadline: flush.deadline,
            max_bytes: flush.max_memory_bytes / workers,
            max_keys: flush.max_keys.map_or(usize::MAX, |keys| (keys / workers).max(1)),
            max_rejects_in_a_row: service.plan.rejects.max_in_a_row,
            far_behind: FAR_BEHIND,
            flushes_at_the_end: service.mode != Mode::Forever,
            started_us: service.identity.started_at,
        };
        let mut shapes = service.shapes.iter().cloned();
        let streams = service.plan.streams.iter().map(|stream| {
            let folders = stream.topics.iter().map(|topic| {
                let schemas = service.registry.as_ref().map(|it| it.for_topic(topic).schemas());
                (topic.clone(), Folder::new(stream.decoder(topic, schemas)))
            });
            (folders.collect(), shapes.by_ref().take(stream.rollups.len()).collect())
        });
        let (schemas, budget) = (Box::new(service.clone()), service.repeat_budget.clone());
        Self {
            worker: Worker::new(settings, streams.collect(), schemas, budget, Instant::now()),
            membership: None,
            readers: [None, None],
            reading: service.health.reporter(None),
            publish_at: Instant::now(),
            published: [0; 3],
            last_logged: None,
            wiring,
        }
    }

    fn run(&mut self, joining: Reporter) -> Result<()> {
        let service = self.wiring.service.clone();
        match self.wiring.partitions.take() {
            Some(partitions) => {
                partitions.into_iter().for_each(|id| self.worker.assign(id, Instant::now()));
                service.workers_assigned.fetch_add(1, Ordering::Relaxed);
            }
            None => {
                self.membership = Some(Membership::join(&service, self.wiring.number, joining)?)
            }
        }
        while !service.is_stopping.load(Ordering::Relaxed) {
            self.turn()?;
        }
        self.worker.stop(Instant::now());
        while self.worker.is_leaving() {
            self.turn()?;
        }
        Ok(())
    }

    fn turn(&mut self) -> Result<()> {
        let now = now();
        self.membership.iter_mut().try_for_each(|it| it.poll(&mut self.worker, now.instant))?;
        while let Ok((rollup, reply)) = self.wiring.replies.try_recv() {
            self.worker.take_reply(rollup, reply, now);
            self.publish_at = now.instant;
        }
        let marks = self.wiring.service.watermarks.borrow().clone();
        self.worker.step(&marks, now).into_iter().try_for_each(|order| self.carry_out(order))?;
        if now.instant >= self.publish_at {
            self.publish(now.instant)?;
        }
        if let (false, Some(wake_at)) = (self.read(), self.worker.wake_at()) {
            std::thread::park_timeout(wake_at.saturating_duration_since(now.instant));
        }
        Ok(())
    }

    /// Not reading is the pause: librdkafka stops fetching once its queue is full.
    fn read(&mut self) -> bool {
        let (service, now, mut has_read) = (&self.wiring.service, now(), false);
        for &track in self.worker.open_tracks() {
            let Some(reader) = &mut self.readers[track as usize] else { continue };
            has_read |= reader.read(|topic, number, fetched| {
                if let Fetched::Failed(failure) = &fetched {
                    tracing::warn!("{topic}/{number}: Kafka could not be read: {}", failure.cause);
                    if failure.kind == ReadFailureKind::Forbidden {
                        self.reading.failed(Trouble::TopicForbidden);
                    }
                }
                if let Some(id) = service.partition_id(topic, number) {
                    self.worker.take_fetched(track, &id, fetched, now);
                }
            });
        }
        has_read
    }

    fn carry_out(&mut self, order: Order) -> Result<()> {
        let Wiring { service, number, writers, .. } = &self.wiring;
        match order {
            Order::Read(track, id, offset) => {
                let reader = match &mut self.readers[track as usize] {
                    Some(reader) => reader,
                    none => {
                        none.insert(Reader::new(&service.plan.kafka, service.inspector.leaders())?)
                    }
                };
                reader.read_from(&id.topic, id.number, offset)?;
            }
            Order::StopReading(track, id) => {
                let mut reader = self.readers[track as usize].iter_mut();
                reader.try_for_each(|reader| reader.stop(&id.topic, id.number))?;
            }
            Order::ReplaceReaders => self.readers = [None, None],
            // A writer that has ended takes the process with it.
            Order::Send(rollup, job) => _ = writers[rollup].send((*number, job)),
            Order::Report(rollup, partition, status) => self.report(rollup, partition, status),
            Order::Release(stored) => {
                self.membership.iter_mut().for_each(|it| it.release(stored.clone(), Instant::now()))
            }
        }
        Ok(())
    }

    fn report(&mut self, rollup: usize, partition: PartitionId, status: Option<SlotStatus>) {
        let Service { board, shapes, progressed, .. } = &*self.wiring.service;
        let Some(status) = status else {
            board.remove(&(rollup, partition));
            return self.last_logged = None;
        };
        let (name, stopped) = (shapes[rollup].name(), status.stopped.clone());
        let before = board.insert((rollup, partition.clone()), status).and_then(|was| was.stopped);
        match stopped {
            // A cause that many partitions share is logged once.
            same if same == before || same.is_some() && same == self.last_logged => {}
            Some(cause) => tracing::error!(
                rollup = name,
                %partition,
                "stopped: {}",
                self.last_logged.insert(cause)
            ),
            None => {
                self.last_logged = None;
                tracing::info!(rollup = name, %partition, "going on");
            }
        }
        progressed.notify_one();
    }

    fn publish(&mut self, now: Instant) -> Result<()> {
        self.publish_at = now + PUBLISH_EVERY;
        let is_paused = self.worker.open_tracks().is_empty();
        metrics::PAUSES.inc_by(u64::from(is_paused && self.published[2] == 0));
        let values =
            [self.worker.bytes_in_memory(), self.worker.partition_count(), is_paused.into()];
        let gauges = [
            &metrics::MEMORY.with_label_values(&["totals"]),
            &*metrics::ASSIGNED,
            &*metrics::PAUSED,
        ];
        for ((gauge, value), published) in gauges.into_iter().zip(values).zip(&mut self.published) {
            gauge.add(value as i64 - std::mem::replace(published, value as i64));
        }
        metrics::MEMORY
            .with_label_values(&["repeats"])
            .set(self.wiring.service.repeat_budget.used_bytes() as i64);
        let Some(membership) = &mut self.membership else { return Ok(()) };
        membership.commit(self.worker.stored_offsets(), now);
        membership.report()
    }
}

impl Schemas for Arc<Service> {
    fn fetch(&self, topic: &str, id: SchemaId, timestamp_ms: Option<i64>) -> bool {
        let Some(registry) = self.registry.as_ref().map(|it| it.for_topic(topic)) else {
            return false;
        };
        let (sender, answered) = channel();
        self.runtime.spawn(async move {
            registry.resolve(id, timestamp_ms).await;
            let _ = sender.send(());
        });
        answered.recv_timeout(WAIT_FOR_SCHEMA).is_ok()
    }

    fn is_awaited(&self, topic: &str, id: SchemaId) -> bool {
        self.registry.iter().any(|it| it.for_topic(topic).schemas().is_awaited(id))
    }
}
