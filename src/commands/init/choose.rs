//! Guesses which value is the event's time, which are keys, and which are worth measuring.

use super::profile::Profile;
use crate::core::value::{FieldType, MICROS_PER_DAY, TimeUnit};
use crate::services::clock::now_us;

const TIME_WORDS: [&str; 9] =
    ["ts", "at", "time", "timestamp", "date", "datetime", "created", "occurred", "when"];
const ID_WORDS: [&str; 7] = ["id", "uid", "uuid", "key", "user", "session", "ip"];
const LABEL_WORDS: [&str; 10] =
    ["status", "code", "type", "kind", "level", "version", "port", "zip", "year", "category"];
const MONEY_WORDS: [&str; 7] = ["amount", "price", "cost", "revenue", "fee", "total", "tax"];
const WAIT_WORDS: [&str; 4] = ["latency", "duration", "elapsed", "ms"];
const LEVEL_WORDS: [&str; 10] =
    ["temperature", "temp", "ratio", "rate", "score", "percent", "position", "age", "lat", "lon"];

const MAX_KEYS: usize = 2;
const MAX_KEY_VALUES: usize = 200;
const MAX_KEY_BYTES: usize = 200;
const MAX_NUMBERS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Time,
    Key,
    Sum,
    /// A number that means nothing when it is added up.
    Level,
    /// A duration, whose tail matters.
    Wait,
    Distinct,
    None,
}

/// Gives each value its use, and mends its type to suit that.
pub fn choose(profiles: Vec<Profile>) -> Vec<(Profile, Use)> {
    let mut all: Vec<_> = profiles.into_iter().filter(can_be_declared).map(with_type).collect();
    let mut uses = vec![Use::None; all.len()];
    let mut assign = |limit, rank: fn(&Profile) -> Option<i64>, choice: fn(&Profile) -> Use| {
        let free = (0..all.len()).filter(|at| uses[*at] == Use::None && all[*at].present > 0);
        let mut ranked: Vec<_> = free.filter_map(|at| Some((rank(&all[at])?, at))).collect();
        ranked.sort_unstable();
        ranked.into_iter().take(limit).for_each(|(_, at)| uses[at] = choice(&all[at]));
    };
    assign(1, time_rank, |_| Use::Time);
    assign(MAX_KEYS, key_rank, |_| Use::Key);
    assign(MAX_NUMBERS, |it| is_quantity(it).then_some(0), measure_of);
    assign(1, distinct_rank, |_| Use::Distinct);
    for profile in &mut all {
        // A float can't add up cents exactly.
        if profile.field_type == FieldType::Float && profile.is_named(&MONEY_WORDS) {
            profile.field_type = FieldType::Decimal { precision: 28, scale: 6 };
        }
    }
    all.into_iter().zip(uses).collect()
}

/// A field's `from` has no way to spell these.
fn can_be_declared(profile: &Profile) -> bool {
    let path = profile.leaf.path.to_string();
    profile.leaf.path.to_element().is_empty()
        && !path.contains("${")
        && !path.contains(char::is_control)
}

/// A number is a time if nearly all its values fit one unit, and its name or its nearness to the
/// records' own timestamps says so too: an id can be of any size.
fn with_type(mut profile: Profile) -> Profile {
    if matches!(profile.field_type, FieldType::Timestamp(_)) {
        return profile;
    }
    let middle = median(profile.counts.iter().map(|(count, _)| *count));
    let Some(unit) = middle.and_then(TimeUnit::likely) else { return profile };
    let fitting = profile.counts.iter().filter(|(count, _)| TimeUnit::likely(*count) == Some(unit));
    let is_near = distance_us(&profile, unit).is_some_and(|it| it < 30 * MICROS_PER_DAY);
    if is_nearly_all(fitting.count(), profile.present)
        && (profile.is_named(&TIME_WORDS) || is_near && !profile.is_named(&ID_WORDS))
    {
        profile.field_type = FieldType::Timestamp(Some(unit));
        for (count, _) in &mut profile.counts {
            *count = unit.to_micros(*count).unwrap_or(0);
        }
    }
    profile
}

/// Of the times that events have and that lie in the past, the nearest to their publishing.
fn time_rank(profile: &Profile) -> Option<i64> {
    let FieldType::Timestamp(_) = profile.field_type else { return None };
    let latest_us = now_us() + MICROS_PER_DAY / 24;
    let is_valid = |time: i64| TimeUnit::likely(time) == Some(TimeUnit::Micros) && time < latest_us;
    let valid = profile.counts.iter().filter(|(time, _)| is_valid(*time)).count();
    // Within an hour the writer's order decides, since a relay's own stamp is always nearest.
    let hours = distance_us(profile, TimeUnit::Micros).unwrap_or(0) / (MICROS_PER_DAY / 24);
    is_nearly_all(valid, profile.events).then_some(hours)
}

/// Labels with few values that recur; text before numbers and flags, and constants last.
fn key_rank(profile: &Profile) -> Option<i64> {
    let values = profile.distinct.len();
    let recurs = values <= MAX_KEY_VALUES && values * 2 <= profile.present.max(2);
    let is_constant = values == 1;
    let kind = match profile.field_type {
        FieldType::Text if profile.longest_text <= MAX_KEY_BYTES => 0,
        FieldType::Int if !is_quantity(profile) => 1,
        FieldType::Bool => 2,
        _ => return None,
    };
    let is_sparse = profile.present * 2 < profile.events;
    (recurs && !is_sparse).then_some(kind + 3 * i64::from(is_constant))
}

/// An id that recurs, such as a user's, and not one that each event has to itself.
fn distinct_rank(profile: &Profile) -> Option<i64> {
    let is_id = matches!(profile.field_type, FieldType::Text | FieldType::Int)
        && profile.is_named(&ID_WORDS);
    (is_id && !is_nearly_all(profile.distinct.len(), profile.present)).then_some(0)
}

fn is_quantity(profile: &Profile) -> bool {
    matches!(profile.field_type, FieldType::Int | FieldType::Float | FieldType::Decimal { .. })
        && !profile.is_named(&ID_WORDS)
        && !profile.is_named(&LABEL_WORDS)
}

fn measure_of(profile: &Profile) -> Use {
    match (profile.is_named(&WAIT_WORDS), profile.is_named(&LEVEL_WORDS)) {
        (_, true) => Use::Level,
        (true, _) => Use::Wait,
        _ => Use::Sum,
    }
}

/// How far its values usually lie from their records' timestamps.
fn distance_us(profile: &Profile, unit: TimeUnit) -> Option<i64> {
    median(profile.counts.iter().filter_map(|(count, record_ms)| {
        Some((unit.to_micros(*count)? - TimeUnit::Millis.to_micros((*record_ms)?)?).abs())
    }))
}

fn median(numbers: impl Iterator<Item = i64>) -> Option<i64> {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    numbers.get(numbers.len() / 2).copied()
}

fn is_nearly_all(part: usize, whole: usize) -> bool {
    part * 100 >= whole * 95
}
