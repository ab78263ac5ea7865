//! What tallyfold decides. Nothing here talks to Kafka, the registry or a database.

pub mod backoff;
pub mod budget;
pub mod decode;
pub mod encode;
pub mod expr;
pub mod fold;
pub mod pipeline;
pub mod problem;
pub mod progress;
pub mod rollup;
pub mod value;
