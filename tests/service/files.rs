//! `preview` and `produce`: events from files.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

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

/// Of each row of the first rollup, these columns.
fn previewed(config: &Config, options: &[&str], columns: &[&str]) -> Vec<String> {
    let arguments = [&["preview", "events", "events.jsonl", "--json"], options].concat();
    let preview = config.run(&arguments).exits(0).json();
    let rows = preview["rollups"][0]["rows"].as_array().unwrap().iter();
    let text = |row: &Value| Vec::from_iter(columns.iter().map(|it| row[it].to_string())).join(" ");
    rows.map(|row| text(row).replace('"', "")).collect()
}

fn call(customer: &str, bytes: impl Into<Value>) -> Value {
    json!({"at": 1_709_251_200_000_i64, "customer": customer, "bytes": bytes.into()})
}

#[test]
fn every_layout_of_a_file_gives_the_same_events() {
    let Setup { config, database, topic } = Setup::new(Engine::Sqlite, 2, USAGE);
    let [a, b, c] = [call("a", 1), call("b", 2), call("a", 4)];
    for file in [
        json!([a, b, c]).to_string(),
        format!("{:#}", json!([a, b, c])),
        format!("{a:#}\n{b:#}\n{c:#}\n"),
        format!("{}\n[]\n{c}\n", json!([a, b])),
    ] {
        save(&config, &file);
        for options in [&[][..], &["--key", "customer"]] {
            assert_eq!(
                previewed(&config, options, &["customer", "total"]),
                ["a 5", "b 2"],
                "{file}"
            );
        }
        config
            .run(&["produce", "events", "events.jsonl", "--key", "customer"])
            .exits(0)
            .says(&["3 events"]);
    }
    assert_eq!(published(&topic), 12);
    config.catch_up();
    assert_eq!(database.number("SELECT sum(total) FROM daily"), 28);
}

#[test]
fn a_bad_event_is_named_by_its_place_in_the_file() {
    let Setup { config, topic, .. } = Setup::new(Engine::Sqlite, 1, USAGE);
    let (good, bad) = (call("a", 1), call("a", "many"));
    save(&config, &format!("{}\n{}\n{bad}", json!([good, good, good]), json!([good, bad, 7])));
    for options in [&[][..], &["--key", "customer"]] {
        config.run(&[&["preview", "events", "events.jsonl"], options].concat()).exits(0).says(&[
            "7 read, 4 counted, 0 filtered, 3 rejected",
            "line 2, element 1: field bytes",
            "line 2, element 2: not a JSON object",
            "line 3: field bytes",
        ]);
    }
    let produce = || config.run(&["produce", "events", "events.jsonl"]).exits(1);
    produce().says(&["line 2, element 2", "nothing was published"]);

    save(&config, &format!("{:#}", json!([good, bad, 7])));
    config
        .run(&["preview", "events", "events.jsonl"])
        .exits(0)
        .says(&["rejected event 2: field bytes"]);
    produce().says(&["event 3: not a JSON object", "nothing was published"]);
    assert_eq!(published(&topic), 0);
}

#[test]
fn preview_unnests_in_every_format() {
    let config = Config::new(USAGE).with(
        "streams.events.topic = 't'
         streams.events.unnest = 'parts'
         streams.events.fields.bytes = { type = 'int', from = 'parts[]' }",
    );
    let avro = r#"{"type": "record", "name": "Call", "fields": [{"name": "at", "type": "long"},
        {"name": "customer", "type": "string"},
        {"name": "parts", "type": {"type": "array", "items": "string"}}]}"#;
    let protobuf = "syntax = 'proto3';
        message Call { int64 at = 1; string customer = 2; repeated string parts = 3; }";
    let event =
        |parts: &[&str]| json!({"at": 1_709_251_200_000_i64, "customer": "a", "parts": parts});
    save(&config, &format!("{}\n{}\n", event(&[]), event(&["1", "many", "2"])));
    for (format, file, schema) in
        [("json", "", ""), ("avro", "call.avsc", avro), ("protobuf", "call.proto", protobuf)]
    {
        let mut config = config.with(&format!("streams.events.format = '{format}'"));
        if !file.is_empty() {
            std::fs::write(config.folder().join(file), schema).unwrap();
            config = config.with(&format!("streams.events.schemas = ['{file}']"));
        }
        let preview = config.run(&["preview", "events", "events.jsonl"]).exits(0);
        preview.says(&["4 read, 2 counted, 1 filtered, 1 rejected", "line 2, element 1"]);
    }
    let keyed = config.run(&["preview", "events", "events.jsonl", "--key", "bytes"]);
    keyed.exits(2).says(&["a record has one key"]);
}

#[test]
fn one_of_several_topics_is_chosen_by_name() {
    let Setup { config, topic: first, .. } = Setup::new(Engine::Sqlite, 1, USAGE);
    let second = Topic::new(&setting("KAFKA"), 1);
    let config = config.without(&["streams", "events", "topic"]).with(&format!(
        "streams.events.topics = ['{}', '{}']
         streams.events.fields.customer = {{ type = 'text', from = '$topic' }}",
        first.name, second.name,
    ));
    save(&config, &call("a", 1).to_string());
    assert_eq!(previewed(&config, &[], &["customer"]), [first.name.as_str()]);
    assert_eq!(
        previewed(&config, &["--topic", &second.name], &["customer"]),
        [second.name.as_str()]
    );

    let produce =
        |options: &[&str]| config.run(&[&["produce", "events", "events.jsonl"], options].concat());
    produce(&[]).exits(2).says(&["several topics", "--topic", &second.name]);
    produce(&["--topic", "other"]).exits(2).says(&["unknown topic"]);
    produce(&["--topic", &second.name]).exits(0);
    assert_eq!([published(&first), published(&second)], [0, 1]);
}

#[test]
fn a_key_is_written_as_the_stream_reads_it() {
    let avro = r#"{"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}"#;
    for (settings, source, key) in [
        ("key_format = 'int'", "$key", "user.id"),
        ("key_format = 'json'", "$key", "user.id"),
        ("key_format = 'json'", "$key.account.number", "user.id"),
        ("key_format = 'json'", "$key.id", "user"),
        ("key_format = 'avro'\nkey_schemas = ['key.avsc']", "$key.id", "user"),
        ("key_format = 'protobuf'\nkey_schemas = ['key.proto']", "$key.id", "user.id"),
    ] {
        let Setup { config, database, topic: _topic } = Setup::new(Engine::Sqlite, 1, USAGE);
        let config = config.with(&format!(
            "[streams.events]\n{settings}\nfields.bytes = {{ type = 'int', from = '{source}' }}"
        ));
        std::fs::write(config.folder().join("key.avsc"), avro).unwrap();
        std::fs::write(
            config.folder().join("key.proto"),
            "syntax = 'proto3'; message Key { int64 id = 1; }",
        )
        .unwrap();
        save(&config, r#"{"at": 1709251200000, "customer": "a", "user": {"id": 42}}"#);
        assert_eq!(previewed(&config, &["--key", key], &["total"]), ["42"], "{settings}");
        config.run(&["produce", "events", "events.jsonl", "--key", key]).exits(0);
        config.catch_up();
        assert_eq!(database.number("SELECT sum(total) FROM daily"), 42, "{settings}");
    }
}

#[test]
fn preview_warns_of_a_field_that_no_event_has_and_of_digits_that_are_rounded_away() {
    let config = Config::new(USAGE).with(
        "streams.events.topic = 't'
         streams.events.fields.bytes = 'decimal(10,2)'
         streams.events.fields.client = { type = 'text', from = 'custmer', default = '' }
         streams.events.fields.account = { type = 'text?', from = '$key' }
         streams.events.fields.twice = { expr = 'bytes * 2' }",
    );
    save(&config, &json!([call("a", "1.50"), call("a", "0.125"), call("a", 1.8e-7)]).to_string());
    config.run(&["preview", "events", "events.jsonl"]).exits(0).says(&[
        "client is absent or null in all 3 events; the events have `customer`",
        "--key takes them from a field",
        "rounds away digits in 2 of 3 events, as in 0.00000018; decimal(16,8) keeps them",
    ]);
    let mended = config.with("streams.events.fields.bytes = 'decimal(16,8)'");
    let preview = mended.run(&["preview", "events", "events.jsonl", "--key", "customer", "--json"]);
    let warnings = preview.exits(0).json()["warnings"].take();
    assert_eq!(
        Vec::from_iter(warnings.as_array().unwrap().iter().map(|it| &it["field"])),
        ["client"]
    );
}

#[test]
fn preview_tells_of_a_misspelt_unnest() {
    let config =
        Config::new(USAGE).with("streams.events.topic = 't'\nstreams.events.unnest = 'item'");
    save(
        &config,
        r#"{"at": 1709251200000, "customer": "a", "bytes": 1, "items": [{"sku": "pen"}]}"#,
    );
    let preview = config.run(&["preview", "events", "events.jsonl"]);
    preview.exits(0).says(&["no element of item in 1 record", "the events have `items`"]);
}
