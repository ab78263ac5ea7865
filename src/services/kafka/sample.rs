//! A look at Kafka that leaves no trace: a topic's newest records.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::{Error, Inspector, Isolation, Reader, Result};
use crate::config::KafkaSettings;
use crate::core::decode::{OwnedRecord, Record};
use crate::core::pipeline::{Fetched, ReadFailureKind};
use crate::core::progress::Bounds;

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 64 << 20;

pub struct Sample {
    /// Of every partition.
    pub bounds: Vec<Bounds>,
    /// By their timestamps. Each one's offset is its position here.
    pub records: Vec<OwnedRecord>,
    /// Each record's partition, and its offset there.
    pub places: Vec<(i32, i64)>,
}

impl Sample {
    /// About `size` records, from all partitions alike. Reading them blocks the thread.
    pub async fn take(settings: &KafkaSettings, topic: &str, size: u32) -> Result<Self> {
        let inspector = Inspector::new(settings, Isolation::Committed)?;
        let (_, bounds) = inspector.whole(topic).await?;
        let mut found =
            read_tails(Reader::new(settings, inspector.leaders())?, topic, &bounds, size)?;
        found.sort_by_key(|(_, record)| record.timestamp_ms);
        let places = found.iter().map(|(partition, record)| (*partition, record.offset)).collect();
        let records = found.into_iter().zip(0..);
        let records = records.map(|((_, record), offset)| OwnedRecord { offset, ..record });
        Ok(Self { bounds, records: records.collect(), places })
    }
}

fn read_tails(
    mut reader: Reader,
    topic: &str,
    bounds: &[Bounds],
    size: u32,
) -> Result<Vec<(i32, OwnedRecord)>> {
    let filled = || (0..).zip(bounds).filter(|(_, bounds)| bounds.end > bounds.start);
    // The last offsets may be transaction markers.
    let each = (i64::from(size) / filled().count().max(1) as i64).max(10);
    let mut open = HashSet::new();
    for (partition, bounds) in filled() {
        reader.read_from(topic, partition, bounds.start.max(bounds.end - each))?;
        open.insert(partition);
    }
    let (started, mut found, mut bytes, mut failure) = (Instant::now(), Vec::new(), 0, None);
    while !open.is_empty() && bytes < MAX_BYTES && started.elapsed() < DEADLINE {
        let was_busy = reader.read(|_, partition, run| match run {
            Fetched::Records(records) => {
                let end = bounds[partition as usize].end;
                for record in records.iter().take_while(|record| record.offset() < end) {
                    bytes += record.payload().map_or(0, <[u8]>::len);
                    found.push((partition, OwnedRecord::copy_of(record)));
                }
                if records.last().is_some_and(|last| last.offset() + 1 >= end) {
                    open.remove(&partition);
                }
            }
            Fetched::End(_) => _ = open.remove(&partition),
            Fetched::Failed(failed) => {
                open.remove(&partition);
                // Retention may just have taken the first offsets.
                if failed.kind != ReadFailureKind::OutOfRange {
                    failure = Some(failed.cause);
                }
            }
        });
        if !was_busy {
            std::thread::park_timeout(Duration::from_millis(50));
        }
    }
    let silence = (found.is_empty() && !open.is_empty()).then(|| "no record came in time".into());
    match failure.or(silence) {
        Some(cause) => Err(Error::Unavailable(format!("can't read {topic}: {cause}"))),
        None => Ok(found),
    }
}
