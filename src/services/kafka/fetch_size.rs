//! How much a reader fetches at a time. Every broker can have a reply under way, so they share one
//! size between them.

use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::ClientConfig;

const ALL_FETCHES_BYTES: usize = 1 << 20;
const SMALLEST_FETCH_BYTES: usize = 32 << 10;
/// A reply is unpacked until it takes this many times the size of a fetch.
const MOST_GROWTH: usize = 24;

static REPLY_ROOM: AtomicUsize = AtomicUsize::new(ALL_FETCHES_BYTES * MOST_GROWTH);

/// No further batch of a reply is unpacked once it takes this many bytes.
pub fn reply_room() -> usize {
    REPLY_ROOM.load(Ordering::Relaxed)
}

/// For partitions on so many brokers, unless the user has set a size.
pub(super) fn limit_fetches(config: &mut ClientConfig, brokers: usize) {
    let share = (ALL_FETCHES_BYTES / brokers.max(1)).max(SMALLEST_FETCH_BYTES);
    let asked = config.get("fetch.max.bytes").map_or(share.to_string(), String::from);
    let bytes = asked.parse().unwrap_or(share);
    // librdkafka wants a fetch to hold the largest message, though brokers send any first batch whole.
    config
        .set("fetch.max.bytes", asked)
        .set("message.max.bytes", bytes.clamp(1000, 1_000_000).to_string());
    let receives = config.get("receive.message.max.bytes").and_then(|it| it.parse().ok());
    if receives.is_some_and(|most: usize| most < bytes.saturating_add(512)) {
        config.remove("receive.message.max.bytes");
    }
    REPLY_ROOM.store(bytes.saturating_mul(MOST_GROWTH), Ordering::Relaxed);
}
