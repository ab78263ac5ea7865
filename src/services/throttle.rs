//! Keeps a fault that recurs from flooding the log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const WARN_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Logs a warning, or a debug line if the last warning was only just now.
    pub fn warn(&self, message: impl std::fmt::Display) {
        let mut warned_at = self.0.lock().expect("no holder panics");
        if warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!("{message}");
        } else {
            tracing::debug!("{message}");
        }
    }
}
