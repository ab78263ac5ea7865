//! Why a command that joins several services failed.

use crate::config::ConfigError;
use crate::core::problem::Problem;
use crate::services::registry::RegistryError;
use crate::services::{kafka, store};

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
    Registry(#[from] RegistryError),
    /// The command line or the configuration is at fault.
    #[error(transparent)]
    Usage(Problem),
    #[error(transparent)]
    Failed(#[from] Problem),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.problem()
    }
}

impl Error {
    pub fn usage(problem: impl Into<Problem>) -> Self {
        Self::Usage(problem.into())
    }

    pub fn failed(problem: impl Into<Problem>) -> Self {
        Self::Failed(problem.into())
    }

    pub fn problem(&self) -> Problem {
        match self {
            Error::Store(error) => error.problem(),
            Error::Kafka(error) => error.problem(),
            Error::Config(error) => {
                Problem { message: error.to_string(), ..error.problem().clone() }
            }
            Error::Registry(error) => error.to_string().into(),
            Error::Usage(problem) | Error::Failed(problem) => problem.clone(),
        }
    }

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
