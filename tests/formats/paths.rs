//! Where a field's `from` leads.

use serde_json::json;
use tallyfold::core::decode::OwnedRecord;

use crate::assert_has;
use crate::declared::{Declared, FORMATS, fields, refusal};

#[test]
fn a_dot_is_nesting_or_part_of_a_key_and_nesting_wins() {
    let mut stream = Declared::new("json", "", &fields("int a.b.c"));
    for (event, expected) in [
        (r#"{"a":{"b":{"c":1}}}"#, "1"),
        (r#"{"a.b.c":2}"#, "2"),
        (r#"{"a.b":{"c":3}}"#, "3"),
        (r#"{"a":{"b.c":4}}"#, "4"),
        (r#"{"a.b.c":2,"a":{"b":{"c":1}}}"#, "1"),
        (r#"{"a":{"b":{"c":1}},"a.b.c":2}"#, "1"),
        (r#"{"a":{"b":{"d":1}},"a.b.c":2}"#, "2"),
        (r#"{"a":7,"a.b.c":2}"#, "2"),
        (r#"{"a.b":{"d":1}}"#, "NULL"),
    ] {
        // A reader learns an event's shape, and reads the next of that shape another way.
        for _ in 0..40 {
            assert_eq!(stream.read(event), expected, "{event}");
        }
    }
}

#[test]
fn a_map_may_have_dots_and_other_signs_in_its_keys() {
    for format in FORMATS {
        let paths =
            r#"text labels.service.name, text labels."size [kB]", text labels."say ""hi""""#;
        let event =
            json!({"labels": {"service.name": "cart", "size [kB]": "7", "say \"hi\"": "hi"}});
        assert_eq!(Declared::new(format, "", &fields(paths)).read(&event.to_string()), "cart|7|hi");
    }
}

#[test]
fn a_quoted_step_is_one_key() {
    let mut stream = Declared::new("json", "", &fields(r#"int "a.b", int "$key", int a."$url""#));
    assert_eq!(stream.read(r#"{"a":{"b":1,"$url":4},"a.b":2,"$key":3}"#), "2|3|4");
    assert_eq!(stream.read(r#"{"a":{"b":1}}"#), "NULL|NULL|NULL");
}

#[test]
fn indexes_count_from_either_end() {
    let paths = "text tags[0], text tags[-1], text tags[3], text tags[-4], text items[1].sku, \
                 int items[-2].sizes[-1]";
    for format in FORMATS {
        let mut stream = Declared::new(format, "", &fields(paths));
        let event = r#"{"tags":["a","b","c"],"items":[{"sku":"x","sizes":[4,5]},{"sku":"y"}]}"#;
        assert_eq!(stream.read(event), "a|c|NULL|NULL|y|5", "{format}");
        assert_eq!(stream.read(r#"{"tags":["a"]}"#), "a|a|NULL|NULL|NULL|NULL", "{format}");
    }
}

#[test]
fn a_path_that_does_not_fit_the_event_is_a_fault_of_its_field() {
    for format in FORMATS {
        let read = |path| {
            let event = r#"{"id":7,"note":"plain","items":[{"sku":"x"}]}"#;
            Declared::new(format, "", &fields(&format!("int id, text {path}"))).read(event)
        };
        assert_has(read("items.sku"), "7|!its path leads into an array; follow it with an index");
        assert_has(read("note.sku"), "holds no JSON");
        assert_has(read("id[0]"), "7|!its path leads into");
    }
}

#[test]
fn a_path_goes_on_into_text_that_holds_json() {
    for format in FORMATS {
        let mut stream =
            Declared::new(format, "", &fields("int note.usage.tokens, text note.tags[-1]"));
        let note = json!({"usage": {"tokens": 12}, "tags": ["a", "b"]}).to_string();
        assert_eq!(stream.read(&json!({"note": note}).to_string()), "12|b", "{format}");
        assert_eq!(stream.read(r#"{"note":""}"#), "NULL|NULL", "{format}");
        assert_has(stream.read(&json!({"note": note[..24]}).to_string()), "!its path leads into");
    }
}

#[test]
fn text_may_lie_four_deep_in_text() {
    for format in FORMATS {
        let read = |depth| {
            let wrap = |inner: serde_json::Value, _| json!({"note": inner.to_string()});
            let event = (0..depth).fold(json!({"id": 7}), wrap);
            let path = format!("int {}id", "note.".repeat(depth));
            Declared::new(format, "", &fields(&path)).read(&event.to_string())
        };
        assert_eq!(read(4), "7", "{format}");
        assert_has(read(5), "limit of 4");
    }
}

#[test]
fn a_payload_may_be_json_in_a_string() {
    let mut stream = Declared::new("json", "", &fields("int id"));
    assert_eq!(stream.probe.read(json!(r#"{"id":7}"#).to_string()), "7");
    assert_eq!(stream.probe.read(json!(r#"[{"id":7},{"id":8}]"#).to_string()), "7; 8");
    assert_has(stream.probe.read(r#""only text""#), "BAD");
}

#[test]
fn a_list_gives_the_first_that_is_not_null() {
    let field = "f = { type = 'text', from = ['note', 'tags[0]', '$key'], default = 'none' }";
    for format in FORMATS {
        let mut stream = Declared::new(format, "", field);
        assert_eq!(stream.read(r#"{"tags":["tag"],"note":"note"}"#), "note");
        assert_eq!(stream.read(r#"{"tags":["tag"],"note":null}"#), "tag");
        assert_eq!(stream.read("{}"), "none");
        for (event, expected) in [("{}", "key"), (r#"{"note":"note"}"#, "note")] {
            let keyed = OwnedRecord { key: Some("key".into()), ..stream.record(event) };
            assert_eq!(stream.probe.read_record(&keyed), expected, "{format}");
        }
    }
}

#[test]
fn where_a_record_lies_is_a_source() {
    for format in FORMATS {
        let mut stream =
            Declared::new(format, "", &fields("text $topic, int $partition, int $offset"));
        let record = OwnedRecord { partition: 3, offset: 1 << 40, ..stream.record("{}") };
        assert_eq!(stream.probe.read_record(&record), "orders|3|1099511627776");
    }
}

#[test]
fn a_path_that_cannot_be_parsed_is_refused() {
    for (path, cause) in [
        ("a..b", "a key is missing"),
        ("a.", "a key is missing"),
        ("a[0", "not closed"),
        ("a[x]", "whole number"),
        ("a[70000]", "up to 65536"),
        ("a[0]b", "must follow each step"),
        ("\"a", "quote is not closed"),
        ("$.a", "leave out the `$.`"),
        ("$topik", "`$topic`"),
        ("$offset.a", "has no parts"),
        ("$headers", "names no header"),
        ("items[].sku", "unnest = \"items\""),
    ] {
        assert_has(refusal(&fields(&format!("text {path}"))), cause);
    }
    assert_has(refusal("f = { type = 'text', from = [] }"), "a list of 1 to 16 paths");
}
