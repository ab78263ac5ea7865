//! What a producer sent, before it has a field's type.

use std::fmt;

use super::{TimeUnit, excerpt};

/// A value as its format gave it. Nothing in it has been checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Raw<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    /// A number as JSON spells it.
    Number(&'a [u8]),
    Decimal {
        units: i128,
        scale: u8,
    },
    Text(&'a [u8]),
    Uuid(uuid::Uuid),
    /// A Protobuf enum, whose number means as much as its name.
    Symbol {
        name: &'a str,
        number: i32,
    },
    /// A time whose schema gives its unit.
    Time(i64, TimeUnit),
    /// Likewise, on the clock of a zone that the schema doesn't name.
    LocalTime(i64, TimeUnit),
    /// Days since 1970.
    Date(i64),
    /// What no field can hold, such as "an array".
    Other(&'static str),
}

/// How a cause refers to the value: short and escaped.
impl fmt::Display for Raw<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => out.write_str("null"),
            Self::Bool(flag) => write!(out, "{flag}"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Double(number) => write!(out, "{number:?}"),
            Self::Number(digits) => out.write_str(&excerpt(digits).replace('"', "")),
            Self::Decimal { units, scale } => {
                write!(
                    out,
                    "{}",
                    super::Value::Decimal(units).display(super::Kind::Decimal { scale })
                )
            }
            Self::Text(text) => out.write_str(&excerpt(text)),
            Self::Uuid(uuid) => write!(out, "{uuid}"),
            Self::Symbol { name, .. } => out.write_str(&excerpt(name.as_bytes())),
            Self::Time(count, _) => write!(out, "the timestamp {count}"),
            Self::LocalTime(count, _) => write!(out, "the local timestamp {count}"),
            Self::Date(days) => write!(out, "the date {days} days after 1970"),
            Self::Other(what) => out.write_str(what),
        }
    }
}
