//! What a record holds, for somebody who has no configuration yet.

use super::framing::{HeaderNames, OF_KEY, OF_VALUE, Unframer};
use super::leaves::Leaves;
use super::{
    Encoding, Format, Framing, Json, MAX_EVENT_BYTES, Record, RegistrySchemas, SINGLE_OBJECT_MARK,
    Types, Undecoded, WriterSchema, json, protobuf,
};
use crate::core::value::{FieldType, Path, Root};

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub format: Format,
    /// In the writer's order. A schema's maps, and a type's repeats within itself, are left out.
    pub leaves: Vec<Leaf>,
}

/// A value that a field can read.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    pub path: Path,
    /// `None` for a JSON null, which doesn't tell. Text is called text and a number a number,
    /// whatever they spell.
    pub field_type: Option<FieldType>,
    /// The schema lets it be null or absent. In JSON: it is null in this record.
    pub nullable: bool,
    /// A time with no offset, whose field has to set `time_zone`.
    pub needs_time_zone: bool,
    /// A decimal of Kafka Connect's.
    pub is_base64: bool,
}

/// The type of a decimal whose schema gives no scale.
pub const ANY_DECIMAL: FieldType = FieldType::Decimal { precision: 38, scale: 24 };

impl Leaf {
    pub fn new(path: Path, field_type: Option<FieldType>) -> Self {
        Self { path, field_type, nullable: false, needs_time_zone: false, is_base64: false }
    }

    /// Takes a type that reads values of `other` too.
    pub fn widen(&mut self, other: Option<FieldType>) {
        use FieldType::{Decimal, Float, Int};
        self.field_type = match (self.field_type, other) {
            (known, None) | (None, known) => known,
            (first, second) if first == second => first,
            (Some(Int | Float), Some(Int | Float)) => Some(Float),
            (Some(Int | Float | Decimal { .. }), Some(Int | Float | Decimal { .. })) => {
                Some(ANY_DECIMAL)
            }
            _ => Some(FieldType::Text),
        };
    }
}

/// Tells a record's format and lists its leaves, from its schema if it has one.
pub fn describe(
    record: &impl Record,
    registry: Option<&RegistrySchemas>,
) -> Result<Description, Undecoded> {
    let payload = record.payload().filter(|payload| payload.len() <= MAX_EVENT_BYTES);
    let payload =
        payload.ok_or_else(|| Undecoded::Bad("it is a tombstone, or larger than 16 MiB".into()))?;
    describe_part((payload, Root::Payload, OF_VALUE), record, registry)
}

/// Likewise for a key that is a JSON object, or names its schema.
pub fn describe_key(
    record: &impl Record,
    registry: Option<&RegistrySchemas>,
) -> Result<Description, Undecoded> {
    describe_part((record.key().unwrap_or_default(), Root::Key, OF_KEY), record, registry)
}

/// The leaves of JSON that was found in text at this path.
pub fn describe_json(path: &Path, value: &Json) -> Vec<Leaf> {
    let mut found = Leaves::at(path.clone());
    found.json(value, None);
    found.into_description(Format::Json).leaves
}

fn describe_part(
    (bytes, root, headers): (&[u8], Root, &'static HeaderNames),
    record: &impl Record,
    registry: Option<&RegistrySchemas>,
) -> Result<Description, Undecoded> {
    let framing = registry.map_or(Framing::Confluent, |it| it.framing);
    let unframer = |format| Unframer::new(framing, format, headers);
    let (mut as_json, mut as_avro) = (unframer(Format::Json), unframer(Format::Avro));
    let body = as_json.frame(bytes, record)?.map_or(bytes, |frame| frame.body);
    let objects = json::objects_in(json::without_mark(body)).and_then(|objects| {
        let events = objects.iter().map(|object| Json::parse_event(object));
        let (sound, damaged): (Vec<_>, Vec<_>) = events.partition(Result::is_ok);
        if sound.is_empty() { damaged } else { sound }.into_iter().collect::<Result<Vec<_>, _>>()
    });
    let schema = match (as_avro.frame(bytes, record)?, registry) {
        (Some(frame), Some(registry)) => match registry.get(frame.id) {
            Err(refusal) if objects.is_ok() && registry.is_unknown(frame.id, &refusal) => Ok(None),
            schema => schema.map(Some),
        },
        (Some(frame), None) if objects.is_err() => Err(frame.id.needs_registry()),
        _ => Ok(None),
    };
    let refuse = |refusal| unframer(Format::Avro).explain(refusal, bytes, record);
    let (schema, mut found) = (schema.map_err(refuse)?, Leaves::at(Path::of_root(root)));
    match &schema {
        Some(WriterSchema { types: Types::Avro(avro), rules }) => {
            found.avro(avro, avro.root, false, &mut Vec::new());
            found.leave_out(rules, |path| avro.holders(path));
        }
        Some(WriterSchema { types: Types::Protobuf(file), rules }) => {
            let mut as_protobuf = unframer(Format::Protobuf);
            let frame =
                as_protobuf.frame(bytes, record)?.ok_or_else(|| refuse(unframed(bytes, "")))?;
            let message = protobuf::framed_message(file, &frame, None)?;
            found.protobuf(&message, false, &mut Vec::new());
            found.leave_out(rules, |path| protobuf::holders(&message, path));
        }
        _ => {
            let objects = objects.map_err(|cause| refuse(unframed(body, &cause)))?;
            objects.iter().for_each(|event| found.json_event(event));
            if let Some(WriterSchema { types: Types::Json(json), rules }) = &schema {
                found.leave_out(rules, |path| json.holders(path));
            }
        }
    }
    Ok(found.into_description(schema.map_or(Format::Json, |schema| schema.format())))
}

fn unframed(bytes: &[u8], why_not_json: &str) -> Undecoded {
    Undecoded::Bad(match bytes {
        [b'{' | b'[', ..] => why_not_json.into(),
        _ if bytes.starts_with(&SINGLE_OBJECT_MARK) => {
            "it is single-object Avro, which needs its .avsc file in `schemas`".into()
        }
        _ => "it is not JSON and names no schema; unframed Avro or Protobuf needs its file in `schemas`".into(),
    })
}

/// The leaves of an encoding's local schemas: a list for each type of event.
pub fn describe_schemas(encoding: &Encoding) -> Vec<Description> {
    let none = || Leaves::at(Path::of_root(Root::Payload));
    let avro = encoding.avro.iter().filter(|local| !local.is_part).map(|local| {
        let mut found = none();
        found.avro(&local.schema, local.schema.root, false, &mut Vec::new());
        found
    });
    let protobuf = encoding.protobuf.iter().map(|local| {
        let mut found = none();
        found.protobuf(&local.message, false, &mut Vec::new());
        found
    });
    avro.chain(protobuf).map(|found| found.into_description(encoding.format)).collect()
}
