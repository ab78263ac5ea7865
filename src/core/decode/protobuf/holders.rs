//! Which fields of a message a path can name and end in.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::WellKnown;
use crate::core::decode::rules::SchemaField;

pub fn field_named(message: &MessageDescriptor, name: &str) -> Option<FieldDescriptor> {
    message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name))
}

/// A map's values belong to its field too, as do the parts of a message that stands for one value.
pub(in crate::core::decode) fn holders(
    message: &MessageDescriptor,
    path: &[String],
) -> Vec<SchemaField> {
    let (mut fields, mut kind) = (Vec::new(), Kind::Message(message.clone()));
    for step in path {
        let Some(message) = kind.as_message() else { return Vec::new() };
        let field = match message.is_map_entry() {
            true => Some(message.map_entry_value_field()),
            false => field_named(message, step),
        };
        let Some(field) = field else { return Vec::new() };
        if !message.is_map_entry() && WellKnown::of(message).is_none() {
            fields.clear();
        }
        kind = field.kind();
        fields.push(field);
    }
    let parts = kind.as_message().filter(|message| WellKnown::of(message).is_some());
    fields.extend(parts.iter().flat_map(|message| message.fields()));
    // Their tags are among those of the rules, under these names.
    let named = |field: &FieldDescriptor| SchemaField {
        full_name: field.full_name().into(),
        tags: Some(Vec::new()),
    };
    fields.iter().map(named).collect()
}
