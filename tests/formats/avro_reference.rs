//! The projecting Avro reader and the encoder against apache-avro, on generated schemas and values.

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::types::Value;
use apache_avro::{Decimal, GenericSingleObjectWriter, Schema};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use fastrand::Rng;
use serde_json::{Value as Json, json};
use tallyfold::core::decode::Format;

use crate::avro::record_type;
use crate::{Probe, damaged, encoding};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const HEADER_BYTES: usize = 10;

struct Generator {
    random: Rng,
    named: usize,
}

impl Generator {
    fn name(&mut self) -> String {
        self.named += 1;
        format!("space.T{}", self.named)
    }

    fn record(&mut self, depth: usize) -> Json {
        let (name, mut names) = (self.name(), NAMES);
        self.random.shuffle(&mut names);
        let fields = names[..self.random.usize(1..=4)]
            .iter()
            .map(|name| (name.to_string(), self.any(depth + 1)));
        record_type(&name, Json::Object(fields.collect()))
    }

    fn any(&mut self, depth: usize) -> Json {
        match self.random.u8(..if depth < 3 { 12 } else { 6 }) {
            0..4 => self.scalar(),
            4 => json!(["null", self.scalar()]),
            5 => json!([self.scalar(), "null"]),
            6 => json!({ "type": "array", "items": self.any(depth + 1) }),
            7 => json!({ "type": "map", "values": self.any(depth + 1) }),
            8 => json!([self.record(depth), "null", self.scalar(), self.record(depth)]),
            9 => json!(["null", "space.T1"]),
            _ => self.record(depth),
        }
    }

    fn scalar(&mut self) -> Json {
        let name = self.name();
        match self.random.u8(..12) {
            0 => json!({ "type": "enum", "name": name, "symbols": NAMES }),
            1 => json!({ "type": "fixed", "name": name, "size": 3 }),
            2 => json!({ "type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 5 }),
            3 => {
                json!({ "type": "fixed", "name": name, "size": 20, "logicalType": "decimal", "precision": 38, "scale": 5 })
            }
            4 => json!({ "type": "long", "logicalType": "timestamp-millis" }),
            _ => self
                .random
                .choice(["boolean", "int", "long", "float", "double", "string", "bytes"])
                .into(),
        }
    }

    fn value(&mut self, schema: &Schema, all: &ResolvedSchema, depth: usize) -> Value {
        let random = &mut self.random;
        let number = random.i64(..) >> random.u8(..64);
        let text: String = (0..random.usize(..90))
            .map(|_| random.choice(['a', 'b', 'é', '😀']).unwrap())
            .collect();
        let count = if depth < 5 { random.usize(..4) } else { 0 };
        match schema {
            Schema::Null => Value::Null,
            Schema::Boolean => random.bool().into(),
            Schema::Int => Value::Int(number as i32),
            Schema::Long => Value::Long(number),
            Schema::Float => Value::Float(number as f32 / 7.0),
            Schema::Double => Value::Double(number as f64 / 7.0),
            Schema::String => Value::String(text),
            Schema::Bytes => Value::Bytes(text.into()),
            Schema::Fixed(_) => Value::Fixed(3, "€".into()),
            Schema::TimestampMillis => Value::TimestampMillis(number >> 20),
            Schema::Decimal(_) => Value::Decimal(
                Decimal::new(
                    BigInt::from(i128::from(number) << random.u8(..60)).to_signed_bytes_be(),
                )
                .unwrap(),
            ),
            Schema::Enum(_) => Value::Enum(count as u32, NAMES[count].into()),
            Schema::Array(array) => {
                Value::Array((0..count).map(|_| self.value(&array.items, all, depth + 1)).collect())
            }
            Schema::Map(map) => Value::Map(
                NAMES[..count]
                    .iter()
                    .map(|key| (key.to_string(), self.value(&map.types, all, depth + 1)))
                    .collect(),
            ),
            Schema::Union(union) => {
                let branch = if depth < 5 { random.usize(..union.variants().len()) } else { 0 };
                Value::Union(
                    branch as u32,
                    self.value(&union.variants()[branch], all, depth).into(),
                )
            }
            Schema::Record(record) => {
                let fields = record
                    .fields
                    .iter()
                    .map(|field| (field.name.clone(), self.value(&field.schema, all, depth + 1)));
                Value::Record(fields.collect())
            }
            Schema::Ref { name } => self.value(all.get_names()[name], all, depth),
            other => unreachable!("{other}"),
        }
    }
}

/// Each scalar's field declaration, and what it should read as.
fn leaves(value: &Value, path: &str, found: &mut Vec<(String, String)>) {
    let mut inside =
        |key: &str, value| leaves(value, format!("{path}.{key}").trim_start_matches('.'), found);
    let (type_name, shown) = match value {
        Value::Record(fields) => return fields.iter().for_each(|(key, value)| inside(key, value)),
        Value::Map(entries) => {
            return NAMES
                .iter()
                .for_each(|key| inside(key, entries.get(*key).unwrap_or(&Value::Null)));
        }
        Value::Union(_, value) => return leaves(value, path, found),
        Value::Array(_) => ("int", "!an array is not an integer".into()),
        Value::Null => ("text", "NULL".into()),
        Value::Boolean(flag) => ("bool", flag.to_string()),
        Value::Int(number) => ("int", number.to_string()),
        Value::Long(number) => ("int", number.to_string()),
        Value::Float(number) => ("float", f64::from(*number).to_string()),
        Value::Double(number) => ("float", number.to_string()),
        Value::String(text) | Value::Enum(_, text) => ("text", text.clone()),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => {
            ("text", String::from_utf8_lossy(bytes).into())
        }
        Value::TimestampMillis(ms) => {
            ("time", jiff::Timestamp::from_millisecond(*ms).unwrap().to_string())
        }
        Value::Decimal(units) => {
            ("decimal.38.5", BigDecimal::new(units.clone().into(), 5).to_plain_string())
        }
        other => unreachable!("{other:?}"),
    };
    found.push((format!("{path}:{type_name}"), shown));
}

/// The value as people would write it.
fn plain(value: &Value) -> Json {
    match value {
        Value::Record(fields) => {
            Json::Object(fields.iter().map(|(key, value)| (key.clone(), plain(value))).collect())
        }
        Value::Map(entries) => {
            Json::Object(entries.iter().map(|(key, value)| (key.clone(), plain(value))).collect())
        }
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Union(_, value) => plain(value),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => String::from_utf8_lossy(bytes).into(),
        Value::Decimal(units) => BigDecimal::new(units.clone().into(), 5).to_plain_string().into(),
        other => other.clone().try_into().unwrap(),
    }
}

#[test]
fn any_choice_of_fields_reads_what_the_library_wrote() {
    for seed in 0..400 {
        let mut generator = Generator { random: Rng::with_seed(seed), named: 0 };
        let text = generator.record(0).to_string();
        let (schema, local) = (Schema::parse_str(&text).unwrap(), encoding(Format::Avro, &[&text]));
        let mut writer = GenericSingleObjectWriter::new_with_capacity(&schema, 0).unwrap();
        for _ in 0..4 {
            let value = generator.value(&schema, &ResolvedSchema::new(&schema).unwrap(), 0);
            let (mut payload, mut found, random) = (Vec::new(), Vec::new(), &mut generator.random);
            writer.write_value_ref(&value, &mut payload).unwrap();
            leaves(&value, "", &mut found);
            random.shuffle(&mut found);
            found.truncate(random.usize(1..12));
            let (fields, expected): (Vec<_>, Vec<_>) = found.into_iter().unzip();
            let mut probe = Probe::new(&local, &fields.join(" "));
            assert_eq!(
                probe.read(&payload),
                expected.join("|"),
                "seed {seed}: {fields:?} of {text}"
            );

            let (mut skipper, random) = (Probe::new(&local, ""), &mut random.fork());
            for _ in 0..10 {
                let datum =
                    damaged(&payload[HEADER_BYTES..], b"\0\x01\x02\x03\x04\x7f\x80\xff", random);
                let payload = [&payload[..HEADER_BYTES], &datum].concat();
                probe.assert_same_verdict(&mut skipper, &payload, seed);
            }
        }
    }
}

#[test]
fn the_library_reads_what_the_encoder_wrote() {
    for seed in 0..300 {
        let mut generator = Generator { random: Rng::with_seed(seed), named: 0 };
        let text = generator.record(0).to_string();
        // Plain JSON can't say which of two records it means.
        if text.contains("},\"null\",") {
            continue;
        }
        let schema = Schema::parse_str(&text).unwrap();
        let value = generator.value(&schema, &ResolvedSchema::new(&schema).unwrap(), 0);
        let payload = crate::encoded(&encoding(Format::Avro, &[&text]), &plain(&value).to_string());
        let mut datum = &payload[HEADER_BYTES..];
        let read =
            GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut datum).unwrap();
        assert_eq!((read, datum.len()), (value, 0), "seed {seed}: {text}");
    }
}
