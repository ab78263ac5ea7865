//! Repeats where the memory is tried hard. Each bucket is exact, or partial with its cause.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(
    a_burst_from_a_fast_clock_lets_no_double_through,
    the_double_of_a_retried_reject_is_a_repeat,
    doubles_across_added_partitions_make_their_bucket_partial,
    doubles_of_events_that_retention_took_make_their_bucket_partial,
);

const ONCE: &str = r#"
[streams.events]
format = "json"
time = "at"
fields = { at = "timestamp_ms", id = "text", bytes = "int" }

[rollups.once]
stream = "events"
bucket = "hour"
repeats = { by = ["id"], window = "10m", drop = true }
measures = { calls = "count(*)", total = "sum(bytes)" }
"#;

fn calls(ids: std::ops::Range<usize>, at: i64) -> impl Iterator<Item = Event> {
    ids.map(move |id| {
        Event::json(json!({"at": at, "id": id.to_string(), "bytes": 1})).key(&id.to_string())
    })
}

fn on_march_1(time: &str) -> i64 {
    millis(&format!("2024-03-01T{time}:00Z"))
}

fn total(setup: &Setup) -> i64 {
    setup.database.number("SELECT sum(calls) FROM once")
}

/// The hours of the buckets that are partial.
fn partial_hours(setup: &Setup) -> Vec<String> {
    let buckets =
        setup.database.rows("SELECT bucket FROM tallyfold_buckets WHERE partial ORDER BY 1");
    buckets.iter().map(|row| row[0][11..13].into()).collect()
}

fn a_burst_from_a_fast_clock_lets_no_double_through(engine: Engine) {
    let (setup, now) = (Setup::new(engine, 1, ONCE), jiff::Timestamp::now().as_millisecond());
    let fast = now + 30 * 60_000;
    setup.topic.send(calls(0..1000, now));
    setup.topic.send(calls(1000..1300, fast).map(|event| event.timestamp(fast)));
    setup.config.catch_up();
    setup.topic.send(calls(0..1000, now));
    setup.config.catch_up();
    assert_eq!((total(&setup), partial_hours(&setup)), (1300, vec![]));
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0).says(&["2300 events recounted"]);
}

#[test]
fn a_rebuild_takes_out_the_doubles_that_format_1_let_through() {
    let setup = Setup::new(Engine::Postgres, 1, ONCE);
    setup.topic.send(calls(0..1000, on_march_1("12:00")));
    setup
        .topic
        .send(calls(1000..1300, on_march_1("12:30")).chain(calls(0..1000, on_march_1("12:00"))));
    setup.config.of_format_1().catch_up();
    assert_eq!(total(&setup), 2300);
    setup.config.catch_up();
    setup.config.run(&["verify"]).exits(1).says(&["the events give calls=1300"]);
    setup.config.run(&["rebuild", "once"]).exits(0);
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0);
}

#[test]
fn a_double_that_comes_after_the_grace_makes_its_bucket_partial() {
    let setup = Setup::new(Engine::Postgres, 1, ONCE);
    let start = on_march_1("10:30");
    setup.topic.send((0..12_000).flat_map(|id| calls(id..id + 1, start + id as i64 * 300)));
    setup.config.catch_up();
    assert_eq!(partial_hours(&setup), [""; 0]);
    setup.topic.send(calls(0..1, start));
    setup.config.catch_up();
    assert_eq!(partial_hours(&setup), ["10"]);
    setup.config.run(&["status"]).exits(0).says(&["10:00:00Z: events came later than `grace`"]);
}

fn the_double_of_a_retried_reject_is_a_repeat(engine: Engine) {
    let mut setup = Setup::new(engine, 1, ONCE);
    let unsized_call = || Event::json(json!({"at": on_march_1("12:00"), "id": "x"})).key("x");
    setup.topic.send(calls(0..1, on_march_1("12:00")).chain([unsized_call()]));
    setup.config.catch_up();
    setup.config = setup.config.with("streams.events.fields.bytes = 'int?'");
    let service = setup.config.start();
    setup.topic.send(calls(1..2, on_march_1("12:00")));
    setup.wait_until_read();
    setup.config.run(&["rejects", "retry"]).exits(0).says(&["1 counted"]);
    setup.topic.send([unsized_call()]);
    setup.assert_exact();
    service.stop();
    assert_eq!(total(&setup), 3);
    setup.config.run(&["verify"]).exits(0).says(&["0 of 1 rows"]);
}

fn doubles_across_added_partitions_make_their_bucket_partial(engine: Engine) {
    let setup = Setup::new(engine, 2, ONCE);
    let service = setup.config.with_kafka(&[("topic.metadata.refresh.interval.ms", "500")]).start();
    setup
        .topic
        .send(calls(0..1000, on_march_1("09:00")).chain(calls(1000..2000, on_march_1("12:00"))));
    setup.wait_until_read();
    assert_eq!(partial_hours(&setup), [""; 0]);
    setup.topic.grow_to(3);
    setup.topic.send(calls(1000..2000, on_march_1("12:00")));
    setup.wait_until_read();
    service.stop();
    assert_eq!(partial_hours(&setup), ["12"]);
    setup.config.run(&["status"]).exits(0).says(&["12:00:00Z: partitions were added"]);

    // A rollup that begins afterwards finds the moment in the log.
    setup.database.execute("DROP TABLE once");
    setup.config.run(&["rebuild", "once"]).exits(0);
    assert!(partial_hours(&setup).contains(&"12".into()));
}

fn doubles_of_events_that_retention_took_make_their_bucket_partial(engine: Engine) {
    let setup = Setup::new(engine, 1, ONCE);
    setup
        .topic
        .send(calls(0..100, on_march_1("11:57")).chain(calls(100..600, on_march_1("11:58"))));
    setup
        .topic
        .send(calls(0..100, on_march_1("12:01")).chain(calls(600..700, on_march_1("13:00"))));
    setup.topic.delete_before(0, 100);
    setup.config.catch_up();
    assert_eq!(partial_hours(&setup), ["11", "12"]);
    setup
        .config
        .run(&["status"])
        .exits(0)
        .says(&["12:00:00Z: repeats of events that were never read"]);
}

#[test]
fn deleted_repeat_memory_makes_its_buckets_partial() {
    let setup = Setup::new(Engine::Postgres, 1, ONCE);
    setup.topic.send(calls(0..10, on_march_1("12:00")));
    setup.config.catch_up();
    setup.database.execute("DELETE FROM tallyfold_repeats");
    setup.topic.send(calls(0..10, on_march_1("12:00")));
    setup.config.catch_up();
    setup.config.run(&["status"]).exits(0).says(&["rows of tallyfold_repeats were deleted"]);
}
