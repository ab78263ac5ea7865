//! Bytes from Confluent's own Python serializers, which `confluent/generate.py` records.

use serde_json::Value;
use tallyfold::core::decode::{Format, OwnedRecord, Undecoded, describe};

use crate::server::Server;
use crate::{Probe, encoding, record};

fn bytes(hex: &Value) -> Vec<u8> {
    let hex = hex.as_str().unwrap();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

#[tokio::test]
async fn events_of_confluents_serializers_are_recognised_and_read() {
    let golden: Value = serde_json::from_str(include_str!("confluent/golden.json")).unwrap();
    let registry = Server::start(golden["registry"].clone()).await.client();
    let events = golden["events"].as_array().unwrap();
    assert_eq!(events.len(), 8);
    for event in events {
        let headers = event["headers"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name.clone().into(), Some(bytes(value))));
        let record = OwnedRecord { headers: headers.collect(), ..record(bytes(&event["payload"])) };
        if let Err(Undecoded::NeedsSchema(id)) = describe(&record, Some(&registry.schemas())) {
            registry.try_resolve(id, None).await.unwrap();
        }
        let format: Format = describe(&record, Some(&registry.schemas())).unwrap().format;
        assert_eq!(event["format"], format.to_string());
        let fields = "at:time id:int total.currency:text total.amount:decimal.9.3 $schema:text";
        assert_eq!(
            Probe::with_registry(&encoding(format, &[]), fields, Some(registry.schemas()))
                .read_record(&record),
            format!("2026-01-31T09:30:00.25Z|-7|€|-12.340|{}", event["type"].as_str().unwrap()),
        );
    }
}
