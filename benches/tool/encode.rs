//! An event's bytes in each format, written directly: reflective encoders take minutes a topic.

use clap::ValueEnum;

use crate::events::Event;
use crate::schema::{Field, Kind};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Avro,
    Json,
    Protobuf,
}

impl Format {
    /// What Confluent's serializers put before each event.
    pub fn prefix(self, schema_id: u32) -> Vec<u8> {
        match self {
            Self::Avro => [&[0], &schema_id.to_be_bytes()[..]].concat(),
            Self::Protobuf => [&[0], &schema_id.to_be_bytes()[..], &[0]].concat(),
            Self::Json => Vec::new(),
        }
    }

    pub fn write(self, fields: &[Field], event: &Event, out: &mut Vec<u8>) {
        match self {
            Self::Avro => avro(fields, event, out),
            Self::Json => json(fields, event, out),
            Self::Protobuf => protobuf(fields, event, out),
        }
    }
}

fn is_null(event: &Event) -> bool {
    event.id.is_multiple_of(4)
}

// No number here is negative, so Avro's zigzag is a doubling.
fn avro(fields: &[Field], event: &Event, out: &mut Vec<u8>) {
    for (_, kind) in fields {
        match kind {
            Kind::Millis => varint(event.ts * 2, out),
            Kind::Int(value) => varint(value(event) * 2, out),
            Kind::Float(value) => out.extend(value(event).to_le_bytes()),
            Kind::OptionalInt(_) if is_null(event) => out.push(0),
            Kind::OptionalInt(value) => {
                out.push(2);
                varint(value(event) * 2, out);
            }
            Kind::Text(text) => with_length(2, out, |out| text.write(event, out)),
            Kind::Record(fields) => avro(fields, event, out),
        }
    }
}

fn protobuf(fields: &[Field], event: &Event, out: &mut Vec<u8>) {
    for ((_, kind), number) in fields.iter().zip(1..) {
        let wire_type = match kind {
            Kind::OptionalInt(_) if is_null(event) => continue,
            Kind::Millis | Kind::Int(_) | Kind::OptionalInt(_) => 0,
            Kind::Float(_) => 1,
            Kind::Text(_) | Kind::Record(_) => 2,
        };
        varint(number << 3 | wire_type, out);
        match kind {
            Kind::Millis => varint(event.ts, out),
            Kind::Int(value) | Kind::OptionalInt(value) => varint(value(event), out),
            Kind::Float(value) => out.extend(value(event).to_le_bytes()),
            Kind::Text(text) => with_length(1, out, |out| text.write(event, out)),
            Kind::Record(fields) => with_length(1, out, |out| protobuf(fields, event, out)),
        }
    }
}

fn json(fields: &[Field], event: &Event, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    for (index, (name, kind)) in fields.iter().enumerate() {
        out.extend(if index == 0 { b"{\"" } else { b",\"" });
        out.extend(name.as_bytes());
        out.extend(b"\":");
        match kind {
            Kind::Millis => out.extend(digits.format(event.ts).as_bytes()),
            Kind::OptionalInt(_) if is_null(event) => out.extend(b"null"),
            Kind::Int(value) | Kind::OptionalInt(value) => {
                out.extend(digits.format(value(event)).as_bytes());
            }
            Kind::Float(value) => serde_json::to_writer(&mut *out, &value(event)).expect("a Vec"),
            Kind::Text(text) => {
                out.push(b'"');
                text.write(event, out);
                out.push(b'"');
            }
            Kind::Record(fields) => json(fields, event, out),
        }
    }
    out.push(b'}');
}

fn varint(mut value: i64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Puts the length of what `write` appends, times `factor`, before it.
fn with_length(factor: usize, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let length = out.len() - start;
    varint((length * factor) as i64, out);
    out[start..].rotate_left(length);
}
