//! Lag, freshness and stopped partitions, from the tables: they cover partitions that nobody owns.
//!
//! Freshness is the whole rollup's, in every process. Lag and stops are meant to be summed, so each
//! partition is reported by its owner, or else by the oldest process that has the rollup.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::Service;
use crate::core::pipeline::Watermarks;
use crate::core::progress::{PartitionId, Progress};
use crate::services::clock::now_us;
use crate::services::metrics;
use crate::services::store::{self, Process};

const EVERY: Duration = Duration::from_secs(1);

/// What the database held when it last answered.
struct Tables {
    /// By rollup.
    progress: Vec<HashMap<PartitionId, Progress>>,
    /// The other running processes.
    peers: Vec<Process>,
}

pub async fn run(service: Arc<Service>) {
    let flush = service.plan.flush;
    for (budget, bytes) in
        [("totals", flush.max_memory_bytes), ("repeats", flush.max_repeat_memory_bytes)]
    {
        metrics::MEMORY_LIMIT.with_label_values(&[budget]).set(bytes as i64);
    }
    let nothing =
        Tables { progress: vec![HashMap::new(); service.shapes.len()], peers: Vec::new() };
    let (sender, mut tables) = watch::channel(nothing);
    let read_on = async {
        loop {
            match read(&service).await {
                Ok(tables) => drop(sender.send_replace(tables)),
                // The heartbeat and the writers report it.
                Err(error) => tracing::debug!("could not read the progress: {error}"),
            }
            tokio::time::sleep(EVERY).await;
        }
    };
    // Apart from the reading, so that the gauges move while the database hangs.
    let publish_on = async {
        loop {
            let _ = tokio::time::timeout(2 * EVERY, tables.changed()).await;
            let (watermarks, tables) = (service.watermarks.borrow().clone(), tables.borrow());
            (0..service.shapes.len())
                .for_each(|rollup| publish(&service, rollup, &watermarks, &tables));
        }
    };
    tokio::join!(read_on, publish_on);
}

async fn read(service: &Service) -> store::Result<Tables> {
    let mut snapshot = service.store.snapshot().await?;
    let mut progress = Vec::new();
    for shape in &service.shapes {
        progress.push(match snapshot.progress(shape.name()).await {
            // Its owners report it as stopped.
            Err(store::Error::Damaged(_)) => HashMap::new(),
            rows => rows?.into_iter().map(|row| (row.partition.clone(), row)).collect(),
        });
    }
    // While the database takes no writes, the others' heartbeats stand still along with ours.
    let as_of = service.identity.heartbeat_at().unwrap_or_else(now_us);
    let mut peers = snapshot.processes().await?;
    peers.retain(|process| process.is_running(as_of) && process.id != service.identity.id);
    snapshot.end().await.map(|()| Tables { progress, peers })
}

fn publish(service: &Service, rollup: usize, watermarks: &Watermarks, tables: &Tables) {
    let (shape, us) = (&service.shapes[rollup], &service.identity);
    let (name, rows) = (shape.name(), &tables.progress[rollup]);
    let peers = || tables.peers.iter().filter(|peer| peer.rollups.contains(name));
    let is_oldest = peers().all(|peer| (us.started_at, &us.id) < (peer.started_at, &peer.id));
    let is_owned_by_peer = |PartitionId { topic, number }: &PartitionId| {
        peers().any(|peer| peer.partitions.get(&**topic).is_some_and(|its| its.contains(number)))
    };
    let partitions = shape.rollup.topics.iter().flat_map(|topic| {
        let marks = watermarks.topics.get(topic);
        // A topic that was re-created may have fewer partitions than there are rows.
        let stored = || rows.keys().filter(|it| it.topic == *topic).count();
        let count = marks.map_or_else(stored, |marks| marks.partitions.len());
        (0..count as i32).map(move |number| (PartitionId::new(topic, number), marks))
    });

    let (mut lag, mut stopped, mut oldest) = (0, 0, None);
    for (partition, marks) in partitions {
        let row = rows.get(&partition);
        let seen = marks.map(|marks| &marks.partitions[partition.number as usize]);
        let owned = service.board.get(&(rollup, partition.clone())).map(|status| status.clone());
        // Our own last flush may be newer than what was read.
        let flushed = owned.as_ref().filter(|status| status.is_verified);

        let caught_up_at = row.and_then(|row| row.caught_up_at);
        let caught_up_at = caught_up_at.max(flushed.and_then(|status| status.caught_up_at));
        let since = caught_up_at.or(seen.map(|seen| seen.first_seen_at)).unwrap_or(us.started_at);
        oldest = oldest.into_iter().chain([since]).min();
        if owned.is_none() && (!is_oldest || is_owned_by_peer(&partition)) {
            continue;
        }

        let logs = row.zip(marks);
        let is_other_log = logs.is_some_and(|(row, it)| row.log.mismatch(&it.log).is_some());
        let stored = flushed.and_then(|it| it.stored_offset).or(row.map(|row| row.next_offset));
        lag += seen.map_or(0, |seen| seen.offsets_past(stored.filter(|_| !is_other_log)));
        stopped += i64::from(
            is_other_log
                || row.is_some_and(|row| {
                    row.stopped.is_some() || watermarks.missing.contains(&partition.topic)
                })
                || owned.is_some_and(|status| status.stopped.is_some()),
        );
    }
    let age_us = (now_us() - oldest.unwrap_or(us.started_at)).max(0);
    metrics::LAG.with_label_values(&[name]).set(lag);
    metrics::STOPPED.with_label_values(&[name]).set(stopped);
    metrics::FRESHNESS.with_label_values(&[name]).set(age_us as f64 / 1e6);
}
