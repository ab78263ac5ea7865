//! Events from files.

use std::io::{Cursor, Read, repeat};

use apache_avro::types::Value;
use apache_avro::{Codec, Schema, Writer};
use tallyfold::commands::input::Input;
use tallyfold::core::decode::MAX_EVENT_BYTES;

use crate::{Probe, assert_has};

fn rows(file: impl Read + 'static, fields: &str) -> Vec<String> {
    let input = Input::from_reader("file", file).unwrap();
    let mut probe = Probe::new(&input.encoding, fields);
    let mut row = |event: tallyfold::commands::input::Event| {
        format!("{} {}", event.number, probe.read(event.payload))
    };
    input.map(|event| event.map_or_else(|error| error.to_string(), &mut row)).collect()
}

#[test]
fn lines_read_alike_however_the_file_was_saved() {
    let text = "\u{feff}{\"a\":\"é\"}\r\n\r\n \t\n{\"a\":\"b\"}";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for file in [text.into(), text[3..].into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(rows(Cursor::new(file), "a:text"), ["1 é", "4 b"]);
    }
    assert!(rows(&b""[..], "").is_empty());
}

#[test]
fn bad_utf8_reaches_the_decoder_unchanged() {
    assert_has(&rows(&b"\xef\xbb\xbf{\"a\":\"\xe9\"}"[..], "a:text")[0], "not valid UTF-8");
}

#[test]
fn an_overlong_line_is_refused_before_its_end_and_the_next_is_read() {
    let endless = Input::from_reader("file", repeat(b'x')).unwrap().next().unwrap();
    assert_has(
        endless.unwrap_err().to_string(),
        "file, line 1: it is longer than the limit of 16 MiB",
    );
    for extra in [1, 2, 3] {
        let file = repeat(b'x').take((MAX_EVENT_BYTES + extra) as u64).chain(&b"\n{\"a\":1}\n"[..]);
        assert_eq!(rows(file, "a:int")[1..], ["2 1"]);
    }
}

#[test]
fn a_container_is_read_by_its_own_schema_until_it_is_cut_short() {
    let schema = Schema::parse_str(include_str!("../../schemas/click.avsc")).unwrap();
    for codec in [
        Codec::Null,
        Codec::Snappy,
        Codec::Deflate(Default::default()),
        Codec::Zstandard(Default::default()),
    ] {
        let mut writer = Writer::with_codec(&schema, Vec::new(), codec).unwrap();
        for banner in 0..2 {
            let values = [
                Value::TimestampMillis(0),
                Value::Long(banner),
                Value::Union(0, Value::Null.into()),
            ];
            let names = ["clicked_at", "banner_id", "user_id"].map(String::from);
            writer.append_value(Value::Record(names.into_iter().zip(values).collect())).unwrap();
            writer.flush().unwrap();
        }
        let mut file = writer.into_inner().unwrap();
        let fields = "clicked_at:time banner_id:int";
        assert_eq!(
            rows(Cursor::new(file.clone()), fields),
            ["1 1970-01-01T00:00:00Z|0", "2 1970-01-01T00:00:00Z|1"]
        );
        file.truncate(file.len() - 18);
        assert_has(rows(Cursor::new(file), fields).last().unwrap(), "can't read file, record 2");
    }
}

#[test]
fn a_file_may_be_an_array_or_objects_that_span_lines() {
    for file in [
        r#"[{"a":1},{"a":2}]"#,
        "\n[\n  {\"a\": 1},\n  {\n    \"a\": 2\n  }\n]\n",
        "[{\"a\": 1},\n {\"a\": 2}]",
        "{\n  \"a\": 1\n}\n{\n  \"a\": 2\n}\n",
        "[\n  {\"a\": 1}\n]\n[]\n[\n  {\"a\": 2}\n]",
    ] {
        assert_eq!(rows(file.as_bytes(), "a:int"), ["1 1", "2 2"], "{file}");
        assert_eq!(Input::from_reader("file", file.as_bytes()).unwrap().locate(2), "file, event 2");
    }
    assert!(rows(&b"[]"[..], "").is_empty());
}

#[test]
fn lines_stay_lines_if_they_hold_arrays_or_the_first_is_damaged() {
    assert_eq!(rows(&b"[{\"a\":1},{\"a\":2}]\n[{\"a\":3}]"[..], "a:int"), ["1 1; 2", "2 3"]);
    assert_eq!(rows(&b"{\"a\":\n{\"a\":2}"[..], "a:int")[1], "2 2");
    assert_eq!(rows(&b"[{\"a\":1},\n[{\"a\":2}]"[..], "a:int")[1], "2 2");
}

#[test]
fn an_array_is_read_alike_wherever_the_reads_end() {
    let events = (0..20_000)
        .map(|number| format!(r#"{{"a":-{number}e0,"b":[true,null,"\u00e9\ud83d\ude00é"]}}"#));
    let long = format!(r#"{{"a":1,"b":"{}"}}"#, "x".repeat(1 << 20));
    let file = format!("[\n{},{long}]", Vec::from_iter(events).join(","));
    let expected = (0..20_000).map(|number| format!("{} {}", number + 1, -number));
    let expected = Vec::from_iter(expected.chain(["20001 1".into()]));
    assert_eq!(rows(Cursor::new(file.clone()), "a:int"), expected);

    let event = br#"{"a":-1.5e1,"b":[true,false,null,NaN,-Infinity,"\u00e9\ud83d\ude00\n"]}"#;
    // The reader's buffer ends at each byte of the event in turn.
    for cut in 0..event.len() {
        let padding = " ".repeat((1 << 16) - "[\n7,\n".len() - cut);
        let file = [b"[\n7,", padding.as_bytes(), b"\n", event, b"]"].concat();
        assert_eq!(rows(Cursor::new(file), "a:int")[1..], ["2 -15"], "cut at {cut}");
    }
}

#[test]
fn an_array_may_be_longer_than_an_event_but_its_events_may_not() {
    let event = format!(r#"{{"b":"{}"}}"#, "x".repeat(MAX_EVENT_BYTES / 2));
    assert_eq!(rows(Cursor::new(format!("[{event},{event},{event}]")), "").len(), 3);
    let endless = (&b"[\n{},\n\""[..]).chain(repeat(b'x'));
    assert_has(&rows(endless, "")[1], "file, event 2: it is longer than the limit of 16 MiB");
}

#[test]
fn a_damaged_array_is_read_up_to_the_damage() {
    for (file, cause) in [
        ("[\n{\"a\":1},\n{\"a\":},\n{\"a\":3}]", "event 2: invalid JSON"),
        ("[\n{\"a\":1}\n{\"a\":2}]", "event 2: invalid JSON: expected `,` or `]`"),
        ("[\n{\"a\":1},\n", "event 2: the file ends inside the array"),
    ] {
        let [first, error] = &rows(file.as_bytes(), "a:int")[..] else { panic!("{file}") };
        assert_eq!(first, "1 1");
        assert_has(error, cause);
    }
}
