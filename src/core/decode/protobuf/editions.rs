//! Editions, which the compiler doesn't know. Their text is respelled so that it parses as proto3,
//! and their features are then put in the terms of proto2, which forbids the least.

use prost_reflect::FieldDescriptor;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto};

use super::options::{each_message, field_values, values};
use super::tokens::{is_string, tokens};
use crate::core::value::excerpt;

/// A descriptor's `syntax`.
pub const SYNTAX: &str = "editions";

/// Each with its number in a descriptor. They agree in the defaults of the features below.
pub const EDITIONS: [(&str, u64); 2] = [("2023", 1000), ("2024", 1001)];

/// A feature's value that changes the bytes, or what their absence means. No default is one.
pub struct Feature {
    pub option: &'static str,
    pub value: &'static str,
    /// The numbers of both in a descriptor.
    pub numbers: (u32, u64),
}

const IMPLICIT: Feature =
    Feature { option: "features.field_presence", value: "IMPLICIT", numbers: (1, 2) };
const EXPANDED: Feature =
    Feature { option: "features.repeated_field_encoding", value: "EXPANDED", numbers: (3, 2) };
const DELIMITED: Feature =
    Feature { option: "features.message_encoding", value: "DELIMITED", numbers: (5, 2) };
pub const FEATURES: [Feature; 3] = [IMPLICIT, EXPANDED, DELIMITED];

pub fn unknown(edition: &str) -> String {
    format!("the Protobuf edition {} can't be read; 2023 and 2024 can", excerpt(edition.as_bytes()))
}

/// Text that parses as proto3, with each line in its place. `None` if it has no edition.
pub fn respell(text: &str) -> Result<Option<String>, String> {
    let (offsets, words): (Vec<_>, Vec<_>) = tokens(text).into_iter().unzip();
    let ["edition", "=", edition, ";", ..] = words[..] else { return Ok(None) };
    let edition = edition.trim_matches(['"', '\'']);
    if EDITIONS.iter().all(|(known, _)| *known != edition) {
        return Err(unknown(edition));
    }
    let (mut respelled, mut copied) = (String::new(), 0);
    for index in 0..words.len() {
        let before = index.checked_sub(1).map_or("", |before| words[before]);
        let rest = &words[index..];
        let statement = || rest.iter().take_while(|word| **word != ";").count();
        let (count, replacement) = match (before, rest) {
            _ if offsets[index] < copied => continue,
            ("", _) => (3, "syntax = 'proto3'"),
            // Proto3 has no defaults, and an absent field is null whatever its default.
            ("[" | ",", ["default", "=", ..]) => (1, "(default)"),
            (";" | "{" | "}", ["export" | "local", "message" | "enum", _, "{", ..]) => (1, ""),
            (";" | "}", ["import", "option", file, ..]) if is_string(file) => (statement(), ""),
            (";" | "{" | "}", ["reserved", _, "," | ";", ..]) => (statement(), ""),
            _ => continue,
        };
        let end = offsets[index + count - 1] + rest[count - 1].len();
        respelled += &text[copied..offsets[index]];
        respelled += replacement;
        respelled.extend(text[offsets[index]..end].matches('\n'));
        copied = end;
    }
    Ok(Some(respelled + &text[copied..]))
}

/// These features can be set for the file and for a field, and nowhere between.
pub fn to_proto2(file: &mut FileDescriptorProto) {
    file.syntax = None;
    let of_file = file.options.clone().unwrap_or_default().uninterpreted_option;
    let has = |field: &FieldDescriptorProto, feature: Feature| {
        let own = field_values(field, feature.option).pop();
        own.or_else(|| values(&of_file, feature.option).pop()).is_some_and(|it| it == feature.value)
    };
    each_message(file, |_, message| {
        if is_map_entry(message) {
            return;
        }
        let entries = message.nested_type.iter().filter(|inner| is_map_entry(inner));
        let entries: Vec<_> = entries.map(|entry| entry.name()).collect();
        for field in &mut message.field {
            let is_repeated = field.label() == Label::Repeated;
            let type_name = field.type_name().rsplit('.').next().unwrap_or_default();
            // In text a named type has no kind yet. If it is an enum, the compiler corrects this.
            let is_message = field.r#type.is_none() || field.r#type() == Type::Message;
            let is_map = is_repeated && entries.contains(&type_name);
            if is_message && !is_map && has(field, DELIMITED) {
                field.set_type(Type::Group);
            }
            if is_repeated {
                let is_packed = !has(field, EXPANDED);
                field.options.get_or_insert_default().packed = Some(is_packed);
            } else if field.oneof_index.is_none() && has(field, IMPLICIT) {
                field.proto3_optional = Some(false);
            }
        }
    });
}

/// A registry may spell out what `map<>` implies.
fn is_map_entry(message: &DescriptorProto) -> bool {
    message.options.as_ref().is_some_and(|options| {
        options.map_entry() || values(&options.uninterpreted_option, "map_entry") == ["true"]
    })
}

/// Proto2 has no field without presence, so [`to_proto2`] marks one as expressly not `optional`.
pub fn has_presence(field: &FieldDescriptor) -> bool {
    let is_marked = field.field_descriptor_proto().proto3_optional == Some(false);
    field.supports_presence() && (!is_marked || field.kind().as_message().is_some())
}
