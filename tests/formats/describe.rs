//! What a record is said to hold.

use tallyfold::core::decode::{
    Format, RegistrySchemas, SchemaId, Undecoded, WriterSchema, describe,
};

use crate::{EVERYTHING_AVRO, EVERYTHING_PROTO, assert_has, record};

/// Each leaf as `path:type`, with `?` if it is nullable and `@` if it needs a zone.
fn described(format: Format, schema: &str, payload: &[u8]) -> String {
    let registry = RegistrySchemas::default();
    registry.insert(SchemaId::Id(1), WriterSchema::parse(format, schema, &[]));
    let description =
        describe(&record([&[0, 0, 0, 0, 1], payload].concat()), Some(&registry)).unwrap();
    assert_eq!(description.format, format);
    let leaves = description.leaves.iter().map(|leaf| {
        let type_name = leaf.field_type.map(|known| known.to_string()).unwrap_or_default();
        let marks = "?".repeat(leaf.nullable.into()) + &"@".repeat(leaf.needs_time_zone.into());
        format!("{}:{type_name}{marks}", leaf.path)
    });
    leaves.collect::<Vec<_>>().join(" ")
}

#[test]
fn json_is_described_by_its_values() {
    let event = br#"{"a":1,"b":{"c":1.5,"d":null},"e":[1],"f":"2026-01-31T09:30:00Z","g":[2026,1,31,9,30],"h":"2026","i":true,"[j]":{"scale":2,"value":"B88="}}"#;
    assert_eq!(
        described(Format::Json, "", event),
        "a:int b.c:float b.d:? e[]:int f:text g:timestamp@ h:text i:bool \"[j]\":decimal(38,24)"
    );
}

#[test]
fn avro_and_protobuf_are_described_by_their_schemas() {
    assert_eq!(
        described(Format::Avro, EVERYTHING_AVRO, &[0]),
        "number:int text:text? flag:bool ratio:float? time:timestamp? local:timestamp?@ day:text? \
         price:decimal(30,4)? big:decimal(38,24)? id:text? color:text either:text?"
    );
    assert_eq!(
        described(Format::Protobuf, EVERYTHING_PROTO, &[0]),
        "number:int text:text? flag:bool ratio:float time:timestamp? day:int? price:decimal(38,24)? big:int color:text"
    );
}

#[test]
fn a_record_that_does_not_tell_its_schema_says_what_is_needed() {
    for (payload, cause) in [
        (&b"\0\0\0\0\x01\x02"[..], "[registry]"),
        (b"\xc3\x01", ".avsc"),
        (b"\x08\x01", "`schemas`"),
        (b"{", "not JSON"),
    ] {
        let Err(Undecoded::Bad(found)) = describe(&record(payload), None) else {
            panic!("{payload:?}")
        };
        assert_has(found, cause);
    }
}
