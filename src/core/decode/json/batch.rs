//! A payload that is other than one object: an array, several lines, or either inside a string.

use std::borrow::Cow;
use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

use super::inside::unquoted;
use super::walk::Invalid;
use crate::core::decode::decoder::too_many;
use crate::core::value::MAX_ELEMENTS;

#[derive(Default)]
pub struct Batch {
    json: Vec<u8>,
    /// Each should be an object. One that is not is refused alone.
    objects: Vec<Range<usize>>,
}

/// The objects of a payload, which may be one. They have not all been checked.
pub fn objects_in(json: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let mut batch = Batch::default();
    match batch.split(json, String::new()) {
        Ok(count) => Ok((0..count).map(|index| batch.object(index).into_owned()).collect()),
        Err(cause) if cause.is_empty() => Ok(vec![json.into()]),
        Err(cause) => Err(cause),
    }
}

impl Batch {
    /// Gives the number of objects. `cause` is why it is not one, and stands if it is not several.
    #[inline(never)]
    pub fn split(&mut self, payload: &[u8], cause: String) -> Result<usize, String> {
        let json = unquoted(payload);
        self.objects.clear();
        match json.trim_ascii_start().first() {
            Some(b'[') => self.split_array(&json).map_err(Invalid::Syntax)?,
            Some(b'{') => self.split_sequence(&json),
            _ => return Err(cause),
        }
        if self.objects.is_empty() && json.trim_ascii_start().starts_with(b"{") {
            let Cow::Owned(_) = json else { return Err(cause) };
            self.objects.push(0..json.len());
        }
        self.json.clear();
        self.json.extend_from_slice(&json);
        if self.objects.len() > MAX_ELEMENTS { Err(too_many()) } else { Ok(self.objects.len()) }
    }

    pub fn object(&self, index: usize) -> Cow<'_, [u8]> {
        unquoted(&self.json[self.objects[index].clone()])
    }

    fn split_array(&mut self, json: &[u8]) -> Result<(), JiterError> {
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        let mut next = parser.next_array()?;
        while let Some(peek) = next {
            if !self.take(&mut parser, peek)? {
                return Ok(());
            }
            next = parser.array_step()?;
        }
        parser.finish()
    }

    /// Finds none unless there are several. A damaged line spoils only itself; but the lines of one
    /// damaged object must not pass for events.
    fn split_sequence(&mut self, json: &[u8]) {
        let is_enclosed = |line: &[u8]| line.starts_with(b"{") && line.ends_with(b"}");
        let all_lines = |test: &dyn Fn(&[u8]) -> bool| lines(json).all(|line| test(&json[line]));
        let has_lines = lines(json).nth(1).is_some();
        if !(has_lines && all_lines(&is_enclosed)) {
            if self.split_objects(json) && self.objects.len() > 1 {
                return;
            }
            let first_line_end = lines(json).next().map(|line| line.end);
            let is_first_whole = self.objects.first().map(|first| first.end) == first_line_end;
            self.objects.clear();
            if !(has_lines && (is_first_whole || all_lines(&|line| line.starts_with(b"{")))) {
                return;
            }
        }
        self.objects.extend(lines(json).take(MAX_ELEMENTS + 1));
    }

    /// Whether it is nothing but valid objects, however they are laid out.
    fn split_objects(&mut self, json: &[u8]) -> bool {
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        while let Ok(Peek::Object) = parser.peek() {
            match self.take(&mut parser, Peek::Object) {
                Ok(true) => {}
                outcome => return outcome.is_ok(),
            }
        }
        parser.finish().is_ok()
    }

    /// False once there are too many.
    fn take(&mut self, parser: &mut Jiter, peek: Peek) -> Result<bool, JiterError> {
        let start = parser.current_index();
        parser.known_skip(peek)?;
        self.objects.push(start..parser.current_index());
        Ok(self.objects.len() <= MAX_ELEMENTS)
    }
}

/// Those that are not blank, without the space at their ends.
fn lines(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let ends = memchr::memchr_iter(b'\n', json).chain([json.len()]);
    let all = ends.scan(0, |next, end| {
        let start = std::mem::replace(next, end + 1);
        Some(start..start + json[start..end].trim_ascii_end().len())
    });
    all.filter(|line| !line.is_empty())
}
