//! The checked configuration.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::core::decode::{Decoder, Encoding, Framing, RegistrySchemas};
use crate::core::rollup::Rollup;
use crate::core::value::Field;

#[derive(Clone, Debug)]
pub struct Plan {
    pub kafka: KafkaSettings,
    pub database: DatabaseSettings,
    pub registry: Option<RegistrySettings>,
    pub flush: FlushSettings,
    pub rejects: RejectSettings,
    pub http: HttpSettings,
    pub streams: Vec<Arc<Stream>>,
}

impl Plan {
    pub fn rollups(&self) -> impl Iterator<Item = &Arc<Rollup>> {
        self.streams.iter().flat_map(|stream| &stream.rollups)
    }

    pub fn topics(&self) -> BTreeSet<Arc<str>> {
        self.rollups().flat_map(|rollup| &rollup.topics).cloned().collect()
    }

    pub fn stream_of(&self, rollup: &Rollup) -> &Stream {
        let has_it =
            |stream: &&Arc<Stream>| stream.rollups.iter().any(|its| its.name == rollup.name);
        self.streams.iter().find(has_it).expect("the rollup is of this plan")
    }
}

#[derive(Clone, Debug)]
pub struct Stream {
    pub name: String,
    pub topics: Vec<Arc<str>>,
    pub encoding: Encoding,
    pub fields: Arc<[Field]>,
    pub rollups: Vec<Arc<Rollup>>,
}

impl Stream {
    /// For the records of one of its topics. `schemas` are the registry's for that topic.
    pub fn decoder(&self, topic: &str, schemas: Option<Arc<RegistrySchemas>>) -> Decoder {
        Decoder::new(&self.encoding, self.fields.clone(), schemas).of_topic(topic)
    }
}

#[derive(Clone, Debug)]
pub struct KafkaSettings {
    pub brokers: String,
    pub group: String,
    pub workers: usize,
    /// For librdkafka. Any of them may be a credential.
    pub properties: Vec<(String, Secret)>,
}

#[derive(Clone, Debug)]
pub struct DatabaseSettings {
    pub url: Secret,
    /// The PostgreSQL schema of all tables; by default the connection's own.
    pub schema: Option<String>,
    pub manage_tables: bool,
    /// How long one statement may take before its connection is given up.
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct RegistrySettings {
    pub kind: Framing,
    /// It may hold a password. For Glue it is empty, unless it replaces the region's own.
    pub url: Secret,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    /// Glue's; by default that of the environment or the profile.
    pub region: Option<String>,
    /// Where `produce` registers: Apicurio's group, or the name of a Glue registry.
    pub group: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct FlushSettings {
    pub interval: Duration,
    pub max_memory_bytes: usize,
    pub max_keys: Option<usize>,
    pub max_repeat_memory_bytes: usize,
    /// How long the final flush may take, at shutdown or revocation.
    pub deadline: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct RejectSettings {
    /// How long a rejected event's bytes are kept.
    pub keep: Duration,
    pub max_in_a_row: u64,
}

#[derive(Clone, Debug)]
pub struct HttpSettings {
    /// `None`: the file names no address.
    pub listen: Option<SocketAddr>,
    pub token: Option<Secret>,
}

/// Text that must never reach a log, an error or a metric.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("<secret>")
    }
}
