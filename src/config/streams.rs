//! The `[streams]` section, joined with the rollups that read each stream.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::error::Fault;
use super::names::Names;
use super::reader::{Item, Table};
use super::rollups::{self, Declared};
use super::{Stream, fields};
use crate::core::decode::{Encoding, Format};
use crate::core::problem::Problem;
use crate::core::rollup::TimeBounds;
use crate::core::value::{Field, FieldType, MAX_FIELDS, Source, TimeUnit};

const RECORD_TIME: &str = "$timestamp";
const YEAR_1990_US: i64 = 631_152_000_000_000;
const FORMATS: [(&str, Format); 3] =
    [("avro", Format::Avro), ("json", Format::Json), ("protobuf", Format::Protobuf)];

pub fn read(
    file: &Table<'_>,
    has_registry: bool,
    is_postgres: bool,
) -> Result<Vec<Arc<Stream>>, Fault> {
    let (streams, rollups) = (file.table("streams")?, file.table("rollups")?);
    for (table, what) in [(&streams, "stream"), (&rollups, "rollup")] {
        if table.items().next().is_none() {
            let problem = Problem::new(format!("the configuration has no {what}"));
            return Err(table.fault(problem.help(format!("add a [{what}s.NAME] section"))));
        }
    }
    let declared = streams.items().map(|item| stream(item.key(), &item.table()?, has_registry));
    let mut declared = declared.collect::<Result<Vec<_>, _>>()?;
    let mut tables = Names::of_tables();
    for item in rollups.items() {
        tables.add(item.key()).map_err(|problem| item.key_fault(problem))?;
        let table = item.table()?;
        table.only(&rollups::KEYS)?;
        let names = declared.iter().map(|declared| declared.stream.name.as_str());
        let choices: Vec<_> = names.zip(0..).collect();
        let example = format!("{:?}", choices[0].0);
        let position: usize = table.required("stream", &example)?.choice("stream", &choices)?;
        let rollup = rollups::read(item.key(), &table, &declared[position], is_postgres)?;
        declared[position].stream.rollups.push(Arc::new(rollup));
    }
    Ok(declared.into_iter().map(|declared| Arc::new(declared.stream)).collect())
}

fn stream(name: &str, table: &Table<'_>, has_registry: bool) -> Result<Declared, Fault> {
    table.only(&[
        "topic",
        "format",
        "schemas",
        "message",
        "time",
        "not_before",
        "max_ahead",
        "fields",
    ])?;
    let topic = topic(&table.required("topic", "\"events\"")?)?;
    let encoding = encoding(table, has_registry)?;

    let declared = table.table("fields")?;
    let mut fields = declared.items().map(|item| fields::read(&item)).collect::<Result<_, _>>()?;
    let time = time_field(table, &mut fields)?;
    if fields.len() > MAX_FIELDS {
        let message = format!("a stream has at most {MAX_FIELDS} fields, its time among them");
        return Err(declared.fault(Problem::new(message).help("declare only what rollups use")));
    }

    let not_before = table.optional("not_before", |item| item.instant_us(&TimeZone::UTC))?;
    let max_ahead = table.optional("max_ahead", |item| item.duration(Duration::ZERO))?;
    let time_bounds = TimeBounds {
        not_before_us: not_before.unwrap_or(YEAR_1990_US),
        max_ahead: max_ahead.unwrap_or(Duration::from_hours(1)),
    };
    let (name, fields) = (name.into(), fields.into());
    let stream = Stream { name, topic, encoding, fields, rollups: Vec::new() };
    Ok(Declared { stream, time, time_bounds })
}

fn topic(item: &Item<'_>) -> Result<String, Fault> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    Some(item.text()?)
        .filter(|name| (1..=249).contains(&name.len()) && name.chars().all(is_allowed))
        .ok_or_else(|| {
            item.must_be("one topic's name: up to 249 of a-z, A-Z, 0-9, `.`, `_` and `-`")
        })
}

fn encoding(table: &Table<'_>, has_registry: bool) -> Result<Encoding, Fault> {
    let format_item = table.required("format", "\"json\"")?;
    let format = format_item.choice("format", &FORMATS)?;
    let files = table.optional("schemas", Item::list)?.unwrap_or_default();
    let files = files.iter().map(Item::file).collect::<Result<Vec<_>, _>>()?;
    if format != Format::Json && files.is_empty() && !has_registry {
        let problem = Problem::new("events in this format can't be read without their schema");
        let help = "list the schema files in `schemas`, or add a [registry] with its `url`";
        return Err(format_item.fault(problem.help(help)));
    }
    let message = table.optional("message", Item::nonempty_text)?;
    Encoding::load(format, &files, message.as_deref()).map_err(|cause| {
        let blamed = table.get("schemas").or_else(|| table.get("message"));
        blamed.unwrap_or(format_item).fault(Problem::new(cause))
    })
}

/// Finds the field of the event's time, or adds one for the record's own timestamp.
fn time_field(table: &Table<'_>, fields: &mut Vec<Field>) -> Result<usize, Fault> {
    if let Some(item) = table.table("fields")?.get(RECORD_TIME) {
        let problem =
            Problem::new(format!("the name `{RECORD_TIME}` is taken by the record's time"));
        let help = format!("use another name, with `from = \"{RECORD_TIME}\"`");
        return Err(item.key_fault(problem.help(help)));
    }
    let Some(item) = table.get("time").filter(|item| item.written() != Some(RECORD_TIME)) else {
        let field = Field::new(RECORD_TIME, FieldType::Timestamp(Some(TimeUnit::Millis)));
        fields.push(Field { source: Source::Timestamp, ..field });
        return Ok(fields.len() - 1);
    };
    let position = fields::find(fields, &item)?;
    match &fields[position] {
        Field { field_type: FieldType::Timestamp(_), .. } => Ok(position),
        Field { name, field_type, .. } => Err(item.fault(
            Problem::new(format!("the time field `{name}` is {field_type}, not a timestamp")).help(
                "declare it as timestamp, or for a number as timestamp_s, timestamp_ms, \
                 timestamp_us or timestamp_ns",
            ),
        )),
    }
}
