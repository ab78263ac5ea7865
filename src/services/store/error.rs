//! What went wrong in the database, sorted by what to do about it.

use crate::core::problem::Problem;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.problem())]
pub enum Error {
    /// Wait. If it came from `COMMIT`, that may have committed.
    Unavailable(String),
    /// Like `Unavailable`, but it will hardly pass by itself.
    Denied(String),
    /// Try again with less. If it came from `COMMIT`, that may have committed.
    TimedOut(String),
    /// Wait for somebody's lock. Other tables are well.
    Locked(String),
    NoFile(String),
    /// A row's value or size is at fault, and other rows would do.
    Unstorable(String),
    /// A column takes no null. That is the table's fault unless a null was offered.
    NotNull(String),
    /// It will not pass until somebody acts.
    Failed(Problem),
    /// The books are missing or contradict each other.
    Damaged(Problem),
    /// The configuration does not fit what is stored.
    Refused(Problem),
}

impl Error {
    pub fn problem(&self) -> Problem {
        match self {
            Self::Unavailable(cause) => format!("the database is unavailable: {cause}").into(),
            Self::Denied(cause) => Problem::new(format!("the database refused the login: {cause}"))
                .help("check the user, password and database in `database.url`"),
            Self::TimedOut(cause) => format!("the database did not answer in time: {cause}").into(),
            Self::Locked(cause) => format!("another session holds a lock: {cause}").into(),
            Self::NoFile(cause) => Problem::new(format!(
                "the database file does not exist or can't be opened: {cause}"
            ))
            .help("check the path in `database.url`; `tallyfold run` creates the file"),
            Self::Unstorable(cause) | Self::NotNull(cause) => {
                format!("the database refused a row: {cause}").into()
            }
            Self::Failed(problem) | Self::Damaged(problem) | Self::Refused(problem) => {
                problem.clone()
            }
        }
    }

    /// Whether waiting is the remedy.
    pub fn passes(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Denied(_) | Self::TimedOut(_) | Self::Locked(_))
    }

    /// No event is to blame for a row of the books that is refused.
    pub(super) fn in_books(self) -> Self {
        if let Self::Unstorable(_) = self { Self::Failed(self.problem()) } else { self }
    }

    pub(super) fn damaged(rollup: &str, damage: &str) -> Self {
        Self::Damaged(Problem::new(format!("the books of {rollup} are damaged, and going on could lose or double events: {damage}")).help(format!("restore all tables from one backup; or rename the table to keep its rows, and \
             `tallyfold rebuild {rollup}` fills a new one with only what Kafka still holds")))
    }

    pub(super) fn not_upgraded() -> Self {
        Self::Refused(
            Problem::new("the database is still in storage format 1")
                .help("start this version's `tallyfold run` first, which upgrades it"),
        )
    }

    pub(super) fn statement(cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("the database refused a statement: {cause}").into())
    }
}
