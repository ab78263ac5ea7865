//! Keeps viewers from loading the database: they share answers, and new ones are made one at a
//! time, with rests in proportion to their cost.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Work that may be done without a rest, so that a page's first requests don't wait.
const BURST: Duration = Duration::from_secs(2);
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MOST_WAITING: usize = 64;
const MOST_KEPT_BYTES: usize = 16 << 20;

/// A status and JSON.
pub type JsonReply = (StatusCode, Bytes);

pub struct Pacing {
    /// It works for one part in this many of the time, at most.
    share: u32,
    /// Each with the time until which it is served.
    answers: Mutex<HashMap<String, (JsonReply, Instant)>>,
    /// When it will have rested for all its work so far. Whoever works holds the lock.
    rested_at: Arc<tokio::sync::Mutex<Instant>>,
    waiting: Semaphore,
}

impl Pacing {
    pub fn new(share: u32) -> Arc<Self> {
        Arc::new(Self {
            share,
            answers: Mutex::default(),
            rested_at: Arc::new(Instant::now().into()),
            waiting: Semaphore::new(MOST_WAITING),
        })
    }

    /// A recent answer under this key, or else that of `work`. `None` if too many are waiting.
    pub async fn answer(
        self: &Arc<Self>,
        key: String,
        work: impl Future<Output = JsonReply> + Send + 'static,
    ) -> Option<JsonReply> {
        if let Some(answer) = self.recent(&key) {
            return Some(answer);
        }
        let _place = self.waiting.try_acquire().ok()?;
        let deadline = Instant::now() + LONGEST_WAIT;
        let turn = self.rested_at.clone().lock_owned();
        let mut rested_at = tokio::time::timeout_at(deadline, turn).await.ok()?;
        if let Some(answer) = self.recent(&key) {
            return Some(answer);
        }
        let rest = rested_at.duration_since(Instant::now()).saturating_sub(BURST * self.share);
        tokio::time::timeout_at(deadline, tokio::time::sleep(rest)).await.ok()?;

        // Flushes run on the runtime's own threads, so rows are merged on another. It finishes and
        // is charged for even if the viewer hangs up.
        let (pacing, runtime) = (self.clone(), Handle::current());
        let working = tokio::task::spawn_blocking(move || {
            let started = Instant::now();
            let answer = runtime.block_on(work);
            let cost = started.elapsed() * pacing.share;
            *rested_at = started.max(*rested_at) + cost;
            // One view that stays open then takes half of the share.
            pacing.keep(key, answer.clone(), Instant::now() + SHORTEST_LIFE.max(2 * cost));
            answer
        });
        working.await.ok()
    }

    fn recent(&self, key: &str) -> Option<JsonReply> {
        let answers = self.answers.lock().expect("no holder panics");
        answers.get(key).filter(|(_, until)| Instant::now() < *until).map(|(kept, _)| kept.clone())
    }

    fn keep(&self, key: String, answer: JsonReply, until: Instant) {
        let mut answers = self.answers.lock().expect("no holder panics");
        let (now, mut bytes) = (Instant::now(), 0);
        answers.retain(|key, ((_, body), until)| {
            bytes += key.len() + body.len();
            now < *until && bytes < MOST_KEPT_BYTES
        });
        // A failure may have been slow, but it should not outlive its cause.
        let until =
            if answer.0 == StatusCode::SERVICE_UNAVAILABLE { now + SHORTEST_LIFE } else { until };
        answers.insert(key, (answer, until));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn viewers_who_ask_at_once_share_one_answer() {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let work =
            || async { (StatusCode::OK, RUNS.fetch_add(1, Ordering::SeqCst).to_string().into()) };
        let pacing = Pacing::new(10);
        let (first, second, other) = tokio::join!(
            pacing.answer("a".into(), work()),
            pacing.answer("a".into(), work()),
            pacing.answer("b".into(), work()),
        );
        assert_eq!([first, second, other].map(|answer| answer.unwrap().1), ["0", "0", "1"]);
    }
}
