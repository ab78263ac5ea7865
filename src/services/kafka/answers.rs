//! Lets many rollups share one question about a topic, since each question takes a thread.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The last answer, and when it was asked for. Whoever asks holds the lock.
type LastAnswer<T> = Arc<tokio::sync::Mutex<Option<(Instant, T)>>>;

pub(super) struct Answers<T>(Mutex<HashMap<String, LastAnswer<T>>>);

impl<T: Clone> Answers<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// An answer that was asked for no earlier than `max_age` before this call. `ask` is given the
    /// last one.
    pub async fn get<F: Future<Output = T>>(
        &self,
        topic: &str,
        max_age: Duration,
        ask: impl FnOnce(Option<T>) -> F,
    ) -> T {
        let called_at = Instant::now();
        let latest =
            self.0.lock().expect("no holder panics").entry(topic.into()).or_default().clone();
        let mut latest = latest.lock().await;
        match latest.clone() {
            Some((asked_at, answer)) if asked_at + max_age > called_at => answer,
            last => latest.insert((Instant::now(), ask(last.map(|(_, it)| it)).await)).1.clone(),
        }
    }
}
