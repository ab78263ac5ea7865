//! Collecting the values that fields can read, from an event or a schema.

use indexmap::IndexMap;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::avro::{Logical, Node, NodeId, Schema};
use super::json::{Compound, compound_of, decimal_scale, is_connect_envelope, member_schema};
use super::protobuf::{self, WellKnown};
use super::rules::{Rules, SchemaField};
use super::{ANY_DECIMAL, Description, Format, Json, Leaf};
use crate::core::value::{FieldType, Path, Root, Step, TimeUnit};

/// How many values are looked at. A small schema can have very many paths.
const MAX_VISITS: usize = 10_000;
/// Well within what a path may have.
const MAX_STEPS: usize = 32;
/// So many of an array's elements stand for the rest.
const ELEMENTS_SEEN: usize = 8;

pub struct Leaves {
    by_path: IndexMap<Path, Leaf>,
    path: Path,
    visits: usize,
}

impl Leaves {
    pub fn at(path: Path) -> Self {
        Self { by_path: IndexMap::new(), path, visits: 0 }
    }

    pub fn into_description(self, format: Format) -> Description {
        Description { format, leaves: self.by_path.into_values().collect() }
    }

    /// No field can read a value that a rule changes.
    pub fn leave_out(&mut self, rules: &Rules, holders: impl Fn(&[String]) -> Vec<SchemaField>) {
        let keys = |path: &Path| Vec::from_iter(path.keys().map(String::from));
        self.by_path.retain(|path, _| rules.on(|| holders(&keys(path))).is_none());
    }

    fn inside(&mut self, name: &str, visit: impl FnOnce(&mut Self)) {
        self.within(self.path.clone().with_key(name), visit);
    }

    fn in_elements(&mut self, visit: impl FnOnce(&mut Self)) {
        self.within(self.path.clone().with(Step::Each), visit);
    }

    fn within(&mut self, path: Path, visit: impl FnOnce(&mut Self)) {
        self.visits += 1;
        if self.visits <= MAX_VISITS && path.steps.len() <= MAX_STEPS {
            let outer = std::mem::replace(&mut self.path, path);
            visit(self);
            self.path = outer;
        }
    }

    fn add(&mut self, field_type: Option<FieldType>, nullable: bool, needs_time_zone: bool) {
        if self.path.steps.is_empty() && self.path.root == Root::Payload {
            return;
        }
        let leaf = Leaf { needs_time_zone, ..Leaf::new(self.path.clone(), field_type) };
        // The branches of a union can give one path several types.
        let known = self.by_path.entry(self.path.clone()).or_insert(leaf);
        known.widen(field_type);
        known.nullable |= nullable;
    }

    pub fn json_event(&mut self, event: &Json) {
        match event.at(["payload"]).filter(|_| is_connect_envelope(event)) {
            Some(payload) => {
                self.inside("payload", |found| found.json(payload, event.at(["schema"])))
            }
            None => self.json(event, None),
        }
    }

    /// `schema` is Kafka Connect's for this value.
    pub fn json(&mut self, value: &Json, schema: Option<&Json>) {
        let field_type = match (value, compound_of(value)) {
            (_, Some(Compound::Decimal { .. })) => ANY_DECIMAL,
            (_, Some(Compound::Time(_))) => FieldType::Timestamp(None),
            (_, Some(Compound::Wrapped(_))) => FieldType::Text,
            (_, Some(Compound::LocalTime(micros)))
                if TimeUnit::likely(micros) == Some(TimeUnit::Micros) =>
            {
                return self.add(Some(FieldType::Timestamp(None)), false, true);
            }
            (Json::Object(members), _) => {
                for (key, value) in members {
                    let schema = schema.and_then(|schema| member_schema(schema, key));
                    self.inside(key, |found| found.json(value, schema));
                }
                return;
            }
            (Json::Array(items), _) => {
                let schema = schema.and_then(|schema| schema.at(["items"]));
                let items = items.iter().take(ELEMENTS_SEEN);
                return items.for_each(|item| self.in_elements(|found| found.json(item, schema)));
            }
            (Json::Null, _) => return self.add(None, true, false),
            (Json::Bool(_), _) => FieldType::Bool,
            _ if let Some(scale) = schema.and_then(decimal_scale) => {
                self.add(Some(decimal(38, scale.max(0) as usize)), false, false);
                let leaf = self.by_path.get_mut(&self.path);
                return leaf.into_iter().for_each(|it| it.is_base64 = value.as_text().is_some());
            }
            (Json::Number(digits), _) if digits.parse::<i64>().is_ok() => FieldType::Int,
            (Json::Number(digits), _) if digits.parse::<i128>().is_ok() => decimal(38, 0),
            (Json::Number(_), _) => FieldType::Float,
            (Json::Text(_), _) => FieldType::Text,
        };
        self.add(Some(field_type), false, false);
    }

    pub fn avro(&mut self, schema: &Schema, id: NodeId, nullable: bool, within: &mut Vec<NodeId>) {
        let (plain, logical) = match &schema.nodes[id] {
            _ if schema.is_variable_decimal(id) => (Some(ANY_DECIMAL), Logical::Plain),
            Node::Array(items) => {
                return self.in_elements(|found| found.avro(schema, *items, false, within));
            }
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
            Node::Null | Node::Map(_) | Node::Record { .. } => return,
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
        for field in message.fields().filter(|field| !field.is_map()) {
            let nullable = !field.is_list() && (nullable || protobuf::has_presence(&field));
            let mut visit = |found: &mut Self| match (protobuf_type(&field), field.kind()) {
                (Some(field_type), _) => found.add(Some(field_type), nullable, false),
                (None, Kind::Message(inner)) if !within.contains(&inner) => {
                    found.protobuf(&inner, nullable, within)
                }
                _ => {}
            };
            self.inside(field.name(), |found| {
                if field.is_list() { found.in_elements(visit) } else { visit(found) }
            });
        }
        within.pop();
    }
}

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
            WellKnown::Decimal => ANY_DECIMAL,
            _ if message.name() == "Decimal" => ANY_DECIMAL,
            _ => protobuf_type(&message.get_field(1)?)?,
        },
        _ => FieldType::Int,
    })
}
