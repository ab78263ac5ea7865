//! Protobuf: a table of the wanted field numbers is compiled from each message's descriptor.

mod schema;

pub use schema::{LocalSchema, message_at, message_indexes, parse_registered};
