//! Which values a first table is grouped by.

use std::collections::HashSet;

use super::profile::{Events, Profile, is_nearly_all};
use super::words::{OUTCOME, OWNER, PERSON, POSITION, PROSE, THING};
use crate::core::value::{FieldType, Root};

const MAX_KEY_BYTES: usize = 200;
const MAX_LABEL_VALUES: usize = 200;
/// The second key multiplies the first one's rows.
const MAX_SECOND_KEY_VALUES: usize = 50;
/// In fewer events than this, even an owner need not recur.
const FEW_EVENTS: usize = 10;

/// From the likeliest key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    Owner,
    RecordKey,
    Thing,
    Outcome,
    Label,
    Code,
    Flag,
    /// It is a key only where nothing else is.
    Person,
}

/// The positions of up to two keys among the `free` profiles.
pub fn choose(events: &Events<'_>, free: &[usize]) -> Vec<usize> {
    let mut ranked = Vec::from_iter(free.iter().filter_map(|at| {
        let profile = &events.profiles[*at];
        let is_outside = profile.leaf.path.root != Root::Payload;
        let is_parents = events.unnest.is_some() && !profile.is_in_element();
        Some((is_parents, meaning_of(profile, events)?, profile.has_gaps(), is_outside, *at))
    }));
    ranked.sort_unstable();
    let mut ranked = ranked.into_iter().map(|(_, meaning, .., at)| (meaning, at));
    let Some((_, first)) = ranked.next() else { return Vec::new() };
    let second = ranked.find(|(meaning, at)| {
        let (first, second) = (&events.profiles[first], &events.profiles[*at]);
        *meaning != Meaning::Person
            && second.distinct() <= MAX_SECOND_KEY_VALUES
            && splits(second, first)
    });
    [first].into_iter().chain(second.map(|(_, at)| at)).collect()
}

/// A sum over several currencies means nothing.
pub fn currency(events: &Events<'_>, free: &[usize]) -> Option<usize> {
    free.iter().copied().find(|at| {
        let profile = &events.profiles[*at];
        profile.name.stands_for("currency ccy") && is_label(profile) && profile.distinct() > 1
    })
}

/// An id that recurs, such as a user's, and not one that each event has to itself.
pub fn is_countable(profile: &Profile) -> bool {
    let distinct = profile.distinct();
    is_label(profile)
        && profile.name.stands_for(PERSON)
        && distinct > 1
        && !is_nearly_all(distinct, profile.present().count())
}

pub fn is_label(profile: &Profile) -> bool {
    matches!(profile.field.field_type, FieldType::Text | FieldType::Int | FieldType::Bool)
        && profile.is_always_text
        && profile.present().all(|text| text.len() <= MAX_KEY_BYTES)
}

fn meaning_of(profile: &Profile, events: &Events<'_>) -> Option<Meaning> {
    let name = &profile.name;
    let is_unfit = name.ends_in(PROSE)
        || name.is_within("body") && name.ends_in("value")
        || name.ends_in(POSITION)
        || name.has("version specversion");
    if !is_label(profile) || profile.is_sparse() || is_unfit {
        return None;
    }
    let (distinct, present) = (profile.distinct(), profile.present().count());
    let recurs = !is_nearly_all(distinct, present);
    let is_few = distinct <= MAX_LABEL_VALUES && distinct * 2 <= present;
    let is_small = events.records.len() < FEW_EVENTS;
    Some(match profile.field.field_type {
        _ if distinct == 1 && !profile.has_gaps() && events.records.len() > 1 => return None,
        _ if name.stands_for(OWNER) && (recurs || is_small) => Meaning::Owner,
        _ if name.stands_for(PERSON) && is_few => Meaning::Person,
        _ if name.stands_for(PERSON) => return None,
        _ if recurs && profile.is_record_key(&events.records) && is_few => Meaning::RecordKey,
        _ if name.stands_for(THING) && (is_few || recurs && !name.is("event_id")) => Meaning::Thing,
        _ if !is_few => return None,
        _ if name.has(OUTCOME) => Meaning::Outcome,
        FieldType::Text if !name.is_id() => Meaning::Label,
        FieldType::Bool => Meaning::Flag,
        _ => Meaning::Code,
    })
}

/// Whether it tells apart events that have the same `key`. A name beside its id does not.
fn splits(profile: &Profile, key: &Profile) -> bool {
    let pairs: HashSet<_> = key.values.iter().zip(&profile.values).collect();
    pairs.len() > key.values.iter().collect::<HashSet<_>>().len()
}
