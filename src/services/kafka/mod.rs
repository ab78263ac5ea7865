//! Kafka, through librdkafka.
//!
//! Owning partitions and reading them are apart: a [`Member`] takes part in the group and never
//! fetches, and a [`Reader`] fetches from any offset and belongs to no group. So a partition can be
//! held, rewound or read twice at once without touching a rebalance.

mod answers;
mod bookmark;
mod client;
mod embedded;
mod fetch_size;
mod fetched;
mod fetcher;
mod first_records;
mod group;
mod inspector;
mod member;
mod oidc;
mod publisher;
mod raw;
mod reader;
mod sample;
mod tokens;

pub use client::{Context, client_config, create};
pub use embedded::start_embedded_brokers;
pub use fetch_size::reply_room;
pub use first_records::first_timestamps;
pub use group::{Group, Mark};
pub use inspector::{Inspector, Isolation};
pub use member::{Member, MemberState, Rebalance};
pub use publisher::{Publisher, Undelivered};
pub use raw::Message;
pub use reader::Reader;
pub use sample::Sample;

use crate::core::problem::Problem;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.problem())]
pub enum Error {
    Unavailable(String),
    Denied(String),
    NoTopic(String),
    Forbidden(String),
    GroupRefused(Problem),
    Settings(String),
    Fatal(String),
}

impl Error {
    pub fn problem(&self) -> Problem {
        match self {
            Self::Unavailable(cause) => format!("Kafka is unavailable: {cause}").into(),
            Self::Denied(cause) => Problem::new(format!("Kafka refused the login: {cause}"))
                .help("check the credentials in `kafka.properties`"),
            Self::NoTopic(topic) => Problem::new(format!("the Kafka topic {topic} does not exist"))
                .help("create it, or mend the stream's `topic`"),
            Self::Forbidden(topic) => {
                Problem::new(format!("Kafka does not let this user see the topic {topic}"))
                    .help("grant Describe and Read on it")
            }
            Self::GroupRefused(problem) => problem.clone(),
            Self::Settings(cause) => format!("`kafka.properties` is invalid: {cause}").into(),
            Self::Fatal(cause) => format!("the Kafka client failed for good: {cause}").into(),
        }
    }
}
