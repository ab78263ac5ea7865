//! `tallyfold produce`

use std::borrow::Cow;
use std::sync::Arc;

use super::event_file::EventFile;
use super::{Common, print};
use crate::commands::input::Input;
use crate::config::{Needs, Plan, Stream};
use crate::core::decode::{Decoder, Format, OwnedRecord, Record};
use crate::core::encode::Encoder;
use crate::core::value::{Row, amount};
use crate::error::{Error, Result};
use crate::services::kafka::Publisher;
use crate::services::registry::Registry;

/// Publish a JSON Lines file to a stream's topic, in the stream's format
#[derive(clap::Args)]
#[command(after_help = "\
A file is checked first, and nothing is published if a line is bad. Standard input is published as
it is read.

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
        let (mut input, mut bar) = self.open("checking")?;
        let mut publisher = Publisher::connect(&plan.kafka, &stream.topic)?;
        let encoder = encoder(&plan, stream).await?;
        if self.events.is_regular() {
            let checked = self.encode(&mut input, stream, &encoder, |_, _, _| true);
            bar.finish_and_clear();
            checked.map_err(|cause| Error::failed(format!("{cause}\nNothing was published.")))?;
            (input, bar) = self.open("publishing")?;
        }

        let mut refused = None;
        let read = self.encode(&mut input, stream, &encoder, |line, key, payload| {
            refused = publisher.send(line, key, payload).err();
            refused.is_none()
        });
        let undelivered = publisher.settle().err().or(refused);
        bar.finish_and_clear();
        let (events, topic) = (publisher.confirmed(), &stream.topic);
        match (undelivered, read) {
            (None, Ok(())) => {
                print(format_args!("Published {} to {topic}.", amount(events as i64, "event")))
            }
            (None, Err(cause)) => Err(Error::failed(format!(
                "{cause}\nThe events before that line were published ({events}), and no others."
            ))),
            (Some(failure), _) => Err(Error::failed(format!(
                "{}: Kafka did not confirm it: {}\nPublishing stopped with {events} confirmed and {} \
                 unconfirmed; events from later lines may be among both.",
                input.locate(failure.number),
                failure.cause,
                publisher.failed().max(1),
            ))),
        }
    }

    fn open(&self, activity: &'static str) -> Result<(Input, indicatif::ProgressBar)> {
        let (input, bar) = self.events.open(activity)?;
        if input.encoding.format != Format::Json {
            let cause = "this is an Avro container, and `produce` reads only JSON Lines";
            return Err(Error::Usage(cause.into()));
        }
        Ok((input, bar))
    }

    /// Hands each line's number, key and payload to `take`, until that gives false. The error
    /// names the first bad line.
    fn encode(
        &self,
        input: &mut Input,
        stream: &Stream,
        encoder: &Encoder,
        mut take: impl FnMut(u64, Option<&[u8]>, &[u8]) -> bool,
    ) -> std::result::Result<(), String> {
        let mut keys = self.events.keys(stream, &input.encoding);
        // JSON goes out as it is, so the fast reader can vouch for it.
        let mut reader = (stream.encoding.format == Format::Json)
            .then(|| (Decoder::new(&stream.encoding, Arc::new([]), None), Row::new(0)));
        while let Some(event) = input.next() {
            let event = event.map_err(|error| error.to_string())?;
            let bad = |cause| format!("{}: {cause}", input.locate(event.number));
            let line = OwnedRecord { payload: Some(event.payload), ..OwnedRecord::default() };
            let text = line.payload().unwrap_or_default();
            let payload = match reader.as_mut().map(|(reader, row)| reader.decode(&line, row)) {
                Some(Ok(())) => Cow::Borrowed(text),
                _ => Cow::Owned(encoder.encode(text).map_err(bad)?),
            };
            let key = keys.as_mut().map_or(Ok(None), |keys| keys.of(&line)).map_err(bad)?;
            if !take(event.number, key.as_deref(), &payload) {
                break;
            }
        }
        Ok(())
    }
}

async fn encoder(plan: &Plan, stream: &Stream) -> Result<Encoder> {
    let Some(settings) = &plan.registry else {
        return Encoder::new(&stream.encoding).map_err(Error::usage);
    };
    let registry = Registry::new(settings)?;
    registry.encoder(&stream.encoding, &stream.topic).await.map_err(Error::failed)
}
