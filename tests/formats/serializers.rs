//! What real serializers wrote, and the registries that they use. `serializers/record` made the
//! files that are read here.

mod apicurio;
mod connect;
mod glue;
mod mock;

use serde_json::Value;
use tallyfold::core::decode::{Encoding, Format, KeyEncoding, OwnedRecord, Undecoded};
use tallyfold::services::registry::Registry;

use crate::{Probe, record};

const ORDER_FIELDS: &str = "at:time id:int total.currency:text total.amount:decimal.9.3 note:text \
                            lines[0].sku:text lines[-1].quantity:int";
const ORDER_LINE: &str = r#"{"at": "2026-01-31T09:30:00.25Z", "id": -7, "note": "hi",
    "total": {"currency": "€", "amount": "12.340"},
    "lines": [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 3}]}"#;
const ORDER: &str = "2026-01-31T09:30:00.25Z|-7|€|12.340|hi|a|3";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn from_hex(value: &Value) -> Option<Vec<u8>> {
    let digits = value.as_str()?;
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    Some((0..digits.len()).step_by(2).map(byte).collect())
}

fn record_of(case: &Value) -> OwnedRecord {
    let headers = case["headers"].as_object().unwrap().iter();
    OwnedRecord {
        payload: from_hex(&case["value"]),
        key: from_hex(&case["key"]),
        headers: headers.map(|(name, value)| (name.clone().into(), from_hex(value))).collect(),
        ..OwnedRecord::default()
    }
}

/// Keys are in the same format as values.
fn keyed(format: Format) -> Encoding {
    let key = KeyEncoding::Structured(Encoding::without_schemas(format).into());
    Encoding { key, ..Encoding::without_schemas(format) }
}

/// Asks the registry for what the record needs.
async fn read(probe: &mut Probe, registry: &Registry, record: &OwnedRecord) -> String {
    while let Err(Undecoded::NeedsSchema(id)) = probe.decoder.decode(record, &mut probe.row) {
        if let Err(error) = registry.try_resolve(id, None).await {
            return format!("WAITS {error}");
        }
    }
    probe.read_record(record)
}

async fn read_payload(registry: &Registry, format: Format, fields: &str, payload: &[u8]) -> String {
    let encoding = Encoding::without_schemas(format);
    let mut probe = Probe::with_registry(&encoding, fields, Some(registry.schemas()));
    read(&mut probe, registry, &record(payload)).await
}

/// Every case holds the same order, and some a key too. It describes a case that reads otherwise.
async fn misread(case: &Value, registry: &Registry) -> Option<String> {
    let formats = [Format::Avro, Format::Json, Format::Protobuf];
    let format = formats.into_iter().find(|it| case["format"] == it.to_string()).unwrap();
    let (mut fields, mut expected) = (ORDER_FIELDS.to_owned(), ORDER.to_owned());
    if format != Format::Json {
        fields += " $schema:text";
        expected += &format!("|{}", text(&case["type"]));
    }
    if !case["key"].is_null() {
        fields += " $key.shop_id:int";
        expected += "|42";
    }
    // Only this case doesn't name its message.
    let message = text(&case["name"]).ends_with("no type ref").then(|| text(&case["type"]).into());
    let encoding = Encoding { message, ..keyed(format) };
    let mut probe = Probe::with_registry(&encoding, &fields, Some(registry.schemas()));
    let read = read(&mut probe, registry, &record_of(case)).await;
    (read != expected).then(|| format!("{}: {read}", case["name"]))
}
