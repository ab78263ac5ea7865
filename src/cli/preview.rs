//! `tallyfold preview`

use std::io::IsTerminal;
use std::sync::Arc;

use serde::Serialize;

use super::event_file::EventFile;
use super::{Common, print, table};
use crate::commands::report::sheet::Sheet;
use crate::commands::trial::{Rejects, Trial, Tried};
use crate::config::{Needs, Stream};
use crate::core::decode::{Format, OwnedRecord};
use crate::core::encode::Encoder;
use crate::core::rollup::Rollup;
use crate::core::value::{FieldType, Source};
use crate::error::{Error, Result};
use crate::services::clock::now_us;

const ROWS_ON_A_TERMINAL: usize = 100;
const BATCH_BYTES: usize = 32 << 10;

/// Print the rollups of a file of events, with no Kafka and no database
#[derive(clap::Args)]
#[command(after_help = "\
The file is JSON Lines or an Avro container.

Examples:
  tallyfold preview clicks clicks.jsonl
  head -1000 calls.jsonl | tallyfold preview api_usage - --json")]
pub struct Args {
    #[command(flatten)]
    events: EventFile,
    /// Show at most this many rows of each rollup [default: 100 on a terminal, else all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Preview {
    rollups: Vec<Shown>,
}

#[derive(Serialize)]
struct Shown {
    rollup: String,
    events_read: i64,
    events_counted: i64,
    events_filtered: i64,
    events_rejected: i64,
    row_count: usize,
    rows: Sheet,
    rejects: Vec<Cause>,
}

#[derive(Serialize)]
struct Cause {
    cause: String,
    #[serde(flatten)]
    rejects: Rejects,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Nothing)?;
        let stream = as_one_partition(self.events.stream(&plan)?);
        if stream.rollups.is_empty() {
            return Err(Error::usage(format!("no rollup reads the stream {}", stream.name)));
        }
        let (outcomes, unit) = self.fold(&stream)?;
        let is_watched = !self.json && std::io::stdout().is_terminal();
        let limit = self.limit.unwrap_or(if is_watched { ROWS_ON_A_TERMINAL } else { usize::MAX });
        let rollups: Vec<_> = outcomes.into_iter().map(|it| Shown::of(it, limit)).collect();
        for Shown { rollup, events_read, events_rejected, .. } in &rollups {
            if *events_rejected > 0 && !is_watched {
                tracing::warn!("{rollup} rejected {events_rejected} of {events_read} events");
            }
        }
        if self.json {
            return print(serde_json::to_string_pretty(&Preview { rollups }).expect("it is plain"));
        }
        print(rollups.iter().map(|shown| shown.text(unit)).collect::<Vec<_>>().join("\n\n"))
    }

    /// Also gives what the file's events are counted in: lines or records.
    fn fold(&self, stream: &Stream) -> Result<(Vec<Tried>, &'static str)> {
        let (input, _bar) = self.events.open("counting")?;
        let is_json = input.encoding.format == Format::Json;
        let encoder =
            Encoder::new(&stream.encoding).ok().filter(|_| is_json && needs_schema(stream));
        let encoding = if encoder.is_some() { &stream.encoding } else { &input.encoding };
        let mut trial = Trial::new(stream, encoding, None);
        let mut keys = self.events.keys(stream, &input.encoding);
        let timestamp_ms = Some(now_us() / 1000);
        let (mut records, mut bytes) = (Vec::new(), 0);
        for event in input {
            let event = event.map_err(|error| Error::failed(error.to_string()))?;
            let (offset, payload) = (event.number as i64, Some(event.payload));
            let mut record = OwnedRecord { offset, payload, timestamp_ms, ..Default::default() };
            record.key = keys.as_mut().and_then(|keys| keys.of(&record).ok().flatten());
            if let (Some(encoder), Some(payload)) = (&encoder, &mut record.payload) {
                match encoder.encode(payload) {
                    Ok(encoded) => *payload = encoded,
                    Err(cause) => {
                        trial.reject(offset, &format!("it does not fit the schema: {cause}"));
                        continue;
                    }
                }
            }
            bytes += size_of_val(&record) + record.payload.as_ref().map_or(0, Vec::len);
            records.push(record);
            if bytes >= BATCH_BYTES {
                trial.fold(&records).expect("only a registry is asked for schemas");
                records.clear();
                bytes = 0;
            }
        }
        trial.fold(&records).expect("only a registry is asked for schemas");
        Ok((trial.finish(), if is_json { "line" } else { "record" }))
    }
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
    match stream.encoding.format {
        Format::Json => false,
        Format::Protobuf => true,
        Format::Avro => (stream.fields.iter())
            .any(|it| it.field_type == FieldType::Timestamp(None) || it.source == Source::Schema),
    }
}

impl Shown {
    fn of(Tried { shape, tally, totals, rejects }: Tried, limit: usize) -> Self {
        let mut rows = Sheet::of_totals(&shape, &totals);
        let row_count = rows.rows.len();
        rows.rows.truncate(limit);
        Self {
            rollup: shape.name().into(),
            events_read: tally.read(),
            events_counted: tally.counted,
            events_filtered: tally.filtered,
            events_rejected: tally.rejected,
            row_count,
            rows,
            rejects: rejects.into_iter().map(|(cause, rejects)| Cause { cause, rejects }).collect(),
        }
    }

    fn text(&self, unit: &str) -> String {
        let mut lines = vec![
            format!(
                "{}: {} read, {} counted, {} filtered, {} rejected",
                table::printable(&self.rollup),
                self.events_read,
                self.events_counted,
                self.events_filtered,
                self.events_rejected,
            ),
            table::render(&self.rows),
        ];
        if let hidden @ 1.. = self.row_count - self.rows.rows.len() {
            lines.push(format!("... and {hidden} more; --limit shows them"));
        }
        for Cause { cause, rejects } in &self.rejects {
            lines.extend(rejects.examples.iter().map(|example| {
                format!("rejected {unit} {}: {}", example.offset, table::printable(&example.cause))
            }));
            if let more @ 1.. = rejects.events - rejects.examples.len() as u64 {
                lines.push(format!("rejected {more} more: {}", table::printable(cause)));
            }
        }
        lines.join("\n")
    }
}
