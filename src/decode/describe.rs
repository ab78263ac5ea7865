//! What a record holds, for somebody who has no configuration yet.

use indexmap::IndexMap;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::avro::{Logical, Node, NodeId, Schema};
use super::protobuf::{self, WellKnown};
use super::{
    Encoding, Format, Json, MAX_DEPTH, MAX_EVENT_BYTES, Record, RegistrySchemas,
    SINGLE_OBJECT_MARK, SchemaId, Undecoded, WriterSchema, framing, json, last_header,
};
use crate::value::{Field, FieldType};

/// How many values are looked at. A small schema can have very many paths.
const MAX_VISITS: usize = 10_000;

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
    /// [`TimeUnit::likely`](crate::value::TimeUnit::likely).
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
    if let Ok(event) = &as_json {
        found.json(event);
        return Ok(found.into_description(Format::Json));
    }
    let header = last_header(record, framing::ID_HEADER);
    let Some((id, _)) = SchemaId::split(header.unwrap_or(payload)) else {
        return Err(bad(&match as_json {
            Err(cause) if payload.starts_with(b"{") => cause,
            _ if payload.starts_with(&SINGLE_OBJECT_MARK) => {
                "it is single-object Avro, which needs its .avsc file in `schemas`".into()
            }
            _ => "it is not JSON and names no schema; unframed Avro or Protobuf needs its file in `schemas`".into(),
        }));
    };
    let schema = registry.ok_or_else(|| id.needs_registry())?.get(id)?;
    match &schema {
        WriterSchema::Avro(schema) => found.avro(schema, schema.root, false, &mut Vec::new()),
        WriterSchema::Protobuf(file) => {
            let mut indexes = Vec::new();
            protobuf::unframe(payload, header, &mut indexes)?;
            found.protobuf(&protobuf::framed_message(file, id, &indexes)?, false, &mut Vec::new());
        }
        WriterSchema::Json => _ = as_json.map_err(Undecoded::Bad)?,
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

#[derive(Default)]
struct Leaves {
    by_path: IndexMap<Vec<String>, Leaf>,
    path: Vec<String>,
    visits: usize,
}

impl Leaves {
    fn into_description(self, format: Format) -> Description {
        Description { format, leaves: self.by_path.into_values().collect() }
    }

    fn inside(&mut self, name: &str, visit: impl FnOnce(&mut Self)) {
        self.visits += 1;
        if self.visits <= MAX_VISITS && self.path.len() < MAX_DEPTH {
            self.path.push(name.into());
            visit(self);
            self.path.pop();
        }
    }

    fn add(&mut self, field_type: Option<FieldType>, nullable: bool, needs_time_zone: bool) {
        if self.path.is_empty() {
            return;
        }
        let leaf = Leaf { path: self.path.clone(), field_type, nullable, needs_time_zone };
        // The branches of a union can give one path several types.
        let known = self.by_path.entry(self.path.clone()).or_insert(leaf);
        known.widen(field_type);
    }

    fn json(&mut self, value: &Json) {
        let reads_as = |field: Field| field.convert(value.raw(), &mut String::new()).is_ok();
        let time = Field::new("", FieldType::Timestamp(None));
        let local_time = Field { time_zone: Some(jiff::tz::TimeZone::UTC), ..time.clone() };
        let (field_type, is_local) = match value {
            Json::Object(members) => {
                return members
                    .iter()
                    .for_each(|(key, value)| self.inside(key, |found| found.json(value)));
            }
            Json::Array(_) => return,
            Json::Null => return self.add(None, true, false),
            Json::Bool(_) => (FieldType::Bool, false),
            Json::Number(digits) if digits.parse::<i64>().is_ok() => (FieldType::Int, false),
            Json::Number(digits) if digits.parse::<i128>().is_ok() => (decimal(38, 0), false),
            Json::Number(_) => (FieldType::Float, false),
            Json::Text(text) if text.contains(':') && reads_as(local_time) => {
                (time.field_type, !reads_as(time))
            }
            Json::Text(_) => (FieldType::Text, false),
        };
        self.add(Some(field_type), false, is_local);
    }

    fn avro(&mut self, schema: &Schema, id: NodeId, nullable: bool, within: &mut Vec<NodeId>) {
        let (plain, logical) = match &schema.nodes[id] {
            Node::Record { members, .. } if !within.contains(&id) => {
                within.push(id);
                for member in members {
                    self.inside(&member.name, |found| {
                        found.avro(schema, member.node, nullable, within)
                    });
                }
                within.pop();
                return;
            }
            Node::Union(branches) => {
                let is_gap = |branch: &NodeId| {
                    matches!(schema.nodes[*branch], Node::Null | Node::Record { .. })
                };
                let nullable = nullable || branches.len() > 1 && branches.iter().any(is_gap);
                return branches
                    .iter()
                    .for_each(|branch| self.avro(schema, *branch, nullable, within));
            }
            Node::Null | Node::Array(_) | Node::Map(_) | Node::Record { .. } => return,
            Node::Boolean => (Some(FieldType::Bool), Logical::Plain),
            Node::Float | Node::Double => (Some(FieldType::Float), Logical::Plain),
            Node::String | Node::Enum { .. } => (Some(FieldType::Text), Logical::Plain),
            Node::Int(logical) | Node::Long(logical) => (Some(FieldType::Int), *logical),
            // Plain bytes are seldom text.
            Node::Bytes(logical) | Node::Fixed { logical, .. } => (None, *logical),
        };
        let field_type = match logical {
            Logical::Plain | Logical::Duration => plain,
            Logical::Date | Logical::Uuid => Some(FieldType::Text),
            Logical::Time(_) | Logical::LocalTime(_) => Some(FieldType::Timestamp(None)),
            Logical::Decimal { precision, scale } => Some(decimal(precision, scale)),
            Logical::BigDecimal => Some(ANY_DECIMAL),
        };
        if field_type.is_some() {
            self.add(field_type, nullable, matches!(logical, Logical::LocalTime(_)));
        }
    }

    fn protobuf(
        &mut self,
        message: &MessageDescriptor,
        nullable: bool,
        within: &mut Vec<MessageDescriptor>,
    ) {
        within.push(message.clone());
        for field in message.fields().filter(|field| !field.is_list() && !field.is_map()) {
            let nullable = nullable || field.supports_presence();
            self.inside(field.name(), |found| match (protobuf_type(&field), field.kind()) {
                (Some(field_type), _) => found.add(Some(field_type), nullable, false),
                (None, Kind::Message(inner)) if !within.contains(&inner) => {
                    found.protobuf(&inner, nullable, within)
                }
                _ => {}
            });
        }
        within.pop();
    }
}

/// For a decimal whose schema gives no scale.
const ANY_DECIMAL: FieldType = FieldType::Decimal { precision: 38, scale: 9 };

fn decimal(precision: usize, scale: usize) -> FieldType {
    FieldType::Decimal { precision: precision.min(38) as u8, scale: scale.min(30) as u8 }
}

fn protobuf_type(field: &FieldDescriptor) -> Option<FieldType> {
    Some(match field.kind() {
        Kind::Bytes => return None,
        Kind::Bool => FieldType::Bool,
        Kind::Float | Kind::Double => FieldType::Float,
        Kind::String | Kind::Enum(_) => FieldType::Text,
        Kind::Message(message) => match WellKnown::of(&message)? {
            WellKnown::Timestamp => FieldType::Timestamp(None),
            _ if message.name() == "Decimal" => ANY_DECIMAL,
            _ => protobuf_type(&message.get_field(1)?)?,
        },
        _ => FieldType::Int,
    })
}
