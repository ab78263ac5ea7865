//! Waiting for a service that is down: ever less often, and without flooding the log.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::kafka;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_secs(10);
/// A topic that was just created takes a moment to reach every broker.
const TOPIC_GRACE: Duration = Duration::from_secs(3);

pub struct Patience {
    delay: Duration,
    since: Instant,
    warned_at: Option<Instant>,
}

impl Patience {
    pub fn new() -> Self {
        Self { delay: FIRST_DELAY, since: Instant::now(), warned_at: None }
    }

    pub async fn wait(&mut self, error: &Error) {
        self.warn(error);
        tokio::time::sleep(self.delay).await;
        self.delay = LONGEST_DELAY.min(self.delay * 2);
    }

    pub fn warn(&mut self, error: &Error) {
        if self.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("waiting, and nothing is lost: {error}");
        }
    }

    /// Whether a run that is meant to end should give up on its topic or group.
    pub fn is_out_for(&self, error: &Error) -> bool {
        use kafka::Error::{Forbidden, GroupRefused, NoTopic};
        matches!(error, Error::Kafka(NoTopic(_) | Forbidden(_) | GroupRefused { .. }))
            && self.since.elapsed() > TOPIC_GRACE
    }
}
