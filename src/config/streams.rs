//! The `[streams]` section, joined with the rollups that read each stream.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::error::Fault;
use super::names::Names;
use super::reader::{Item, Table};
use super::rollups::{self, Declared};
use super::{Stream, encoding, fields};
use crate::core::problem::Problem;
use crate::core::rollup::TimeBounds;
use crate::core::value::{Field, FieldType, MAX_FIELDS, Path, Root, TimeUnit};

const RECORD_TIME: &str = "$timestamp";
const YEAR_1990_US: i64 = 631_152_000_000_000;
const MAX_TOPICS: usize = 1000;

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
        "topics",
        "format",
        "schemas",
        "message",
        "key_format",
        "key_schemas",
        "key_message",
        "unnest",
        "time",
        "not_before",
        "max_ahead",
        "fields",
    ])?;
    let (topics, encoding) = (topics(table)?, encoding::read(table, has_registry)?);

    let declared = table.table("fields")?;
    let mut fields: Vec<_> =
        declared.items().map(|item| fields::read(&item)).collect::<Result<_, _>>()?;
    let has_own_time = table.get("time").is_some_and(|item| item.written() != Some(RECORD_TIME));
    if fields.len() + usize::from(!has_own_time) > MAX_FIELDS {
        let message = format!("a stream has at most {MAX_FIELDS} fields, its time among them");
        return Err(declared.fault(Problem::new(message).help("declare only what rollups use")));
    }
    for (index, item) in declared.items().enumerate() {
        fields::complete(&mut fields, index, &item, encoding.unnest.as_ref())?;
    }
    let time = time_field(table, &mut fields)?;

    let not_before = table.optional("not_before", |item| item.instant_us(&TimeZone::UTC))?;
    let max_ahead = table.optional("max_ahead", |item| item.duration(Duration::ZERO))?;
    let time_bounds = TimeBounds {
        not_before_us: not_before.unwrap_or(YEAR_1990_US),
        max_ahead: max_ahead.unwrap_or(Duration::from_hours(1)),
    };
    let (name, fields) = (name.into(), fields.into());
    let stream = Stream { name, topics, encoding, fields, rollups: Vec::new() };
    Ok(Declared { stream, time, time_bounds })
}

fn topics(table: &Table<'_>) -> Result<Vec<Arc<str>>, Fault> {
    let list = match (table.get("topic"), table.get("topics")) {
        (Some(_), Some(list)) => {
            let problem = Problem::new("the stream has both `topic` and `topics`");
            return Err(list.key_fault(problem.help("list them all in `topics`")));
        }
        (_, Some(list)) => list,
        _ => return Ok(vec![topic(&table.required("topic", "\"events\"")?)?]),
    };
    let mut topics = Vec::new();
    for item in list.one_or_more()? {
        match topic(&item)? {
            name if topics.contains(&name) => {
                return Err(item.fault(Problem::new(format!("`{name}` is listed twice"))));
            }
            name => topics.push(name),
        }
    }
    match topics.len() {
        1..=MAX_TOPICS => Ok(topics),
        _ => Err(list.must_be(&format!("a list of 1 to {MAX_TOPICS} topics"))),
    }
}

fn topic(item: &Item<'_>) -> Result<Arc<str>, Fault> {
    if item.list().is_ok() {
        return Err(
            item.fault(Problem::new("this is one topic's name").help("list several in `topics`"))
        );
    }
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    Some(item.text()?)
        .filter(|name| (1..=249).contains(&name.len()) && name.chars().all(is_allowed))
        .map(Arc::from)
        .ok_or_else(|| {
            item.must_be("one topic's name: up to 249 of a-z, A-Z, 0-9, `.`, `_` and `-`")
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
        let field_type = FieldType::Timestamp(Some(TimeUnit::Millis));
        fields.push(Field::at(Path::of_root(Root::Timestamp), field_type));
        return Ok(fields.len() - 1);
    };
    let position = fields::find(fields, &item)?;
    match &fields[position] {
        Field { field_type: FieldType::Timestamp(_), .. } => Ok(position),
        Field { name, field_type, .. } => Err(item.fault(
            Problem::new(format!("the time field `{name}` is {field_type}, not a timestamp")).help(
                "declare it as timestamp, or for a number as timestamp_s, timestamp_ms, \
                 timestamp_us, timestamp_ns or timestamp_days",
            ),
        )),
    }
}
