//! The search among the events of one record that the database refuses. A record is stored whole,
//! so its first few events are tried in flushes that are rolled back.

use std::collections::BTreeMap;

use crate::core::fold::Restriction;

/// Past so many refused events, the rest of their record is rejected untried.
const MAX_REFUSED: usize = 64;

pub struct Culprit {
    pub offset: i64,
    cause: String,
    events: usize,
    /// Only so many may still count.
    limit: usize,
    refused: BTreeMap<u16, String>,
    /// So many of the first events can be stored without those that were refused...
    passed: usize,
    /// ...and so many can't.
    failed: Option<usize>,
    stride: usize,
}

impl Culprit {
    /// [`Culprit::note_refused`] must follow.
    pub fn new(offset: i64, events: usize) -> Self {
        let (cause, refused) = Default::default();
        Self { offset, cause, events, limit: events, refused, passed: 0, failed: None, stride: 1 }
    }

    pub fn next_attempt(&self) -> Restriction {
        Restriction {
            offset: self.offset,
            tried: 0..self.tried(),
            cause: self.cause.clone(),
            refused: self.refused.clone(),
            is_trial: self.failed.is_some(),
        }
    }

    pub fn note_passed(&mut self) {
        (self.passed, self.stride) = (self.tried(), self.stride * 2);
        self.blame_if_alone();
    }

    /// False if not even the rejection of all its events could be stored.
    pub fn note_refused(&mut self, cause: &str) -> bool {
        self.cause = cause.into();
        if self.tried() > self.passed {
            self.failed = Some(self.tried());
            self.blame_if_alone();
            return true;
        }
        // Some constraints are checked only at a commit, which no trial reaches.
        let had_any_left = self.limit > 0 && self.refused.len() < self.events;
        (self.limit, self.passed) = (0, 0);
        had_any_left
    }

    fn tried(&self) -> usize {
        let step = |failed: usize| self.stride.min((failed - self.passed) / 2);
        self.failed.map_or(self.limit, |failed| self.passed + step(failed))
    }

    fn blame_if_alone(&mut self) {
        if self.failed.take_if(|failed| *failed == self.passed + 1).is_some() {
            self.refused.insert(self.passed as u16, self.cause.clone());
            (self.passed, self.stride) = (self.passed + 1, 1);
            if self.refused.len() == MAX_REFUSED {
                self.limit = self.passed;
            }
        }
    }
}
