//! Waiting for a service that is down: ever less often, and without flooding the log.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::{kafka, metrics};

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
        match error {
            Error::Store(_) => set_up("database", false),
            Error::Kafka(kafka::Error::Unavailable(_) | kafka::Error::Denied(_)) => {
                set_up("kafka", false)
            }
            _ => {}
        }
        if self.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("waiting, and nothing is lost: {error}");
        }
    }

    /// Whether a run that is meant to end should give up on its topic.
    pub fn is_out_for(&self, error: &Error) -> bool {
        matches!(error, Error::Kafka(kafka::Error::NoTopic(_) | kafka::Error::Forbidden(_)))
            && self.since.elapsed() > TOPIC_GRACE
    }
}

pub fn set_up(service: &str, is_up: bool) {
    metrics::SERVICE_UP.with_label_values(&[service]).set(is_up.into());
}

pub fn is_up(service: &str) -> bool {
    metrics::SERVICE_UP.with_label_values(&[service]).get() == 1
}
