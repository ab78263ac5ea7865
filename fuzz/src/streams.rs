//! The ways in which each input is read. The paths are those of the targets' schemas.

use std::sync::Arc;

use jiff::tz::{TimeZone, offset};

use crate::core::decode::Framing;
use crate::core::value::{Field, FieldType, MAX_FIELDS, Source, TimeUnit};

/// How many fields each path has.
pub const TYPES: usize = 9;

pub struct Stream {
    pub framing: Framing,
    pub unnest: Option<&'static str>,
    /// Else the key is an int.
    pub has_structured_key: bool,
    /// A comma joins the paths of one `from`.
    paths: &'static str,
}

pub const STREAMS: [Stream; 4] = [
    Stream {
        framing: Framing::Confluent,
        unnest: None,
        has_structured_key: false,
        paths: "number text flag ratio time local day price big id color either inner.text $key",
    },
    Stream {
        framing: Framing::Confluent,
        unnest: None,
        has_structured_key: true,
        paths: r#"either.number labels.a labels.b.text labels."a.b" list numbered.-1.text
            inner.inner.time list[0].number list[-2].text text.text.text[1] payload.price
            inner.number,text,number $key.number,$key.list[-1].text $headers.trace.context.id"#,
    },
    Stream {
        framing: Framing::Apicurio(None),
        unnest: Some("list[]"),
        has_structured_key: true,
        paths: "number list[].text list[] list[].price list[].time list[0].number $schema
            list[].inner.number,number list[].text.number $key.text",
    },
    Stream {
        framing: Framing::Glue,
        unnest: Some("inner.list[].list[]"),
        has_structured_key: false,
        paths: "number inner.list[].text inner.list[].list[].number inner.list[].list[-1].price",
    },
];

impl Stream {
    /// Every path as every type.
    pub fn fields(&self) -> Arc<[Field]> {
        let fields: Arc<[_]> = self.paths.split_whitespace().flat_map(as_every_type).collect();
        assert!(fields.len() <= MAX_FIELDS);
        fields
    }
}

fn as_every_type(from: &str) -> [Field; TYPES] {
    let paths = Vec::from_iter(from.split(',').map(|path| path.parse().expect("a valid path")));
    let typed = |field_type| Field {
        source: Source::Paths(paths.clone()),
        time_zone: Some(TimeZone::fixed(offset(9))),
        ..Field::new(from, field_type)
    };
    let decimal = FieldType::Decimal { precision: 38, scale: 6 };
    [
        typed(FieldType::Text),
        typed(FieldType::Int),
        typed(FieldType::Float),
        typed(FieldType::Bool),
        typed(decimal),
        typed(FieldType::Timestamp(Some(TimeUnit::Millis))),
        Field { base64_scale: Some(6), ..typed(decimal) },
        Field { is_local: true, ..typed(FieldType::Timestamp(Some(TimeUnit::Days))) },
        Field { time_format: Some("%d.%m.%Y %H:%M".into()), ..typed(FieldType::Timestamp(None)) },
    ]
}
