//! What a rollup that is new needs to know of a topic.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Plan;
use crate::core::progress::Bounds;
use crate::core::rollup::Rollup;
use crate::error::Result;
use crate::services::kafka::{self, Inspector};
use crate::services::store::{Beginning, Growth};

/// Had partitions been there, so many records would not all have missed them.
const MISSED_RECORDS: i64 = 100;
/// Before an added partition's first record, some keys have already moved among the others.
const MARGIN_MS: i64 = 1000;

pub async fn beginning(
    plan: &Plan,
    inspector: &Inspector,
    rollup: &Rollup,
    name: &Arc<str>,
) -> Result<Beginning> {
    let (topic, bounds) = inspector.whole(name).await?;
    let is_compacted = inspector.is_compacted(name, Duration::ZERO).await.unwrap_or(false);
    let growth = match rollup.repeats {
        Some(_) => growth(plan, inspector, name, &bounds).await?,
        None => None,
    };
    Ok(Beginning { topic: name.clone(), log: topic.log, bounds, is_compacted, growth })
}

/// Kafka keeps no record of added partitions. But they are always the last ones, and their logs
/// begin when the others are well under way.
async fn growth(
    plan: &Plan,
    inspector: &Inspector,
    topic: &str,
    bounds: &[Bounds],
) -> Result<Option<Growth>> {
    let records: i64 = bounds.iter().map(|bounds| bounds.end - bounds.start).sum();
    if records < MISSED_RECORDS || bounds[1..].last().is_none_or(|last| last.start > 0) {
        return Ok(None);
    }
    let first_times =
        kafka::first_timestamps(&plan.kafka, inspector.leaders(), topic, bounds).await?;
    let (count, all) = (bounds.len() as i64, Vec::from_iter(0..bounds.len() as i32));
    let offsets_at = async |time_ms| {
        let offsets = inspector.offsets_at(topic, &all, time_ms).await?.into_iter().zip(bounds);
        Result::Ok(Vec::from_iter(offsets.map(|(offset, bounds)| offset.unwrap_or(bounds.end))))
    };
    let (mut began_ms, mut grew_ms) = (i64::MAX, Vec::new());
    for first_added in (1..bounds.len()).rev().take_while(|at| bounds[*at].start == 0) {
        began_ms = began_ms.min(first_times[first_added].unwrap_or(i64::MAX));
        if first_times[first_added - 1].is_none_or(|earlier| earlier >= began_ms)
            || began_ms == i64::MAX
        {
            continue;
        }
        let offsets = offsets_at(began_ms).await?;
        let before: i64 =
            offsets.iter().zip(bounds).map(|(offset, bounds)| offset - bounds.start).sum();
        let their_share = before * (count - first_added as i64) / count;
        if before >= MISSED_RECORDS && their_share >= MISSED_RECORDS / 5 {
            grew_ms.push(began_ms);
        }
    }
    let (Some(last_ms), Some(first_ms)) = (grew_ms.first(), grew_ms.last()) else {
        return Ok(None);
    };
    Ok(Some(Growth {
        offsets: offsets_at(first_ms - MARGIN_MS).await?,
        last_at_us: last_ms.saturating_mul(1000),
    }))
}
