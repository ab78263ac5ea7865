//! Values, formats, framing and the registry, through the library.

mod avro;
mod avro_reference;
mod confluent;
mod declared;
mod describe;
mod editions;
mod elements;
mod encode;
mod init;
mod input;
mod json;
mod keys;
mod paths;
mod protobuf;
mod protobuf_reference;
mod references;
mod registry;
mod rules;
mod serializers;
mod server;
mod spellings;
mod unknown_ids;
mod values;

use std::sync::Arc;

use tallyfold::core::decode::{
    Contents, Decoder, Element, Encoding, Format, OwnedRecord, RegistrySchemas, Undecoded,
};
use tallyfold::core::encode::Encoder;
use tallyfold::core::value::{Field, FieldType, Path, Row, TimeUnit};

const EVERYTHING_AVRO: &str = include_str!("schemas/everything.avsc");
const EVERYTHING_PROTO: &str = include_str!("schemas/everything.proto");

/// `path:type`, where a decimal is written as in `decimal.18.6`.
fn field(declaration: &str) -> Field {
    let (path, type_name) = declaration.split_once(':').unwrap();
    let field_type = match type_name.split('.').collect::<Vec<_>>()[..] {
        ["text"] => FieldType::Text,
        ["int"] => FieldType::Int,
        ["float"] => FieldType::Float,
        ["bool"] => FieldType::Bool,
        ["time"] => FieldType::Timestamp(None),
        ["s"] => FieldType::Timestamp(Some(TimeUnit::Seconds)),
        ["ms"] => FieldType::Timestamp(Some(TimeUnit::Millis)),
        ["ns"] => FieldType::Timestamp(Some(TimeUnit::Nanos)),
        ["decimal", precision, scale] => FieldType::Decimal {
            precision: precision.parse().unwrap(),
            scale: scale.parse().unwrap(),
        },
        _ => panic!("no type {type_name}"),
    };
    Field::at(path.parse().unwrap_or_else(|_| Path::of_name(path)), field_type)
}

fn encoding(format: Format, schemas: &[&str]) -> Encoding {
    let names: Vec<_> = (0..schemas.len()).map(|index| format!("file{index}")).collect();
    let files: Vec<_> = names.iter().map(String::as_str).zip(schemas.iter().copied()).collect();
    Encoding::from_texts(format, &files, None).unwrap()
}

fn encoded(encoding: &Encoding, json: &str) -> Vec<u8> {
    Encoder::new(encoding).unwrap().encode(json.as_bytes()).unwrap()
}

fn record(payload: impl AsRef<[u8]>) -> OwnedRecord {
    OwnedRecord { payload: Some(payload.as_ref().into()), ..OwnedRecord::default() }
}

/// A decoder that shows each outcome as text: the values with `|` between them, a fault as
/// `!cause`, a rejection as `BAD cause`, or `NEEDS id`. Several events have `; ` between them, and
/// an empty array is `NOTHING`.
struct Probe {
    decoder: Decoder,
    fields: Arc<[Field]>,
    row: Row,
}

impl Probe {
    fn new(encoding: &Encoding, fields: &str) -> Self {
        Self::with_registry(encoding, fields, None)
    }

    fn with_registry(
        encoding: &Encoding,
        fields: &str,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        Self::of_fields(encoding, fields.split_whitespace().map(field).collect(), registry)
    }

    fn of_fields(
        encoding: &Encoding,
        fields: Arc<[Field]>,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        Self {
            decoder: Decoder::new(encoding, fields.clone(), registry),
            row: Row::new(fields.len()),
            fields,
        }
    }

    fn read(&mut self, payload: impl AsRef<[u8]>) -> String {
        self.read_record(&record(payload))
    }

    /// Checks that a probe that wants nothing accepts and rejects just as this one does.
    #[track_caller]
    fn assert_same_verdict(&mut self, skipper: &mut Self, payload: &[u8], seed: u64) {
        let read = self.read(payload);
        let verdict = if read.starts_with("BAD") { &read } else { "" };
        assert_eq!(verdict, skipper.read(payload), "seed {seed}");
    }

    fn read_record(&mut self, record: &OwnedRecord) -> String {
        match self.decoder.decode(record, &mut self.row) {
            Err(Undecoded::Bad(cause)) => format!("BAD {cause}"),
            Err(Undecoded::NeedsSchema(id)) => format!("NEEDS {id}"),
            Ok(Contents::Nothing) => "NOTHING".into(),
            Ok(Contents::InRow) => self.shown_row(),
            Ok(Contents::Events(count)) => {
                let events =
                    (0..count).map(|_| match self.decoder.next_event(record, &mut self.row) {
                        Element::InRow { .. } => self.shown_row(),
                        Element::Nothing => "NOTHING".into(),
                        Element::Bad(cause) => format!("BAD {cause}"),
                    });
                events.collect::<Vec<_>>().join("; ")
            }
        }
    }

    fn shown_row(&self) -> String {
        let shown = self.fields.iter().enumerate().map(|(index, field)| {
            match self.row.faulty() >> index & 1 {
                0 => self.row.get(index).display(field.field_type.kind()).to_string(),
                _ => format!("!{}", self.row.fault(index)),
            }
        });
        shown.collect::<Vec<_>>().join("|")
    }
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} lacks {part:?}", text.as_ref());
}

/// Some small damage: a byte changed, added or removed, or the end cut off.
fn damaged(bytes: &[u8], alphabet: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let (at, byte) = (random.usize(..=bytes.len()), *random.choice(alphabet).unwrap());
    match random.u8(..4) {
        0 if at < bytes.len() => bytes[at] = byte,
        1 if at < bytes.len() => _ = bytes.remove(at),
        2 => bytes.truncate(at),
        _ => bytes.insert(at, byte),
    }
    bytes
}
