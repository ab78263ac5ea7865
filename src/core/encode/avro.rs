//! Plain JSON to an Avro datum. A union takes the value as it is, with no wrapper.

use super::avro_scalar::{exact_decimal, scalar, write_raw};
use crate::core::decode::avro::{Logical, Member, Node, NodeId, Schema, write_bytes, write_long};
use crate::core::decode::{Json, MAX_DEPTH, Members};

/// `size` is the length of the event's text, which bounds the work.
pub fn write(schema: &Schema, event: &Json, size: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let mut writer = Writer { schema, out, steps_left: 100_000 + 100 * size };
    writer.value(schema.root, event, 0).map_err(|Misfit { mut path, cause }| {
        path.reverse();
        if path.is_empty() { cause } else { format!("{}: {cause}", path.join(".").escape_debug()) }
    })
}

struct Misfit {
    /// From the inside out.
    path: Vec<String>,
    cause: String,
}

impl<T: Into<String>> From<T> for Misfit {
    fn from(cause: T) -> Self {
        Self { path: Vec::new(), cause: cause.into() }
    }
}

impl Misfit {
    fn within(mut self, step: impl ToString) -> Self {
        self.path.push(step.to_string());
        self
    }
}

struct Writer<'a> {
    schema: &'a Schema,
    out: &'a mut Vec<u8>,
    /// Trying each branch of unions within unions could otherwise take for ever.
    steps_left: usize,
}

impl Writer<'_> {
    fn value(&mut self, id: NodeId, value: &Json, depth: usize) -> Result<(), Misfit> {
        self.steps_left = self
            .steps_left
            .checked_sub(1)
            .ok_or("it fits too many branches of the schema's unions")?;
        match (&self.schema.nodes[id], value) {
            _ if depth > MAX_DEPTH => return Err("it is nested deeper than the limit of 64".into()),
            (Node::Union(branches), _) => self.union(branches, value, depth)?,
            (Node::Null, Json::Null) => {}
            (_, Json::Null) => return Err("the schema doesn't allow null here".into()),
            (Node::Record { members, .. }, Json::Object(given)) => {
                self.record(members, given, depth + 1)?
            }
            (Node::Record { members, .. }, Json::Number(text) | Json::Text(text))
                if self.is_variable_decimal(members) =>
            {
                let (units, scale) = exact_decimal(text)
                    .filter(|(_, scale)| i32::try_from(*scale).is_ok())
                    .ok_or_else(|| format!("{} is not a decimal", value.raw()))?;
                for member in members {
                    match &*member.name {
                        "scale" => write_long(scale, self.out),
                        _ => write_bytes(&units, self.out),
                    }
                }
            }
            (Node::Array(node), Json::Array(items)) => {
                self.begin_block(items.len());
                for (index, item) in items.iter().enumerate() {
                    self.value(*node, item, depth + 1).map_err(|misfit| misfit.within(index))?;
                }
                self.out.push(0);
            }
            (Node::Map(node), Json::Object(entries)) => {
                self.begin_block(entries.len());
                for (key, entry) in entries {
                    write_bytes(key.as_bytes(), self.out);
                    self.value(*node, entry, depth + 1).map_err(|misfit| misfit.within(key))?;
                }
                self.out.push(0);
            }
            (node, _) => scalar(node, value, self.out)?,
        }
        Ok(())
    }

    /// Debezium's, for a column that has no fixed scale.
    fn is_variable_decimal(&self, members: &[Member]) -> bool {
        let is_part = |member: &Member| {
            matches!(
                (&*member.name, &self.schema.nodes[member.node]),
                ("scale", Node::Int(Logical::Plain)) | ("value", Node::Bytes(Logical::Plain))
            )
        };
        members.len() == 2 && members.iter().all(is_part)
    }

    fn begin_block(&mut self, count: usize) {
        if count > 0 {
            write_long(count as i64, self.out);
        }
    }

    fn record(&mut self, members: &[Member], given: &Members, depth: usize) -> Result<(), Misfit> {
        if members.iter().filter(|member| given.contains_key(&*member.name)).count() < given.len() {
            let unknown =
                given.keys().find(|key| members.iter().all(|member| member.name != **key));
            return Err(
                Misfit::from("the schema has no such field").within(unknown.map_or("", |key| key))
            );
        }
        for member in members {
            let written = match (given.get(&*member.name), &member.default) {
                (Some(value), _) => self.value(member.node, value, depth),
                (None, Some(default)) => self.default(member.node, default, depth),
                (None, None) => {
                    self.value(member.node, &Json::Null, depth).map_err(|_| "it is missing".into())
                }
            };
            written.map_err(|misfit| misfit.within(&member.name))?;
        }
        Ok(())
    }

    fn default(
        &mut self,
        id: NodeId,
        default: &serde_json::Value,
        depth: usize,
    ) -> Result<(), Misfit> {
        let (node, is_union) = match &self.schema.nodes[id] {
            Node::Union(branches) if !branches.is_empty() => {
                (&self.schema.nodes[branches[0]], true)
            }
            node => (node, false),
        };
        // A default spells bytes as characters, one for each, whatever their logical type.
        if let (Node::Bytes(_) | Node::Fixed { .. }, Some(text)) = (node, default.as_str()) {
            self.out.extend(is_union.then_some(0));
            return Ok(write_raw(
                node,
                &text.chars().map(|byte| byte as u8).collect::<Vec<_>>(),
                self.out,
            )?);
        }
        self.value(id, &Json::parse(default.to_string().as_bytes())?, depth)
    }

    /// Takes the first branch that fits, trying those of the value's own kind first.
    fn union(&mut self, branches: &[NodeId], value: &Json, depth: usize) -> Result<(), Misfit> {
        let nodes = &self.schema.nodes;
        let (start, mut first_misfit) = (self.out.len(), None);
        for natural in [true, false] {
            for (index, branch) in branches.iter().enumerate() {
                if is_natural(&nodes[*branch], value) != natural
                    || matches!(nodes[*branch], Node::Null) && !natural
                {
                    continue;
                }
                write_long(index as i64, self.out);
                let Err(misfit) = self.value(*branch, value, depth) else { return Ok(()) };
                first_misfit.get_or_insert(misfit);
                self.out.truncate(start);
            }
        }
        Err(first_misfit
            .unwrap_or_else(|| format!("{} fits no branch of the union", value.raw()).into()))
    }
}

fn is_natural(node: &Node, value: &Json) -> bool {
    match (node, value) {
        (Node::Float | Node::Double, Json::Number(digits)) => digits.parse::<i64>().is_err(),
        (Node::Null, Json::Null)
        | (Node::Boolean, Json::Bool(_))
        | (Node::Int(_) | Node::Long(_), Json::Number(_))
        | (Node::String | Node::Enum { .. }, Json::Text(_))
        | (Node::Array(_), Json::Array(_))
        | (Node::Record { .. } | Node::Map(_), Json::Object(_)) => true,
        _ => false,
    }
}
