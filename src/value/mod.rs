//! Field types and values.

mod convert;
mod display;
mod field;
mod number;
mod raw;
mod row;
mod time;

pub use display::excerpt;
pub use field::{Field, FieldSet, FieldType, MAX_FIELDS, Source, TimeUnit, members};
pub use number::power_of_ten;
pub use raw::Raw;
pub use row::Row;
pub use time::MICROS_PER_DAY;

/// The type of a value once it has been decoded or computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int,
    Float,
    /// At most 38 digits, of which at most 30 follow the point.
    Decimal {
        scale: u8,
    },
    Time,
    Text,
}

/// A value. Two values of one [`Kind`] compare as SQL compares them, text by its bytes.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
// With a narrow tag, copies move odd runs of bytes, and each one stalls the processor.
#[repr(u64)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Always finite.
    Float(f64),
    /// In units of the last place; the scale is in the [`Kind`].
    Decimal(i128),
    /// Microseconds since 1970 in UTC, within the years 1 to 9999.
    Time(i64),
    /// Always UTF-8, and without NUL.
    Text(&'a [u8]),
}

/// A [`Value`] that outlives its event.
#[derive(Clone, Debug, PartialEq)]
pub enum OwnedValue {
    Plain(Value<'static>),
    Text(Box<[u8]>),
}

impl OwnedValue {
    #[inline]
    pub fn get(&self) -> Value<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Text(text) => Value::Text(text),
        }
    }
}

impl From<Value<'_>> for OwnedValue {
    #[inline]
    fn from(value: Value<'_>) -> Self {
        Self::Plain(match value {
            Value::Text(text) => return Self::Text(text.into()),
            Value::Null => Value::Null,
            Value::Bool(flag) => Value::Bool(flag),
            Value::Int(number) => Value::Int(number),
            Value::Float(number) => Value::Float(number),
            Value::Decimal(units) => Value::Decimal(units),
            Value::Time(micros) => Value::Time(micros),
        })
    }
}
