//! The arguments that `preview` and `produce` share: a stream, a file of its events, their topic
//! and their key.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::progress_bar;
use crate::commands::input::{Input, KeyFinder, KeyWriting};
use crate::config::{Plan, Stream};
use crate::core::decode::{Encoding, KeyEncoding};
use crate::core::encode::Encoder;
use crate::core::problem::Problem;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct EventFile {
    /// The stream, as the configuration names it
    stream: String,
    /// The events: JSON objects, one a line or in an array; - is standard input
    file: PathBuf,
    /// Take each record's key from this field, or from a path such as user.id
    #[arg(long, value_name = "FIELD")]
    pub key: Option<String>,
    /// The events' topic, where the stream has several
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
}

impl EventFile {
    pub fn stream<'a>(&self, plan: &'a Plan) -> Result<&'a Arc<Stream>> {
        plan.streams.iter().find(|stream| stream.name == self.stream).ok_or_else(|| {
            let names = plan.streams.iter().map(|stream| &stream.name);
            Error::Config(Box::new(Problem::unknown("stream", &self.stream, names).into()))
        })
    }

    /// None if the stream has several, and none was named.
    pub fn topic<'a>(&self, stream: &'a Stream) -> Result<Option<&'a str>> {
        let mut topics = stream.topics.iter().map(|topic| &**topic);
        let Some(name) = &self.topic else {
            return Ok(topics.next().filter(|_| topics.len() == 0));
        };
        let unknown =
            || Error::Usage(Problem::unknown("topic", name, stream.topics.iter().map(|it| &**it)));
        topics.find(|topic| topic == name).map(Some).ok_or_else(unknown)
    }

    /// Whether it can be read more than once, as a pipe can't.
    pub fn is_regular(&self) -> bool {
        self.file.as_os_str() != "-" && self.file.is_file()
    }

    /// The bar follows the reading.
    pub fn open(&self, activity: &'static str) -> Result<(Input, ProgressBar)> {
        let opened = self.is_regular().then(|| File::open(&self.file).ok()).flatten();
        let (input, bar) = match opened {
            Some(file) => {
                let bar = progress_bar::new(file.metadata().map_or(0, |it| it.len()), activity);
                (Input::from_reader(&self.file.display().to_string(), bar.wrap_read(file)), bar)
            }
            None => (Input::open(&self.file), ProgressBar::hidden()),
        };
        Ok((input.map_err(|error| Error::usage(error.to_string()))?, bar))
    }

    /// `encoding` is that of the file. Structured keys need their `encoder`.
    pub fn keys(
        &self,
        stream: &Stream,
        encoding: &Encoding,
        encoder: Option<Encoder>,
    ) -> Result<Option<KeyFinder>> {
        let writing = match (encoder, &stream.encoding.key) {
            (Some(encoder), _) => KeyWriting::Structured(encoder),
            (None, KeyEncoding::Int) => KeyWriting::Int,
            (None, _) => KeyWriting::Text,
        };
        let finder = self.key.as_ref().map(|name| KeyFinder::new(stream, name, encoding, writing));
        finder.transpose().map_err(Error::usage)
    }
}
