//! Makes records of a file's events, and folds them as one partition of a stream.

use std::sync::Arc;

use super::input::{Event, KeyFinder, Object};
use super::survey::{Lens, Survey};
use super::trial::{Example, Trial, Tried};
use crate::config::Stream;
use crate::core::decode::{Encoding, Format, KeyEncoding, OwnedRecord};
use crate::core::encode::Encoder;
use crate::core::rollup::Rollup;
use crate::core::value::{Field, FieldType, Root};
use crate::services::clock::now_us;

const BATCH_BYTES: usize = 32 << 10;

pub struct Previewer {
    trial: Trial,
    survey: Survey,
    lens: Lens,
    encoder: Option<Encoder>,
    keys: Option<KeyFinder>,
    /// Each object of a line needs a record of its own, to be encoded or to have a key.
    splits_lines: bool,
    split_lines: Vec<SplitLine>,
    timestamp_ms: i64,
    waiting: Vec<OwnedRecord>,
    waiting_bytes: usize,
}

/// A line whose objects took an offset each, and so moved the offsets of later lines.
struct SplitLine {
    number: i64,
    first_offset: i64,
    last_offset: i64,
}

pub struct Outcome {
    pub rollups: Vec<Tried>,
    pub survey: Survey,
}

impl Previewer {
    /// How keys are read, and for structured ones how they are written. JSON stands in for a
    /// format whose schema only the registry has.
    pub fn key_encoding(stream: &Stream) -> (KeyEncoding, Option<Encoder>) {
        match &stream.encoding.key {
            KeyEncoding::Structured(key) if Encoder::new(key).is_err() => {
                let json = Encoding::without_schemas(Format::Json);
                let encoder = Encoder::new(&json).ok();
                (KeyEncoding::Structured(Box::new(json)), encoder)
            }
            KeyEncoding::Structured(key) => (stream.encoding.key.clone(), Encoder::new(key).ok()),
            plain => (plain.clone(), None),
        }
    }

    /// `file` is the encoding of the events that it will take.
    pub fn new(
        stream: &Stream,
        topic: &str,
        file: &Encoding,
        key: KeyEncoding,
        keys: Option<KeyFinder>,
    ) -> Self {
        let is_json = file.format == Format::Json;
        let encoder =
            Encoder::new(&stream.encoding).ok().filter(|_| is_json && needs_schema(stream));
        let values = if encoder.is_some() { &stream.encoding } else { file };
        let encoding = Encoding { key, unnest: stream.encoding.unnest.clone(), ..values.clone() };
        let mut survey = Survey::new(stream);
        Self {
            trial: Trial::new(&as_one_partition(stream), topic, &encoding, None),
            lens: survey.lens(topic, &encoding, None),
            survey,
            splits_lines: is_json && (encoder.is_some() || keys.is_some()),
            split_lines: Vec::new(),
            encoder,
            keys,
            timestamp_ms: now_us() / 1000,
            waiting: Vec::new(),
            waiting_bytes: 0,
        }
    }

    pub fn take(&mut self, event: Event) {
        let number = event.number as i64;
        let first_offset =
            number + self.split_lines.last().map_or(0, |it| it.last_offset - it.number);
        if !self.splits_lines {
            return self.take_record(first_offset, event.payload);
        }
        let objects = match event.objects() {
            Ok(objects) if objects.is_empty() => return self.push(self.record(first_offset, None)),
            Ok(objects) => objects,
            Err(cause) => return self.trial.reject(first_offset, &cause),
        };
        if objects[0].element.is_some() {
            let last_offset = first_offset + objects.len() as i64 - 1;
            self.split_lines.push(SplitLine { number, first_offset, last_offset });
        }
        for (Object { json, .. }, offset) in objects.into_iter().zip(first_offset..) {
            self.take_record(offset, json);
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.fold();
        let mut rollups = self.trial.finish();
        let rejects = rollups.iter_mut().flat_map(|tried| tried.rejects.values_mut());
        rejects.flat_map(|it| &mut it.examples).for_each(|it| place_in_file(it, &self.split_lines));
        Outcome { rollups, survey: self.survey }
    }

    fn take_record(&mut self, offset: i64, payload: Vec<u8>) {
        let mut record = self.record(offset, Some(payload));
        record.key = self.keys.as_mut().and_then(|keys| keys.of(&record).ok().flatten());
        if let (Some(encoder), Some(payload)) = (&self.encoder, &mut record.payload) {
            match encoder.encode(payload) {
                Ok(encoded) => *payload = encoded,
                Err(cause) => {
                    return self
                        .trial
                        .reject(offset, &format!("it does not fit the schema: {cause}"));
                }
            }
        }
        self.push(record);
    }

    fn record(&self, offset: i64, payload: Option<Vec<u8>>) -> OwnedRecord {
        OwnedRecord { offset, payload, timestamp_ms: Some(self.timestamp_ms), ..Default::default() }
    }

    fn push(&mut self, record: OwnedRecord) {
        self.waiting_bytes += size_of_val(&record) + record.payload.as_ref().map_or(0, Vec::len);
        self.waiting.push(record);
        if self.waiting_bytes >= BATCH_BYTES {
            self.fold();
        }
    }

    fn fold(&mut self) {
        self.trial.fold(&self.waiting).expect("only a registry is asked for schemas");
        self.survey.examine(&mut self.lens, &self.waiting);
        self.waiting.clear();
        self.waiting_bytes = 0;
    }
}

fn place_in_file(example: &mut Example, split_lines: &[SplitLine]) {
    let earlier =
        &split_lines[..split_lines.partition_point(|it| it.first_offset <= example.offset)];
    let Some(line) = earlier.last() else { return };
    if example.offset <= line.last_offset {
        example.element = Some((example.offset - line.first_offset) as u16);
    }
    example.offset = line.number + (example.offset - line.last_offset).max(0);
}

/// A file has no partitions, so no key is needed to keep repeats together.
fn as_one_partition(stream: &Stream) -> Stream {
    let rollups = stream.rollups.iter().map(|rollup| {
        let mut rollup = Rollup::clone(rollup);
        rollup.repeats.iter_mut().for_each(|repeats| repeats.partitioned = true);
        Arc::new(rollup)
    });
    Stream { rollups: rollups.collect(), ..stream.clone() }
}

/// Whether JSON means something else once it is written with the stream's schema, which gives
/// Protobuf's zero values, a number's unit of time, and the type's name.
fn needs_schema(stream: &Stream) -> bool {
    let depends_on_it = |field: &Field| {
        let is_bare_time = field.field_type == FieldType::Timestamp(None);
        field.paths().iter().any(|path| is_bare_time || path.root == Root::Schema)
    };
    match stream.encoding.format {
        Format::Json => false,
        Format::Protobuf => true,
        Format::Avro => stream.fields.iter().any(depends_on_it),
    }
}
