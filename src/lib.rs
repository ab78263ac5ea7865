//! tallyfold turns Kafka events into always-current totals in a SQL database, exactly once.
//!
//! The product is the binary. The library exists for its tests, benchmarks and fuzz targets and
//! has no stable interface. `docs/architecture.md` maps the modules.

pub mod cli;
pub mod commands;
pub mod config;
pub mod core;
pub mod error;
pub mod services;
