//! Avro's own JSON encoding, as the binary datum that it stands for.

use super::{Node, NodeId, Schema, write_bytes, write_long};
use crate::core::decode::Json;
use crate::core::value::excerpt;

pub fn to_datum(schema: &Schema, json: &[u8]) -> Result<Vec<u8>, String> {
    let mut datum = Vec::with_capacity(json.len());
    let written = write(schema, schema.root, &Json::parse(json)?, &mut datum);
    written.map(|()| datum).map_err(|value| format!("{value} in its JSON does not fit the schema"))
}

/// The error is the value that doesn't fit.
fn write(schema: &Schema, id: NodeId, value: &Json, out: &mut Vec<u8>) -> Result<(), String> {
    let misfit = || value.raw().to_string();
    match (&schema.nodes[id], value) {
        (Node::Union(branches), _) => {
            // Any value but null is wrapped in the name of its branch.
            let (name, inner) = match value {
                Json::Null => ("null", value),
                Json::Object(wrapper) if wrapper.len() == 1 => wrapper
                    .first()
                    .map(|(name, inner)| (name.as_str(), inner))
                    .ok_or_else(misfit)?,
                _ => return Err(misfit()),
            };
            let branch = branches.iter().position(|it| type_name(&schema.nodes[*it]) == name);
            let branch = branch.ok_or_else(|| excerpt(name.as_bytes()))?;
            write_long(branch as i64, out);
            write(schema, branches[branch], inner, out)?;
        }
        (Node::Record { members, .. }, Json::Object(given)) => {
            for member in members {
                write(schema, member.node, given.get(&*member.name).ok_or_else(misfit)?, out)?;
            }
        }
        (Node::Array(node), Json::Array(items)) => {
            for item in items {
                write_long(1, out);
                write(schema, *node, item, out)?;
            }
            out.push(0);
        }
        (Node::Map(node), Json::Object(entries)) => {
            for (key, entry) in entries {
                write_long(1, out);
                write_bytes(key.as_bytes(), out);
                write(schema, *node, entry, out)?;
            }
            out.push(0);
        }
        (node, _) => scalar(node, value, out).ok_or_else(misfit)?,
    }
    Ok(())
}

fn scalar(node: &Node, value: &Json, out: &mut Vec<u8>) -> Option<()> {
    let as_bytes =
        |text: &str| text.chars().map(|byte| u8::try_from(byte).ok()).collect::<Option<Vec<_>>>();
    match (node, value) {
        (Node::Null, Json::Null) => {}
        (Node::Boolean, Json::Bool(flag)) => out.push((*flag).into()),
        (Node::Int(_) | Node::Long(_), Json::Number(digits)) => {
            write_long(digits.parse().ok()?, out)
        }
        (Node::Float, Json::Number(text) | Json::Text(text)) => {
            out.extend(text.parse::<f32>().ok()?.to_le_bytes())
        }
        (Node::Double, Json::Number(text) | Json::Text(text)) => {
            out.extend(text.parse::<f64>().ok()?.to_le_bytes())
        }
        (Node::String, Json::Text(text)) => write_bytes(text.as_bytes(), out),
        (Node::Enum { symbols, .. }, Json::Text(text)) => {
            write_long(symbols.iter().position(|symbol| symbol == text)? as i64, out)
        }
        (Node::Bytes(_), Json::Text(text)) => write_bytes(&as_bytes(text)?, out),
        (Node::Fixed { size, .. }, Json::Text(text)) => {
            out.extend(as_bytes(text).filter(|bytes| bytes.len() == *size)?)
        }
        _ => return None,
    }
    Some(())
}

fn type_name(node: &Node) -> &str {
    match node {
        Node::Null => "null",
        Node::Boolean => "boolean",
        Node::Int(_) => "int",
        Node::Long(_) => "long",
        Node::Float => "float",
        Node::Double => "double",
        Node::String => "string",
        Node::Bytes(_) => "bytes",
        Node::Array(_) => "array",
        Node::Map(_) => "map",
        named => named.name().unwrap_or_default(),
    }
}
