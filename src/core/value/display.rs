//! Values as people read them.

use std::fmt::{self, Display};

use super::{Kind, Value};

impl<'a> Value<'a> {
    /// Decimals with their scale, times as RFC 3339 in UTC, null as `NULL`, and text as it is.
    pub fn display(self, kind: Kind) -> impl Display + 'a {
        fmt::from_fn(move |out| match (self, kind) {
            (Self::Null, _) => out.pad("NULL"),
            (Self::Bool(flag), _) => flag.fmt(out),
            (Self::Int(number), _) => number.fmt(out),
            (Self::Float(number), _) => number.fmt(out),
            (Self::Decimal(units), Kind::Decimal { scale: scale @ 1.. }) => {
                let scale = usize::from(scale);
                let digits = format!("{:01$}", units.unsigned_abs(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                out.pad_integral(units >= 0, "", &format!("{whole}.{fraction}"))
            }
            (Self::Decimal(units), _) => units.fmt(out),
            (Self::Time(micros), _) => match jiff::Timestamp::from_microsecond(micros) {
                Ok(time) => out.pad(&time.to_string()),
                Err(_) => write!(out, "{micros} µs after 1970"),
            },
            (Self::Text(text), _) => out.pad(&String::from_utf8_lossy(text)),
        })
    }
}

/// The start of somebody's bytes, quoted and escaped, so that it is safe in a cause or a log.
pub fn excerpt(bytes: &[u8]) -> String {
    const LONGEST: usize = 40;
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]);
    format!("{start:?}{}", if bytes.len() > LONGEST { "..." } else { "" })
}

/// Such as "1 row" or "3 rows".
pub fn amount(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
