//! A worker owns some partitions outright. It never waits for anything.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::feed::{Feed, Folders, Schemas};
use super::fetched::Fetched;
use super::job::{Job, Loaded, Outcome, Reply, Ticket};
use super::pacer::{Footprint, Pacer};
use super::partition::{Move, Partition, Placement, Track};
use super::slot::{Slot, SlotStatus};
use super::watermarks::Watermarks;
use super::{Now, Settings};
use crate::core::budget::Budget;
use crate::core::decode::Record;
use crate::core::progress::{LogId, PartitionId};
use crate::core::rollup::{RepeatMemory, Shape};

/// The group waits while revoked partitions are flushed, so that may take only this long.
const REVOKE_DEADLINE: Duration = Duration::from_secs(5);
/// How often loads and held partitions are looked after.
const CHORES_EVERY: Duration = Duration::from_millis(100);

/// What a worker wants done, in this order.
pub enum Order {
    /// From now on the reader gives only what lies at or past this offset.
    Read(Track, PartitionId, i64),
    StopReading(Track, PartitionId),
    /// Readers cling to the ids and epochs of a topic that is gone, so another log takes new ones.
    ReplaceReaders,
    /// For this rollup's writer.
    Send(usize, Job),
    /// A rollup's status on a partition; `None` once that is given up.
    Report(usize, PartitionId, Option<SlotStatus>),
    /// Commit these offsets, and let the group have the leaving partitions.
    Release(Vec<(PartitionId, i64)>),
}

pub struct Worker {
    settings: Settings,
    shapes: Vec<Arc<Shape>>,
    repeat_budget: Arc<Budget>,
    partitions: BTreeMap<PartitionId, Partition>,
    /// By topic, the log in which its partitions are being read.
    logs: BTreeMap<Arc<str>, LogId>,
    feed: Feed,
    pacer: Pacer,
    /// By rollup, how many loads of ours its writer has.
    loads_out: Vec<usize>,
    serial: u64,
    /// When the leaving partitions are given up, flushed or not.
    leave_by: Option<Instant>,
    is_stopping: bool,
    /// `None`: some slot or reader has changed, so they are due at once.
    chores_at: Option<Instant>,
    orders: Vec<Order>,
}

impl Worker {
    /// A stream has a folder for each topic. A rollup is known by its position among those of all
    /// `streams`.
    pub fn new(
        settings: Settings,
        streams: Vec<(Folders, Vec<Arc<Shape>>)>,
        schemas: Box<dyn Schemas>,
        repeat_budget: Arc<Budget>,
        now: Instant,
    ) -> Self {
        let (folders, shapes): (Vec<_>, Vec<_>) = streams.into_iter().unzip();
        let streams = shapes.iter().enumerate().flat_map(|(at, its)| vec![at; its.len()]).collect();
        let shapes = shapes.concat();
        Self {
            settings,
            repeat_budget,
            partitions: BTreeMap::new(),
            logs: BTreeMap::new(),
            feed: Feed { folders, streams, schemas },
            pacer: Pacer::new(settings, shapes.len(), now),
            loads_out: vec![0; shapes.len()],
            shapes,
            serial: 0,
            leave_by: None,
            is_stopping: false,
            chores_at: None,
            orders: Vec::new(),
        }
    }

    pub fn assign(&mut self, id: PartitionId, now: Instant) {
        let on_topic =
            self.shapes.iter().enumerate().filter(|(_, it)| it.rollup.topics.contains(&id.topic));
        let slots = on_topic.map(|(rollup, shape)| {
            self.orders.push(Order::Report(rollup, id.clone(), Some(SlotStatus::default())));
            let memory =
                |repeats| RepeatMemory::new(repeats, self.repeat_budget.reservation(rollup));
            Slot::new((rollup, shape), id.clone(), shape.rollup.repeats.as_ref().map(memory), now)
        });
        let (slots, placements) = (slots.collect(), [Placement::Idle; 2]);
        self.partitions.insert(id, Partition { slots, placements, is_leaving: false });
        self.chores_at = None;
    }

    /// [`Order::Release`] follows once they are flushed.
    pub fn revoke(&mut self, ids: &[PartitionId], now: Instant) {
        self.leave(|id| ids.contains(id), now + REVOKE_DEADLINE.min(self.settings.deadline));
    }

    /// Gives up every partition, after a last flush.
    pub fn stop(&mut self, now: Instant) {
        (self.leave_by, self.is_stopping) = (None, true);
        self.leave(|_| true, now + self.settings.deadline);
    }

    fn leave(&mut self, is_leaving: impl Fn(&PartitionId) -> bool, by: Instant) {
        self.partitions
            .iter_mut()
            .for_each(|(id, partition)| partition.is_leaving |= is_leaving(id));
        (self.leave_by, self.chores_at) = (self.leave_by.or(Some(by)), None);
    }

    pub fn is_leaving(&self) -> bool {
        self.leave_by.is_some()
    }

    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// What the database has stored, and so Kafka may be told.
    pub fn stored_offsets(&self) -> impl Iterator<Item = (PartitionId, i64)> {
        self.partitions
            .iter()
            .filter_map(|(id, partition)| Some((id.clone(), partition.stored_offset()?)))
    }

    /// What it holds that is not yet stored.
    pub fn bytes_in_memory(&self) -> usize {
        self.pacer.bytes_in_memory()
    }

    /// The readers whose records it takes now. Leaving the others' alone is the pause.
    pub fn open_tracks(&self) -> &'static [Track] {
        self.pacer.open_tracks()
    }

    /// When [`Worker::step`] is due if nothing else happens; `None` is at once.
    pub fn wake_at(&self) -> Option<Instant> {
        self.chores_at.map(|at| at.min(self.pacer.tick_at))
    }

    /// The orders of the last step must have been carried out, and no reply taken since.
    pub fn take_fetched(
        &mut self,
        track: Track,
        id: &PartitionId,
        fetched: Fetched<'_, impl Record>,
        now: Now,
    ) {
        let Some(partition) = self.partitions.get_mut(id) else { return };
        let is_end = matches!(fetched, Fetched::End(_));
        let state = |slot: &Slot| (Footprint::of(slot), slot.read_from().is_some());
        let before = Vec::from_iter(partition.slots.iter().map(state));
        self.feed.take(&id.topic, partition, track, fetched, now);
        let mut has_changed = !matches!(partition.placements[track as usize], Placement::At { .. });
        for (slot, (footprint, was_reading)) in partition.slots.iter().zip(before) {
            let open = &mut self.pacer.rollups[slot.rollup].open;
            *open = open.plus(Footprint::of(slot)).minus(footprint);
            has_changed |=
                was_reading && (slot.read_from().is_none() || slot.bisection().is_some());
        }
        self.chores_at = self.chores_at.filter(|_| !has_changed);
        let is_read = |it: &Placement| !matches!(it, Placement::At { is_at_end: false, .. });
        if is_end
            && self.settings.flushes_at_the_end
            && self.partitions.values().flat_map(|it| &it.placements).all(is_read)
        {
            self.pacer.rollups.iter_mut().for_each(|pace| pace.is_due = true);
        }
    }

    pub fn take_reply(&mut self, rollup: usize, reply: Reply, now: Now) {
        let settings = self.settings;
        match reply {
            Reply::Loaded(claims) => {
                self.loads_out[rollup] -= 1;
                for (claim, loaded) in claims {
                    if let Loaded::At { log, .. } = &loaded {
                        self.enter_log(&claim.ticket.partition.topic, log, now.instant);
                    }
                    self.change_slot(rollup, claim.ticket.clone(), |slot| {
                        slot.loaded(claim, loaded, &settings, now)
                    });
                }
            }
            Reply::Flushed(outcomes) => {
                self.pacer
                    .note_flushed(rollup, outcomes.iter().any(|(_, it)| *it == Outcome::TooLarge));
                for (ticket, outcome) in outcomes {
                    self.change_slot(rollup, ticket, |slot| slot.flushed(outcome, now.instant));
                }
            }
            Reply::Blocked(is_blocked) => self.pacer.rollups[rollup].is_blocked = is_blocked,
        }
        self.chores_at = None;
    }

    /// Call it after anything has happened, and at [`Worker::wake_at`].
    pub fn step(&mut self, marks: &Watermarks, now: Now) -> Vec<Order> {
        let mut needs_placing = self.chores_at.is_none_or(|at| now.instant >= at);
        if needs_placing {
            self.chores_at = Some(now.instant + CHORES_EVERY);
            self.return_repeat_memory();
            self.tend_slots(marks, now);
        }
        needs_placing |= self.pacer.review(self.is_leaving(), now.instant);
        for rollup in 0..self.shapes.len() {
            let pace = &self.pacer.rollups[rollup];
            if pace.in_flight.is_none()
                && (pace.is_due || pace.left_off_at.is_some() || pace.is_bisecting)
            {
                self.flush(rollup, marks, now.instant);
            }
        }
        if needs_placing {
            self.place(now.instant);
        }
        self.finish_leaving(now.instant);
        take(&mut self.orders)
    }

    fn change_slot(&mut self, rollup: usize, ticket: Ticket, change: impl FnOnce(&mut Slot)) {
        let slot =
            self.partitions.get_mut(&ticket.partition).and_then(|partition| partition.slot(rollup));
        if let Some(slot) = slot.filter(|slot| slot.ticket == ticket) {
            change(slot);
            self.orders.push(Order::Report(rollup, ticket.partition, Some(slot.status.clone())));
        }
    }

    fn enter_log(&mut self, topic: &Arc<str>, log: &LogId, now: Instant) {
        if self.logs.insert(topic.clone(), log.clone()).is_some_and(|known| known != *log) {
            self.orders.push(Order::ReplaceReaders);
            for (id, partition) in &mut self.partitions {
                partition.placements = [Placement::Idle; 2];
                let stale = partition.slots.iter_mut().filter(|_| id.topic == *topic);
                stale.for_each(|slot| slot.start_over(now));
            }
        }
    }

    /// A rollup that has more than its share of a spent budget stops on its largest partition.
    fn return_repeat_memory(&mut self) {
        let bytes = |slot: &mut Slot| slot.repeat_memory().map_or(0, |it| it.bytes_in_memory());
        for rollup in (0..self.shapes.len()).filter(|it| self.repeat_budget.is_overdrawn_by(*it)) {
            let slots = self.partitions.values_mut().filter_map(|partition| partition.slot(rollup));
            let largest = slots.map(|slot| (bytes(slot), slot)).max_by_key(|(bytes, _)| *bytes);
            largest
                .into_iter()
                .filter(|(bytes, _)| *bytes > 0)
                .for_each(|(_, slot)| slot.give_up_repeat_memory());
        }
    }

    /// Asks for the loads that are due, moves bisections on, and counts the memory anew.
    fn tend_slots(&mut self, marks: &Watermarks, now: Now) {
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        self.pacer.rollups.iter_mut().for_each(|pace| pace.open = Footprint::default());
        for (id, partition) in &mut self.partitions {
            for slot in &mut partition.slots {
                let (rollup, topic) = (slot.rollup, &id.topic);
                // librdkafka reads on in a re-created topic as if nothing had happened.
                if slot.log().is_some_and(|(log, since_us)| marks.contradict(topic, log, since_us))
                {
                    slot.start_over(now.instant);
                }
                self.serial += 1;
                if !partition.is_leaving
                    && self.loads_out[rollup] == 0
                    && let Some(claim) = slot.begin_load(self.serial, now.instant)
                {
                    claims.entry((rollup, topic.clone())).or_default().push(claim);
                }
                if slot.bisection().is_some() && !partition.is_leaving {
                    self.feed.bisect(topic, slot, now.unix_us);
                }
                let pace = &mut self.pacer.rollups[rollup];
                pace.open = pace.open.plus(Footprint::of(slot));
                pace.is_bisecting |= slot.bisection().is_some() && slot.has_unstored();
            }
        }
        for ((rollup, _), claims) in claims {
            self.loads_out[rollup] += 1;
            self.orders.push(Order::Send(rollup, Job::Load(claims)));
        }
    }

    fn flush(&mut self, rollup: usize, marks: &Watermarks, now: Instant) {
        let pace = &mut self.pacer.rollups[rollup];
        // Between ticks, only what a bisection has folded goes.
        let takes_all = pace.left_off_at.is_some() || take(&mut pace.is_due);
        let first = pace.left_off_at.take().unwrap_or_default();
        let (mut batches, mut sealed, mut left_off_at) = (Vec::new(), Footprint::default(), None);
        pace.is_bisecting = false;
        for (id, partition) in self.partitions.range_mut(first..) {
            let placements = partition.placements;
            let Some(slot) = partition.slot(rollup) else { continue };
            if self.pacer.is_flush_full(sealed) {
                left_off_at = Some(id.clone());
                break;
            }
            let is_at_end =
                matches!(placements[slot.track as usize], Placement::At { is_at_end: true, .. });
            let end = slot.log().and_then(|(log, _)| marks.end(id, log));
            let before = Footprint::of(slot);
            if takes_all || slot.bisection().is_some() {
                self.serial += 1;
                batches.extend(slot.seal(self.serial, end, is_at_end, now));
                sealed = sealed.plus(before.minus(Footprint::of(slot)));
            }
        }
        let pace = &mut self.pacer.rollups[rollup];
        pace.left_off_at = left_off_at;
        if !batches.is_empty() {
            (pace.open, pace.in_flight) = (pace.open.minus(sealed), Some(sealed));
            self.orders.push(Order::Send(rollup, Job::Flush(batches)));
        }
    }

    fn place(&mut self, now: Instant) {
        for (id, partition) in &mut self.partitions {
            for slot in &mut partition.slots {
                slot.set_resting(self.pacer.rollups[slot.rollup].is_resting);
            }
            let is_awaited = |schema| self.feed.schemas.is_awaited(&id.topic, schema);
            for (track, step) in partition.place(self.settings.far_behind, now, is_awaited) {
                self.orders.extend(match step {
                    Move::Stay => None,
                    Move::Stop => Some(Order::StopReading(track, id.clone())),
                    Move::ReadFrom(offset) => Some(Order::Read(track, id.clone(), offset)),
                });
            }
        }
    }

    /// Gives the leaving partitions up once they are flushed. Past the deadline their totals are
    /// dropped, and the next owner reads those events again; nor does the group wait for a blocked rollup.
    fn finish_leaving(&mut self, now: Instant) {
        let Some(deadline) = self.leave_by else { return };
        let leaving = self.partitions.values().filter(|it| it.is_leaving).flat_map(|it| &it.slots);
        let mut unstored = leaving.filter(|slot| slot.has_unstored()).peekable();
        if unstored.peek().is_some() {
            if now < deadline
                && unstored
                    .any(|slot| self.is_stopping || !self.pacer.rollups[slot.rollup].is_blocked)
            {
                return;
            }
            tracing::warn!("the last flush did not end in time; its events will be read again");
        }
        self.orders.push(Order::Release(self.stored_offsets().collect()));
        for (id, partition) in self.partitions.extract_if(.., |_, partition| partition.is_leaving) {
            self.orders.extend(
                partition.slots.iter().map(|slot| Order::Report(slot.rollup, id.clone(), None)),
            );
        }
        (self.leave_by, self.chores_at) = (None, None);
    }
}
