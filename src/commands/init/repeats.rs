//! Finds events that the sample holds twice.

use std::collections::HashMap;

use super::keys::is_label;
use super::profile::Events;
use crate::core::value::Root;

const EVENT_IDS: &str = "id uuid event_id event_uuid message_id transaction_id request_id \
    idempotency_key insert_id";

pub struct Repeats {
    /// The positions of the values that identify an event.
    pub by: Vec<usize>,
    /// How many sampled events repeat another.
    pub seen: usize,
    pub partitioning: Partitioning,
}

/// What keeps an event and its duplicate on one partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Partitioning {
    RecordKey,
    OnePartition,
    Unknown,
}

/// An id is the event's own if all events that share it also agree in the `used` values.
pub fn find(events: &Events<'_>, used: &[usize], partitions: usize) -> Option<Repeats> {
    let Events { profiles, records, .. } = events;
    let labels = || {
        (0..profiles.len()).filter(|at| {
            let profile = &profiles[*at];
            profile.obstacle.is_none() && is_label(profile) && !profile.has_gaps()
        })
    };
    let mut ids = labels().filter(|at| profiles[*at].name.is(EVENT_IDS));
    let (id, seen) = ids.find_map(|id| Some((id, count_duplicates(events, id, used)?)))?;
    let is_key = |at: &usize| profiles[*at].is_record_key(records);
    let key = labels()
        .filter(is_key)
        .min_by_key(|at| (*at != id, profiles[*at].leaf.path.root == Root::Key));
    let partitioning = match key {
        Some(_) => Partitioning::RecordKey,
        None if partitions == 1 => Partitioning::OnePartition,
        None => Partitioning::Unknown,
    };
    Some(Repeats {
        by: [id].into_iter().chain(key.filter(|key| *key != id)).collect(),
        seen,
        partitioning,
    })
}

fn count_duplicates(events: &Events<'_>, id: usize, used: &[usize]) -> Option<usize> {
    let mut firsts = HashMap::new();
    for (event, value) in events.profiles[id].values.iter().enumerate() {
        let first = *firsts.entry(value).or_insert(event);
        let values = used.iter().map(|at| &events.profiles[*at].values);
        if values.into_iter().any(|values| values[first] != values[event]) {
            return None;
        }
    }
    let duplicates = events.records.len() - firsts.len();
    (1..=firsts.len()).contains(&duplicates).then_some(duplicates)
}
