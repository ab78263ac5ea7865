//! The projecting Protobuf reader against prost-reflect, on generated schemas and values.

use fastrand::Rng;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use tallyfold::core::decode::{Encoding, Format};

use crate::{Probe, damaged};

const TYPES: &str = "int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 float double \
    bool string bytes Color M0 M1 M1 M2 M2";
const KEYS: [&str; 3] = ["x", "y", "z"];

fn schema(random: &mut Rng) -> String {
    let types: Vec<_> = TYPES.split(' ').collect();
    let mut text = "syntax = 'proto3'; enum Color { RED = 0; GREEN = 5; BLUE = -1; }".to_owned();
    for message in 0..3 {
        let mut numbers = [1, 2, 3, 4, 15, 16, 255, 256, 3000, 536_870_911];
        random.shuffle(&mut numbers);
        let (mut fields, mut oneof) = (String::new(), String::new());
        for number in &numbers[..random.usize(1..9)] {
            let kind = random.choice(&types).unwrap();
            match random.u8(..8) {
                0 => fields += &format!("optional {kind} f{number} = {number};"),
                1 => fields += &format!("repeated {kind} f{number} = {number};"),
                2 => fields += &format!("map<string, {kind}> f{number} = {number};"),
                3 | 4 => oneof += &format!("{kind} f{number} = {number};"),
                _ => fields += &format!("{kind} f{number} = {number};"),
            }
        }
        if !oneof.is_empty() {
            fields += &format!("oneof choice {{ {oneof} }}");
        }
        text += &format!("message M{message} {{ {fields} }}");
    }
    text
}

fn message(descriptor: &MessageDescriptor, random: &mut Rng, depth: usize) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        if depth > 2 || random.u8(..3) == 0 {
            continue;
        }
        let value = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let kind = entry.map_entry_value_field().kind();
                Value::Map(
                    [(
                        MapKey::String(random.choice(KEYS).unwrap().into()),
                        value(&kind, random, depth),
                    )]
                    .into(),
                )
            }
            kind if field.is_list() => {
                Value::List(vec![value(&kind, random, depth), value(&kind, random, depth)])
            }
            kind => value(&kind, random, depth),
        };
        message.set_field(&field, value);
    }
    message
}

fn value(kind: &Kind, random: &mut Rng, depth: usize) -> Value {
    let number = random.i64(..) >> random.u8(..64);
    let text = "é".repeat(random.usize(..80));
    match kind {
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(number as i32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(number),
        Kind::Uint32 | Kind::Fixed32 => Value::U32(number as u32),
        Kind::Uint64 | Kind::Fixed64 => Value::U64(number as u64),
        Kind::Float => Value::F32(number as f32 / 7.0),
        Kind::Double => Value::F64(number as f64 / 7.0),
        Kind::Bool => Value::Bool(random.bool()),
        Kind::String => Value::String(text),
        Kind::Bytes => Value::Bytes(text.into()),
        Kind::Enum(_) => Value::EnumNumber(random.choice([0, 5, -1, 9]).unwrap()),
        Kind::Message(inner) => Value::Message(message(inner, random, depth + 1)),
    }
}

/// Each scalar's field declaration, and what it should read as. `None` is null.
fn leaves(kind: &Kind, value: Option<&Value>, path: &str, found: &mut Vec<(String, String)>) {
    let (type_name, shown) = match (kind, value) {
        (Kind::Message(_), _) if path.matches('.').count() > 3 => return,
        (Kind::Message(entry), _) if entry.is_map_entry() => {
            for key in KEYS {
                let value = value.and_then(|map| map.as_map()?.get(&MapKey::String(key.into())));
                leaves(
                    &entry.map_entry_value_field().kind(),
                    value,
                    &format!("{path}.{key}"),
                    found,
                );
            }
            return;
        }
        (Kind::Message(descriptor), _) => {
            for field in descriptor.fields().filter(|field| !field.is_list()) {
                let message = value.and_then(Value::as_message);
                let message = message
                    .filter(|message| !field.supports_presence() || message.has_field(&field));
                let value = message.map(|message| message.get_field(&field));
                let path = format!("{path}.{}", field.name());
                leaves(&field.kind(), value.as_deref(), path.trim_start_matches('.'), found);
            }
            return;
        }
        (_, None) => ("text", "NULL".into()),
        (Kind::Enum(names), Some(Value::EnumNumber(number))) => (
            "text",
            names.get_value(*number).map_or(number.to_string(), |value| value.name().into()),
        ),
        (_, Some(Value::Bool(flag))) => ("bool", flag.to_string()),
        (_, Some(Value::I32(number))) => ("int", number.to_string()),
        (_, Some(Value::I64(number))) => ("int", number.to_string()),
        (_, Some(Value::U32(number))) => ("int", number.to_string()),
        (_, Some(Value::U64(number))) => ("decimal.20.0", number.to_string()),
        (_, Some(Value::F32(number))) => ("float", f64::from(*number).to_string()),
        (_, Some(Value::F64(number))) => ("float", number.to_string()),
        (_, Some(Value::String(text))) => ("text", text.clone()),
        (_, Some(Value::Bytes(bytes))) => ("text", String::from_utf8_lossy(bytes).into()),
        other => unreachable!("{other:?}"),
    };
    found.push((format!("{path}:{type_name}"), shown));
}

#[test]
fn any_choice_of_fields_reads_as_the_library_reads_messages_that_follow_each_other() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let text = schema(random);
        let local =
            Encoding::from_texts(Format::Protobuf, &[("m.proto", &text)], Some("M0")).unwrap();
        let descriptor = &local.protobuf.as_ref().unwrap().message;
        for pieces in 1..4 {
            // Joined messages are one, in which later values win and sub-messages merge.
            let payload: Vec<u8> =
                (0..pieces).flat_map(|_| message(descriptor, random, 0).encode_to_vec()).collect();
            let merged = DynamicMessage::decode(descriptor.clone(), &payload[..]).unwrap();
            let mut found = Vec::new();
            leaves(
                &Kind::Message(merged.descriptor()),
                Some(&Value::Message(merged)),
                "",
                &mut found,
            );
            random.shuffle(&mut found);
            found.truncate(random.usize(1..100));
            let (fields, expected): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            let mut probe = Probe::new(&local, &fields.join(" "));
            assert_eq!(
                probe.read(&payload),
                expected.join("|"),
                "seed {seed}: {fields:?} of {text}"
            );

            let mut skipper = Probe::new(&local, "");
            for _ in 0..10 {
                let payload = damaged(&payload, b"\x02\x08\x0a\x0b\x0c\x7f\x80\xff", random);
                probe.assert_same_verdict(&mut skipper, &payload, seed);
            }
        }
    }
}
