//! Times and numbers as other systems write them.

use serde_json::{Value, json};

use crate::assert_has;
use crate::declared::{Declared, FORMATS, fields, refusal};

const TEN_IN_UTC: &str = "2027-01-02T10:00:00Z";

/// What a field with these settings makes of a note, which is the same in every format.
#[track_caller]
fn of_text(settings: &str, text: &str) -> String {
    let (field, event) = (format!("note = {{ {settings} }}"), json!({"note": text}).to_string());
    let [read, others @ ..] = FORMATS.map(|format| Declared::new(format, "", &field).read(&event));
    others.iter().for_each(|other| assert_eq!(*other, read, "{text}"));
    read
}

#[track_caller]
fn of_number(settings: &str, number: i64) -> String {
    let (field, event) = (format!("id = {{ {settings} }}"), json!({"id": number}).to_string());
    let [read, others @ ..] = FORMATS.map(|format| Declared::new(format, "", &field).read(&event));
    others.iter().for_each(|other| assert_eq!(*other, read, "{number}"));
    read
}

fn of_json(settings: &str, value: Value) -> String {
    Declared::new("json", "", &format!("x = {{ {settings} }}"))
        .read(&json!({"x": value}).to_string())
}

#[test]
fn times_with_an_offset_need_no_setting() {
    for text in [
        "02/Jan/2027:19:00:00 +0900",
        "[02/Jan/2027:10:00:00 +0000]",
        "Sat, 02 Jan 2027 10:00:00 GMT",
        "2 Jan 2027 05:00:00 -0500",
        "2027-01-02 19:00:00 +0900",
        "2027-01-02 19:00:00+09",
        "2027-01-02 10:00:00 UTC",
        "2027-01-02 10:00:00 +0000 UTC",
        "2027-01-02 19:00:00.000 +0900 KST m=+0.001",
        "2027/01/02 11:00:00 +0100",
        "2027-01-02T19:00+09:00[Asia/Seoul]",
    ] {
        assert_eq!(of_text("type = 'timestamp'", text), TEN_IN_UTC, "{text}");
    }
}

#[test]
fn times_without_an_offset_need_a_zone() {
    let in_seoul = "type = 'timestamp', time_zone = 'Asia/Seoul'";
    for text in ["2027/01/02 19:00:00", "2027-01-02 19:00:00,000"] {
        assert_eq!(of_text(in_seoul, text), TEN_IN_UTC);
        assert_has(of_text("type = 'timestamp'", text), "set `time_zone`");
    }
    assert_eq!(of_json(in_seoul, json!([2027, 1, 2, 19, 0])), TEN_IN_UTC);
    assert_eq!(
        of_json(in_seoul, json!([2027, 1, 2, 19, 0, 1, 250_000_000])),
        "2027-01-02T10:00:01.25Z"
    );
    assert_has(of_json("type = 'timestamp'", json!([2027, 1, 2, 19, 0])), "set `time_zone`");
    assert_has(of_json(in_seoul, json!([2027, 13, 2, 19, 0])), "is not a time");
}

#[test]
fn a_time_with_two_readings_is_refused() {
    assert_has(of_text("type = 'timestamp'", "02/01/2027 10:00"), "day or its month first");
    assert_has(of_text("type = 'timestamp'", "Sat, 02 Jan 2027 10:00:00 IST"), "unknown time zone");
}

#[test]
fn a_format_reads_other_spellings() {
    let german = "type = 'timestamp', format = '%d.%m.%Y %H:%M', time_zone = 'Europe/Berlin'";
    assert_eq!(of_text(german, "02.01.2027 11:00"), TEN_IN_UTC);
    assert_eq!(of_text(german, "02.07.2027 12:00"), "2027-07-02T10:00:00Z");
    assert_has(of_text(german, "31.02.2027 11:00"), "does not fit the field's `format`");
    let american = "type = 'timestamp', format = '%m/%d/%Y %I:%M %p %z'";
    assert_eq!(of_text(american, "01/02/2027 07:00 PM +0900"), TEN_IN_UTC);
    let digits = "type = 'timestamp', format = '%Y%m%d%H%M', time_zone = 'UTC'";
    assert_eq!(of_number(digits, 202_701_021_000), TEN_IN_UTC);
}

#[test]
fn days_count_from_1970() {
    assert_eq!(of_number("type = 'timestamp_days'", 20_820), "2027-01-02T00:00:00Z");
    assert_has(of_json("type = 'timestamp_days'", json!(20_820.5)), "whole number of days");
}

#[test]
fn a_number_is_a_wall_clock_only_if_it_is_declared_local() {
    let in_seoul = |unit, local| {
        format!("type = 'timestamp_{unit}', time_zone = 'Asia/Seoul', local = {local}")
    };
    assert_eq!(of_number(&in_seoul("ms", true), 1_798_916_400_000), TEN_IN_UTC);
    assert_eq!(of_number(&in_seoul("ms", false), 1_798_884_000_000), TEN_IN_UTC);
    assert_eq!(of_number(&in_seoul("days", true), 20_820), "2027-01-01T15:00:00Z");
    assert_eq!(of_text(&in_seoul("ms", true), TEN_IN_UTC), TEN_IN_UTC);
    assert_eq!(of_text(&in_seoul("ms", false), "2027-01-02 19:00"), TEN_IN_UTC);
}

#[test]
fn settings_that_leave_a_time_in_doubt_are_refused() {
    for (settings, cause) in [
        ("type = 'timestamp_ms', time_zone = 'Asia/Seoul'", "`local = false`"),
        ("type = 'timestamp_ms', local = true", "add a `time_zone`"),
        ("type = 'timestamp', format = '%d.%m.%Y'", "no UTC offset"),
        ("type = 'timestamp', format = '%H:%M %z'", "no time can be read"),
        ("type = 'timestamp', format = '%F %I:%M %z'", "%p"),
        ("type = 'timestamp_s', format = '%F %z'", "plain `timestamp`"),
        ("type = 'text', format = '%F'", "only a timestamp field"),
    ] {
        assert_has(refusal(&format!("x = {{ {settings} }}")), cause);
    }
}

#[test]
fn a_blank_or_a_dash_is_null_except_in_text() {
    for text in ["", "-"] {
        for type_name in ["int", "float", "bool", "decimal(6,2)", "timestamp", "timestamp_ms"] {
            assert_eq!(of_text(&format!("type = '{type_name}'"), text), "NULL");
        }
        assert_eq!(of_text("type = 'int', default = 5", text), "5");
        assert_eq!(of_text("type = 'text'", text), text);
    }
}

#[test]
fn base64_decimals_have_the_scale_of_their_field() {
    let base64 = "type = 'decimal(6,2)', encoding = 'base64'";
    for (text, expected) in [("B88=", "19.99"), ("+DE=", "-19.99"), ("AA==", "0.00"), ("", "NULL")]
    {
        assert_eq!(of_text(base64, text), expected);
    }
    assert_has(of_text(base64, "19.99"), "not base64");
    assert_has(of_text(base64, "f////w=="), "does not fit decimal(6,2)");
    assert_has(of_text("type = 'decimal(6,2)'", "B88="), "encoding = \"base64\"");
    assert_has(refusal("x = { type = 'int', encoding = 'base64' }"), "only a decimal");
}

#[test]
fn the_scale_in_an_events_own_schema_comes_first() {
    let field = "x = { type = 'decimal(8,3)', from = 'payload.price', encoding = 'base64' }";
    let mut stream = Declared::new("json", "", field);
    for (scale, expected) in [("2", "19.990"), ("2", "19.990"), ("0", "1999.000")] {
        let price = json!({
            "field": "price",
            "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": scale},
        });
        let event =
            json!({"schema": {"type": "struct", "fields": [price]}, "payload": {"price": "B88="}});
        assert_eq!(stream.read(&event.to_string()), expected);
    }
    assert_eq!(stream.read(r#"{"payload":{"price":"B88="}}"#), "1.999");
}

#[test]
fn a_scale_with_a_value_is_a_number() {
    for format in FORMATS {
        let mut stream =
            Declared::new(format, "", &fields("decimal(8,3) total, float total, int total.scale"));
        // Avro's encoder takes text for the bytes themselves.
        let value = if format == "avro" { "\u{7}A" } else { "B0E=" };
        let event = json!({"total": {"scale": 2, "value": value}});
        assert_eq!(stream.read(&event.to_string()), "18.570|18.57|2", "{format}");
        assert_eq!(stream.read("{}"), "NULL|NULL|NULL", "{format}");
    }
}
