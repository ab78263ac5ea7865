//! A worker: one thread that owns some partitions outright. It never waits on the database.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::thread::Thread;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::feed::Feed;
use super::health::Trouble;
use super::job::{Job, Reply, ReplyTo, Ticket};
use super::partition::{BEHIND, Cursor, LIVE, Move, Partition, Seat};
use super::slot::Slot;
use super::{Mode, Shared};
use crate::error::{Error, Result};
use crate::kafka::{Member, Reader, Rebalance, Run};
use crate::metrics;
use crate::progress::LogId;
use flushing::{Flushes, Pressure};
use reports::Reports;

mod flushing;
mod loading;
mod reports;

/// The group waits while revoked partitions are flushed, so that may take only this long.
const REVOKE_DEADLINE: Duration = Duration::from_secs(5);
/// How often loads, held partitions and deadlines are looked after.
const CHORES_EVERY: Duration = Duration::from_millis(100);
/// Offsets are committed again this often, in case a commit failed or a tool has reset them.
const RECOMMIT_EVERY: Duration = Duration::from_secs(5);

pub enum Exit {
    Flushed,
    Failed(Error),
}

pub struct Worker {
    shared: Arc<Shared>,
    writers: Vec<UnboundedSender<Job>>,
    reply_to: ReplyTo,
    replies: Receiver<Reply>,
    member: Option<Member>,
    readers: [Option<Reader>; 2],
    /// By topic and number.
    partitions: BTreeMap<String, BTreeMap<i32, Partition>>,
    /// The log in which each topic's partitions are being read.
    logs: BTreeMap<String, LogId>,
    feed: Feed,
    flushes: Flushes,
    /// For each rollup, whether its writer has a load of ours.
    is_loading: Vec<bool>,
    serial: u64,
    was_assigned: bool,
    /// When the leaving partitions are given up, flushed or not.
    leave_by: Option<Instant>,
    chores_at: Instant,
    recommit_at: Instant,
    /// The heartbeat in the mark that was last committed.
    marked_at: Option<i64>,
    reports: Reports,
}

impl Worker {
    /// With `partitions`, it takes those and joins no group.
    pub(super) fn spawn(
        number: usize,
        shared: Arc<Shared>,
        writers: Vec<UnboundedSender<Job>>,
        partitions: Option<Vec<(String, i32)>>,
        exits: UnboundedSender<Exit>,
    ) -> Thread {
        let reports = Reports::new(&shared.health);
        let work = move || {
            let mut worker = Self::new(shared, writers, reports);
            // Its partitions would stand still while the process looked healthy.
            let outcome = catch_unwind(AssertUnwindSafe(|| worker.run(number, partitions)))
                .unwrap_or_else(|_| Err(Error::Failed("a worker panicked".into())));
            let _ = exits.send(outcome.map_or_else(Exit::Failed, |()| Exit::Flushed));
            // Leaving the group is worth waiting for; closing the readers is not.
            worker.member = None;
            drop(exits);
        };
        let thread = std::thread::Builder::new().name("worker".into()).spawn(work);
        thread.expect("a thread can be started").thread().clone()
    }

    fn new(shared: Arc<Shared>, writers: Vec<UnboundedSender<Job>>, reports: Reports) -> Self {
        let (sender, replies) = channel();
        let now = Instant::now();
        Self {
            reply_to: ReplyTo { sender, thread: std::thread::current() },
            replies,
            member: None,
            readers: [None, None],
            partitions: BTreeMap::new(),
            logs: BTreeMap::new(),
            feed: Feed::new(&shared),
            flushes: Flushes::new(&shared, now),
            is_loading: vec![false; writers.len()],
            serial: 0,
            was_assigned: false,
            leave_by: None,
            chores_at: now,
            recommit_at: now,
            marked_at: None,
            reports,
            writers,
            shared,
        }
    }

    fn run(&mut self, number: usize, partitions: Option<Vec<(String, i32)>>) -> Result<()> {
        let kafka = &self.shared.plan.kafka;
        self.readers[LIVE] = Some(Reader::new(kafka)?);
        match partitions {
            Some(partitions) => self.assign(partitions),
            None => self.member = Some(Member::join(kafka, &self.shared.topics(), number)?),
        }
        while !self.shared.is_stopping.load(Ordering::Relaxed) {
            self.step()?;
        }
        self.each_partition().for_each(|(_, _, partition)| partition.is_leaving = true);
        self.leave_by = Some(Instant::now() + self.shared.plan.flush.deadline);
        self.feed.needs_placing = true;
        while self.leave_by.is_some() {
            self.step()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        let now = Instant::now();
        self.follow_group(now)?;
        let mut has_chores = now >= self.chores_at;
        while let Ok(reply) = self.replies.try_recv() {
            self.take_reply(reply, now);
            has_chores = true;
        }
        if has_chores || self.feed.needs_placing {
            self.chores_at = now + CHORES_EVERY;
            self.request_loads(now);
            self.place(now)?;
            self.commit(now);
            self.report_membership()?;
        }
        if self.shared.mode != Mode::Forever && std::mem::take(&mut self.feed.has_reached_an_end) {
            self.flush_if_all_read();
        }
        let pressure = self.flush_what_is_due(now);
        let has_left = self.finish_leaving(now);
        if !self.read(pressure) && !has_left && !self.feed.needs_placing {
            std::thread::park_timeout(
                self.chores_at.min(self.flushes.tick_at).saturating_duration_since(now),
            );
        }
        Ok(())
    }

    /// Not reading is the pause: librdkafka stops fetching once its queue is full.
    fn read(&mut self, pressure: Pressure) -> bool {
        let mut has_read = false;
        let tracks: &[usize] = match pressure {
            Pressure::Low => &[LIVE, BEHIND],
            Pressure::High => &[LIVE],
            Pressure::Full => &[],
        };
        for &track in tracks {
            let Some(reader) = &mut self.readers[track] else { continue };
            has_read |= reader.read(|topic, number, run| {
                if matches!(&run, Run::Failed(failure) if failure.is_forbidden) {
                    self.reports.reading.failed(Trouble::TopicForbidden);
                }
                if let Some(partition) =
                    self.partitions.get_mut(topic).and_then(|all| all.get_mut(&number))
                {
                    self.feed.take(&self.shared, (topic, number), partition, track, run);
                }
            });
        }
        has_read
    }

    fn each_partition(&mut self) -> impl Iterator<Item = (&str, i32, &mut Partition)> {
        each_partition(&mut self.partitions)
    }

    fn follow_group(&mut self, now: Instant) -> Result<()> {
        while let Some(rebalance) = self.member.as_mut().map(Member::poll).transpose()?.flatten() {
            metrics::REBALANCES.inc();
            match rebalance {
                Rebalance::Assigned(_) if self.shared.is_stopping.load(Ordering::Relaxed) => {}
                Rebalance::Assigned(partitions) => self.assign(partitions),
                Rebalance::Revoked(partitions) => {
                    tracing::info!(partitions = %describe(&partitions), "revoked");
                    for (topic, number) in partitions {
                        if let Some(partition) =
                            self.partitions.get_mut(&topic).and_then(|all| all.get_mut(&number))
                        {
                            partition.is_leaving = true;
                        }
                    }
                    self.leave_by
                        .get_or_insert(now + REVOKE_DEADLINE.min(self.shared.plan.flush.deadline));
                    self.feed.needs_placing = true;
                }
            }
        }
        Ok(())
    }

    fn assign(&mut self, partitions: Vec<(String, i32)>) {
        if !partitions.is_empty() {
            tracing::info!(partitions = %describe(&partitions), "assigned");
        }
        let streams = self.shared.plan.streams.iter().enumerate();
        let rollups =
            streams.flat_map(|(at, stream)| stream.rollups.iter().map(move |rollup| (at, rollup)));
        for (topic, number) in partitions {
            let on_topic =
                rollups.clone().enumerate().filter(|(_, (_, rollup))| rollup.topic == topic);
            let seats = on_topic.map(|(rollup, (stream, _))| {
                self.shared.board.insert((rollup, number), Default::default());
                Seat {
                    rollup,
                    stream,
                    track: LIVE,
                    serial: 0,
                    opened_at_us: 0,
                    slot: Slot::new(number, Instant::now()),
                }
            });
            let partition = Partition {
                seats: seats.collect(),
                cursors: [Cursor::Idle; 2],
                committed: None,
                is_leaving: false,
            };
            if self.partitions.entry(topic).or_default().insert(number, partition).is_none() {
                metrics::ASSIGNED.inc();
            }
        }
        if !std::mem::replace(&mut self.was_assigned, true) {
            self.shared.workers_assigned.fetch_add(1, Ordering::Relaxed);
        }
        self.feed.needs_placing = true;
    }

    /// Gives the leaving partitions up once they are flushed. Past the deadline their totals are
    /// dropped, and the next owner reads those events again.
    fn finish_leaving(&mut self, now: Instant) -> bool {
        let Some(deadline) = self.leave_by else { return false };
        let leaving = self.each_partition().filter(|(_, _, partition)| partition.is_leaving);
        let is_flushed = !leaving
            .flat_map(|(_, _, partition)| &partition.seats)
            .any(|seat| seat.slot.has_unstored());
        if !is_flushed && now < deadline {
            return false;
        }
        if !is_flushed {
            tracing::warn!("the last flush did not end in time; its events will be read again");
        }
        self.recommit_at = now;
        self.commit(now);
        for partitions in self.partitions.values_mut() {
            for (number, partition) in
                partitions.extract_if(.., |_, partition| partition.is_leaving)
            {
                partition
                    .seats
                    .iter()
                    .for_each(|seat| drop(self.shared.board.remove(&(seat.rollup, number))));
                metrics::ASSIGNED.dec();
            }
        }
        self.member.iter_mut().for_each(Member::release);
        self.leave_by = None;
        self.measure();
        true
    }

    fn place(&mut self, now: Instant) -> Result<()> {
        self.feed.needs_placing = false;
        let registry = self.shared.registry.as_ref();
        for (topic, number, partition) in each_partition(&mut self.partitions) {
            let moves = partition.place(now, |id| {
                registry.is_none_or(|it| !it.for_topic(topic).schemas().is_awaited(id))
            });
            for (reader, step) in self.readers.iter_mut().zip(moves) {
                match (reader, step) {
                    (_, Move::Stay) | (None, Move::Stop) => {}
                    (Some(reader), Move::Stop) => reader.stop(topic, number)?,
                    (Some(reader), Move::ReadFrom(offset)) => {
                        reader.read_from(topic, number, offset)?
                    }
                    (none, Move::ReadFrom(offset)) => {
                        none.insert(Reader::new(&self.shared.plan.kafka)?)
                            .read_from(topic, number, offset)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Commits to Kafka what the database has already stored.
    fn commit(&mut self, now: Instant) {
        let Some(member) = &self.member else { return };
        // A process that stops takes its mark away, so that nobody waits to see whether it moves.
        let is_stopping = self.shared.is_stopping.load(Ordering::Relaxed);
        let mark = self.shared.identity.mark().filter(|_| !is_stopping);
        let marked_at = mark.as_ref().map(|mark| mark.heartbeat_at);
        let has_new_mark = std::mem::replace(&mut self.marked_at, marked_at) != marked_at;
        let everything = has_new_mark || now >= self.recommit_at;
        if everything {
            self.recommit_at = now + RECOMMIT_EVERY;
        }
        let offsets =
            each_partition(&mut self.partitions).filter_map(|(topic, number, partition)| {
                let stored = partition.stored_offset()?;
                (partition.committed.replace(stored) != Some(stored) || everything)
                    .then_some((topic, number, stored))
            });
        member.commit(&offsets.collect::<Vec<_>>(), mark.as_ref());
    }
}

fn each_partition(
    partitions: &mut BTreeMap<String, BTreeMap<i32, Partition>>,
) -> impl Iterator<Item = (&str, i32, &mut Partition)> {
    partitions.iter_mut().flat_map(|(topic, partitions)| {
        partitions.iter_mut().map(move |(number, partition)| (topic.as_str(), *number, partition))
    })
}

fn describe(partitions: &[(String, i32)]) -> String {
    let names = partitions.iter().map(|(topic, number)| format!("{topic}/{number}"));
    names.collect::<Vec<_>>().join(" ")
}

fn issue_ticket(last_serial: &mut u64, seat: &mut Seat, partition: i32) -> Ticket {
    *last_serial += 1;
    seat.serial = *last_serial;
    Ticket { partition, serial: seat.serial }
}
