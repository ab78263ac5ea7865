//! A stream of several topics.

use serde_json::json;

use crate::on_every_database;
use crate::support::*;

on_every_database!(two_topics_add_up_and_are_recounted_and_retried_together);

fn reading(setup: &Setup, topics: &[&str]) -> Config {
    let config = setup.config.without(&["streams", "events", "topic"]);
    config.with(&format!("streams.events.topics = {topics:?}"))
}

fn another_topic(partitions: i32, numbers: std::ops::Range<usize>) -> Topic {
    let topic = Topic::new(&setting("KAFKA"), partitions);
    topic.send(numbers.map(usage));
    topic
}

fn all_of(topics: [&Topic; 2]) -> Vec<Sent> {
    topics.iter().flat_map(|topic| topic.sent()).collect()
}

fn call(bytes: impl Into<serde_json::Value>) -> Event {
    let at = millis("2024-03-09T12:00:00Z");
    Event::json(json!({"at": at, "customer": "tied", "bytes": bytes.into()})).partition(0)
}

fn two_topics_add_up_and_are_recounted_and_retried_together(engine: Engine) {
    let (setup, other) = (Setup::new(engine, 2, USAGE), Topic::new(&setting("KAFKA"), 3));
    // The same partition and offset in both.
    [&*setup.topic, &other].iter().for_each(|topic| topic.send([call(None::<i64>)]));
    setup.send(400);
    other.send((1000..1600).map(usage));
    let config = reading(&setup, &[&setup.topic.name, &other.name]);
    config.catch_up();
    let is_whole = |sent: &Sent| !sent.event.fields()["bytes"].is_null();
    let mut sent = all_of([&setup.topic, &other]);
    sent.retain(is_whole);
    assert_eq!(setup.assert_table_holds("daily", &sent), 1000);
    let committed = other.committed_offsets(config.group());
    assert_eq!(Vec::from_iter(committed.into_iter().flatten()), other.end_offsets());

    let status = config.run(&["status", "--json"]).exits(0).json();
    let status = &status["rollups"][0];
    assert_eq!((&status["lag"], &status["events"]["rejected"]), (&json!(0), &json!(2)));
    let places = status["partitions"].as_array().unwrap().iter();
    assert_eq!(places.filter(|it| it["topic"] == *other.name).count(), 3);
    config.run(&["rejects", "list"]).exits(0).says(&["/0@0", "bytes"]);

    let mended = config.with("streams.events.fields.bytes = { type = 'int', default = 5 }");
    mended.run(&["rejects", "retry"]).exits(0).says(&["2 counted", "0 still rejected"]);
    let tied = "SELECT calls, total FROM daily WHERE customer = 'tied'";
    assert_eq!(setup.database.rows(tied), [["2", "10"]]);
    mended.run(&["verify"]).exits(0);
    setup.database.execute("UPDATE daily SET calls = 7");
    mended.run(&["verify"]).exits(1);
    mended.run(&["rebuild", "daily", "--yes"]).exits(0);
    assert_eq!(setup.database.number("SELECT sum(calls) FROM daily"), 1002);
}

#[test]
fn a_topic_that_is_added_later_is_read_whole_and_wins_ties_wherever_it_is_listed() {
    let (setup, other) = (Setup::new(Engine::Postgres, 2, USAGE), another_topic(1, 1000..1300));
    setup.send(200);
    setup.topic.send([call(1)]);
    other.send([call(2)]);
    setup.config.catch_up();
    let both = reading(&setup, &[&other.name, &setup.topic.name]);
    both.catch_up();
    setup.topic.send([call(3)]);
    reading(&setup, &[&setup.topic.name, &other.name]).catch_up();
    assert_eq!(setup.database.number("SELECT sum(calls) FROM daily"), 503);
    assert_eq!(setup.database.value("SELECT last FROM daily WHERE customer = 'tied'"), "2");
    both.run(&["verify"]).exits(0);

    // A rollback would go on without one topic's events.
    setup.config.run(&["run", "--until-caught-up"]).exits(2).says(&["daily", &other.name]);
    assert_eq!(setup.database.number("SELECT sum(calls) FROM daily"), 503);
}

#[test]
fn a_topic_that_does_not_exist_yet_holds_up_no_other() {
    let (setup, late) = (Setup::new(Engine::Postgres, 2, USAGE), unique_name());
    let config = reading(&setup, &[&late, &setup.topic.name]);
    config.run(&["run", "--until-caught-up"]).says(&[&late, "does not exist"]);
    let config = config.with_kafka(&[("topic.metadata.refresh.interval.ms", "500")]);
    let service = config.start();
    setup.send(100);
    setup.wait_for_events("daily", 100);
    let status = config.run(&["status", "--json"]).json();
    assert_eq!(status["rollups"][0]["freshness_seconds"], json!(null));

    let late = Topic::named(&setting("KAFKA"), &late, 2, &[]);
    late.send((1000..1100).map(usage));
    setup.assert_rollup_holds("daily", &all_of([&setup.topic, &late]));
    service.stop();
}

#[test]
fn a_gap_in_one_topic_stops_only_its_partition() {
    let (setup, other) = (Setup::new(Engine::Postgres, 1, USAGE), another_topic(1, 1000..1010));
    let config = reading(&setup, &[&setup.topic.name, &other.name]);
    config.catch_up();
    setup.send(50);
    other.send((1010..1040).map(usage));
    other.delete_before(0, 25);
    let place = format!("{}/0", other.name);
    config.run(&["run", "--until-caught-up"]).exits(1).says(&[&place, "retention"]);
    assert_eq!(setup.events_read("daily"), 60);
    config.run(&["status"]).exits(1).says(&[&format!("1 of 2 partitions: {place}")]);
    config.run(&["accept-gap", "daily"]).exits(0).says(&[&place, "offset 25 instead of 10"]);
    config.catch_up();
    assert_eq!(setup.events_read("daily"), 75);
}

#[test]
fn a_dropped_table_is_filled_again_from_every_topic() {
    let (setup, other) = (Setup::new(Engine::Postgres, 1, USAGE), another_topic(2, 1000..1100));
    let config = reading(&setup, &[&setup.topic.name, &other.name]);
    setup.send(100);
    config.catch_up();
    setup.database.execute("DROP TABLE daily");
    config.run(&["rebuild", "daily", "--yes"]).exits(0);
    setup.assert_rollup_holds("daily", &all_of([&setup.topic, &other]));
}
