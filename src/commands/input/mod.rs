//! Events from a file: JSON, in lines or not, or an Avro container.

mod document;
mod key;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use apache_avro::GenericSingleObjectWriter;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use key::{KeyFinder, KeyWriting};

use crate::core::decode::{Encoding, Format, MAX_EVENT_BYTES, objects_in};
use document::{Document, is_document};

const AVRO_CONTAINER_MARK: &[u8] = b"Obj\x01";

/// A file's events in order. After an error it goes on if it can, and ends if it can't.
pub struct Input {
    /// How to decode the events: as JSON, or by a container's own schema.
    pub encoding: Encoding,
    /// What the numbers of its events count: `line`, `event` or `record`.
    pub unit: &'static str,
    name: String,
    source: Source,
    number: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    /// From 1, in the unit of its file.
    pub number: u64,
    pub payload: Vec<u8>,
}

/// One of the objects that a line holds.
pub struct Object {
    /// Its place among them, unless the line is nothing else.
    pub element: Option<u16>,
    pub json: Vec<u8>,
}

impl Event {
    /// Only for JSON. The objects may yet be invalid.
    pub fn objects(&self) -> Result<Vec<Object>, String> {
        let objects = objects_in(&self.payload)?;
        let is_alone = objects.len() == 1 && !self.payload.trim_ascii_start().starts_with(b"[");
        let elements = (0..=u16::MAX).map(|element| Some(element).filter(|_| !is_alone));
        Ok(elements.zip(objects).map(|(element, json)| Object { element, json }).collect())
    }
}

/// It names the file, and the place in it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

enum Source {
    Lines { reader: BufReader<Box<dyn Read>>, in_long_line: bool },
    Document(Document<BufReader<Box<dyn Read>>>),
    Container(Box<apache_avro::Reader<'static, Box<dyn Read>>>, Box<GenericSingleObjectWriter>),
    Failed,
}

impl Input {
    /// The path `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        if path == "-" {
            return Self::from_reader("standard input", io::stdin());
        }
        let name = path.display().to_string();
        Self::from_reader(&name, File::open(path).map_err(|error| unreadable(&name, error))?)
    }

    /// `name` is for errors.
    pub fn from_reader(name: &str, mut reader: impl Read + 'static) -> Result<Self, InputError> {
        let mut start = Vec::new();
        let peeked = reader.by_ref().take(AVRO_CONTAINER_MARK.len() as u64).read_to_end(&mut start);
        peeked.map_err(|error| unreadable(name, error))?;
        let is_container = start == AVRO_CONTAINER_MARK;
        let reader = io::Cursor::new(start).chain(reader);
        let (encoding, source) = if is_container {
            open_container(Box::new(BufReader::new(reader)))
                .map_err(|error| unreadable(name, error))?
        } else {
            let source = open_json(reader).map_err(|error| unreadable(name, error))?;
            (Encoding::without_schemas(Format::Json), source)
        };
        let unit = match source {
            Source::Lines { .. } => "line",
            Source::Document(_) => "event",
            _ => "record",
        };
        Ok(Self { encoding, unit, name: name.into(), source, number: 0 })
    }

    /// Where an event is, such as `clicks.jsonl, line 7`.
    pub fn locate(&self, number: u64) -> String {
        format!("{}, {} {number}", self.name, self.unit)
    }

    /// The next payload, which is empty for a blank line. The inner error spoils only that.
    fn read(&mut self) -> io::Result<Option<Result<Vec<u8>, &'static str>>> {
        let mut payload = Vec::new();
        match &mut self.source {
            Source::Failed => return Ok(None),
            Source::Document(document) => return Ok(document.next_event()?.map(Ok)),
            Source::Container(records, writer) => {
                let Some(record) = records.next() else { return Ok(None) };
                record
                    .and_then(|record| writer.write_value(record, &mut payload))
                    .map_err(io::Error::other)?;
            }
            Source::Lines { reader, in_long_line } => {
                if std::mem::take(in_long_line) {
                    reader.skip_until(b'\n')?;
                }
                let longest = (MAX_EVENT_BYTES + "\r\n".len()) as u64;
                let length = reader.take(longest).read_until(b'\n', &mut payload)?;
                if length == 0 {
                    return Ok(None);
                }
                *in_long_line = length as u64 == longest && !payload.ends_with(b"\n");
                payload.truncate(payload.trim_ascii_end().len());
                if *in_long_line || payload.len() > MAX_EVENT_BYTES {
                    return Ok(Some(Err(
                        "it is longer than the limit of 16 MiB; put each event on its own line",
                    )));
                }
            }
        }
        Ok(Some(Ok(payload)))
    }
}

impl Iterator for Input {
    type Item = Result<Event, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        let cause = loop {
            self.number += 1;
            match self.read().transpose()? {
                Ok(Ok(payload)) if payload.is_empty() => {}
                Ok(Ok(payload)) => return Some(Ok(Event { number: self.number, payload })),
                Ok(Err(cause)) => break cause.into(),
                Err(error) => {
                    self.source = Source::Failed;
                    break error.to_string();
                }
            }
        };
        Some(Err(unreadable(&self.locate(self.number), cause)))
    }
}

fn open_json(reader: impl Read + 'static) -> io::Result<Source> {
    // Bad UTF-8 passes through, to be rejected as it would be from Kafka.
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    let (mut rest, mut start) = (BufReader::new(text), Vec::new());
    let is_document = is_document(&mut rest, &mut start)?;
    let whole: Box<dyn Read> = Box::new(io::Cursor::new(start).chain(rest));
    let reader = BufReader::with_capacity(1 << 16, whole);
    Ok(match is_document {
        true => Source::Document(Document::new(reader)),
        false => Source::Lines { reader, in_long_line: false },
    })
}

/// Records come out as single objects, since a bare datum can be empty or look framed.
fn open_container(reader: Box<dyn Read>) -> Result<(Encoding, Source), Box<dyn std::error::Error>> {
    crate::core::decode::avro::allow_any_names();
    let records = apache_avro::Reader::new(reader)?;
    let schema = serde_json::to_string(records.writer_schema())?;
    let encoding = Encoding::from_texts(Format::Avro, &[("its header", &schema)], None)?;
    let writer = GenericSingleObjectWriter::new_with_capacity(records.writer_schema(), 1024)?;
    Ok((encoding, Source::Container(Box::new(records), Box::new(writer))))
}

fn unreadable(place: &str, cause: impl std::fmt::Display) -> InputError {
    InputError(format!("can't read {place}: {cause}"))
}
