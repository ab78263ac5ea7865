//! A rollup as the configuration declares it, checked and compiled.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::core::expr::Expr;
use crate::core::value::{Field, Path};

#[derive(Clone, Debug)]
pub struct Rollup {
    /// Also the table's name.
    pub name: String,
    pub topics: Vec<Arc<str>>,
    /// The path to the elements that are its events.
    pub unnest: Option<Path>,
    /// Record keys are read as binary numbers.
    pub has_int_key: bool,
    /// All of the stream's fields. Every field number below is a position in it.
    pub fields: Arc<[Field]>,
    /// For each field, what gives its value. A computed one goes by this rollup's zone.
    pub values: Vec<Expr>,
    /// The field that holds the event's time.
    pub time: usize,
    pub time_bounds: TimeBounds,
    pub bucket: Option<BucketSize>,
    pub time_zone: TimeZone,
    pub group_by: Vec<usize>,
    /// The `where` condition.
    pub condition: Option<Expr>,
    pub measures: Vec<Measure>,
    pub repeats: Option<Repeats>,
    pub keep: Option<Duration>,
    pub start: Start,
}

impl Start {
    /// Earlier events are filtered.
    pub fn time(self) -> i64 {
        if let Self::At(time) = self { time } else { i64::MIN }
    }
}

impl Rollup {
    /// Whether it is wrong without the events that compaction removes.
    pub fn needs_every_event(&self) -> bool {
        self.measures.iter().any(|measure| measure.function != Function::Latest)
    }
}

/// Event times outside these bounds come from a wrong unit or a wrong clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeBounds {
    pub not_before_us: i64,
    pub max_ahead: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BucketSize {
    /// Shorter than a day, and divides it.
    Seconds(u32),
    Day,
    Week,
    Month,
}

impl BucketSize {
    /// Its length, or for a month the least.
    pub fn length(self) -> Duration {
        match self {
            Self::Seconds(seconds) => Duration::from_secs(seconds.into()),
            Self::Day => Duration::from_hours(24),
            Self::Week => Duration::from_hours(7 * 24),
            Self::Month => Duration::from_hours(28 * 24),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Measure {
    /// Also the column's name.
    pub name: String,
    pub function: Function,
    /// Absent only in `count(*)`.
    pub argument: Option<Expr>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Count,
    /// Of an int, float or decimal, as are `Avg` and `ApproxPercentile`.
    Sum,
    Avg,
    Min,
    Max,
    Latest,
    Earliest,
    ApproxCountDistinct,
    /// With its rank, from 0 to 1.
    ApproxPercentile(f64),
}

#[derive(Clone, Debug)]
pub struct Repeats {
    pub by: Vec<usize>,
    pub window: Duration,
    pub grace: Duration,
    pub drop: bool,
    /// The user vouches that one identity stays on one partition.
    pub partitioned: bool,
}

/// Where a new rollup begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Earliest,
    Latest,
    /// An event time, in microseconds since 1970.
    At(i64),
}
