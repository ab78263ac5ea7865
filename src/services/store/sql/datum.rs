//! Values on their way to and from a database.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimePrinter;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlType {
    Bool,
    Int,
    Float,
    /// Exact, and wide enough for any sum.
    Number {
        scale: u8,
    },
    Time,
    Date,
    Text,
    /// Text in a primary key, compared as bytes.
    Key {
        max_bytes: usize,
    },
    /// A rollup's name in a primary key.
    Name,
    Bytes,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    /// Also a [`SqlType::Number`] that is whole and fits.
    Int(i64),
    Float(f64),
    /// Decimal digits.
    Number(String),
    /// Microseconds since 1970 in UTC.
    Time(i64),
    /// The microseconds of its midnight in UTC.
    Date(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Datum<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes.into())
    }

    /// For a column that is a time or a date.
    pub fn of_time(micros: i64, sql_type: SqlType) -> Self {
        if sql_type == SqlType::Date { Self::Date(micros) } else { Self::Time(micros) }
    }

    pub fn or_null<T>(value: Option<T>, datum: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Null, datum)
    }

    pub fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Null => Datum::Null,
            Self::Bool(flag) => Datum::Bool(flag),
            Self::Int(number) => Datum::Int(number),
            Self::Float(number) => Datum::Float(number),
            Self::Number(digits) => Datum::Number(digits),
            Self::Time(micros) => Datum::Time(micros),
            Self::Date(micros) => Datum::Date(micros),
            Self::Text(text) => Datum::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Datum::Bytes(bytes.into_owned().into()),
        }
    }

    /// What it takes in memory. It adds no more to a statement.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Number(digits) => digits.len(),
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                _ => 0,
            }
    }

    /// Reads what a database gave as text. What makes no sense stays text, for `verify` to show.
    pub(super) fn parse(text: String, sql_type: SqlType) -> Self {
        let micros =
            || text.parse::<DateTime>().ok()?.duration_since(EPOCH).as_micros().try_into().ok();
        match (sql_type, text.parse()) {
            (SqlType::Number { .. }, Ok(number)) => Self::Int(number),
            (SqlType::Number { .. }, _) => Self::Number(text),
            (SqlType::Time, _) if let Some(micros) = micros() => Self::Time(micros),
            (SqlType::Date, _) if let Some(micros) = micros() => Self::Date(micros),
            _ => Self::Text(text.into()),
        }
    }
}

/// It has one width, so that SQLite can compare times as text.
pub(super) fn time_text(micros: i64) -> String {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().separator(b' ').precision(Some(6));
    PRINTER.datetime_to_string(&EPOCH.saturating_add(SignedDuration::from_micros(micros)))
}

pub(super) fn date_text(micros: i64) -> String {
    let date = EPOCH.saturating_add(SignedDuration::from_micros(micros)).date();
    DateTimePrinter::new().date_to_string(&date)
}
