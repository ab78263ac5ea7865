//! How many rows a second the database should expect.

use super::{Finding, events, subject};
use crate::commands::trial::Trial;
use crate::config::{Plan, Stream};
use crate::core::rollup::Totals;
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::kafka::{Inspector, Sample};
use crate::services::registry::Registry;

const WINDOW_SECONDS: i64 = 600;
/// Enough flushes for an average.
const MAX_FLUSHES: usize = 2_000;

/// Folds the sample in flushes of the size that the topic's present rate would give.
pub async fn estimate(
    plan: &Plan,
    stream: &Stream,
    topic: &str,
    sample: &Sample,
    inspector: &Inspector,
    registry: Option<&Registry>,
) -> Result<Vec<Finding>> {
    let partitions = Vec::from_iter(0..sample.bounds.len() as i32);
    let since_ms = now_us() / 1000 - WINDOW_SECONDS * 1000;
    let firsts = inspector.offsets_at(topic, &partitions, since_ms).await?;
    let recent = firsts.into_iter().zip(&sample.bounds);
    let recent: i64 = recent.filter_map(|(first, bounds)| Some((bounds.end - first?).max(0))).sum();
    if recent == 0 {
        let text = "no event is from the last ten minutes, so there is no rate to go by";
        return Ok(vec![Finding::ok(subject("stream", &stream.name, stream, topic), text)]);
    }
    let rate = recent as f64 / WINDOW_SECONDS as f64;
    let in_a_flush = ((rate * plan.flush.interval.as_secs_f64()).round() as usize).max(1);

    let mut trial = Trial::new(stream, topic, &stream.encoding, registry.map(Registry::schemas));
    let size = in_a_flush.min(sample.records.len());
    let flushes = sample.records.chunks_exact(size).take(MAX_FLUSHES);
    let records = flushes.len() * size;
    for flush in flushes {
        events::fold(&mut trial, flush, registry).await?;
        trial.seal();
    }
    let bound = if size < in_a_flush { "at most" } else { "about" };
    let findings = trial.finish().into_iter().map(|outcome| {
        let rows: usize = outcome.totals.iter().map(Totals::len).sum();
        let rows = rate * rows as f64 / records as f64;
        let text = format!(
            "expect {bound} {} rows a second, from the last ten minutes' {} records a second",
            rounded(rows),
            rounded(rate),
        );
        Finding::ok(subject("rollup", outcome.shape.name(), stream, topic), text)
    });
    Ok(findings.collect())
}

fn rounded(rate: f64) -> String {
    let places = if rate < 10.0 { 2 } else { 0 };
    format!("{rate:.places$}")
}
