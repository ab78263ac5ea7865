//! Finding or registering the schema in which `produce` writes.

use prost_reflect::FileDescriptor;

use super::{Reference, Registry, RegistryError, subject_of};
use crate::core::decode::protobuf::{LocalSchema, message_at, message_named};
use crate::core::decode::{Encoding, Format, SchemaId, Types, Undecoded};
use crate::core::encode::{Body, Encoder, local_avro};
use crate::core::problem::Problem;

impl Registry {
    /// Frames Avro and Protobuf with an id of the subject `TOPIC-value`: that of the local schema,
    /// which is registered, or else the subject's latest. JSON stays as it is.
    pub async fn encoder(&self, encoding: &Encoding, topic: &str) -> Result<Encoder, Problem> {
        let (subject, registry) = (subject_of(topic), &self.for_topic(topic));
        let (id, body) = match (encoding.format, local_avro(encoding), &encoding.protobuf) {
            (Format::Json, ..) => return Ok(Encoder::new(encoding)?),
            (_, Some(local), _) => {
                let (id, _) = registry.register(&subject, Format::Avro, &local.text, &[]).await?;
                (id, Body::Avro(local.schema.clone()))
            }
            (_, _, Some(local)) => {
                let (id, _) =
                    register(registry, &subject, local, &local.message.parent_file()).await?;
                (id, Body::Protobuf(local.message.clone()))
            }
            _ => latest(encoding, registry, &subject).await?,
        };
        // A new version takes over the rules of its subject, so a local schema can have them too.
        writable(registry, id).await?;
        Ok(Encoder::framed(id, body))
    }
}

impl From<RegistryError> for Problem {
    fn from(error: RegistryError) -> Self {
        Self::new(error.0)
    }
}

/// Without its rules, what a schema has encrypted or masked would be published in the clear.
async fn writable(registry: &Registry, id: SchemaId) -> Result<Types, Problem> {
    let schema = loop {
        match registry.schemas().get(id) {
            Ok(schema) => break schema,
            Err(Undecoded::Bad(cause)) => return Err(cause.into()),
            Err(Undecoded::NeedsSchema(_)) => registry.try_resolve(id, None).await?,
        }
    };
    match &schema.rules.for_writers {
        None => Ok(schema.types),
        Some(rule) => Err(Problem::new(format!(
            "{id} has the rule {rule}, which changes what is written, and no rule is run"
        ))
        .help("publish these events with a serializer that runs it")),
    }
}

async fn latest(
    encoding: &Encoding,
    registry: &Registry,
    subject: &str,
) -> Result<(SchemaId, Body), Problem> {
    let id = registry.latest(subject).await?;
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
            )
            .into());
        }
    };
    Ok((id, body))
}

/// Registers a file, after its imports, each of which has its own name as its subject.
async fn register(
    registry: &Registry,
    subject: &str,
    local: &LocalSchema,
    file: &FileDescriptor,
) -> Result<(SchemaId, i32), RegistryError> {
    let mut references = Vec::new();
    let is_own = |import: &FileDescriptor| {
        local.texts.contains_key(import.name()) && import.package_name() != "google.protobuf"
    };
    for import in file.dependencies().filter(is_own) {
        let (_, version) = Box::pin(register(registry, import.name(), local, &import)).await?;
        references.push(Reference {
            name: import.name().into(),
            subject: import.name().into(),
            version,
        });
    }
    let text = local.texts.get(file.name()).map_or("", |text| text);
    registry.register(subject, Format::Protobuf, text, &references).await
}
