//! `like` patterns. Matching never goes back past a `%`.

use std::fmt::{self, Write};

use memchr::memmem::Finder;

use super::text::starts_character;
use crate::core::problem::Problem;

const MAX_PATTERN_BYTES: usize = 1000;

/// The parts of a pattern between its `%` signs; there is always one.
#[derive(Clone, Debug)]
pub struct Pattern(Vec<Vec<Piece>>);

#[derive(Clone, Debug)]
enum Piece {
    AnyCharacter,
    Text(Box<Finder<'static>>),
}

impl Pattern {
    pub fn parse(pattern: &str, escape: Option<&str>) -> Result<Self, Problem> {
        check_length(pattern)?;
        let mut escapes = escape.unwrap_or("\\").chars();
        let (escape, None) = (escapes.next(), escapes.next()) else {
            return Err(Problem::new("the escape of `like` must be one character, or none"));
        };
        let (mut parts, mut part, mut text) = (Vec::new(), Vec::new(), String::new());
        let mut letters = pattern.chars();
        loop {
            match letters.next() {
                Some(letter) if Some(letter) == escape => {
                    text.push(letters.next().ok_or_else(|| {
                        Problem::new("the pattern ends with its escape character")
                            .help("double it to match that character")
                    })?)
                }
                Some(letter) if !matches!(letter, '%' | '_') => text.push(letter),
                wildcard => {
                    if !text.is_empty() {
                        part.push(Piece::Text(Box::new(Finder::new(&text).into_owned())));
                        text.clear();
                    }
                    match wildcard {
                        Some('_') => part.push(Piece::AnyCharacter),
                        Some(_) => parts.push(std::mem::take(&mut part)),
                        None => break,
                    }
                }
            }
        }
        parts.push(part);
        Ok(Self(parts))
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        match &self.0[..] {
            [first, middle @ .., last] => strip_start(first, text)
                .and_then(|rest| strip_end(last, rest))
                .and_then(|rest| middle.iter().try_fold(rest, |rest, part| skip_past(part, rest)))
                .is_some(),
            whole => strip_start(&whole[0], text).is_some_and(<[u8]>::is_empty),
        }
    }
}

pub fn check_length(pattern: &str) -> Result<(), Problem> {
    match pattern.len() {
        ..=MAX_PATTERN_BYTES => Ok(()),
        _ => Err(Problem::new(format!("a pattern has at most {MAX_PATTERN_BYTES} bytes"))),
    }
}

fn strip_start<'a>(pieces: &[Piece], text: &'a [u8]) -> Option<&'a [u8]> {
    pieces.iter().try_fold(text, |rest, piece| match piece {
        Piece::Text(finder) => rest.strip_prefix(finder.needle()),
        Piece::AnyCharacter => {
            let rest = rest.get(1..)?;
            Some(&rest[rest.iter().position(starts_character).unwrap_or(rest.len())..])
        }
    })
}

fn strip_end<'a>(pieces: &[Piece], text: &'a [u8]) -> Option<&'a [u8]> {
    pieces.iter().try_rfold(text, |rest, piece| match piece {
        Piece::Text(finder) => rest.strip_suffix(finder.needle()),
        Piece::AnyCharacter => Some(&rest[..rest.iter().rposition(starts_character)?]),
    })
}

/// What follows the first match. The first is always best: it leaves most for the later parts.
fn skip_past<'a>(pieces: &[Piece], text: &'a [u8]) -> Option<&'a [u8]> {
    let wildcards = pieces.iter().take_while(|piece| matches!(piece, Piece::AnyCharacter)).count();
    let mut rest = strip_start(&pieces[..wildcards], text)?;
    let [Piece::Text(anchor), after @ ..] = &pieces[wildcards..] else {
        return Some(rest);
    };
    loop {
        let found = anchor.find(rest)?;
        if let Some(rest) = strip_start(after, &rest[found + anchor.needle().len()..]) {
            return Some(rest);
        }
        rest = &rest[found + 1..];
    }
}

/// With the backslash as its escape, whichever was written.
impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, part) in self.0.iter().enumerate() {
            if position > 0 {
                out.write_char('%')?;
            }
            for piece in part {
                let Piece::Text(finder) = piece else {
                    out.write_char('_')?;
                    continue;
                };
                for letter in String::from_utf8_lossy(finder.needle()).chars() {
                    let escape = if matches!(letter, '%' | '_' | '\\') { "\\" } else { "" };
                    write!(out, "{escape}{letter}")?;
                }
            }
        }
        Ok(())
    }
}
