//! The built binary against real Kafka, a real registry and real databases. Start with `tests/run`.

mod support;

mod bad_events;
mod changes;
mod contract;
mod crashes;
mod dashboard;
mod database_setup;
mod formats;
mod gaps;
mod generated;
mod kafka_log;
mod lifecycle;
mod outages;
mod owners;
mod query;
mod repeats;
mod security;
mod status;
mod times;
