//! Finding or registering the schema in which `produce` writes.

use prost_reflect::FileDescriptor;

use super::api::{Draft, Version};
use super::http::HttpFailure;
use super::{Registry, RegistryError};
use crate::core::decode::protobuf::{LocalSchema, message_at, message_named};
use crate::core::decode::{Encoding, Format, Framing, SchemaId, Types, Undecoded};
use crate::core::encode::{Body, Encoder, local_avro};
use crate::core::problem::Problem;

impl Registry {
    /// Frames Avro and Protobuf with an id of the topic's subject: that of the local schema,
    /// which is registered, or else the subject's latest. JSON stays as it is.
    pub async fn encoder(&self, encoding: &Encoding, topic: &str) -> Result<Encoder, Problem> {
        let (subject, registry) = (self.shared.api.subject(topic), &self.for_topic(topic));
        let (version, body) = match (encoding.format, local_avro(encoding), &encoding.protobuf) {
            (Format::Json, ..) => return Ok(Encoder::new(encoding)?),
            (_, Some(local), _) => {
                let draft = Draft {
                    subject: &subject,
                    format: Format::Avro,
                    text: &local.text,
                    imports: &[],
                };
                (register(registry, &draft).await?, Body::Avro(local.schema.clone()))
            }
            (_, _, Some(local)) => {
                let file = local.message.parent_file();
                let version = register_file(registry, &subject, local, &file).await?;
                (version, Body::Protobuf(local.message.clone()))
            }
            _ => latest(encoding, registry, &subject).await?,
        };
        // A new version takes over the rules of its subject, so a local schema can have them too.
        writable(registry, version.id).await?;
        Ok(Encoder::framed(version.prefix, body))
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
) -> Result<(Version, Body), Problem> {
    let version = registry.shared.api.latest(subject).await.map_err(|failure| match failure {
        HttpFailure::Absent => Problem::new(format!(
            "the registry has no subject {subject:?}; list the schema's file in the stream's `schemas` to register it"
        )),
        _ => registry.error(format_args!("get the subject {subject:?} from"), &failure).into(),
    })?;
    let id = version.id;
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
    Ok((version, body))
}

async fn register(registry: &Registry, draft: &Draft<'_>) -> Result<Version, RegistryError> {
    registry.shared.api.register(draft).await.map_err(|failure| {
        registry.error(format_args!("register the subject {:?} in", draft.subject), &failure)
    })
}

/// Registers a file, after its imports, each of which has its own name as its subject.
async fn register_file(
    registry: &Registry,
    subject: &str,
    local: &LocalSchema,
    file: &FileDescriptor,
) -> Result<Version, Problem> {
    let mut imports = Vec::new();
    let is_own = |import: &FileDescriptor| {
        local.texts.contains_key(import.name()) && import.package_name() != "google.protobuf"
    };
    for import in file.dependencies().filter(is_own) {
        let name = import.name();
        if registry.shared.framing == Framing::Glue {
            let problem = format!("{} imports {name}, and Glue keeps no imports", file.name());
            return Err(Problem::new(problem).help("put the messages in one file"));
        }
        imports.push((name.into(), Box::pin(register_file(registry, name, local, &import)).await?));
    }
    let text = local.texts.get(file.name()).map_or("", |text| text);
    Ok(register(registry, &Draft { subject, format: Format::Protobuf, text, imports: &imports })
        .await?)
}
