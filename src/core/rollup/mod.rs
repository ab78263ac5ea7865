//! What a rollup is, and its totals in memory. Nothing here reads a clock or does I/O.

mod bucket;
mod cell;
mod control;
mod definition;
mod key;
mod repeats;
mod shape;
mod sketch;
mod sorted;
mod spec;
mod totals;

pub use bucket::{Bucketer, bucket_text};
pub use cell::{Aggregate, Cell, Stamp};
pub use control::{CONTROL_MODULUS, ControlTotal, Weights};
pub use definition::{Change, Definition};
pub use key::{Keys, key_values, push_key_value};
pub use repeats::{Doubt, Identity, Lacking, Remembered, RepeatMemory};
pub use shape::{Input, LAST_EVENT_AT, Shape};
pub use sketch::Sketch;
pub use sorted::SortedRows;
pub use spec::{BucketSize, Function, Measure, Repeats, Rollup, Start, TimeBounds};
pub use totals::{GROUP, Totals};

/// A duration in microseconds, the unit of all times here.
pub fn micros(duration: std::time::Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX).min(i64::MAX / 8)
}
