//! What Avro's logical types stand for.

use super::Logical;
use crate::core::decode::cursor::{Cursor, unzigzag};
use crate::core::decode::decimal::with_decimal;
use crate::core::value::Raw;

#[inline]
pub fn number(count: i64, logical: Logical) -> Raw<'static> {
    match logical {
        Logical::Date => Raw::Date(count),
        Logical::Time(unit) => Raw::Time(count, unit),
        Logical::LocalTime(unit) => Raw::LocalTime(count, unit),
        _ => Raw::Int(count),
    }
}

#[inline]
pub fn with_bytes(bytes: &[u8], logical: Logical, put: impl FnOnce(Raw<'_>)) {
    match logical {
        Logical::Decimal { scale, .. } => {
            with_decimal(bytes, scale.try_into().unwrap_or(i64::MAX), put)
        }
        Logical::BigDecimal => {
            let mut input = Cursor(bytes);
            let units = input.count().and_then(|length| input.take(length));
            match (units, input.varint()) {
                (Ok(units), Ok(scale)) => with_decimal(units, unzigzag(scale), put),
                _ => put(Raw::Other("a big-decimal that is cut short")),
            }
        }
        Logical::Uuid => put(uuid::Uuid::from_slice(bytes).map_or(Raw::Text(bytes), Raw::Uuid)),
        Logical::Duration => put(Raw::Other("a duration")),
        _ => put(Raw::Text(bytes)),
    }
}
