//! `tallyfold produce`

use std::sync::Arc;

use super::event_file::EventFile;
use super::{Common, print};
use crate::commands::input::{Event, Input, KeyFinder};
use crate::commands::trial::in_element;
use crate::config::{Needs, Plan, Stream};
use crate::core::decode::{Contents, Decoder, Encoding, Format, KeyEncoding, OwnedRecord};
use crate::core::encode::Encoder;
use crate::core::problem::Problem;
use crate::core::value::{Row, amount};
use crate::error::{Error, Result};
use crate::services::kafka::Publisher;
use crate::services::registry::Registry;

/// Publish a file of JSON events to a stream's topic, in the stream's format
#[derive(clap::Args)]
#[command(after_help = "\
The file is JSON Lines, a JSON array, or objects that span lines. It is checked first, and nothing
is published if an event is bad. Standard input is published as it is read.

Examples:
  tallyfold produce clicks clicks.jsonl --key banner_id
  zcat calls.jsonl.gz | tallyfold produce api_usage -")]
pub struct Args {
    #[command(flatten)]
    events: EventFile,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Kafka)?;
        let stream = self.events.stream(&plan)?;
        let topic = self.events.topic(stream)?.ok_or_else(|| {
            let problem = Problem::new(format!("the stream {} has several topics", stream.name));
            Error::Usage(
                problem.help(format!("name one with --topic: {}", stream.topics.join(", "))),
            )
        })?;
        let (mut input, mut bar) = self.open("checking")?;
        let mut publisher = Publisher::connect(&plan.kafka, topic)?;
        let mut writer = self.writer(&plan, stream, topic, &input.encoding).await?;
        if self.events.is_regular() {
            let checked = writer.write_all(&mut input, |_, _| true);
            bar.finish_and_clear();
            checked.map_err(|cause| Error::failed(format!("{cause}\nNothing was published.")))?;
            (input, bar) = self.open("publishing")?;
        }

        let mut refused = None;
        let read = writer.write_all(&mut input, |number, record| {
            refused = publisher.send(number, record.key.as_deref(), &record.payload).err();
            refused.is_none()
        });
        let undelivered = publisher.settle().err().or(refused);
        bar.finish_and_clear();
        let (events, unit) = (publisher.confirmed(), input.unit);
        match (undelivered, read) {
            (None, Ok(())) => {
                print(format_args!("Published {} to {topic}.", amount(events as i64, "event")))
            }
            (None, Err(cause)) => Err(Error::failed(format!(
                "{cause}\nThe events before that {unit} were published ({events}), and no others."
            ))),
            (Some(failure), _) => Err(Error::failed(format!(
                "{}: Kafka did not confirm it: {}\nPublishing stopped with {events} confirmed and {} \
                 unconfirmed; events from later {unit}s may be among both.",
                input.locate(failure.number),
                failure.cause,
                publisher.failed().max(1),
            ))),
        }
    }

    fn open(&self, activity: &'static str) -> Result<(Input, indicatif::ProgressBar)> {
        let (input, bar) = self.events.open(activity)?;
        if input.encoding.format != Format::Json {
            let cause = "this is an Avro container, and `produce` reads only JSON";
            return Err(Error::Usage(cause.into()));
        }
        Ok((input, bar))
    }

    async fn writer(
        &self,
        plan: &Plan,
        stream: &Stream,
        topic: &str,
        file: &Encoding,
    ) -> Result<Writer> {
        let registry = plan.registry.as_ref().map(Registry::new).transpose()?;
        let encoder = match &registry {
            Some(registry) => {
                registry.encoder(&stream.encoding, topic).await.map_err(Error::failed)?
            }
            None => Encoder::new(&stream.encoding).map_err(Error::usage)?,
        };
        let key_encoder = match (&stream.encoding.key, &self.events.key) {
            (KeyEncoding::Structured(key), Some(_)) => Some(Encoder::new(key).map_err(|_| {
                Error::usage(format!(
                    "writing {} keys needs a file in the stream's `key_schemas`",
                    key.format
                ))
            })?),
            _ => None,
        };
        let keys = self.events.keys(stream, file, key_encoder)?;
        let checker = (stream.encoding.format == Format::Json)
            .then(|| (Decoder::new(file, Arc::new([]), None), Row::new(0)));
        Ok(Writer { encoder, keys, checker })
    }
}

/// Makes records of a file's events.
struct Writer {
    encoder: Encoder,
    keys: Option<KeyFinder>,
    /// JSON goes out as it is, so the fast reader can vouch for it.
    checker: Option<(Decoder, Row)>,
}

struct Written {
    key: Option<Vec<u8>>,
    payload: Vec<u8>,
}

impl Writer {
    /// Hands each record to `take` with its event's number, until that gives false. The error
    /// names the first bad event.
    fn write_all(
        &mut self,
        input: &mut Input,
        mut take: impl FnMut(u64, &Written) -> bool,
    ) -> std::result::Result<(), String> {
        while let Some(event) = input.next() {
            let event = event.map_err(|error| error.to_string())?;
            let number = event.number;
            let records = self.write(event).map_err(|(element, cause)| {
                format!("{}{}: {cause}", input.locate(number), in_element(element))
            })?;
            if !records.iter().all(|record| take(number, record)) {
                break;
            }
        }
        Ok(())
    }

    /// Each of a line's objects becomes a record, so that it has its own key.
    fn write(&mut self, event: Event) -> std::result::Result<Vec<Written>, (Option<u16>, String)> {
        let line = OwnedRecord { payload: Some(event.payload), ..OwnedRecord::default() };
        let contents = self.checker.as_mut().map(|(reader, row)| reader.decode(&line, row));
        if contents == Some(Ok(Contents::InRow)) {
            let key = self.key_of(&line).map_err(|cause| (None, cause))?;
            return Ok(vec![Written { key, payload: line.payload.unwrap_or_default() }]);
        }
        let event = Event { payload: line.payload.unwrap_or_default(), ..event };
        let objects = event.objects().map_err(|cause| (None, cause))?.into_iter();
        objects.map(|it| self.write_object(it.json).map_err(|cause| (it.element, cause))).collect()
    }

    fn write_object(&mut self, json: Vec<u8>) -> std::result::Result<Written, String> {
        let payload = self.encoder.encode(&json)?;
        let key = self.key_of(&OwnedRecord { payload: Some(json), ..OwnedRecord::default() })?;
        Ok(Written { key, payload })
    }

    fn key_of(&mut self, object: &OwnedRecord) -> std::result::Result<Option<Vec<u8>>, String> {
        self.keys.as_mut().map_or(Ok(None), |keys| keys.of(object))
    }
}
