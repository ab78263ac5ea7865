//! Functions of text, which is always UTF-8. Positions count characters, from 1.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use md5::{Digest, Md5};
use memchr::memmem;

use super::EvalError;

/// The longest text that a function builds.
const MAX_BYTES: usize = 1 << 20;

/// Text that is being built, and freed with the event.
pub struct Builder<'a>(BumpVec<'a, u8>);

impl<'a> Builder<'a> {
    pub fn new(expected_bytes: usize, scratch: &'a Bump) -> Self {
        Self(BumpVec::with_capacity_in(expected_bytes.min(MAX_BYTES), scratch))
    }

    pub fn push(&mut self, more: &[u8]) -> Result<(), EvalError> {
        if self.0.len() + more.len() > MAX_BYTES {
            return Err(EvalError::TooLong);
        }
        self.0.extend_from_slice_copy(more);
        Ok(())
    }

    pub fn finish(mut self, last: &[u8]) -> Result<&'a [u8], EvalError> {
        self.push(last).map(|()| self.0.into_bump_slice())
    }
}

pub fn starts_character(byte: &u8) -> bool {
    byte & 0xC0 != 0x80
}

fn as_str(text: &[u8]) -> &str {
    str::from_utf8(text).expect("text was checked when it was decoded")
}

pub fn lower<'a>(text: &'a [u8], scratch: &'a Bump) -> &'a [u8] {
    recase(text, scratch, u8::to_ascii_lowercase, |letter| letter.to_lowercase().next())
}

pub fn upper<'a>(text: &'a [u8], scratch: &'a Bump) -> &'a [u8] {
    let single = |letter: char| Some(letter.to_uppercase()).filter(|it| it.len() == 1)?.next();
    recase(text, scratch, u8::to_ascii_uppercase, single)
}

/// Maps each character to one, as PostgreSQL does in a UTF-8 locale.
#[inline]
fn recase<'a>(
    text: &'a [u8],
    scratch: &'a Bump,
    of_ascii: impl Fn(&u8) -> u8,
    of_any: impl Fn(char) -> Option<char> + Clone,
) -> &'a [u8] {
    if text.is_ascii() {
        if text.iter().all(|byte| of_ascii(byte) == *byte) {
            return text;
        }
        return scratch.alloc_slice_fill_iter(text.iter().map(of_ascii));
    }
    let letters = as_str(text).chars().map(move |letter| of_any(letter).unwrap_or(letter));
    let recased = scratch.alloc_slice_fill_copy(letters.clone().map(char::len_utf8).sum(), 0);
    letters.fold(0, |end, letter| end + letter.encode_utf8(&mut recased[end..]).len());
    recased
}

pub fn trim<'a>(text: &'a [u8], signs: &[u8], start: bool, end: bool) -> &'a [u8] {
    let (signs, mut text) = (as_str(signs), as_str(text));
    if start {
        text = text.trim_start_matches(|letter| signs.contains(letter));
    }
    if end {
        text = text.trim_end_matches(|letter| signs.contains(letter));
    }
    text.as_bytes()
}

pub fn length(text: &[u8]) -> i64 {
    text.iter().filter(|byte| starts_character(byte)).count() as i64
}

/// How many bytes its first characters take.
pub fn bytes_of(text: &[u8], characters: i64) -> usize {
    let mut starts = text.iter().enumerate().filter(|(_, byte)| starts_character(byte));
    starts.nth(characters.max(0) as usize).map_or(text.len(), |(at, _)| at)
}

/// From the position `start` up to, but without, `end`.
pub fn substr(text: &[u8], start: i64, end: i64) -> &[u8] {
    let start = start.max(1);
    let rest = &text[bytes_of(text, start - 1)..];
    &rest[..bytes_of(rest, end.saturating_sub(start))]
}

pub fn left(text: &[u8], count: i64) -> &[u8] {
    &text[..bytes_of(text, if count < 0 { length(text) + count } else { count })]
}

pub fn right(text: &[u8], count: i64) -> &[u8] {
    &text[bytes_of(text, if count < 0 { count.saturating_neg() } else { length(text) - count })..]
}

pub fn replace<'a>(
    text: &'a [u8],
    old: &[u8],
    new: &[u8],
    scratch: &'a Bump,
) -> Result<&'a [u8], EvalError> {
    let mut found = memmem::find_iter(text, old).peekable();
    if old.is_empty() || found.peek().is_none() {
        return Ok(text);
    }
    let (mut built, mut done) = (Builder::new(text.len(), scratch), 0);
    for at in found {
        built.push(&text[done..at]).and_then(|()| built.push(new))?;
        done = at + old.len();
    }
    built.finish(&text[done..])
}

/// A negative position counts from the end.
pub fn split_part<'a>(
    text: &'a [u8],
    separator: &[u8],
    position: i64,
) -> Result<&'a [u8], EvalError> {
    let find = |rest: &[u8]| match separator {
        [] => None,
        [byte] => memchr::memchr(*byte, rest),
        _ => memmem::find(rest, separator),
    };
    // Each part, with all that follows it.
    let tails =
        || std::iter::successors(Some(text), |rest| Some(&rest[find(rest)? + separator.len()..]));
    let skipped = match position {
        0 => return Err(EvalError::ZeroPosition),
        1.. => position - 1,
        _ => tails().count() as i64 + position,
    };
    let tail = usize::try_from(skipped).ok().and_then(|skipped| tails().nth(skipped));
    Ok(tail.map_or(&[], |tail| &tail[..find(tail).unwrap_or(tail.len())]))
}

pub fn md5<'a>(text: &[u8], scratch: &'a Bump) -> &'a [u8] {
    let digest = u128::from_be_bytes(Md5::digest(text).into());
    bumpalo::format!(in scratch, "{:032x}", digest).into_bump_str().as_bytes()
}

pub fn concat<'a>(first: &[u8], second: &[u8], scratch: &'a Bump) -> Result<&'a [u8], EvalError> {
    let mut built = Builder::new(first.len() + second.len(), scratch);
    built.push(first)?;
    built.finish(second)
}
