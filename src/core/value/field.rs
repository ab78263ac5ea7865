//! A stream's declared fields.

use jiff::tz::TimeZone;

use super::{Kind, OwnedValue, Path};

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
    /// Numbers are that zone's wall clock.
    pub is_local: bool,
    /// How its times are spelled, for `strptime`.
    pub time_format: Option<String>,
    /// Text is a decimal's units in base64, at this scale unless the event's schema gives one.
    pub base64_scale: Option<u8>,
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
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The first that gives a value counts.
    Paths(Vec<Path>),
    /// An expression over other fields. If a type was declared, it `is_cast` to that.
    Computed { sql: String, is_cast: bool },
}

impl Field {
    /// A required field that is found under its own name.
    pub fn new(name: &str, field_type: FieldType) -> Self {
        Self::at(Path::of_name(name), field_type).named(name)
    }

    /// A required field that is named after its path.
    pub fn at(path: Path, field_type: FieldType) -> Self {
        Self {
            name: path.to_string(),
            field_type,
            optional: false,
            default: None,
            source: Source::Paths(vec![path]),
            time_zone: None,
            is_local: false,
            time_format: None,
            base64_scale: None,
        }
    }

    fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// A computed field has none.
    pub fn paths(&self) -> &[Path] {
        if let Source::Paths(paths) = &self.source { paths } else { &[] }
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.source, Source::Computed { .. })
    }
}

/// The fields that pass a test.
pub fn select(fields: &[Field], test: impl Fn(&Field) -> bool) -> FieldSet {
    let chosen = fields.iter().enumerate().filter(|(_, field)| test(field));
    chosen.map(|(index, _)| 1 << index).sum()
}

impl FieldType {
    /// The type that holds any value of a kind.
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Text => Self::Text,
            Kind::Int => Self::Int,
            Kind::Float => Self::Float,
            Kind::Decimal { scale } => Self::Decimal { precision: 38, scale },
            Kind::Bool => Self::Bool,
            Kind::Time => Self::Timestamp(None),
        }
    }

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
            Self::Timestamp(Some(TimeUnit::Days)) => "timestamp_days",
            Self::Timestamp(Some(TimeUnit::Seconds)) => "timestamp_s",
            Self::Timestamp(Some(TimeUnit::Millis)) => "timestamp_ms",
            Self::Timestamp(Some(TimeUnit::Micros)) => "timestamp_us",
            Self::Timestamp(Some(TimeUnit::Nanos)) => "timestamp_ns",
        })
    }
}
