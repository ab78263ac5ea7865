//! A client of Confluent-compatible schema registries.

mod api;
mod http;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::config::{Plan, RegistrySettings};
use crate::decode::{RegistrySchemas, SchemaId};
use crate::metrics;
pub use api::Reference;
use http::{Failure, Http};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const WARN_EVERY: Duration = Duration::from_secs(30);

/// It names the registry, and never a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RegistryError(String);

/// Clones share their connections and answers.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    http: Http,
    schemas: Arc<RegistrySchemas>,
    /// Whoever holds an id's lock asks for it; the others wait for that answer.
    turns: Mutex<HashMap<SchemaId, Weak<tokio::sync::Mutex<()>>>>,
    last_warning: Mutex<Option<Instant>>,
}

impl Registry {
    /// The one that is configured, if any.
    pub fn of(plan: &Plan) -> Result<Option<Self>, RegistryError> {
        plan.registry.as_ref().map(Self::new).transpose()
    }

    /// Makes no request.
    pub fn new(settings: &RegistrySettings) -> Result<Self, RegistryError> {
        Ok(Self(Arc::new(Shared {
            http: Http::new(settings).map_err(RegistryError)?,
            schemas: Arc::default(),
            turns: Mutex::default(),
            last_warning: Mutex::default(),
        })))
    }

    pub fn schemas(&self) -> Arc<RegistrySchemas> {
        self.0.schemas.clone()
    }

    /// Returns once records with this id can be decoded or rejected, however long that takes.
    pub async fn resolve(&self, id: SchemaId) {
        let turn = self.turn(id);
        let _asking = turn.lock().await;
        let mut delay = FIRST_RETRY;
        while let Err(error) = self.try_resolve(id).await {
            self.warn(&error);
            tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            delay = LONGEST_RETRY.min(delay * 2);
        }
        if delay > FIRST_RETRY {
            tracing::info!("the schema registry at {} has answered for {id}", self.0.http.name);
        }
    }

    /// Asks once. After `Ok`, records with this id can be decoded or rejected.
    pub async fn try_resolve(&self, id: SchemaId) -> Result<(), RegistryError> {
        if self.0.schemas.has_answer(id) {
            return Ok(());
        }
        let outcome = self.fetch(id).await;
        metrics::SERVICE_UP.with_label_values(&["registry"]).set(outcome.is_ok().into());
        outcome.map_err(|failure| self.error(format_args!("get {id} from"), &failure))
    }

    fn error(&self, action: std::fmt::Arguments, failure: &Failure) -> RegistryError {
        RegistryError(format!(
            "can't {action} the schema registry at {}: {failure}",
            self.0.http.name
        ))
    }

    fn turn(&self, id: SchemaId) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.0.turns.lock().unwrap_or_else(PoisonError::into_inner);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(id, Arc::downgrade(&turn));
        turn
    }

    fn warn(&self, error: &RegistryError) {
        let mut last = self.0.last_warning.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            *last = Some(Instant::now());
            tracing::warn!("{error}. Its events wait, and none is lost");
        }
    }
}
