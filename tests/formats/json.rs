//! JSON events, by their shape and through the full parser.

use fastrand::Rng;
use serde_json::Value;
use tallyfold::core::decode::{Format, MAX_EVENT_BYTES, OwnedRecord};
use tallyfold::core::value::Field;

use crate::declared::{Declared, fields};
use crate::{Probe, assert_has, damaged, encoding, field, record};

fn probe(fields: &str) -> Probe {
    Probe::new(&encoding(Format::Json, &[]), fields)
}

/// The second reading goes by the shape that the first has taught.
#[track_caller]
fn read(fields: &str, json: impl AsRef<[u8]>) -> String {
    let mut probe = probe(fields);
    let first = probe.read(&json);
    assert_eq!(probe.read(&json), first);
    first
}

#[test]
fn fields_are_found_by_path_and_the_absent_are_null() {
    let event =
        r#" { "b": {"c": "é\n\ud83d\ude00", "d": [1, {"a": 2}]}, "\u0061": -12, "n": null } "#;
    assert_eq!(
        read("a:int a:text b.c:text n:int n.x:int z:int", event),
        "-12|-12|é\n😀|NULL|NULL|NULL"
    );
}

#[test]
fn a_decimal_keeps_digits_that_a_float_would_lose() {
    assert_eq!(
        read("a:decimal.38.6", r#"{"a":12345678901234567890123.4567895}"#),
        "12345678901234567890123.456790"
    );
}

#[test]
fn a_bad_value_spoils_only_its_own_field() {
    let event = b"{\"nan\":NaN,\"utf\":\"\xff\",\"nul\":\"\\u0000\",\"list\":[],\"object\":{\"x\":1},\"fine\":7}";
    let row = read(
        "nan:float utf:text nul:text list:int object:int fine.x:int object.x:int fine:int",
        event,
    );
    let faulty: Vec<_> = row.split('|').map(|value| value.starts_with('!')).collect();
    assert_eq!(faulty, [true, true, true, true, true, true, false, false], "{row}");
    assert_eq!(read("fine:int", event), "7");
}

#[test]
fn the_last_of_equal_keys_wins() {
    assert_eq!(
        read("a:int b.c:int d:int", r#"{"a":"x","b":{"c":1},"d":1,"a":2,"b":{},"d":null}"#),
        "2|NULL|NULL"
    );
}

#[test]
fn equal_keys_are_noticed_among_gaps_that_are_all_known() {
    let mut probe = probe("a:int b.c:int b.d:int");
    for known in
        [r#"{"a":1,"b":{"c":2},"x":3}"#, r#"{"x":3,"b":{"d":4},"a":1}"#, r#"{"x":3,"a":1}"#]
    {
        probe.read(known);
    }
    assert_eq!(probe.read(r#"{"a":1,"b":{"c":2},"x":3,"a":null}"#), "NULL|2|NULL");
    assert_eq!(probe.read(r#"{"a":1,"b":{"c":2},"x":3,"b":{"d":4},"a":5}"#), "5|NULL|4");
}

#[test]
fn what_is_not_a_json_object_is_rejected() {
    let mut probe = probe("a:int");
    assert_eq!(probe.read(r#"{"a":12345}"#), "12345");
    for (payload, cause) in [
        ("", "BAD the payload is empty"),
        ("[1]", "BAD not a JSON object"),
        (r#"{"a":12345"#, "BAD not JSON"),
        (r#"{"a":012345}"#, "BAD not JSON"),
        (r#"{"a":12345},"#, "BAD not JSON: trailing"),
        ("{\"a\":\"raw\ttab\"}", "BAD not JSON"),
    ] {
        assert_has(probe.read(payload), cause);
    }
}

#[test]
fn a_schema_id_or_byte_order_mark_before_the_object_needs_no_registry() {
    for prefix in [&[0, 0, 0, 0, 9][..], &[1; 17], "\u{feff}".as_bytes()] {
        assert_eq!(read("a:int", [prefix, br#"{"a":1234}"#].concat()), "1234");
    }
}

#[test]
fn nesting_and_size_are_read_up_to_their_limits_and_refused_past_them() {
    let mut probe = probe("a:int");
    let arrays = |depth: usize| {
        format!(r#"{{"a":1,"b":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    let objects = |depth: usize| format!(r#"{}1{}"#, r#"{"b":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(probe.read(arrays(64)), "1");
    assert_eq!(probe.read(objects(64)), "NULL");
    for event in [arrays(65), objects(65), arrays(1_000_000)] {
        assert_has(probe.read(event), "deeper than the limit of 64");
    }
    let sized = |size: usize| format!(r#"{{"a":1,"b":"{}"}}"#, "x".repeat(size - 14));
    // Events of 64 KiB and more are not matched against shapes.
    for size in (65_530..65_540).chain([MAX_EVENT_BYTES]) {
        assert_eq!(probe.read(sized(size)), "1");
        assert_has(probe.read(&sized(size + 2)[..size]), "BAD not JSON");
    }
    assert_has(probe.read(sized(MAX_EVENT_BYTES + 1)), "limit of 16 MiB");
}

#[test]
fn fields_come_from_the_key_the_timestamp_and_the_last_header() {
    let header = |name: &str, value: &str| (name.into(), Some(value.into()));
    let event = OwnedRecord {
        key: Some("42".into()),
        timestamp_ms: Some(1500),
        headers: vec![header("tenant", "old"), (vec![0xff], None), header("tenant", "new")],
        ..record("{}")
    };
    let mut probe = probe("$key:int $timestamp:time $headers.tenant:text $headers.other:text");
    assert_eq!(probe.read_record(&event), "42|1970-01-01T00:00:01.5Z|new|NULL");
    assert_eq!(probe.read("{}"), "NULL|NULL|NULL|NULL");
}

#[test]
fn a_default_stands_in_for_null_and_absent_but_not_for_a_wrong_type() {
    let with_default = Field { default: field("a:int").parse_text("5").ok(), ..field("a:int") };
    let mut probe = Probe::of_fields(&encoding(Format::Json, &[]), [with_default].into(), None);
    let rows = ["{}", r#"{"a":null}"#, r#"{"a":1}"#, r#"{"a":"x"}"#].map(|event| probe.read(event));
    assert_eq!(rows, ["5", "5", "1", "!\"x\" is not an integer"]);
}

const KEYS: [&str; 7] = ["a", "b", "c", "d", "a_key_of_over_sixteen_bytes", "\\u0061", "é"];
const FIELDS: &str = "a:int b:text c:decimal.38.9 c:float d.a:text d.b:bool d.d.a:ms a_key_of_over_sixteen_bytes:int é:text é.a:int";

/// An object with `@` where its values go.
fn template(random: &mut Rng, depth: usize) -> String {
    let space = *random.choice(&["", "", "", " ", "\r\n\t"]).unwrap();
    let members = (0..random.usize(..6)).map(|_| {
        let value =
            if depth < 3 && random.u8(..4) == 0 { template(random, depth + 1) } else { "@".into() };
        format!("\"{}\":{space}{value}", random.choice(KEYS).unwrap())
    });
    format!("{{{}{space}}}", members.collect::<Vec<_>>().join(&format!(",{space}")))
}

fn value(random: &mut Rng) -> String {
    let number = random.i64(..) >> random.u8(..64);
    let pieces = [
        "a", "bcdefgh", "é", " ", "!", "#", "\x7f", "]", "[", "7", "\\\"", "\\\\", "\\n", "\\u00e9",
    ];
    match random.u8(..10) {
        0..3 => number.to_string(),
        3 => format!(
            "{number}{}",
            random.choice([".5", ".00000000000", "e2", ".25E-3", "000"]).unwrap()
        ),
        4..8 => format!(
            "\"{}\"",
            (0..random.u8(..6)).map(|_| random.choice(pieces).unwrap()).collect::<String>()
        ),
        _ => random
            .choice(["null", "true", "false", "-0", "[]", "[1,{\"a\":2}]", "{}", "{\"a\":3}"])
            .unwrap()
            .into(),
    }
}

fn event(template: &str, random: &mut Rng) -> Vec<u8> {
    let mut parts = template.split('@');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |event, part| event + &value(random) + part).into_bytes()
}

fn at_a_comma(event: &[u8], random: &mut Rng) -> usize {
    let commas: Vec<_> = (0..event.len()).filter(|at| event[*at] == b',').collect();
    random.choice(commas).unwrap_or(event.len() - 1)
}

#[test]
fn an_event_reads_the_same_whatever_came_before_it() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let kinds = if seed % 2 == 0 { random.usize(1..5) } else { 100 };
        let templates: Vec<_> = (0..kinds).map(|_| template(&mut random, 0)).collect();
        let mut seasoned = probe(FIELDS);
        for _ in 0..150 {
            let mut event = event(random.choice(&templates).unwrap(), &mut random);
            if random.u8(..3) == 0 {
                // Known gaps in a new order: one event's start, and another's end.
                let other = self::event(random.choice(&templates).unwrap(), &mut random);
                event.truncate(at_a_comma(&event, &mut random));
                event.extend(&other[at_a_comma(&other, &mut random)..]);
            } else if random.u8(..3) == 0 {
                event = damaged(&event, b"\0\x1f \"\\,:{}[]-+.0eE9n\xb0\xff", &mut random);
            }
            let context = format!("seed {seed}: {}", event.escape_ascii());
            let row = seasoned.read(&event);
            assert_eq!(row, probe(FIELDS).read(&event), "{context}");
            if str::from_utf8(&event).is_ok() {
                let values = serde_json::Deserializer::from_slice(&event).into_iter();
                let parsed = values.collect::<Result<Vec<Value>, _>>();
                if parsed
                    .as_ref()
                    .is_err_and(|error| error.to_string().starts_with("number out of range"))
                {
                    continue;
                }
                let objects = parsed.unwrap_or_default();
                let is_sound = !objects.is_empty() && objects.iter().all(Value::is_object);
                assert_eq!(row.contains("BAD"), !is_sound, "{context}");
                if let [event] = &objects[..]
                    && let Some(text) = event["b"].as_str()
                {
                    assert_eq!(row.split('|').nth(1), Some(text), "{context}");
                }
            }
        }
    }
}

/// An object whose `list` mostly has objects of these templates.
fn with_list(templates: &[String], random: &mut Rng) -> String {
    let elements = Vec::from_iter((0..random.u8(..5)).map(|_| match random.u8(..8) {
        0 => "@".into(),
        1 => with_list(&templates[..1], random).replacen("list", "b", 1),
        _ => random.choice(templates).unwrap().clone(),
    }));
    let space = *random.choice(&["", "", " "]).unwrap();
    format!(r#"{{"list":[{space}{}],"a":@}}"#, elements.join(&format!("{space},{space}")))
}

#[test]
fn an_unnested_event_reads_the_same_whatever_came_before_it() {
    let streams = [
        ("list", "int a, int list[].a, text list[].b, text list[].d.a"),
        ("list", "text list[], int list[].a"),
        ("list[].b", "int a, int list[].a, int list[].b[].a, text list[].b[].d.a"),
    ];
    let mut events = 0;
    for (seed, (array, paths)) in (0..60).zip(streams.iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let templates = [(); 3].map(|()| template(&mut random, 1));
        let Declared { probe: mut seasoned, encoding } =
            Declared::new("json", &format!("unnest = '{array}'"), &fields(paths));
        for _ in 0..100 {
            let mut event = event(&with_list(&templates, &mut random), &mut random);
            if random.u8(..3) == 0 {
                event = damaged(&event, b"\0 \"\\,:{}[]-0", &mut random);
            }
            let rows = seasoned.read(&event);
            let mut fresh = Probe::of_fields(&encoding, seasoned.fields.clone(), None);
            assert_eq!(rows, fresh.read(&event), "seed {seed}: {}", event.escape_ascii());
            events += rows.matches("; ").count();
        }
    }
    assert!(events > 2000, "{events}");
}

#[test]
fn keys_in_a_new_order_at_every_event_are_still_read_rightly() {
    let (mut random, mut probe) = (Rng::with_seed(3), probe("k0:int k4:int k9:int"));
    for count in 0..20_000 {
        let mut members: Vec<_> =
            (0..10).map(|key| format!("\"k{key}\":{}", count + key)).collect();
        random.shuffle(&mut members);
        assert_eq!(
            probe.read(format!("{{{}}}", members.join(","))),
            format!("{count}|{}|{}", count + 4, count + 9)
        );
    }
}
