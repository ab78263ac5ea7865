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
    /// The books are missing or contradict each other.
    #[error("{0}")]
    Damaged(String),
    /// The configuration does not fit what is stored.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether waiting is the remedy.
    pub fn passes(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Denied(_) | Self::TimedOut(_))
    }

    pub(super) fn damaged(rollup: &str, damage: &str) -> Self {
        Self::Damaged(format!(
            "the books of {rollup} are damaged, and going on could lose or double events: {damage}\n\
             help: restore all tables from one backup; or rename the table to keep its rows, and \
             `tallyfold rebuild {rollup}` fills a new one with only what Kafka still holds"
        ))
    }

    pub(super) fn not_upgraded() -> Self {
        Self::Refused(
            "the database is still in storage format 1\n\
             help: start this version's `tallyfold run` first, which upgrades it"
                .into(),
        )
    }

    pub(super) fn statement(cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("the database refused a statement: {cause}"))
    }
}
