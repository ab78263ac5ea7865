//! Writer schemas from a stream's own files.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use apache_avro::rabin::Rabin;
use serde_json::{Value as Json, json};

use super::{Logical, Node, NodeId, Schema};
use crate::core::value::TimeUnit;

#[derive(Debug)]
pub struct LocalSchema {
    pub schema: Arc<Schema>,
    /// The schema with all that it refers to written in, as a registry takes it.
    pub text: String,
    /// What single-object payloads call it. The first is the specification's.
    pub fingerprints: Vec<[u8; 8]>,
    /// It only defines a type that another file uses.
    pub is_part: bool,
    needs_others: bool,
}

impl LocalSchema {
    /// The files may be versions of one type, different types, or parts of each other in any order.
    pub(in crate::core::decode) fn parse_all(
        files: &[(&Path, String)],
    ) -> Result<Vec<Self>, String> {
        let mut parsed: Vec<Option<Self>> = files.iter().map(|_| None).collect();
        let mut known: Vec<&str> = Vec::new();
        while known.len() < files.len() {
            let (before, mut failure) = (known.len(), String::new());
            for ((path, text), slot) in
                files.iter().zip(&mut parsed).filter(|(_, slot)| slot.is_none())
            {
                match Self::parse(text, &known) {
                    Ok(schema) => {
                        *slot = Some(schema);
                        known.push(text);
                    }
                    Err(cause) => {
                        failure = format!("{} is not an Avro schema: {cause}", path.display())
                    }
                }
            }
            if known.len() == before {
                return Err(failure);
            }
        }
        let mut parsed: Vec<Self> = parsed.into_iter().flatten().collect();
        let inner: HashSet<String> =
            parsed.iter().filter(|local| local.needs_others).flat_map(Self::inner_names).collect();
        for local in &mut parsed {
            let name = local.schema.nodes[local.schema.root].name();
            local.is_part = name.is_some_and(|name| inner.contains(name));
        }
        for (index, later) in parsed.iter().enumerate() {
            let clashes = |other: &Self| {
                other.fingerprints[0] == later.fingerprints[0] && other.meaning() != later.meaning()
            };
            if let Some(earlier) = parsed[..index].iter().position(clashes) {
                return Err(format!(
                    "{} and {} differ only in logical types, so a payload can't say which one \
                     wrote it; list one of them, or use a registry",
                    files[earlier].0.display(),
                    files[index].0.display()
                ));
            }
        }
        Ok(parsed)
    }

    fn parse(text: &str, known: &[&str]) -> Result<Self, String> {
        let alone = Schema::parse(text, &[]);
        let needs_others = alone.is_err();
        let (schema, text) = match alone {
            Ok(schema) => (schema, text.to_owned()),
            Err(_) => {
                let schema = Schema::parse(text, known)?;
                let text = spell(&schema, schema.root, Detail::Defaults, &mut HashSet::new());
                (schema, text.to_string())
            }
        };
        // The library leaves traces of logical types in its canonical form, unlike the
        // specification and Java. Producers that are built on it send its fingerprint.
        let canonical = spell(&schema, schema.root, Detail::Canonical, &mut HashSet::new());
        let fingerprints = [canonical.to_string(), text.clone()].into_iter().filter_map(|text| {
            apache_avro::Schema::parse_str(&text).ok()?.fingerprint::<Rabin>().bytes.try_into().ok()
        });
        let fingerprints: Vec<_> = fingerprints.collect();
        if fingerprints.is_empty() {
            return Err("it has no canonical form".into());
        }
        Ok(Self { schema: Arc::new(schema), text, fingerprints, is_part: false, needs_others })
    }

    fn meaning(&self) -> Json {
        spell(&self.schema, self.schema.root, Detail::Logical, &mut HashSet::new())
    }

    fn inner_names(&self) -> Vec<String> {
        let mut used = HashSet::new();
        spell(&self.schema, self.schema.root, Detail::Canonical, &mut used);
        used.remove(&self.schema.root);
        used.into_iter().filter_map(|id| self.schema.nodes[id].name().map(String::from)).collect()
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    Canonical,
    Logical,
    Defaults,
}

/// A type as schema JSON. A named type is defined where it is first used.
fn spell(schema: &Schema, id: NodeId, detail: Detail, defined: &mut HashSet<NodeId>) -> Json {
    let node = &schema.nodes[id];
    if let Some(name) = node.name().filter(|_| !defined.insert(id)) {
        return name.into();
    }
    let mut inner = |id: NodeId| spell(schema, id, detail, defined);
    let annotate = |plain: Json, logical| match detail {
        Detail::Canonical => plain,
        _ => with_logical_type(plain, logical),
    };
    match node {
        Node::Null => "null".into(),
        Node::Boolean => "boolean".into(),
        Node::Float => "float".into(),
        Node::Double => "double".into(),
        Node::String => "string".into(),
        Node::Int(logical) => annotate("int".into(), *logical),
        Node::Long(logical) => annotate("long".into(), *logical),
        Node::Bytes(logical) => annotate("bytes".into(), *logical),
        Node::Fixed { name, size, logical } => {
            annotate(json!({ "name": name, "type": "fixed", "size": size }), *logical)
        }
        Node::Enum { name, symbols } => json!({ "name": name, "type": "enum", "symbols": symbols }),
        Node::Array(items) => json!({ "type": "array", "items": inner(*items) }),
        Node::Map(values) => json!({ "type": "map", "values": inner(*values) }),
        Node::Union(branches) => branches.iter().map(|branch| inner(*branch)).collect(),
        Node::Record { name, members, .. } => {
            let fields = members.iter().map(|member| {
                let mut field = json!({ "name": member.name, "type": inner(member.node) });
                if let Some(default) =
                    member.default.as_ref().filter(|_| detail == Detail::Defaults)
                {
                    field["default"] = default.clone();
                }
                field
            });
            json!({ "name": name, "type": "record", "fields": fields.collect::<Json>() })
        }
    }
}

fn with_logical_type(plain: Json, logical: Logical) -> Json {
    let unit_name = |unit| match unit {
        TimeUnit::Nanos => "nanos",
        TimeUnit::Micros => "micros",
        _ => "millis",
    };
    let mut spelled = if plain.is_object() { plain.clone() } else { json!({ "type": plain }) };
    spelled["logicalType"] = match logical {
        Logical::Plain => return plain,
        Logical::Date => "date".into(),
        Logical::Time(unit) => format!("timestamp-{}", unit_name(unit)).into(),
        Logical::LocalTime(unit) => format!("local-timestamp-{}", unit_name(unit)).into(),
        Logical::BigDecimal => "big-decimal".into(),
        Logical::Uuid => "uuid".into(),
        Logical::Duration => "duration".into(),
        Logical::Decimal { precision, scale } => {
            (spelled["precision"], spelled["scale"]) = (precision.into(), scale.into());
            "decimal".into()
        }
    };
    spelled
}
