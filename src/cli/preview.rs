//! `tallyfold preview`

use std::io::IsTerminal;

use serde::Serialize;

use super::event_file::EventFile;
use super::{Common, print, table};
use crate::commands::preview::{Outcome, Previewer};
use crate::commands::report::sheet::Sheet;
use crate::commands::trial::{Rejects, Tried, in_element};
use crate::config::{Needs, Stream};
use crate::core::problem::Problem;
use crate::core::value::{Field, Root};
use crate::error::{Error, Result};

const ROWS_ON_A_TERMINAL: usize = 100;

/// Print the rollups of a file of events, with no Kafka and no database
#[derive(clap::Args)]
#[command(after_help = "\
The file is JSON Lines, a JSON array, objects that span lines, or an Avro container.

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
    warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Warning {
    field: Option<String>,
    message: String,
    help: Option<String>,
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
        let stream = self.events.stream(&plan)?;
        if stream.rollups.is_empty() {
            return Err(Error::usage(format!("no rollup reads the stream {}", stream.name)));
        }
        let (Outcome { rollups, survey }, unit) = self.fold(stream)?;
        let warnings = survey.problems().into_iter().map(|(field, it)| self.warning(field, it));
        let warnings: Vec<_> = warnings.collect();
        let is_watched = !self.json && std::io::stdout().is_terminal();
        let limit = self.limit.unwrap_or(if is_watched { ROWS_ON_A_TERMINAL } else { usize::MAX });
        let rollups: Vec<_> = rollups.into_iter().map(|it| Shown::of(it, limit)).collect();
        for Shown { rollup, events_read, events_rejected, .. } in &rollups {
            if *events_rejected > 0 && !is_watched {
                tracing::warn!("{rollup} rejected {events_rejected} of {events_read} events");
            }
        }
        for Warning { message, help, .. } in &warnings {
            let help = help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
            tracing::warn!("{}", table::printable(&format!("{message}{help}")));
        }
        if self.json {
            return print(
                serde_json::to_string_pretty(&Preview { rollups, warnings }).expect("it is plain"),
            );
        }
        print(rollups.iter().map(|shown| shown.text(unit)).collect::<Vec<_>>().join("\n\n"))
    }

    /// Also gives what the file's events are counted in.
    fn fold(&self, stream: &Stream) -> Result<(Outcome, &'static str)> {
        let topic = self.events.topic(stream)?.unwrap_or(&stream.topics[0]);
        let (input, _bar) = self.events.open("counting")?;
        let (key, key_encoder) = Previewer::key_encoding(stream);
        let keys = self.events.keys(stream, &input.encoding, key_encoder)?;
        let (unit, mut previewer) =
            (input.unit, Previewer::new(stream, topic, &input.encoding, key, keys));
        for event in input {
            previewer.take(event.map_err(|error| Error::failed(error.to_string()))?);
        }
        Ok((previewer.finish(), unit))
    }

    fn warning(&self, field: Option<&Field>, Problem { message, help }: Problem) -> Warning {
        let help = match field.map_or(&[][..], Field::paths) {
            [path] if path.root == Root::Headers => Some("a file has no headers".into()),
            [path] if path.root == Root::Key && self.events.key.is_none() => {
                Some("a file has no keys; --key takes them from a field".into())
            }
            _ => help,
        };
        Warning { field: field.map(|field| field.name.clone()), message, help }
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
                let (element, cause) =
                    (in_element(example.element), table::printable(&example.cause));
                format!("rejected {unit} {}{element}: {cause}", example.offset)
            }));
            if let more @ 1.. = rejects.events - rejects.examples.len() as u64 {
                lines.push(format!("rejected {more} more: {}", table::printable(cause)));
            }
        }
        lines.join("\n")
    }
}
