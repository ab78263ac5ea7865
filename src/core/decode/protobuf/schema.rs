//! `.proto` text to descriptors, with no `protoc`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::built_in;
use super::source::{self, imports};
use crate::core::decode::encoding::read_text;

/// The message of a stream's unframed payloads.
#[derive(Clone, Debug)]
pub struct LocalSchema {
    pub message: MessageDescriptor,
    /// The text of its file and of what that imports, by name, apart from built-in files.
    pub texts: HashMap<String, String>,
}

impl LocalSchema {
    /// Imports are looked for among `files`, then beside them and in the folders above.
    pub(in crate::core::decode) fn parse(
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
            let own_name = || path.file_name().unwrap_or_default().display().to_string();
            let name = import.cloned().unwrap_or_else(own_name);
            if listed.iter().any(|(other, _)| *other == name) {
                return Err(format!(
                    "two files are called {name}; Protobuf needs only the newest version"
                ));
            }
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
pub(super) fn outermost(messages: &[MessageDescriptor]) -> Option<MessageDescriptor> {
    let is_inside = |inner: &MessageDescriptor| {
        let own = format!("{}.", inner.full_name());
        let is_other =
            |other: &MessageDescriptor| other != inner && !other.full_name().starts_with(&own);
        let mut others = inner.parent_pool().all_messages().filter(is_other);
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
    mut sources: HashMap<String, String>,
    names: impl Iterator<Item = &'a str>,
) -> Result<Vec<FileDescriptor>, String> {
    // The compiler takes paths apart, so it is given one file that imports the others by name.
    const ALL: &str = "all-schemas";
    let names: Vec<_> = names.collect();
    sources.insert(ALL.into(), names.iter().map(|name| format!("import {name:?};")).collect());
    let mut compiler = protox::Compiler::with_file_resolver(Sources(sources));
    if let Err(error) = compiler.open_file(ALL) {
        let file = error.file().unwrap_or(names[0]);
        // An offset is one in the text that was parsed, which for an edition is not the file's.
        let line = error.labels().and_then(|mut labels| {
            let place = error.source_code()?.read_span(labels.next()?.inner(), 0, 0).ok()?;
            Some(format!(", line {}", place.line() + 1))
        });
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
            let text = built_in::source(name).ok_or_else(|| protox::Error::file_not_found(name))?;
            return File::from_source(name, &text);
        };
        source::open(name, text)
    }
}
