//! Constants.

use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::{Expr, MAX_DIGITS, MAX_SCALE, Node};
use crate::core::problem::Problem;
use crate::core::value::{Kind, Value};

fn constant(value: Value<'_>, kind: Kind, text: String) -> Expr {
    Expr { node: Node::Constant { value: value.into(), text }, kind }
}

/// It takes the kind of whatever it meets.
pub fn null() -> Expr {
    constant(Value::Null, Kind::Text, "null".into())
}

pub fn flag(flag: bool) -> Expr {
    constant(Value::Bool(flag), Kind::Bool, flag.to_string())
}

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn text(text: &str) -> Result<Expr, Problem> {
    if text.contains('\0') {
        return Err(Problem::new("text can't hold a NUL character"));
    }
    Ok(constant(Value::Text(text.as_bytes()), Kind::Text, quote(text)))
}

pub fn time(text: &str, zone: &TimeZone) -> Result<Expr, Problem> {
    let instant = parse_instant(text, zone)?;
    Ok(constant(Value::Time(instant.as_microsecond()), Kind::Time, quote(&instant.to_string())))
}

/// An int or an exact decimal. Only an exponent beyond a decimal's range makes a float.
pub fn number(written: &str) -> Result<Expr, Problem> {
    let written = written.replace('_', "");
    if let Ok(number) = written.parse() {
        return Ok(constant(Value::Int(number), Kind::Int, number.to_string()));
    }
    if let Some(decimal) = decimal(&written) {
        return Ok(decimal);
    }
    match written.parse::<f64>() {
        Ok(number) if number.is_normal() && written.contains(['e', 'E']) => {
            Ok(constant(Value::Float(number), Kind::Float, format!("{number:e}")))
        }
        _ => Err(Problem::new(format!("the number {written:.50} is out of range")).help(format!(
            "a number has at most {MAX_DIGITS} digits, {MAX_SCALE} after the point"
        ))),
    }
}

fn decimal(written: &str) -> Option<Expr> {
    let number: BigDecimal = written.parse().ok()?;
    let places = number.fractional_digit_count();
    let scale = u8::try_from(places.max(0)).ok().filter(|scale| *scale <= MAX_SCALE)?;
    if number.digits().saturating_add(places.min(0).unsigned_abs()) > MAX_DIGITS.into() {
        return None;
    }
    let number = number.with_scale(scale.into());
    let units = number.as_bigint_and_scale().0.to_i128()?;
    // The point tells a whole decimal from an int.
    let text = number.to_plain_string() + if scale == 0 { "." } else { "" };
    Some(constant(Value::Decimal(units), Kind::Decimal { scale }, text))
}

/// Reads a date, or a date and time. Without an offset it is in `zone`, and a date is its midnight.
pub fn parse_instant(text: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let read = || {
        let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.date().year() > 0)?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::midnight()));
        match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
            (Some(offset), _) => offset.to_timestamp(local).ok(),
            (None, None) => zone.to_timestamp(local).ok(),
            (None, Some(_)) => None,
        }
    };
    read().ok_or_else(|| {
        Problem::new(format!("`{text:.50}` is not a date or time"))
            .help("write it like 2026-12-01 or 2026-12-01T09:30:00Z")
    })
}
