//! What `init` prints runs unedited.

use std::process::Command;

use serde_json::json;

use crate::support::{
    Config, Database, Engine, Event, Outcome, Process, Topic, scratch_folder, setting, usage,
    usage_in_avro,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn init(brokers: &str, topic: &Topic, options: &[&str]) -> Outcome {
    let mut command = Command::new(Process::binary());
    command.args(["init", "--brokers", brokers, "--topic", &topic.name]).args(options);
    command.current_dir(ROOT);
    Process::spawn(command).wait()
}

/// Runs the printed configuration from another folder, and gives these sums over its table.
fn totals(printed: &Outcome, topic: &Topic, sums: &str, env: &[(&str, &str)]) -> Vec<String> {
    let (folder, database) = (scratch_folder(), Database::new(Engine::Postgres));
    std::fs::write(folder.path().join("tallyfold.toml"), &printed.stdout).unwrap();
    eprintln!("{}", printed.text());
    let mut command = Command::new(Process::binary());
    command.args(["run", "--until-caught-up"]).current_dir(&folder);
    command.env("DATABASE_URL", &database.url).envs(env.iter().copied());
    Process::spawn(command).wait().exits(0);
    assert_eq!(database.number("SELECT count(*) FROM tallyfold_rejects"), 0);
    database.rows(&format!("SELECT {sums} FROM {}_daily", topic.name)).remove(0)
}

fn topic_of(events: impl IntoIterator<Item = Event>) -> Topic {
    let topic = Topic::new(&setting("KAFKA"), 2);
    topic.send(events);
    topic
}

#[test]
fn json_with_odd_names_gets_its_time_keys_and_measures() {
    let topic = topic_of((0..100).map(|number| {
        Event::json(json!({
            "order_id": 1_500_000_000 + number,
            "expires_at": 4_000_000_000_i64,
            "@timestamp": 1_709_251_200 + number * 1_000,
            "shop \"name\"": format!("shop {}", number % 3),
            "geo": if number % 10 == 0 { json!(null) } else { json!({"bucket": "eu"}) },
            "unit price": if number % 2 == 0 { json!(1) } else { json!(0.1) },
            "xmin": 2,
            "_size": 3,
            "a.b": 4,
            "tags": ["x"],
        }))
    }));
    let printed = init(&topic.brokers, &topic, &[]).exits(0);
    let printed = printed.says(&["time = \"@timestamp\"", "\"@timestamp\" = \"timestamp_s\""]);
    let sums = "sum(events), sum(total_unit_price), sum(total_size), count(DISTINCT bucket), \
                count(DISTINCT geo_bucket)";
    assert_eq!(totals(&printed, &topic, sums, &[]), ["100", "55", "300", "2", "2"]);
}

#[test]
fn avro_is_described_by_the_registry() {
    let topic = topic_of((0..100).map(usage_in_avro()));
    init(&topic.brokers, &topic, &[]).exits(1).says(&["--registry"]);
    let printed = init(&topic.brokers, &topic, &["--registry", &setting("REGISTRY")]).exits(0);
    let printed = printed.says(&["at = \"timestamp_ms\"", "group_by = [\"customer\"]"]);
    let bytes: i64 = (0..100).map(|it| usage(it).fields()["bytes"].as_i64().unwrap()).sum();
    let sums = totals(&printed, &topic, "sum(events), sum(total_bytes)", &[]);
    assert_eq!(sums, ["100", &bytes.to_string()]);
}

#[test]
fn what_produce_wrote_is_described_by_local_schemas_or_the_registry() {
    let registry = setting("REGISTRY");
    for (format, file, is_registered) in [
        ("avro", "schemas/api_usage.avsc", false),
        ("protobuf", "schemas/api_usage.proto", false),
        ("protobuf", "schemas/api_usage.proto", true),
    ] {
        let topic = topic_of([]);
        let config = Config::new(&format!(
            "registry.url = '{}'
             streams.calls = {{ topic = '{}', format = '{format}', schemas = ['{ROOT}/{file}'] }}
             rollups.r = {{ stream = 'calls', measures.n = 'count(*)' }}",
            if is_registered { &registry } else { "" },
            topic.name,
        ));
        let events = format!("{ROOT}/examples/api_usage.jsonl");
        config.with_brokers(&topic.brokers).run(&["produce", "calls", &events]).exits(0);
        let options = if is_registered { ["--registry", &registry] } else { ["--schema", file] };
        let printed = init(&topic.brokers, &topic, &options).exits(0);
        let printed = printed.says(&[format, "time = \"ts\"", "p99_latency_ms"]);
        assert_eq!(totals(&printed, &topic, "sum(events)", &[]), ["40"]);
    }
}

#[test]
fn a_password_is_printed_as_a_variable() {
    let topic = topic_of((0..10).map(usage));
    let password = setting("PASSWORD");
    let properties = [
        "-Xsecurity.protocol=sasl_ssl",
        "-Xsasl.mechanism=PLAIN",
        "-Xsasl.username=tallyfold",
        &format!("-Xsasl.password={password}"),
        &format!("-Xssl.ca.location={}", crate::support::certificate("ca.pem")),
    ];
    let printed = init(&setting("KAFKA_SASL"), &topic, &properties).exits(0);
    assert!(!printed.text().contains(&password));
    let env = [("KAFKA_SASL_PASSWORD", &*password)];
    assert_eq!(totals(&printed, &topic, "sum(events)", &env), ["10"]);
}

#[test]
fn an_empty_topic_gives_no_configuration() {
    let topic = topic_of([]);
    assert_eq!(init(&topic.brokers, &topic, &[]).exits(1).says(&["no events"]).stdout, "");
}
