//! A stream's declared fields.

use jiff::tz::TimeZone;

use super::{Kind, OwnedValue};

/// A set of a stream's fields: bit `i` stands for field `i`.
pub type FieldSet = u128;

/// The most fields that one stream can declare.
pub const MAX_FIELDS: usize = FieldSet::BITS as usize;

/// The positions of the fields in a set.
#[inline]
pub fn members(mut set: FieldSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub field_type: FieldType,
    /// Declared with `?`: null or absent is allowed.
    pub optional: bool,
    /// Stands in for null or absent.
    pub default: Option<OwnedValue>,
    pub source: Source,
    /// The zone of times that carry no offset.
    pub time_zone: Option<TimeZone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Text,
    Int,
    Float,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bool,
    /// With the unit of a bare number, if one was declared.
    Timestamp(Option<TimeUnit>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

/// Where in a Kafka record a field is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Path(Vec<String>),
    Key,
    Timestamp,
    Header(String),
    /// The name of the record's type.
    Schema,
}

impl Field {
    /// A required field that is found under its own name, with dots between the steps of a path.
    pub fn new(name: &str, field_type: FieldType) -> Self {
        Self {
            name: name.into(),
            field_type,
            optional: false,
            default: None,
            source: Source::Path(name.split('.').map(String::from).collect()),
            time_zone: None,
        }
    }
}

impl FieldType {
    pub fn kind(self) -> Kind {
        match self {
            Self::Text => Kind::Text,
            Self::Int => Kind::Int,
            Self::Float => Kind::Float,
            Self::Decimal { scale, .. } => Kind::Decimal { scale },
            Self::Bool => Kind::Bool,
            Self::Timestamp(_) => Kind::Time,
        }
    }
}

impl std::fmt::Display for FieldType {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Decimal { precision, scale } => {
                return write!(out, "decimal({precision},{scale})");
            }
            Self::Text => "text",
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::Timestamp(None) => "timestamp",
            Self::Timestamp(Some(TimeUnit::Seconds)) => "timestamp_s",
            Self::Timestamp(Some(TimeUnit::Millis)) => "timestamp_ms",
            Self::Timestamp(Some(TimeUnit::Micros)) => "timestamp_us",
            Self::Timestamp(Some(TimeUnit::Nanos)) => "timestamp_ns",
        })
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path(steps) => out.write_str(&steps.join(".")),
            Self::Key => out.write_str("$key"),
            Self::Timestamp => out.write_str("$timestamp"),
            Self::Header(name) => write!(out, "$headers.{name}"),
            Self::Schema => out.write_str("$schema"),
        }
    }
}
