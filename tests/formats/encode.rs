//! JSON lines in a stream's format.

use serde_json::json;
use tallyfold::core::decode::Format;
use tallyfold::core::encode::Encoder;

use crate::avro::record_type;
use crate::{EVERYTHING_AVRO, EVERYTHING_PROTO, Probe, assert_has, encoded, encoding};

#[test]
fn one_line_gives_one_row_in_every_format() {
    let line = r#"{"ts":1769851800000,"event_id":"e","api_key":"k","endpoint":"/","status":200,"bytes":5,"latency_ms":3,"cost":123456789012.000125,"geo":{"country":"KR"}}"#;
    for encoding in [
        encoding(Format::Json, &[]),
        encoding(Format::Avro, &[include_str!("../../schemas/api_usage.avsc")]),
        encoding(Format::Protobuf, &[include_str!("../../schemas/api_usage.proto")]),
    ] {
        let row = Probe::new(&encoding, "ts:ms status:int cost:decimal.18.6 geo.country:text")
            .read(encoded(&encoding, line));
        assert_eq!(row, "2026-01-31T09:30:00Z|200|123456789012.000125|KR");
    }
}

#[test]
fn a_line_that_does_not_fit_is_refused_with_the_place() {
    let avro = Encoder::new(&encoding(Format::Avro, &[EVERYTHING_AVRO])).unwrap();
    let protobuf = Encoder::new(&encoding(Format::Protobuf, &[EVERYTHING_PROTO])).unwrap();
    for (encoder, line, cause) in [
        (&avro, "{}", "number: it is missing"),
        (&avro, r#"{"number":null}"#, "number: the schema doesn't allow null"),
        (&avro, r#"{"number":1,"nubmer":1}"#, "nubmer: the schema has no such field"),
        (&avro, r#"{"number":1,"inner":{"number":1.5}}"#, "inner.number: 1.5 is not an integer"),
        (&avro, r#"{"number":1,"color":"BLUE"}"#, "color: \"BLUE\" is not one of RED, GREEN"),
        (&avro, r#"{"number":1,"price":1e26}"#, "price: 1e26 does not fit decimal(30,4)"),
        (&avro, "[]", "not a JSON object"),
        (&protobuf, r#"{"flag":true,"number":"x"}"#, "number: "),
        (&protobuf, r#"{"nubmer":1}"#, "nubmer: "),
        (&protobuf, r#"{"number":"#, "not JSON"),
    ] {
        assert_has(encoder.encode(line.as_bytes()).unwrap_err(), cause);
    }
    assert_has(
        Encoder::new(&encoding(Format::Avro, &[])).err().unwrap(),
        "needs a file in the stream's `schemas`",
    );
}

#[test]
fn a_union_of_records_takes_the_branch_that_fits() {
    let schema = json!([
        record_type("Click", json!({ "id": "int" })),
        record_type("View", json!({ "id": "int", "ms": "int" }))
    ]);
    let local = encoding(Format::Avro, &[&schema.to_string()]);
    let rows = [r#"{"id":1}"#, r#"{"id":1,"ms":2}"#]
        .map(|line| Probe::new(&local, "$schema:text").read(encoded(&local, line)));
    assert_eq!(rows, ["Click", "View"]);
}

#[test]
fn a_line_that_nearly_fits_very_many_branches_is_refused() {
    let schema =
        record_type("A", json!({ "x": ["A", record_type("B", json!({ "x": ["A", "B"] }))] }));
    let line = format!("{}1{}", r#"{"x":"#.repeat(60), "}".repeat(60));
    assert!(
        Encoder::new(&encoding(Format::Avro, &[&schema.to_string()]))
            .unwrap()
            .encode(line.as_bytes())
            .is_err()
    );
}

#[test]
fn a_number_is_written_as_debeziums_decimal_at_its_own_scale() {
    let decimal = record_type("Variable", json!({ "scale": "int", "value": "bytes" }));
    let avro = record_type("Row", json!({ "amount": ["null", decimal] })).to_string();
    let protobuf = "syntax = 'proto3';
        message Row { message Variable { int32 scale = 1; bytes value = 2; } Variable amount = 1; }";
    for local in [encoding(Format::Avro, &[&avro]), encoding(Format::Protobuf, &[protobuf])] {
        let mut probe = Probe::new(&local, "amount:decimal.30.3");
        for (given, read) in [
            ("-12.9", "-12.900"),
            ("\"98765432109876543210.125\"", "98765432109876543210.125"),
            ("7", "7.000"),
        ] {
            assert_eq!(probe.read(encoded(&local, &format!(r#"{{"amount":{given}}}"#))), read);
        }
        let refusal = Encoder::new(&local).unwrap().encode(br#"{"amount":"much"}"#).unwrap_err();
        assert_has(refusal, "amount: ");
    }
}
