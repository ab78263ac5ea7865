//! Reads every value of the sampled events with the decoder that `run` uses.

use std::sync::Arc;

use compact_str::{CompactString, ToCompactString};
use jiff::tz::TimeZone;

use super::inventory::{Inventory, merged};
use super::profile::{Events, Profile, UNREADABLE, is_nearly_all};
use crate::core::decode::{ANY_DECIMAL, Decoder, Encoding, Json, Leaf, Undecoded, describe_json};
use crate::core::value::{Field, FieldType, MAX_FIELDS, Path, Root, Row, Value};

/// A value is read as each of these, and the first that fits spells it.
const PROBES: [FieldType; 4] =
    [FieldType::Text, ANY_DECIMAL, FieldType::Float, FieldType::Timestamp(None)];
/// Bounds memory where a record holds many events.
const MAX_EVENTS: usize = 10_000;
const MAX_TEXT_DEPTH: usize = 3;

/// Leaves that are found in JSON inside text join the inventory. If there is no event, the error has
/// the cause of the last record that could not be decoded.
pub fn read<'a>(
    inventory: &mut Inventory<'a>,
    unnest: Option<Path>,
) -> Result<Events<'a>, Option<String>> {
    let encoding = Encoding { unnest, ..inventory.encoding.clone() };
    let counts = count_events(inventory, &encoding)?;
    let mut profiles = read_leaves(inventory, &encoding, &counts);
    for _ in 0..MAX_TEXT_DEPTH {
        let inner = Vec::from_iter(profiles.iter().map(|it| (&it.leaf.path, leaves_inside(it))));
        if inner.iter().all(|(_, leaves)| leaves.is_empty()) {
            break;
        }
        for (path, leaves) in inner.into_iter().filter(|(_, leaves)| !leaves.is_empty()) {
            let at = inventory.leaves.iter().position(|leaf| leaf.path == *path);
            at.into_iter().for_each(|at| drop(inventory.leaves.splice(at..=at, leaves.clone())));
        }
        inventory.leaves = merged(inventory.leaves.drain(..));
        profiles = read_leaves(inventory, &encoding, &counts);
    }
    let records = inventory.records.iter().zip(counts);
    let records = records.flat_map(|(record, count)| std::iter::repeat_n(*record, count));
    Ok(Events {
        format: encoding.format,
        unnest: encoding.unnest,
        records: records.collect(),
        profiles,
    })
}

/// How many events of each record are looked at.
fn count_events(
    inventory: &Inventory<'_>,
    encoding: &Encoding,
) -> Result<Vec<usize>, Option<String>> {
    let mut decoder = Decoder::new(encoding, Arc::new([]), inventory.schemas.clone());
    let (mut row, mut last_cause) = (decoder.new_row(), None);
    let most = MAX_EVENTS.div_ceil(inventory.records.len().max(1));
    let counts = Vec::from_iter(inventory.records.iter().map(|record| {
        let mut count = 0;
        if let Err(Undecoded::Bad(cause)) = decoder.for_each_row(*record, &mut row, |_| count += 1)
        {
            last_cause = Some(cause);
        }
        most.min(count)
    }));
    if counts.iter().all(|count| *count == 0) { Err(last_cause) } else { Ok(counts) }
}

fn read_leaves(inventory: &Inventory<'_>, encoding: &Encoding, counts: &[usize]) -> Vec<Profile> {
    let unnested = encoding.unnest.as_ref().map_or(&[][..], |path| &path.steps);
    let leaves = inventory.leaves.iter().filter(|Leaf { path, .. }| {
        let array = path.to_element();
        array.is_empty() || path.root == Root::Payload && unnested.starts_with(array)
    });
    let mut profiles = Vec::from_iter(leaves.cloned().map(Profile::new));
    for profiles in profiles.chunks_mut(MAX_FIELDS / PROBES.len()) {
        let fields = profiles.iter().flat_map(|it| PROBES.map(|probe| field(&it.leaf, probe)));
        let fields: Arc<[Field]> = fields.collect();
        let mut decoder = Decoder::new(encoding, fields.clone(), inventory.schemas.clone());
        let (mut row, mut end) = (decoder.new_row(), 0);
        for (record, count) in inventory.records.iter().zip(counts) {
            end += count;
            // A record can fail here for its key alone. Its values are then absent.
            let _ = decoder.for_each_row(*record, &mut row, |row| {
                let unfilled =
                    profiles.iter_mut().enumerate().filter(|(_, it)| it.values.len() < end);
                unfilled.for_each(|(at, profile)| note(profile, row, at * PROBES.len(), &fields));
            });
            profiles.iter_mut().for_each(|profile| profile.values.resize(end, None));
        }
    }
    profiles
}

fn field(leaf: &Leaf, probe: FieldType) -> Field {
    match leaf.field_type {
        Some(own @ FieldType::Decimal { scale, .. }) if leaf.is_base64 => {
            Field { base64_scale: Some(scale), ..Field::at(leaf.path.clone(), own) }
        }
        _ => Field { time_zone: Some(TimeZone::UTC), ..Field::at(leaf.path.clone(), probe) },
    }
}

fn note(profile: &mut Profile, row: &Row, first: usize, fields: &[Field]) {
    let is_text = row.faulty() >> first & 1 == 0;
    let fitting = (first..first + PROBES.len()).find(|probe| row.get(*probe) != Value::Null);
    let value = fitting.map(|probe| spelled(row.get(probe), fields[probe].field_type));
    profile.values.push(value.or((!is_text).then(|| UNREADABLE.into())));
    profile.is_always_text &= is_text;
}

fn spelled(value: Value<'_>, field_type: FieldType) -> CompactString {
    match value {
        Value::Text(text) => CompactString::from_utf8_lossy(text),
        Value::Float(number) => number.to_compact_string(),
        Value::Decimal(_) if field_type == ANY_DECIMAL => {
            let padded = value.display(field_type.kind()).to_string();
            padded.trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => value.display(field_type.kind()).to_compact_string(),
    }
}

fn leaves_inside(profile: &Profile) -> Vec<Leaf> {
    let parsed = profile.filled().filter(|text| text.trim_start().starts_with(['{', '[']));
    let parsed = Vec::from_iter(parsed.flat_map(|text| Json::parse(text.as_bytes())));
    if !is_nearly_all(parsed.len(), profile.filled().count()) {
        return Vec::new();
    }
    let path = &profile.leaf.path;
    let leaves = parsed.iter().flat_map(|json| describe_json(path, json));
    merged(leaves.filter(|leaf| leaf.path != *path))
}
