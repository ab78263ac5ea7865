//! A worker's side of flushing, and the memory budget that paces it.

use std::time::{Duration, Instant};

use super::{Worker, each_partition, issue_ticket};
use crate::metrics;
use crate::pipeline::Shared;
use crate::pipeline::feed::Usage;
use crate::pipeline::job::{Flush, Job, Outcome, Reply, Ticket};
use crate::pipeline::partition::{Cursor, Seat};

/// Flushes are never made smaller than this.
const SMALLEST_FLUSH_BYTES: usize = 32 << 10;
/// A flush takes no further partition once it holds this share of the budget. The rest of the
/// budget goes on merging events meanwhile, so a slow database gets each key less often.
const LARGEST_FLUSH_SHARE: f64 = 0.125;

/// How much of the budget for unflushed totals is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    Low,
    /// What is left is kept for the rollups that are not behind.
    High,
    Full,
}

pub struct Flushes {
    pub tick_at: Instant,
    rollups: Vec<RollupFlushes>,
    max_bytes: usize,
    max_keys: usize,
    is_paused: bool,
    /// What the process's gauges hold of this worker.
    reported: Usage,
}

#[derive(Clone, Default)]
struct RollupFlushes {
    is_due: bool,
    /// The first partition that the last flush had no room for.
    left_off_at: Option<i32>,
    in_flight: Option<Usage>,
    /// Set after a flush that was too large, and raised again by each one that succeeds.
    max_bytes: Option<usize>,
}

impl Flushes {
    pub(in crate::pipeline) fn new(shared: &Shared, now: Instant) -> Self {
        let settings = &shared.plan.flush;
        Self {
            tick_at: now + settings.interval,
            rollups: vec![RollupFlushes::default(); shared.shapes.len()],
            max_bytes: settings.max_memory_bytes / shared.workers(),
            max_keys: settings.max_keys.map_or(usize::MAX, |keys| (keys / shared.workers()).max(1)),
            is_paused: false,
            reported: Usage::default(),
        }
    }

    /// The larger of the shares of the two limits that `usage` takes.
    fn share(&self, usage: Usage) -> f64 {
        (usage.bytes as f64 / self.max_bytes as f64).max(usage.keys as f64 / self.max_keys as f64)
    }

    fn in_flight(&self) -> Usage {
        self.rollups
            .iter()
            .filter_map(|rollup| rollup.in_flight)
            .fold(Usage::default(), Usage::plus)
    }
}

impl Worker {
    /// Spares a run that is meant to end the wait for its last tick.
    pub(super) fn flush_if_all_read(&mut self) {
        let is_read = |cursor: &Cursor| !matches!(cursor, Cursor::At { is_at_end: false, .. });
        if self.each_partition().all(|(_, _, partition)| partition.cursors.iter().all(is_read)) {
            self.flushes.rollups.iter_mut().for_each(|rollup| rollup.is_due = true);
        }
    }

    pub(super) fn flush_what_is_due(&mut self, now: Instant) -> Pressure {
        let is_tick = now >= self.flushes.tick_at;
        if is_tick {
            let interval = self.shared.plan.flush.interval;
            self.flushes.tick_at = (self.flushes.tick_at + interval).max(now + interval / 2);
        }
        let open = self.flushes.share(self.feed.total());
        for rollup in 0..self.writers.len() {
            let usage = self.feed.usage[rollup];
            // At half the budget, those go early that hold their part of it.
            let is_heavy =
                open >= 0.5 && self.flushes.share(usage) * self.writers.len() as f64 >= 0.25;
            let flushes = &mut self.flushes.rollups[rollup];
            let is_at_limit = flushes.max_bytes.is_some_and(|limit| usage.bytes >= limit);
            flushes.is_due |= is_tick || is_heavy || is_at_limit || self.leave_by.is_some();
            if flushes.in_flight.is_none() && (flushes.is_due || flushes.left_off_at.is_some()) {
                self.flush(rollup, now);
            } else if is_at_limit {
                // Pausing would hold up the other rollups; this one catches up by itself.
                let seats = each_partition(&mut self.partitions)
                    .filter_map(|(_, _, partition)| partition.seat(rollup));
                seats.for_each(|seat| seat.slot.drain(Duration::ZERO, now));
            }
        }
        let taken = self.flushes.share(self.feed.total().plus(self.flushes.in_flight()));
        let is_full = taken >= 1.0;
        if std::mem::replace(&mut self.flushes.is_paused, is_full) != is_full {
            metrics::PAUSED.add(if is_full { 1 } else { -1 });
            metrics::PAUSES.inc_by(is_full.into());
        }
        match taken {
            1.0.. => Pressure::Full,
            0.75.. => Pressure::High,
            _ => Pressure::Low,
        }
    }

    fn flush(&mut self, rollup: usize, now: Instant) {
        let topic = &self.shared.shapes[rollup].rollup.topic;
        let survey = self.shared.survey.borrow().clone();
        let (mut batches, mut sealed) = (Vec::new(), Usage::default());
        let flushes = &mut self.flushes.rollups[rollup];
        let first = flushes.left_off_at.take().unwrap_or_else(|| {
            flushes.is_due = false;
            0
        });
        let partitions = self.partitions.get_mut(topic).into_iter();
        for (number, partition) in partitions.flat_map(|all| all.range_mut(first..)) {
            if self.flushes.share(sealed) >= LARGEST_FLUSH_SHARE {
                self.flushes.rollups[rollup].left_off_at = Some(*number);
                break;
            }
            let at_end = [0, 1].map(|track| partition.is_at_end(track));
            let Some(seat) = partition.seat(rollup) else { continue };
            let (Some(usage), Some(log)) =
                (seat.slot.lane().map(Usage::of), seat.slot.log().cloned())
            else {
                continue;
            };
            if let Some(batch) =
                seat.slot.seal(survey.end(topic, &log, *number), at_end[seat.track], now)
            {
                sealed = sealed.plus(Usage { repeat_bytes: 0, ..usage });
                batches.push((issue_ticket(&mut self.serial, seat, *number), log, batch));
            }
        }
        if !batches.is_empty() {
            self.feed.usage[rollup] = self.feed.usage[rollup].minus(sealed);
            self.flushes.rollups[rollup].in_flight = Some(sealed);
            let _ = self.writers[rollup]
                .send(Job::Flush(Flush { batches, reply_to: self.reply_to.clone() }));
        }
    }

    pub(super) fn take_reply(&mut self, reply: Reply, now: Instant) {
        let rollup = match reply {
            Reply::Opened { rollup, lanes } => {
                self.is_loading[rollup] = false;
                lanes
                    .into_iter()
                    .for_each(|(ticket, opened)| self.open(rollup, ticket, opened, now));
                rollup
            }
            Reply::Flushed { rollup, outcomes } => {
                let flushes = &mut self.flushes.rollups[rollup];
                let bytes = flushes.in_flight.take().unwrap_or_default().bytes;
                flushes.max_bytes = match outcomes.first() {
                    Some((_, Outcome::TooLarge)) => Some((bytes / 4).max(SMALLEST_FLUSH_BYTES)),
                    _ => flushes
                        .max_bytes
                        .map(|limit| limit + limit / 4)
                        .filter(|limit| *limit < self.flushes.max_bytes),
                };
                let declared = self.shared.shapes[rollup].rollup.clone();
                for (ticket, outcome) in outcomes {
                    if let Some(seat) = self.seat(rollup, ticket) {
                        seat.slot.flushed(&declared, outcome, now);
                    }
                }
                rollup
            }
        };
        self.post_status(rollup);
    }

    pub(super) fn seat(&mut self, rollup: usize, ticket: Ticket) -> Option<&mut Seat> {
        let partitions = self.partitions.get_mut(&self.shared.shapes[rollup].rollup.topic)?;
        partitions
            .get_mut(&ticket.partition)?
            .seat(rollup)
            .filter(|seat| seat.serial == ticket.serial)
    }

    fn post_status(&mut self, rollup: usize) {
        let shape = &self.shared.shapes[rollup];
        let mut last_logged = None;
        for (number, partition) in
            self.partitions.get_mut(&shape.rollup.topic).into_iter().flatten()
        {
            let Some(status) = partition.seat(rollup).map(|seat| seat.slot.status()) else {
                continue;
            };
            let before = self
                .shared
                .board
                .insert((rollup, *number), status.clone())
                .and_then(|was| was.stopped);
            match &status.stopped {
                same if *same == before || same.is_some() && *same == last_logged => {}
                Some(cause) => {
                    tracing::error!(rollup = shape.name(), partition = number, "stopped: {cause}");
                    last_logged = Some(cause.clone());
                }
                None => tracing::info!(rollup = shape.name(), partition = number, "going on"),
            }
        }
        self.shared.progressed.notify_one();
    }

    /// Counts the lanes' memory anew, since slots drop lanes on their own.
    pub(super) fn measure(&mut self) {
        self.feed.usage.fill(Usage::default());
        for seat in
            each_partition(&mut self.partitions).flat_map(|(_, _, partition)| &partition.seats)
        {
            let usage = &mut self.feed.usage[seat.rollup];
            *usage = usage.plus(seat.slot.lane().map(Usage::of).unwrap_or_default());
        }
        let total = self.feed.total().plus(self.flushes.in_flight());
        let before = std::mem::replace(&mut self.flushes.reported, total);
        for (budget, now, before) in [
            ("totals", total.bytes, before.bytes),
            ("repeats", total.repeat_bytes, before.repeat_bytes),
        ] {
            metrics::MEMORY.with_label_values(&[budget]).add(now as i64 - before as i64);
        }
    }
}
