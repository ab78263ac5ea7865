//! Schemas as registries really hold them: with rules, mixed versions, odd names and editions.

use serde_json::json;

use crate::registry::{FIELDS, event, usage_schema, with_scripted};
use crate::support::*;

const BY_RECORD_TIME: &str = r#"
[streams.events]
format = "json"
fields.amount = { type = "int?", from = "total.amount" }

[rollups.daily]
stream = "events"
measures.total = "sum(amount)"
"#;

/// Runs the service over three such payloads, and gives their total.
fn total_of(toml: &str, files: &[(&str, &str)], payload: &[u8]) -> i64 {
    let setup = Setup::new(Engine::Postgres, 1, BY_RECORD_TIME);
    for (name, text) in files {
        std::fs::write(setup.config.folder().join(name), text).unwrap();
    }
    setup.topic.send((0..3).map(|_| Event::encoded(payload, json!({}))));
    setup.config.with(toml).catch_up();
    setup.database.number("SELECT coalesce(sum(total), 0) FROM daily")
}

#[test]
fn of_two_versions_of_a_reference_the_writers_is_used() {
    let record = |name, fields: &[(&str, &str)]| {
        let fields = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind}));
        json!({"type": "record", "name": name, "fields": Vec::from_iter(fields)}).to_string()
    };
    let avro = [
        record("Order", &[("total", "Money"), ("fee", "Fee")]),
        record("Fee", &[("charge", "Money")]),
        record("Money", &[("code", "int")]),
        record("Money", &[("code", "int"), ("amount", "int")]),
    ];
    let protobuf = [
        "import 'Money'; import 'Fee'; message Order { Money total = 1; Fee fee = 2; }",
        "import 'Money'; message Fee { Money charge = 1; }",
        "message Money { int32 code = 1; }",
        "message Money { int32 code = 1; int32 amount = 2; }",
    ]
    .map(|text| format!("syntax = 'proto3'; {text}"));
    let totals = [("avro", avro, &[0, 14, 0, 2][..]), ("protobuf", protobuf, &[0, 10, 2, 16, 7])]
        .map(|(format, [order, fee, old, new], body)| {
            let to = |name, version| json!({"name": name, "subject": name, "version": version});
            let registry = ScriptedRegistry::start(json!({
                "/schemas/ids/1": {
                    "schema": order,
                    "schemaType": format.to_uppercase(),
                    "references": [to("Money", 2), to("Fee", 1)],
                },
                "/subjects/Fee/versions/1": {"schema": fee, "references": [to("Money", 1)]},
                "/subjects/Money/versions/1": {"schema": old},
                "/subjects/Money/versions/2": {"schema": new},
            }));
            total_of(&registry.toml(format), &[], &framed(1, body))
        });
    assert_eq!(totals, [21, 21]);
}

#[test]
fn an_encrypted_field_is_refused_by_name_and_the_others_count() {
    let rule = json!({
        "name": "hide-pii", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT", "tags": ["PII"],
    });
    let schema = json!({"schema": usage_schema(FIELDS), "ruleSet": {"domainRules": [rule]}});
    let registry = ScriptedRegistry::start(json!({"/schemas/ids/1": schema}));
    let setup = with_scripted(&registry, "avro");
    let config =
        setup.config.with("rollups.plain = { stream = 'events', measures.total = 'sum(bytes)' }");
    setup.topic.send((0..5).map(|number| event(1, number).rejected("hide-pii")));
    config.catch_up();
    setup.assert_rollup_exact("daily");
    let counted = "SELECT events_counted FROM tallyfold_progress WHERE \"rollup\" = 'plain'";
    assert_eq!(setup.database.number(counted), 5);
    config.run(&["check"]).exits(1).says(&["customer", "hide-pii"]);
}

#[track_caller]
fn assert_sevens_count(format: &str, schema: &str, indexes: &[u8], body: &[u8]) {
    let stored = json!({"schema": schema, "schemaType": format.to_uppercase()});
    let registry = ScriptedRegistry::start(json!({"/schemas/ids/1": stored}));
    let payload = framed(1, &[indexes, body].concat());
    assert_eq!(total_of(&registry.toml(format), &[], &payload), 21, "through the registry");
    let local = format!("streams.events = {{ format = '{format}', schemas = ['schema'] }}");
    assert_eq!(total_of(&local, &[("schema", schema)], body), 21, "from a file");
}

fn oddly_named() -> String {
    let money = json!({"type": "record", "name": "1st-money", "fields": [
        {"name": "amount", "type": "int"},
        {"name": "paid by", "type": {"type": "enum", "name": "Way", "symbols": ["gift-card"]}},
    ]});
    let fields = json!([{"name": "total", "type": money}]);
    json!({"type": "record", "name": "Order", "namespace": "my-shop.2024", "fields": fields})
        .to_string()
}

#[test]
fn avro_names_may_break_the_specification() {
    assert_sevens_count("avro", &oddly_named(), &[], &[14, 0]);
}

#[test]
fn preview_reads_an_avro_container_with_odd_names() {
    let header = json!({"avro.schema": oddly_named()});
    let header = avro(r#"{"type": "map", "values": "string"}"#, &header);
    // One block of one record, whose amount is 777.
    let (mark, block) = ([9; 16], [2, 6, 0x92, 0x0c, 0]);
    let config = Config::new(BY_RECORD_TIME).with("streams.events.topic = 'any'");
    let file = [&b"Obj\x01"[..], &header, &mark, &block, &mark].concat();
    std::fs::write(config.folder().join("in.avro"), file).unwrap();
    config.run(&["preview", "events", "in.avro"]).exits(0).says(&["777"]);
}

#[test]
fn connects_options_need_no_import() {
    let schema = r#"syntax = "proto3";
        message Order { Money total = 1; }
        message Money {
          option (confluent.message_meta) = { doc: "An amount" };
          int32 amount = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }];
        }"#;
    assert_sevens_count("protobuf", schema, &[0], &[10, 2, 8, 7]);
}

const EDITION: &str = r#"edition = "2023";
    message Order { Money total = 1 [features.message_encoding = DELIMITED]; }
    message Money { int32 amount = 1; }"#;

#[test]
fn a_protobuf_edition_counts() {
    assert_sevens_count("protobuf", EDITION, &[0], &[11, 8, 7, 12]);
}

#[test]
fn preview_produce_and_init_take_odd_names_and_editions() {
    for (format, file, schema, line) in [
        ("avro", "order.avsc", oddly_named(), json!({"amount": 7, "paid by": "gift-card"})),
        ("protobuf", "order.proto", EDITION.into(), json!({"amount": 7})),
    ] {
        let setup = Setup::new(Engine::Postgres, 1, BY_RECORD_TIME);
        let config = setup
            .config
            .with(&format!("streams.events = {{ format = '{format}', schemas = ['{file}'] }}"));
        std::fs::write(config.folder().join(file), schema).unwrap();
        std::fs::write(
            config.folder().join("in.jsonl"),
            format!("{}\n", json!({"total": line})).repeat(111),
        )
        .unwrap();
        config.run(&["preview", "events", "in.jsonl"]).exits(0).says(&["777"]);
        config.run(&["produce", "events", "in.jsonl"]).exits(0);
        config.catch_up();
        assert_eq!(setup.database.number("SELECT sum(total) FROM daily"), 777);

        let mut init = std::process::Command::new(Process::binary());
        init.args(["init", "--brokers", &setup.topic.brokers, "--topic", &setup.topic.name]);
        init.args(["--schema", file]).current_dir(config.folder());
        Process::spawn(init).wait().exits(0).says(&["total.amount"]);
    }
}
