//! Several events in one record.

use serde_json::json;
use tallyfold::core::decode::OwnedRecord;
use tallyfold::core::value::MAX_ELEMENTS;

use crate::declared::{Declared, FORMATS, fields};
use crate::{assert_has, record};

fn unnested(format: &str, array: &str, paths: &str) -> Declared {
    Declared::new(format, &format!("unnest = '{array}'"), &fields(paths))
}

#[test]
fn an_array_or_several_lines_are_that_many_events() {
    let mut stream = Declared::new("json", "", &fields("int id, text $key"));
    for payload in [
        r#"[{"id":1},{},{"id":3}]"#,
        "{\"id\":1}\n{}\r\n\n{\"id\":3}\n",
        "{\n \"id\": 1\n}\n{\n}\n{\n \"id\": 3\n}",
        r#"{"id":1}{}{"id":3}"#,
    ] {
        let keyed = OwnedRecord { key: Some("k".into()), ..record(payload) };
        assert_eq!(stream.probe.read_record(&keyed), "1|k; NULL|k; 3|k", "{payload}");
    }
    assert_eq!(stream.probe.read(" [ ] "), "NOTHING");
    assert_eq!(stream.probe.read(r#"{"id":4}"#), "4|NULL");
}

#[test]
fn a_bad_object_spoils_only_itself() {
    let mut stream = Declared::new("json", "", &fields("int id"));
    for payload in [r#"[{"id":1},7,{"id":3}]"#, "{\"id\":1}\n{\"id\":\n{\"id\":3}"] {
        let read = stream.probe.read(payload);
        assert!(read.starts_with("1; BAD") && read.ends_with("; 3"), "{read}");
    }
}

#[test]
fn no_event_is_taken_from_a_damaged_array_or_object() {
    let mut stream = Declared::new("json", "", &fields("int id"));
    for payload in [r#"[{"id":1},{"id":2"#, r#"[{"id":1}] x"#, "{\"items\": [\n{\"id\":1}\n]"] {
        let read = stream.probe.read(payload);
        assert!(read.starts_with("BAD") && !read.contains("; 1"), "{read}");
    }
}

#[test]
fn each_element_is_an_event_with_the_other_fields_of_its_record() {
    for format in FORMATS {
        let mut stream =
            unnested(format, "items", "int id, text items[].sku, int items[].count, text note");
        let event = r#"{"id":7,"items":[{"sku":"a","count":"2"},{"sku":"b"}],"note":"n"}"#;
        for _ in 0..40 {
            assert_eq!(stream.read(event), "7|a|2|n; 7|b|NULL|n", "{format}");
            assert_eq!(
                stream.read(r#"{"id":8,"items":[{"sku":"c"}]}"#),
                "8|c|NULL|NULL",
                "{format}"
            );
        }
    }
}

#[test]
fn elements_may_be_single_values_or_lie_in_other_elements() {
    let event = r#"{"tags":["a","b"],"items":[{"sku":"x","sizes":[1,2]},{"sku":"y"},{"sizes":[3],"sku":"z"}]}"#;
    for format in FORMATS {
        assert_eq!(unnested(format, "tags", "text tags[], text tags[0]").read(event), "a|a; b|a");
        let mut sizes = unnested(format, "items[].sizes", "text items[].sku, int items[].sizes[]");
        assert_eq!(sizes.read(event), "x|1; x|2; z|3", "{format}");
    }
}

#[test]
fn an_array_inside_text_is_unnested_too() {
    let event = json!({"id": 7, "note": r#"{"parts":[{"n":1},{"n":2}]}"#}).to_string();
    for format in FORMATS {
        assert_eq!(
            unnested(format, "note.parts", "int id, int note.parts[].n").read(&event),
            "7|1; 7|2"
        );
    }
}

#[test]
fn an_empty_or_absent_array_gives_no_event() {
    for format in FORMATS {
        let mut stream = unnested(format, "items", "int id");
        assert_eq!(stream.read(r#"{"id":7,"items":[]}"#), "NOTHING", "{format}");
        assert_eq!(stream.read(r#"{"id":7}"#), "NOTHING", "{format}");
        assert_eq!(stream.read(r#"{"id":7,"items":[{},{}]}"#), "7; 7", "{format}");
        assert_has(unnested(format, "id", "int id").read(r#"{"id":7}"#), "can't be unnested");
    }
    assert_eq!(unnested("json", "items", "int id").read(r#"{"items":null}"#), "NOTHING");
}

#[test]
fn a_bad_value_is_a_fault_of_its_element_alone() {
    for format in FORMATS {
        let read = unnested(format, "items", "int items[].count")
            .read(r#"{"items":[{"count":"1"},{"count":"many"},{"count":"3"}]}"#);
        assert_eq!(read, "1; !\"many\" is not an integer; 3", "{format}");
    }
}

#[test]
fn a_default_stands_in_for_each_element() {
    let field = "count = { type = 'int', from = 'items[].count', default = 1 }";
    for format in FORMATS {
        let mut stream = Declared::new(format, "unnest = 'items'", field);
        assert_eq!(stream.read(r#"{"items":[{"count":"5"},{}]}"#), "5; 1", "{format}");
    }
}

#[test]
fn each_object_of_a_batch_is_unnested() {
    let batch = r#"[{"id":1,"tags":["a","b"]},{"id":2},{"id":3,"tags":["c"]}]"#;
    let read = unnested("json", "tags", "int id, text tags[]").probe.read(batch);
    assert_eq!(read, "1|a; 1|b; NOTHING; 3|c");
}

#[test]
fn a_record_with_too_many_events_is_refused_whole() {
    let check = |read: &mut dyn FnMut(usize) -> String| {
        assert_eq!(read(MAX_ELEMENTS).split("; ").count(), MAX_ELEMENTS);
        let refused = read(MAX_ELEMENTS + 1);
        assert!(
            refused.starts_with("BAD") && refused.ends_with("limit of 65536 elements"),
            "{refused:.200}"
        );
    };
    for format in FORMATS {
        let mut stream = unnested(format, "tags", "text tags[]");
        check(&mut |count| stream.read(&json!({"tags": vec!["t"; count]}).to_string()));
    }
    let mut plain = Declared::new("json", "", &fields("int id"));
    check(&mut |count| plain.probe.read(json!(vec![json!({}); count]).to_string()));
    check(&mut |count| plain.probe.read("{}\n".repeat(count)));
}

#[test]
fn generated_orders_give_the_same_events_in_every_format() {
    let paths = "int id, text items[].sku, int items[].sizes[], int items[].sizes[-1], \
                 text items[0].sku, text tags[-2]";
    let mut streams = FORMATS.map(|format| unnested(format, "items[].sizes", paths));
    let mut random = fastrand::Rng::with_seed(1);
    for id in 0..500 {
        let items = Vec::from_iter((0..random.u8(..4)).map(|_| {
            let sizes = Vec::from_iter((0..random.u8(..4)).map(|_| random.i64(-300..300)));
            (format!("s{}", random.u16(..)), sizes)
        }));
        let tags = Vec::from_iter((0..random.u8(..4)).map(|tag| format!("t{tag}")));
        let tag = tags.iter().rev().nth(1).map_or("NULL", String::as_str);
        let mut expected = Vec::new();
        for (sku, sizes) in &items {
            expected.extend(sizes.iter().map(|size| {
                format!("{id}|{sku}|{size}|{}|{}|{tag}", sizes[sizes.len() - 1], items[0].0)
            }));
        }
        let expected = if expected.is_empty() { "NOTHING".into() } else { expected.join("; ") };
        let items = items.iter().map(|(sku, sizes)| json!({"sizes": sizes, "sku": sku}));
        let event = json!({"items": Vec::from_iter(items), "id": id, "tags": tags}).to_string();
        for (stream, format) in streams.iter_mut().zip(FORMATS) {
            assert_eq!(stream.read(&event), expected, "{format}: {event}");
        }
    }
}
