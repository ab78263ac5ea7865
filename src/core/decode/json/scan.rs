//! Finds the end of a plain string or number, sixteen bytes at a time. What is not plain is left
//! to the full parser.

use wide::u8x16;

use crate::core::value::Raw;

pub const BLOCK: usize = 16;

const LONGEST: usize = u16::MAX as usize;

/// A copy of an event, followed by zeros. It has room for a block at any 16-bit position, so
/// reading one needs no check of bounds.
pub struct Padded(Box<[u8; LONGEST + BLOCK]>);

impl Default for Padded {
    fn default() -> Self {
        Self(Box::new([0; LONGEST + BLOCK]))
    }
}

impl Padded {
    /// `None` if the text doesn't fit.
    #[inline(always)]
    pub fn holding(&mut self, text: &[u8]) -> Option<Text<'_>> {
        let (copy, padding) = self.0.get_mut(..text.len() + BLOCK)?.split_at_mut(text.len());
        copy.copy_from_slice(text);
        padding.fill(0);
        Some(Text(&self.0))
    }
}

/// Every scan stops at the first zero, so no position lies past the text's end.
#[derive(Clone, Copy)]
pub struct Text<'a>(&'a [u8; LONGEST + BLOCK]);

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn block(self, at: usize) -> &'a [u8; BLOCK] {
        self.0[at & LONGEST..].first_chunk().expect("there is room for a block")
    }

    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        self.block(at)[0]
    }

    #[inline(always)]
    pub fn past_spaces(self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\t' | b'\n' | b'\r') {
            at += 1;
        }
        at
    }

    /// Where the text of the string that opens at `at` ends, if it has no escapes.
    #[inline(always)]
    pub fn string(self, at: usize) -> Option<usize> {
        let mut end = at + 1;
        loop {
            let block = u8x16::from_array(*self.block(end));
            let quotes = block.simd_eq(u8x16::splat(b'"'));
            let stops =
                (quotes | block.simd_eq(u8x16::splat(b'\\')) | at_most(block, 0x1f)).to_bitmask();
            if stops != 0 {
                end += stops.trailing_zeros() as usize;
                return (self.byte(end) == b'"').then_some(end);
            }
            end += BLOCK;
        }
    }

    /// The number at `at`, if it has no exponent and at most 18 digits on each side of the point,
    /// and its end.
    #[inline(always)]
    pub fn number(self, at: usize, is_negative: bool) -> Option<(Raw<'a>, usize)> {
        let start = at + usize::from(is_negative);
        let (block, count) = self.digits(start)?;
        let end = start + count;
        if block[0] == b'0' && count > 1 {
            return None;
        }
        match self.byte(end) {
            b'.' => {
                let end = end + 1 + self.digits(end + 1)?.1;
                let has_exponent = matches!(self.byte(end), b'e' | b'E');
                (!has_exponent).then(|| (Raw::Number(&self.0[at..end]), end))
            }
            b'e' | b'E' => None,
            _ => {
                let size = self.value(start, block, count);
                Some((Raw::Int(if is_negative { -size } else { size }), end))
            }
        }
    }

    /// The block at `at`, and how many digits begin there if that is from 1 to 18.
    #[inline(always)]
    fn digits(self, at: usize) -> Option<(&'a [u8; BLOCK], usize)> {
        let leading = |block: &[u8; BLOCK]| {
            at_most(u8x16::from_array(*block) - u8x16::splat(b'0'), 9).to_bitmask().trailing_ones()
                as usize
        };
        let block = self.block(at);
        match leading(block) {
            0 => None,
            BLOCK => Some((
                block,
                BLOCK + Some(leading(self.block(at + BLOCK))).filter(|more| *more <= 2)?,
            )),
            count => Some((block, count)),
        }
    }

    #[inline(always)]
    fn value(self, at: usize, block: &[u8; BLOCK], count: usize) -> i64 {
        match count {
            ..=8 => first_digits(block, count),
            9..=16 => {
                first_digits(block, count - 8) * 100_000_000 + first_digits(&block[count - 8..], 8)
            }
            _ => self
                .0
                .iter()
                .skip(at)
                .take(count)
                .fold(0, |size, digit| size * 10 + i64::from(digit - b'0')),
        }
    }
}

#[inline(always)]
fn at_most(block: u8x16, limit: u8) -> u8x16 {
    block.min(u8x16::splat(limit)).simd_eq(block)
}

/// The value of the first 1 to 8 of at least 8 bytes. Digits are joined in pairs, then in fours.
#[inline(always)]
fn first_digits(bytes: &[u8], count: usize) -> i64 {
    let word = bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    let word = (word & 0x0f0f_0f0f_0f0f_0f0f) << (64 - 8 * count);
    let word = (word.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let word = (word.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    (word.wrapping_mul(1 + (10_000 << 32)) >> 32) as i64
}
