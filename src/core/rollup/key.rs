//! A row's key as bytes: its bucket, then its `group_by` values. Keys sort as the table's index
//! does.

use crate::core::value::{Kind, Value};

/// Keys end to end, so that a new one allocates nothing.
pub struct Keys {
    bytes: Vec<u8>,
    /// Where each begins, and then where the last one ends.
    bounds: Vec<usize>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { bytes: Vec::new(), bounds: vec![0] }
    }
}

impl Keys {
    #[inline]
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes.capacity() + (self.bounds.capacity() - 1) * size_of::<usize>()
    }

    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        &self.bytes[self.bounds[position]..self.bounds[position + 1]]
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds.array_windows().map(|&[start, end]| &self.bytes[start..end])
    }

    /// Gives the bytes to append a key to. Unless [`Keys::keep`] follows, it is forgotten.
    #[inline]
    pub fn begin(&mut self) -> &mut Vec<u8> {
        self.bytes.truncate(self.bounds[self.count()]);
        &mut self.bytes
    }

    /// The key that was begun.
    pub fn begun(&self) -> &[u8] {
        &self.bytes[self.bounds[self.count()]..]
    }

    #[inline]
    pub fn keep(&mut self) {
        self.bounds.push(self.bytes.len());
    }

    pub fn clear(&mut self) {
        self.bounds.truncate(1);
    }
}

#[inline(always)]
pub fn push_key_value(key: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Text(text) => {
            key.extend_from_slice(text);
            key.push(0);
        }
        Value::Int(number) | Value::Time(number) => {
            key.extend((number ^ i64::MIN).to_be_bytes());
        }
        Value::Decimal(units) => key.extend((units ^ i128::MIN).to_be_bytes()),
        // Adding zero makes -0.0 and 0.0 one value.
        Value::Float(number) => key.extend((number + 0.0).to_be_bytes()),
        Value::Bool(flag) => key.push(flag.into()),
        Value::Null => unreachable!("a null is rejected or has a default"),
    }
}

/// The bytes that [`push_key_value`] wrote for each value, given their kinds.
#[inline]
pub(super) fn key_parts<'a>(mut key: &'a [u8], kinds: &[Kind]) -> impl Iterator<Item = &'a [u8]> {
    kinds.iter().map(move |kind| {
        let length = match kind {
            Kind::Text => memchr::memchr(0, key).expect("text in a key ends with NUL") + 1,
            Kind::Int | Kind::Time | Kind::Float => 8,
            Kind::Decimal { .. } => 16,
            Kind::Bool => 1,
        };
        key.split_off(..length).expect("a key holds all its values")
    })
}

/// The values that [`push_key_value`] wrote, given their kinds.
pub fn key_values<'a>(key: &'a [u8], kinds: &[Kind]) -> impl Iterator<Item = Value<'a>> {
    fn sized<const N: usize>(part: &[u8]) -> [u8; N] {
        part.try_into().expect("it was cut to its kind")
    }
    key_parts(key, kinds).zip(kinds).map(|(part, kind)| match kind {
        Kind::Text => Value::Text(&part[..part.len() - 1]),
        Kind::Int => Value::Int(i64::from_be_bytes(sized(part)) ^ i64::MIN),
        Kind::Time => Value::Time(i64::from_be_bytes(sized(part)) ^ i64::MIN),
        Kind::Decimal { .. } => Value::Decimal(i128::from_be_bytes(sized(part)) ^ i128::MIN),
        Kind::Float => Value::Float(f64::from_be_bytes(sized(part))),
        Kind::Bool => Value::Bool(part != [0]),
    })
}
