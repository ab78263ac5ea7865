//! When events far behind the clock are forgotten. A backfill does not move the clock, so they go
//! by eras: those of this era and the last are remembered. An era ends once the stream, or the
//! backfill within it, has moved on by more than `window` and `grace`.

use super::clock::{LEAPS_KEPT, NEVER};

/// The longest step is an eighth of `window` and `grace`. The two more allow for coarse blocks.
const STEPS_PER_ERA: i64 = 10;

pub(super) struct Eras {
    pub current: u32,
    /// For the stream and for the backfill: the median time that it has reached...
    marks: [i64; 2],
    /// ...and how far it has come in this era, without its leaps.
    travelled: [i64; 2],
    leaps: i64,
    /// The latest event time of this era, of the last, and of all that are forgotten.
    latest: [i64; 3],
}

impl Eras {
    pub const NEW: Self =
        Self { current: 0, marks: [NEVER; 2], travelled: [0; 2], leaps: 0, latest: [NEVER; 3] };

    pub fn from_stored(mut next: impl FnMut() -> i64) -> Self {
        Self {
            current: next() as u32,
            marks: [next(), next()],
            travelled: [next(), next()],
            leaps: next(),
            latest: [next(), next(), next()],
        }
    }

    pub fn to_stored(&self) -> Vec<i64> {
        let parts: [&[i64]; 5] =
            [&[self.current.into()], &self.marks, &self.travelled, &[self.leaps], &self.latest];
        parts.concat()
    }

    pub fn first_remembered(&self) -> u32 {
        self.current.saturating_sub(1)
    }

    #[inline]
    pub fn forgotten_until(&self) -> i64 {
        self.latest[2]
    }

    /// The last era that has events and is remembered, and the latest time in any that is.
    pub fn last_with_events(&self) -> Option<(u32, i64)> {
        let back = self.latest[..2].iter().position(|time| *time > NEVER)?;
        Some((self.current - back as u32, self.latest[0].max(self.latest[1])))
    }

    /// Gives the era of an event that is remembered now.
    pub fn admit(&mut self, time: i64) -> u32 {
        self.latest[0] = self.latest[0].max(time);
        self.current
    }

    /// `span` is `window` and `grace` together.
    pub fn end_block(&mut self, median: i64, is_backfill: bool, span: i64) {
        let (at, longest_step) = (usize::from(is_backfill), (span / 8).max(1));
        let step = median - self.marks[at];
        if (0..=longest_step).contains(&step) {
            self.travelled[at] += step;
        } else if (-span..0).contains(&step) {
            return;
        } else {
            self.leaps += 1;
        }
        self.marks[at] = median;
        if self.travelled[at] >= STEPS_PER_ERA * longest_step || self.leaps > LEAPS_KEPT as i64 {
            let [current, last, forgotten] = self.latest;
            let latest = [NEVER, current, last.max(forgotten)];
            *self = Self { current: self.current + 1, marks: self.marks, latest, ..Self::NEW };
        }
    }
}
