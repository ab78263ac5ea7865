//! Whether the log still continues what a rollup has counted. The rules are those of
//! [`Progress::obstacle`] and [`crate::core::progress::Anchor`], by which lanes go too.

use std::collections::BTreeMap;

use super::Log;
use crate::core::progress::{Bounds, LogId, Progress, Stop};
use crate::error::Result;

/// A topic as it is now. It must be newer than the progress that it is compared with.
pub struct Extent {
    pub id: LogId,
    /// Of every partition.
    pub bounds: Vec<Bounds>,
}

impl Extent {
    /// A re-created topic may have fewer partitions.
    pub fn bounds_of(&self, partition: i32) -> Bounds {
        self.bounds.get(partition as usize).copied().unwrap_or(Bounds { start: 0, end: 0 })
    }

    /// By partition, why counting can't go on from the stored offset.
    pub async fn obstacles(
        &self,
        log: &mut impl Log,
        rows: &[Progress],
    ) -> Result<BTreeMap<i32, Stop>> {
        let (mut stops, mut anchors) = (BTreeMap::new(), Vec::new());
        for row in rows {
            let bounds = self.bounds_of(row.partition);
            match row.obstacle(&self.id, bounds) {
                Some(stop) => drop(stops.insert(row.partition, stop)),
                None => anchors.extend(row.anchor_within(bounds).map(|anchor| (row, anchor))),
            }
        }
        let wanted = anchors.iter().map(|(row, anchor)| (row.partition, anchor.offset));
        let found = log.records_from(wanted.collect()).await?;
        for (row, anchor) in anchors {
            let (found, counted_to) = (found.get(&row.partition).copied(), row.next_offset);
            if anchor.is_contradicted_by(found, counted_to, row.truncated_at.is_some()) {
                stops.insert(row.partition, Stop::Truncated { counted_to, end: None });
            }
        }
        Ok(stops)
    }
}
