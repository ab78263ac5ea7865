//! How long to doubt "not found", which a replica also says of a schema that was just registered.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::services::clock;

/// How far behind a replica is allowed to be.
const GRACE: Duration = Duration::from_secs(5);
/// How often a topic waits in vain for that long, whatever its records' timestamps say.
const RENEWED_AFTER: Duration = Duration::from_secs(60);
const MAX_UNKNOWN_IDS_A_SECOND: u32 = 100;

/// One topic's.
#[derive(Default)]
pub struct Grace {
    spent_at: Mutex<Option<Instant>>,
}

impl Grace {
    /// How long to go on asking for an id. `last_missed` is how long ago it was last given up.
    pub fn for_record(&self, timestamp_ms: Option<i64>, last_missed: Option<Duration>) -> Duration {
        if last_missed.is_some_and(|ago| ago < RENEWED_AFTER) {
            return Duration::ZERO;
        }
        if is_renewed(*self.spent_at.lock().unwrap_or_else(PoisonError::into_inner)) {
            return GRACE;
        }
        // A schema is older than its records. Waiting until a record is that old keeps a partition
        // only that far behind, however many wrong ids it has. A far-off time says nothing.
        let grace_ms = GRACE.as_millis() as i64;
        let now_ms = clock::now_us() / 1000;
        match timestamp_ms.map(|timestamp_ms| timestamp_ms.saturating_sub(now_ms)) {
            Some(ahead_ms) if (-grace_ms..grace_ms).contains(&ahead_ms) => {
                Duration::from_millis((grace_ms + ahead_ms) as u64)
            }
            _ => Duration::ZERO,
        }
    }

    /// Notes that waiting was in vain.
    pub fn spend(&self) {
        let mut spent_at = self.spent_at.lock().unwrap_or_else(PoisonError::into_inner);
        if is_renewed(*spent_at) {
            *spent_at = Some(Instant::now());
        }
    }
}

fn is_renewed(spent_at: Option<Instant>) -> bool {
    spent_at.is_none_or(|at| at.elapsed() >= RENEWED_AFTER)
}

/// Keeps ever new wrong ids from flooding the registry.
#[derive(Default)]
pub struct RateLimit {
    /// When the current second ends, and the ids that were given up in it.
    second: tokio::sync::Mutex<Option<(Instant, u32)>>,
}

impl RateLimit {
    /// It waits seldom and long, so that a worker holds the partition and serves its others.
    pub async fn count_unknown_id(&self) {
        let mut second = self.second.lock().await;
        second.take_if(|(end, _)| *end <= Instant::now());
        let (end, count) = second.get_or_insert((Instant::now() + Duration::from_secs(1), 0));
        *count += 1;
        if *count >= MAX_UNKNOWN_IDS_A_SECOND {
            tokio::time::sleep_until(*end).await;
        }
    }
}
