//! Random expressions over random rows, against PostgreSQL's own values and errors.

mod forms;

use fastrand::Rng;
use jiff::tz::TimeZone;
use tallyfold::core::expr::{EvalError, Event, Expr, Scope};
use tallyfold::core::value::{Field, FieldType, Kind, Row, Value};

use crate::support::{Database, Engine};

const ROWS: usize = 40;
const EXPRESSIONS_A_ZONE: usize = 500;
/// Between them: half-hour changes, a skipped midnight, a repeated one, and an offset of 5:45.
const ZONES: [&str; 6] = [
    "UTC",
    "Europe/Berlin",
    "America/Sao_Paulo",
    "America/Havana",
    "Australia/Lord_Howe",
    "Asia/Kathmandu",
];

const INTS: &str = "0|1|-1|2|3|7|-15|100|40000|2147483648|9223372036854775807|-9223372036854775808";
const FLOATS: &str = "0|1|-1|0.5|1.5|2.5|-2.5|0.1|2.675|1e-7|123456.789|1e15|9.3e18|-1e100";
const DECIMALS: &str = "0|1|-1|0.5|-0.5|2.5|3|0.001|0.07|19.995|-1234.567|10000|999999999.999";
const TEXTS: &str = "|a|b|ab|aab|abab|Ab| a b |a,b,,c|a_b%|/a/12/b?x=1|Éa|éÉß|İǅ|한글|🎧a|a\nb|a\\1|\
                     12| -7 |+3|1.50|.5|1e3|99999999999|t|No|of|o";
const TIMES: &str = "2024-03-31T00:59:59.999999Z|2024-03-31T01:00:00Z|2024-10-27T00:30:00Z|\
                     2024-10-27T01:30:00.25Z|2017-10-15T03:30:00Z|2018-02-18T02:30:00Z|\
                     2024-11-03T04:30:00Z|2024-11-03T05:30:00Z|2024-03-10T12:00:00Z|\
                     2024-04-06T15:10:00Z|2024-10-05T15:40:00Z|2020-12-31T23:30:00Z|\
                     2021-01-03T12:00:00Z|2024-02-29T18:15:00Z|1969-12-31T23:59:59.5Z";

const fn decimal(precision: u8, scale: u8) -> FieldType {
    FieldType::Decimal { precision, scale }
}

/// Each with its type here and in PostgreSQL, and its values.
const COLUMNS: [(&str, FieldType, &str, &str); 14] = [
    ("i", FieldType::Int, "bigint", INTS),
    ("j", FieldType::Int, "bigint", INTS),
    ("small", FieldType::Int, "int", "-9|-2|-1|0|1|1|2|2|3|9"),
    ("x", FieldType::Float, "float8", FLOATS),
    ("y", FieldType::Float, "float8", FLOATS),
    ("price", decimal(12, 3), "numeric(12,3)", DECIMALS),
    ("wide", decimal(38, 6), "numeric(38,6)", "0|3|-0.000007|1.5|12345678901234567890.123456|9e31"),
    ("s", FieldType::Text, "text", TEXTS),
    ("t", FieldType::Text, "text", TEXTS),
    ("sign", FieldType::Text, "text", "|a|ab|,|/| |é|b|\\1|\\&"),
    ("p", FieldType::Bool, "bool", "true|false"),
    ("q", FieldType::Bool, "bool", "true|false"),
    ("began", FieldType::Timestamp(None), "timestamptz", TIMES),
    ("ended", FieldType::Timestamp(None), "timestamptz", TIMES),
];

/// `declared` gives a number the fixed scale and the 38 digits of a decimal here, and cuts nothing.
const FUNCTIONS: &str = "
    create function declared(number numeric, scale int) returns numeric strict language plpgsql as $$
    begin
        if abs(number) >= 10::numeric ^ (38 - scale) then raise numeric_value_out_of_range; end if;
        return number + round(0, scale);
    end $$;
    create function outcomes(expression text) returns setof text language plpgsql as $$
    declare
        query text := format('select coalesce(''='' || (%s)::text, ''null'') from samples', expression);
        outcome text;
    begin
        return query execute 'select unnest(array(' || query || ' order by id))';
    exception when data_exception then
        for wanted in 1..(select count(*) from samples) loop
            begin
                execute query || ' where id = $1' into outcome using wanted;
            exception when data_exception then
                outcome := 'error ' || replace(sqlstate, '22P02', '22003');
            end;
            return next outcome;
        end loop;
    end $$";

#[test]
fn random_expressions_equal_postgresql() {
    let seeds = std::env::var("TALLYFOLD_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    let database = Database::new(Engine::Postgres);
    database.execute(FUNCTIONS);
    let fields = COLUMNS.map(|(name, field_type, ..)| Field::new(name, field_type));
    let (mut differences, mut errors) = (Vec::new(), 0);
    for (seed, zone) in (0..).zip(ZONES.iter().cycle().take(seeds * ZONES.len())) {
        let mut random = Rng::with_seed(seed);
        let rows = fill_samples(&database, &fields, &mut random);
        database.execute(&format!("set time zone '{zone}'"));
        let time_zone = &TimeZone::get(zone).unwrap();
        let scope = Scope { fields: &fields, time_zone, has_repeats: false };
        for _ in 0..EXPRESSIONS_A_ZONE {
            let forms::Written { ours, theirs } = forms::any(&mut random, scope);
            let expr = Expr::parse(&ours, scope).unwrap();
            let canonical = Expr::parse(&expr.to_string(), scope).expect(&ours);
            assert_eq!(canonical.to_string(), expr.to_string(), "{ours}");
            let expected = outcomes(&database, &theirs, expr.kind());
            errors += expected.iter().filter(|it| it.starts_with("error")).count();
            differences.extend(rows.iter().zip(expected).find_map(|(row, expected)| {
                let found = outcome(&expr, row);
                assert_eq!(outcome(&canonical, row), found, "{ours} is not {canonical}");
                let values = shown(&expr, &fields, row);
                (found != expected)
                    .then(|| format!("{ours} in {zone} of {values}: {found:?}, not {expected:?}"))
            }));
        }
    }
    differences.sort_by_key(String::len);
    let shortest = differences[..differences.len().min(40)].join("\n");
    assert!(differences.is_empty(), "{} differ, such as:\n{shortest}", differences.len());
    assert!(errors > 1000, "only {errors} errors were compared");
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Makes the table anew, and gives the same rows.
fn fill_samples(database: &Database, fields: &[Field], random: &mut Rng) -> Vec<Row> {
    let columns = COLUMNS.map(|(name, _, sql_type, _)| format!("{name} {sql_type}")).join(", ");
    let mut sql =
        format!("drop table if exists samples; create table samples (id serial, {columns});");
    let rows = (0..ROWS).map(|_| {
        let mut row = Row::new(fields.len());
        sql += "insert into samples values (default";
        for (index, (.., values)) in COLUMNS.iter().enumerate() {
            let text =
                random.choice(Vec::from_iter(values.split('|'))).filter(|_| random.u8(..12) > 0);
            if let Some(text) = text {
                row.set(index, fields[index].parse_text(text).unwrap().get());
            }
            sql += &format!(", {}", text.map_or("null".into(), quoted));
        }
        sql += ");";
        row
    });
    let rows = rows.collect();
    database.execute(&sql);
    rows
}

fn outcomes(database: &Database, sql: &str, kind: Kind) -> Vec<String> {
    let sql = match kind {
        Kind::Time => format!("(extract(epoch from {sql}) * 1000000)::bigint"),
        _ => sql.into(),
    };
    let outcomes = database.rows(&format!("select outcomes({})", quoted(&sql))).concat();
    assert_eq!(outcomes.len(), ROWS, "{sql}");
    let respell = |outcome: String| match (kind, outcome.strip_prefix('=')) {
        (Kind::Float, Some(number)) => format!("={}", number.parse::<f64>().unwrap()),
        _ => outcome,
    };
    outcomes.into_iter().map(respell).collect()
}

/// An error is given as its SQLSTATE. Text that is no number shares that of one out of range.
fn outcome(expr: &Expr, row: &Row) -> String {
    match expr.eval(Event { row, is_repeat: false }) {
        Ok(Value::Null) => "null".into(),
        Ok(Value::Time(micros)) => format!("={micros}"),
        Ok(value) => format!("={}", value.display(expr.kind())),
        Err(EvalError::Overflow | EvalError::Unreadable) => "error 22003".into(),
        Err(EvalError::NegativeLength) => "error 22011".into(),
        Err(EvalError::DivisionByZero) => "error 22012".into(),
        Err(EvalError::ZeroPosition) => "error 22023".into(),
        Err(other) => other.to_string(),
    }
}

fn shown(expr: &Expr, fields: &[Field], row: &Row) -> String {
    let values = tallyfold::core::value::members(expr.fields()).map(|index| {
        let value = row.get(index).display(fields[index].field_type.kind());
        format!("{}={:?}", fields[index].name, value.to_string())
    });
    Vec::from_iter(values).join(" ")
}
