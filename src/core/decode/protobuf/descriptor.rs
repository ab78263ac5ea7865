//! A file's descriptor in binary, which Confluent's Python client registers instead of text.
//!
//! The library's types drop editions, features and custom options. These are put back as the parser
//! of text would give them. The field numbers are those of `descriptor.proto`.

use prost_reflect::prost::Message;
use prost_reflect::prost_types::uninterpreted_option::NamePart;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto, UninterpretedOption};

use super::editions::{self, EDITIONS, FEATURES};
use super::options::TAGS;
use super::wire::{Item, next_item};
use crate::core::decode::cursor::Cursor;

const FILE_MESSAGES: &[u32] = &[4];
const FILE_FEATURES: &[u32] = &[8, 50];
const FILE_EDITION: &[u32] = &[14];
const MESSAGE_FIELDS: &[u32] = &[2];
const NESTED_MESSAGES: &[u32] = &[3];
const FIELD_FEATURES: &[u32] = &[8, 21];
const FIELD_TAGS: &[u32] = &[8, 1088, 3];

pub fn decode(bytes: &[u8]) -> Result<FileDescriptorProto, String> {
    let mut file = FileDescriptorProto::decode(bytes).map_err(|error| error.to_string())?;
    if file.syntax() == editions::SYNTAX {
        let edition = items(bytes, FILE_EDITION).pop().map_or(0, |item| item.bits);
        if EDITIONS.iter().all(|(_, known)| *known != edition) {
            return Err(editions::unknown(&format!("number {edition}")));
        }
        let options = file.options.get_or_insert_default();
        options.uninterpreted_option.extend(features(bytes, FILE_FEATURES));
    }
    restore(&mut file.message_type, items(bytes, FILE_MESSAGES));
    Ok(file)
}

fn restore(messages: &mut [DescriptorProto], encoded: Vec<Item<'_>>) {
    for (message, Item { bytes, .. }) in messages.iter_mut().zip(encoded) {
        for (field, Item { bytes, .. }) in
            message.field.iter_mut().zip(items(bytes, MESSAGE_FIELDS))
        {
            // Spelled out, `false` would read as the mark of `editions::has_presence`.
            field.proto3_optional.take_if(|is_optional| !*is_optional);
            let tags = items(bytes, FIELD_TAGS).into_iter().map(|tag| option(TAGS, tag.bytes));
            let options = field.options.get_or_insert_default();
            options.uninterpreted_option.extend(tags.chain(features(bytes, FIELD_FEATURES)));
        }
        restore(&mut message.nested_type, items(bytes, NESTED_MESSAGES));
    }
}

fn features(bytes: &[u8], path: &[u32]) -> impl Iterator<Item = UninterpretedOption> {
    FEATURES.into_iter().filter_map(move |feature| {
        let (number, value) = feature.numbers;
        let set = items(bytes, &[path, &[number]].concat()).pop()?;
        Some(option(feature.option, if set.bits == value { feature.value } else { "" }))
    })
}

fn option(name: &str, value: impl AsRef<[u8]>) -> UninterpretedOption {
    UninterpretedOption {
        name: vec![NamePart { name_part: name.into(), is_extension: true }],
        string_value: Some(value.as_ref().into()),
        ..UninterpretedOption::default()
    }
}

/// All that a path of field numbers leads to.
fn items<'a>(message: &'a [u8], path: &[u32]) -> Vec<Item<'a>> {
    let mut input = Cursor(message);
    let all = std::iter::from_fn(|| next_item(&mut input, 0).ok());
    let found = all.filter(|item| item.number == path[0]);
    match &path[1..] {
        [] => found.collect(),
        rest => found.flat_map(|item| items(item.bytes, rest)).collect(),
    }
}
