//! Whether this process can do its work. Each part reports for itself, so that one part's success
//! never hides another's trouble. `/readyz` and `tallyfold_service_up` both follow from here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::services::{kafka, metrics};

/// Longer than any pause between two attempts at something that keeps failing.
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(10);

/// Why a process is not ready. Anybody may read `/readyz`, so these texts are fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Trouble {
    #[error("it is starting")]
    Starting,
    #[error("it is stopping")]
    Stopping,
    #[error("it is joining the consumer group")]
    Joining,
    #[error("Kafka is unavailable")]
    KafkaUnavailable,
    #[error("Kafka does not let it join the consumer group")]
    GroupRefused,
    #[error("a topic does not exist")]
    TopicMissing,
    #[error("Kafka does not let it read a topic")]
    TopicForbidden,
    #[error("the database takes no writes")]
    DatabaseUnavailable,
}

impl Trouble {
    pub(super) fn of(error: &Error) -> Self {
        match error {
            Error::Kafka(kafka::Error::GroupRefused(_)) => Self::GroupRefused,
            Error::Kafka(kafka::Error::NoTopic(_)) => Self::TopicMissing,
            Error::Kafka(kafka::Error::Forbidden(_)) => Self::TopicForbidden,
            Error::Kafka(_) => Self::KafkaUnavailable,
            _ => Self::DatabaseUnavailable,
        }
    }

    fn service(self) -> Option<&'static str> {
        match self {
            Self::Starting | Self::Stopping | Self::Joining => None,
            Self::DatabaseUnavailable => Some("database"),
            Self::KafkaUnavailable
            | Self::GroupRefused
            | Self::TopicMissing
            | Self::TopicForbidden => Some("kafka"),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Lifecycle {
    /// Kafka and the database have not both answered yet.
    #[default]
    Starting,
    Running,
    Stopping,
}

#[derive(Default)]
pub struct Health(Mutex<State>);

#[derive(Default)]
struct State {
    phase: Lifecycle,
    reporters: usize,
    /// By reporter, each with the time at which it lapses, if it does.
    troubles: BTreeMap<usize, (Trouble, Option<Instant>)>,
}

/// One part's say in the process's health. It ends when this is dropped.
pub(super) struct Reporter {
    health: Arc<Health>,
    number: usize,
}

impl Health {
    /// The process is ready when there are none.
    pub fn troubles(&self) -> BTreeSet<Trouble> {
        // One may have lapsed, which the gauges must show too.
        self.change(|state| state.troubles())
    }

    pub(super) fn enter(&self, phase: Lifecycle) {
        self.change(|state| state.phase = phase);
    }

    pub(super) fn reporter(self: &Arc<Self>, at_first: Option<Trouble>) -> Reporter {
        let number = self.change(|state| {
            state.reporters += 1;
            state.reporters
        });
        let reporter = Reporter { health: self.clone(), number };
        reporter.set(at_first);
        reporter
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock().expect("no holder panics");
        let outcome = change(&mut state);
        let troubles = state.troubles();
        for service in ["kafka", "database"] {
            let is_up = troubles.iter().all(|trouble| trouble.service() != Some(service));
            if is_up && state.phase == Lifecycle::Starting {
                // Not known yet. Removing fails only if there is nothing to remove.
                let _ = metrics::SERVICE_UP.remove_label_values(&[service]);
            } else {
                metrics::SERVICE_UP.with_label_values(&[service]).set(is_up.into());
            }
        }
        outcome
    }
}

impl State {
    fn troubles(&self) -> BTreeSet<Trouble> {
        let of_phase = match self.phase {
            Lifecycle::Starting => Some(Trouble::Starting),
            Lifecycle::Running => None,
            Lifecycle::Stopping => Some(Trouble::Stopping),
        };
        let now = Instant::now();
        let standing = self.troubles.values().filter(|(_, until)| until.is_none_or(|it| now < it));
        standing.map(|(trouble, _)| *trouble).chain(of_phase).collect()
    }
}

impl Reporter {
    /// It stands until the next report.
    pub fn set(&self, trouble: Option<Trouble>) {
        self.health.change(|state| match trouble {
            Some(trouble) => state.troubles.insert(self.number, (trouble, None)),
            None => state.troubles.remove(&self.number),
        });
    }

    /// It lapses unless it is repeated, since the work that failed may pass to another process.
    pub fn failed(&self, trouble: Trouble) {
        let until = Instant::now() + FAILURE_COUNTS_FOR;
        self.health.change(|state| state.troubles.insert(self.number, (trouble, Some(until))));
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.set(None);
    }
}
