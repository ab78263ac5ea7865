//! One rollup's life on one owned partition: load, fold, flush, and start over whenever in doubt.

use std::mem::replace;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bisection::{Bisection, Sealed};
use super::job::{Claim, Loaded, Outcome, Ticket};
use super::partition::Track;
use super::{Now, Settings};
use crate::core::fold::{Batch, Lane, Purpose};
use crate::core::problem::Problem;
use crate::core::progress::{LogId, PartitionId, Stop};
use crate::core::rollup::{RepeatMemory, Shape};

/// An idle partition's offset is checked this often, or a restored database would never heal.
const IDLE_CHECK: Duration = Duration::from_secs(2);
const RETRY_OUTAGE: Duration = Duration::from_millis(300);
const RETRY_STOPPED: Duration = Duration::from_secs(2);

pub struct Slot {
    pub rollup: usize,
    pub track: Track,
    /// That of the request that it waits on.
    pub ticket: Ticket,
    pub status: SlotStatus,
    /// It is fed nothing for now, so that other rollups keep their memory.
    is_resting: bool,
    shape: Arc<Shape>,
    phase: Phase,
    bisection: Option<Box<Bisection>>,
    /// An end offset that is not yet stored, and a time before it was fetched.
    awaited_end: Option<(i64, i64)>,
    /// How many rejects the last stored batch ended with.
    rejects_in_a_row: u64,
}

enum Phase {
    Waiting { until: Instant, repeats: Option<Box<RepeatMemory>> },
    Loading { since: Instant },
    Folding(Box<Folding>),
}

struct Folding {
    lane: Lane,
    log: LogId,
    since_us: i64,
    in_flight: Option<InFlight>,
    /// Fed no more: once all is stored, it loads again after this long.
    draining: Option<Duration>,
    /// When it next seals even an empty batch.
    check_at: Instant,
    has_reported: bool,
}

struct InFlight {
    to: i64,
    contents: Sealed,
    is_trial: bool,
    rejects_in_a_row: u64,
    caught_up_at: Option<i64>,
    stop: Option<Stop>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotStatus {
    pub stored_offset: Option<i64>,
    /// The log and the database have both confirmed `stored_offset`.
    pub is_verified: bool,
    pub caught_up_at: Option<i64>,
    pub stopped: Option<Problem>,
}

impl Slot {
    pub fn new(
        (rollup, shape): (usize, &Arc<Shape>),
        partition: PartitionId,
        repeats: Option<RepeatMemory>,
        now: Instant,
    ) -> Self {
        Self {
            rollup,
            track: Track::Live,
            ticket: Ticket { partition, serial: 0 },
            status: SlotStatus::default(),
            is_resting: false,
            shape: shape.clone(),
            phase: Phase::Waiting { until: now, repeats: repeats.map(Box::new) },
            bisection: None,
            awaited_end: None,
            rejects_in_a_row: 0,
        }
    }

    fn folding(&self) -> Option<&Folding> {
        if let Phase::Folding(folding) = &self.phase { Some(folding) } else { None }
    }

    pub fn lane(&self) -> Option<&Lane> {
        self.folding().map(|folding| &folding.lane)
    }

    /// The log that it reads, and since when.
    pub fn log(&self) -> Option<(&LogId, i64)> {
        self.folding().map(|folding| (&folding.log, folding.since_us))
    }

    pub fn loading_since(&self) -> Option<Instant> {
        if let Phase::Loading { since } = self.phase { Some(since) } else { None }
    }

    /// Where its reader has to be, while it wants records.
    pub fn read_from(&self) -> Option<i64> {
        match &self.bisection {
            _ if self.is_resting => None,
            Some(bisection) => bisection.read_from(),
            None => self.folding().filter(|it| it.draining.is_none())?.lane.read_from(),
        }
    }

    /// Its lane, and the search that takes the records in its place.
    pub fn parts(&mut self) -> (Option<&mut Lane>, Option<&mut Bisection>) {
        let lane = if let Phase::Folding(it) = &mut self.phase { Some(&mut it.lane) } else { None };
        (lane, self.bisection.as_deref_mut())
    }

    pub fn bisection(&self) -> Option<&Bisection> {
        self.bisection.as_deref()
    }

    /// Whether it holds anything that is not yet stored.
    pub fn has_unstored(&self) -> bool {
        let moves = |sealed: &InFlight| Some(sealed.to) != self.status.stored_offset;
        self.folding().is_some_and(|it| it.lane.has_unsealed() || it.in_flight.iter().any(moves))
    }

    pub fn repeat_memory(&mut self) -> Option<&mut RepeatMemory> {
        match &mut self.phase {
            Phase::Waiting { repeats, .. } => repeats.as_deref_mut(),
            Phase::Loading { .. } => None,
            Phase::Folding(folding) => folding.lane.repeat_memory(),
        }
    }

    pub fn give_up_repeat_memory(&mut self) {
        self.repeat_memory().into_iter().for_each(RepeatMemory::give_up);
        self.parts().0.into_iter().for_each(|lane| lane.stop_for(Stop::RepeatMemoryFull));
    }

    /// If a load is due. The caller must answer with [`Slot::loaded`].
    pub fn begin_load(&mut self, serial: u64, now: Instant) -> Option<Claim> {
        let Phase::Waiting { until, repeats } = &mut self.phase else { return None };
        let repeats = (*until <= now).then(|| repeats.take().map(|boxed| *boxed))?;
        (self.phase, self.ticket.serial) = (Phase::Loading { since: now }, serial);
        Some(Claim { ticket: self.ticket.clone(), repeats })
    }

    pub fn loaded(&mut self, claim: Claim, loaded: Loaded, settings: &Settings, now: Now) {
        let (pause, stopped) = match loaded {
            Loaded::NotYet => (RETRY_OUTAGE, None),
            Loaded::Locked => (RETRY_STOPPED, None),
            Loaded::Failed(cause) => (RETRY_STOPPED, Some(cause)),
            Loaded::At { checkpoint, .. } if checkpoint.progress.is_held(settings.started_us) => {
                (RETRY_STOPPED, checkpoint.progress.stopped)
            }
            Loaded::At { mut checkpoint, log, bounds } => {
                let next_offset = checkpoint.progress.next_offset;
                let obstacle = checkpoint.progress.obstacle(&log, bounds);
                checkpoint.progress.anchor = checkpoint.progress.anchor_within(bounds);
                if self.status.stored_offset.replace(next_offset) != Some(next_offset)
                    || self.status.stopped.is_some()
                {
                    self.rejects_in_a_row = 0;
                }
                let purpose = Purpose::Live {
                    max_rejects_in_a_row: settings.max_rejects_in_a_row,
                    rejects_in_a_row: self.rejects_in_a_row,
                };
                let mut lane = Lane::new(&self.shape, &checkpoint, claim.repeats, purpose);
                let lacks_memory = lane.repeat_memory().is_some_and(|memory| !memory.is_whole());
                let stop = obstacle.or(lacks_memory.then_some(Stop::RepeatMemoryFull));
                stop.into_iter().for_each(|stop| lane.stop_for(stop));
                return self.begin_folding(lane, log, now);
            }
        };
        self.status.stopped = stopped.or(self.status.stopped.take());
        let repeats = claim.repeats.map(Box::new);
        (self.phase, self.bisection) =
            (Phase::Waiting { until: now.instant + pause, repeats }, None);
    }

    fn begin_folding(&mut self, lane: Lane, log: LogId, now: Now) {
        self.bisection.take_if(|it| it.origin != (log.clone(), lane.generation()));
        self.awaited_end = None;
        self.phase = Phase::Folding(Box::new(Folding {
            lane,
            log,
            since_us: now.unix_us,
            in_flight: None,
            draining: None,
            check_at: now.instant + IDLE_CHECK,
            has_reported: false,
        }));
        self.review_bisection();
    }

    /// Ends it once the refused offsets are behind.
    pub fn review_bisection(&mut self) {
        let has_unstored = self.has_unstored();
        let (false, (Some(lane), Some(bisection))) = (has_unstored, self.parts()) else { return };
        bisection.follow(lane);
        if bisection.is_over(lane) || lane.stop().is_some() {
            lane.confirm_again();
            self.bisection = None;
        }
    }

    pub fn set_resting(&mut self, is_resting: bool) {
        if replace(&mut self.is_resting, is_resting) && !is_resting {
            self.confirm_again();
        }
    }

    /// Has its anchor read again, if it wants records, and tells from where.
    pub fn confirm_again(&mut self) -> Option<i64> {
        if let (Some(_), (Some(lane), None)) = (self.read_from(), self.parts()) {
            lane.confirm_again();
        }
        self.read_from()
    }

    /// Drops all that is not stored. That is always safe: it will be read again.
    pub fn start_over(&mut self, until: Instant) {
        self.bisection = None;
        self.reload(until);
    }

    fn reload(&mut self, until: Instant) {
        let repeats = match replace(&mut self.phase, Phase::Loading { since: until }) {
            Phase::Folding(folding) => folding.lane.into_repeat_memory().map(Box::new),
            other => return self.phase = other,
        };
        self.phase = Phase::Waiting { until, repeats };
        self.repeat_memory().into_iter().for_each(RepeatMemory::rewind);
        self.status.is_verified = false;
    }

    /// Stores what it has folded, and starts over `pause` later.
    pub fn drain(&mut self, pause: Duration, now: Instant) {
        let has_unstored = self.has_unstored();
        self.bisection = None;
        match &mut self.phase {
            Phase::Folding(folding) if folding.lane.stop().is_some() => {}
            Phase::Folding(folding) if has_unstored => folding.draining = Some(pause),
            _ => self.start_over(now + pause),
        }
    }

    /// The batch to flush now, if any; the caller must answer with [`Slot::flushed`]. `end` is the
    /// partition's latest known end and a time before it was fetched, and `is_at_end` tells that
    /// there is nothing to read.
    pub fn seal(
        &mut self,
        serial: u64,
        end: Option<(i64, i64)>,
        is_at_end: bool,
        now: Instant,
    ) -> Option<(Ticket, LogId, Batch)> {
        let Phase::Folding(folding) = &mut self.phase else { return None };
        let lane = &mut folding.lane;
        let (is_stopped, is_confirmed) = (lane.stop().is_some(), lane.is_confirmed());
        let has_news = match is_stopped {
            true => self.status.is_verified || !folding.has_reported,
            false => is_confirmed && is_at_end && !folding.has_reported,
        };
        let is_check_due = now >= folding.check_at && (is_confirmed || is_stopped);
        if folding.in_flight.is_some() || !(lane.has_unsealed() || has_news || is_check_due) {
            return None;
        }
        let mut batch = lane.seal();
        if !is_stopped {
            // Under load the latest end is always ahead, so wait for an earlier one.
            let reached =
                [end, self.awaited_end].into_iter().flatten().find(|(end, _)| *end <= batch.to);
            batch.caught_up_at = reached.map(|(_, time)| time);
            if reached.is_some() || self.awaited_end.is_none() {
                self.awaited_end = end.filter(|(end, _)| *end > batch.to);
            }
        }
        folding.in_flight = Some(InFlight {
            to: batch.to,
            contents: Sealed {
                records: batch.records as usize,
                events: batch.tally.read() as usize,
                last_offset: batch.anchor.map_or(-1, |anchor| anchor.offset),
            },
            is_trial: batch.is_trial,
            rejects_in_a_row: lane.rejects_in_a_row(),
            caught_up_at: batch.caught_up_at,
            stop: batch.stop.clone(),
        });
        (folding.check_at, folding.has_reported) = (now + IDLE_CHECK, true);
        self.ticket.serial = serial;
        Some((self.ticket.clone(), folding.log.clone(), batch))
    }

    pub fn flushed(&mut self, outcome: Outcome, now: Instant) {
        let Phase::Folding(folding) = &mut self.phase else { return };
        let Some(sent) = folding.in_flight.take() else { return };
        let (lane, rollup) = (&mut folding.lane, &self.shape.rollup);
        let generation = lane.generation();
        match outcome {
            Outcome::Stored { expired_before } => lane.expire_before(expired_before),
            Outcome::Lost if sent.is_trial => {
                self.bisection.iter_mut().for_each(|bisection| bisection.note_trial_passed());
                return self.reload(now);
            }
            Outcome::Lost | Outcome::TooLarge => return self.start_over(now),
            Outcome::Failed(cause) => return self.fail(cause, now),
            Outcome::Unstorable(cause) => {
                let new = || Box::new(Bisection::new((folding.log.clone(), generation), sent.to));
                let bisection = self.bisection.get_or_insert_with(new);
                return match bisection.note_refused(sent.contents, &cause) {
                    true => self.reload(now),
                    false => {
                        self.fail(cause.context(format!("{} can't be stored", rollup.name)), now)
                    }
                };
            }
        }
        lane.repeat_memory().into_iter().for_each(|memory| memory.note_stored(generation, sent.to));
        self.bisection
            .iter_mut()
            .for_each(|bisection| bisection.note_stored(sent.contents.records));
        self.rejects_in_a_row = sent.rejects_in_a_row;
        let describe = |stop: &Stop| stop.describe(&rollup.name, &self.ticket.partition);
        self.status = SlotStatus {
            stored_offset: Some(sent.to),
            is_verified: sent.stop.is_none(),
            caught_up_at: self.status.caught_up_at.max(sent.caught_up_at),
            stopped: sent.stop.as_ref().map(describe),
        };
        match (sent.stop, folding.draining) {
            (Some(stop), _) if !stop.needs_operator() => self.start_over(now + RETRY_STOPPED),
            (None, Some(pause)) if !lane.has_unsealed() => self.start_over(now + pause),
            _ => self.review_bisection(),
        }
    }

    fn fail(&mut self, cause: Problem, now: Instant) {
        self.status.stopped = Some(cause);
        self.start_over(now + RETRY_STOPPED);
    }
}
