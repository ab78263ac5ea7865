//! tallyfold turns Kafka events into always-current totals in a SQL database, exactly once.
//!
//! The product is the binary. The library exists for its tests, benchmarks and fuzz targets and
//! has no stable interface. `docs/architecture.md` maps the modules.

pub mod check;
pub mod cli;
pub mod config;
pub mod decode;
pub mod demo;
pub mod encode;
pub mod error;
pub mod expr;
pub mod fold;
pub mod http;
pub mod init;
pub mod input;
pub mod kafka;
pub mod metrics;
pub mod pipeline;
pub mod progress;
pub mod recount;
pub mod registry;
pub mod report;
mod request;
pub mod rollup;
pub mod store;
pub mod trial;
pub mod value;
