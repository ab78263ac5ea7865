//! Registries that lag, forbid what they lack, count ids in several contexts, or are not Confluent's.

use serde_json::{Value, json};

use crate::support::*;

pub fn usage_schema(fields: [&str; 3]) -> String {
    let fields = fields.map(|name| match name {
        "customer" => json!({"name": name, "type": "string", "confluent:tags": ["PII"]}),
        _ => json!({"name": name, "type": "long"}),
    });
    json!({"type": "record", "name": "Usage", "fields": fields}).to_string()
}

pub const FIELDS: [&str; 3] = ["at", "customer", "bytes"];

fn stored() -> Value {
    json!({"schema": usage_schema(FIELDS)})
}

pub fn event(id: u32, number: usize) -> Event {
    let fields = usage(number).fields();
    Event::encoded(framed(id, &avro(&usage_schema(FIELDS), &fields)), fields)
}

fn wrong_id(id: u32) -> Event {
    event(id, 0).rejected(&format!("the registry has no schema {id}"))
}

pub fn with_scripted(registry: &ScriptedRegistry, format: &str) -> Setup {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config = setup.config.with(&registry.toml(format));
    setup
}

#[test]
fn a_replica_that_lags_causes_no_rejects_in_the_service_or_in_commands() {
    let registry = ScriptedRegistry::start(json!({}));
    let setup = with_scripted(&registry, "avro");
    setup.topic.send((0..1000).map(|number| event(1, number)));
    let lag = || registry.answer_after(3, "/schemas/ids/1", stored());
    lag();
    setup.config.catch_up();
    setup.assert_exact();
    for command in [&["verify"][..], &["check"], &["rebuild", "daily"]] {
        lag();
        setup.config.run(command).exits(0);
    }
    setup.assert_exact();
}

#[test]
fn wrong_ids_share_one_wait_and_leave_a_new_schema_its_own() {
    let registry = ScriptedRegistry::start(json!({}));
    let setup = with_scripted(&registry, "avro");
    let long_ago = millis("2024-03-01T00:00:00Z");
    setup.topic.send((100..250).map(|id| wrong_id(id).timestamp(long_ago)));
    let _service = setup.config.start();
    setup.wait_until_read();
    // One question is two requests: in the topic's subject, and outside it.
    for id in 101..250 {
        assert_eq!(registry.requests_for(&format!("/schemas/ids/{id}")), 2, "for {id}");
    }
    registry.answer_after(2, "/schemas/ids/1", stored());
    setup.topic.send([event(1, 0)]);
    setup.assert_exact();
}

#[test]
fn events_whose_schema_came_too_late_can_be_retried() {
    let registry = ScriptedRegistry::start(json!({}));
    let setup = with_scripted(&registry, "avro");
    setup.topic.send([wrong_id(1)]);
    setup.config.catch_up();
    setup.assert_exact();
    registry.answer_after(3, "/schemas/ids/1", stored());
    setup.config.run(&["rejects", "retry"]).exits(0);
    assert_eq!(setup.database.number("SELECT coalesce(sum(calls), 0) FROM daily"), 1);
}

#[test]
fn a_forbidden_id_is_rejected_only_if_the_registry_lacks_it() {
    let registry = ScriptedRegistry::start(json!({
        "/schemas/ids/1": stored(),
        "/schemas/ids/2": 403,
        "/schemas/ids/2/versions": [{"subject": "another", "version": 1}],
        "/schemas/ids/3": 403,
        "/schemas/ids/2147483647": 403,
    }));
    let setup = with_scripted(&registry, "avro");
    setup.topic.send([event(1, 0)]);
    setup.config.run(&["check"]).exits(0);

    setup.topic.send([wrong_id(3), event(2, 1)]);
    let service = setup.config.start();
    service.wait_for_log(&["schema 2", "403"]);
    setup.wait_for_events("daily", 2);
    registry.answer_after(0, "/schemas/ids/2", stored());
    setup.assert_exact();
}

#[test]
fn one_id_is_each_topics_own_schema_when_they_are_in_two_contexts() {
    let registry = ScriptedRegistry::start(json!({"/schemas/ids/1": stored()}));
    let mut setup = with_scripted(&registry, "avro");
    let other = Topic::new(&setting("KAFKA"), 1);
    let swapped = usage_schema(["bytes", "customer", "at"]);
    let path = format!("/schemas/ids/1?subject={}-value", other.name);
    registry.answer_after(0, &path, json!({"schema": swapped}));
    let second =
        USAGE.replace("events", "other").replace("daily", "second").replace("json", "avro");
    let both = setup.config.with(&second).with(&format!("streams.other.topic = '{}'", other.name));
    setup.topic.send((0..10).map(|number| event(1, number)));
    other.send(
        (0..10)
            .map(|number| usage(number).fields())
            .map(|fields| Event::encoded(framed(1, &avro(&swapped, &fields)), fields)),
    );
    setup.config = both;
    setup.config.catch_up();
    setup.assert_rollup_exact("daily");
    let total =
        |table| setup.database.number(&format!("SELECT coalesce(sum(total), 0) FROM {table}"));
    assert_eq!(total("second"), total("daily"));
    setup.config.run(&["verify"]).exits(0);
    setup.config.run(&["check"]).exits(0);
}

const USAGE_PROTO: &str = "syntax = 'proto3';
    message Usage { int64 at = 1; string customer = 2; int64 bytes = 3; }";

/// Produces with the local `files`, of which the first is the schema, and then without them.
fn assert_produced_events_count(registry: &str, format: &str, files: &[(&str, &str)]) {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let remote = setup.config.with(registry).with(&format!("streams.events.format = '{format}'"));
    let local = remote.with(&format!("streams.events.schemas = ['{}']", files[0].0));
    let lines = format!("{}\n", json!({"at": 1_709_251_200_000_i64, "customer": "a", "bytes": 7}));
    for (name, text) in files.iter().chain([&("in.jsonl", &*lines.repeat(10))]) {
        std::fs::write(local.folder().join(name), text).unwrap();
    }
    let run = |config: &Config, arguments: &[&str]| {
        let mut command = config.command(arguments);
        command.envs([
            ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"),
            ("AWS_SECRET_ACCESS_KEY", "hush"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        Process::spawn(command).wait()
    };
    let produce = ["produce", "events", "in.jsonl"];
    run(&remote, &produce).exits(1).says(&["the registry has no subject"]);
    for config in [&local, &local, &remote] {
        run(config, &produce).exits(0);
    }
    for command in [&["run", "--until-caught-up"][..], &["check"], &["verify"]] {
        run(&remote, command).exits(0);
    }
    assert_eq!(setup.database.number("SELECT sum(total) FROM daily"), 210);
}

#[test]
fn apicurios_own_api_serves_produce_and_the_service() {
    let url = setting("REGISTRY");
    let origin = url.split("/apis/").next().unwrap();
    let registry = format!("registry.kind = 'apicurio'\nregistry.url = '{origin}'");
    assert_produced_events_count(&registry, "avro", &[("usage.avsc", &usage_schema(FIELDS))]);

    let by_content =
        format!("{registry}\nregistry.id = 'content'\nregistry.group = '{}'", unique_name());
    let importing = USAGE_PROTO
        .replace("message Usage {", "import 'note.proto'; message Usage { Note note = 4;");
    let note = "syntax = 'proto3'; message Note { map<string, string> labels = 1; }";
    let files = [("usage.proto", &*importing), ("note.proto", note)];
    assert_produced_events_count(&by_content, "protobuf", &files);
}

#[test]
fn glue_serves_produce_and_the_service() {
    for (format, file, schema) in
        [("avro", "usage.avsc", &*usage_schema(FIELDS)), ("protobuf", "usage.proto", USAGE_PROTO)]
    {
        let glue = glue_for_one_schema();
        let registry =
            format!("registry = {{ kind = 'glue', region = 'eu-west-1', url = '{}' }}", glue.url);
        assert_produced_events_count(&registry, format, &[(file, schema)]);
    }
}
