//! Registries that lag, forbid what they lack, or count ids in several contexts.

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
