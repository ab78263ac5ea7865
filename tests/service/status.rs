//! `status` and `rejects list`.

use serde_json::{Value, json};

use crate::support::*;

crate::on_every_database!(
    status_accounts_for_every_event_and_shows_the_lag,
    partial_buckets_and_stopped_partitions_are_shown,
    rejects_are_listed_by_cause_with_a_place,
);

#[track_caller]
fn status(config: &Config, code: i32) -> Value {
    config.run(&["status", "--json"]).exits(code).json()["rollups"][0].take()
}

fn status_accounts_for_every_event_and_shows_the_lag(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    // SQLite's file must exist.
    setup.database.execute("SELECT 1");
    assert_eq!(status(&setup.config, 0)["state"], "not_started");

    setup.send(20);
    setup.topic.send([Event::tombstone("a"), Event::bad("garbage", "")]);
    let service = setup.config.start();
    wait_until("it to be current", || status(&setup.config, 0)["state"] == "current");
    service.stop();
    setup.send(7);
    let daily = status(&setup.config, 0);
    let events = json!({"read": 22, "counted": 20, "filtered": 1, "rejected": 1, "expired": 0});
    assert_eq!([&daily["events"], &daily["lag"]], [&events, &json!(7)]);
    assert!(daily["freshness_seconds"].as_f64().unwrap() > 0.0);
    setup.config.run(&["status"]).exits(0).says(&["daily", "  22  ", "rejects list"]);

    let changed = setup.config.with("rollups.daily.bucket = 'week'");
    changed.run(&["status"]).exits(0).says(&["mismatched", "another definition"]);
}

fn partial_buckets_and_stopped_partitions_are_shown(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let on = |day: &str| {
        let at = millis(&format!("2024-03-{day}T12:00:00Z"));
        Event::json(json!({"at": at, "customer": "a", "bytes": 1}))
    };
    setup.topic.send(["01", "01", "02"].map(on));
    setup.topic.delete_before(0, 1);
    setup.config.catch_up();
    assert_eq!(
        status(&setup.config, 0)["partial_buckets"],
        json!({"count": 1, "first": "2024-03-01", "last": "2024-03-01"})
    );
    let days = setup.config.run(&["query", "daily", "--json"]).exits(0).json();
    assert_eq!([&days[0]["_partial"], &days[1]["_partial"]], [true, false]);
    setup.config.run(&["query", "daily", "--bucket", "month"]).exits(0).says(&["  partial\n"]);

    setup.topic.send(["03", "03"].map(on));
    setup.topic.delete_before(0, 4);
    setup.config.run(&["run", "--until-caught-up"]).exits(1);
    let stopped = &status(&setup.config, 1)["partitions"][0]["stopped"];
    assert_contains(stopped["cause"].as_str().unwrap(), "offsets 3..4 were deleted");
    setup.config.run(&["status"]).exits(1).says(&["stopped", "help: run `tallyfold accept-gap"]);
}

fn rejects_are_listed_by_cause_with_a_place(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let with_bytes = |bytes: Value, partition| {
        let at = millis("2024-03-01T12:00:00Z");
        Event::json(json!({"at": at, "customer": "a", "bytes": bytes})).partition(partition)
    };
    setup.topic.send([
        with_bytes(json!("many"), 0),
        with_bytes(json!("a: lot"), 1),
        with_bytes(Value::Null, 1),
    ]);
    setup.config.catch_up();
    let list = |more: &[&str]| setup.config.run(&[&["rejects", "list"], more].concat()).exits(0);
    let counts = |more: &[&str]| {
        let causes = list(&[more, &["--json"]].concat()).json();
        Value::from_iter(
            causes.as_array().unwrap().iter().map(|c| json!([c["cause"], c["events"]])),
        )
    };
    let all = json!([["field bytes is invalid", 2], ["field bytes is missing or null", 1]]);
    assert_eq!(counts(&["daily"]), all);
    list(&[]).says(&["is not an integer", &format!("{}/1@1", setup.topic.name)]);

    setup.database.execute("UPDATE tallyfold_rejects SET status = 'counted' WHERE \"offset\" = 1");
    assert_eq!(counts(&[]), json!([all[0]]));
    assert_eq!(counts(&["--all"]), all);
}

#[test]
fn status_shows_all_but_the_lag_while_kafka_is_silent() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(5);
    setup.config.catch_up();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = setup.config.with_brokers(&silent.local_addr().unwrap().to_string());
    let daily = status(&config, 0);
    assert_eq!([&daily["lag"], &daily["events"]["counted"]], [&Value::Null, &json!(5)]);
    config.run(&["status"]).exits(0).says(&["the lag is unknown", "kafka is unavailable"]);
}

#[test]
fn status_sees_a_recreated_topic_while_no_service_runs() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(5);
    setup.config.catch_up();
    setup.topic.recreate();
    setup.config.run(&["status"]).exits(1).says(&["re-created", "accept-gap daily"]);
}
