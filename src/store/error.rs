//! What went wrong in the database, sorted by what to do about it.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Wait. If it came from `COMMIT`, that may have committed.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// Like `Unavailable`, but it will hardly pass by itself.
    #[error(
        "the database refused the login: {0}\nhelp: check the user, password and database in `database.url`"
    )]
    Denied(String),
    /// Try again with less. If it came from `COMMIT`, that may have committed.
    #[error("the database did not answer in time: {0}")]
    TimedOut(String),
    #[error(
        "the database file does not exist or can't be opened: {0}\nhelp: check the path in `database.url`; `tallyfold run` creates the file"
    )]
    NoFile(String),
    /// A row broke a `CHECK`.
    #[error("the database refused a row: {0}")]
    Check(String),
    /// It will not pass until somebody acts.
    #[error("{0}")]
    Failed(String),
    /// The configuration does not fit what is stored.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether waiting is the remedy.
    pub fn passes(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Denied(_) | Self::TimedOut(_))
    }

    pub(super) fn statement(cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("the database refused a statement: {cause}"))
    }
}
