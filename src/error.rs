//! Why a command that joins several services failed.

use crate::config::ConfigError;
use crate::{kafka, store};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    #[error(transparent)]
    Config(#[from] Box<ConfigError>),
    #[error(transparent)]
    Registry(#[from] crate::registry::RegistryError),
    /// The command line or the configuration is at fault.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Usage(_)
                | Self::Config(_)
                | Self::Store(store::Error::Refused(_))
                | Self::Kafka(kafka::Error::Settings(_))
        )
    }

    /// Whether waiting can mend it.
    pub fn passes(&self) -> bool {
        match self {
            Self::Store(error) => error.passes(),
            Self::Kafka(error) => {
                !matches!(error, kafka::Error::Settings(_) | kafka::Error::Fatal(_))
            }
            _ => false,
        }
    }

    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Store(store::Error::Denied(_)) | Self::Kafka(kafka::Error::Denied(_)))
    }
}
