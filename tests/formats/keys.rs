//! Keys that are numbers, or that have fields.

use tallyfold::core::decode::OwnedRecord;

use crate::assert_has;
use crate::declared::{Declared, FORMATS, fields};

fn read(stream: &mut Declared, key: Option<&[u8]>) -> String {
    let record = OwnedRecord { key: key.map(Vec::from), ..stream.record(r#"{"id":1}"#) };
    stream.probe.read_record(&record)
}

#[test]
fn an_int_key_is_big_endian() {
    let mut stream = Declared::new("json", "key_format = 'int'", &fields("int $key, text $key"));
    for key in [&(-300_i16).to_be_bytes()[..], &(-300_i32).to_be_bytes(), &(-300_i64).to_be_bytes()]
    {
        assert_eq!(read(&mut stream, Some(key)), "-300|-300");
    }
    assert_eq!(read(&mut stream, None), "NULL|NULL");
    assert_has(read(&mut stream, Some(b"300")), "2, 4 or 8 bytes");
}

#[test]
fn a_key_has_a_format_of_its_own() {
    for (key_format, schemas) in [
        ("json", ""),
        ("avro", "key_schemas = ['order.avsc']"),
        ("protobuf", "key_schemas = ['order.proto']\nkey_message = 'Order'"),
    ] {
        let key = Declared::new(key_format, "", "")
            .record(r#"{"id":42,"tags":["a","b"]}"#)
            .payload
            .unwrap();
        for format in FORMATS {
            let settings = format!("key_format = '{key_format}'\n{schemas}");
            let mut stream = Declared::new(
                format,
                &settings,
                &fields("int id, int $key.id, text $key.tags[-1]"),
            );
            assert_eq!(read(&mut stream, Some(&key)), "1|42|b", "{key_format} with {format}");
            assert_eq!(read(&mut stream, None), "1|NULL|NULL");
            let damaged = read(&mut stream, Some(&key[..key.len() - 1]));
            assert_has(damaged, "1|!the key can't be read");
        }
    }
}

#[test]
fn a_json_key_may_be_a_single_value() {
    let mut stream = Declared::new("json", "key_format = 'json'", &fields("text $key"));
    assert_eq!(read(&mut stream, Some(br#""acme""#)), "acme");
    assert_eq!(read(&mut stream, Some(b"42")), "42");
}

#[test]
fn a_path_goes_on_into_a_text_key() {
    let mut stream = Declared::new("json", "", &fields("int $key.id"));
    assert_eq!(read(&mut stream, Some(br#"{"id":42}"#)), "42");
}

#[test]
fn a_key_format_and_its_schemas_must_agree() {
    let refusal = |settings| Declared::parse("json", settings, "").err().unwrap();
    assert_has(refusal("key_format = 'avro'"), "`key_schemas`");
    assert_has(refusal("key_schemas = ['order.avsc']"), "set `key_format`");
}

#[test]
fn a_damaged_key_costs_the_payload_no_value_and_no_element() {
    for key_format in ["text", "json"] {
        let settings = format!("key_format = '{key_format}'\nunnest = 'items'");
        let declared = fields("text items[].sku, text labels.a, int $key.id");
        let mut stream = Declared::new("json", &settings, &declared);
        let mut record = stream.record(r#"{"labels.a": "x", "items": [{"sku": "pen"}]}"#);
        record.key = Some(br#"{"id": 4"#.into());
        assert_has(stream.probe.read_record(&record), "pen|x|!");
    }
}
