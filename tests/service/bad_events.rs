//! Events that can't be counted, and those at the stated limits.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(each_bad_event_is_rejected_alone_with_its_cause_and_bytes);

const AT: i64 = 1_709_251_200_000;
const MIB: usize = 1 << 20;
const SCHEMA: &str = r#"{"type": "record", "name": "Call", "fields": [
    {"name": "at", "type": "long"},
    {"name": "customer", "type": "string"},
    {"name": "bytes", "type": "long"},
    {"name": "marks", "type": {"type": "array", "items": "null"}, "default": []},
    {"name": "parent", "type": ["null", "Call"], "default": null}
]}"#;

fn call(customer: &str) -> Event {
    Event::json(json!({"at": AT, "customer": customer, "bytes": 1}))
}

/// A good event's text with one more member, which no rollup uses.
fn with_extra(extra: &str) -> Event {
    let payload = format!(r#"{{"extra":{extra},"at":{AT},"customer":"a","bytes":1}}"#);
    Event::encoded(payload, call("a").fields())
}

/// An object or array `depth` deep, counting the event itself.
fn nested(depth: usize) -> Event {
    with_extra(&format!("{}{}", "[".repeat(depth - 1), "]".repeat(depth - 1)))
}

/// Text that no database can compress to fit an index.
fn noise(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(|| random.alphanumeric()).take(length).collect()
}

fn each_bad_event_is_rejected_alone_with_its_cause_and_bytes(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    setup.config = setup.config.with(
        "streams.events.fields.ratio = 'float?'
         rollups.daily.measures.ratios = 'sum(ratio)'",
    );
    let not_utf8 =
        [format!(r#"{{"at":{AT},"bytes":1,"customer":""#).as_bytes(), b"\xff\"}"].concat();
    let bad = [
        Event::bad(*b"\x01garbage\0\xff'\"\\", "JSON"),
        Event::bad(r#"{"at": 1709251200000, "custo"#, "JSON"),
        Event::bad("[1]", "object"),
        Event::bad(not_utf8, "UTF-8"),
        nested(100_000).rejected("64"),
        call("nul\0key").rejected("NUL"),
        call(&noise(4096)).rejected("too long"),
        Event::json(json!({"at": AT, "bytes": 1})).rejected("customer is missing"),
        Event::json(json!({"at": AT, "customer": "a", "bytes": "many"})).rejected("not an integer"),
        Event::json(json!({"at": AT, "customer": "a", "bytes": u64::MAX})).rejected("64-bit"),
        Event::json(json!({"at": AT, "customer": "a", "bytes": 1, "ratio": "NaN"}))
            .rejected("finite"),
    ];
    setup.topic.send(bad.into_iter().enumerate().flat_map(|(n, bad)| [usage(n), bad, usage(99)]));
    setup.config.catch_up();
    setup.assert_exact();

    let hex = if setup.database.url.starts_with("postgres") {
        "encode(payload, 'hex')"
    } else {
        "hex(payload)"
    };
    let stored = setup.database.value(&format!(
        "SELECT concat('x', {hex}) FROM tallyfold_rejects WHERE \"partition\" = 1 AND \"offset\" = 0"
    ));
    assert_eq!(stored.to_lowercase(), "x016761726261676500ff27225c");
}

#[test]
fn a_topic_of_only_garbage_stops_the_rollup_as_misconfigured() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.topic.send((0..500).map(|n| Event::bad(format!("garbage {n}"), "JSON")));
    let strict = setup.config.with("rejects.max_in_a_row = 100");
    strict.run(&["run", "--until-caught-up"]).exits(1).says(&["daily", "in a row", "max_in_a_row"]);
    assert!(setup.events_read("daily") <= 100);

    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_partition_that_stopped_over_its_rejects_stays_stopped_through_a_rebalance() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.topic.send((0..100).map(|n| Event::bad(format!("garbage {n}"), "JSON")));
    let config = setup.config.with("rejects.max_in_a_row = 100");
    let service = config.with_kafka(&[("session.timeout.ms", "1000")]).start();
    assert_contains(&setup.wait_until_stopped("daily", 0), "in a row");
    setup.send(10);
    // The group gives the process up, and takes it back.
    service.freeze();
    std::thread::sleep(std::time::Duration::from_secs(3));
    service.wake();
    wait_until("it to stop anew", || service.log().matches("stopped: ").count() == 2);
    assert_eq!(setup.events_read("daily"), 100);

    config.run(&["accept-gap", "daily"]).exits(0);
    setup.assert_exact();
}

#[test]
fn a_field_that_only_another_rollup_needs_rejects_nothing_here() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config = setup.config.with(
        r#"
        streams.events.fields.kind = "text?"
        rollups.all = { stream = "events", measures.events = "count(*)" }
        rollups.daily.where = "kind = 'call'"
        "#,
    );
    setup.topic.send([
        Event::json(json!({"at": AT, "kind": "call", "customer": "a", "bytes": 5})),
        Event::json(json!({"at": AT, "kind": "login", "bytes": "none"})),
        Event::json(json!({"at": AT})),
        Event::json(json!({"at": AT, "kind": "call", "bytes": 7})),
        Event::json(json!({"at": AT, "kind": {"nested": true}})),
    ]);
    setup.config.catch_up();
    let accounts = setup.database.rows(
        "SELECT events_counted, events_filtered, events_rejected FROM tallyfold_progress ORDER BY rollup",
    );
    assert_eq!(accounts, [["5", "0", "0"], ["1", "2", "2"]]);
}

#[test]
fn json_at_the_limits_counts_and_past_them_is_rejected_in_bounded_memory() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let sized = |bytes: usize| {
        let rest = with_extra("\"\"").payload.unwrap().len();
        with_extra(&format!("\"{}\"", "x".repeat(bytes - rest)))
    };
    setup.topic.use_producer(&[("compression.type", "lz4")]);
    setup.topic.send([
        sized(16 * MIB),
        sized(16 * MIB + 1).rejected("16 MiB"),
        nested(64),
        nested(65).rejected("64"),
        nested(MIB).rejected("64"),
        usage(0),
    ]);
    let service = Process::spawn(setup.config.capped_command(&["run"]));
    setup.assert_exact();
    let peak = service.peak_memory_mib().unwrap();
    assert!(peak < 256 + 128, "{peak} MiB");
}

#[test]
fn avro_that_lies_about_its_size_is_rejected_in_bounded_memory() {
    let setup = Setup::new(Engine::Postgres, 1, &USAGE.replace("json", "avro"));
    let id = register(&unique_name(), "AVRO", SCHEMA, &[]);
    let fields = call("a").fields();
    let datum = avro(SCHEMA, &fields);
    let good = || Event::encoded(framed(id, &datum), fields.clone());
    let bad = |parts: &[&[u8]], cause| Event::bad(framed(id, &parts.concat()), cause);
    // The datum begins with six bytes of time, and ends with an empty array and a null.
    let (time, up_to_marks) = (&datum[..6], &datum[..datum.len() - 2]);
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let one_level = [up_to_marks, &[0, 2]].concat();
    let unknown_id = || Event::bad(framed(2_000_000_000, &datum), "2000000000");
    setup.topic.send([
        good(),
        bad(&[&datum[..7]], "Avro"),
        bad(&[time, &huge, b"a"], "Avro"),
        bad(&[up_to_marks, &huge], "Avro"),
        bad(&[&one_level.repeat(50_000), &datum], "64"),
        Event::bad("not framed", ""),
        good(),
    ]);
    setup.topic.send(std::iter::repeat_with(unknown_id).take(200).chain([good()]));

    let front = RegistryFront::start(false, None);
    let config = setup.config.with(&format!("registry.url = '{}'", front.server.url));
    let service = Process::spawn(config.capped_command(&["run"]));
    setup.assert_exact();
    assert!(front.requests() < 30, "{} requests for two ids", front.requests());
    let peak = service.peak_memory_mib().unwrap();
    assert!(peak < 128, "{peak} MiB");
}
