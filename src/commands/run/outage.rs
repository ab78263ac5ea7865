//! Waiting for a service that is down: ever less often, and without flooding the log.

use std::time::{Duration, Instant};

use crate::core::backoff::Backoff;
use crate::error::Error;
use crate::services::kafka;
use crate::services::throttle::Throttle;

/// A topic that was just created takes a moment to reach every broker.
const TOPIC_GRACE: Duration = Duration::from_secs(3);

pub struct Outage {
    backoff: Backoff,
    since: Instant,
    warnings: Throttle,
}

impl Outage {
    pub fn new() -> Self {
        Self { backoff: Backoff::OUTAGE, since: Instant::now(), warnings: Throttle::new() }
    }

    pub async fn wait(&mut self, error: &Error) {
        self.warn(error);
        tokio::time::sleep(self.backoff.next_pause()).await;
    }

    pub fn warn(&self, error: &Error) {
        self.warnings.warn(format_args!("waiting, and nothing is lost: {error}"));
    }

    /// Whether a run that is meant to end should give up on its topic or group.
    pub fn is_for_good(&self, error: &Error) -> bool {
        use kafka::Error::{Forbidden, GroupRefused, NoTopic};
        matches!(error, Error::Kafka(NoTopic(_) | Forbidden(_) | GroupRefused(_)))
            && self.since.elapsed() > TOPIC_GRACE
    }
}
