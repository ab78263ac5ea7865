//! Protobuf's presence rules, framing, files and limits.

use std::fs;
use std::sync::Arc;

use tallyfold::core::decode::{Encoding, Format, RegistrySchemas, SchemaId, WriterSchema};

use crate::{EVERYTHING_PROTO, Probe, assert_has, encoded, encoding};

fn everything(fields: &str) -> Probe {
    Probe::new(&encoding(Format::Protobuf, &[EVERYTHING_PROTO]), fields)
}

fn registered(text: &str, fields: &str) -> Probe {
    let registry = RegistrySchemas::default();
    registry.insert(SchemaId::Id(1), WriterSchema::parse(Format::Protobuf, text, &[]));
    Probe::with_registry(&encoding(Format::Protobuf, &[]), fields, Some(Arc::new(registry)))
}

#[test]
fn an_absent_field_is_zero_or_null_where_it_has_presence() {
    let mut probe = everything(
        "number:int flag:bool color:text text:text time:time day:int id:text inner.number:int",
    );
    assert_eq!(probe.read([]), "0|false|RED|NULL|NULL|NULL|NULL|NULL");
    assert_eq!(
        probe.read(b"\x12\0\x2a\0\x32\0\x5a\0\xe2\x12\0"),
        "0|false|RED||1970-01-01T00:00:00Z|0||0"
    );
}

#[test]
fn well_known_types_enums_and_maps_read_back_as_they_were_written() {
    let event = r#"{"time":"2026-01-31T09:30:00.123456789Z","day":-3,"price":12345678901234567890.125,"big":18446744073709551615,
        "color":"GREEN","text":1.50,"labels":{"a":"","b":"yes"},"numbered":{"-1":{"color":7}}}"#;
    let payload = encoded(&encoding(Format::Protobuf, &[EVERYTHING_PROTO]), event);
    let fields = "time:time day:int price:decimal.30.2 big:decimal.20.0 color:text color:int text:text \
        labels.a:text labels.b:text labels.c:text numbered.-1.color:text $schema:text";
    assert_eq!(
        everything(fields).read(payload),
        "2026-01-31T09:30:00.123456Z|-3|12345678901234567890.13|18446744073709551615|GREEN|1|1.50||yes|NULL|7|test.Everything"
    );
}

#[test]
fn damage_inside_a_field_spoils_only_that_field() {
    let row = everything("inner.number:int text:text list:int number:int")
        .read(b"\xe2\x12\x01\x80\x10\x01\x6a\0\x08\x02");
    let mismatch = "!its bytes don't match its type in the schema";
    assert_eq!(row, format!("{mismatch}|{mismatch}|!a repeated field is not an integer|1"));
}

#[test]
fn a_malformed_message_is_rejected_with_its_cause() {
    for (payload, cause) in [
        (&b"\x08\x80"[..], "ends in the middle"),
        (b"\x12\xff\xff\xff\xff\x0f", "declares a length"),
        (b"\x0f", "tag is not valid"),
        (b"\x08\x01\x00", "tag is not valid"),
        (&[0x7b; 100_000], "deeper than the limit"),
        (b"\0\0\0\0\x01\0\x08\x01", "none is configured; set `url`"),
        (b"\0\0\0\0\x01\xfe\xff\xff\x7f", "no message indexes"),
    ] {
        let row = everything("number:int").read(payload);
        assert!(row.starts_with("BAD") && row.contains(cause), "{row}");
    }
}

#[test]
fn a_proto2_field_has_presence_and_a_group_is_a_message() {
    let schema = "syntax = 'proto2'; message M { optional int32 a = 1 [default = 5]; optional group G = 2 { optional int32 b = 3; } }";
    assert_eq!(
        Probe::new(&encoding(Format::Protobuf, &[schema]), "a:int g.b:int")
            .read(b"\x13\x18\x07\x14"),
        "NULL|7"
    );
}

#[test]
fn message_indexes_count_the_messages_that_the_schema_spells_out() {
    let implied =
        "syntax = 'proto3'; message A {} message B { map<string, int32> m = 1; message C {} }";
    let mut probe = registered(implied, "$schema:text");
    assert_eq!(probe.read([0, 0, 0, 0, 1, 0]), "A");
    assert_eq!(probe.read([0, 0, 0, 0, 1, 2, 2]), "B");
    assert_eq!(probe.read([0, 0, 0, 0, 1, 4, 2, 0]), "B.C");
    assert_has(probe.read([0, 0, 0, 0, 1, 2, 4]), "no message at [2]");
    assert_has(probe.read([8, 1]), "list its .proto file");

    let spelled_out = "syntax = 'proto3'; message B { repeated .B.MEntry m = 1;
        message MEntry { option map_entry = true; string key = 1; int32 value = 2; } message C {} }";
    let mut probe = registered(spelled_out, "$schema:text m.k:int");
    assert_eq!(probe.read([0, 0, 0, 0, 1, 4, 0, 2]), "B.C|NULL");
    assert_eq!(probe.read(b"\0\0\0\0\x01\0\x0a\x05\x0a\x01k\x10\x07"), "B|7");
}

#[test]
fn the_files_that_a_registry_builds_in_need_no_reference() {
    let types = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng \
        localized_text money month phone_number postal_address quaternion timeofday";
    let imports: String =
        types.split(' ').map(|name| format!("import 'google/type/{name}.proto';")).collect();
    let schema = format!(
        "syntax = 'proto3'; {imports} import 'confluent/meta.proto'; import 'confluent/types/decimal.proto';
         import 'confluent/type/variant.proto';
         message M {{ google.type.Money price = 1 [(confluent.field_meta) = {{ tags: ['PII'] }}]; }}"
    );
    assert_eq!(registered(&schema, "price.units:int").read(b"\0\0\0\0\x01\0\x0a\x02\x10\x07"), "7");
}

#[test]
fn local_files_find_their_imports_and_name_their_mistakes() {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("\u{feff}syntax = 'proto3';\r\n{text}")).unwrap();
        path
    };
    let geo = write("common/geo.proto", "message Geo { string city = 1; }");
    let event =
        write("shop é/event.proto", "import 'common/geo.proto'; message Event { Geo geo = 1; }");
    for files in [vec![event.clone()], vec![geo, event]] {
        let loaded = Encoding::load(Format::Protobuf, &files, None).unwrap();
        assert_eq!(Probe::new(&loaded, "geo.city:text").read(b"\x0a\x03\x0a\x01x"), "x");
    }
    let two = [write("two.proto", "package p; message A {} message B {}")];
    assert_has(
        Encoding::load(Format::Protobuf, &two, None).unwrap_err(),
        "set `message` to the type of the events; the files define: p.A, p.B",
    );
    assert_eq!(
        Probe::new(&Encoding::load(Format::Protobuf, &two, Some("B")).unwrap(), "$schema:text")
            .read([]),
        "p.B"
    );
    let wrong = [write("wrong.proto", "message A {\n Nothing a = 1; }")];
    assert_has(Encoding::load(Format::Protobuf, &wrong, None).unwrap_err(), "wrong.proto, line 3");
    assert_has(
        Encoding::load(Format::Protobuf, &[root.path().join("absent.proto")], None).unwrap_err(),
        "can't read",
    );
}
