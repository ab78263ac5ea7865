//! Pauses between attempts, each twice as long as the last.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// For Kafka or a database that is down.
    pub const OUTAGE: Self = Self::new(Duration::from_millis(50), Duration::from_secs(1));

    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = self.longest.min(pause * 2);
        pause
    }
}
