//! What Avro's logical types stand for.

use bigdecimal::num_bigint::BigInt;

use super::Logical;
use crate::core::decode::cursor::{Cursor, unzigzag};
use crate::core::value::Raw;

/// Holds 300 digits. Spelling out a longer number would take time that grows with its square.
const MAX_DECIMAL_BYTES: usize = 128;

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

/// `bytes` are the units, big-endian in two's complement.
#[inline]
pub fn with_decimal(bytes: &[u8], scale: i64, put: impl FnOnce(Raw<'_>)) {
    match u8::try_from(scale) {
        Ok(scale) if bytes.len() <= size_of::<i128>() => {
            let sign = bytes.first().map_or(0, |first| i128::from(*first as i8 >> 7));
            let units = bytes.iter().fold(sign, |units, byte| units << 8 | i128::from(*byte));
            put(Raw::Decimal { units, scale });
        }
        _ if bytes.len() > MAX_DECIMAL_BYTES => put(Raw::Other("a decimal of over 300 digits")),
        _ => {
            let text =
                format!("{}e{}", BigInt::from_signed_bytes_be(bytes), scale.saturating_neg());
            put(Raw::Number(text.as_bytes()));
        }
    }
}
