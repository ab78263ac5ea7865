//! A rollup's meaning as it is stored, and which changes to it keep the stored totals true.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use super::{BucketSize, Function, Measure, Rollup, micros};
use crate::core::value::{FieldSet, Path, Root, members};

/// All that decides what an event adds to a table. Its JSON is part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The first by name, and the others.
    topic: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more_topics: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unnest: Option<String>,
    time: String,
    not_before_us: i64,
    max_ahead_us: i64,
    bucket: Option<String>,
    time_zone: Option<String>,
    group_by: BTreeSet<String>,
    #[serde(rename = "where")]
    condition: Option<String>,
    where_fields: BTreeSet<String>,
    repeats: Option<RepeatRule>,
    pub measures: BTreeMap<String, String>,
    fields: BTreeMap<String, FieldRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RepeatRule {
    by: BTreeSet<String>,
    window_us: i64,
    grace_us: i64,
    drop: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FieldRule {
    #[serde(rename = "type")]
    field_type: String,
    /// Its first path, or else nothing.
    from: String,
    optional: bool,
    default: Option<String>,
    time_zone: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    or_from: Vec<String>,
    /// Those of `expr`, `local`, `format`, `encoding` and `key_format` that are set.
    #[serde(flatten)]
    options: BTreeMap<String, String>,
}

/// How a definition differs from the stored one.
#[derive(Debug, Default, PartialEq)]
pub struct Change {
    pub new_measures: Vec<String>,
    /// Differences that would make the stored totals untrue, in words.
    pub conflicts: Vec<String>,
    /// Whether the table's columns could differ, beyond the new measures.
    pub reshapes_table: bool,
    /// Whether an event that was filtered could now count.
    pub refilters: bool,
    /// Whether the offsets and rejects that are stored could belong to other events.
    pub reads_other_events: bool,
}

impl Definition {
    pub(super) fn of(
        rollup: &Rollup,
        condition_fields: FieldSet,
        used_fields: FieldSet,
        uses_zone: bool,
    ) -> Self {
        let name = |field: &usize| rollup.fields[*field].name.clone();
        let fields = members(condition_fields | used_fields);
        let fields = fields.map(|field| (name(&field), FieldRule::of(rollup, field)));
        let mut topics = Vec::from_iter(rollup.topics.iter().map(ToString::to_string));
        topics.sort_unstable();
        Self {
            topic: topics.remove(0),
            more_topics: topics,
            unnest: rollup.unnest.as_ref().map(Path::to_string),
            time: name(&rollup.time),
            not_before_us: rollup.time_bounds.not_before_us,
            max_ahead_us: micros(rollup.time_bounds.max_ahead),
            bucket: rollup.bucket.map(|size| match size {
                BucketSize::Seconds(seconds) => format!("{seconds}s"),
                BucketSize::Day => "day".into(),
                BucketSize::Week => "week".into(),
                BucketSize::Month => "month".into(),
            }),
            time_zone: (rollup.bucket.is_some() || uses_zone).then(|| zone_name(&rollup.time_zone)),
            group_by: rollup.group_by.iter().map(name).collect(),
            condition: rollup.condition.as_ref().map(ToString::to_string),
            where_fields: members(condition_fields).map(|field| name(&field)).collect(),
            repeats: rollup.repeats.as_ref().map(|repeats| RepeatRule {
                by: repeats.by.iter().map(name).collect(),
                window_us: micros(repeats.window),
                grace_us: micros(repeats.grace),
                drop: repeats.drop,
            }),
            measures: rollup.measures.iter().map(|m| (m.name.clone(), measure_text(m))).collect(),
            fields: fields.collect(),
        }
    }

    /// Enough of the bucket's size to name a bucket by.
    pub fn bucket_kind(&self) -> Option<BucketSize> {
        let is_short = |size: &String| size.ends_with('s');
        self.bucket
            .as_ref()
            .map(|size| if is_short(size) { BucketSize::Seconds(1) } else { BucketSize::Day })
    }

    /// In the order of their names.
    pub fn topics(&self) -> Vec<&str> {
        [&self.topic].into_iter().chain(&self.more_topics).map(String::as_str).collect()
    }

    /// A topic may be added, and one that `is_unread` removed.
    pub fn change_from(&self, stored: &Self, is_unread: impl Fn(&str) -> bool) -> Change {
        let mut change = Change::default();
        change.reshapes_table |= change.compare("bucket", &stored.bucket, &self.bucket);
        change.reshapes_table |= change.compare("group_by", &stored.group_by, &self.group_by);
        change.refilters |= change.compare("where", &stored.condition, &self.condition);
        change.refilters |= change.compare("repeats", &stored.repeats, &self.repeats);
        change.refilters |= change.compare("time", &stored.time, &self.time);
        let (was, now) = (stored.topics(), self.topics());
        let is_kept = |topic: &&str| now.contains(topic);
        if !was.iter().any(is_kept) || !was.iter().all(|it| is_kept(it) || is_unread(it)) {
            change.reads_other_events = change.compare("topic", &was.join(", "), &now.join(", "));
        }
        change.reads_other_events |= change.compare("unnest", &stored.unnest, &self.unnest);
        // Without buckets, it is there only while an expression goes by it.
        if stored.time_zone.is_some() && self.time_zone.is_some() {
            change.refilters |= change.compare("time_zone", &stored.time_zone, &self.time_zone)
                && self.condition.is_some();
        }
        if self.not_before_us > stored.not_before_us || self.max_ahead_us < stored.max_ahead_us {
            change.conflicts.push("`not_before` or `max_ahead` is narrower than it was".into());
        }
        for (name, was) in &stored.measures {
            let what = format!("measure {name}");
            change.reshapes_table |= change.compare(&what, &Some(was), &self.measures.get(name));
        }
        let added = self.measures.keys().filter(|name| !stored.measures.contains_key(*name));
        change.new_measures = added.cloned().collect();
        for (name, was) in &stored.fields {
            let Some(now) = self.fields.get(name) else { continue };
            // A computed key that was null was rejected, unless something else uses it.
            let in_where = stored.where_fields.contains(name);
            if !(now.mends(was, in_where) || stored.is_only_a_key(name) && now.adds_default(was)) {
                change.compare(&format!("field {name}"), was, now);
                change.reshapes_table |= now.field_type != was.field_type;
                change.refilters |= in_where || *name == stored.time;
            }
        }
        change
    }

    /// It goes by the name's letters, so it errs on the side of no.
    fn is_only_a_key(&self, name: &str) -> bool {
        let computed = self.fields.values().filter_map(|field| field.options.get("expr"));
        let is_in = |text: &String| {
            text.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == name)
                || text.contains('"')
        };
        !self.condition.iter().chain(self.measures.values()).chain(computed).any(is_in)
            && self.repeats.iter().all(|repeats| !repeats.by.contains(name))
    }
}

impl Change {
    fn compare<T: PartialEq + Serialize + Debug>(&mut self, what: &str, was: &T, now: &T) -> bool {
        let show = |value| match serde_json::to_string(value) {
            Ok(json) if json != "null" => json,
            _ => "absent".into(),
        };
        if was != now {
            self.conflicts.push(format!("{what} was {} and is now {}", show(was), show(now)));
        }
        was != now
    }
}

impl FieldRule {
    fn of(rollup: &Rollup, position: usize) -> Self {
        let field = &rollup.fields[position];
        let mut paths = field.paths().iter().map(Path::to_string);
        let is_int_key = rollup.has_int_key && field.paths().iter().any(|it| it.root == Root::Key);
        let options = [
            ("expr", rollup.values[position].definition().map(ToString::to_string)),
            ("local", field.is_local.then(|| "true".into())),
            ("format", field.time_format.clone()),
            ("encoding", field.base64_scale.map(|_| "base64".into())),
            ("key_format", is_int_key.then(|| "int".into())),
        ];
        let kind = field.field_type.kind();
        Self {
            field_type: field.field_type.to_string(),
            from: paths.next().unwrap_or_default(),
            optional: field.optional,
            default: field.default.as_ref().map(|value| value.get().display(kind).to_string()),
            time_zone: field.time_zone.as_ref().map(zone_name),
            or_from: paths.collect(),
            options: options
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?)))
                .collect(),
        }
    }

    /// Whether a computed field has got its first default, and is otherwise as it was.
    fn adds_default(&self, was: &Self) -> bool {
        was.options.contains_key("expr") && *was == Self { default: None, ..self.clone() }
    }

    /// Whether it reads as before every event that was not rejected.
    fn mends(&self, was: &Self, in_where: bool) -> bool {
        // Where null was allowed, as it always is in `where`, a default changes what it meant.
        let null_was_rejected = !was.optional && was.default.is_none() && !in_where;
        // Before paths had brackets and quotes, those signs were parts of keys.
        let was_literal = was.from.parse::<Path>().is_err() && !was.from.is_empty();
        let was_from =
            if was_literal { Path::of_name(&was.from).to_string() } else { was.from.clone() };
        // Only a format that begins with the year could read a time that was read without one.
        let mut options = self.options.clone();
        options.retain(|key, format| {
            let could_misread =
                ["%Y", "%F", "%C", "%G", "%y"].iter().any(|it| format.starts_with(it));
            key != "format" || was.options.contains_key(key) || could_misread
        });
        (&self.field_type, &self.from, &self.or_from) == (&was.field_type, &was_from, &was.or_from)
            && options == was.options
            && (self.optional || !was.optional || self.default.is_some())
            && (self.default == was.default || null_was_rejected)
            && (self.time_zone == was.time_zone || was.time_zone.is_none())
    }
}

fn zone_name(zone: &jiff::tz::TimeZone) -> String {
    match zone.iana_name() {
        Some(name) => name.to_owned(),
        None => zone.to_offset(jiff::Timestamp::UNIX_EPOCH).to_string(),
    }
}

fn measure_text(measure: &Measure) -> String {
    let argument = measure.argument.as_ref().map_or("*".into(), ToString::to_string);
    let call = match measure.function {
        Function::Count => format!("count({argument})"),
        Function::Sum => format!("sum({argument})"),
        Function::Avg => format!("avg({argument})"),
        Function::Min => format!("min({argument})"),
        Function::Max => format!("max({argument})"),
        Function::Latest => format!("latest({argument})"),
        Function::Earliest => format!("earliest({argument})"),
        Function::ApproxCountDistinct => format!("approx_count_distinct({argument})"),
        Function::ApproxPercentile(rank) => format!("approx_percentile({argument}, {rank})"),
    };
    match &measure.filter {
        Some(filter) => format!("{call} filter (where {filter})"),
        None => call,
    }
}
