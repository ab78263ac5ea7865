//! The one place where what a producer sent becomes a field's type. What has one meaning is
//! accepted; what has two, or none, is refused with a cause.

use std::borrow::Cow;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::number::{Scaled, power_of_ten, short_decimal, small_int};
use super::time::{self, MICROS_PER_DAY, OUT_OF_RANGE, TIME_RANGE};
use super::{Field, FieldType, Kind, OwnedValue, Raw, TimeUnit, Value};

/// Completes a sentence that begins with the value.
type Complaint = Cow<'static, str>;

impl Field {
    /// Reads text that a person wrote, such as a default or a key to look up.
    pub fn parse_text(&self, text: &str) -> Result<OwnedValue, String> {
        self.convert(Raw::Text(text.as_bytes()), &mut String::new()).map(OwnedValue::from)
    }

    /// `spare` is room for text that has to be spelled out; reuse it to avoid allocating.
    pub fn convert<'a>(&self, raw: Raw<'a>, spare: &'a mut String) -> Result<Value<'a>, String> {
        spare.clear();
        match self.field_type {
            _ if matches!(raw, Raw::Null) => Ok(Value::Null),
            FieldType::Text => text(raw, spare).map(Value::Text),
            FieldType::Int => int(raw, spare).map(Value::Int),
            FieldType::Float => float(raw, spare).map(Value::Float),
            FieldType::Decimal { precision, scale } => {
                decimal(raw, precision, scale, spare).map(Value::Decimal)
            }
            FieldType::Bool => boolean(raw).map(Value::Bool),
            FieldType::Timestamp(unit) => self.time(raw, unit, spare).map(Value::Time),
        }
        .map_err(|complaint| format!("{raw} {complaint}"))
    }

    /// Access logs and CSV write these where they have no number, time or flag.
    pub(super) fn convert_unless_blank<'a>(
        &self,
        raw: Raw<'a>,
        spare: &'a mut String,
    ) -> Result<Value<'a>, String> {
        match raw {
            Raw::Text(b"" | b"-") if self.field_type != FieldType::Text => Ok(Value::Null),
            _ => self.convert(raw, spare),
        }
    }

    /// What [`Field::convert`] gives in the commonest cases, small enough to inline in a decoder.
    #[inline(always)]
    pub(super) fn convert_quickly<'a>(&self, raw: Raw<'a>) -> Option<Value<'a>> {
        match (raw, self.field_type) {
            (Raw::Int(number), FieldType::Int) => Some(Value::Int(number)),
            (Raw::Int(count), FieldType::Timestamp(Some(unit)))
            | (Raw::Time(count, unit), FieldType::Timestamp(_))
                if !self.is_local =>
            {
                unit.to_micros(count).map(Value::Time)
            }
            (Raw::Text(text), FieldType::Text) if is_plain_ascii(text) => Some(Value::Text(text)),
            _ => None,
        }
    }

    /// Likewise for cases that are common but take more code.
    #[inline(always)]
    pub(super) fn convert_usual(&self, raw: Raw) -> Option<Value<'static>> {
        let (units, own_scale) = match (raw, self.field_type) {
            (Raw::Text(text), FieldType::Timestamp(_)) if self.time_format.is_none() => {
                return time::parse_utc(text).map(Value::Time);
            }
            (Raw::Double(number), FieldType::Float) if number.is_normal() => {
                return Some(Value::Float(number));
            }
            (Raw::Decimal { units, scale }, _) => (i64::try_from(units).ok()?, scale),
            (Raw::Number(text) | Raw::Text(text), FieldType::Decimal { .. }) => {
                short_decimal(text)?
            }
            _ => return None,
        };
        let FieldType::Decimal { precision, scale } = self.field_type else { return None };
        let factor = i64::try_from(power_of_ten(scale.checked_sub(own_scale)?.into())?).ok()?;
        let units = i128::from(units) * i128::from(factor);
        (units.abs() < power_of_ten(precision.into())?).then_some(Value::Decimal(units))
    }

    fn time(&self, raw: Raw, unit: Option<TimeUnit>, spare: &mut String) -> Result<i64, Complaint> {
        let zone = self.time_zone.as_ref();
        let with_hint = |complaint: &'static str| match int(raw, &mut String::new())
            .ok()
            .and_then(TimeUnit::hint)
        {
            Some(hint) => format!("{complaint}; {hint}").into(),
            None => Complaint::from(complaint),
        };
        let of_number = |micros: Option<i64>| match self.is_local {
            true => micros.map(|clock| time::from_local(clock, zone)).transpose(),
            false => Ok(micros),
        };
        let micros = match (raw, self.time_format.as_deref()) {
            (Raw::Time(count, unit), _) => of_number(unit.to_micros(count))?,
            (Raw::LocalTime(count, unit), _) => {
                unit.to_micros(count).map(|clock| time::from_local(clock, zone)).transpose()?
            }
            (Raw::Date(days), _) if unit == Some(TimeUnit::Days) => {
                of_number(TimeUnit::Days.to_micros(days))?
            }
            (Raw::Date(days), _) => {
                Some(time::from_local(days.saturating_mul(MICROS_PER_DAY), zone)?)
            }
            (Raw::Text(_) | Raw::Int(_) | Raw::Number(_), Some(format)) => {
                Some(time::parse_as(format, text(raw, spare)?, zone)?)
            }
            _ => match (scaled(raw, unit.map_or(0, TimeUnit::micros_exponent), spare), unit, raw) {
                (Some(_), None, _) => {
                    return Err(with_hint(
                        "is a number with no unit; declare one, as in timestamp_ms",
                    ));
                }
                (Some(days), Some(TimeUnit::Days), _) => {
                    let days = days.exact().ok_or("is not a whole number of days")?;
                    of_number(days.try_into().ok().and_then(|it| TimeUnit::Days.to_micros(it)))?
                }
                (Some(number), ..) => of_number(
                    number.floor().try_into().ok().filter(|micros| TIME_RANGE.contains(micros)),
                )?,
                (None, _, Raw::Text(text)) => Some(time::parse(text, zone)?),
                (None, ..) => return Err("is not a time".into()),
            },
        };
        micros.ok_or_else(|| with_hint(OUT_OF_RANGE))
    }
}

/// Whether every byte is from 1 to 127, eight at a time.
#[inline(always)]
fn is_plain_ascii(text: &[u8]) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let odd_bits = |word: &[u8; 8]| {
        let word = u64::from_ne_bytes(*word);
        (word | word.wrapping_sub(ONES)) & (ONES << 7)
    };
    match text.last_chunk() {
        Some(last) => {
            text.as_chunks().0.iter().fold(odd_bits(last), |odd, word| odd | odd_bits(word)) == 0
        }
        None => text.iter().all(|byte| (1..128).contains(byte)),
    }
}

fn text<'a>(raw: Raw<'a>, spare: &'a mut String) -> Result<&'a [u8], Complaint> {
    let is_whole = |digits: &[u8]| digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
    // Writing to a String can't fail.
    let _ = match raw {
        Raw::Text(text) if str::from_utf8(text).is_err() => return Err("is not valid UTF-8".into()),
        Raw::Text(text) if text.contains(&0) => return Err("holds a NUL character".into()),
        Raw::Text(text) => return Ok(text),
        Raw::Symbol { name, .. } => return Ok(name.as_bytes()),
        Raw::Number(digits) if is_whole(digits) => return Ok(digits),
        Raw::Int(number) => spare.write_str(itoa::Buffer::new().format(number)),
        Raw::Bool(_) | Raw::Uuid(_) | Raw::Decimal { .. } => write!(spare, "{raw}"),
        Raw::Date(days) => {
            let midnight = days.saturating_mul(MICROS_PER_DAY);
            if !TIME_RANGE.contains(&midnight) {
                return Err(OUT_OF_RANGE.into());
            }
            write!(spare, "{:.10}", Value::Time(midnight).display(Kind::Time))
        }
        Raw::Number(_) | Raw::Float(_) | Raw::Double(_) => {
            return Err("can be spelled in several ways as text; use float or decimal".into());
        }
        _ => return Err("is not text".into()),
    };
    Ok(spare.as_bytes())
}

fn int(raw: Raw, spare: &mut String) -> Result<i64, Complaint> {
    let whole = match raw {
        Raw::Time(count, _) | Raw::LocalTime(count, _) | Raw::Date(count) => return Ok(count),
        Raw::Symbol { number, .. } => return Ok(number.into()),
        Raw::Number(digits) if let Some(number) = small_int(digits) => return Ok(number),
        // The shortest spelling of a large float is not the integer that it holds.
        Raw::Float(number) if number.fract() == 0.0 => number as i128,
        Raw::Double(number) if number.fract() == 0.0 => number as i128,
        _ => scaled(raw, 0, spare).and_then(Scaled::exact).ok_or("is not an integer")?,
    };
    whole.try_into().map_err(|_| "does not fit a 64-bit int; use decimal(38,0)".into())
}

fn float(raw: Raw, spare: &mut String) -> Result<f64, Complaint> {
    let number = match raw {
        Raw::Int(number) => Some(number as f64),
        Raw::Float(number) => Some(number.into()),
        Raw::Double(number) => Some(number),
        Raw::Number(text) | Raw::Text(text) => {
            str::from_utf8(text).ok().and_then(|text| text.parse().ok())
        }
        Raw::Decimal { units, scale } => {
            write!(spare, "{units}e-{scale}").ok().and_then(|()| spare.parse().ok())
        }
        _ => None,
    };
    // Adding zero turns -0 into 0, which SQL holds equal, so that the two are one key.
    Ok(number.filter(|number| number.is_finite()).ok_or("is not a finite number")? + 0.0)
}

fn decimal(raw: Raw, precision: u8, scale: u8, spare: &mut String) -> Result<i128, Complaint> {
    let units = scaled(raw, scale.into(), spare).ok_or_else(|| match raw {
        Raw::Text(text) if text.len() % 4 == 0 && BASE64_STANDARD.decode(text).is_ok() => {
            "is not a finite number; if Kafka Connect wrote it, set `encoding = \"base64\"`"
        }
        _ => "is not a finite number",
    });
    let units = units?.rounded();
    if power_of_ten(precision.into()).is_some_and(|limit| units.abs() < limit) {
        return Ok(units);
    }
    Err(format!("does not fit decimal({precision},{scale})").into())
}

fn boolean(raw: Raw) -> Result<bool, Complaint> {
    match raw {
        Raw::Bool(flag) => Ok(flag),
        Raw::Int(0) | Raw::Text(b"0") | Raw::Number(b"0") => Ok(false),
        Raw::Int(1) | Raw::Text(b"1") | Raw::Number(b"1") => Ok(true),
        Raw::Text(text) if text.eq_ignore_ascii_case(b"false") => Ok(false),
        Raw::Text(text) if text.eq_ignore_ascii_case(b"true") => Ok(true),
        _ => Err("is not true or false".into()),
    }
}

/// Any finite number in units of 10^-`scale`. A float counts as its shortest spelling, which is
/// what its producer wrote: 2.675, not 2.67499999999999982.
#[inline]
fn scaled(raw: Raw, scale: i64, spare: &mut String) -> Option<Scaled> {
    match raw {
        Raw::Int(number) => return Some(Scaled::shifted(number.into(), scale)),
        Raw::Decimal { units, scale: own } => {
            return Some(Scaled::shifted(units, scale - i64::from(own)));
        }
        Raw::Number(text) | Raw::Text(text) => return Scaled::parse(text, scale),
        Raw::Float(number) => write!(spare, "{number:e}").ok()?,
        Raw::Double(number) => write!(spare, "{number:e}").ok()?,
        _ => return None,
    }
    Scaled::parse(spare.as_bytes(), scale)
}
