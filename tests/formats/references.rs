//! Which schema an id and its references mean.

use serde_json::{Value, json};
use tallyfold::core::decode::{Format, SchemaId};

use crate::avro::record_type;
use crate::server::Server;
use crate::{Probe, encoding};

fn to(name: &str, subject: &str, version: u32) -> Value {
    json!({ "name": name, "subject": subject, "version": version })
}

async fn read(answers: Value, format: Format, fields: &str, body: &[u8]) -> String {
    let registry = Server::start(answers).await.client().for_topic("orders");
    registry.resolve(SchemaId::Id(1), None).await;
    let mut probe = Probe::with_registry(&encoding(format, &[]), fields, Some(registry.schemas()));
    probe.read([&[0, 0, 0, 0, 1], body].concat())
}

fn avro(name: &str, fields: Value, references: &[Value]) -> Value {
    json!({ "schema": record_type(name, fields).to_string(), "references": references })
}

#[tokio::test]
async fn avro_is_read_with_the_first_version_found_of_a_name() {
    let own = [to("Fee", "fee", 1), to("Money", "money", 2)];
    let answers = json!({
        "/schemas/ids/1": avro("Order", json!({ "total": "Money", "fee": "Fee" }), &own),
        "/subjects/fee/versions/1": avro("Fee", json!({ "charge": "Money" }), &[to("Money", "money", 1)]),
        "/subjects/money/versions/1": avro("Money", json!({ "n": "int" }), &[]),
        "/subjects/money/versions/2": avro("Money", json!({ "n": "int", "added": "int" }), &[]),
    });
    assert_eq!(read(answers, Format::Avro, "total.n:int fee.charge.n:int", &[14, 2]).await, "7|1");
}

#[tokio::test]
async fn protobuf_is_read_with_the_version_that_the_schema_itself_imports() {
    let file = |text: &str, references: &[Value]| {
        let text = format!("syntax = 'proto3'; {text}");
        json!({ "schemaType": "PROTOBUF", "schema": text, "references": references })
    };
    let order = "import 'fee'; import 'money'; message Order { Money total = 1; }";
    let answers = json!({
        "/schemas/ids/1": file(order, &[to("fee", "fee", 1), to("money", "money", 2)]),
        "/subjects/fee/versions/1": file("import 'money';", &[to("money", "money", 1)]),
        "/subjects/money/versions/1": file("message Money {}", &[]),
        "/subjects/money/versions/2": file("message Money { int32 added = 1; }", &[]),
    });
    assert_eq!(read(answers, Format::Protobuf, "total.added:int", &[0, 10, 2, 8, 7]).await, "7");
}

#[tokio::test]
async fn a_reference_is_in_its_parents_context_unless_it_names_one() {
    let own = [to("A", "a", 1), to("B", ":.us:b", 1)];
    let mut order = avro("Order", json!({ "a": "A", "b": "B" }), &own);
    order["subject"] = ":.eu:orders-value".into();
    let answers = json!({
        "/schemas/ids/1": avro("Other", json!({}), &[]),
        "/schemas/ids/1?subject=orders-value": order,
        "/subjects/a/versions/1": avro("A", json!({ "other": "int" }), &[]),
        "/subjects/:.eu:a/versions/1": avro("A", json!({ "n": "int" }), &[]),
        "/subjects/:.us:b/versions/1": avro("B", json!({ "c": "C" }), &[to("C", "c", 1)]),
        "/subjects/:.us:c/versions/1": avro("C", json!({ "n": "int" }), &[]),
    });
    assert_eq!(read(answers, Format::Avro, "a.n:int b.c.n:int", &[14, 2]).await, "7|1");
}

#[tokio::test]
async fn an_id_outside_the_topics_subject_is_found_too() {
    let answers = json!({
        "/schemas/ids/1?subject=orders-value": 40403,
        "/schemas/ids/1": avro("Order", json!({ "n": "int" }), &[]),
    });
    assert_eq!(read(answers, Format::Avro, "n:int", &[14]).await, "7");
}
