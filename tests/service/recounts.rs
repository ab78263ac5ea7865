//! `verify`, `rebuild` and `rejects retry`, also while the service runs.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(
    verify_finds_rows_edited_deleted_and_added_by_hand_and_rebuild_mends_them,
    every_kind_of_measure_verifies_after_many_flushes,
);

fn call(day: u32, customer: &str) -> Event {
    let at = millis(&format!("2024-03-{day:02}T12:00:00Z"));
    Event::json(json!({"at": at, "customer": customer, "bytes": 5}))
}

fn verify_finds_rows_edited_deleted_and_added_by_hand_and_rebuild_mends_them(engine: Engine) {
    let setup = Setup::new(engine, 3, USAGE);
    setup.send(300);
    setup.config.catch_up();
    setup.config.run(&["verify"]).exits(0).says(&["0 of 60 rows"]);

    setup.database.execute("UPDATE daily SET total = 1 WHERE customer = 'customer-1'");
    setup.database.execute("DELETE FROM daily WHERE customer = 'customer-2'");
    setup
        .database
        .execute("INSERT INTO daily (bucket, customer, calls) VALUES ('2024-03-01', 'ghost', 7)");
    setup.config.run(&["verify"]).exits(1).says(&["customer-1", "total=1,", "missing", "ghost"]);
    let report = setup.config.run(&["verify", "daily", "--json"]).exits(1).json();
    let differences = report[0]["differences"].as_array().unwrap();
    let mut customers: Vec<_> =
        differences.iter().map(|row| row["key"]["customer"].as_str().unwrap()).collect();
    customers.sort_unstable();
    customers.dedup();
    assert_eq!(customers, ["customer-1", "customer-2", "ghost"]);

    let offsets = setup.next_offsets("daily");
    let changes = "3 rows added, 3 changed, 1 deleted";
    setup.config.run(&["rebuild", "daily", "--dry-run"]).exits(0).says(&[changes]);
    let rebuilt = setup.config.run(&["rebuild", "daily", "--json"]).exits(0).json();
    assert_eq!(["added", "changed", "deleted"].map(|it| &rebuilt[format!("rows_{it}")]), [3, 3, 1]);
    assert_eq!(setup.next_offsets("daily"), offsets);
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0).says(&["0 of 60 rows"]);
    setup.config.run(&["status", "--history"]).exits(0).says(&[changes]);
}

fn every_kind_of_measure_verifies_after_many_flushes(engine: Engine) {
    let setup = Setup::new(
        engine,
        2,
        r#"
        [streams.events]
        format = "json"
        time = "at"
        [streams.events.fields]
        at = "timestamp_ms"
        customer = "text"
        price = "decimal(12,3)?"
        ratio = "float"
        paid = "bool"
        [rollups.hourly]
        stream = "events"
        bucket = "6h"
        time_zone = "Asia/Kathmandu"
        group_by = ["paid"]
        [rollups.hourly.measures]
        revenue = "sum(price)"
        mean_price = "avg(price)"
        customers = "approx_count_distinct(customer)"
        median = "approx_percentile(ratio, 0.5)"
        [rollups.ever]
        stream = "events"
        [rollups.ever.measures]
        ratios = "sum(ratio)"
        mean_ratio = "avg(ratio)"
        cheapest = "min(price)"
        last_name = "max(customer)"
        first_seen = "earliest(at)"
        "#,
    );
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3 {
        setup.topic.send((0..1500).map(|_| {
            Event::json(json!({
                "at": millis("2024-03-01T00:00:00Z") + random.i64(0..8_000_000),
                "customer": format!("c{}", random.u32(..)),
                "price": random.bool().then(|| format!("{}.5", random.i16(..))),
                "ratio": random.f64() * 1000.0 - 400.0,
                "paid": random.u8(..10) > 0,
            }))
        }));
        setup.config.catch_up();
    }
    let report = setup.config.run(&["verify", "--json"]).exits(0).json();
    assert_eq!([&report[0]["rows_compared"], &report[1]["rows_compared"]], [4, 1]);
}

#[test]
fn verify_and_rebuild_are_exact_while_the_service_runs() {
    let setup = Setup::new(Engine::Postgres, 3, USAGE);
    let (service, feed) = (setup.config.start(), setup.feed());
    setup.wait_for_events("daily", 200);
    for _ in 0..3 {
        let report = setup.config.run(&["verify", "--json"]).exits(0).json();
        assert_eq!(report[0]["buckets_compared"], 3);
        setup.database.execute("UPDATE daily SET calls = calls + 1");
        setup.config.run(&["verify"]).exits(1).says(&["the table has calls="]);
        setup.config.run(&["rebuild", "daily"]).exits(0);
    }
    drop(feed);
    setup.wait_until_read();
    service.stop().exits(0);
    setup.assert_exact();
}

#[test]
fn a_bucket_that_kafka_no_longer_holds_in_full_is_not_touched() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    // The first day's late event is still in the log, which must not pass for the whole day.
    setup.topic.send([1, 2, 2, 3, 1, 4].map(|day| call(day, "a")));
    setup.config.catch_up();
    setup.topic.delete_before(0, 2);
    setup.config.run(&["verify"]).exits(0).says(&[
        "0 of 2 rows",
        "unverifiable",
        "2024-03-01, 2024-03-02",
    ]);

    setup.database.execute("UPDATE daily SET calls = 99");
    let calls = || setup.database.rows("SELECT calls FROM daily ORDER BY bucket").concat();
    setup.config.run(&["rebuild", "daily", "--from", "2024-03-04"]).exits(0);
    assert_eq!(calls(), ["99", "99", "99", "1"]);
    setup.config.run(&["rebuild", "daily"]).exits(0).says(&["2024-03-01, 2024-03-02"]);
    assert_eq!(calls(), ["99", "99", "1", "1"]);
}

#[test]
fn a_recount_keeps_to_the_stored_rejects_until_they_are_retried() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    let anonymous = json!({"at": millis("2024-03-01T12:00:00Z"), "bytes": 1});
    setup.topic.send([call(1, "a"), Event::json(anonymous)]);
    setup.config.catch_up();
    setup.config =
        setup.config.with("streams.events.fields.customer = { type = 'text', default = '?' }");
    setup.config.run(&["rebuild", "daily"]).exits(0);
    assert_eq!(setup.database.number("SELECT sum(calls) FROM daily"), 1);

    setup.config.run(&["rejects", "retry"]).exits(0).says(&["1 counted"]);
    setup.config.run(&["verify"]).exits(0).says(&["0 of 2 rows"]);
    setup.assert_exact();
}

#[test]
fn a_retry_drops_the_doubles_among_rejects() {
    let toml = "rollups.daily.repeats = { by = ['customer'], window = '1m', drop = true, partitioned = true }";
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config = setup.config.with(toml);
    let unsized_call =
        || Event::json(json!({"at": millis("2024-03-01T12:00:00Z"), "customer": "b"}));
    setup.topic.send([call(1, "a"), unsized_call(), unsized_call()]);
    setup.config.catch_up();
    setup.config = setup.config.with("streams.events.fields.bytes = 'int?'");
    setup.config.run(&["rejects", "retry"]).exits(0).says(&["1 counted, 1 filtered"]);
    setup.config.run(&["verify"]).exits(0).says(&["0 of 2 rows", "3 events recounted"]);
    assert_eq!(setup.database.rows("SELECT calls FROM daily").concat(), ["1", "1"]);
}

#[test]
fn a_rebuild_never_drops_events_that_only_a_new_measure_would_reject() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.topic.send([call(1, "a")]);
    setup.config.catch_up();
    let wider = setup.config.with(
        "streams.events.fields.cost = 'int'
         rollups.daily.measures.spent = 'sum(cost)'",
    );
    wider.run(&["rebuild", "daily"]).exits(0).says(&["unverifiable", "new measure"]);
    assert_eq!(setup.database.number("SELECT sum(calls) FROM daily"), 1);
}

#[test]
fn a_rollup_that_is_far_behind_catches_up_without_holding_back_the_live_one() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(60_000);
    setup.config.catch_up();
    // The cap and the trigger keep the new rollup at the log's start for as long as we like.
    setup.config = setup.config.with(
        "flush.max_keys = 10000
         [rollups.per_size]
         stream = 'events'
         group_by = ['bytes']
         measures = { calls = 'count(*)' }",
    );
    setup.database.execute(&setup.config.run(&["ddl"]).exits(0).stdout);
    setup.database.execute(
        "CREATE TABLE gate (); INSERT INTO gate DEFAULT VALUES;
         CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL;
         END $$;
         CREATE TRIGGER gated BEFORE INSERT ON per_size EXECUTE FUNCTION wait_at_gate()",
    );
    let service = setup.config.start();
    service.wait_for_unflushed_totals();
    setup.send(100);
    setup.wait_for_events("daily", 60_100);
    assert_eq!(setup.events_read("per_size"), 0);

    setup.database.execute("DELETE FROM gate");
    setup.wait_until_read();
    setup.send(100);
    setup.wait_until_read();
    service.stop().exits(0);
    let counted = |table| setup.database.number(&format!("SELECT sum(calls) FROM {table}"));
    assert_eq!([counted("daily"), counted("per_size")], [60_200; 2]);
}
