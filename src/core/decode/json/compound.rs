//! Objects and arrays that stand for one value.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::Json;
use crate::core::decode::put::with_base64_decimal;
use crate::core::decode::wanted::{PlaceId, Wanted};
use crate::core::value::{Field, FieldType, Raw, Row, TimeUnit};

/// None that stands for a value is longer.
const MAX_BYTES: usize = 512;

pub enum Compound<'a> {
    /// Debezium's `{"scale": 2, "value": "B88="}`.
    Decimal { base64: &'a str, scale: i64 },
    /// Jackson's `[2027, 1, 2, 19, 0]`, in microseconds on its own clock.
    LocalTime(i64),
    /// MongoDB's `{"$date": …}` with a number.
    Time(i64),
    /// Its other wrappers, such as `{"$numberLong": "7"}`.
    Wrapped(&'a Json),
}

pub fn compound_of(value: &Json) -> Option<Compound<'_>> {
    let members = match value {
        Json::Array(parts) => return local_time(parts).map(Compound::LocalTime),
        Json::Object(members) => members,
        _ => return None,
    };
    match (members.first()?, members.len()) {
        (_, 2) => match (members.get("scale")?, members.get("value")?) {
            (Json::Number(scale), Json::Text(base64)) => {
                Some(Compound::Decimal { base64, scale: scale.parse::<i32>().ok()?.into() })
            }
            _ => None,
        },
        ((key, text @ Json::Text(_)), 1) => {
            let keys =
                ["$date", "$oid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"];
            keys.contains(&key.as_str()).then_some(Compound::Wrapped(text))
        }
        ((key, millis), 1) if key == "$date" => {
            match millis.at(["$numberLong"]).unwrap_or(millis) {
                Json::Number(digits) | Json::Text(digits) => {
                    digits.parse().ok().map(Compound::Time)
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn local_time(parts: &[Json]) -> Option<i64> {
    let mut numbers = [0; 7];
    for (number, part) in numbers.iter_mut().zip(parts) {
        let Json::Number(digits) = part else { return None };
        *number = digits.parse::<i32>().ok()?;
    }
    let [year, rest @ .., nanos] = numbers;
    let [month, day, hour, minute, second] = rest.map(|part| i8::try_from(part).unwrap_or(-1));
    let clock =
        DateTime::new(year.try_into().ok()?, month, day, hour, minute, second, nanos).ok()?;
    let as_utc =
        Offset::UTC.to_timestamp(clock).ok().filter(|_| matches!(parts.len(), 3 | 5..=7))?;
    Some(as_utc.as_second() * 1_000_000 + i64::from(as_utc.subsec_nanosecond().div_euclid(1000)))
}

/// Gives a valid object or array to the fields that end at its place.
pub fn put(json: &[u8], place: PlaceId, wanted: &Wanted, row: &mut Row) {
    let unfit = Raw::Other(if json.starts_with(b"[") { "an array" } else { "an object" });
    let value = (json.len() <= MAX_BYTES).then(|| Json::parse(json).ok()).flatten();
    let if_time = |raw: Raw<'static>| {
        move |field: &Field| {
            if let FieldType::Timestamp(_) = field.field_type { raw } else { unfit }
        }
    };
    match value.as_ref().and_then(compound_of) {
        Some(Compound::Decimal { base64, scale }) => {
            with_base64_decimal(base64.as_bytes(), scale, |raw| wanted.put_here(place, raw, row))
        }
        Some(Compound::LocalTime(micros)) => {
            wanted.put_for_each(place, if_time(Raw::LocalTime(micros, TimeUnit::Micros)), row)
        }
        Some(Compound::Time(millis)) => {
            wanted.put_here(place, Raw::Time(millis, TimeUnit::Millis), row)
        }
        Some(Compound::Wrapped(inner)) => wanted.put_here(place, inner.raw(), row),
        None => wanted.put_here(place, unfit, row),
    }
}
