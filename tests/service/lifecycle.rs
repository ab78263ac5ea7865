//! Starting and stopping, and what the service tells Kafka and its monitors.

use std::process::Command;

use crate::support::*;

fn wait_for_committed_offsets(setup: &Setup, group: &str) {
    let ends: Vec<_> = setup.topic.end_offsets().into_iter().map(Some).collect();
    retry("Kafka's offsets to reach the end", || {
        let committed = setup.topic.committed_offsets(group);
        if committed == ends { Ok(()) } else { Err(committed) }
    });
}

#[test]
fn sigterm_and_sigint_flush_and_commit() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    for (signal, count) in [("TERM", 1), ("INT", 2)] {
        let service = setup.config.with("flush.interval = '1h'").start();
        setup.send(1);
        service.wait_for_unflushed_totals();
        service.signal(signal);
        service.wait().exits(0);
        assert_eq!(setup.events_read("daily"), count);
        assert_eq!(setup.topic.committed_offsets(setup.config.group()), [Some(count as i64)]);
    }
    setup.assert_exact();
}

#[test]
fn sigterm_ends_the_process_though_the_database_hangs() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let config = setup.config.with_database(&proxy.address).with("database.timeout = '10m'");
    let service = config.with("flush = { interval = '1h', deadline = '1s' }").start();
    setup.send(100);
    service.wait_for_unflushed_totals();
    proxy.set(Fault::Swallow);
    service.stop();

    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn until_caught_up_ends_on_an_empty_topic_and_on_a_growing_one() {
    let setup = Setup::new(Engine::Postgres, 3, USAGE);
    setup.config.catch_up();
    setup.assert_exact();

    setup.send(300);
    let feed = setup.feed();
    setup.config.catch_up();
    assert!(setup.next_offsets("daily").iter().all(|offset| *offset >= 100));
    drop(feed);
    setup.config.catch_up();
    assert_eq!(setup.next_offsets("daily"), setup.topic.end_offsets());
    setup.assert_exact();
}

#[test]
fn a_topic_that_does_not_exist_yet_is_named_and_waited_for() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    let name = unique_name();
    let config = setup.config.with(&format!("streams.events.topic = '{name}'"));
    let service = config.start();
    service.wait_for_log(&[&name, "exist"]);
    setup.topic = Topic::named(&setting("KAFKA"), &name, 2, &[]).into();
    setup.send(100);
    setup.assert_exact();
}

#[test]
fn two_streams_are_counted_side_by_side() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let other = Topic::new(&setting("KAFKA"), 3);
    let second = USAGE.replace("events", "more").replace("daily", "more_daily");
    let config = setup.config.with(&second).with(&format!("streams.more.topic = '{}'", other.name));
    setup.send(100);
    other.send((500..700).map(usage));
    config.catch_up();

    setup.assert_exact();
    Setup { config, ..setup }.assert_rollup_holds("more_daily", &other.sent());
}

#[test]
fn kafka_learns_the_stored_offsets_also_under_a_new_group_name() {
    let setup = Setup::new(Engine::Postgres, 3, USAGE);
    let service = setup.config.start();
    setup.send(300);
    wait_for_committed_offsets(&setup, setup.config.group());
    assert_eq!(setup.events_read("daily"), 300, "offsets were committed before totals");
    service.stop();

    let renamed = setup.config.with(&format!("kafka.group = '{}'", unique_name()));
    let _service = renamed.start();
    wait_for_committed_offsets(&setup, renamed.group());
    setup.send(300);
    setup.assert_exact();
}

#[test]
fn offsets_that_kafka_refuses_to_commit_change_no_total() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let proxy = Proxy::to_broker(&setup.topic);
    proxy.set(Fault::FailOffsetCommits);
    for _ in 0..2 {
        let service = setup.config.with_brokers(&proxy.address).start();
        setup.send(200);
        setup.wait_until_read();
        proxy.wait_for_hits(1);
        service.stop();
    }
    assert_eq!(setup.topic.committed_offsets(setup.config.group()), [None, None]);
    setup.assert_exact();
}

#[test]
fn resetting_the_groups_offsets_changes_no_total() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    setup.send(200);
    setup.config.catch_up();
    for (target, offset) in [("--to-earliest", 0), ("--to-latest", 300)] {
        setup.send(200);
        let reset = Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", setting("KAFKA_JARS"))])
            .arg("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand")
            .args(["--bootstrap-server", &setup.topic.brokers, "--group", setup.config.group()])
            .args(["--topic", &setup.topic.name, "--reset-offsets", target, "--execute"])
            .output();
        let committed = setup.topic.committed_offsets(setup.config.group());
        assert_eq!(committed, [Some(offset); 2], "{reset:?}");
        setup.config.catch_up();
        setup.assert_exact();
    }
}

#[test]
fn metrics_account_for_events_and_carry_none_of_their_data() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let service = setup.config.start();
    setup.send(100);
    setup.topic.send([Event::bad("customer-secret", "JSON"), Event::tombstone("customer-1")]);
    setup.assert_exact();

    for (outcome, count) in [("counted", 100.0), ("rejected", 1.0), ("filtered", 1.0)] {
        let series = format!("tallyfold_events_total{{outcome=\"{outcome}\",rollup=\"daily\"");
        service.wait_for_metric(&series, |events| events == count);
    }
    service.wait_for_metric("tallyfold_lag_offsets", |lag| lag == 0.0);
    assert_eq!(service.metric("tallyfold_assigned_partitions"), 2.0);
    assert_eq!(service.metric("tallyfold_stopped_partitions"), 0.0);
    assert!(service.metric("tallyfold_flush_rows_total") >= 1.0);
    assert!(service.metric("tallyfold_flush_duration_seconds_count") >= 1.0);
    for path in ["/metrics", "/healthz", "/readyz"] {
        let (status, body) = service.get(path);
        assert!(status == 200 && !body.contains("customer-"), "{path}: {status}\n{body}");
    }
}

#[test]
fn lag_shows_what_is_not_yet_stored() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let service = setup.config.with_database(&proxy.address).start();
    setup.send(10);
    setup.wait_until_read();
    proxy.set(Fault::Down);
    setup.send(70);
    service.wait_for_metric("tallyfold_lag_offsets", |lag| lag == 70.0);
    service.wait_for_metric("tallyfold_freshness_seconds", |age| age > 2.0);
}

#[test]
fn caught_up_at_vouches_for_all_that_was_published_before_it() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let _service = setup.config.start();
    setup.send(10);
    setup.wait_until_read();
    setup.send(2000);
    let published = jiff::Timestamp::now();
    let read = retry("caught_up_at to pass", || {
        let sql = format!(
            "SELECT sum(events_read) FROM tallyfold_progress HAVING every(caught_up_at > '{published}')"
        );
        setup.database.rows(&sql).pop().ok_or("it has not")
    });
    assert_eq!(read, ["2010"]);
}

#[test]
fn json_logs_are_one_object_a_line() {
    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    setup.send(10);
    let outcome = setup.config.run(&["run", "--until-caught-up", "--log-format", "json"]).exits(0);
    assert!(!outcome.stderr.is_empty());
    for line in outcome.stderr.lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].is_string());
    }
}
