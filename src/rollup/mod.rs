//! What a rollup is, and its totals in memory.

mod spec;

pub use spec::{BucketSize, Function, Measure, Repeats, Rollup, Start, TimeBounds};
