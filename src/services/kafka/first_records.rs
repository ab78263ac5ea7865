//! Looking at single records: the first that each partition holds from some offset on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::{Error, Reader, Result};
use crate::config::KafkaSettings;
use crate::core::fold::anchor_of;
use crate::core::pipeline::{Fetched, ReadFailureKind};
use crate::core::progress::{Anchor, Bounds};

impl Reader {
    /// A partition that has no such record is left out, and so is one whose offset is not in its
    /// log. It blocks.
    pub fn first_records(
        &mut self,
        topic: &str,
        mut offsets: BTreeMap<i32, i64>,
        patience: Duration,
    ) -> Result<BTreeMap<i32, Anchor>> {
        offsets.iter().try_for_each(|(partition, at)| self.read_from(topic, *partition, *at))?;
        let (mut found, mut heard_at) = (BTreeMap::new(), Instant::now());
        while !offsets.is_empty() {
            let (mut answered, mut failure) = (Vec::new(), None);
            let has_read = self.read(|_, partition, run| {
                if offsets.remove(&partition).is_some() {
                    answered.push(partition);
                    match run {
                        Fetched::Records(records) => {
                            _ = found.insert(partition, anchor_of(&records[0]))
                        }
                        Fetched::Failed(failed) if failed.kind != ReadFailureKind::OutOfRange => {
                            failure = Some((partition, failed.cause))
                        }
                        _ => {}
                    }
                }
            });
            if let Some((partition, cause)) = failure {
                return Err(Error::Unavailable(format!(
                    "{topic}/{partition} can't be read: {cause}"
                )));
            }
            for partition in answered {
                self.stop(topic, partition)?;
                heard_at = Instant::now();
            }
            if heard_at.elapsed() > patience {
                return Err(Error::Unavailable(format!(
                    "{topic} gave no records for {patience:?}"
                )));
            }
            if !has_read {
                std::thread::park_timeout(Duration::from_millis(100));
            }
        }
        Ok(found)
    }
}

/// For each partition, the timestamp of its first record.
pub async fn first_timestamps(
    settings: &KafkaSettings,
    brokers: usize,
    topic: &str,
    bounds: &[Bounds],
) -> Result<Vec<Option<i64>>> {
    let filled = (0..).zip(bounds).filter(|(_, bounds)| bounds.end > bounds.start);
    let offsets = filled.map(|(partition, bounds)| (partition, bounds.start)).collect();
    let (settings, topic) = (settings.clone(), topic.to_owned());
    let (sender, answer) = tokio::sync::oneshot::channel();
    // Each new rollup with `repeats` asks, and a reader takes much memory.
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    let turn = ONE_AT_A_TIME.acquire().await;
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        // The answer goes out before the reader is closed, which takes a while.
        let mut reader = Reader::new(&settings, brokers);
        let reader = reader.as_mut().map_err(|error| error.clone());
        let _ = sender
            .send(reader.and_then(|it| it.first_records(&topic, offsets, Duration::from_secs(15))));
    });
    let found = answer.await.map_err(|error| Error::Fatal(error.to_string()))??;
    Ok((0..bounds.len() as i32).map(|partition| found.get(&partition)?.timestamp_ms).collect())
}
