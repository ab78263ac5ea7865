//! Why a rollup rejects a decoded event. Each cause reads "what: detail", so that rejects can be
//! grouped by the part before the colon.

use crate::core::decode::Record;
use crate::core::expr::{EvalError, Event};
use crate::core::rollup::{Rollup, TimeBounds};
use crate::core::value::{FieldSet, FieldType, Kind, Row, TimeUnit, Value};

/// 2^63 such floats still add up to a finite one, so no sum can overflow in a database.
const MAX_SUMMED_FLOAT: f64 = 1e280;
const MAX_KEPT_TEXT_BYTES: usize = 1 << 20;
/// Ends the cause of an event whose key does not suit `repeats`.
pub const UNFIT_KEY: &str = "its repeats could be on another partition";

#[cold]
pub fn field_fault(rollup: &Rollup, row: &Row, at_fault: FieldSet) -> String {
    let field = at_fault.trailing_zeros() as usize;
    let name = &rollup.fields[field].name;
    if row.faulty() >> field & 1 == 1 {
        format!("field {name} is invalid: {}", row.fault(field))
    } else {
        format!("field {name} is missing or null")
    }
}

#[cold]
pub fn time_fault(rollup: &Rollup, time: i64) -> String {
    let TimeBounds { not_before_us, max_ahead } = rollup.time_bounds;
    let field = &rollup.fields[rollup.time];
    let show = |time| Value::Time(time).display(Kind::Time);
    let (what, bound) = if time < not_before_us {
        ("too old", format!("before {}", show(not_before_us)))
    } else {
        (
            "in the future",
            format!(
                "over {:#} ahead",
                jiff::SignedDuration::try_from(max_ahead).unwrap_or_default()
            ),
        )
    };
    let other_unit = match field.field_type {
        FieldType::Timestamp(Some(unit)) => {
            unit.count(time).filter(|count| TimeUnit::likely(*count) != Some(unit))
        }
        _ => None,
    };
    let hint = other_unit.and_then(TimeUnit::hint).unwrap_or("check the unit and the clock".into());
    format!("field {} is {what}: {} is {bound}; {hint}", field.name, show(time))
}

#[cold]
pub fn long_key(rollup: &Rollup, field: usize, bytes: usize, limit: usize) -> String {
    let name = &rollup.fields[field].name;
    format!("field {name} is too long for a key: {bytes} bytes, and the limit is {limit}")
}

#[cold]
pub fn uncomputable(place: &str, error: EvalError) -> String {
    let what = if error == EvalError::Overflow { "overflows" } else { "can't be computed" };
    format!("{place} {what}: {error}")
}

/// Whether every database can hold a measure's value, and any sum of such values.
#[inline]
pub fn is_storable(value: Value<'_>, function: crate::core::rollup::Function) -> bool {
    use crate::core::rollup::Function::{ApproxCountDistinct, ApproxPercentile, Avg, Count, Sum};
    match (value, function) {
        (Value::Float(number), Sum | Avg | ApproxPercentile(_)) => number.abs() <= MAX_SUMMED_FLOAT,
        (_, Count | ApproxCountDistinct) => true,
        (Value::Text(text), _) => text.len() <= MAX_KEPT_TEXT_BYTES,
        _ => true,
    }
}

#[cold]
pub fn unstorable(measure: &str) -> String {
    format!(
        "measure {measure} can't hold the value: the limits are 1 MiB of text and 1e280 in a sum"
    )
}

/// Whether the record's key is one of the `by` values, which keeps an identity on one partition.
#[inline]
pub fn key_pins_identity(rollup: &Rollup, by: &[usize], row: &Row, record: &impl Record) -> bool {
    let Some(key) = record.key() else { return false };
    let event = Event { row, is_repeat: false };
    by.iter().any(|field| match rollup.values[*field].eval(event).unwrap_or(Value::Null) {
        Value::Text(text) => text == key,
        // Kafka's own serializers write longs and ints big-endian.
        Value::Int(number) => {
            itoa::Buffer::new().format(number).as_bytes() == key
                || number.to_be_bytes() == key
                || i32::try_from(number).is_ok_and(|number| number.to_be_bytes() == key)
        }
        value => {
            value.display(rollup.fields[*field].field_type.kind()).to_string().as_bytes() == key
        }
    })
}

#[cold]
pub fn unfit_key(record: &impl Record) -> String {
    let problem = match record.key() {
        None => "the record has no key",
        Some(_) => "the record's key is none of the `by` values",
    };
    format!("{problem}: {UNFIT_KEY}")
}
