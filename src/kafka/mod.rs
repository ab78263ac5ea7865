//! Kafka, through librdkafka.
//!
//! Owning partitions and reading them are apart: a [`Member`] takes part in the group and never
//! fetches, and a [`Reader`] fetches from any offset and belongs to no group. So a partition can be
//! held, rewound or read twice at once without touching a rebalance.

mod bookmark;
mod client;
mod embedded;
mod fetcher;
mod first_records;
mod group;
mod inspector;
mod member;
mod oidc;
mod publisher;
mod raw;
mod reader;
mod run;
mod sample;
mod tokens;

pub use client::{Context, client_config, create};
pub use embedded::start_embedded_broker;
pub use first_records::first_timestamps;
pub use group::{Group, Mark};
pub use inspector::{Inspector, Isolation};
pub use member::{Member, Membership, Rebalance};
pub use publisher::{Publisher, Undelivered};
pub use raw::Message;
pub use reader::Reader;
pub use run::{Failure, Run};
pub use sample::Sample;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("Kafka is unavailable: {0}")]
    Unavailable(String),
    #[error("Kafka refused the login: {0}\nhelp: check the credentials in `kafka.properties`")]
    Denied(String),
    #[error("the Kafka topic {0} does not exist\nhelp: create it, or mend the stream's `topic`")]
    NoTopic(String),
    #[error("Kafka does not let this user see the topic {0}\nhelp: grant Describe and Read on it")]
    Forbidden(String),
    /// The cause ends in a line of help.
    #[error("Kafka does not let this process join the group {group}: {cause}")]
    GroupRefused { group: String, cause: &'static str },
    #[error("`kafka.properties` is invalid: {0}")]
    Settings(String),
    #[error("the Kafka client failed for good: {0}")]
    Fatal(String),
}
