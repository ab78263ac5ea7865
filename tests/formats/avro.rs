//! Avro's framings, schemas and limits.

use std::sync::Arc;

use serde_json::{Value, json};
use tallyfold::core::decode::{
    Encoding, Format, OwnedRecord, RegistrySchemas, SchemaId, WriterSchema,
};

use crate::{EVERYTHING_AVRO, Probe, assert_has, encoded, encoding, record};

/// A record with these fields, in order.
pub fn record_type(name: &str, fields: Value) -> Value {
    let fields = fields
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, kind)| json!({ "name": name, "type": kind }));
    json!({ "type": "record", "name": name, "fields": fields.collect::<Value>() })
}

fn local(schemas: &[&Value]) -> Encoding {
    let texts: Vec<_> = schemas.iter().map(ToString::to_string).collect();
    encoding(Format::Avro, &texts.iter().map(String::as_str).collect::<Vec<_>>())
}

fn registry(schemas: &[&Value]) -> Arc<RegistrySchemas> {
    let registry = RegistrySchemas::default();
    for (id, schema) in (1..).zip(schemas) {
        registry
            .insert(SchemaId::Id(id), WriterSchema::parse(Format::Avro, &schema.to_string(), &[]));
    }
    Arc::new(registry)
}

fn versions() -> [Value; 2] {
    [
        record_type("E", json!({ "count": "int", "name": "string" })),
        record_type(
            "E",
            json!({ "name": ["null", "string"], "added": "boolean", "count": "long" }),
        ),
    ]
}

#[test]
fn interleaved_versions_are_each_read_by_their_writers_schema() {
    let [old, new] = versions();
    let mut probe = Probe::with_registry(
        &local(&[]),
        "count:int name:text added:bool",
        Some(registry(&[&old, &new])),
    );
    for _ in 0..2 {
        assert_eq!(probe.read(b"\0\0\0\0\x02\x02\x02b\x01\x08"), "4|b|true");
        assert_eq!(probe.read(b"\0\0\0\0\x01\x06\x02a"), "3|a|NULL");
    }
    assert_eq!(probe.read(b"\0\0\0\0\x03\x06\x02a"), "NEEDS schema 3");
}

#[test]
fn the_last_id_header_names_the_schema_even_of_a_payload_that_looks_framed() {
    let zeros = record_type("E", json!({ "a": "double", "b": "int" }));
    let mut probe = Probe::with_registry(&local(&[]), "b:int", Some(registry(&[&zeros])));
    let header = |id: &[u8]| ("__value_schema_id".into(), Some(id.to_vec()));
    let headers = vec![header(&[0, 0, 0, 0, 9]), header(&[0, 0, 0, 0, 1])];
    let mut event = OwnedRecord { headers, ..record([0, 0, 0, 0, 0, 0, 0, 0, 14]) };
    assert_eq!(probe.read_record(&event), "7");
    event.headers.push(header(b"?"));
    assert_has(probe.read_record(&event), "header holds no schema id");
}

#[test]
fn a_single_object_finds_its_schema_by_fingerprint_and_a_bare_datum_needs_exactly_one() {
    let [old, new] = versions();
    let from_new = encoded(&local(&[&new]), r#"{"name":"b","added":true,"count":4}"#);
    let mut both = Probe::new(&local(&[&old, &new]), "count:int");
    assert_eq!(both.read(&from_new), "4");
    assert_has(both.read(b"\x06\x02a"), "list exactly one");
    let mut one = Probe::new(&local(&[&old]), "count:int");
    assert_eq!(one.read(b"\x06\x02a"), "3");
    assert_has(one.read(&from_new), "has the fingerprint");
}

#[test]
fn the_fingerprint_of_a_schema_with_logical_types_is_the_specifications() {
    let usage = encoding(Format::Avro, &[include_str!("../../schemas/api_usage.avsc")]);
    // From fastavro.
    assert_eq!(usage.avro[0].fingerprints[0], 0x400e6d43dfdea533_u64.to_be_bytes());
}

#[test]
fn local_schemas_that_one_fingerprint_would_confuse_are_refused() {
    let timed = |unit: &str| {
        record_type("E", json!({ "at": { "type": "long", "logicalType": unit } })).to_string()
    };
    let files =
        [("a.avsc", &timed("timestamp-millis")[..]), ("b.avsc", &timed("timestamp-micros"))];
    assert_has(
        Encoding::from_texts(Format::Avro, &files, None).unwrap_err(),
        "a.avsc and b.avsc differ only",
    );
    assert_has(
        Encoding::from_texts(Format::Avro, &[("c.avsc", "\"Geo\"")], None).unwrap_err(),
        "c.avsc is not an Avro schema",
    );
}

#[test]
fn local_files_may_use_each_others_types_in_any_order() {
    let event = record_type("E", json!({ "geo": "Geo" }));
    let geo = record_type("Geo", json!({ "city": "City" }));
    let city = record_type("City", json!({ "name": "string" }));
    assert_eq!(
        Probe::new(&local(&[&event, &geo, &city]), "geo.city.name:text").read(b"\x02a"),
        "a"
    );
}

#[test]
fn versions_may_share_a_file_and_a_type_may_be_defined_twice() {
    let geo = record_type("Geo", json!({ "city": "string" }));
    let old = record_type("E", json!({ "geo": "Geo" }));
    let new = record_type("E", json!({ "n": "int", "geo": "Geo", "next": ["null", "E"] }));
    let whole = record_type("Whole", json!({ "geo": geo }));
    let payload = encoded(
        &local(&[&geo, &new]),
        r#"{"n":1,"geo":{"city":"a"},"next":{"n":2,"geo":{"city":"b"}}}"#,
    );
    let mut probe = Probe::new(&local(&[&geo, &whole, &old, &new]), "geo.city:text next.n:int");
    assert_eq!(probe.read(payload), "a|2");
    assert_has(Probe::new(&local(&[&geo, &whole]), "").read(b"\x02a"), "list exactly one");
}

#[test]
fn a_bare_datum_that_begins_like_a_frame_is_read_unless_it_could_be_one() {
    let schema = record_type("E", json!({ "count": "int", "name": "string" }));
    let mut probe = Probe::new(&local(&[&schema]), "count:int name:text");
    assert_eq!(probe.read(b"\0\x08abcd"), "0|abcd");
    assert_has(
        probe.read(b"\0\0\0\0\x07\x06\x02a"),
        "(schema 7), and none is configured; set `url`",
    );

    // The first payload is a whole datum both with and without its first five bytes.
    let fields =
        json!({ "a": "int", "b": "int", "c": "int", "d": "int", "e": "int", "f": "bytes" });
    let mut probe = Probe::new(&local(&[&record_type("E", fields)]), "e:int");
    assert_has(probe.read(b"\0\0\0\0\x07\x0a\0\0\0\0\0"), "none is configured");
    assert_eq!(probe.read(b"\0\0\0\0\x07\x02a"), "-4");

    let registry = registry(&[]);
    let mut probe = Probe::with_registry(&local(&[&schema]), "name:text", Some(registry.clone()));
    assert_has(probe.read(b"\0\x08abcd"), "NEEDS");
    registry.insert_unknown(SchemaId::Id(0x0861_6263), tallyfold::core::decode::Missing::Id);
    assert_eq!(probe.read(b"\0\x08abcd"), "abcd");
}

#[test]
fn a_union_of_records_tells_each_events_type() {
    let schema = json!([
        record_type("x.Click", json!({ "id": "int" })),
        record_type("x.View", json!({ "ms": "int", "id": "string" }))
    ]);
    let mut probe =
        Probe::with_registry(&local(&[]), "$schema:text id:int ms:int", Some(registry(&[&schema])));
    assert_eq!(probe.read(b"\0\0\0\0\x01\x00\x02"), "x.Click|1|NULL");
    assert_eq!(probe.read(b"\0\0\0\0\x01\x02\x04\x029"), "x.View|9|2");
    assert_has(probe.read(b"\0\0\0\0\x01\x04"), "no branch of that number");
}

#[test]
fn a_renamed_field_is_found_under_both_names_and_a_wrong_default_does_no_harm() {
    let fields = json!([{ "name": "size", "aliases": ["bytes"], "type": "int", "default": null }]);
    let schema = json!({ "type": "record", "name": "E", "fields": fields });
    assert_eq!(Probe::new(&local(&[&schema]), "bytes:int size:int").read([6]), "3|3");
}

#[test]
fn logical_types_maps_and_recursion_read_back_as_they_were_written() {
    let everything = encoding(Format::Avro, &[EVERYTHING_AVRO]);
    let event = r#"{"number":1,"time":"2026-01-31T09:30:00.000001Z","day":"2026-01-31","price":-12345678901234567890.12345,
        "big":"1e-45","id":"0B9B0F3C-5D2E-4F6A-8B1C-2D3E4F5A6B7C","color":"GREEN","either":9007199254740993,
        "labels":{"x":"no","a":"yes","b":{"number":2}},"list":[{"number":3}],"nothings":[null,null],
        "inner":{"number":4,"inner":{"number":5,"either":0.5}}}"#;
    let fields = "time:time day:text price:decimal.30.4 big:float id:text color:text either:int ratio:float \
        labels.a:text labels.b.number:int labels.c:text inner.inner.either:float inner.inner.inner.number:int";
    assert_eq!(
        Probe::new(&everything, fields).read(encoded(&everything, event)),
        format!(
            "2026-01-31T09:30:00.000001Z|2026-01-31|-12345678901234567890.1235|{}|0b9b0f3c-5d2e-4f6a-8b1c-2d3e4f5a6b7c|GREEN|9007199254740993|0.5|yes|2|NULL|0.5|NULL",
            1e-45
        )
    );
}

#[test]
fn a_malformed_datum_is_rejected_with_its_cause() {
    let array = |items| json!({ "type": "array", "items": items });
    let huge = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f";
    for (kind, datum, cause) in [
        (json!("int"), &b""[..], "the payload is empty"),
        (json!("int"), b"\x80", "ends in the middle"),
        (json!("int"), b"\x02\x02", "left over"),
        (json!("long"), &[0xff; 11], "more than 64 bits"),
        (json!("string"), huge, "declares a length"),
        (json!("string"), b"\x03ab", "declares a length"),
        (array("int"), huge, "declares a length"),
        (array("null"), huge, "declares a length"),
        (json!("E"), b"\x02", "deeper than the limit"),
        (json!(["null", "E"]), &[2; 100_000], "deeper than the limit"),
    ] {
        for fields in ["", "a:text", "a.a.a:text"] {
            let row =
                Probe::new(&local(&[&record_type("E", json!({ "a": kind }))]), fields).read(datum);
            assert!(row.starts_with("BAD") && row.contains(cause), "{kind}: {row}");
        }
    }
}

#[test]
fn records_may_lie_64_deep() {
    let mut probe = Probe::new(&local(&[&record_type("E", json!({ "a": ["null", "E"] }))]), "");
    let nested = |depth: usize| [vec![2; depth - 1], vec![0]].concat();
    assert_eq!(probe.read(nested(64)), "");
    assert_has(probe.read(nested(65)), "deeper than the limit of 64");
}

#[test]
fn blocks_that_give_their_size_are_read() {
    let schema = record_type("E", json!({ "m": { "type": "map", "values": "int" } }));
    let datum = b"\x03\x0c\x02a\x02\x02b\x04\x02\x02a\x06\x00";
    assert_eq!(Probe::new(&local(&[&schema]), "m.a:int m.b:int").read(datum), "3|2");
}

#[test]
fn a_small_schema_with_very_many_paths_compiles_and_reads() {
    let mut doubled = record_type("T0", json!({ "a": "null" }));
    for level in 1..20 {
        doubled = record_type(
            &format!("T{level}"),
            json!({ "a": doubled, "b": format!("T{}", level - 1) }),
        );
    }
    let schema =
        record_type("E", json!({ "all": { "type": "array", "items": doubled }, "n": "int" }));
    assert_eq!(Probe::new(&local(&[&schema]), "n:int").read(b"\x80\x80\x01\x00\x02"), "1");
}
