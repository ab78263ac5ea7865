//! Gives each value its use in a first rollup.

use super::numbers::{self, Quantity};
use super::profile::{Events, Profile};
use super::repeats::{self, Partitioning, Repeats};
use super::words::THING;
use super::{envelope, event_time, keys, times};
use crate::core::value::Path;

const MAX_NUMBERS: usize = 8;

/// A stream with one rollup. The numbers are positions in `profiles`.
pub struct Choice {
    pub unnest: Option<Path>,
    pub profiles: Vec<Profile>,
    /// The first is the event's time; the rest might be.
    pub times: Vec<usize>,
    pub keys: Vec<usize>,
    pub numbers: Vec<(usize, Quantity)>,
    pub distinct: Option<usize>,
    /// Debezium's `op`.
    pub operation: Option<usize>,
    pub repeats: Option<Repeats>,
}

pub fn choose(mut events: Events<'_>, partitions: usize) -> Choice {
    let operation = envelope::keep_inserts(&mut events);
    let (mut numbers, mut others) = (Vec::new(), Vec::new());
    for (at, profile) in events.profiles.iter_mut().enumerate() {
        if profile.present().next().is_none() {
            profile.obstacle = profile.obstacle.or(Some("no sampled event has a value"));
        }
        if profile.obstacle.is_some() {
            continue;
        }
        times::refine(
            profile,
            &events.records,
            events.format,
            operation.is_some() && envelope::is_column(profile),
        );
        match numbers::refine(profile, events.format) {
            _ if profile.obstacle.is_some() => {}
            // The record's own number would be added once for each element.
            Some(_)
                if events
                    .unnest
                    .as_ref()
                    .is_some_and(|it| it.steps != profile.leaf.path.to_element()) => {}
            Some(quantity) => numbers.push((at, quantity)),
            None => others.push(at),
        }
    }
    let has_sums = numbers.iter().any(|(_, quantity)| *quantity <= Quantity::Count);
    numbers.retain(|(at, quantity)| {
        *quantity != Quantity::Unnamed || !has_sums && events.profiles[*at].distinct() > 1
    });
    numbers.sort_by_key(|(at, quantity)| (events.profiles[*at].is_sparse(), *quantity));
    numbers.truncate(MAX_NUMBERS);

    let times = event_time::candidates(&events);
    let mut keys = keys::choose(&events, &others);
    others.retain(|at| !keys.contains(at));
    if numbers.iter().any(|(_, quantity)| *quantity == Quantity::Money) {
        keys.extend(keys::currency(&events, &others));
    }
    let distinct = others.into_iter().find(|at| keys::is_countable(&events.profiles[*at]));

    let (profiles, repeats) = (Vec::new(), None);
    let unnest = events.unnest.clone();
    let choice = Choice { unnest, profiles, times, keys, numbers, distinct, operation, repeats };
    // Elements share their record's id, and without a time two events may be alike by chance.
    let can_compare = events.unnest.is_none() && choice.time().is_some();
    let repeats = can_compare.then(|| repeats::find(&events, &choice.used(), partitions)).flatten();
    Choice { profiles: events.profiles, repeats, ..choice }
}

impl Choice {
    pub fn time(&self) -> Option<usize> {
        self.times.first().copied()
    }

    /// The values that are declared, each once.
    pub fn used(&self) -> Vec<usize> {
        let repeats = self.repeats.iter().filter(|it| it.partitioning != Partitioning::Unknown);
        let used = (self.time().into_iter().chain(self.keys.iter().copied()))
            .chain(self.numbers.iter().map(|(at, _)| *at))
            .chain(self.distinct.into_iter().chain(self.operation))
            .chain(repeats.flat_map(|repeats| repeats.by.iter().copied()));
        used.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// It has neither a time of its own nor money.
    pub fn is_only_wrapping(&self) -> bool {
        self.time().is_none_or(|at| event_time::is_relays(&self.profiles[at]))
            && self.numbers.iter().all(|(_, quantity)| *quantity != Quantity::Money)
    }

    pub fn has_time_in_elements(&self) -> bool {
        self.time().is_some_and(|at| self.profiles[at].is_in_element())
    }

    pub fn uses_elements(&self) -> bool {
        !self.numbers.is_empty() || self.has_time_in_elements() || self.has_key_in_elements()
    }

    fn has_key_in_elements(&self) -> bool {
        let is_thing = |it: &Profile| it.is_in_element() && it.name.stands_for(THING);
        self.keys.iter().any(|at| is_thing(&self.profiles[*at]))
    }
}
