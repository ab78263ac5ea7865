//! `.proto` text to descriptors, with no `protoc`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use miette::Diagnostic;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::decode::encoding::read_text;

/// Files that Confluent's registry knows without a reference, as their wire layout.
const BUILT_IN: [(&str, &str); 7] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type;
         message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    ("google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"),
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/money.proto",
        "package google.type;
         message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type;
         message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// The message of a stream's unframed payloads.
#[derive(Clone, Debug)]
pub struct LocalSchema {
    pub message: MessageDescriptor,
    /// The text of its file and of what that imports, by name, apart from built-in files.
    pub texts: HashMap<String, String>,
}

impl LocalSchema {
    /// Imports are looked for among `files`, then beside them and in the folders above.
    pub(in crate::decode) fn parse(
        files: &[(&Path, String)],
        message: Option<&str>,
    ) -> Result<Self, String> {
        let mut texts = HashMap::new();
        let mut pending: Vec<(String, String)> = Vec::new();
        let imported: Vec<String> = files.iter().flat_map(|(_, text)| imports(text)).collect();
        let mut listed = Vec::new();
        for (path, text) in files {
            // A file must go by the name under which others import it, or it is defined twice.
            let import = imported.iter().find(|name| path.ends_with(name));
            let name = import.cloned().unwrap_or_else(|| path.display().to_string());
            listed.push((name.clone(), import.is_some()));
            pending.push((name, text.clone()));
        }
        while let Some((name, text)) = pending.pop() {
            let missing = |import: &String| {
                !texts.contains_key(import) && pending.iter().all(|(name, _)| name != import)
            };
            let found: Vec<_> = imports(&text).into_iter().filter(missing).collect();
            texts.insert(name, text);
            for import in found {
                if let Some(path) = find_import(files, &import) {
                    pending.push((import, read_text(&path)?));
                }
            }
        }
        let compiled = compile(texts.clone(), listed.iter().map(|(name, _)| name.as_str()))?;
        let mut candidates = Vec::new();
        for (file, (_, is_imported)) in compiled.iter().zip(&listed) {
            candidates.extend(file.messages().filter(|_| !is_imported));
        }
        let message = match message {
            Some(name) => message_named(&compiled[0], name)
                .ok_or(format!("there is no single message {name:?}")),
            None => outermost(&candidates).ok_or("set `message` to the type of the events".into()),
        };
        let names: Vec<_> = candidates.iter().map(MessageDescriptor::full_name).collect();
        let message =
            message.map_err(|cause| format!("{cause}; the files define: {}", names.join(", ")))?;
        Ok(Self { message, texts })
    }
}

fn imports(text: &str) -> Vec<String> {
    // A file that doesn't parse is reported when it is compiled.
    let file = File::from_source("", text);
    file.map(|file| file.file_descriptor_proto().dependency.clone()).unwrap_or_default()
}

fn find_import(files: &[(&Path, String)], import: &str) -> Option<PathBuf> {
    let folders = files.iter().flat_map(|(path, _)| path.ancestors().skip(1));
    folders.map(|folder| folder.join(import)).find(|path| path.is_file())
}

/// The message with this full name, or the only one with this short name.
pub fn message_named(file: &FileDescriptor, name: &str) -> Option<MessageDescriptor> {
    let pool = file.parent_pool();
    let by_short_name = || only(pool.all_messages().filter(|message| message.name() == name));
    pool.get_message_by_name(name).or_else(by_short_name)
}

/// The one message that is no field of another.
fn outermost(messages: &[MessageDescriptor]) -> Option<MessageDescriptor> {
    let is_inside = |inner: &MessageDescriptor| {
        let mut others = inner.parent_pool().all_messages().filter(|other| other != inner);
        others.any(|other| other.fields().any(|field| field.kind().as_message() == Some(inner)))
    };
    only(messages.iter().filter(|message| !is_inside(message)).cloned())
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// A registry's schema, with its references by the names under which they are imported.
pub fn parse_registered(
    text: &str,
    references: &[(String, String)],
) -> Result<FileDescriptor, String> {
    const NAME: &str = "(registered schema)";
    let texts = references.iter().cloned().chain([(NAME.into(), text.into())]).collect();
    Ok(compile(texts, [NAME].into_iter())?.remove(0))
}

fn compile<'a>(
    texts: HashMap<String, String>,
    names: impl Iterator<Item = &'a str>,
) -> Result<Vec<FileDescriptor>, String> {
    // The compiler takes paths apart, so it is given one file that imports the others by name.
    const ALL: &str = "all-schemas";
    let names: Vec<_> = names.collect();
    let mut sources = texts.clone();
    sources.insert(ALL.into(), names.iter().map(|name| format!("import {name:?};")).collect());
    let mut compiler = protox::Compiler::with_file_resolver(Sources(sources));
    if let Err(error) = compiler.open_file(ALL) {
        let file = error.file().unwrap_or(names[0]);
        let offset =
            error.labels().and_then(|mut labels| labels.next()).map(|label| label.offset());
        let before = offset.and_then(|offset| texts.get(file)?.get(..offset));
        let line = before.map(|text| format!(", line {}", text.matches('\n').count() + 1));
        return Err(format!("{file}{}: {error}", line.unwrap_or_default()));
    }
    let pool = compiler.descriptor_pool();
    Ok(names.iter().filter_map(|name| pool.get_file_by_name(name)).collect())
}

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Ok(well_known) = GoogleFileResolver::new().open_file(name) {
            return Ok(well_known);
        }
        let Some(text) = self.0.get(name) else {
            let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
            let (_, text) = built_in.ok_or_else(|| protox::Error::file_not_found(name))?;
            return File::from_source(name, &format!("syntax = 'proto3'; {text}"));
        };
        // Confluent's Python and .NET clients register a descriptor in base64 instead of text.
        let Ok(descriptor) = BASE64_STANDARD.decode(text) else {
            return File::from_source(name, text);
        };
        let file =
            File::decode_file_descriptor_proto(&descriptor[..]).map_err(protox::Error::new)?;
        let mut descriptor = file.file_descriptor_proto().clone();
        descriptor.name = Some(name.into());
        Ok(File::from_file_descriptor_proto(descriptor))
    }
}

/// Messages as the registry's framing counts them: a map's generated entry type has no place in
/// the file's text.
fn declared(
    messages: impl Iterator<Item = MessageDescriptor>,
) -> impl Iterator<Item = MessageDescriptor> {
    messages.filter(|message| !message.is_map_entry())
}

/// The message that a frame's indexes lead to.
pub fn message_at(file: &FileDescriptor, indexes: &[usize]) -> Option<MessageDescriptor> {
    let (first, nested) = indexes.split_first()?;
    let outer = file.messages().nth(*first)?;
    nested.iter().try_fold(outer, |outer, index| declared(outer.child_messages()).nth(*index))
}

/// The inverse of [`message_at`].
pub fn message_indexes(message: &MessageDescriptor) -> Vec<usize> {
    let (mut indexes, position) = match message.parent_message() {
        Some(outer) => (
            message_indexes(&outer),
            declared(outer.child_messages()).position(|other| other == *message),
        ),
        None => (Vec::new(), message.parent_file().messages().position(|other| other == *message)),
    };
    indexes.extend(position);
    indexes
}
