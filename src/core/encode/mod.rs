//! From a line of JSON, as people write it, to a payload in a stream's format.

mod avro;
mod avro_scalar;
mod prefix;
mod protobuf;

use std::sync::Arc;

use prost_reflect::MessageDescriptor;

use crate::core::decode::avro::{LocalSchema, Schema};
use crate::core::decode::{Encoding, Format, Json, MAX_EVENT_BYTES, SINGLE_OBJECT_MARK};
pub use prefix::Prefix;

pub struct Encoder {
    /// What begins each payload and names its schema.
    prefix: Vec<u8>,
    body: Body,
}

pub enum Body {
    Json,
    Avro(Arc<Schema>),
    Protobuf(MessageDescriptor),
}

impl Encoder {
    /// Without a registry: JSON as it is, Avro as single objects of the last schema listed, and
    /// Protobuf unframed.
    pub fn new(encoding: &Encoding) -> Result<Self, String> {
        let (prefix, body) = match (encoding.format, local_avro(encoding), &encoding.protobuf) {
            (Format::Json, ..) => (Vec::new(), Body::Json),
            (_, Some(local), _) => (
                [&SINGLE_OBJECT_MARK[..], &local.fingerprints[0]].concat(),
                Body::Avro(local.schema.clone()),
            ),
            (_, _, Some(local)) => (Vec::new(), Body::Protobuf(local.message.clone())),
            (format, ..) => {
                return Err(format!(
                    "writing {format} needs a file in the stream's `schemas`, or a [registry]"
                ));
            }
        };
        Ok(Self { prefix, body })
    }

    /// Payloads begin with a registry's id.
    pub fn framed(prefix: Prefix, body: Body) -> Self {
        let message = if let Body::Protobuf(message) = &body { Some(message) } else { None };
        Self { prefix: prefix.to_bytes(message), body }
    }

    /// The error names the value that doesn't fit the schema.
    pub fn encode(&self, line: &[u8]) -> Result<Vec<u8>, String> {
        let event = Json::parse_event(line)?;
        let mut payload = Vec::with_capacity(self.prefix.len() + line.len());
        payload.extend(&self.prefix);
        match &self.body {
            Body::Json => payload.extend(line),
            Body::Avro(schema) => avro::write(schema, &event, line.len(), &mut payload)?,
            Body::Protobuf(message) => protobuf::write(message, &event, &mut payload)?,
        }
        if payload.len() > MAX_EVENT_BYTES {
            return Err("the event is larger than the limit of 16 MiB".into());
        }
        Ok(payload)
    }
}

/// The schema that is written.
pub fn local_avro(encoding: &Encoding) -> Option<&LocalSchema> {
    encoding.avro.iter().rfind(|local| !local.is_part)
}
