//! One rollup's life on one owned partition: load, fold, flush, and start over whenever in doubt.
//! It does no I/O and reads no clock, so that the simulation can drive it.

use std::time::{Duration, Instant};

use super::job::{Opened, Outcome};
use crate::fold::{Batch, Lane};
use crate::progress::{LogId, Stop};
use crate::rollup::Rollup;

/// An idle partition's offset is checked this often, or a restored database would never heal.
const IDLE_CHECK: Duration = Duration::from_secs(2);
const RETRY_OUTAGE: Duration = Duration::from_millis(300);
const RETRY_STOPPED: Duration = Duration::from_secs(2);

pub struct Slot {
    partition: i32,
    state: State,
    status: SlotStatus,
    /// An end offset that is not yet stored, and a time before it was fetched.
    awaited_end: Option<(i64, i64)>,
}

enum State {
    Due(Instant),
    Loading(Instant),
    Open(Open),
}

struct Open {
    lane: Box<Lane>,
    log: LogId,
    /// The batch in flight.
    sealed: Option<Sealed>,
    /// Fed no more: once all is stored, it loads again after this long.
    draining: Option<Duration>,
    /// When it next seals even an empty batch.
    check_at: Instant,
    has_reported: bool,
}

struct Sealed {
    to: i64,
    caught_up_at: Option<i64>,
    stop: Option<Stop>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotStatus {
    pub stored_offset: Option<i64>,
    /// The log and the database have both confirmed `stored_offset`.
    pub is_verified: bool,
    pub caught_up_at: Option<i64>,
    pub stopped: Option<String>,
}

impl Slot {
    pub fn new(partition: i32, now: Instant) -> Self {
        Self { partition, state: State::Due(now), status: SlotStatus::default(), awaited_end: None }
    }

    pub fn status(&self) -> &SlotStatus {
        &self.status
    }

    /// The lane, while it wants records.
    pub fn reading(&mut self) -> Option<&mut Lane> {
        match &mut self.state {
            State::Open(open) if open.draining.is_none() && open.lane.stop().is_none() => {
                Some(&mut open.lane)
            }
            _ => None,
        }
    }

    pub fn lane(&self) -> Option<&Lane> {
        if let State::Open(open) = &self.state { Some(&open.lane) } else { None }
    }

    pub fn log(&self) -> Option<&LogId> {
        if let State::Open(open) = &self.state { Some(&open.log) } else { None }
    }

    pub fn loading_since(&self) -> Option<Instant> {
        if let State::Loading(since) = self.state { Some(since) } else { None }
    }

    /// Whether it holds anything that is not yet stored.
    pub fn has_unstored(&self) -> bool {
        let State::Open(open) = &self.state else { return false };
        let moves = |sealed: &Sealed| Some(sealed.to) != self.status.stored_offset;
        open.lane.has_unsealed() || open.sealed.as_ref().is_some_and(moves)
    }

    /// If true, the caller must load it and answer with [`Slot::opened`].
    pub fn begin_load(&mut self, now: Instant) -> bool {
        let is_due = matches!(self.state, State::Due(at) if at <= now);
        if is_due {
            self.state = State::Loading(now);
        }
        is_due
    }

    pub fn opened(&mut self, opened: Opened, now: Instant) {
        match opened {
            Opened::Lane(lane, log) => {
                self.status.stored_offset = Some(lane.next_offset());
                self.awaited_end = None;
                let check_at = now + IDLE_CHECK;
                self.state = State::Open(Open {
                    lane,
                    log,
                    sealed: None,
                    draining: None,
                    check_at,
                    has_reported: false,
                });
            }
            Opened::NotYet => self.start_over(now + RETRY_OUTAGE),
            Opened::Failed(cause) => self.fail(cause, now),
        }
    }

    /// Drops all that is not stored. That is always safe: it will be read again.
    pub fn start_over(&mut self, at: Instant) {
        self.state = State::Due(at);
        self.status.is_verified = false;
    }

    /// Stores what it has folded, and starts over `pause` later.
    pub fn drain(&mut self, pause: Duration, now: Instant) {
        let has_unstored = self.has_unstored();
        match &mut self.state {
            State::Open(open) if open.lane.stop().is_some() => {}
            State::Open(open) if has_unstored => open.draining = Some(pause),
            State::Open(_) => self.start_over(now + pause),
            _ => {}
        }
    }

    /// The batch to flush now, if any; the caller must answer with [`Slot::flushed`]. `end` is the
    /// partition's latest known end and a time before it was fetched, and `is_at_end` tells that
    /// there is nothing to read.
    pub fn seal(
        &mut self,
        end: Option<(i64, i64)>,
        is_at_end: bool,
        now: Instant,
    ) -> Option<Batch> {
        let State::Open(open) = &mut self.state else { return None };
        let (is_stopped, is_confirmed) = (open.lane.stop().is_some(), open.lane.is_confirmed());
        let has_news = match is_stopped {
            true => self.status.is_verified || !open.has_reported,
            false => is_confirmed && is_at_end && !open.has_reported,
        };
        let is_check_due = now >= open.check_at && (is_confirmed || is_stopped);
        if open.sealed.is_some() || !(open.lane.has_unsealed() || has_news || is_check_due) {
            return None;
        }
        let mut batch = open.lane.seal();
        if !is_stopped {
            // Under load the latest end is always ahead, so wait for an earlier one.
            let reached =
                [end, self.awaited_end].into_iter().flatten().find(|(end, _)| *end <= batch.to);
            batch.caught_up_at = reached.map(|(_, time)| time);
            if reached.is_some() || self.awaited_end.is_none() {
                self.awaited_end = end.filter(|(end, _)| *end > batch.to);
            }
        }
        open.sealed = Some(Sealed {
            to: batch.to,
            caught_up_at: batch.caught_up_at,
            stop: batch.stop.clone(),
        });
        (open.check_at, open.has_reported) = (now + IDLE_CHECK, true);
        Some(batch)
    }

    pub fn flushed(&mut self, rollup: &Rollup, outcome: Outcome, now: Instant) {
        let State::Open(open) = &mut self.state else { return };
        let Some(sealed) = open.sealed.take() else { return };
        let expired_before = match outcome {
            Outcome::Stored { expired_before } => expired_before,
            Outcome::Lost | Outcome::TooLarge => return self.start_over(now),
            Outcome::Failed(cause) => return self.fail(cause, now),
        };
        open.lane.expire_before(expired_before.unwrap_or(i64::MIN));
        self.status = SlotStatus {
            stored_offset: Some(sealed.to),
            is_verified: sealed.stop.is_none(),
            caught_up_at: self.status.caught_up_at.max(sealed.caught_up_at),
            stopped: sealed
                .stop
                .as_ref()
                .map(|stop| stop.describe(&rollup.name, &rollup.topic, self.partition)),
        };
        match (sealed.stop, open.draining) {
            (Some(stop), _) if !stop.needs_operator() => self.start_over(now + RETRY_STOPPED),
            (None, Some(pause)) if !open.lane.has_unsealed() => self.start_over(now + pause),
            _ => {}
        }
    }

    fn fail(&mut self, cause: String, now: Instant) {
        self.status.stopped = Some(cause);
        self.start_over(now + RETRY_STOPPED);
    }
}
