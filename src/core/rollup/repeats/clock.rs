//! When a partition's repeat memory may forget, and which verdicts it can't vouch for.

use std::collections::VecDeque;

use super::entry::{Arrival, Entry, Horizon, Identity, LastArrivals};
use super::eras::Eras;
use crate::core::progress::Progress;
use crate::core::rollup::{Repeats, Rollup, micros};

/// The clock moves once in each stretch of this many offsets...
const BLOCK_OFFSETS: i64 = 256;
/// ...that brings its events to at least this many, so that a few stray times are outvoted.
const BLOCK_EVENTS: usize = 128;
/// On a quiet topic every step is a leap, and this many blocks are all that it remembers.
pub(super) const LEAPS_KEPT: usize = 16;
/// Before every time, and far from overflow.
pub(super) const NEVER: i64 = i64::MIN / 2;
/// Begins the stored form. In format 1 that began with the time, which is never this.
const FORMAT_2: i64 = i64::MIN;

/// Why an event that seems new may be a repeat all the same. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    Late = 0,
    Unread = 1,
    Repartitioned = 2,
    Deleted = 3,
}

impl Doubt {
    const ALL: [Self; 4] = [Self::Late, Self::Unread, Self::Repartitioned, Self::Deleted];

    pub fn cause(self) -> &'static str {
        match self {
            Self::Late => "events came later than `grace` allows, so repeats may count as new",
            Self::Unread => "repeats of events that were never read may count as new",
            Self::Repartitioned => {
                "partitions were added, so repeats of moved keys may count as new"
            }
            Self::Deleted => "rows of tallyfold_repeats were deleted, so repeats may count as new",
        }
    }
}

/// Events whose originals the memory never saw.
#[derive(Clone, Copy)]
struct BlindSpot {
    doubt: Doubt,
    from_offset: i64,
    /// It holds the events with an earlier time.
    before: i64,
    /// It reaches as far as the next event shows.
    is_open: bool,
}

/// The highest median event time of any block so far.
///
/// A leap forward may be a quiet spell or a burst from a fast clock, and the log can't tell which.
/// So leaps age nothing: only the time in between does, which passes alike on every clock.
pub(super) struct Clock {
    window: i64,
    grace: i64,
    time: i64,
    block: i64,
    block_times: Vec<i64>,
    /// From and to, the latest last.
    leaps: VecDeque<[i64; 2]>,
    horizon: i64,
    /// The latest time from which an event is remembered.
    last_seen: i64,
    blind_spot: BlindSpot,
    eras: Eras,
}

impl Rollup {
    /// Notes in a progress row that, before `offset`, events went by unseen: up to the time `until`,
    /// or else up to about that of the next event. Lanes must then load the row again.
    pub fn miss_events(&self, row: &mut Progress, doubt: Doubt, offset: i64, until: Option<i64>) {
        let Some(repeats) = &self.repeats else { return };
        let mut clock = Clock::new(repeats, &row.repeat_clock);
        clock.miss_events(doubt, offset, until);
        row.repeat_clock = clock.to_stored();
    }
}

impl Clock {
    /// `stored` is empty for a memory that is new.
    pub fn new(repeats: &Repeats, stored: &[u8]) -> Self {
        Self::parse(micros(repeats.window).max(1), micros(repeats.grace), stored)
    }

    pub(super) fn restore(&mut self, stored: &[u8]) {
        *self = Self::parse(self.window, self.grace, stored);
    }

    fn parse(window: i64, grace: i64, stored: &[u8]) -> Self {
        let mut words =
            stored.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word)).peekable();
        let is_format_2 = words.next_if_eq(&FORMAT_2).is_some();
        let mut next = || words.next().unwrap_or(NEVER);
        let (time, block) = (next(), next());
        let mut clock = Self {
            window,
            grace,
            time,
            block,
            block_times: Vec::new(),
            leaps: VecDeque::new(),
            horizon: (time - window - grace).max(NEVER),
            last_seen: NEVER,
            blind_spot: BlindSpot {
                doubt: Doubt::Unread,
                from_offset: i64::MAX,
                before: NEVER,
                is_open: false,
            },
            eras: Eras::NEW,
        };
        if is_format_2 {
            (clock.horizon, clock.last_seen) = (next(), next());
            clock.blind_spot = BlindSpot {
                doubt: Doubt::ALL[next() as usize % Doubt::ALL.len()],
                from_offset: next(),
                before: next(),
                is_open: next() == 1,
            };
            clock.eras = Eras::from_stored(&mut next);
            clock.leaps = (0..next().min(LEAPS_KEPT as i64)).map(|_| [next(), next()]).collect();
        }
        clock.block_times = words.collect();
        clock
    }

    pub fn to_stored(&self) -> Vec<u8> {
        let BlindSpot { doubt, from_offset, before, is_open } = self.blind_spot;
        let head = [FORMAT_2, self.time, self.block, self.horizon, self.last_seen];
        let blind_spot = [doubt as i64, from_offset, before, is_open.into()];
        let leaps =
            [self.leaps.len() as i64].into_iter().chain(self.leaps.iter().flatten().copied());
        let words = head.into_iter().chain(blind_spot).chain(self.eras.to_stored()).chain(leaps);
        words.chain(self.block_times.iter().copied()).flat_map(i64::to_le_bytes).collect()
    }

    fn miss_events(&mut self, doubt: Doubt, offset: i64, until: Option<i64>) {
        let spot = &mut self.blind_spot;
        (spot.doubt, spot.from_offset) = (doubt, spot.from_offset.min(offset));
        spot.before = spot.before.max(until.map_or(NEVER, |until| until + self.window));
        spot.is_open |= until.is_none();
    }

    /// Whether an event for which no original was found could have one that is forgotten, or was
    /// never seen.
    #[inline]
    pub(super) fn doubt(&mut self, offset: i64, time: i64) -> Option<Doubt> {
        let spot = &mut self.blind_spot;
        if spot.is_open {
            (spot.before, spot.is_open) = (spot.before.max(time + self.grace + self.window), false);
        }
        match time < spot.before && offset >= spot.from_offset {
            true => Some(spot.doubt),
            false => (time - self.window < self.horizon.max(self.eras.forgotten_until()))
                .then_some(Doubt::Late),
        }
    }

    /// Takes the latest arrivals among the stored entries, to see that none is missing.
    pub(super) fn check_loaded(&mut self, found: LastArrivals) {
        let of_clock =
            Some(self.last_seen).filter(|it| *it > self.horizon && found.time < Some(*it));
        let of_eras = self.eras.last_with_events().filter(|(era, _)| found.era < Some(*era));
        if let Some(until) = of_clock.max(of_eras.map(|(_, time)| time)) {
            self.miss_events(Doubt::Deleted, 0, Some(until));
        }
    }

    /// The entry of an event that is remembered now.
    #[inline]
    pub(super) fn admit(&mut self, identity: Identity, time: i64) -> Entry {
        if self.is_far_past(time) {
            return Entry::new(identity, time, Arrival::Era(self.eras.admit(time)));
        }
        let entry = Entry::new(identity, time, Arrival::Time(self.time));
        if let Arrival::Time(seen_at) = entry.arrival() {
            self.last_seen = self.last_seen.max(seen_at);
        }
        entry
    }

    #[inline]
    pub(super) fn time(&self) -> i64 {
        self.time
    }

    #[inline]
    pub(super) fn horizon(&self) -> Horizon {
        Horizon { time: self.horizon, era: self.eras.first_remembered() }
    }

    pub(super) fn is_unused(&self) -> bool {
        self.block < 0
    }

    #[inline]
    pub(super) fn observe(&mut self, offset: i64, time: i64) {
        let block = offset / BLOCK_OFFSETS;
        if block != self.block && self.block_times.len() >= BLOCK_EVENTS {
            self.end_block();
        }
        self.block = block;
        self.block_times.push(time);
    }

    #[inline]
    fn is_far_past(&self, time: i64) -> bool {
        self.time - time > self.window + self.grace
    }

    fn end_block(&mut self) {
        let middle = (self.block_times.len() - 1) / 2;
        let median = *self.block_times.select_nth_unstable(middle).1;
        self.block_times.clear();
        self.eras.end_block(median, self.is_far_past(median), self.window + self.grace);
        let longest_step = (self.window + self.grace) / 8;
        if median - self.time > longest_step {
            self.leaps.push_back([self.time, median]);
            self.leaps.drain(..self.leaps.len().saturating_sub(LEAPS_KEPT));
        }
        self.time = self.time.max(median);

        // A clock that is fast by less than a leap takes no more than the step that is added here.
        let mut horizon = self.time - self.window - self.grace - longest_step;
        for [from, to] in self.leaps.iter().rev() {
            if horizon < *to {
                horizon -= to - from;
            }
        }
        self.horizon = self.horizon.max(horizon);
        self.leaps.retain(|[_, to]| *to > self.horizon);
    }
}
