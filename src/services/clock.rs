//! The clocks, which the core is told and never reads.

use crate::core::pipeline::Now;

pub fn now() -> Now {
    Now { instant: std::time::Instant::now(), unix_us: now_us() }
}

/// Microseconds since 1970.
pub fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}
