//! A rollup's meaning as it is stored, and which changes to it keep the stored totals true.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use super::{BucketSize, Function, Measure, Rollup, micros};
use crate::core::value::{FieldSet, members};

/// All that decides what an event adds to a table. Its JSON is part of the storage format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub topic: String,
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
    from: String,
    optional: bool,
    default: Option<String>,
    time_zone: Option<String>,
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
}

impl Definition {
    pub(super) fn of(rollup: &Rollup, condition_fields: FieldSet, used_fields: FieldSet) -> Self {
        let name = |field: &usize| rollup.fields[*field].name.clone();
        let zone_name = |zone: &jiff::tz::TimeZone| match zone.iana_name() {
            Some(name) => name.to_owned(),
            None => zone.to_offset(jiff::Timestamp::UNIX_EPOCH).to_string(),
        };
        let fields = members(condition_fields | used_fields).map(|position| {
            let field = &rollup.fields[position];
            let kind = field.field_type.kind();
            let rule = FieldRule {
                field_type: field.field_type.to_string(),
                from: field.source.to_string(),
                optional: field.optional,
                default: field.default.as_ref().map(|value| value.get().display(kind).to_string()),
                time_zone: field.time_zone.as_ref().map(zone_name),
            };
            (field.name.clone(), rule)
        });
        Self {
            topic: rollup.topic.clone(),
            time: name(&rollup.time),
            not_before_us: rollup.time_bounds.not_before_us,
            max_ahead_us: micros(rollup.time_bounds.max_ahead),
            bucket: rollup.bucket.map(|size| match size {
                BucketSize::Seconds(seconds) => format!("{seconds}s"),
                BucketSize::Day => "day".into(),
                BucketSize::Week => "week".into(),
                BucketSize::Month => "month".into(),
            }),
            time_zone: rollup.bucket.map(|_| zone_name(&rollup.time_zone)),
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

    pub fn change_from(&self, stored: &Self) -> Change {
        let mut change = Change::default();
        change.reshapes_table |= change.compare("bucket", &stored.bucket, &self.bucket);
        change.reshapes_table |= change.compare("group_by", &stored.group_by, &self.group_by);
        change.refilters |= change.compare("where", &stored.condition, &self.condition);
        change.refilters |= change.compare("repeats", &stored.repeats, &self.repeats);
        change.refilters |= change.compare("time", &stored.time, &self.time);
        change.compare("topic", &stored.topic, &self.topic);
        change.compare("time_zone", &stored.time_zone, &self.time_zone);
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
            let in_where = stored.where_fields.contains(name);
            if !now.mends(was, in_where) {
                change.compare(&format!("field {name}"), was, now);
                change.reshapes_table |= now.field_type != was.field_type;
                change.refilters |= in_where || *name == stored.time;
            }
        }
        change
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
    /// Whether it reads as before every event that was not rejected.
    fn mends(&self, was: &Self, in_where: bool) -> bool {
        // Where null was allowed, as it always is in `where`, a default changes what it meant.
        let null_was_rejected = !was.optional && was.default.is_none() && !in_where;
        (&self.field_type, &self.from) == (&was.field_type, &was.from)
            && (self.optional || !was.optional || self.default.is_some())
            && (self.default == was.default || null_was_rejected)
            && (self.time_zone == was.time_zone || was.time_zone.is_none())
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
