//! Finds the end of a plain string or number, eight bytes at a time. What is not plain is left to
//! the full parser.

use crate::value::Raw;

const ONES: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = ONES << 7;

/// Text that reads as zeros past its end.
#[derive(Clone, Copy)]
pub struct Padded<'a> {
    pub bytes: &'a [u8],
    last_word: u64,
}

impl<'a> Padded<'a> {
    /// `None` for text that is shorter than a word.
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { bytes, last_word: u64::from_le_bytes(*bytes.last_chunk()?) })
    }

    #[inline(always)]
    pub fn word(self, at: usize) -> u64 {
        match self.bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
            Some(word) => u64::from_le_bytes(*word),
            None if at < self.bytes.len() => self.last_word >> (8 * (at + 8 - self.bytes.len())),
            None => 0,
        }
    }

    /// The text of the string that opens at `at`, if it has no escapes, and its end.
    #[inline(always)]
    pub fn string(self, at: usize) -> Option<(&'a [u8], usize)> {
        let mut end = at + 1;
        loop {
            let word = self.word(end);
            // Flipping bit 1 puts the quote, at 0x22, just after the control characters.
            let stops = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
            if stops != 0 {
                end += stops.trailing_zeros() as usize / 8;
                let is_closed = self.bytes.get(end) == Some(&b'"');
                return Some((self.bytes.get(at + 1..end).filter(|_| is_closed)?, end + 1));
            }
            end += 8;
        }
    }

    /// The number at `at`, if it has no exponent and at most 18 whole digits, and its end.
    #[inline(always)]
    pub fn number(self, at: usize, is_negative: bool) -> Option<(Raw<'a>, usize)> {
        let start = at + usize::from(is_negative);
        let (whole, end) = self.digits(start);
        let has_leading_zero = end - start > 1 && self.word(start) as u8 == b'0';
        if !(1..=18).contains(&(end - start)) || has_leading_zero {
            return None;
        }
        match self.bytes.get(end)? {
            b'.' => {
                let (_, last) = self.digits(end + 1);
                let is_plain = last > end + 1 && !self.bytes.get(last)?.eq_ignore_ascii_case(&b'e');
                is_plain.then(|| (Raw::Number(&self.bytes[at..last]), last))
            }
            b'e' | b'E' => None,
            _ => Some((Raw::Int(if is_negative { -whole } else { whole }), end)),
        }
    }

    /// The value of the digits from `at` on, which wraps if they are too many, and their end.
    #[inline(always)]
    fn digits(self, mut at: usize) -> (i64, usize) {
        const POWERS: [u64; 9] =
            [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let mut value = 0_u64;
        loop {
            let word = self.word(at) ^ (ONES * u64::from(b'0'));
            let others = (word.wrapping_add(ONES * (0x80 - 10)) | word) & HIGH_BITS;
            let count = others.trailing_zeros() as usize / 8;
            // Digits are joined in pairs, then fours, then eights.
            let word = word.unbounded_shl(64 - 8 * count as u32);
            let word = (word.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
            let word = (word.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
            let word = word.wrapping_mul(1 + (10_000 << 32)) >> 32;
            value = value.wrapping_mul(POWERS[count]).wrapping_add(word);
            at += count;
            if count < 8 {
                return (value as i64, at);
            }
        }
    }
}

/// Marks the first byte that is less than `limit`, and maybe later ones.
#[inline(always)]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}
