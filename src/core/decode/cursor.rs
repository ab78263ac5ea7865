//! Reading the bytes of a binary format without running past their end.

use std::fmt;

/// Why binary data can't be read to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    Truncated,
    LongVarint,
    Length,
    TooDeep,
    UnionBranch,
    TrailingBytes,
    Tag,
}

impl fmt::Display for Malformed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Truncated => "it ends in the middle of a value",
            Self::LongVarint => "a number has more than 64 bits",
            Self::Length => "it declares a length that is negative or past its end",
            Self::TooDeep => "it is nested deeper than the limit of 64",
            Self::UnionBranch => "a union has no branch of that number",
            Self::TrailingBytes => "bytes are left over after the last field",
            Self::Tag => "a field's tag is not valid",
        })
    }
}

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let parts = usize::try_from(length).ok().and_then(|length| self.0.split_at_checked(length));
        let (taken, rest) = parts.ok_or(Malformed::Length)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*taken)
    }

    /// A varint of any size. Sizes vary from event to event, so it avoids branching on them.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        if let Some(word) = self.0.first_chunk().map(|word| u64::from_le_bytes(*word)) {
            let ends = !word & HIGH_BITS;
            if ends != 0 {
                self.0 = &self.0[ends.trailing_zeros() as usize / 8 + 1..];
                let bits = word & (ends ^ (ends - 1)) & !HIGH_BITS;
                let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
                let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
                return Ok((bits & 0x0fff_ffff) | (bits >> 32) << 28);
            }
        }
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && (shift < 63 || byte <= 1) {
                return Ok(number);
            }
        }
        Err(Malformed::LongVarint)
    }

    /// A varint that nearly always has one byte: a tag, an index or a length.
    #[inline(always)]
    pub fn small_varint(&mut self) -> Result<u64, Malformed> {
        match self.0 {
            [byte @ ..0x80, rest @ ..] => {
                self.0 = rest;
                Ok((*byte).into())
            }
            _ => {
                std::hint::cold_path();
                self.varint()
            }
        }
    }

    /// A small zigzag varint that counts something. A negative one comes out larger than any input.
    #[inline(always)]
    pub fn count(&mut self) -> Result<u64, Malformed> {
        Ok(self.small_varint()?.rotate_right(1))
    }
}

#[inline(always)]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}
