//! A stream's records as Kafka holds them.

use std::collections::BTreeMap;
use std::ops::Bound::Included;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::{Extent, Log, Sink};
use crate::config::{KafkaSettings, Plan, Stream};
use crate::core::decode::{OwnedRecord, Record};
use crate::core::fold::{Folder, Lane};
use crate::core::pipeline::{Fetched, ReadFailureKind};
use crate::core::progress::{Anchor, PartitionId};
use crate::error::{Error, Result};
use crate::services::kafka::{self, Inspector, Isolation, Reader};
use crate::services::registry::Registry;

/// A command gives up once Kafka has given nothing for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// It must be used on the thread that made it, which it blocks while it waits for records.
pub struct KafkaLog {
    pub(super) inspector: Inspector,
    settings: KafkaSettings,
    /// It is made when first needed, by when the inspector knows the brokers.
    reader: Option<Reader>,
    topics: BTreeMap<Arc<str>, TopicFolder>,
    /// It is lengthened and moved by the offsets that are read.
    bar: ProgressBar,
}

struct TopicFolder {
    folder: Folder,
    registry: Option<Registry>,
}

impl KafkaLog {
    pub fn new(plan: &Plan, stream: &Stream, bar: ProgressBar) -> Result<Self> {
        let registry = Registry::of(plan)?;
        let topics = stream.topics.iter().map(|topic| {
            let registry = registry.as_ref().map(|it| it.for_topic(topic));
            let decoder = stream.decoder(topic, registry.as_ref().map(Registry::schemas));
            (topic.clone(), TopicFolder { folder: Folder::new(decoder), registry })
        });
        Ok(Self {
            inspector: Inspector::new(&plan.kafka, Isolation::Uncommitted)?,
            settings: plan.kafka.clone(),
            reader: None,
            topics: topics.collect(),
            bar,
        })
    }

    /// Reads on from the first offset of each range that the log still holds.
    async fn seek(
        &mut self,
        ranges: &mut BTreeMap<PartitionId, Range<i64>>,
        partitions: &[PartitionId],
    ) -> Result<()> {
        for partitions in partitions.chunk_by(|one, next| one.topic == next.topic) {
            let (topic, numbers) =
                (&partitions[0].topic, Vec::from_iter(partitions.iter().map(|it| it.number)));
            for (partition, bounds) in
                partitions.iter().zip(self.inspector.bounds(topic, &numbers).await?)
            {
                let Some(range) = ranges.get_mut(partition) else { continue };
                // Without a leader there are no bounds; the reader waits for one.
                let start = bounds.map_or(range.start, |bounds| bounds.start.max(range.start));
                self.bar.inc(start.min(range.end).abs_diff(range.start));
                range.start = start;
                if range.is_empty() || bounds.is_some_and(|bounds| bounds.end <= start) {
                    ranges.remove(partition);
                } else {
                    let reader = reader(&mut self.reader, &self.settings, &self.inspector)?;
                    reader.read_from(topic, partition.number, start)?;
                }
            }
        }
        Ok(())
    }
}

fn wait_for(partition: &PartitionId, silent_since: Instant) -> Result<()> {
    if silent_since.elapsed() > SILENCE_LIMIT {
        let cause = format!("{} gave no records for {SILENCE_LIMIT:?}", partition.topic);
        return Err(kafka::Error::Unavailable(cause).into());
    }
    std::thread::park_timeout(LOOK_EVERY);
    Ok(())
}

fn reader<'a>(
    reader: &'a mut Option<Reader>,
    settings: &KafkaSettings,
    inspector: &Inspector,
) -> Result<&'a mut Reader> {
    Ok(match reader {
        Some(reader) => reader,
        none => none.insert(Reader::new(settings, inspector.leaders())?),
    })
}

impl Log for KafkaLog {
    async fn extent(&mut self, topic: &str) -> Result<Extent> {
        let (topic, bounds) = self.inspector.whole(topic).await?;
        Ok(Extent { id: topic.log, bounds })
    }

    async fn records_from(
        &mut self,
        topic: &str,
        offsets: BTreeMap<i32, i64>,
    ) -> Result<BTreeMap<i32, Anchor>> {
        Ok(reader(&mut self.reader, &self.settings, &self.inspector)?.first_records(
            topic,
            offsets,
            SILENCE_LIMIT,
        )?)
    }

    async fn replay(
        &mut self,
        mut ranges: BTreeMap<PartitionId, Range<i64>>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        self.bar.inc_length(ranges.values().map(|range| range.end.abs_diff(range.start)).sum());
        let mut to_seek: Vec<_> = ranges.keys().cloned().collect();
        let mut heard_at = Instant::now();
        while !ranges.is_empty() {
            if !to_seek.is_empty() {
                self.seek(&mut ranges, &std::mem::take(&mut to_seek)).await?;
                continue;
            }
            // Once a record waits for its schema, all that follow it in this batch wait too.
            let mut waiting = Vec::<(PartitionId, Vec<OwnedRecord>)>::new();
            let (mut finished, mut failure) = (Vec::new(), None);
            let reader = reader(&mut self.reader, &self.settings, &self.inspector)?;
            let has_read = reader.read(|topic, number, fetched| {
                let only = (Included(topic), Included(topic));
                let Some((topic, TopicFolder { folder, .. })) =
                    self.topics.range_mut::<str, _>(only).next()
                else {
                    return;
                };
                let partition = PartitionId::new(topic, number);
                let Some(range) =
                    ranges.get_mut(&partition).filter(|_| !to_seek.contains(&partition))
                else {
                    return;
                };
                let next = match fetched {
                    Fetched::Records(all) => {
                        let records =
                            &all[..all.partition_point(|record| record.offset() < range.end)];
                        let unfolded = match waiting.is_empty() {
                            true => folder
                                .fold(records, &mut sink.lanes(&partition), 0)
                                .err()
                                .map(|needs| needs.index),
                            false => Some(0),
                        };
                        let copy = |from: usize| {
                            (
                                partition.clone(),
                                records[from..].iter().map(OwnedRecord::copy_of).collect(),
                            )
                        };
                        waiting.extend(unfolded.map(copy));
                        heard_at = Instant::now();
                        all[all.len() - 1].offset() + 1
                    }
                    Fetched::End(_) => range.end,
                    // Retention has overtaken us. The checksums show which buckets that touches.
                    Fetched::Failed(failed)
                        if failed.kind == ReadFailureKind::OutOfRange
                            && heard_at.elapsed() < SILENCE_LIMIT =>
                    {
                        return to_seek.push(partition);
                    }
                    Fetched::Failed(failed) => return failure = Some((partition, failed.cause)),
                };
                let next = next.clamp(range.start, range.end);
                self.bar.inc(next.abs_diff(std::mem::replace(&mut range.start, next)));
                if range.is_empty() {
                    ranges.remove(&partition);
                    finished.push(partition);
                }
            });
            finished.into_iter().try_for_each(|it| reader.stop(&it.topic, it.number))?;
            if let Some((partition, cause)) = failure {
                return Err(Error::failed(format!("{partition} can't be read: {cause}")));
            }
            for (partition, records) in waiting {
                self.fold(&partition.topic, &records, &mut sink.lanes(&partition), 0).await?;
            }
            if let Some(awaited) = ranges.keys().next().filter(|_| !has_read) {
                wait_for(awaited, heard_at)?;
            }
        }
        Ok(())
    }

    async fn fold(
        &mut self,
        topic: &str,
        mut records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<()> {
        let TopicFolder { folder, registry } =
            self.topics.get_mut(topic).expect("a rollup reads its stream's topics");
        while let Err(needs) = folder.fold(records, lanes, now_us) {
            registry
                .as_ref()
                .expect("only a registry is asked for schemas")
                .try_resolve(needs.id, records[needs.index].timestamp_ms())
                .await?;
            records = &records[needs.index..];
        }
        Ok(())
    }
}
