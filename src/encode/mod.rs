//! From a line of JSON, as people write it, to a payload in a stream's format.

mod avro;
mod avro_scalar;
mod protobuf;

use std::sync::Arc;

use prost_reflect::MessageDescriptor;

use crate::decode::avro::{LocalSchema, Schema};
use crate::decode::protobuf::{message_at, message_indexes, message_named};
use crate::decode::{
    Encoding, Format, Json, MAX_EVENT_BYTES, SINGLE_OBJECT_MARK, SchemaId, Types, Undecoded,
};
use crate::registry::{Registry, subject_of};

pub struct Encoder {
    /// What begins each payload and names its schema.
    prefix: Vec<u8>,
    body: Body,
}

enum Body {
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

    /// Frames Avro and Protobuf with an id of the subject `TOPIC-value`: that of the local schema,
    /// which is registered, or else the subject's latest. JSON stays as it is.
    pub async fn with_registry(
        encoding: &Encoding,
        registry: &Registry,
        topic: &str,
    ) -> Result<Self, String> {
        let (subject, registry) = (subject_of(topic), &registry.for_topic(topic));
        let (id, body) = match (encoding.format, local_avro(encoding), &encoding.protobuf) {
            (Format::Json, ..) => return Self::new(encoding),
            (_, Some(local), _) => {
                let registered = registry.register(&subject, Format::Avro, &local.text, &[]).await;
                (registered.map_err(|error| error.to_string())?.0, Body::Avro(local.schema.clone()))
            }
            (_, _, Some(local)) => {
                let registered =
                    protobuf::register(registry, &subject, local, &local.message.parent_file())
                        .await;
                (
                    registered.map_err(|error| error.to_string())?.0,
                    Body::Protobuf(local.message.clone()),
                )
            }
            _ => latest(encoding, registry, &subject).await?,
        };
        // A new version takes over the rules of its subject, so a local schema can have them too.
        writable(registry, id).await?;
        let mut prefix = id.to_bytes();
        if let Body::Protobuf(message) = &body {
            let indexes = Some(message_indexes(message))
                .filter(|indexes| indexes != &[0])
                .unwrap_or_default();
            for number in [indexes.len()].into_iter().chain(indexes) {
                avro_scalar::write_long(number as i64, &mut prefix);
            }
        }
        Ok(Self { prefix, body })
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

fn local_avro(encoding: &Encoding) -> Option<&LocalSchema> {
    encoding.avro.iter().rfind(|local| !local.is_part)
}

/// Without its rules, what a schema has encrypted or masked would be published in the clear.
async fn writable(registry: &Registry, id: SchemaId) -> Result<Types, String> {
    let schema = loop {
        match registry.schemas().get(id) {
            Ok(schema) => break schema,
            Err(Undecoded::Bad(cause)) => return Err(cause),
            Err(Undecoded::NeedsSchema(_)) => {
                registry.try_resolve(id, None).await.map_err(|error| error.to_string())?
            }
        }
    };
    match &schema.rules.for_writers {
        None => Ok(schema.types),
        Some(rule) => Err(format!(
            "{id} has the rule {rule}, which changes what is written, and no rule is run\n\
             help: publish these events with a serializer that runs it"
        )),
    }
}

async fn latest(
    encoding: &Encoding,
    registry: &Registry,
    subject: &str,
) -> Result<(SchemaId, Body), String> {
    let id = registry.latest(subject).await.map_err(|error| error.to_string())?;
    let id = id.ok_or(format!(
        "the registry has no subject {subject:?}; list the schema's file in the stream's `schemas` to register it"
    ))?;
    let body = match (writable(registry, id).await?, encoding.format) {
        (Types::Avro(schema), Format::Avro) => Body::Avro(schema),
        (Types::Protobuf(file), Format::Protobuf) => {
            let message = match &encoding.message {
                Some(name) => {
                    message_named(&file, name).filter(|message| message.parent_file() == file)
                }
                None => message_at(&file, &[0]),
            };
            Body::Protobuf(message.ok_or(format!("{id} doesn't define the stream's `message`"))?)
        }
        (_, format) => {
            return Err(format!(
                "the subject {subject:?} is not {format}; check the stream's `format`"
            ));
        }
    };
    Ok((id, body))
}
