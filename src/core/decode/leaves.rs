//! Collecting the values that fields can read, from an event or a schema.

use indexmap::IndexMap;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::avro::{Logical, Node, NodeId, Schema};
use super::protobuf::{self, WellKnown};
use super::rules::{Rules, SchemaField};
use super::{Description, Format, Json, Leaf, MAX_DEPTH};
use crate::core::value::{Field, FieldType};

/// How many values are looked at. A small schema can have very many paths.
const MAX_VISITS: usize = 10_000;

#[derive(Default)]
pub struct Leaves {
    by_path: IndexMap<Vec<String>, Leaf>,
    path: Vec<String>,
    visits: usize,
}

impl Leaves {
    pub fn into_description(self, format: Format) -> Description {
        Description { format, leaves: self.by_path.into_values().collect() }
    }

    /// No field can read a value that a rule changes.
    pub fn leave_out(&mut self, rules: &Rules, holders: impl Fn(&[String]) -> Vec<SchemaField>) {
        self.by_path.retain(|path, _| rules.on(|| holders(path)).is_none());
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

    pub fn json(&mut self, value: &Json) {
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

    pub fn avro(&mut self, schema: &Schema, id: NodeId, nullable: bool, within: &mut Vec<NodeId>) {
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

    pub fn protobuf(
        &mut self,
        message: &MessageDescriptor,
        nullable: bool,
        within: &mut Vec<MessageDescriptor>,
    ) {
        within.push(message.clone());
        for field in message.fields().filter(|field| !field.is_list() && !field.is_map()) {
            let nullable = nullable || protobuf::has_presence(&field);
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
