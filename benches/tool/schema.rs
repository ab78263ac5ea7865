//! The fields of each kind of event, in two shapes, and their Avro and Protobuf schemas.

use std::sync::LazyLock;

use clap::ValueEnum;
use serde_json::json;

use crate::events::{Event, Job};

/// Code is tuned on one shape and reported on the other. The fields that rollups use have the same
/// names in both; their order, the keys' length and the fields around them differ.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    Tune,
    Report,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Times {
    Millis,
    Rfc3339,
    Nginx,
}

pub type Field = (String, Kind);

pub enum Kind {
    Millis,
    Int(fn(&Event) -> i64),
    Float(fn(&Event) -> f64),
    /// Null in one event of four.
    OptionalInt(fn(&Event) -> i64),
    Text(Text),
    Record(Vec<Field>),
}

#[derive(Clone, Copy)]
pub enum Text {
    /// A prefix, then a number padded with zeros to this width.
    Label(&'static str, usize, fn(&Event) -> u64),
    Uuid,
    Rfc3339,
    Nginx,
    /// About this many bytes of words.
    Prose(usize),
}

pub const ENDPOINT: Text = Text::Label("/v1/items/", 1, |event| event.item);
pub const COUNTRY: Text = Text::Label("C", 2, |event| event.roll(5) % 60);
pub const OS: Text = Text::Label("os-", 1, |event| event.roll(6) % 12);
pub const PLAN: Text = Text::Label("plan-", 1, |event| event.owner % 4);

static WORDS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let words = ["request ", "served ", "from ", "the ", "cache ", "after ", "a ", "retry ", "in "];
    let mut rng = fastrand::Rng::with_seed(0);
    (0..20_000).flat_map(|_| words[rng.usize(..words.len())].bytes()).collect()
});

impl Text {
    /// Appends the text, which never needs an escape in JSON.
    pub fn write(self, event: &Event, out: &mut Vec<u8>) {
        match self {
            Self::Label(prefix, width, number) => {
                let mut digits = itoa::Buffer::new();
                let digits = digits.format(number(event));
                out.extend(prefix.as_bytes());
                out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
                out.extend(digits.as_bytes());
            }
            Self::Uuid => {
                let uuid = uuid::Uuid::from_u64_pair(event.id, event.roll(7)).hyphenated();
                out.extend(uuid.encode_lower(&mut [0; 36]).as_bytes());
            }
            Self::Rfc3339 => {
                let time = jiff::Timestamp::from_millisecond(event.ts).expect("a recent time");
                out.extend(format!("{time:.3}").as_bytes());
            }
            Self::Nginx => {
                let time = jiff::Timestamp::from_millisecond(event.ts).expect("a recent time");
                out.extend(time.strftime("%d/%b/%Y:%H:%M:%S +0000").to_string().as_bytes());
            }
            Self::Prose(length) => {
                let roll = event.roll(length as u64) as usize;
                out.extend(&WORDS[roll % (WORDS.len() / 2)..][..length - 4 + (roll >> 61)]);
            }
        }
    }
}

impl Shape {
    /// The API key or user id.
    pub fn owner(self) -> Text {
        match self {
            Self::Tune => Text::Label("key-", 8, |event| event.owner),
            Self::Report => Text::Label("live_acct_", 1, |event| event.owner * 7_919),
        }
    }

    pub fn fields(self, job: Job, times: Times) -> Vec<Field> {
        let ts = match times {
            Times::Millis => Kind::Millis,
            Times::Rfc3339 => Kind::Text(Text::Rfc3339),
            Times::Nginx => Kind::Text(Text::Nginx),
        };
        let mut fields = vec![field("ts", ts), text("event_id", Text::Uuid)];
        fields.extend(match job {
            Job::Clicks => vec![
                field("banner_id", Kind::Int(|event| event.item as i64)),
                text("user_id", self.owner()),
                text("page", Text::Label("/news/", 1, |event| event.roll(8) % 5_000)),
            ],
            Job::Latest => vec![
                text("user_id", self.owner()),
                field("content_id", Kind::Int(|event| event.item as i64)),
                field("position_s", Kind::Float(|event| event.position_s() as f64 + 0.5)),
            ],
            _ => vec![
                text("api_key", self.owner()),
                text("endpoint", ENDPOINT),
                field("status", Kind::Int(Event::status)),
                field("bytes", Kind::Int(Event::bytes)),
                field("latency_ms", Kind::Int(Event::latency_ms)),
                field("cost", Kind::OptionalInt(|event| event.bytes() * 3)),
                field("geo", Kind::Record(vec![text("country", COUNTRY)])),
            ],
        });
        if job == Job::Fat {
            fields.push(self.details("client", text("os", OS), 100));
            fields.push(self.details("account", text("plan", PLAN), 70));
            fields.push(self.details("request", text("body", Text::Prose(200)), 40));
        }
        if self == Self::Report {
            let sampling = field("rate", Kind::Float(|event| (event.roll(9) % 8) as f64 / 8.0));
            let attempt = field("attempt", Kind::OptionalInt(|event| event.status() / 500));
            fields.reverse();
            fields.insert(2, field("trace", Kind::Record(vec![sampling, attempt])));
            fields.rotate_left(1);
        }
        fields
    }

    /// A record of ten fields, of which rollups use one at most.
    fn details(self, name: &str, used: Field, prose_bytes: usize) -> Field {
        let mut fields: Vec<_> = (0..9)
            .map(|n| match n % 3 {
                0 => field(&format!("count_{n}"), Kind::Int(Event::latency_ms)),
                _ => text(&format!("note_{n}"), Text::Prose(prose_bytes - n * 3)),
            })
            .collect();
        fields.insert(if self == Self::Tune { 0 } else { 6 }, used);
        field(name, Kind::Record(fields))
    }
}

fn field(name: &str, kind: Kind) -> Field {
    (name.to_owned(), kind)
}

fn text(name: &str, text: Text) -> Field {
    field(name, Kind::Text(text))
}

pub fn avro(name: &str, fields: &[Field]) -> serde_json::Value {
    let fields = fields.iter().map(|(name, kind)| {
        let kind = match kind {
            Kind::Millis => json!({"type": "long", "logicalType": "timestamp-millis"}),
            Kind::Int(_) => json!("long"),
            Kind::Float(_) => json!("double"),
            Kind::OptionalInt(_) => json!(["null", "long"]),
            Kind::Text(_) => json!("string"),
            Kind::Record(fields) => avro(&name.to_uppercase(), fields),
        };
        json!({"name": name, "type": kind})
    });
    json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
}

/// A message whose field numbers are the fields' positions, from 1.
pub fn protobuf(name: &str, fields: &[Field]) -> String {
    let fields = fields.iter().zip(1..).map(|((name, kind), number)| {
        let kind = match kind {
            Kind::Millis | Kind::Int(_) => "int64",
            Kind::Float(_) => "double",
            Kind::OptionalInt(_) => "optional int64",
            Kind::Text(_) => "string",
            Kind::Record(fields) => {
                let message = name.to_uppercase();
                &(protobuf(&message, fields) + &message)
            }
        };
        format!("{kind} {name} = {number};\n")
    });
    format!("message {name} {{\n{}}}\n", fields.collect::<String>())
}
