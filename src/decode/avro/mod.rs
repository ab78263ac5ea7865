//! Avro: a plan that skips or reads each field is compiled from each writer's schema.

mod local;
mod schema;

pub use local::LocalSchema;
pub use schema::{Logical, Member, Node, NodeId, Schema};
