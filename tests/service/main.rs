//! The built binary against real Kafka, a real registry and real databases. Start with `tests/run`.

mod support;

mod addresses;
mod authorities;
mod bad_events;
mod changes;
mod check;
mod contract;
mod crashes;
mod dashboard;
mod database_setup;
mod demo;
mod encodings;
mod files;
mod formats;
mod gaps;
mod generated;
mod health;
mod init;
mod kafka_log;
mod lifecycle;
mod outages;
mod owners;
mod query;
mod recipes;
mod recounts;
mod registry;
mod repeats;
mod schemas;
mod security;
mod static_members;
mod status;
mod strangers;
mod times;
mod tokens;
