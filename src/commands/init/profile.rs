//! What a sample says about each value in a topic's events.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::tz::TimeZone;

use crate::core::decode::{
    Decoder, Description, Encoding, Format, Leaf, OwnedRecord, Undecoded, describe,
    describe_schemas,
};
use crate::core::problem::Problem;
use crate::core::value::{Field, FieldType, MAX_FIELDS, Path, Row, Value};
use crate::error::{Error, Result};
use crate::services::registry::Registry;

/// Events whose keys are data, as in a map of ids, would give no end of paths.
const MAX_LEAVES: usize = 1024;

pub struct Profile {
    pub leaf: Leaf,
    pub field_type: FieldType,
    /// The events that could be decoded.
    pub events: usize,
    /// Those of them with a valid value here.
    pub present: usize,
    pub distinct: HashSet<u64>,
    pub longest_text: usize,
    /// Each value that is a number or a time, as a whole number, with its record's timestamp.
    pub counts: Vec<(i64, Option<i64>)>,
}

pub async fn of_records(
    topic: &str,
    records: &[OwnedRecord],
    local: Option<&Encoding>,
    registry: Option<&Registry>,
) -> Result<(Format, Vec<Profile>)> {
    let schemas = registry.map(Registry::schemas);
    let (mut descriptions, mut last_cause) = (Vec::new(), None);
    for record in records.iter().filter(|record| record.payload.is_some()) {
        loop {
            match (describe(record, schemas.as_deref()), registry) {
                (Err(Undecoded::NeedsSchema(id)), Some(registry)) => {
                    registry
                        .try_resolve(id, None)
                        .await
                        .map_err(|it| Error::failed(it.to_string()))?;
                    continue;
                }
                (Ok(description), _) => descriptions.push(description),
                (Err(Undecoded::Bad(cause)), _) => last_cause = Some(cause),
                (Err(Undecoded::NeedsSchema(_)), None) => {}
            }
            break;
        }
    }
    let descriptions = local.map_or(descriptions, describe_schemas);
    let format = [Format::Json, Format::Avro, Format::Protobuf]
        .into_iter()
        .max_by_key(|format| descriptions.iter().filter(|it| it.format == *format).count())
        .filter(|_| !descriptions.is_empty());
    let unreadable = |cause: Option<String>| {
        Error::Failed(match cause {
            Some(cause) => Problem::new(format!(
                "no sampled event of {topic} can be read; of the last: {cause}"
            ))
            .help(
                "name the \
                 Schema Registry with --registry, or the writer's .avsc or .proto with --schema",
            ),
            None => Problem::new(format!("{topic} has no events to learn from"))
                .help("publish some first"),
        })
    };
    let format = format.ok_or_else(|| unreadable(last_cause))?;

    let encoding = local.cloned().unwrap_or(Encoding::without_schemas(format));
    let mut profiles = merge(descriptions.into_iter().filter(|it| it.format == format));
    let mut last_cause = None;
    for profiles in profiles.chunks_mut(MAX_FIELDS) {
        let fields: Arc<[Field]> = profiles.iter().map(Profile::field).collect();
        let mut decoder = Decoder::new(&encoding, fields, schemas.clone());
        let mut row = Row::new(profiles.len());
        for record in records.iter().filter(|record| record.payload.is_some()) {
            match decoder.decode(record, &mut row) {
                Ok(_) => {
                    (0..).zip(&mut *profiles).for_each(|(at, it)| it.note(row.get(at), record));
                }
                Err(Undecoded::Bad(cause)) => last_cause = Some(cause),
                Err(Undecoded::NeedsSchema(_)) => {}
            }
        }
    }
    match profiles.first() {
        Some(profile) if profile.events == 0 => Err(unreadable(last_cause)),
        _ => Ok((format, profiles)),
    }
}

/// A path takes the type that most events give it: one malformed value must not turn a number or
/// a time into text. Numbers widen to hold each other.
fn merge(descriptions: impl Iterator<Item = Description>) -> Vec<Profile> {
    let mut by_path: IndexMap<Path, Vec<(Leaf, usize)>> = IndexMap::new();
    for leaf in descriptions.flat_map(|description| description.leaves) {
        if by_path.len() < MAX_LEAVES || by_path.contains_key(&leaf.path) {
            let kinds = by_path.entry(leaf.path.clone()).or_default();
            match kinds.iter_mut().find(|(known, _)| *known == leaf) {
                Some((_, events)) => *events += 1,
                None => kinds.push((leaf, 1)),
            }
        }
    }
    by_path.retain(|path, _| path.to_element().is_empty());
    let profiles = by_path.into_values().filter_map(|kinds| {
        let typed = || kinds.iter().filter(|(leaf, _)| leaf.field_type.is_some());
        let (mut leaf, most) = typed().max_by_key(|(_, events)| *events)?.clone();
        for (other, events) in &kinds {
            let mut wider = leaf.clone();
            wider.widen(other.field_type);
            if wider.field_type != Some(FieldType::Text) || events * 10 > most {
                leaf = wider;
            }
            leaf.nullable |= other.nullable;
        }
        Some(Profile {
            field_type: leaf.field_type?,
            leaf,
            events: 0,
            present: 0,
            distinct: HashSet::new(),
            longest_text: 0,
            counts: Vec::new(),
        })
    });
    profiles.collect()
}

impl Profile {
    fn field(&self) -> Field {
        Field {
            time_zone: self.leaf.needs_time_zone.then_some(TimeZone::UTC),
            ..Field::at(self.leaf.path.clone(), self.field_type)
        }
    }

    fn note(&mut self, value: Value<'_>, record: &OwnedRecord) {
        self.events += 1;
        let count = match value {
            Value::Null => return,
            Value::Int(count) | Value::Time(count) => Some(count),
            Value::Float(number) => Some(number as i64),
            Value::Text(text) => {
                self.longest_text = self.longest_text.max(text.len());
                str::from_utf8(text).ok().and_then(|text| text.parse().ok())
            }
            Value::Bool(_) | Value::Decimal(_) => None,
        };
        self.present += 1;
        self.counts.extend(count.map(|count| (count, record.timestamp_ms)));
        let text = value.display(self.field_type.kind()).to_string();
        self.distinct.insert(xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
    }

    pub fn may_be_null(&self) -> bool {
        self.leaf.nullable || self.present < self.events
    }

    /// Whether its last name has one of these words, in snake_case, kebab-case or camelCase.
    pub fn is_named(&self, words: &[&str]) -> bool {
        let (mut spaced, mut was_lower) = (String::new(), false);
        for letter in self.leaf.path.keys().next_back().unwrap_or_default().chars() {
            spaced.extend((was_lower && letter.is_uppercase()).then_some(' '));
            spaced.extend(letter.to_lowercase());
            was_lower = letter.is_lowercase();
        }
        spaced.split(|letter: char| !letter.is_alphanumeric()).any(|word| words.contains(&word))
    }
}
