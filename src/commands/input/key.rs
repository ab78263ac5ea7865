//! The key of a file's event, written as its stream reads keys.

use std::sync::Arc;

use crate::config::Stream;
use crate::core::decode::{
    Decoder, Encoding, Format, Json, KeyEncoding, Members, OwnedRecord, Undecoded,
};
use crate::core::encode::Encoder;
use crate::core::value::{Field, FieldType, Kind, Path, Root, Row, Value};

pub struct KeyFinder {
    field: Field,
    decoder: Decoder,
    row: Row,
    writing: KeyWriting,
    /// Where a single value goes in a structured key.
    place_in_key: Vec<String>,
}

pub enum KeyWriting {
    Text,
    /// In eight bytes, as Kafka's `LongSerializer` does.
    Int,
    Structured(Encoder),
}

impl KeyFinder {
    /// `name` is a field or a path, and `encoding` is that of the file.
    pub fn new(
        stream: &Stream,
        name: &str,
        encoding: &Encoding,
        writing: KeyWriting,
    ) -> Result<Self, String> {
        let is_in_payload = |field: &Field| field.paths().iter().any(|it| it.root == Root::Payload);
        let declared = stream.fields.iter().find(|it| it.name == name && is_in_payload(it));
        let mut field = declared.cloned().unwrap_or_else(|| Field::new(name, FieldType::Text));
        if field.paths().iter().any(|path| !path.to_element().is_empty()) {
            return Err(format!("a record has one key, and {name} has a value for each element"));
        }
        if let KeyWriting::Int = writing {
            field = Field { field_type: FieldType::Int, base64_scale: None, ..field };
            field.default.take_if(|default| !matches!(default.get(), Value::Int(_)));
        }
        let decoder = Decoder::new(encoding, Arc::new([field.clone()]), None);
        let place_in_key = place_in_key(stream, &field.paths()[0]);
        Ok(Self { row: decoder.new_row(), field, decoder, writing, place_in_key })
    }

    /// The record holds one object. It has no key where an optional field is null.
    pub fn of(&mut self, record: &OwnedRecord) -> Result<Option<Vec<u8>>, String> {
        if let Err(Undecoded::Bad(cause)) = self.decoder.decode(record, &mut self.row) {
            return Err(cause);
        }
        let (name, kind) = (&self.field.name, self.field.field_type.kind());
        let invalid = |cause: &str| format!("the key {name} is invalid: {cause}");
        let written =
            matches!(self.writing, KeyWriting::Structured(_)).then(|| self.written(record));
        let key = match (written.flatten(), self.row.get(0)) {
            (Some(object @ Json::Object(_)), _) => object,
            _ if self.row.faulty() != 0 => return Err(invalid(self.row.fault(0))),
            (_, Value::Null) if self.field.optional => return Ok(None),
            (_, Value::Null) => return Err(format!("the key {name} is missing or null")),
            (written, value) => match (&self.writing, value) {
                (KeyWriting::Int, Value::Int(number)) => {
                    return Ok(Some(number.to_be_bytes().into()));
                }
                (KeyWriting::Structured(_), _) => {
                    let single = written.unwrap_or_else(|| json_of(value, kind));
                    self.place_in_key.iter().rfold(single, |inner, key| {
                        Json::Object(Members::from_iter([(key.into(), inner)]))
                    })
                }
                _ => return Ok(Some(text_of(value, kind).into())),
            },
        };
        match (&self.writing, key.to_string()) {
            (KeyWriting::Structured(encoder), json) if json.starts_with('{') => {
                encoder.encode(json.as_bytes()).map(Some).map_err(|cause| invalid(&cause))
            }
            (_, json) => Ok(Some(json.into())),
        }
    }

    /// The value as the event spells it, if a path of nothing but keys leads there.
    fn written(&self, record: &OwnedRecord) -> Option<Json> {
        let event = Json::parse_event(record.payload.as_deref()?).ok()?;
        let plain = self.field.paths().iter().filter(|it| it.keys().count() == it.steps.len());
        plain.filter_map(|path| event.at(path.keys())).find(|it| **it != Json::Null).cloned()
    }
}

/// The one place in the key that the stream reads, or else the name that the value had.
fn place_in_key(stream: &Stream, source: &Path) -> Vec<String> {
    let paths = stream.fields.iter().flat_map(Field::paths);
    let mut read = Vec::from_iter(paths.filter(|path| path.root == Root::Key));
    read.dedup();
    let is_json =
        matches!(&stream.encoding.key, KeyEncoding::Structured(key) if key.format == Format::Json);
    match read[..] {
        [only] if is_json || !only.steps.is_empty() => only.keys().map(String::from).collect(),
        _ => source.keys().next_back().map(String::from).into_iter().collect(),
    }
}

fn text_of(value: Value<'_>, kind: Kind) -> String {
    match value {
        Value::Text(text) => String::from_utf8_lossy(text).into(),
        _ => value.display(kind).to_string(),
    }
}

fn json_of(value: Value<'_>, kind: Kind) -> Json {
    match value {
        Value::Bool(flag) => Json::Bool(flag),
        Value::Text(_) | Value::Time(_) => Json::Text(text_of(value, kind).into()),
        _ => Json::Number(text_of(value, kind).into()),
    }
}
