//! JSON that is not laid out in lines: arrays of events, and objects that span lines.

use std::io::{self, BufRead, Read};

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};

use crate::core::decode::MAX_EVENT_BYTES;

/// A value that is longer than this is parsed again only once twice as much of it is there.
const LONG_VALUE_BYTES: usize = 64 << 10;

/// Gives one value at a time, and holds little more than that.
pub struct Document<R> {
    reader: R,
    buffer: Vec<u8>,
    /// What lies before it in the buffer has been given.
    start: usize,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Outside,
    AfterBracket,
    AfterComma,
    AfterElement,
}

/// Reads as little as tells a document from JSON Lines, and adds that to `start`.
pub fn is_document(reader: &mut impl BufRead, start: &mut Vec<u8>) -> io::Result<bool> {
    let first = filled_line(reader, start)?;
    let (opening, parsed) = match start[first..].trim_ascii_start().first() {
        Some(opening @ (b'[' | b'{')) => (*opening, skip_value(&start[first..])),
        _ => return Ok(false),
    };
    let is_open = parsed.as_ref().is_err_and(is_cut_short);
    if opening == b'{' && !(is_open && start.ends_with(b"\n")) {
        return Ok(false);
    }
    let is_overlong = !start.ends_with(b"\n") && start.len() > MAX_EVENT_BYTES;
    let second = filled_line(reader, start)?;
    Ok(match start[second..].trim_ascii_start().first() {
        _ if is_overlong => true,
        None => opening == b'[',
        // A damaged first line is followed by another like it.
        Some(next) => is_open && *next != opening,
    })
}

/// Reads up to the end of a line that is not blank, and gives where that begins.
fn filled_line(reader: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<usize> {
    let mut limited = reader.take(MAX_EVENT_BYTES as u64 + 1);
    loop {
        let start = text.len();
        if limited.read_until(b'\n', text)? == 0 || !text[start..].trim_ascii().is_empty() {
            return Ok(start);
        }
    }
}

/// Gives the length of the first value.
fn skip_value(json: &[u8]) -> Result<usize, JiterError> {
    let mut parser = Jiter::new(json).with_allow_inf_nan();
    parser.next_skip().map(|()| parser.current_index())
}

fn is_cut_short(error: &JiterError) -> bool {
    use JsonErrorType::*;
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue
        )
    )
}

impl<R: BufRead> Document<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), start: 0, place: Place::Outside }
    }

    /// Nothing can be read after an error, since there is no telling where the next event begins.
    pub fn next_event(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            self.place = match (self.place, self.next_sign()?) {
                (Place::Outside, None) => return Ok(None),
                (_, None) => return Err(io::Error::other("the file ends inside the array")),
                (Place::Outside, Some(b'[')) => Place::AfterBracket,
                (Place::AfterBracket | Place::AfterElement, Some(b']')) => Place::Outside,
                (Place::AfterElement, Some(b',')) => Place::AfterComma,
                (Place::AfterElement, _) => {
                    return Err(io::Error::other("invalid JSON: expected `,` or `]` before it"));
                }
                (Place::Outside, _) => return self.value().map(Some),
                (Place::AfterBracket | Place::AfterComma, _) => {
                    self.place = Place::AfterElement;
                    return self.value().map(Some);
                }
            };
            self.start += 1;
        }
    }

    /// Goes to the next byte that is no white space.
    fn next_sign(&mut self) -> io::Result<Option<u8>> {
        loop {
            let rest = self.buffer[self.start..].trim_ascii_start();
            self.start = self.buffer.len() - rest.len();
            if let Some(sign) = rest.first() {
                return Ok(Some(*sign));
            } else if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    fn value(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let rest = &self.buffer[self.start..];
            let parsed = skip_value(rest);
            let may_go_on = match &parsed {
                Ok(length) => *length == rest.len() && rest[length - 1].is_ascii_digit(),
                Err(error) => is_cut_short(error),
            };
            let length = if may_go_on { Ok(&rest.len()) } else { parsed.as_ref() };
            if length.is_ok_and(|length| *length > MAX_EVENT_BYTES) {
                return Err(io::Error::other("it is longer than the limit of 16 MiB"));
            }
            if !(may_go_on && self.read_more()?) {
                let invalid = |error: JiterError| format!("invalid JSON: {}", error.error_type);
                let length = parsed.map_err(invalid).map_err(io::Error::other)?;
                self.start += length;
                return Ok(self.buffer[self.start - length..self.start].into());
            }
        }
    }

    /// False at the end of the file.
    fn read_more(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let held = self.buffer.len();
        if held > LONG_VALUE_BYTES {
            self.reader.by_ref().take(held as u64).read_to_end(&mut self.buffer)?;
        } else {
            self.buffer.extend_from_slice(self.reader.fill_buf()?);
            self.reader.consume(self.buffer.len() - held);
        }
        Ok(self.buffer.len() > held)
    }
}
