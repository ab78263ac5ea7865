//! One file's text, to what the compiler takes.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::File;

use super::options::{self, each_message};
use super::{descriptor, editions};

pub fn open(name: &str, text: &str) -> Result<File, protox::Error> {
    let file = parse(name, text)?;
    let mut descriptor = file.file_descriptor_proto().clone();
    if descriptor.syntax() == editions::SYNTAX {
        editions::to_proto2(&mut descriptor);
    }
    options::remove_custom(&mut descriptor);
    Ok(changed(file, descriptor))
}

pub fn imports(text: &str) -> Vec<String> {
    as_written(text).dependency
}

/// The full names of the fields that have tags, and those tags.
pub fn tags(text: &str) -> Vec<(String, Vec<String>)> {
    let mut found = Vec::new();
    each_message(&mut as_written(text), |name, message| {
        let fields = message.field.iter().map(|field| {
            (format!("{name}.{}", field.name()), options::field_values(field, options::TAGS))
        });
        found.extend(fields.filter(|(_, tags)| !tags.is_empty()));
    });
    found
}

/// A file that doesn't parse is reported when it is compiled.
fn as_written(text: &str) -> FileDescriptorProto {
    parse("", text).map(|file| file.file_descriptor_proto().clone()).unwrap_or_default()
}

fn parse(name: &str, text: &str) -> Result<File, protox::Error> {
    let unreadable = protox::Error::new::<String>;
    if let Ok(bytes) = BASE64_STANDARD.decode(text) {
        let descriptor = descriptor::decode(&bytes).map_err(unreadable)?;
        let named = FileDescriptorProto { name: Some(name.into()), ..descriptor };
        return Ok(File::from_file_descriptor_proto(named));
    }
    let respelled = editions::respell(text).map_err(unreadable)?;
    let file = File::from_source(name, respelled.as_deref().unwrap_or(text))?;
    let mut descriptor = file.file_descriptor_proto().clone();
    if respelled.is_some() {
        descriptor.syntax = Some(editions::SYNTAX.into());
    }
    // Message indexes count the messages that a schema spells out. So the entry types that `map<>`
    // only implies go after those.
    each_message(&mut descriptor, |_, message| {
        message.nested_type.sort_by_key(|it| it.options.as_ref().is_some_and(|it| it.map_entry()));
    });
    Ok(changed(file, descriptor))
}

/// Only a file as it was parsed has lines for errors to name, so it stays if it can.
fn changed(file: File, mut descriptor: FileDescriptorProto) -> File {
    if descriptor == *file.file_descriptor_proto() {
        return file;
    }
    descriptor.source_code_info = None;
    File::from_file_descriptor_proto(descriptor)
}
