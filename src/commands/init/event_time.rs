//! Which of an event's times says when it happened.

use super::profile::{Events, Profile, is_nearly_all};
use super::times::{distance, has_clock, instants, is_likely};
use super::words::{OWNER, PERSON};
use crate::core::value::{FieldType, MICROS_PER_DAY};
use crate::services::clock::now_us;

const HOUR_US: i64 = MICROS_PER_DAY / 24;
/// No zone's clock is further ahead of UTC, with an hour to spare.
pub const WALL_CLOCK_LEAD_HOURS: i64 = 15;

const PLAIN_NAMES: &str = "time timestamp ts event_time event_timestamp event_ts occurred_at \
    happened_at time_unix_nano";
const RELAY_WORDS: &str = "received receive ingested ingest ingestion sent processed processing \
    published observed collected collector loaded synced enqueued emitted exported server kafka etl";
const OTHER_MOMENTS: &str = "updated update modified end ended finished ship shipped delivery \
    delivered original signup registered joined first last since previous";
const NEVER: &str = "birth birthday born dob expires expiry expiration expire due deadline until";

/// From the likeliest to be the event's own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Meaning {
    Plain,
    Deed,
    OtherMoment,
    Relay,
    /// Many events lack it.
    Occasional,
}

/// The positions of the times that could be the event's, the likeliest first.
pub fn candidates(events: &Events<'_>) -> Vec<usize> {
    let usable = events.profiles.iter().enumerate().filter(|(_, profile)| is_usable(profile));
    let usable =
        usable.map(|(at, it)| (at, it, distance(it, &it.field, &events.records).unwrap_or(0)));
    let usable = Vec::from_iter(usable);
    let mut ranked = Vec::from_iter(usable.iter().map(|(at, profile, distance)| {
        let meaning = meaning_of(profile);
        // A replay or a snapshot is far from all its own times, so only like are compared.
        let is_far = usable.iter().any(|(_, other, nearer)| {
            meaning_of(other) == meaning && distance - nearer > 2 * MICROS_PER_DAY
        });
        // A batch's events have their own time; an order's lines have the order's.
        let is_elsewhere = profile.is_in_element() != (meaning == Meaning::Plain);
        let is_guessed = profile.field.time_zone.is_some();
        (meaning, !has_clock(profile), is_far, is_elsewhere, profile.has_gaps(), is_guessed, *at)
    }));
    ranked.sort_unstable();
    ranked.into_iter().map(|rank| rank.6).collect()
}

pub fn is_relays(profile: &Profile) -> bool {
    meaning_of(profile) == Meaning::Relay
}

fn is_usable(profile: &Profile) -> bool {
    let is_time = matches!(profile.field.field_type, FieldType::Timestamp(_));
    if !is_time || profile.obstacle.is_some() || profile.name.has(NEVER) || profile.is_sparse() {
        return false;
    }
    let lead_hours = if profile.field.time_zone.is_some() { WALL_CLOCK_LEAD_HOURS } else { 1 };
    let latest_us = now_us() + lead_hours * HOUR_US;
    let times = instants(profile, &profile.field).flatten();
    let valid = times.filter(|time| is_likely(*time) && *time < latest_us).count();
    is_nearly_all(valid, profile.filled().count())
}

fn meaning_of(profile: &Profile) -> Meaning {
    let name = &profile.name;
    let is_debeziums = name.is("ts_ms ts_us ts_ns source_ts_ms");
    match () {
        _ if !is_nearly_all(profile.filled().count(), profile.values.len()) => Meaning::Occasional,
        _ if is_debeziums || name.has(RELAY_WORDS) || name.is_within(RELAY_WORDS) => Meaning::Relay,
        _ if name.has(OTHER_MOMENTS) => Meaning::OtherMoment,
        _ if [OWNER, PERSON].iter().any(|it| name.is_within(it)) => Meaning::OtherMoment,
        _ if name.is(PLAIN_NAMES) => Meaning::Plain,
        _ => Meaning::Deed,
    }
}
