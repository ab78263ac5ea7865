//! Logs in which the stored offset no longer means what it did. Each stops the rollup with its
//! cause, until `accept-gap`.

use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

const RETENTION: &str = "retention";
const RECREATED: &str = "re-created";
const TRUNCATED: &str = "truncated";

fn counted(partitions: i32, events: usize) -> Setup {
    let setup = Setup::new(Engine::Postgres, partitions, USAGE);
    setup.send(events);
    setup.config.catch_up();
    setup
}

#[track_caller]
fn assert_stops(setup: &Setup, cause: &str) {
    let remedy = "accept-gap daily";
    setup.config.run(&["run", "--until-caught-up"]).exits(1).says(&[cause, remedy]);
    let stored = setup.wait_until_stopped("daily", 0);
    assert_contains(&stored, cause);
    assert_contains(&stored, remedy);
}

#[track_caller]
fn accept_gap(setup: &Setup, options: &[&str]) {
    setup.config.run(&[&["accept-gap", "daily"], options].concat()).exits(0);
    assert!(setup.database.number("SELECT count(*) FROM tallyfold_gaps") > 0);
}

crate::on_every_database!(
    retention_stops_only_the_partition_that_it_overtook,
    a_shutdown_stores_no_event_of_a_topic_that_kafka_has_not_confirmed,
    caught_up_at_goes_on_after_a_topic_is_recreated_with_fewer_partitions,
    caught_up_at_never_passes_the_events_of_an_added_partition,
);

fn retention_stops_only_the_partition_that_it_overtook(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    setup.send(100);
    setup.config.catch_up();
    setup.send(100);
    setup.topic.delete_before(0, 70);
    assert_stops(&setup, RETENTION);
    assert_contains(&setup.wait_until_stopped("daily", 0), "50..70");
    assert_eq!(setup.next_offsets("daily"), [50, 100]);

    accept_gap(&setup, &[]);
    setup.config.catch_up();
    setup
        .topic
        .revise(|sent| sent.retain(|at| at.partition == 1 || !(50..70).contains(&at.offset)));
    setup.assert_exact();
    assert!(setup.database.number("SELECT count(*) FROM tallyfold_buckets WHERE partial") > 0);
}

#[test]
fn retention_that_overtakes_a_running_service_stops_it_until_the_gap_is_accepted() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let proxy = Proxy::to_broker(&setup.topic);
    let service = setup.config.with_brokers(&proxy.address).start();
    setup.send(50);
    setup.wait_until_read();

    proxy.set(Fault::Down);
    setup.send(50);
    setup.topic.delete_before(0, 70);
    proxy.set(Fault::None);
    assert_contains(&setup.wait_until_stopped("daily", 0), RETENTION);
    service.wait_for_metric("tallyfold_stopped_partitions", |stopped| stopped == 1.0);
    assert_eq!(setup.events_read("daily"), 50);

    accept_gap(&setup, &[]);
    setup.topic.revise(|sent| sent.retain(|sent| !(50..70).contains(&sent.offset)));
    setup.assert_exact();
    service.wait_for_metric("tallyfold_stopped_partitions", |stopped| stopped == 0.0);
}

#[test]
fn retention_up_to_the_stored_offset_is_no_gap() {
    let setup = counted(1, 50);
    setup.topic.delete_before(0, 50);
    setup.config.catch_up();
    setup.send(50);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn accept_gap_skips_nothing_where_there_is_no_gap() {
    let setup = counted(1, 50);
    setup.send(50);
    setup.config.run(&["accept-gap", "daily"]).exits(0).says(&["no gap"]);
    assert_eq!(setup.database.number("SELECT count(*) FROM tallyfold_gaps"), 0);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_recreated_topic_stops_the_rollup_whether_shorter_or_longer() {
    for length in [20, 80] {
        let setup = counted(1, 50);
        setup.topic.recreate();
        setup.send(length);
        assert_stops(&setup, RECREATED);
        assert_eq!(setup.events_read("daily"), 50);

        accept_gap(&setup, &[]);
        setup.config.catch_up();
        setup.assert_exact();
    }
}

#[test]
fn a_topic_recreated_under_a_running_service_stops_the_rollup() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let proxy = Proxy::to_broker(&setup.topic);
    let _service = setup
        .config
        .with_brokers(&proxy.address)
        .with_kafka(&[("session.timeout.ms", "60000")])
        .start();
    setup.send(50);
    setup.wait_until_read();

    // It sees only a log that has gone on past its offset.
    proxy.set(Fault::Down);
    setup.topic.recreate();
    setup.send(80);
    proxy.set(Fault::None);
    assert_contains(&setup.wait_until_stopped("daily", 0), RECREATED);
    assert_eq!(setup.events_read("daily"), 50);

    accept_gap(&setup, &[]);
    setup.assert_exact();
}

fn a_shutdown_stores_no_event_of_a_topic_that_kafka_has_not_confirmed(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.send(200);
    setup.config.catch_up();
    let proxy = Proxy::to_broker(&setup.topic);
    let config =
        setup.config.with_brokers(&proxy.address).with_kafka(&[("session.timeout.ms", "60000")]);
    let service = config.with("flush = { interval = '1h', deadline = '3s' }").start();
    setup.send(1);
    service.wait_for_unflushed_totals();
    // It wakes up in the new topic, and has lost the broker before it learns so.
    service.freeze();
    setup.topic.recreate();
    setup.topic.revise(|sent| sent.truncate(200));
    setup.send(400);
    proxy.set(Fault::Swallow);
    service.wake();
    service.stop();
    assert_eq!(setup.events_read("daily"), 200);

    accept_gap(&setup, &[]);
    setup.config.with(&format!("kafka.group = '{}'", unique_name())).catch_up();
    setup.assert_exact();
}

/// The query by which the docs close a period.
fn is_caught_up_past(setup: &Setup, time: jiff::Timestamp) -> bool {
    let past = format!("caught_up_at > '{}'", time.strftime("%F %T%.6f"));
    let sql =
        format!("SELECT count(*) - count(CASE WHEN {past} THEN 1 END) FROM tallyfold_progress");
    setup.database.number(&sql) == 0
}

fn caught_up_at_goes_on_after_a_topic_is_recreated_with_fewer_partitions(engine: Engine) {
    let setup = Setup::new(engine, 3, USAGE);
    setup.send(30);
    setup.config.catch_up();
    setup.topic.recreate_with(1);
    setup.send(10);
    accept_gap(&setup, &[]);
    let (_service, now) = (setup.config.start(), jiff::Timestamp::now());
    wait_until("it to catch up", || is_caught_up_past(&setup, now));
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0);
}

fn caught_up_at_never_passes_the_events_of_an_added_partition(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let _service = setup.config.start();
    setup.send(10);
    setup.wait_until_read();
    setup.topic.grow_to(2);
    setup.topic.send((10..1010).map(|number| usage(number).partition(1)));
    let now = jiff::Timestamp::now();
    wait_until("it to catch up", || is_caught_up_past(&setup, now));
    assert_eq!(setup.events_read("daily"), 1010);
}

/// The first partition's file, and its length.
fn end_of_log(broker: &Servers, setup: &Setup) -> (PathBuf, u64) {
    let segment = broker.segment(&setup.topic.name, 0);
    let length = segment.metadata().unwrap().len();
    (segment, length)
}

/// As after a power cut, what followed these ends never reached the disk.
fn truncate(broker: &Servers, ends: impl IntoIterator<Item = (PathBuf, u64)>) {
    broker.end("kafka-1", "KILL");
    for (segment, length) in ends {
        std::fs::File::options().write(true).open(segment).unwrap().set_len(length).unwrap();
    }
    broker.revive();
}

#[test]
fn a_truncated_log_stops_the_rollup_and_its_recounts_on_every_database() {
    use Engine::{Mariadb, Mysql, PgBouncer, Postgres, Sqlite};
    let broker = Servers::broker();
    let on =
        |engine| Setup::of(Topic::new(&broker.setting("KAFKA"), 1), Database::new(engine), USAGE);
    let ([short, watched], regrown) =
        ([Postgres; 2].map(on), [Postgres, PgBouncer, Mysql, Mariadb, Sqlite].map(on));
    let unwatched = || regrown.iter().chain([&short]);
    let all = || unwatched().chain([&watched]);
    let proxy = Proxy::to_broker(&watched.topic);
    let _service = watched.config.with_brokers(&proxy.address).start();
    let cuts = Vec::from_iter(all().map(|setup| {
        setup.send(30);
        let cut = end_of_log(&broker, setup);
        setup.send(20);
        cut
    }));
    unwatched().for_each(|setup| drop(setup.config.catch_up()));
    watched.wait_until_read();

    proxy.set(Fault::Down);
    truncate(&broker, cuts);
    assert_stops(&short, TRUNCATED);
    for setup in all() {
        setup.topic.use_producer(&[]);
        setup.send(40);
    }
    proxy.set(Fault::None);
    for setup in &regrown {
        // No service has noticed it yet.
        setup.config.run(&["verify"]).exits(1).says(&[TRUNCATED]);
        setup.config.run(&["rebuild", "daily"]).exits(1).says(&[TRUNCATED]);
        assert_stops(setup, TRUNCATED);
    }
    assert_contains(&watched.wait_until_stopped("daily", 0), TRUNCATED);

    // What was counted stays counted, and all that came after the cut is added.
    for setup in all() {
        assert_eq!(setup.events_read("daily"), 50);
        accept_gap(setup, &[]);
    }
    unwatched().for_each(|setup| drop(setup.config.catch_up()));
    for setup in all() {
        setup.wait_until_read();
        setup
            .config
            .run(&["rebuild", "daily"])
            .exits(0)
            .says(&["0 rows added, 0 changed, 0 deleted"]);
        setup.assert_exact();
    }
}

#[test]
fn a_log_that_is_truncated_while_its_partition_waits_for_a_schema_stops_the_rollup() {
    const SCHEMA: &str = "/schemas/ids/7";
    let (broker, registry) = (Servers::broker(), ScriptedRegistry::start(json!({ SCHEMA: 503 })));
    let topic = Topic::new(&broker.setting("KAFKA"), 1);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    // A rebalance would load the partition again, which always looks for a truncation.
    let config = setup.config.with("kafka.properties.'session.timeout.ms' = '290000'");
    let _service = config.with(&registry.toml("json")).start();
    setup.send(30);
    let cut = end_of_log(&broker, &setup);
    setup.send(20);
    setup.wait_until_read();
    setup.topic.send([Event::encoded(framed(7, b"{}"), json!({}))]);
    wait_until("the partition to be held", || registry.requests_for(SCHEMA) > 2);

    truncate(&broker, [cut]);
    setup.topic.use_producer(&[]);
    setup.send(40);
    registry.answer_after(0, SCHEMA, json!({"schemaType": "JSON", "schema": "{}"}));
    assert_contains(&setup.wait_until_stopped("daily", 0), TRUNCATED);
    assert_eq!(setup.events_read("daily"), 50);
}

#[test]
fn another_cluster_stops_the_rollup_until_told_where_to_go_on() {
    let broker = Servers::broker();
    for from in ["earliest", "latest", "2024-03-02"] {
        let mut setup = counted(1, 50);
        let mirror = Topic::named(&broker.setting("KAFKA"), &setup.topic.name, 1, &[]);
        let published = |day: &str| millis(&format!("{day}T12:00:00Z"));
        let on = |day, number| {
            let mut fields = usage(number).fields();
            fields["at"] = published(day).into();
            Event::json(fields).timestamp(published(day))
        };
        mirror.send((100..140).map(|number| on("2024-03-01", number)));
        mirror.send((140..180).map(|number| on("2024-03-02", number)));
        setup.config = setup.config.with_brokers(&mirror.brokers);
        assert_stops(&setup, "another cluster");

        setup.config.run(&["accept-gap", "daily"]).exits(2).says(&["--from"]);
        accept_gap(&setup, &["--from", from]);
        mirror.send([on("2024-03-03", 180)]);
        setup.config.catch_up();
        let skipped = match from {
            "earliest" => 0,
            "latest" => 80,
            _ => 40,
        };
        setup.topic.revise(|sent| sent.extend(mirror.sent().into_iter().skip(skipped)));
        setup.assert_exact();
    }
}
