//! The text of the streams and their rollups.

use indexmap::IndexSet;

use super::choose::Choice;
use super::declaration::{self, array_of};
use super::event_time::{WALL_CLOCK_LEAD_HOURS, is_relays};
use super::inventory::Inventory;
use super::numbers::Quantity;
use super::repeats::{Partitioning, Repeats};
use super::spelling::{
    absolute, identifier, in_sql, key, list, quoted, quoted_path, shortened, unique,
};
use super::{Topic, envelope};
use crate::config::Names;
use crate::core::decode::KeyEncoding;
use crate::core::value::Root;

const MAX_LISTED: usize = 8;

pub fn streams(topic: &Topic<'_>, inventory: &Inventory<'_>, choices: &[Choice]) -> String {
    let (mut text, mut tables) = (String::new(), Names::of_tables());
    for (position, choice) in choices.iter().enumerate() {
        let mut stream = identifier(topic.name);
        if let Some(array) = choice.unnest.as_ref().filter(|_| position > 0) {
            let array = identifier(array.keys().next_back().unwrap_or_default());
            stream = format!("{}_{}", shortened(&stream), shortened(&array));
        }
        let stem = if position > 0 { &stream } else { shortened(&stream) };
        let table = key(&unique(&mut tables, &format!("{stem}_daily")));
        let mut columns = Names::of_columns(true, true);
        for taken in ["is_repeat", "events"] {
            columns.add(taken).expect("they are the first");
        }
        let names = declaration::names(choice, &mut columns);

        text += &format!("\n[streams.{}]\n{}", key(&stream), source(topic, inventory, choice));
        text += &time(choice, &names);
        text += &format!(
            "\n# An event that lacks a field is rejected, unless the field has a ? or a default.\n\
             [streams.{}.fields]\n{}{}",
            key(&stream),
            declaration::used(choice, &names),
            declaration::unused(choice, &names, position > 0),
        );
        if position == 0 {
            text += &other_arrays(inventory, choices);
        }
        text += &format!(
            "\n# The table: a row for each bucket and key.\n[rollups.{table}]\nstream = {}\n{}",
            quoted(&stream),
            rollup(choice, &names),
        );
        if position > 0 && choices[0].repeats.is_some() {
            text += "# The elements of a repeated event are counted again here.\n";
        }
        text += &format!("\n[rollups.{table}.measures]\n{}", measures(choice, &names, columns));
    }
    text
}

fn source(topic: &Topic<'_>, inventory: &Inventory<'_>, choice: &Choice) -> String {
    let mut text =
        format!("topic = {}\nformat = \"{}\"\n", quoted(topic.name), inventory.encoding.format);
    if !topic.schemas.is_empty() {
        text += &format!("schemas = {}\n", list(topic.schemas.iter().map(|file| absolute(file))));
    }
    text.extend(topic.message.map(|name| format!("message = {}\n", quoted(name))));
    match &inventory.encoding.key {
        KeyEncoding::Text => {}
        KeyEncoding::Int => text += "key_format = \"int\"\n",
        KeyEncoding::Structured(key) => text += &format!("key_format = \"{}\"\n", key.format),
    }
    if let Some(elements) = &choice.unnest {
        let array = quoted_path(&array_of(&elements.steps));
        text += &format!("unnest = {array} # each element is an event\n");
    }
    text
}

fn time(choice: &Choice, names: &[String]) -> String {
    let Some((time, others)) = choice.times.split_first() else {
        return "# No field looked like the event's time, so the record's timestamp is used.\n"
            .into();
    };
    let mut text = String::from("# When an event happened, which decides its bucket.\n");
    if is_relays(&choice.profiles[*time]) {
        text += "# No time looked like the event's own. This may be when it was passed on.\n";
    }
    if !others.is_empty() {
        let others = Vec::from_iter(others.iter().take(MAX_LISTED).map(|at| names[*at].as_str()));
        text += &format!("# It was chosen over: {}.\n", others.join(", "));
    }
    text += &format!("time = {}\n", quoted(&names[*time]));
    if choice.profiles[*time].field.time_zone.is_some() {
        text += &format!(
            "max_ahead = \"{WALL_CLOCK_LEAD_HOURS}h\" # remove this once the time's zone is certain\n"
        );
    }
    text
}

fn other_arrays(inventory: &Inventory<'_>, choices: &[Choice]) -> String {
    let unnested = choices.iter().find_map(|it| it.unnest.as_ref()).map_or(&[][..], |it| &it.steps);
    let paths = inventory.leaves.iter().map(|leaf| &leaf.path);
    let arrays: IndexSet<_> = paths
        .filter(|path| path.root == Root::Payload && !envelope::is_history(path))
        .filter(|path| !unnested.starts_with(path.to_element()))
        .map(|path| array_of(path.to_element()).to_string())
        .collect();
    match Vec::from_iter(arrays.into_iter().take(MAX_LISTED)).join(", ") {
        arrays if arrays.is_empty() => arrays,
        arrays => format!("# Arrays that a stream with `unnest` could count: {arrays}\n"),
    }
}

fn rollup(choice: &Choice, names: &[String]) -> String {
    // In the zone of a wall clock, a day is the one that the events name.
    let zone =
        choice.time().and_then(|at| choice.profiles[at].field.time_zone.as_ref()?.iana_name());
    let mut text = format!(
        "bucket = \"day\" # or minute, hour, week, month\ntime_zone = {}\ngroup_by = {}{}\n",
        quoted(zone.unwrap_or("UTC")),
        list(choice.keys.iter().map(|at| quoted(&names[*at]))),
        if choice.keys.is_empty() {
            " # no value in the sample both varied and recurred"
        } else {
            ""
        },
    );
    if let Some(at) = choice.operation {
        text += &format!(
            "# Only Debezium's inserts and snapshot rows count: an update or a delete changes no\n\
             # total. A snapshot that is taken again is counted again.\nwhere = {}\n",
            quoted(&format!("{} in ('c', 'r')", in_sql(&names[at]))),
        );
    }
    text.extend(choice.repeats.as_ref().map(|found| repeats(found, names)));
    text
}

fn repeats(Repeats { by, seen, partitioning }: &Repeats, names: &[String]) -> String {
    let (id, by) = (&names[by[0]], list(by.iter().map(|at| quoted(&names[*at]))));
    let finding =
        format!("# Sampled events that repeat an earlier one, with the same {id}: {seen}.");
    let setting = |rest| format!("repeats = {{ by = {by}, window = \"1h\", drop = true{rest} }}\n");
    match partitioning {
        Partitioning::RecordKey => format!("{finding} Each counts once.\n{}", setting("")),
        Partitioning::OnePartition => format!(
            "{finding} Each counts once,\n# as long as the topic has one partition.\n{}",
            setting(", partitioned = true"),
        ),
        Partitioning::Unknown => format!(
            "{finding} They are counted again.\n\
             # If one {id} always goes to one partition, declare that field and add:\n# {}",
            setting(", partitioned = true"),
        ),
    }
}

fn measures(choice: &Choice, names: &[String], mut columns: Names) -> String {
    let mut text = String::from("events = \"count(*)\"\n");
    let mut add = |prefix: &str, name: &str, sql: String, remark: &str| {
        let column = unique(&mut columns, &format!("{prefix}_{}", identifier(name)));
        text += &format!("{} = {}{remark}\n", key(&column), quoted(&sql));
    };
    for (at, quantity) in &choice.numbers {
        let name = &names[*at];
        let functions: &[_] = match quantity {
            Quantity::Level => &[("avg", "avg", ""), ("max", "max", "")],
            Quantity::Wait => &[("avg", "avg", ""), ("p99", "approx_percentile", ", 0.99")],
            _ if choice.profiles[*at].name.has("total") => &[("sum", "sum", "")],
            _ => &[("total", "sum", "")],
        };
        for (prefix, function, rest) in functions {
            add(prefix, name, format!("{function}({}{rest})", in_sql(name)), "");
        }
    }
    let named = |word| {
        let mut numbers = choice.numbers.iter().map(|(at, _)| *at);
        numbers.find(|at| choice.profiles[*at].name.ends_in(word)).map(|at| in_sql(&names[at]))
    };
    if let (Some(price), Some(count), Some(_)) =
        (named("price"), named("quantity qty"), &choice.unnest)
    {
        add(
            "total",
            "value",
            format!("sum({price} * {count})"),
            " # if the price is that of one unit",
        );
    }
    if let Some(name) = choice.distinct.map(|at| &names[at]) {
        add("distinct", name, format!("approx_count_distinct({})", in_sql(name)), "");
    }
    text
}
