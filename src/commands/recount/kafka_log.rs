//! A stream's records as Kafka holds them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::{Extent, Log, Sink};
use crate::config::{KafkaSettings, Plan, Stream};
use crate::core::decode::{OwnedRecord, Record};
use crate::core::fold::{Folder, Lane};
use crate::core::pipeline::{Fetched, ReadFailureKind};
use crate::core::progress::Anchor;
use crate::error::{Error, Result};
use crate::services::kafka::{self, Inspector, Isolation, Reader};
use crate::services::registry::Registry;

/// A command gives up once Kafka has given nothing for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// It must be used on the thread that made it, which it blocks while it waits for records.
pub struct KafkaLog {
    pub(super) inspector: Inspector,
    topic: String,
    settings: KafkaSettings,
    /// It is made when first needed, by when the inspector knows the brokers.
    reader: Option<Reader>,
    folder: Folder,
    registry: Option<Registry>,
    /// It is lengthened and moved by the offsets that are read.
    bar: ProgressBar,
}

impl KafkaLog {
    pub fn new(plan: &Plan, stream: &Stream, bar: ProgressBar) -> Result<Self> {
        let registry = Registry::of(plan)?.map(|it| it.for_topic(&stream.topic));
        Ok(Self {
            inspector: Inspector::new(&plan.kafka, Isolation::Uncommitted)?,
            topic: stream.topic.clone(),
            settings: plan.kafka.clone(),
            reader: None,
            folder: Folder::new(
                &stream.encoding,
                &stream.fields,
                registry.as_ref().map(Registry::schemas),
            ),
            registry,
            bar,
        })
    }

    /// Reads on from the first offset of each range that the log still holds.
    async fn seek(
        &mut self,
        ranges: &mut BTreeMap<i32, Range<i64>>,
        partitions: &[i32],
    ) -> Result<()> {
        for (partition, bounds) in
            partitions.iter().zip(self.inspector.bounds(&self.topic, partitions).await?)
        {
            let Some(range) = ranges.get_mut(partition) else { continue };
            // Without a leader there are no bounds; the reader waits for one.
            let start = bounds.map_or(range.start, |bounds| bounds.start.max(range.start));
            self.bar.inc(start.min(range.end).abs_diff(range.start));
            range.start = start;
            if range.is_empty() || bounds.is_some_and(|bounds| bounds.end <= start) {
                ranges.remove(partition);
            } else {
                reader(&mut self.reader, &self.settings, &self.inspector)?.read_from(
                    &self.topic,
                    *partition,
                    start,
                )?;
            }
        }
        Ok(())
    }

    fn wait(&self, silent_since: Instant) -> Result<()> {
        if silent_since.elapsed() > SILENCE_LIMIT {
            let cause = format!("{} gave no records for {SILENCE_LIMIT:?}", self.topic);
            return Err(kafka::Error::Unavailable(cause).into());
        }
        std::thread::park_timeout(LOOK_EVERY);
        Ok(())
    }

    fn unreadable(&self, partition: i32, cause: &str) -> Error {
        Error::failed(format!("{}/{partition} can't be read: {cause}", self.topic))
    }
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
    async fn extent(&mut self) -> Result<Extent> {
        let (topic, bounds) = self.inspector.whole(&self.topic).await?;
        Ok(Extent { id: topic.log, bounds })
    }

    async fn records_from(&mut self, offsets: BTreeMap<i32, i64>) -> Result<BTreeMap<i32, Anchor>> {
        Ok(reader(&mut self.reader, &self.settings, &self.inspector)?.first_records(
            &self.topic,
            offsets,
            SILENCE_LIMIT,
        )?)
    }

    async fn replay(
        &mut self,
        mut ranges: BTreeMap<i32, Range<i64>>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        self.bar.inc_length(ranges.values().map(|range| range.end.abs_diff(range.start)).sum());
        let mut to_seek: Vec<_> = ranges.keys().copied().collect();
        let mut heard_at = Instant::now();
        while !ranges.is_empty() {
            if !to_seek.is_empty() {
                self.seek(&mut ranges, &std::mem::take(&mut to_seek)).await?;
                continue;
            }
            // Once a record waits for its schema, all that follow it in this batch wait too.
            let mut waiting = Vec::<(i32, Vec<OwnedRecord>)>::new();
            let (mut finished, mut failure) = (Vec::new(), None);
            let reader = reader(&mut self.reader, &self.settings, &self.inspector)?;
            let has_read = reader.read(|_, partition, fetched| {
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
                            true => self
                                .folder
                                .fold(records, &mut sink.lanes(partition), 0)
                                .err()
                                .map(|needs| needs.index),
                            false => Some(0),
                        };
                        let copy = |from: usize| {
                            (partition, records[from..].iter().map(OwnedRecord::copy_of).collect())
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
            finished.into_iter().try_for_each(|partition| reader.stop(&self.topic, partition))?;
            if let Some((partition, cause)) = failure {
                return Err(self.unreadable(partition, &cause));
            }
            for (partition, records) in waiting {
                self.fold(&records, &mut sink.lanes(partition), 0).await?;
            }
            if !has_read {
                self.wait(heard_at)?;
            }
        }
        Ok(())
    }

    async fn fold(
        &mut self,
        mut records: &[impl Record],
        lanes: &mut [&mut Lane],
        now_us: i64,
    ) -> Result<()> {
        while let Err(needs) = self.folder.fold(records, lanes, now_us) {
            self.registry
                .as_ref()
                .expect("only a registry is asked for schemas")
                .try_resolve(needs.id, records[needs.index].timestamp_ms())
                .await?;
            records = &records[needs.index..];
        }
        Ok(())
    }
}
