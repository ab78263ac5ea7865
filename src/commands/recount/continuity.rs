//! Whether the log still continues what a rollup has counted. The rules are those of
//! [`Progress::obstacle`] and [`crate::core::progress::Anchor`], by which lanes go too.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Log;
use crate::core::progress::{Bounds, LogId, PartitionId, Progress, Stop};
use crate::error::Result;

/// A topic as it is now.
pub struct Extent {
    pub id: LogId,
    /// Of every partition.
    pub bounds: Vec<Bounds>,
}

/// Those of the topics that some progress rows name. They are newer than the rows.
pub struct Extents(BTreeMap<Arc<str>, Extent>);

impl Extents {
    pub async fn of(log: &mut impl Log, rows: &[Progress]) -> Result<Self> {
        let mut extents = BTreeMap::new();
        for topic in rows.iter().map(|row| &row.partition.topic) {
            if !extents.contains_key(topic) {
                extents.insert(topic.clone(), log.extent(topic).await?);
            }
        }
        Ok(Self(extents))
    }

    pub fn log_of(&self, partition: &PartitionId) -> &LogId {
        &self.0[&partition.topic].id
    }

    /// A re-created topic may have fewer partitions.
    pub fn bounds_of(&self, partition: &PartitionId) -> Bounds {
        let bounds = self.0[&partition.topic].bounds.get(partition.number as usize);
        bounds.copied().unwrap_or(Bounds { start: 0, end: 0 })
    }

    /// By partition, why counting can't go on from the stored offset.
    pub async fn obstacles(
        &self,
        log: &mut impl Log,
        rows: &[Progress],
    ) -> Result<BTreeMap<PartitionId, Stop>> {
        let (mut stops, mut anchors) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for row @ Progress { partition, .. } in rows {
            let bounds = self.bounds_of(partition);
            if let Some(stop) = row.obstacle(self.log_of(partition), bounds) {
                stops.insert(partition.clone(), stop);
            } else if let Some(anchor) = row.anchor_within(bounds) {
                anchors.entry(&partition.topic).or_default().push((row, anchor));
            }
        }
        for (topic, anchors) in anchors {
            let wanted = anchors.iter().map(|(row, anchor)| (row.partition.number, anchor.offset));
            let found = log.records_from(topic, wanted.collect()).await?;
            for (row, anchor) in anchors {
                let (found, counted_to) =
                    (found.get(&row.partition.number).copied(), row.next_offset);
                if anchor.is_contradicted_by(found, counted_to, row.truncated_at.is_some()) {
                    stops.insert(row.partition.clone(), Stop::Truncated { counted_to, end: None });
                }
            }
        }
        Ok(stops)
    }
}
