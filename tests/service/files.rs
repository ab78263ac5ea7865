//! `preview` and `produce`: events from files.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Config, Engine, Setup, Topic, USAGE, assert_contains, setting, usage};

fn lines(count: usize) -> String {
    (0..count).map(|number| format!("{}\n", usage(number).fields())).collect()
}

fn save(config: &Config, text: &str) {
    std::fs::write(config.folder().join("events.jsonl"), text).unwrap();
}

fn published(topic: &Topic) -> i64 {
    topic.end_offsets().iter().sum()
}

#[test]
fn preview_shows_what_produce_and_run_store() {
    let Setup { config, database, topic: _topic } = Setup::new(Engine::Postgres, 3, USAGE);
    save(&config, &format!("\u{feff}{}", lines(500).replace('\n', "\r\n\r\n")));
    config.run(&["produce", "events", "events.jsonl"]).exits(0).says(&["500 events"]);
    config.catch_up();

    let offline = config.without(&["kafka"]).without(&["database"]);
    let preview = offline.run(&["preview", "events", "events.jsonl", "--json"]).exits(0).json();
    let shown = preview["rollups"][0]["rows"].as_array().unwrap().iter().map(|row| {
        ["bucket", "customer", "calls", "total", "last"]
            .map(|it| row[it].to_string().replace('"', ""))
    });
    let stored = "SELECT bucket, customer, calls, total, last FROM daily ORDER BY 1, 2";
    assert_eq!(database.rows(stored), shown.collect::<Vec<_>>());
}

#[test]
fn preview_names_each_rejected_line_and_counts_the_rest() {
    let config = Config::new(USAGE).with("streams.events.topic = 't'");
    let seconds = json!({"at": 1_709_251_200, "customer": "a", "bytes": 1});
    save(&config, &format!("{}\nnot json\n{seconds}\n", lines(2)));
    config.run(&["preview", "events", "events.jsonl"]).exits(0).says(&[
        "4 read, 2 counted, 0 filtered, 2 rejected",
        "line 4: ",
        "line 5: field at is too old",
        "timestamp_s",
    ]);
    config.run(&["preview", "event", "events.jsonl"]).exits(2).says(&["did you mean `events`"]);
    config.run(&["preview", "events", "absent.jsonl"]).exits(2).says(&["absent.jsonl"]);
}

#[test]
fn preview_takes_a_key_from_a_field() {
    let config = Config::new(USAGE).with(
        "streams.events.topic = 't'
         streams.events.fields.customer = { type = 'text', from = '$key' }",
    );
    save(&config, r#"{"at": 1709251200000, "bytes": 1, "user": {"id": 42}}"#);
    let preview = config.run(&["preview", "events", "events.jsonl", "--key", "user.id", "--json"]);
    assert_eq!(preview.exits(0).json()["rollups"][0]["rows"][0]["customer"], "42");
}

#[test]
fn keys_go_where_the_java_client_puts_them() {
    let setup = Setup::new(Engine::Sqlite, 5, USAGE);
    // Kafka's own tests give murmur2("21") = -973932308 and murmur2("abc") = 479470107.
    save(&setup.config, "{\"customer\": \"21\"}\n{\"customer\": \"abc\"}\n{\"customer\": \"abc\"}");
    setup.config.run(&["produce", "events", "events.jsonl", "--key", "customer"]).exits(0);
    assert_eq!(setup.topic.end_offsets(), [1, 0, 2, 0, 0]);
}

#[test]
fn a_file_with_a_bad_line_publishes_nothing() {
    let Setup { config, topic, .. } = Setup::new(Engine::Sqlite, 1, USAGE);
    save(&config, &format!("{}{{\"at\": \n", lines(3)));
    let produce = |key| config.run(&["produce", "events", "events.jsonl", "--key", key]).exits(1);
    produce("customer").says(&["line 4", "nothing was published"]);
    produce("custmer").says(&["line 1", "custmer is missing", "nothing was published"]);
    assert_eq!(published(&topic), 0);
}

#[test]
fn standard_input_is_published_up_to_its_first_bad_line() {
    let Setup { config, topic, .. } = Setup::new(Engine::Sqlite, 1, USAGE);
    let mut command = config.command(&["produce", "events", "-"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let input = format!("{}oops\n{}", lines(3), lines(2));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&output.stderr), "line 4");
    assert_eq!(published(&topic), 3);
}

#[test]
fn produce_fails_on_what_kafka_does_not_take() {
    let name = crate::support::unique_name();
    let topic = Topic::named(&setting("KAFKA"), &name, 1, &[("max.message.bytes", "100")]);
    let config = Config::new(USAGE).with_brokers(&topic.brokers);
    save(&config, &lines(50));
    let produce = |topic| {
        let config = config.with(&format!("streams.events.topic = '{topic}'"));
        config.run(&["produce", "events", "events.jsonl"]).exits(1)
    };
    produce(&*name).says(&["line 1", "did not confirm", "too large"]);
    produce("no-such-topic").says(&["no-such-topic does not exist"]);
}
