//! A record to publish, and what a right reader makes of it.

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Event {
    pub payload: Option<Vec<u8>>,
    pub meaning: Meaning,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(String, Vec<u8>)>,
    pub timestamp_ms: Option<i64>,
    /// By default by the key's hash; with no key, each partition in turn.
    pub partition: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    /// The oracle counts these values.
    Fields(Value),
    /// Every rollup rejects it, with a cause that has this text.
    Rejected(String),
    /// Every rollup filters it.
    Tombstone,
}

impl Event {
    fn new(payload: Option<Vec<u8>>, meaning: Meaning) -> Self {
        Self { payload, meaning, key: None, headers: vec![], timestamp_ms: None, partition: None }
    }

    pub fn json(fields: Value) -> Self {
        Self::encoded(fields.to_string(), fields)
    }

    /// `payload` holds `fields` in some other way.
    pub fn encoded(payload: impl Into<Vec<u8>>, fields: Value) -> Self {
        Self::new(Some(payload.into()), Meaning::Fields(fields))
    }

    pub fn bad(payload: impl Into<Vec<u8>>, cause: &str) -> Self {
        Self::new(Some(payload.into()), Meaning::Rejected(cause.into()))
    }

    pub fn tombstone(key: &str) -> Self {
        Self::new(None, Meaning::Tombstone).key(key)
    }

    pub fn fields(&self) -> Value {
        match &self.meaning {
            Meaning::Fields(fields) => fields.clone(),
            other => panic!("{other:?} has no fields"),
        }
    }

    pub fn rejected(self, cause: &str) -> Self {
        Self { meaning: Meaning::Rejected(cause.into()), ..self }
    }

    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp_ms: Some(milliseconds), ..self }
    }

    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }
}

/// Milliseconds since 1970 of an RFC 3339 time.
pub fn millis(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}
