//! Kafka Connect's JSON converter, and Debezium through it and through Apicurio's.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use serde_json::Value;
use tallyfold::core::decode::{Format, OwnedRecord};
use tallyfold::core::value::{Field, FieldType, TimeUnit};

use super::{apicurio, keyed, read, record_of, text};
use crate::{Probe, field};

/// Where there are `schemas`, the converter has put the key and the value in an envelope.
fn enveloped(declaration: &str, schemas: bool) -> Field {
    match declaration.strip_prefix("$key.") {
        _ if !schemas => field(declaration),
        Some(in_key) => field(&format!("$key.payload.{in_key}")),
        None => field(&format!("payload.{declaration}")),
    }
}

fn json_record(case: &Value) -> OwnedRecord {
    let [payload, key] = ["value", "key"].map(|part| case[part].as_str().map(Vec::from));
    OwnedRecord { payload, key, ..OwnedRecord::default() }
}

#[test]
fn connects_decimals_and_times_are_read_with_and_without_schemas() {
    let golden: Value = serde_json::from_str(include_str!("connect.json")).unwrap();
    let cases = golden["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 16);
    for case in cases {
        let schemas = case["schemas"] == true;
        let declared = |declaration| enveloped(declaration, schemas);
        // The event's own schema has to win over a wrong scale.
        let decimal = |declaration, scale| Field {
            base64_scale: (case["decimal_format"] == "BASE64").then_some(if schemas {
                7
            } else {
                scale
            }),
            ..declared(declaration)
        };
        let fields = [
            declared("$key.shop_id:int"),
            decimal("price:decimal.38.2", 2),
            decimal("total.amount:decimal.9.3", 3),
            decimal("fees.post:decimal.9.2", 2),
            decimal("lines[1].weight:decimal.9.3", 3),
            Field {
                field_type: FieldType::Timestamp(Some(TimeUnit::Days)),
                ..declared("day:time")
            },
            declared("at:ms"),
        ];
        let mut probe = Probe::of_fields(&keyed(Format::Json), fields.into(), None);
        let price = text(&case["truth"]["price"]);
        assert_eq!(
            probe.read_record(&json_record(case)),
            format!("42|{price}|12.340|1.28|-0.129|2026-01-31T00:00:00Z|2026-01-31T09:30:00.25Z"),
            "{}",
            case["name"]
        );
    }
}

#[tokio::test]
async fn debeziums_inserts_add_up_to_what_its_database_says() {
    let golden: Value = serde_json::from_str(include_str!("debezium.json")).unwrap();
    let registry = apicurio::client(&apicurio::serve(&golden["registry"]).await.url, None);
    let number = |text: &str| text.parse::<BigDecimal>().unwrap_or_default();
    let expected = BTreeMap::from_iter(golden["oracle"].as_array().unwrap().iter().map(|row| {
        let sums = ["count", "quantity", "price", "amount"].map(|name| number(text(&row[name])));
        (format!("{} {}", text(&row["day"]), text(&row["shop"])), sums)
    }));
    for (list, format) in
        [("schemas", Format::Json), ("plain", Format::Json), ("avro", Format::Avro)]
    {
        let declared = |declaration| enveloped(declaration, list == "schemas");
        let fields = [
            declared("op:text"),
            declared("$key.id:int"),
            declared("after.id:int"),
            declared("after.created_at:time"),
            declared("after.shop:text"),
            declared("after.quantity:int"),
            Field {
                base64_scale: (format == Format::Json).then_some(2),
                ..declared("after.price:decimal.18.2")
            },
            declared("after.amount:decimal.38.9"),
        ];
        let mut probe = Probe::of_fields(&keyed(format), fields.into(), Some(registry.schemas()));
        let (mut sums, mut operations) = (BTreeMap::<_, [BigDecimal; 4]>::new(), String::new());
        for case in golden[list].as_array().unwrap().iter().filter(|it| !it["value"].is_null()) {
            let record = if format == Format::Json { json_record(case) } else { record_of(case) };
            let row = read(&mut probe, &registry, &record).await;
            let values = Vec::from_iter(row.split('|'));
            assert!(values.len() == 8 && !row.contains('!'), "{list}: {row}");
            operations += values[0];
            if let ["r" | "c", key, id, at, shop, quantity, price, amount] = values[..] {
                assert_eq!(key, id, "{list}");
                let group = sums.entry(format!("{} {shop}", &at[..10])).or_default();
                for (sum, value) in group.iter_mut().zip(["1", quantity, price, amount]) {
                    *sum += number(value);
                }
            }
        }
        assert_eq!(operations, "rrrrrrrrrrrrccud", "{list}");
        assert_eq!(sums, expected, "{list}");
    }
}
