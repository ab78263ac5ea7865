//! A client of schema registries: Confluent's and those like it, Apicurio, and AWS Glue.

mod api;
mod apicurio;
mod aws;
mod confluent;
mod encoder;
mod glue;
mod grace;
mod http;
mod references;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use crate::config::{Plan, RegistrySettings};
use crate::core::backoff::Backoff;
use crate::core::decode::{Framing, Missing, RegistrySchemas, SchemaId};
use crate::core::problem::Problem;
use crate::services::metrics;
use crate::services::throttle::Throttle;
use api::{Api, NoSchema};
use grace::{Grace, RateLimit};
use http::HttpFailure;

const RETRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// After the first "not found". It doubles from there.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(400);

/// It names the registry, and never a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RegistryError(String);

/// Clones share their connections and answers.
#[derive(Clone)]
pub struct Registry {
    shared: Arc<RegistryClient>,
    topic: Arc<TopicSchemas>,
}

struct RegistryClient {
    api: Api,
    framing: Framing,
    /// It holds no secret.
    name: String,
    topics: Mutex<HashMap<String, Arc<TopicSchemas>>>,
    rate_limit: RateLimit,
    warnings: Throttle,
}

/// Each context counts its own ids, so in two topics one id may mean two schemas.
struct TopicSchemas {
    /// Without it, ids are those of the default context.
    subject: Option<String>,
    schemas: Arc<RegistrySchemas>,
    /// Whoever holds an id's lock asks for it; the others wait for that answer.
    turns: Mutex<HashMap<SchemaId, Weak<tokio::sync::Mutex<()>>>>,
    grace: Grace,
}

impl TopicSchemas {
    fn new(subject: Option<String>, schemas: RegistrySchemas) -> Arc<Self> {
        let schemas = schemas.into();
        Arc::new(Self { subject, schemas, turns: Mutex::default(), grace: Grace::default() })
    }
}

impl Registry {
    /// The one that is configured, if any.
    pub fn of(plan: &Plan) -> Result<Option<Self>, RegistryError> {
        plan.registry.as_ref().map(Self::new).transpose()
    }

    /// Makes no request. To decode records, go on with [`Registry::for_topic`].
    pub fn new(settings: &RegistrySettings) -> Result<Self, RegistryError> {
        let shared = RegistryClient {
            api: Api::new(settings).map_err(RegistryError)?,
            framing: settings.kind,
            name: settings.describe(),
            topics: Mutex::default(),
            rate_limit: RateLimit::default(),
            warnings: Throttle::new(),
        };
        let topic = TopicSchemas::new(None, RegistrySchemas::new(settings.kind));
        Ok(Self { shared: shared.into(), topic })
    }

    /// The same registry, with ids as this topic's records mean them.
    pub fn for_topic(&self, name: &str) -> Self {
        let RegistryClient { api, framing, topics, .. } = &*self.shared;
        let mut topics = topics.lock().unwrap_or_else(PoisonError::into_inner);
        let topic = topics.entry(name.into()).or_insert_with(|| {
            TopicSchemas::new(Some(api.subject(name)), RegistrySchemas::new(*framing))
        });
        Self { shared: self.shared.clone(), topic: topic.clone() }
    }

    /// Like [`Registry::for_topic`], for records that are already read. Each id is settled once.
    pub fn for_sample(&self, topic: &str) -> Self {
        let schemas = RegistrySchemas::for_sample(self.shared.framing);
        let topic = TopicSchemas::new(Some(self.shared.api.subject(topic)), schemas);
        Self { shared: self.shared.clone(), topic }
    }

    pub fn schemas(&self) -> Arc<RegistrySchemas> {
        self.topic.schemas.clone()
    }

    /// Whether a registry answers at the URL and takes the credentials, and a warning if one is
    /// due. It changes nothing.
    pub async fn check(&self) -> Result<Option<Problem>, RegistryError> {
        let outcome = self.shared.api.probe(self.topic.subject.as_deref()).await;
        outcome.map_err(|failure| self.error(format_args!("use"), &failure))
    }

    /// Returns once a record with this id and timestamp can be decoded or rejected, however long
    /// that takes.
    pub async fn resolve(&self, id: SchemaId, timestamp_ms: Option<i64>) {
        let turn = self.turn(id);
        let _asking = turn.lock().await;
        let (mut backoff, mut has_failed) = (RETRIES, false);
        while let Err(error) = self.try_resolve(id, timestamp_ms).await {
            self.shared.warnings.warn(format_args!("{error}. Its events wait, and none is lost"));
            tokio::time::sleep(backoff.next_pause().mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            has_failed = true;
        }
        if has_failed {
            let registry = &self.shared.name;
            tracing::info!("the schema registry at {registry} has answered for {id}");
        }
    }

    /// Like [`Registry::resolve`], but a request that fails ends it.
    pub async fn try_resolve(
        &self,
        id: SchemaId,
        timestamp_ms: Option<i64>,
    ) -> Result<(), RegistryError> {
        let TopicSchemas { schemas, grace, .. } = &*self.topic;
        if schemas.has_answer(id) {
            return Ok(());
        }
        if !self.shared.api.could_have(id) {
            schemas.insert_unknown(id, Missing::Id);
            return Ok(());
        }
        let last_missed = schemas.begin_asking(id);
        let Some(mut missing) = self.ask(id).await? else { return Ok(()) };
        let mut left = grace.for_record(timestamp_ms, last_missed);
        let mut backoff = Backoff::new(ASK_AGAIN_AFTER, left);
        let waits = !left.is_zero();
        while !left.is_zero() {
            let pause = backoff.next_pause().min(left);
            tokio::time::sleep(pause.max(ASK_AGAIN_AFTER)).await;
            left -= pause;
            let Some(still_missing) = self.ask(id).await? else { return Ok(()) };
            missing = still_missing;
        }
        if waits {
            grace.spend();
        }
        self.shared.rate_limit.count_unknown_id().await;
        schemas.insert_unknown(id, missing);
        Ok(())
    }

    async fn ask(&self, id: SchemaId) -> Result<Option<Missing>, RegistryError> {
        let outcome = self.fetch(id).await;
        metrics::SERVICE_UP.with_label_values(&["registry"]).set(outcome.is_ok().into());
        outcome.map_err(|failure| self.error(format_args!("get {id} from"), &failure))
    }

    /// Stores the schema, or why it is of no use, or else tells what the registry lacks.
    async fn fetch(&self, id: SchemaId) -> Result<Option<Missing>, HttpFailure> {
        let schema = match self.shared.api.schema(id, self.topic.subject.as_deref()).await {
            Ok(schema) => Ok(schema),
            Err(NoSchema::Unusable(cause)) => Err(cause),
            Err(NoSchema::Missing(missing)) => return Ok(Some(missing)),
            Err(NoSchema::Failed(failure)) => return Err(failure),
        };
        self.topic.schemas.insert(id, schema);
        Ok(None)
    }

    fn error(&self, action: std::fmt::Arguments, failure: &HttpFailure) -> RegistryError {
        RegistryError(format!(
            "can't {action} the schema registry at {}: {failure}",
            self.shared.name
        ))
    }

    fn turn(&self, id: SchemaId) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.topic.turns.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(id, Arc::downgrade(&turn));
        turn
    }
}
