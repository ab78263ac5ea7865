//! The configuration file, checked and turned into a plan.

mod plan;

pub use plan::{
    DatabaseSettings, FlushSettings, HttpSettings, KafkaSettings, Plan, RegistrySettings,
    RejectSettings, Secret, Stream,
};
