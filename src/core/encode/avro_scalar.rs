//! One JSON number, text or flag as an Avro value.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::tz::TimeZone;

use crate::core::decode::Json;
use crate::core::decode::avro::{Logical, Node, write_bytes, write_long};
use crate::core::value::{Field, FieldType, OwnedValue, TimeUnit, Value, excerpt};

pub fn scalar(node: &Node, value: &Json, out: &mut Vec<u8>) -> Result<(), String> {
    let misfit = |wanted: &str| format!("{} is not {wanted}", value.raw());
    match node {
        Node::Boolean => {
            out.push(u8::from(convert(value, FieldType::Bool, None)? == Value::Bool(true)))
        }
        Node::Int(logical) => {
            let number =
                i32::try_from(long(value, *logical)?).map_err(|_| misfit("a 32-bit int"))?;
            write_long(number.into(), out);
        }
        Node::Long(logical) => write_long(long(value, *logical)?, out),
        Node::Float => out
            .extend(spelling(value)?.parse::<f32>().map_err(|_| misfit("a number"))?.to_le_bytes()),
        Node::Double => out
            .extend(spelling(value)?.parse::<f64>().map_err(|_| misfit("a number"))?.to_le_bytes()),
        Node::String => write_bytes(spelling(value)?.as_bytes(), out),
        Node::Enum { symbols, .. } => {
            let text = spelling(value)?;
            let index = symbols.iter().position(|symbol| symbol == text);
            write_long(
                index.ok_or_else(|| misfit(&format!("one of {}", symbols.join(", "))))? as i64,
                out,
            );
        }
        Node::Bytes(logical) => write_raw(node, &bytes(value, *logical, 0)?, out)?,
        Node::Fixed { size, logical, .. } => write_raw(node, &bytes(value, *logical, *size)?, out)?,
        Node::Array(_) => return Err(misfit("an array")),
        Node::Null => return Err(misfit("null")),
        Node::Record { .. } | Node::Map(_) | Node::Union(_) => return Err(misfit("an object")),
    }
    Ok(())
}

pub fn write_raw(node: &Node, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    match node {
        Node::Fixed { size, .. } if bytes.len() == *size => out.extend(bytes),
        Node::Fixed { size, .. } => {
            return Err(format!("it takes {} bytes, not {size}", bytes.len()));
        }
        _ => write_bytes(bytes, out),
    }
    Ok(())
}

fn spelling(value: &Json) -> Result<&str, String> {
    match value {
        Json::Text(text) | Json::Number(text) => Ok(text),
        _ => Err(format!("{} is neither text nor a number", value.raw())),
    }
}

/// The value as a field of a type other than text would read it.
fn convert(
    value: &Json,
    field_type: FieldType,
    time_zone: Option<TimeZone>,
) -> Result<Value<'static>, String> {
    let field = Field { time_zone, ..Field::new("value", field_type) };
    match field.convert(value.raw(), &mut String::new())?.into() {
        OwnedValue::Plain(value) => Ok(value),
        text => unreachable!("{field_type} gave {text:?}"),
    }
}

/// A number is taken as it is; a logical time may be RFC 3339 text too.
fn long(value: &Json, logical: Logical) -> Result<i64, String> {
    let number = convert(value, FieldType::Int, None);
    let read = match (logical, value) {
        (Logical::Plain, _) | (_, Json::Number(_)) => number,
        (Logical::Time(_), _) => {
            number.or_else(|_| convert(value, FieldType::Timestamp(None), None))
        }
        _ => number.or_else(|_| convert(value, FieldType::Timestamp(None), Some(TimeZone::UTC))),
    };
    match (read?, logical) {
        (Value::Int(number), _) => Some(number),
        (Value::Time(micros), Logical::Time(unit) | Logical::LocalTime(unit)) => unit.count(micros),
        (Value::Time(micros), _) => TimeUnit::Days.count(micros),
        _ => None,
    }
    .ok_or_else(|| format!("{} doesn't fit the schema's type", value.raw()))
}

/// A decimal is padded to `width` bytes.
fn bytes(value: &Json, logical: Logical, width: usize) -> Result<Vec<u8>, String> {
    let text = spelling(value)?;
    let misfit = |wanted| format!("{} is not {wanted}", excerpt(text.as_bytes()));
    match logical {
        Logical::Decimal { precision, scale } => {
            let scale = scale.try_into().map_err(|_| "the schema's scale is too large")?;
            let field_type = FieldType::Decimal { precision: precision.min(38) as u8, scale };
            let Value::Decimal(units) = convert(value, field_type, None)? else {
                return Err(misfit("a decimal"));
            };
            let digits = BigInt::from(units).to_signed_bytes_be();
            let padding = vec![
                if units < 0 { 0xff } else { 0 };
                width.min(1 << 16).saturating_sub(digits.len())
            ];
            Ok([padding, digits].concat())
        }
        Logical::BigDecimal => {
            let (units, scale) = exact_decimal(text).ok_or_else(|| misfit("a decimal"))?;
            let mut bytes = Vec::new();
            write_bytes(&units, &mut bytes);
            write_long(scale, &mut bytes);
            Ok(bytes)
        }
        Logical::Uuid => Ok(uuid::Uuid::try_parse(text).map_err(|_| misfit("a UUID"))?.into()),
        _ => Ok(text.into()),
    }
}

/// A decimal's units, big-endian in two's complement, and its own scale.
pub fn exact_decimal(text: &str) -> Option<(Vec<u8>, i64)> {
    let number: BigDecimal = Some(text).filter(|text| text.len() <= 300)?.parse().ok()?;
    let (units, scale) = number.into_bigint_and_scale();
    Some((units.to_signed_bytes_be(), scale))
}
