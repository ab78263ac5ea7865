//! A writer's schema as a graph in which every name has been resolved.

use std::collections::HashMap;

use apache_avro::Schema as Parsed;
use apache_avro::schema::{FixedSchema, InnerDecimalSchema, RecordSchema, UuidSchema};
use serde_json::{Value as Json, json};

use crate::core::decode::rules::{TAGS_PROPERTY, tags_in};
use crate::core::value::TimeUnit;

pub type NodeId = usize;

#[derive(Debug)]
pub struct Schema {
    pub nodes: Vec<Node>,
    pub root: NodeId,
}

#[derive(Debug)]
pub enum Node {
    Null,
    Boolean,
    Int(Logical),
    Long(Logical),
    Float,
    Double,
    String,
    Bytes(Logical),
    Fixed {
        name: String,
        size: usize,
        logical: Logical,
    },
    Enum {
        name: String,
        symbols: Vec<String>,
    },
    Array(NodeId),
    Map(NodeId),
    Union(Vec<NodeId>),
    /// `empty`: its values take no bytes.
    Record {
        name: String,
        members: Vec<Member>,
        empty: bool,
    },
}

/// What a number or a run of bytes stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logical {
    Plain,
    Date,
    Time(TimeUnit),
    LocalTime(TimeUnit),
    Decimal { precision: usize, scale: usize },
    BigDecimal,
    Uuid,
    Duration,
}

/// A field of a record.
#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub aliases: Vec<String>,
    pub node: NodeId,
    pub default: Option<Json>,
    pub tags: Vec<String>,
}

impl Member {
    /// A writer that renamed a field lists the old name as an alias.
    pub fn position(members: &[Self], name: &String) -> Option<usize> {
        let by_alias = || members.iter().position(|member| member.aliases.contains(name));
        members.iter().position(|member| member.name == *name).or_else(by_alias)
    }
}

/// Registries hold schemas whose defaults don't match their types. Reading needs no defaults, so
/// they pass the parser under this name, unchecked.
const UNCHECKED_DEFAULT: &str = "tallyfold.default";

impl Schema {
    /// `references` define the names that `text` uses, each after those that it needs itself.
    pub fn parse(text: &str, references: &[&str]) -> Result<Self, String> {
        super::allow_any_names();
        // As fields of one record, the texts are parsed in order and see each other's inner types.
        let mut fields = Vec::new();
        for (index, text) in references.iter().chain([&text]).enumerate() {
            let mut schema: Json =
                serde_json::from_str(text).map_err(|error| format!("not JSON: {error}"))?;
            hide_defaults(&mut schema);
            fields.push(json!({ "name": format!("_{index}"), "type": schema }));
        }
        let all = json!({ "type": "record", "name": "_tallyfold", "fields": fields });
        let Parsed::Record(all) = Parsed::parse(all).map_err(|error| error.to_string())? else {
            unreachable!("a record parses as a record")
        };
        let mut graph =
            Graph { schema: Self { nodes: Vec::new(), root: 0 }, names: HashMap::new() };
        for field in &all.fields {
            graph.schema.root = graph.add(&field.schema)?;
        }
        Ok(graph.schema)
    }

    /// Whether values of this type take no bytes.
    pub fn is_empty(&self, node: NodeId) -> bool {
        matches!(
            self.nodes[node],
            Node::Null | Node::Fixed { size: 0, .. } | Node::Record { empty: true, .. }
        )
    }

    /// Debezium writes a number without a fixed scale as a record of `scale` and `value`.
    pub fn is_variable_decimal(&self, id: NodeId) -> bool {
        let Node::Record { members, .. } = &self.nodes[id] else { return false };
        let [scale, value] = &members[..] else { return false };
        (&*scale.name, &*value.name) == ("scale", "value")
            && matches!(self.nodes[scale.node], Node::Int(Logical::Plain))
            && matches!(self.nodes[value.node], Node::Bytes(Logical::Plain))
    }
}

impl Node {
    /// The full name of a named type.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Fixed { name, .. } | Self::Enum { name, .. } | Self::Record { name, .. } => {
                Some(name)
            }
            _ => None,
        }
    }
}

fn hide_defaults(schema: &mut Json) {
    match schema {
        Json::Array(items) => items.iter_mut().for_each(hide_defaults),
        Json::Object(object) => {
            if let Some(default) = object.remove("default") {
                object.insert(UNCHECKED_DEFAULT.into(), default);
            }
            for (key, inner) in object {
                if ["type", "fields", "items", "values"].contains(&key.as_str()) {
                    hide_defaults(inner);
                }
            }
        }
        _ => {}
    }
}

struct Graph {
    schema: Schema,
    names: HashMap<String, NodeId>,
}

impl Graph {
    fn add(&mut self, parsed: &Parsed) -> Result<NodeId, String> {
        let fixed = |fixed: &FixedSchema, logical| Node::Fixed {
            name: fixed.name.fullname(None),
            size: fixed.size,
            logical,
        };
        let node = match parsed {
            Parsed::Null => Node::Null,
            Parsed::Boolean => Node::Boolean,
            Parsed::Int | Parsed::TimeMillis => Node::Int(Logical::Plain),
            Parsed::Date => Node::Int(Logical::Date),
            Parsed::Long | Parsed::TimeMicros => Node::Long(Logical::Plain),
            Parsed::TimestampMillis => Node::Long(Logical::Time(TimeUnit::Millis)),
            Parsed::TimestampMicros => Node::Long(Logical::Time(TimeUnit::Micros)),
            Parsed::TimestampNanos => Node::Long(Logical::Time(TimeUnit::Nanos)),
            Parsed::LocalTimestampMillis => Node::Long(Logical::LocalTime(TimeUnit::Millis)),
            Parsed::LocalTimestampMicros => Node::Long(Logical::LocalTime(TimeUnit::Micros)),
            Parsed::LocalTimestampNanos => Node::Long(Logical::LocalTime(TimeUnit::Nanos)),
            Parsed::Float => Node::Float,
            Parsed::Double => Node::Double,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Node::String,
            Parsed::Bytes => Node::Bytes(Logical::Plain),
            Parsed::BigDecimal => Node::Bytes(Logical::BigDecimal),
            Parsed::Uuid(UuidSchema::Bytes) => Node::Bytes(Logical::Uuid),
            Parsed::Uuid(UuidSchema::Fixed(inner)) => fixed(inner, Logical::Uuid),
            Parsed::Fixed(inner) => fixed(inner, Logical::Plain),
            Parsed::Duration(inner) => fixed(inner, Logical::Duration),
            Parsed::Decimal(decimal) => {
                let logical =
                    Logical::Decimal { precision: decimal.precision.get(), scale: decimal.scale };
                match &decimal.inner {
                    InnerDecimalSchema::Bytes => Node::Bytes(logical),
                    InnerDecimalSchema::Fixed(inner) => fixed(inner, logical),
                }
            }
            Parsed::Enum(inner) => {
                Node::Enum { name: inner.name.fullname(None), symbols: inner.symbols.clone() }
            }
            Parsed::Array(array) => Node::Array(self.add(&array.items)?),
            Parsed::Map(map) => Node::Map(self.add(&map.types)?),
            Parsed::Union(union) => {
                let branches = union.variants().iter().map(|branch| self.add(branch));
                Node::Union(branches.collect::<Result<_, _>>()?)
            }
            Parsed::Record(record) => return self.add_record(record),
            Parsed::Ref { name } => {
                let name = name.fullname(None);
                return self.names.get(&name).copied().ok_or(format!("{name} is not defined"));
            }
        };
        Ok(self.push(node))
    }

    fn add_record(&mut self, record: &RecordSchema) -> Result<NodeId, String> {
        // Its name comes first, since its fields may refer to it.
        let name = record.name.fullname(None);
        let id = self.push(Node::Record { name: name.clone(), members: Vec::new(), empty: false });
        let mut members = Vec::new();
        for field in &record.fields {
            members.push(Member {
                name: field.name.clone(),
                aliases: field.aliases.clone(),
                node: self.add(&field.schema)?,
                default: field.custom_attributes.get(UNCHECKED_DEFAULT).cloned(),
                tags: tags_in(field.custom_attributes.get(TAGS_PROPERTY)),
            });
        }
        let empty = members.iter().all(|member| self.schema.is_empty(member.node));
        self.schema.nodes[id] = Node::Record { name, members, empty };
        Ok(id)
    }

    fn push(&mut self, node: Node) -> NodeId {
        let id = self.schema.nodes.len();
        self.names.extend(node.name().map(|name| (name.to_owned(), id)));
        self.schema.nodes.push(node);
        id
    }
}
