//! What `init` prints runs unedited.

use std::process::Command;

use serde_json::json;

use crate::support::{
    Config, Database, Engine, Event, HttpServer, Outcome, Process, Topic, avro, framed, register,
    scratch_folder, setting, usage, usage_in_avro,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const AWS_LOGIN: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "made-up"),
    ("AWS_SECRET_ACCESS_KEY", "made-up"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];
const CALL: &str = r#"{"type": "record", "name": "Call", "fields": [
    {"name": "subject", "type": "string"}, {"name": "tokens", "type": "long"}]}"#;

fn init(brokers: &str, topic: &Topic, options: &[&str]) -> Outcome {
    let mut command = Command::new(Process::binary());
    command.args(["init", "--brokers", brokers, "--topic", &topic.name]).args(options);
    command.current_dir(ROOT).envs(AWS_LOGIN);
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
    let printed = printed.says(&["at = \"timestamp_ms\"", "group_by = [\"customer\""]);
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

/// Twelve calls of five tokens each, behind this prefix.
fn calls(prefix: &[u8]) -> impl Iterator<Item = Event> {
    (0..12).map(move |number| {
        let fields = json!({"subject": format!("s{}", number % 2), "tokens": 5});
        Event::encoded([prefix, &avro(CALL, &fields)].concat(), fields)
    })
}

#[test]
fn apicurio_is_known_by_its_url() {
    let topic = topic_of(calls(&[0, 0, 0, 0, 0, 0, 0, 0, 7]));
    let confluent = ["--registry", &setting("REGISTRY")];
    init(&topic.brokers, &topic, &confluent).exits(1).says(&["add --registry-kind apicurio;"]);
    let apicurio =
        HttpServer::start(false, |request| match request.path.split_once("/globalIds/7") {
            Some((_, rest)) if rest.contains("/references") => (200, "[]".into()),
            Some(_) => (200, CALL.into()),
            None => (404, "{}".into()),
        });
    let url = format!("{}/apis/registry/v2", apicurio.url);
    let printed = init(&topic.brokers, &topic, &["--registry", &url, "--registry-id", "global"]);
    let printed = printed.exits(0).says(&["kind = \"apicurio\"", "id = \"global\""]);
    assert_eq!(totals(&printed, &topic, "sum(total_tokens), count(*)", &[]), ["60", "2"]);
}

#[test]
fn glue_is_named_by_its_kind() {
    let topic = topic_of(calls(&[&[3, 0][..], &[0x11; 16]].concat()));
    init(&topic.brokers, &topic, &[]).exits(1).says(&["add --registry-kind glue"]);
    let glue = HttpServer::start(false, |_| {
        let id = "11111111-1111-1111-1111-111111111111";
        let version = json!({"SchemaVersionId": id, "SchemaDefinition": CALL, "DataFormat": "AVRO", "Status": "AVAILABLE"});
        (200, version.to_string())
    });
    let options = ["--registry-kind=glue", "--registry-region=eu-west-1", "--registry", &glue.url];
    let printed = init(&topic.brokers, &topic, &options).exits(0).says(&["region = \"eu-west-1\""]);
    assert_eq!(totals(&printed, &topic, "sum(total_tokens), count(*)", &AWS_LOGIN), ["60", "2"]);
}

#[test]
fn an_option_of_another_kind_of_registry_is_refused() {
    let topic = topic_of([]);
    let refused = |options| init(&topic.brokers, &topic, options).exits(2);
    refused(&["--registry-region=eu-west-1"]).says(&["only for --registry-kind glue"]);
    refused(&["--registry-kind=apicurio"]).says(&["--registry <URL>"]);
}

#[test]
fn a_key_in_avro_is_described_by_the_registry() {
    const KEY: &str =
        r#"{"type": "record", "name": "Key", "fields": [{"name": "tenant", "type": "string"}]}"#;
    let topic = topic_of([]);
    let id = register(&format!("{}-key", topic.name), "AVRO", KEY, &[]);
    topic.send((0..12).map(|number| {
        let key = framed(id, &avro(KEY, &json!({"tenant": format!("t{}", number % 3)})));
        Event { key: Some(key), ..Event::json(json!({"bytes": 2})) }
    }));
    let printed = init(&topic.brokers, &topic, &["--registry", &setting("REGISTRY")]).exits(0);
    let printed = printed.says(&["key_format = \"avro\"", "from = \"$key.tenant\""]);
    let sums = "sum(total_bytes), count(DISTINCT key_tenant)";
    assert_eq!(totals(&printed, &topic, sums, &[]), ["24", "3"]);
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
