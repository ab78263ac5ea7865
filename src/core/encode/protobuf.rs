//! Plain JSON to a Protobuf message, by way of Protobuf's own JSON mapping.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor};
use serde_json::{Value, json};

use super::avro_scalar::exact_decimal;
use crate::core::decode::Json;
use crate::core::decode::protobuf::{WellKnown, field_named};

pub fn write(message: &MessageDescriptor, event: &Json, out: &mut Vec<u8>) -> Result<(), String> {
    let mapped = mapped(event, Some(&Kind::Message(message.clone())));
    let parsed = DynamicMessage::deserialize(message.clone(), &mapped).map_err(|error| {
        // The library's errors name no field, so each is tried alone.
        let fails_alone = |(key, value): &(&String, &Value)| {
            DynamicMessage::deserialize(message.clone(), json!({ *key: value })).is_err()
        };
        let culprit = mapped.as_object().and_then(|members| members.iter().find(fails_alone));
        let cause = format!("{}: {error}", culprit.map_or(message.name(), |(key, _)| key));
        cause
            .chars()
            .take(200)
            .map(|letter| if letter.is_control() { ' ' } else { letter })
            .collect::<String>()
    })?;
    parsed.encode(out).map_err(|error| error.to_string())
}

/// The mapping takes any number as text, which keeps all its digits and suits string fields too.
fn mapped(value: &Json, kind: Option<&Kind>) -> Value {
    let message = kind.and_then(Kind::as_message);
    let known = message.and_then(WellKnown::of);
    match value {
        Json::Number(text) | Json::Text(text)
            if known == Some(WellKnown::Decimal)
                || message.is_some_and(|it| it.full_name() == "google.type.Decimal") =>
        {
            match exact_decimal(text).filter(|_| known == Some(WellKnown::Decimal)) {
                Some((units, scale)) => {
                    json!({ "value": BASE64_STANDARD.encode(units), "scale": scale })
                }
                // In `value` it would be taken for base64.
                None if known == Some(WellKnown::Decimal) => text.as_str().into(),
                None => json!({ "value": text.as_str() }),
            }
        }
        Json::Number(digits) => match kind {
            Some(Kind::Message(_)) if known == Some(WellKnown::Wrapper) => digits.as_str().into(),
            None | Some(Kind::Enum(_) | Kind::Message(_)) => {
                digits.parse().unwrap_or_else(|_| digits.as_str().into())
            }
            Some(_) => digits.as_str().into(),
        },
        Json::Null => Value::Null,
        Json::Bool(flag) => (*flag).into(),
        Json::Text(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(|item| mapped(item, kind)).collect(),
        Json::Object(members) => {
            let members = members.iter().map(|(key, member)| {
                let field = message.and_then(|message| match message.is_map_entry() {
                    true => Some(message.map_entry_value_field()),
                    false => field_named(message, key),
                });
                (key.to_string(), mapped(member, field.map(|field| field.kind()).as_ref()))
            });
            Value::Object(members.collect())
        }
    }
}
