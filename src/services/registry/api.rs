//! What is asked of a registry, whichever kind it is.

use super::apicurio::Apicurio;
use super::confluent::Confluent;
use super::glue::Glue;
use super::http::HttpFailure;
use crate::config::RegistrySettings;
use crate::core::decode::{Format, Framing, Missing, SchemaId, WriterSchema};
use crate::core::encode::Prefix;
use crate::core::problem::Problem;
use crate::core::value::excerpt;

pub enum Api {
    Confluent(Confluent),
    Apicurio(Apicurio),
    Glue(Box<Glue>),
}

/// Why an id gave no schema.
pub enum NoSchema {
    Failed(HttpFailure),
    Missing(Missing),
    Unusable(String),
}

impl From<HttpFailure> for NoSchema {
    fn from(failure: HttpFailure) -> Self {
        match failure {
            HttpFailure::Absent => Self::Missing(Missing::Id),
            other => Self::Failed(other),
        }
    }
}

/// A schema in the registry that `produce` can write in.
pub struct Version {
    pub id: SchemaId,
    pub prefix: Prefix,
    /// Its place in its subject, as the registry spells it.
    pub number: serde_json::Value,
}

/// A schema to register.
pub struct Draft<'a> {
    pub subject: &'a str,
    pub format: Format,
    pub text: &'a str,
    /// The files that it imports, each of which has its own name as its subject.
    pub imports: &'a [(String, Version)],
}

impl Draft<'_> {
    /// As all three APIs spell it.
    pub fn type_name(&self) -> String {
        self.format.to_string().to_uppercase()
    }
}

/// The inverse of [`Draft::type_name`].
pub fn format_named(name: &str) -> Result<Format, NoSchema> {
    match name {
        "AVRO" => Ok(Format::Avro),
        "PROTOBUF" => Ok(Format::Protobuf),
        "JSON" => Ok(Format::Json),
        other => Err(NoSchema::Unusable(format!("its type is {}", excerpt(other.as_bytes())))),
    }
}

impl Api {
    pub fn new(settings: &RegistrySettings) -> Result<Self, String> {
        Ok(match settings.kind {
            Framing::Confluent => Self::Confluent(Confluent::new(settings)?),
            Framing::Apicurio(id) => Self::Apicurio(Apicurio::new(settings, id)?),
            Framing::Glue => Self::Glue(Glue::new(settings)?.into()),
        })
    }

    /// Where this kind's serializers keep the schemas of a topic's values.
    pub fn subject(&self, topic: &str) -> String {
        if let Self::Glue(_) = self { topic.into() } else { format!("{topic}-value") }
    }

    /// Ids are signed in a registry, which answers a larger one as it does a wrong path.
    pub fn could_have(&self, id: SchemaId) -> bool {
        match (self, id) {
            (Self::Confluent(_), SchemaId::Id(id)) => i32::try_from(id).is_ok(),
            (Self::Apicurio(_), SchemaId::Apicurio(_, id)) => i64::try_from(id).is_ok(),
            (Self::Confluent(_) | Self::Glue(_), SchemaId::Guid(_)) => true,
            _ => false,
        }
    }

    /// `subject` is that of the topic whose record has the id.
    pub async fn schema(
        &self,
        id: SchemaId,
        subject: Option<&str>,
    ) -> Result<WriterSchema, NoSchema> {
        match (self, id) {
            (Self::Confluent(api), SchemaId::Id(id)) => api.schema_of_id(id, subject).await,
            (Self::Confluent(api), SchemaId::Guid(guid)) => api.schema_of_guid(guid, subject).await,
            (Self::Apicurio(api), SchemaId::Apicurio(kind, id)) => api.schema(kind, id).await,
            (Self::Glue(api), SchemaId::Guid(id)) => api.schema(id).await,
            _ => Err(NoSchema::Missing(Missing::Id)),
        }
    }

    /// A schema that is there already keeps its version.
    pub async fn register(&self, draft: &Draft<'_>) -> Result<Version, HttpFailure> {
        match self {
            Self::Confluent(api) => api.register(draft).await,
            Self::Apicurio(api) => api.register(draft).await,
            Self::Glue(api) => api.register(draft).await,
        }
    }

    pub async fn latest(&self, subject: &str) -> Result<Version, HttpFailure> {
        match self {
            Self::Confluent(api) => api.latest(subject).await,
            Self::Apicurio(api) => api.latest(subject).await,
            Self::Glue(api) => api.latest(subject).await,
        }
    }

    pub async fn probe(&self, subject: Option<&str>) -> Result<Option<Problem>, HttpFailure> {
        match self {
            Self::Confluent(api) => api.probe(subject).await,
            Self::Apicurio(api) => api.probe().await.map(|()| None),
            Self::Glue(api) => api.probe().await,
        }
    }
}
