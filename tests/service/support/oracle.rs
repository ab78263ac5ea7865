//! What a rollup must hold, by PostgreSQL's own `GROUP BY` over the raw events. It reads the
//! configuration's text and shares no code with tallyfold.

use std::collections::HashMap;

use jiff::SignedDuration;
use serde_json::json;
use toml::Value;

use super::topic::Sent;
use super::{Config, Database, Engine, Meaning, Row};

pub struct Expected {
    /// The key's columns, then the measures.
    pub columns: Vec<String>,
    pub key_length: usize,
    /// By column, how far a value may be off, as a share of the right one.
    pub tolerances: Vec<f64>,
    pub rows: Vec<Row>,
    pub counted: usize,
}

thread_local! {
    static POSTGRES: Database = Database::existing(Engine::Postgres, &super::setting("POSTGRES"));
}

pub fn expected(config: &Config, name: &str, sent: &[Sent]) -> Expected {
    let rollup = &config.table["rollups"][name];
    let stream = &config.table["streams"][text(&rollup["stream"])];
    let condition = rollup.get("where").map_or("true", text);

    let mut keys: Vec<_> = bucket(rollup).map(|sql| ("bucket", sql)).into_iter().collect();
    keys.extend(names(rollup.get("group_by")).map(|name| (name, format!("\"{name}\""))));
    let measures = rollup["measures"].as_table().unwrap();
    let (aggregates, tolerances): (Vec<_>, Vec<_>) =
        measures.values().map(|measure| aggregate(text(measure))).unzip();
    let groups: Vec<_> = keys.iter().map(|(_, sql)| sql.clone()).collect();

    POSTGRES.with(|postgres| {
        postgres.execute(&load(stream, sent));
        postgres.execute(&format!("DELETE FROM raw WHERE ({condition}) IS NOT TRUE"));
        if let Some(repeats) = rollup.get("repeats") {
            mark_repeats(postgres, repeats);
        }
        let rows = postgres.rows(&format!(
            "SELECT {} FROM raw GROUP BY ({}) HAVING count(*) > 0",
            [groups.clone(), aggregates].concat().join(", "),
            groups.join(", "),
        ));
        let key_names = keys.iter().map(|(name, _)| name.to_string());
        Expected {
            columns: key_names.chain(measures.keys().cloned()).collect(),
            key_length: keys.len(),
            tolerances: [vec![0.0; keys.len()], tolerances].concat(),
            rows,
            counted: postgres.number("SELECT count(*) FROM raw") as usize,
        }
    })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn names(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.into_iter().flat_map(|list| list.as_array().unwrap()).map(text)
}

/// Makes the table `raw`, with a column for each field.
fn load(stream: &Value, sent: &[Sent]) -> String {
    let readable = sent.iter().filter_map(|sent| match &sent.event.meaning {
        Meaning::Fields(fields) => Some(json!({
            "p": sent.partition, "o": sent.offset, "e": fields, "t": sent.event.timestamp_ms,
        })),
        _ => None,
    });
    let events = serde_json::Value::from_iter(readable).to_string().replace('\'', "''");
    let fields = stream["fields"].as_table().unwrap();
    let columns: Vec<_> = fields
        .iter()
        .map(|(name, field)| format!("{} AS \"{name}\"", column(name, field)))
        .collect();
    let time = stream.get("time").map(text);
    let time = time.map_or(since_1970("t", "millisecond"), |name| column(name, &fields[name]));
    format!(
        "DROP TABLE IF EXISTS pg_temp.raw;
         CREATE TEMP TABLE raw AS
         SELECT p AS _partition, o AS _offset, {time} AS _time, false AS is_repeat, {}
         FROM json_to_recordset('{events}') AS sent(p int, o bigint, e json, t bigint)",
        columns.join(", ")
    )
}

fn since_1970(number: &str, unit: &str) -> String {
    format!("(timestamptz 'epoch' + ({number} || ' {unit}')::interval)")
}

fn column(name: &str, field: &Value) -> String {
    let kind = text(field.get("type").unwrap_or(field)).trim_end_matches('?');
    // An event's meaning has `$key` and the like as ordinary members.
    let path = field.get("from").map_or(name, text).replace('.', "','");
    let mut value = format!("json_extract_path_text(e, '{path}')");
    if let Some(default) = field.get("default") {
        let default = default.as_str().map_or_else(|| default.to_string(), String::from);
        value = format!("coalesce({value}, '{default}')");
    }
    match (kind, field.get("time_zone")) {
        ("text", _) => format!("{value} COLLATE \"C\""),
        ("int", _) => format!("{value}::numeric::bigint"),
        ("timestamp", Some(zone)) => format!("({value}::timestamp AT TIME ZONE '{}')", text(zone)),
        ("timestamp", None) => format!("{value}::timestamptz"),
        ("timestamp_s", _) => since_1970(&value, "second"),
        ("timestamp_ms", _) => since_1970(&value, "millisecond"),
        ("timestamp_us", _) => since_1970(&value, "microsecond"),
        ("timestamp_ns", _) => since_1970(&format!("{value}::bigint / 1000"), "microsecond"),
        _ => format!("{value}::{kind}"),
    }
}

fn bucket(rollup: &Value) -> Option<String> {
    let local = format!("(_time AT TIME ZONE '{}')", rollup.get("time_zone").map_or("UTC", text));
    let seconds = match text(rollup.get("bucket")?) {
        unit @ ("day" | "week" | "month") => {
            return Some(format!("date_trunc('{unit}', {local})::date"));
        }
        "minute" => 60,
        "hour" => 3600,
        length => length.parse::<SignedDuration>().unwrap().as_secs(),
    };
    // Back by the time since the zone's clock last showed a multiple of the length.
    Some(format!("_time - ({local} - date_bin('{seconds} seconds', {local}, '2000-01-01'))"))
}

/// A measure in PostgreSQL's words, and its tolerance.
fn aggregate(measure: &str) -> (String, f64) {
    let (call, filter) = measure.split_once(" filter (where ").unwrap_or((measure, "true)"));
    let (function, argument) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
    let filter = format!("FILTER (WHERE ({filter}");
    let first = |order: &str| {
        let order = format!("ORDER BY _time {order}, _partition {order}, _offset {order}");
        format!("(array_agg({argument} {order}) {filter} AND ({argument}) IS NOT NULL))[1]")
    };
    match function {
        "latest" => (first("DESC"), 0.0),
        "earliest" => (first("ASC"), 0.0),
        "avg" => (format!("{call} {filter})"), 1e-7),
        // Three standard errors.
        "approx_count_distinct" => (format!("count(DISTINCT {argument}) {filter})"), 0.03),
        "approx_percentile" => {
            let (argument, rank) = argument.rsplit_once(',').unwrap();
            (format!("percentile_disc({rank}) WITHIN GROUP (ORDER BY {argument}) {filter})"), 0.01)
        }
        _ => (format!("{call} {filter})"), 0.0),
    }
}

/// Compares each event with all before it, and forgets nothing: tests keep within `grace`.
fn mark_repeats(postgres: &Database, repeats: &Value) {
    let window = text(&repeats["window"]).parse::<SignedDuration>().unwrap().as_micros();
    let by: Vec<_> = names(repeats.get("by")).map(|name| format!("\"{name}\"")).collect();
    let by = by.join(", ");
    let events = postgres.rows(&format!(
        "SELECT ctid, (extract(epoch FROM _time) * 1000000)::bigint, _partition, {by}
         FROM raw WHERE ROW({by}) IS NOT NULL ORDER BY _partition, _offset"
    ));
    let mut remembered: HashMap<&[String], Vec<i128>> = HashMap::new();
    let mut repeated = vec![];
    for event in &events {
        let time: i128 = event[1].parse().unwrap();
        let earlier = remembered.entry(&event[2..]).or_default();
        if earlier.iter().any(|other| (time - other).abs() < window) {
            repeated.push(format!("\"{}\"", event[0]));
        } else {
            earlier.push(time);
        }
    }
    let drop = repeats.get("drop").and_then(Value::as_bool) == Some(true);
    let change = if drop { "DELETE FROM raw" } else { "UPDATE raw SET is_repeat = true" };
    postgres.execute(&format!("{change} WHERE ctid = ANY ('{{{}}}')", repeated.join(",")));
}
