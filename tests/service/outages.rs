//! A database, broker or registry that fails for a while.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql]: a_database_outage_is_waited_out_inside_the_group);

const DATABASE_UP: &str = "tallyfold_service_up{service=\"database\"";

fn new_customers(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Event> {
    let at = millis("2024-03-01T12:00:00Z");
    numbers
        .map(move |n| Event::json(json!({"at": at, "customer": format!("{n:0100}"), "bytes": 1})))
}

#[test]
fn a_rollup_whose_writes_fail_holds_back_no_other() {
    let second = r#"rollups.other = { stream = "events", measures.calls = "count(*)" }"#;
    let setup = Setup::new(Engine::Postgres, 2, &format!("{second}\n{USAGE}"));
    let service = setup.config.start();
    setup.send(100);
    setup.wait_until_read();
    let before = setup.topic.sent();

    setup.database.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''closed''; END';
         CREATE TRIGGER refuses BEFORE INSERT ON daily EXECUTE FUNCTION refuse()",
    );
    setup.send(100);
    service.wait_for_log(&["daily", "closed"]);
    setup.send(100);
    setup.assert_rollup_exact("other");
    setup.assert_rollup_holds("daily", &before);
    assert_eq!(setup.next_offsets("daily"), [50, 50]);

    setup.database.execute("DROP TRIGGER refuses ON daily");
    setup.assert_exact();
}

fn a_database_outage_is_waited_out_inside_the_group(engine: Engine) {
    let setup = Setup::new(engine, 4, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let max_poll = Duration::from_secs(4);
    let config = setup
        .config
        .with_database(&proxy.address)
        .with("flush.deadline = '1s'")
        .with_kafka(&[("max.poll.interval.ms", &max_poll.as_millis().to_string())]);
    let service = config.start();
    setup.send(100);
    setup.wait_until_read();

    proxy.set(Fault::Down);
    let feed = setup.feed();
    service.wait_for_metric(DATABASE_UP, |up| up == 0.0);
    let began = Instant::now();
    wait_until("the outage to outlast max.poll.interval.ms", || {
        assert_eq!(service.metric("tallyfold_assigned_partitions"), 4.0);
        assert_eq!(service.get("/healthz").0, 200);
        began.elapsed() > max_poll + Duration::from_secs(2)
    });
    assert!(!service.log().contains("max.poll"), "it left the group");
    drop(feed);

    proxy.set(Fault::None);
    setup.assert_exact();
    service.wait_for_metric(DATABASE_UP, |up| up == 1.0);
}

#[test]
fn partitions_that_change_hands_during_a_database_outage_all_drain() {
    let setup = Setup::new(Engine::Postgres, 4, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let cut_off = setup.config.with_database(&proxy.address).with("flush.deadline = '1s'").start();
    let feed = setup.feed();
    setup.wait_for_events("daily", 100);

    proxy.set(Fault::Down);
    let visitor = setup.config.start();
    visitor.wait_for_partitions(2);
    visitor.stop();
    // These two come back while their offsets can't be read.
    cut_off.wait_for_partitions(4);
    drop(feed);

    proxy.set(Fault::None);
    setup.assert_exact();
}

#[test]
fn a_database_that_is_down_at_the_start_is_waited_for() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    proxy.set(Fault::Down);
    setup.send(100);
    let config = setup.config.with_database(&proxy.address);
    let (service, impatient) = (config.start(), config.start());
    service.wait_for_log(&["database"]);
    assert_eq!((service.get("/healthz").0, service.get("/readyz").0), (200, 503));
    impatient.stop();

    proxy.set(Fault::None);
    setup.assert_exact();
    wait_until("readiness", || service.get("/readyz").0 == 200);
}

#[test]
fn reading_pauses_at_the_memory_cap_and_goes_on_afterwards() {
    pauses_at("flush.max_memory = '1MiB'", 20_000, 2 << 20);
}

#[test]
fn reading_pauses_at_the_key_cap_and_goes_on_afterwards() {
    pauses_at("flush.max_keys = 1000", 12_000, 1 << 20);
}

/// `keys` rows take more than `most_bytes`.
fn pauses_at(cap: &str, keys: usize, most_bytes: u32) {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let service = setup.config.with_database(&proxy.address).with(cap).start();
    setup.send(10);
    setup.wait_until_read();

    proxy.set(Fault::Down);
    setup.topic.send(new_customers(0..keys));
    service.wait_for_metric("tallyfold_paused_workers", |paused| paused == 1.0);
    // Time enough to read on, if it were going to.
    proxy.wait_for_hits(3);
    let held = service.metric("tallyfold_memory_bytes{budget=\"totals\"");
    assert!(held < most_bytes.into(), "it holds {held} bytes");

    proxy.set(Fault::None);
    setup.assert_exact();
    service.wait_for_metric("tallyfold_paused_workers", |paused| paused == 0.0);
    assert!(service.metric("tallyfold_pauses_total") >= 1.0);
}

#[test]
fn a_filling_buffer_is_flushed_before_its_interval() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let _service = setup.config.with("flush = { interval = '1h', max_keys = 1000 }").start();
    setup.topic.send(new_customers(0..3000));
    setup.wait_for_events("daily", 2000);
}

#[test]
fn a_large_flush_is_stored_a_few_partitions_at_a_time() {
    let setup = Setup::new(Engine::Postgres, 8, USAGE);
    setup.topic.send(new_customers(0..480));
    setup.config.with("flush = { interval = '1h', max_keys = 1000 }").catch_up();
    setup.assert_exact();
    let largest = "SELECT count(*) FROM daily GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1";
    let rows = setup.database.number(largest);
    assert!((125..300).contains(&rows), "one transaction wrote {rows} rows");
}

#[test]
fn a_flush_that_keeps_timing_out_is_done_in_smaller_ones() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config.catch_up();
    setup.database.execute(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_sleep(0.001); RETURN NEW; END';
         CREATE TRIGGER slow BEFORE INSERT ON daily FOR EACH ROW EXECUTE FUNCTION dawdle()",
    );
    setup.topic.send(new_customers(0..2500));
    let config = setup.config.with("database.timeout = '2s'").with("flush.interval = '1s'");
    let _service = config.start();
    setup.assert_exact();
}

#[test]
fn a_broker_that_restarts_is_waited_for() {
    let broker = Servers::broker();
    let topic = Topic::new(&broker.setting("KAFKA"), 3);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    let service = setup.config.start();
    setup.send(300);
    setup.wait_for_events("daily", 1);

    broker.end("kafka-1", "KILL");
    service.wait_for_metric("tallyfold_service_up{service=\"kafka\"", |up| up == 0.0);
    assert_eq!(service.get("/healthz").0, 200);
    broker.revive();
    setup.send(300);
    setup.wait_until_read();
    service.stop();
    setup.assert_exact();
}

#[test]
fn events_wait_until_kafka_confirms_that_their_topic_is_the_same() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let broker = Proxy::to_broker(&setup.topic);
    let config = setup.config.with_brokers(&broker.address).with("database.timeout = '5m'");
    let service = config.with_kafka(&[("session.timeout.ms", "60000")]).start();
    setup.send(10);
    setup.wait_until_read();
    // An earlier flush keeps the writer busy while the events are read.
    setup.database.execute(
        "CREATE TABLE gate AS SELECT 1 AS closed;
         CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
           WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END';
         CREATE TRIGGER waits BEFORE INSERT ON daily FOR EACH ROW EXECUTE FUNCTION wait_at_gate()",
    );
    setup.send(1);
    let sleepers = "SELECT count(*) FROM pg_stat_activity
                    WHERE datname = current_database() AND wait_event = 'PgSleep'";
    wait_until("a flush to reach the gate", || setup.database.number(sleepers) > 0);
    setup.topic.send(new_customers(0..2000));
    service.wait_for_metric("tallyfold_memory_bytes{budget=\"totals\"", |bytes| bytes > 100_000.0);

    broker.set(Fault::Down);
    setup.database.execute("DELETE FROM gate");
    setup.wait_for_events("daily", 11);
    service.wait_for_metric("tallyfold_service_up{service=\"kafka\"", |up| up == 0.0);
    // Time enough to give up on Kafka, if it were going to.
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(setup.events_read("daily"), 11);
    broker.set(Fault::None);
    setup.assert_exact();
}

#[test]
fn sigterm_leaves_unconfirmed_events_to_the_next_owner_while_the_broker_is_down() {
    for fault in [Fault::Down, Fault::Swallow] {
        let setup = Setup::new(Engine::Postgres, 1, USAGE);
        let proxy = Proxy::to_broker(&setup.topic);
        let config = setup.config.with_brokers(&proxy.address);
        // Waiting for the broker would take longer than any test does.
        let config =
            config.with_kafka(&[("session.timeout.ms", "290000"), ("socket.timeout.ms", "290000")]);
        let service = config.with("flush = { interval = '1h', deadline = '3s' }").start();
        setup.send(1);
        service.wait_for_unflushed_totals();

        proxy.set(fault);
        service.stop();
        assert_eq!(setup.events_read("daily"), 0);
        // The member that could not leave holds its group for a whole session.
        setup.config.with(&format!("kafka.group = '{}'", unique_name())).catch_up();
        setup.assert_exact();
    }
}

#[test]
fn a_registry_that_refuses_for_a_while_causes_no_rejects() {
    let setup = Setup::new(Engine::Postgres, 2, &USAGE.replace("json", "avro"));
    let front = RegistryFront::start(false, None);
    front.fail_with(Some(503));
    let service = setup.config.with(&format!("registry.url = '{}'", front.server.url)).start();
    setup.topic.send((0..100).map(usage_in_avro()));

    for status in [503, 429, 401] {
        front.fail_with(Some(status));
        front.wait_for_refusal();
    }
    service.wait_for_log(&["registry"]);
    assert_eq!(setup.events_read("daily"), 0);
    front.fail_with(None);
    setup.assert_exact();
}
