//! The registry's rules: which fields they take away, and which they leave.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use serde_json::{Value, json};
use tallyfold::core::decode::{Format, OwnedRecord, SchemaId, describe};
use tallyfold::services::registry::Registry;

use crate::server::{Server, prefix};
use crate::{Probe, assert_has, encoded, encoding, record};

const EVENT: &str = r#"{"id": "a", "buyer": {"id": "b", "city": "c"}, "labels": {"k": "d"}}"#;
const FIELDS: &str = "id:text buyer.id:text buyer.city:text labels.k:text buyer.phone:text";
const UNTOUCHED: &str = "a|b|c|d|NULL";

const AVRO: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "string"},
    {"name": "buyer", "type": ["null", {"type": "record", "name": "Buyer", "fields": [
        {"name": "id", "type": "string", "confluent:tags": ["OTHER", "PII"]},
        {"name": "city", "type": "string"},
        {"name": "phone", "type": ["null", "string"], "confluent:tags": ["PII"]}]}]},
    {"name": "labels", "type": {"type": "map", "values": "string"}, "confluent:tags": ["ÉTÉ"]}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3"; package shop;
    message Order {
        string id = 1 [(confluent.field_meta) = { doc: "PII" params: [{ key: "tags" value: "PII" }] }];
        Buyer buyer = 2;
        map<string, string> labels = 3 [(confluent.field_meta) = { tags: "ÉTÉ" }];
    }
    message Buyer {
        string id = 1 [(confluent.field_meta) = { tags: ["OTHER", "PII"] }];
        string city = 2;
        optional string phone = 3 [(.confluent.field_meta).tags = "PII"];
    }"#;
const JSON: &str = r##"{"properties": {
        "buyer": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Buyer"}]},
        "labels": {"properties": {"k": {"confluent:tags": ["ÉTÉ"]}}}},
    "definitions": {"Buyer": {"allOf": [{"$ref": "#/definitions/Buyer"}], "properties": {
        "id": {"confluent:tags": ["OTHER", "PII"]}, "phone": {"confluent:tags": ["PII"]}}}}}"##;
const SCHEMAS: [(Format, &str); 3] =
    [(Format::Avro, AVRO), (Format::Protobuf, PROTOBUF), (Format::Json, JSON)];

/// A registry whose schema 1 has these properties too, and the event in that schema.
async fn registered(format: Format, schema: &str, mut stored: Value) -> (Registry, OwnedRecord) {
    (stored["schema"], stored["schemaType"]) =
        (schema.into(), format.to_string().to_uppercase().into());
    let answers =
        json!({ "/schemas/ids/1": stored, "/subjects/t-value/versions/latest": { "id": 1 } });
    let registry = Server::start(answers).await.client();
    registry.resolve(SchemaId::Id(1), None).await;
    let body = match format {
        Format::Avro => encoded(&encoding(format, &[AVRO]), EVENT).split_off(10),
        Format::Protobuf => [vec![0], encoded(&encoding(format, &[PROTOBUF]), EVENT)].concat(),
        Format::Json => EVENT.into(),
    };
    (registry, record([prefix(SchemaId::Id(1)), body].concat()))
}

/// The values, with `!` for each that the rule named "r" takes away.
async fn read(format: Format, schema: &str, stored: Value) -> String {
    let (registry, record) = registered(format, schema, stored).await;
    let mut probe = Probe::with_registry(&encoding(format, &[]), FIELDS, Some(registry.schemas()));
    let read = probe.read_record(&record);
    let values = read
        .split('|')
        .map(|it| if it.starts_with("!the registry's rule \"r\"") { "!" } else { it });
    Vec::from_iter(values).join("|")
}

fn rule(executor: &str, mode: &str, mut more: Value) -> Value {
    (more["name"], more["type"], more["mode"]) = ("r".into(), executor.into(), mode.into());
    more
}

fn domain(rule: Value) -> Value {
    json!({ "ruleSet": { "domainRules": [rule] } })
}

fn encrypting(tag: &str) -> Value {
    domain(rule("ENCRYPT", "WRITEREAD", json!({ "kind": "TRANSFORM", "tags": [tag] })))
}

#[tokio::test]
async fn a_rule_takes_away_the_fields_that_it_changes_and_no_others() {
    let pii = || json!({ "tags": ["PII"] });
    let guarded =
        |guard: &str| rule("CEL_FIELD", "READ", json!({ "expr": format!("{guard} ; 'x'") }));
    for (stored, expected) in [
        (encrypting("PII"), "a|!|c|d|NULL"),
        (encrypting("ÉTÉ"), "a|b|c|!|NULL"),
        (encrypting("UNUSED"), UNTOUCHED),
        (domain(rule("ENCRYPT", "WRITE", pii())), "a|!|c|d|NULL"),
        (domain(rule("ENCRYPT", "WRITEREAD", json!({}))), "!|!|!|!|!"),
        (domain(rule("CEL_FIELD", "READ", pii())), "a|!|c|d|!"),
        (domain(rule("TOKENIZE", "WRITEREAD", pii())), "a|!|c|d|!"),
        (domain(guarded("name == 'city'")), "a|b|!|d|NULL"),
        (domain(guarded("name == 'city' || name == 'id'")), "!|!|!|!|!"),
        (domain(rule("JSONATA", "READ", pii())), "!|!|!|!|!"),
        (domain(rule("CEL_FIELD", "WRITE", pii())), UNTOUCHED),
        (domain(rule("CEL", "WRITEREAD", json!({ "kind": "CONDITION" }))), UNTOUCHED),
        (domain(rule("ENCRYPT", "WRITEREAD", json!({ "disabled": true }))), UNTOUCHED),
        (
            json!({ "ruleSet": { "migrationRules": [rule("JSONATA", "UPGRADE", json!({}))] } }),
            UNTOUCHED,
        ),
        (json!({ "ruleSet": null, "metadata": { "tags": null } }), UNTOUCHED),
    ] {
        for (format, schema) in SCHEMAS {
            assert_eq!(read(format, schema, stored.clone()).await, expected, "{format}: {stored}");
        }
    }
}

#[tokio::test]
async fn tags_may_be_given_beside_the_schema_by_pattern() {
    let [avro, protobuf, json] = SCHEMAS;
    for ((format, schema), pattern, expected) in [
        (avro, "shop.Buyer.city", "a|b|!|d|NULL"),
        (avro, "*.id", UNTOUCHED),
        (avro, "**.id", "!|!|c|d|NULL"),
        (protobuf, "shop.B?yer.*", "a|!|!|d|NULL"),
        (json, "$.buyer.c*", "a|b|!|d|NULL"),
        (json, "**.*", "!|!|!|!|NULL"),
    ] {
        let mut stored = encrypting("SECRET");
        stored["metadata"] = json!({ "tags": { pattern: ["SECRET"] } });
        assert_eq!(read(format, schema, stored).await, expected, "{pattern}");
    }
}

#[tokio::test]
async fn tags_are_found_in_a_binary_descriptor() {
    let mut file =
        protox::file::File::from_source("", PROTOBUF).unwrap().file_descriptor_proto().clone();
    file.message_type.pop();
    file.message_type[0].field.iter_mut().for_each(|field| field.options = None);
    // The message Buyer with the string `id`, whose option 1088 has the tag PII.
    let buyer = b"\x22\x1d\x0a\x05Buyer\x12\x14\x0a\x02id\x18\x01\x28\x09\x42\x0a\x82\x44\x07\x0a\x00\x1a\x03PII";
    let schema = BASE64_STANDARD.encode([&file.encode_to_vec()[..], buyer].concat());
    assert_eq!(read(Format::Protobuf, &schema, encrypting("PII")).await, "a|!|NULL|d|NULL");
}

#[tokio::test]
async fn json_behind_a_reference_that_leads_nowhere_is_taken_for_tagged() {
    let schema = r#"{"properties": {"buyer": {"$ref": "elsewhere.json"}}}"#;
    assert_eq!(read(Format::Json, schema, encrypting("PII")).await, "a|!|!|d|NULL");
}

#[tokio::test]
async fn json_that_names_its_schema_in_a_header_has_its_rules_too() {
    let (registry, _) = registered(Format::Json, JSON, encrypting("PII")).await;
    let json = encoding(Format::Json, &[]);
    let mut probe = Probe::with_registry(&json, "buyer.id:text", Some(registry.schemas()));
    let headers = vec![("__value_schema_id".into(), Some(prefix(SchemaId::Id(1))))];
    assert_has(probe.read_record(&OwnedRecord { headers, ..record(EVENT) }), "rule \"r\"");
    assert_eq!(probe.read(EVENT), "b");
}

#[tokio::test]
async fn an_encrypted_payload_is_rejected_by_name() {
    let rules = [rule("ENCRYPT_PAYLOAD", "WRITEREAD", json!({}))];
    for (format, schema) in SCHEMAS {
        let read = read(format, schema, json!({ "ruleSet": { "encodingRules": rules } })).await;
        assert_has(read, "BAD schema 1 can't be used: its rule \"r\" of type \"ENCRYPT_PAYLOAD\"");
    }
}

#[tokio::test]
async fn init_is_offered_no_encrypted_field_and_produce_writes_none_in_the_clear() {
    for (format, schema) in SCHEMAS {
        let (registry, record) = registered(format, schema, encrypting("PII")).await;
        let leaves = describe(&record, Some(&registry.schemas())).unwrap().leaves;
        let paths =
            leaves.iter().map(|leaf| leaf.path.to_string()).filter(|path| path != "labels.k");
        assert_eq!(Vec::from_iter(paths), ["id", "buyer.city"]);
        if format != Format::Json {
            let refusal = registry.encoder(&encoding(format, &[]), "t").await;
            assert_has(refusal.err().unwrap().message, "has the rule \"r\"");
        }
    }
}
