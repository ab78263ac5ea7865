//! What the registry has said about each schema id of one topic.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use dashmap::{DashMap, DashSet};

use super::{Framing, SchemaId, Undecoded, WriterSchema};

/// How long "not found" rejects events, from the first, before the registry is asked again.
const REJECTS_FOR: Duration = Duration::from_secs(2);
/// How long it is kept for that first event, which a held partition has to fetch anew.
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(30);
const MAX_UNKNOWN_IDS: usize = 10_000;

/// The registry's answers so far, shared by all threads.
#[derive(Default)]
pub struct RegistrySchemas {
    pub framing: Framing,
    /// A registered schema never changes, so these stay.
    known: DashMap<SchemaId, Result<WriterSchema, String>>,
    unknown: DashMap<SchemaId, NotFound>,
    awaited: DashSet<SchemaId>,
    is_for_sample: bool,
}

/// What the registry lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Missing {
    Id,
    /// Its subject and version, in words.
    Reference(String),
}

struct NotFound {
    missing: Missing,
    said_at: Instant,
    first_used_at: OnceLock<Instant>,
}

impl RegistrySchemas {
    pub fn new(framing: Framing) -> Self {
        Self { framing, ..Self::default() }
    }

    /// For records that were all read before the first question, so that no answer goes stale.
    pub fn for_sample(framing: Framing) -> Self {
        Self { is_for_sample: true, ..Self::new(framing) }
    }

    /// Whether the registry has been asked for this id and has yet to settle it.
    pub fn is_awaited(&self, id: SchemaId) -> bool {
        self.awaited.contains(&id)
    }

    /// Whether a record with this id can now be decoded or rejected.
    pub fn has_answer(&self, id: SchemaId) -> bool {
        self.known.contains_key(&id) || self.unknown.get(&id).is_some_and(|it| self.is_fresh(&it))
    }

    /// Notes that the registry is being asked, and tells how long ago it last said "not found".
    pub fn begin_asking(&self, id: SchemaId) -> Option<Duration> {
        self.awaited.insert(id);
        self.unknown.get(&id).map(|earlier| earlier.said_at.elapsed())
    }

    /// Notes a schema, or why it will never be of use.
    pub fn insert(&self, id: SchemaId, schema: Result<WriterSchema, String>) {
        self.known.insert(id, schema);
        self.unknown.remove(&id);
        self.awaited.remove(&id);
    }

    /// Notes, for a short while, that the registry lacks something that this id needs.
    pub fn insert_unknown(&self, id: SchemaId, missing: Missing) {
        if self.unknown.len() >= MAX_UNKNOWN_IDS {
            // The newer half stays: a record may be waiting for one of those answers.
            let mut times: Vec<_> = self.unknown.iter().map(|entry| entry.said_at).collect();
            times.sort_unstable();
            self.unknown.retain(|_, entry| Some(&entry.said_at) > times.get(times.len() / 2));
        }
        let (said_at, first_used_at) = (Instant::now(), OnceLock::new());
        self.unknown.insert(id, NotFound { missing, said_at, first_used_at });
        self.awaited.remove(&id);
    }

    pub fn get(&self, id: SchemaId) -> Result<WriterSchema, Undecoded> {
        let cause = match self.known.get(&id).as_deref() {
            Some(Ok(schema)) => return Ok(schema.clone()),
            Some(Err(cause)) => format!("{id} can't be used: {cause}"),
            None => self.use_not_found(id).ok_or(Undecoded::NeedsSchema(id))?,
        };
        Err(Undecoded::Bad(cause))
    }

    /// Whether this refusal, which [`Self::get`] just gave, means that there is no such id.
    pub(super) fn is_unknown(&self, id: SchemaId, refusal: &Undecoded) -> bool {
        matches!(refusal, Undecoded::Bad(_))
            && self.unknown.get(&id).is_some_and(|it| it.missing == Missing::Id)
    }

    fn use_not_found(&self, id: SchemaId) -> Option<String> {
        let answer = self.unknown.get(&id).filter(|answer| self.is_fresh(answer))?;
        answer.first_used_at.get_or_init(Instant::now);
        Some(match &answer.missing {
            Missing::Id => format!("the registry has no {id}"),
            Missing::Reference(what) => {
                format!("{id} refers to {what}, which the registry doesn't have")
            }
        })
    }

    fn is_fresh(&self, answer: &NotFound) -> bool {
        self.is_for_sample
            || match answer.first_used_at.get() {
                Some(used_at) => used_at.elapsed() < REJECTS_FOR,
                None => answer.said_at.elapsed() < KEPT_UNUSED_FOR,
            }
    }
}
