//! How a stream's values and keys are read, and what is an event in them.

use super::error::Fault;
use super::fields;
use super::reader::{Item, Table};
use crate::core::decode::{Encoding, Format, KeyEncoding};
use crate::core::problem::Problem;
use crate::core::value::{Path, Root, Step};

const FORMATS: [(&str, Format); 3] =
    [("avro", Format::Avro), ("json", Format::Json), ("protobuf", Format::Protobuf)];

pub fn read(table: &Table<'_>, has_registry: bool) -> Result<Encoding, Fault> {
    let item = table.required("format", "\"json\"")?;
    let values = load(table, &item, "", has_registry)?;
    Ok(Encoding {
        key: key(table, has_registry)?,
        unnest: table.optional("unnest", unnest)?,
        ..values
    })
}

/// The keys of the stream's `schemas` and `message` begin with `prefix`.
fn load(
    table: &Table<'_>,
    item: &Item<'_>,
    prefix: &str,
    has_registry: bool,
) -> Result<Encoding, Fault> {
    let [schemas, message] = ["schemas", "message"].map(|key| format!("{prefix}{key}"));
    let format = item.choice("format", &FORMATS)?;
    let files = table.optional(&schemas, Item::list)?.unwrap_or_default();
    let files = files.iter().map(Item::file).collect::<Result<Vec<_>, _>>()?;
    if format != Format::Json && files.is_empty() && !has_registry {
        let problem = Problem::new("events in this format can't be read without their schema");
        let help =
            format!("list the schema files in `{schemas}`, or add a [registry] with its `url`");
        return Err(item.fault(problem.help(help)));
    }
    let name = table.optional(&message, Item::nonempty_text)?;
    Encoding::load(format, &files, name.as_deref()).map_err(|cause| {
        let cause = cause.replace("`schemas`", &format!("`{schemas}`"));
        let blamed = table.get(&schemas).or_else(|| table.get(&message));
        blamed.unwrap_or(item.clone()).fault(cause.replace("`message`", &format!("`{message}`")))
    })
}

fn key(table: &Table<'_>, has_registry: bool) -> Result<KeyEncoding, Fault> {
    let formats = ["text", "int", "json", "avro", "protobuf"].map(|name| (name, name));
    let item = table.get("key_format");
    let plain = match item.as_ref().map(|item| item.choice("format", &formats)).transpose()? {
        Some("int") => KeyEncoding::Int,
        Some("json" | "avro" | "protobuf") if let Some(item) = item => {
            return Ok(KeyEncoding::Structured(Box::new(load(
                table,
                &item,
                "key_",
                has_registry,
            )?)));
        }
        _ => KeyEncoding::Text,
    };
    match table.get("key_schemas").or_else(|| table.get("key_message")) {
        Some(stray) => Err(stray.key_fault(
            Problem::new(format!("`{}` is for keys that have a schema", stray.key()))
                .help("set `key_format` to avro or protobuf"),
        )),
        None => Ok(plain),
    }
}

fn unnest(item: &Item<'_>) -> Result<Path, Fault> {
    match fields::path(item)? {
        path if path.root != Root::Payload => {
            Err(item.must_be("the path of an array in the payload"))
        }
        path if path.steps.last() == Some(&Step::Each) => Ok(path),
        path => Ok(path.with(Step::Each)),
    }
}
