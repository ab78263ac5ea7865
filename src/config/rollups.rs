//! One `[rollups.NAME]` section.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::error::Fault;
use super::names::Names;
use super::reader::{DAY, Item, Table, duration_text, parse_duration};
use super::{Stream, fields, measures};
use crate::core::decode::KeyEncoding;
use crate::core::expr::{Expr, Scope};
use crate::core::problem::Problem;
use crate::core::rollup::{BucketSize, Repeats, Rollup, Start, TimeBounds};
use crate::core::value::{Field, FieldType, Path, Root, TimeUnit};

pub const KEYS: [&str; 9] =
    ["stream", "bucket", "time_zone", "group_by", "where", "measures", "repeats", "keep", "start"];
const MAX_KEY_FIELDS: usize = 16;

/// A stream, with what each of its rollups takes from it.
pub struct Declared {
    pub stream: Stream,
    pub time: usize,
    pub time_bounds: TimeBounds,
}

pub fn read(
    name: &str,
    table: &Table<'_>,
    source: &Declared,
    is_postgres: bool,
) -> Result<Rollup, Fault> {
    let fields = &source.stream.fields;
    let time_zone = table.optional("time_zone", Item::time_zone)?.unwrap_or(TimeZone::UTC);
    let bucket = table.optional("bucket", bucket)?;
    let mut columns = Names::of_columns(bucket.is_some(), is_postgres);
    let group_by = table.optional("group_by", |list| group_by(list, fields, &mut columns))?;
    let repeats = table.optional("repeats", |item| repeats(&item.table()?, &source.stream))?;

    let scope = Scope { fields, time_zone: &time_zone, has_repeats: false };
    let values = (0..fields.len()).map(|field| Expr::of_field(field, scope));
    let values = values.collect::<Result<_, _>>().map_err(|problem| table.fault(problem))?;
    if let Some(item) = table.get("time_zone").filter(|_| bucket.is_some()) {
        check_days(&fields[source.time], &time_zone).map_err(|problem| item.fault(problem))?;
    }
    let condition = table.optional("where", |item| {
        Expr::parse_condition(&item.text()?, scope).map_err(|problem| item.fault(problem))
    })?;
    let scope = Scope { has_repeats: repeats.is_some(), ..scope };
    let measures = measures::read(&table.table("measures")?, scope, &mut columns)?;

    Ok(Rollup {
        name: name.into(),
        topics: source.stream.topics.clone(),
        unnest: source.stream.encoding.unnest.clone(),
        has_int_key: matches!(source.stream.encoding.key, KeyEncoding::Int),
        fields: fields.clone(),
        values,
        time: source.time,
        time_bounds: source.time_bounds,
        bucket,
        group_by: group_by.unwrap_or_default(),
        condition,
        measures,
        repeats,
        keep: table.optional("keep", |item| keep(item, bucket))?,
        start: table.optional("start", |item| start(item, &time_zone))?.unwrap_or(Start::Earliest),
        time_zone,
    })
}

/// West of Greenwich, midnight in UTC is still the day before.
fn check_days(time: &Field, zone: &TimeZone) -> Result<(), Problem> {
    let winter = jiff::Timestamp::constant(1_768_000_000, 0);
    let is_days = time.field_type == FieldType::Timestamp(Some(TimeUnit::Days));
    if !is_days || time.time_zone.is_some() || !zone.to_offset(winter).is_negative() {
        return Ok(());
    }
    let (name, zone) = (&time.name, zone.iana_name().unwrap_or_default());
    Err(Problem::new(format!(
        "a day in `{name}` begins at midnight in UTC, which here is the day before"
    ))
    .help(format!(
        "give the field `time_zone = \"{zone}\"` and `local = true` to keep its dates; or `local = \
         false` with it if they are UTC's"
    )))
}

fn bucket(item: &Item<'_>) -> Result<BucketSize, Fault> {
    let Some(length) = parse_duration(&item.text()?) else {
        let named = [
            ("minute", BucketSize::Seconds(60)),
            ("hour", BucketSize::Seconds(3600)),
            ("day", BucketSize::Day),
            ("week", BucketSize::Week),
            ("month", BucketSize::Month),
        ];
        return item.choice("bucket", &named);
    };
    match length.as_secs() {
        _ if length == DAY => Ok(BucketSize::Day),
        seconds if length.subsec_nanos() == 0 && DAY.as_secs().is_multiple_of(seconds) => {
            Ok(BucketSize::Seconds(seconds as u32))
        }
        _ => {
            Err(item.must_be("day, week, month, or whole seconds that divide a day, like \"15m\""))
        }
    }
}

fn keep(item: &Item<'_>, bucket: Option<BucketSize>) -> Result<Duration, Fault> {
    let (keep, text) = (item.duration(Duration::from_secs(1))?, item.scalar()?);
    let Some(length) = bucket.map(BucketSize::length).filter(|length| keep < *length) else {
        return Ok(keep);
    };
    let help = match text.strip_suffix(['m', 'M']).and_then(|number| number.parse::<u64>().ok()) {
        Some(months) => format!("`m` is minutes; for {months} months write \"{}d\"", months * 31),
        None => format!("write at least \"{}\"", duration_text(length)),
    };
    let problem = "`keep` is shorter than one bucket, so each would be deleted as soon as it ends";
    Err(item.fault(Problem::new(problem).help(help)))
}

fn start(item: &Item<'_>, zone: &TimeZone) -> Result<Start, Fault> {
    if item.scalar()?.starts_with(|first: char| first.is_ascii_digit()) {
        return item.instant_us(zone).map(Start::At);
    }
    item.choice("start", &[("earliest", Start::Earliest), ("latest", Start::Latest)])
}

fn group_by(list: &Item<'_>, fields: &[Field], columns: &mut Names) -> Result<Vec<usize>, Fault> {
    key_fields(list, fields, |field @ Field { name, optional, default, .. }| {
        if *optional && default.is_none() && !field.is_computed() {
            return Err(Problem::new(format!("`{name}` may be null, which no key can be"))
                .help("give the field a default, as in { type = \"text\", default = \"\" }"));
        }
        columns.add(name)
    })
}

fn repeats(table: &Table<'_>, Stream { topics, fields, .. }: &Stream) -> Result<Repeats, Fault> {
    table.only(&["by", "window", "grace", "drop", "partitioned"])?;
    let list = table.required("by", "[\"event_id\"]")?;
    let by = key_fields(&list, fields, |_| Ok(()))?;
    if by.is_empty() {
        return Err(list.must_be("a list of one field or more"));
    }
    let partitioned = table.optional("partitioned", Item::flag)?.unwrap_or(false);
    let is_topic = |field: &usize| fields[*field].paths() == [Path::of_root(Root::Topic)];
    if topics.len() > 1 && !partitioned && !by.iter().any(is_topic) {
        let problem =
            Problem::new("repeats are found within a partition, and the stream has several topics");
        return Err(list.fault(problem.help(
            "to find them in each topic apart, add a field with `from = \"$topic\"` to `by`; or set \
             `partitioned = true` if one identity always goes to one partition of one topic",
        )));
    }
    let grace = table.optional("grace", |item| item.duration(Duration::ZERO))?;
    Ok(Repeats {
        by,
        window: table.required("window", "\"10s\"")?.duration(Duration::from_millis(1))?,
        grace: grace.unwrap_or(Duration::from_mins(5)),
        drop: table.optional("drop", Item::flag)?.unwrap_or(false),
        partitioned,
    })
}

fn key_fields(
    list: &Item<'_>,
    fields: &[Field],
    mut check: impl FnMut(&Field) -> Result<(), Problem>,
) -> Result<Vec<usize>, Fault> {
    let items = list.list()?;
    if items.len() > MAX_KEY_FIELDS {
        return Err(list.must_be(&format!("a list of at most {MAX_KEY_FIELDS} fields")));
    }
    let mut positions = Vec::new();
    for item in items {
        let position = fields::find(fields, &item)?;
        let field @ Field { name, .. } = &fields[position];
        if positions.contains(&position) {
            return Err(item.fault(Problem::new(format!("`{name}` is listed twice"))));
        }
        if field.field_type == FieldType::Float {
            let problem =
                Problem::new(format!("`{name}` is a float, which is too inexact for a key"));
            return Err(item.fault(problem.help("declare it as a decimal, an int or text")));
        }
        check(field).map_err(|problem| item.fault(problem))?;
        positions.push(position);
    }
    Ok(positions)
}
