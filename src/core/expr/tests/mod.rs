mod functions;
mod properties;

use super::*;
use crate::core::value::{FieldType, Value};

const KEYWORDS: [&str; 12] = [
    "order",
    "at",
    "user",
    "key",
    "value",
    "timestamp",
    "end",
    "case",
    "filter",
    "like",
    "interval",
    "select",
];

/// Fields, and one event's values.
struct Sample {
    fields: Vec<Field>,
    row: Row,
}

impl Sample {
    fn of(values: &[(&str, FieldType, Option<&str>)]) -> Self {
        let fields: Vec<_> = values.iter().map(|(name, kind, _)| Field::new(name, *kind)).collect();
        let mut row = Row::new(fields.len());
        for (index, (_, _, text)) in values.iter().enumerate() {
            if let Some(text) = text {
                row.set(index, fields[index].parse_text(text).unwrap().get());
            }
        }
        Self { fields, row }
    }

    fn usual() -> Self {
        let mut values = vec![
            ("n", FieldType::Int, Some("7")),
            ("none", FieldType::Int, None),
            ("x", FieldType::Float, Some("0.1")),
            ("price", FieldType::Decimal { precision: 18, scale: 2 }, Some("19.99")),
            ("fine", FieldType::Decimal { precision: 38, scale: 30 }, Some("0.5")),
            ("huge", FieldType::Decimal { precision: 38, scale: 0 }, Some("9e37")),
            ("name", FieldType::Text, Some("Éa_B%")),
            ("ok", FieldType::Bool, Some("true")),
            ("ts", FieldType::Timestamp(None), Some("2026-11-30T16:00:00Z")),
            ("User \"Id\"", FieldType::Int, Some("3")),
        ];
        values.extend(KEYWORDS.map(|name| (name, FieldType::Int, Some("1"))));
        Self::of(&values)
    }

    fn parse(&self, text: &str) -> Result<Expr, Problem> {
        let time_zone = &TimeZone::get("Asia/Seoul").unwrap();
        Expr::parse(text, Scope { fields: &self.fields, time_zone, has_repeats: true })
    }

    fn result(&self, text: &str) -> String {
        let expr = self.parse(text).unwrap_or_else(|problem| panic!("{text}: {problem}"));
        match expr.eval(Event { row: &self.row, is_repeat: true }) {
            Ok(Value::Null) => "null".into(),
            Ok(value) => value.display(expr.kind()).to_string(),
            Err(EvalError::Overflow) => "overflow".into(),
            Err(error) => format!("{error:?}"),
        }
    }
}

fn assert_results(cases: &[(&str, &str)]) {
    let sample = Sample::usual();
    for (text, expected) in cases {
        assert_eq!(sample.result(text), *expected, "{text}");
    }
}

#[test]
fn null_follows_three_valued_logic() {
    assert_results(&[
        ("none = 1", "null"),
        ("null = null", "null"),
        ("not none = 1", "null"),
        ("none = 1 and false", "false"),
        ("none = 1 and ok", "null"),
        ("none = 1 or ok", "true"),
        ("none + 1 is null", "true"),
        ("n is not null and is_repeat", "true"),
        ("n in (7, null)", "true"),
        ("n not in (1, null)", "null"),
        ("none in (1, 2)", "null"),
        ("n between 8 and none", "false"),
        ("n not between 1 and none", "null"),
        ("coalesce(none, null, 1.5)", "1.5"),
        ("case when none = 1 then 1 else 2 end", "2"),
        ("case none when null then 1 end", "null"),
        ("case n when 1 then 'a' when 7.0 then 'b' end", "b"),
        ("lower(null) like 'a'", "null"),
    ]);
}

#[test]
fn numbers_stay_exact_unless_a_float_takes_part() {
    assert_results(&[
        ("1 + 2 * -n", "-13"),
        ("n-1 - -1", "7"),
        ("n<-1 or n>=-1", "true"),
        ("0.1 + 0.2 = 0.3", "true"),
        ("price * n * 0.125", "17.49125"),
        ("price - 20", "-0.01"),
        ("1_000 * 1.5e3", "1500000"),
        ("x = 0.1", "true"),
        ("x + 0.2 = 0.3", "false"),
        ("x * 5 = fine", "true"),
        ("n in (1.5, 7.00)", "true"),
        ("huge > fine and -huge < fine", "true"),
        ("-9223372036854775808 < 9223372036854775808", "true"),
    ]);
}

#[test]
fn a_result_past_its_type_overflows_unless_it_is_not_needed() {
    assert_results(&[
        ("9223372036854775807 + n", "overflow"),
        ("-(-9223372036854775801 - n)", "overflow"),
        ("huge + 1e37", "overflow"),
        ("huge * huge", "overflow"),
        ("huge - fine", "overflow"),
        ("x * 1e300 * 1e300", "overflow"),
        ("case when n < 0 then huge * huge else 0 end", "0"),
        ("coalesce(n, huge * huge)", "7"),
    ]);
}

#[test]
fn text_compares_by_bytes_and_times_by_instant() {
    assert_results(&[
        ("'Z' < 'a' and 'a' <> 'a '", "true"),
        ("lower(name)", "éa_b%"),
        ("lower('İK') = 'ik'", "true"),
        (r"name like '_a\_B\%'", "true"),
        ("name like '%!%' escape '!'", "true"),
        ("name not like 'é%'", "true"),
        (r"'\' like '\' escape ''", "true"),
        ("name in ('it''s', 'Éa_B%')", "true"),
        ("ts = '2026-11-30 17:00:00+01:00'", "true"),
        ("ts between '2026-12-01' and '2026-12-01T01:00'", "true"),
    ]);
}

#[test]
fn keywords_are_field_names_where_a_value_is_due() {
    let sample = Sample::usual();
    let scope = Scope { fields: &sample.fields, time_zone: &TimeZone::UTC, has_repeats: false };
    for name in KEYWORDS {
        let text = format!("sum({name}) filter (where {name} = 1 and 2 > {name})");
        let call = AggregateCall::parse(&text, scope, &["sum"]).unwrap();
        let position = sample.fields.iter().position(|field| field.name == name).unwrap();
        assert_eq!(call.arguments.unwrap()[0].fields(), 1 << position);
        assert_eq!(call.filter.unwrap().fields(), 1 << position);
    }
    assert_results(&[
        ("case when end > 0 then end + like else end end", "2"),
        (r#""User ""Id""" + "order""#, "4"),
    ]);
}

/// Databases hold these texts. If one changes here, every deployment sees a changed rollup.
#[test]
fn the_canonical_form_never_changes() {
    let sample = Sample::usual();
    for (written, canonical) in [
        ("((\"n\"))!=007 -- note", "n <> 7"),
        ("n>1 AND (ok and\n(n<=2 Or NOT ok))", "(n > 1) and ok and ((n <= 2) or (not ok))"),
        ("n + 1.50 * -x - (+2)", "(n + (1.50 * (-(x)))) - 2"),
        ("-(.5) + 1e3 + 1E300", "(-0.5 + 1000.) + 1e300"),
        ("n not between 1 and 2", "not ((n >= 1) and (n <= 2))"),
        ("n not in (3, 1, 3)", "not (n in (1, 3))"),
        ("n in (none, 1)", "(n = none) or (n = 1)"),
        ("none IS NOT NULL", "not (none is null)"),
        (r"name like '!%''\_' escape '!'", r"name like '\%''\\_'"),
        ("CASE n WHEN 1 THEN TRUE END", "case when n = 1 then true else null end"),
        ("COALESCE(Lower(name),'')", "coalesce(lower(name), '')"),
        ("n/2%3", "(n / 2) % 3"),
        ("name||n+1 ~* 'a'", "(name || cast(n + 1 as text)) ~* 'a'"),
        ("name NOT ILIKE 'A%'", "not (name ilike 'a%')"),
        ("price::INTEGER + CAST(x AS int8)", "cast(price as int) + cast(x as bigint)"),
        ("x::numeric", "cast(x as decimal(38,20))"),
        ("TRIM(LEADING 'a' FROM trim(name))", "ltrim(btrim(name), 'a')"),
        ("CEILING(EXTRACT(HOUR FROM ts))", "ceil(extract(hour from ts))"),
        ("ts < '2026-12-01'", "ts < '2026-11-30T15:00:00Z'"),
        (r#"IS_REPEAT = ("User ""Id""" = case)"#, r#"is_repeat = ("User ""Id""" = "case")"#),
    ] {
        assert_eq!(sample.parse(written).unwrap().to_string(), canonical);
        assert_eq!(sample.parse(canonical).unwrap().to_string(), canonical);
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let sample = Sample::usual();
    let between = (0..20).fold("ok".to_owned(), |inner, _| format!("({inner}) between ok and ok"));
    for (text, expected) in [
        ("prize > 1", "unknown field `prize` did you mean `price`?"),
        ("Name = ''", "did you mean `name`?"),
        ("lowr(name)", "unknown function `lowr` did you mean `lower`?"),
        ("cast(ts as date)", "date_trunc('day', x)"),
        ("cast(ts as int)", "can't be cast to an int"),
        ("substr(name)", "is called like substr(text, start [, count])"),
        ("round(x, 2)", "round(cast(x as numeric), ...)"),
        ("round(price, n)", "a number from -30 to 30"),
        ("n || n", "one side of `||` must be text"),
        ("extract(hours from ts)", "did you mean `hour`?"),
        ("date_trunc(name, ts)", "text in single quotes"),
        ("name ~ '(a'", "is not valid"),
        (r"name ~ '(a)\1'", "references to groups"),
        (r"name ~ '\ba'", r"is written \y"),
        (r"name ~ '(\w{200}){200}'", "limit of 2 MiB"),
        (&format!("name ~ '{}'", "a".repeat(1001)), "1000 bytes"),
        ("regexp_replace(name, 'a', '', 'x')", "unknown flag `x`"),
        ("n = 'a'", "`'a'` is text, but must be an int here"),
        ("name + 1", "`name` is text, but must be a number here"),
        ("n and ok", "must be true or false"),
        ("ts > 'soon'", "`soon` is not a date or time"),
        ("x % 2", "a float has no remainder"),
        ("n is distinct from 1", "not in the supported subset"),
        ("geo.country", "`from`"),
        ("name like name", "text in single quotes"),
        (r"name like 'a\'", "ends with its escape"),
        ("fine * price", "32 digits after the point"),
        ("1e999999999999", "out of range"),
        ("case when ok then 1", "Expected: END"),
        ("n n", "unexpected `n`"),
        ("'open", "invalid SQL"),
        ("", "invalid SQL"),
        (&format!("{}n{}", "(".repeat(900), ")".repeat(900)), "more than 64 deep"),
        (&format!("{}ok", "not ".repeat(1900)), "more than 64 deep"),
        (&format!("1{}", "+1".repeat(2000)), "more than 64 deep"),
        (&format!("1{}", "^1".repeat(2000)), "not in the supported subset"),
        (&format!("1{}", "+1".repeat(2001)), "more than 2000 names"),
        (&"1".repeat(70_000), "longer than 65536 bytes"),
        (&between, "more than 20000 parts"),
    ] {
        let Problem { message, help } = sample.parse(text).unwrap_err();
        let said = format!("{message} {}", help.unwrap_or_default());
        assert!(said.contains(expected), "{text:.50}: {said}");
    }
}

#[test]
fn long_lists_and_chains_are_not_nesting() {
    let numbers: Vec<_> = (0..5000).rev().map(|number| number.to_string()).collect();
    let chain = format!("{}n = 7", "n = 0 or ".repeat(500));
    assert_results(&[(&format!("n in ({})", numbers.join(",")), "true"), (&chain, "true")]);
}
