//! Decimals as Avro, Kafka Connect and Debezium write them.

use bigdecimal::num_bigint::BigInt;

use crate::core::value::Raw;

/// Holds 300 digits. Spelling out a longer number would take time that grows with its square.
const MAX_DECIMAL_BYTES: usize = 128;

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
