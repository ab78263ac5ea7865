//! The world outside, each part behind typed operations.

pub mod clock;
pub mod kafka;
pub mod metrics;
pub mod registry;
mod request;
pub mod spill;
pub mod store;
pub mod throttle;
