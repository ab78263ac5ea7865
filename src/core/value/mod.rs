//! Field types and values.

mod convert;
mod display;
mod field;
mod finds;
mod number;
mod path;
mod raw;
mod row;
mod time;

pub use display::{amount, excerpt};
pub use field::{Field, FieldSet, FieldType, MAX_FIELDS, Source, TimeUnit, members, select};
pub use finds::{Finds, Origin};
pub use number::{power_of_ten, small_int};
pub use path::{MAX_ELEMENTS, Path, Root, Step};
pub use raw::Raw;
pub use row::Row;
pub use time::{MICROS_PER_DAY, check_time_format};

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

impl<'a> Value<'a> {
    /// The value if it borrows nothing, or else its text.
    #[inline(always)]
    fn into_plain(self) -> Result<Value<'static>, &'a [u8]> {
        Ok(match self {
            Self::Text(text) => return Err(text),
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(flag),
            Self::Int(number) => Value::Int(number),
            Self::Float(number) => Value::Float(number),
            Self::Decimal(units) => Value::Decimal(units),
            Self::Time(micros) => Value::Time(micros),
        })
    }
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
        value.into_plain().map_or_else(|text| Self::Text(text.into()), Self::Plain)
    }
}
