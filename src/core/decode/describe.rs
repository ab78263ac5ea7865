//! What a record holds, for somebody who has no configuration yet.

use super::leaves::Leaves;
use super::{
    Encoding, Format, Json, MAX_EVENT_BYTES, Record, RegistrySchemas, SINGLE_OBJECT_MARK, SchemaId,
    Types, Undecoded, WriterSchema, framing, json, last_header, protobuf,
};
use crate::core::value::FieldType;

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub format: Format,
    /// In the writer's order. Arrays, maps and a type's repeats within itself are left out.
    pub leaves: Vec<Leaf>,
}

/// A value that a field can read.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    pub path: Vec<String>,
    /// `None` for a JSON null, which doesn't tell. A plain number is never called a time; see
    /// [`TimeUnit::likely`](crate::core::value::TimeUnit::likely).
    pub field_type: Option<FieldType>,
    /// The schema lets it be null or absent. In JSON: it is null in this record.
    pub nullable: bool,
    /// A time with no offset, whose field has to set `time_zone`.
    pub needs_time_zone: bool,
}

impl Leaf {
    /// Takes a type that reads values of `other` too.
    pub fn widen(&mut self, other: Option<FieldType>) {
        self.field_type = match (self.field_type, other) {
            (known, None) | (None, known) => known,
            (first, second) if first == second => first,
            (Some(FieldType::Int | FieldType::Float), Some(FieldType::Int | FieldType::Float)) => {
                Some(FieldType::Float)
            }
            _ => Some(FieldType::Text),
        };
    }
}

/// Tells a record's format and lists its leaves, from its schema if it has one.
pub fn describe(
    record: &impl Record,
    registry: Option<&RegistrySchemas>,
) -> Result<Description, Undecoded> {
    let bad = |cause: &str| Undecoded::Bad(cause.into());
    let payload = record.payload().filter(|payload| payload.len() <= MAX_EVENT_BYTES);
    let payload = payload.ok_or_else(|| bad("it is a tombstone, or larger than 16 MiB"))?;
    let mut found = Leaves::default();
    let as_json = Json::parse_event(json::unframed(payload));
    let header = last_header(record, framing::ID_HEADER);
    let framed = SchemaId::split(header.unwrap_or(payload));
    if let Ok(event) = &as_json {
        found.json(event);
        if let (Some((id, _)), Some(registry)) = (framed, registry) {
            match registry.get(id) {
                Ok(WriterSchema { types: Types::Json(json), rules }) => {
                    found.leave_out(&rules, |path| json.holders(path))
                }
                Err(refusal) if !registry.is_unknown(id, &refusal) => return Err(refusal),
                _ => {}
            }
        }
        return Ok(found.into_description(Format::Json));
    }
    let Some((id, _)) = framed else {
        return Err(bad(&match as_json {
            Err(cause) if payload.starts_with(b"{") => cause,
            _ if payload.starts_with(&SINGLE_OBJECT_MARK) => {
                "it is single-object Avro, which needs its .avsc file in `schemas`".into()
            }
            _ => "it is not JSON and names no schema; unframed Avro or Protobuf needs its file in `schemas`".into(),
        }));
    };
    let schema = registry.ok_or_else(|| id.needs_registry())?.get(id)?;
    match &schema.types {
        Types::Avro(avro) => {
            found.avro(avro, avro.root, false, &mut Vec::new());
            found.leave_out(&schema.rules, |path| avro.holders(path));
        }
        Types::Protobuf(file) => {
            let mut indexes = Vec::new();
            protobuf::unframe(payload, || header, &mut indexes)?;
            let message = protobuf::framed_message(file, id, &indexes)?;
            found.protobuf(&message, false, &mut Vec::new());
            found.leave_out(&schema.rules, |path| protobuf::holders(&message, path));
        }
        Types::Json(_) => _ = as_json.map_err(Undecoded::Bad)?,
    }
    Ok(found.into_description(schema.format()))
}

/// The leaves of an encoding's local schemas: a list for each type of event.
pub fn describe_schemas(encoding: &Encoding) -> Vec<Description> {
    let avro = encoding.avro.iter().filter(|local| !local.is_part).map(|local| {
        let mut found = Leaves::default();
        found.avro(&local.schema, local.schema.root, false, &mut Vec::new());
        found
    });
    let protobuf = encoding.protobuf.iter().map(|local| {
        let mut found = Leaves::default();
        found.protobuf(&local.message, false, &mut Vec::new());
        found
    });
    avro.chain(protobuf).map(|found| found.into_description(encoding.format)).collect()
}
