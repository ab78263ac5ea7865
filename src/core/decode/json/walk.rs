//! The full parser: checks all of an event and takes the wanted values from it.

use std::mem::take;
use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::compound;
use crate::core::decode::MAX_DEPTH;
use crate::core::decode::cursor::Malformed;
use crate::core::decode::put::Picker;
use crate::core::decode::wanted::{PlaceId, ROOT, Wanted};
use crate::core::value::{Raw, Row, excerpt, small_int};

/// No more spans are noted than this.
pub const MAX_SLOTS: usize = 2048;

/// What a shape is learned from.
#[derive(Default)]
pub struct Trace {
    pub spans: Vec<ValueSpan>,
    /// The wanted keys since the last span.
    pub keys: KeySet,
    /// Those of the objects in its unnested arrays.
    pub elements: Vec<ElementTrace>,
}

pub struct ElementTrace {
    pub place: PlaceId,
    pub bytes: Range<usize>,
    pub trace: Trace,
}

/// A bit for each wanted key. Beyond 128 of them, some share one.
pub type KeySet = u128;

/// Where an event has a value, other than an object that only holds more.
pub struct ValueSpan {
    pub start: usize,
    pub end: usize,
    pub place: Option<PlaceId>,
    pub spot: Spot,
    /// The wanted keys between the previous span and this one.
    pub keys: KeySet,
}

/// Where a value lies among an event's objects.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    /// The innermost wanted object around it. With `depth`, that settles what may follow it and
    /// what that means.
    within: PlaceId,
    pub depth: usize,
    /// A hash of the keys that lead to it, which only tells what is likely to follow.
    path: u64,
}

impl Spot {
    fn inside(self, object: Option<PlaceId>) -> Self {
        Self { within: object.unwrap_or(self.within), depth: self.depth + 1, ..self }
    }

    /// Stands for the start of each element that has this place.
    pub const fn before_element(place: PlaceId) -> Self {
        Self { within: place, depth: 0, path: 0 }
    }

    const fn at_depth(depth: usize) -> Self {
        Self { within: ROOT, depth, path: 0 }
    }
}

pub struct Walk<'a> {
    parser: Jiter<'a>,
    json: &'a [u8],
    wanted: &'a Wanted,
    row: &'a mut Row,
    tape: &'a mut Vec<u8>,
    /// Whether the row follows from the spans alone: no wanted key came twice.
    is_regular: bool,
}

pub enum Invalid {
    Syntax(JiterError),
    TooDeep,
}

impl From<JiterError> for Invalid {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl From<Invalid> for String {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::Syntax(error) => {
                format!("not JSON: {} at byte {}", error.error_type, error.index)
            }
            Invalid::TooDeep => format!("unreadable JSON: {}", Malformed::TooDeep),
        }
    }
}

pub fn expect_object(parser: &mut Jiter, json: &[u8]) -> Result<(), String> {
    match parser.peek() {
        Ok(Peek::Object) => Ok(()),
        _ if json.is_empty() => Err("the payload is empty".into()),
        _ => Err(format!("not a JSON object: it begins {}", excerpt(json))),
    }
}

impl<'a> Walk<'a> {
    #[inline]
    pub fn new(
        json: &'a [u8],
        wanted: &'a Wanted,
        row: &'a mut Row,
        tape: &'a mut Vec<u8>,
    ) -> Self {
        // Python writes NaN and Infinity. They spoil their own field and no other.
        let parser = Jiter::new(json).with_allow_inf_nan();
        Self { parser, json, wanted, row, tape, is_regular: true }
    }

    /// Reads a whole event, tracing it if asked to, and tells whether its shape can be used.
    pub fn event(mut self, trace: Option<&mut Trace>) -> Result<bool, String> {
        expect_object(&mut self.parser, self.json)?;
        self.object(Some(ROOT), Spot::at_depth(1), trace)
            .and_then(|()| Ok(self.parser.finish()?))?;
        Ok(self.is_regular)
    }

    /// Reads the value that begins the text, and gives its length if it is valid.
    #[inline(never)]
    pub fn one_value(mut self, place: Option<PlaceId>, depth: usize) -> Option<usize> {
        let peek = self.parser.peek().ok()?;
        self.value(peek, place, depth).ok()?;
        Some(self.parser.current_index())
    }

    /// Reads text that is one value of any kind. Unless it `fills_place`, the fields that end there
    /// are left to the caller.
    pub fn whole(mut self, place: PlaceId, fills_place: bool) -> Result<(), Invalid> {
        match self.parser.peek()? {
            peek if fills_place => self.value(peek, Some(place), 0)?,
            Peek::Object => self.members(place, 1)?,
            Peek::Array => self.items(place, 1, None)?,
            Peek::String => {
                let text = self.parser.known_str()?;
                self.wanted.go_into(place, Raw::Text(text.as_bytes()), self.row);
            }
            _ => self.parser.next_null()?,
        }
        Ok(self.parser.finish()?)
    }

    fn object(
        &mut self,
        place: Option<PlaceId>,
        inside: Spot,
        mut trace: Option<&mut Trace>,
    ) -> Result<(), Invalid> {
        if inside.depth > MAX_DEPTH {
            return Err(Invalid::TooDeep);
        }
        let wanted = self.wanted;
        let parent = place.map(|place| wanted.place(place));
        let mut seen: KeySet = 0;
        let mut next_key = self.parser.next_object_bytes()?;
        while let Some(key) = next_key {
            let child = match parent {
                Some(parent) if key.contains(&b'\\') => {
                    let quoted = [b"\"", key, b"\""].concat();
                    Jiter::new(&quoted).next_str().ok().and_then(|key| parent.child(key.as_bytes()))
                }
                Some(parent) => parent.child(key),
                None => None,
            };
            let mut spot = inside;
            if let Some(trace) = &mut trace {
                spot.path = xxh3_64_with_seed(key, inside.path);
                trace.keys |= child.map_or(0, |child| 1 << (child % KeySet::BITS));
            }
            if let Some(child) = child {
                if seen >> (child % KeySet::BITS) & 1 == 1 {
                    // The last of equal keys wins, as in most parsers and in PostgreSQL.
                    wanted.unset(child, self.row);
                    self.is_regular = false;
                }
                seen |= 1 << (child % KeySet::BITS);
            }
            let peek = self.parser.peek()?;
            if peek == Peek::Object && child.is_none_or(|it| wanted.place(it).expects_object()) {
                self.object(child, spot.inside(child), trace.as_deref_mut())?;
            } else {
                let start = self.parser.current_index();
                match child
                    .filter(|it| peek == Peek::Array && wanted.place(*it).only_elements().is_some())
                {
                    Some(array) => self.items(array, spot.depth + 1, trace.as_deref_mut())?,
                    None => self.value(peek, child, spot.depth)?,
                }
                if let Some(trace) = trace.as_mut().filter(|trace| trace.spans.len() < MAX_SLOTS) {
                    let (end, keys) = (self.parser.current_index(), take(&mut trace.keys));
                    trace.spans.push(ValueSpan { start, end, place: child, spot, keys });
                }
            }
            next_key = self.parser.next_key_bytes()?;
        }
        Ok(())
    }

    /// `depth` is that of the object or array that holds it.
    #[inline]
    fn value(&mut self, peek: Peek, place: Option<PlaceId>, depth: usize) -> Result<(), Invalid> {
        let start = self.parser.current_index();
        let raw = match peek {
            Peek::Null => return Ok(self.parser.known_null()?),
            Peek::Object | Peek::Array => return self.compound(peek, place, depth + 1),
            Peek::True | Peek::False => Raw::Bool(self.parser.known_bool(peek)?),
            Peek::String => Raw::Text(self.parser.known_bytes()?),
            _ => Raw::Number(self.parser.known_number_bytes(peek)?),
        };
        let Some(place) = place else { return Ok(()) };
        match raw {
            Raw::Text(escaped) if escaped.contains(&b'\\') => {
                let mut string = Jiter::with_tape(&self.json[start..], take(self.tape));
                // The escapes have been checked, so only bad UTF-8 fails, and that is kept.
                let text = string.next_str().map_or(escaped, str::as_bytes);
                self.wanted.put(place, Raw::Text(text), self.row);
                *self.tape = string.into_tape();
            }
            Raw::Number(digits) => {
                self.wanted.put(place, small_int(digits).map_or(raw, Raw::Int), self.row)
            }
            _ => self.wanted.put(place, raw, self.row),
        }
        Ok(())
    }

    #[inline(never)]
    fn compound(
        &mut self,
        peek: Peek,
        place: Option<PlaceId>,
        depth: usize,
    ) -> Result<(), Invalid> {
        let start = self.parser.current_index();
        match (peek, place) {
            (Peek::Object, None) => self.object(None, Spot::at_depth(depth), None)?,
            (Peek::Object, Some(place)) => self.members(place, depth)?,
            (_, None) => self.array(depth, |walk, peek| walk.value(peek, None, depth))?,
            (_, Some(place)) => self.items(place, depth, None)?,
        }
        if let Some(place) = place.filter(|place| !self.wanted.place(*place).here.is_empty()) {
            let json = &self.json[start..self.parser.current_index()];
            compound::put(json, place, self.wanted, self.row);
        }
        Ok(())
    }

    fn members(&mut self, place: PlaceId, depth: usize) -> Result<(), Invalid> {
        self.wanted.meet_object(place, "an object", self.row);
        self.object(Some(place), Spot::at_depth(depth), None)
    }

    fn items(
        &mut self,
        place: PlaceId,
        depth: usize,
        mut trace: Option<&mut Trace>,
    ) -> Result<(), Invalid> {
        let (wanted, indexes) = (self.wanted, &self.wanted.place(place).indexes);
        let (elements, mut picker) = (wanted.meet_array(place, self.row), Picker::new(indexes));
        self.array(depth, |walk, peek| {
            picker.note(walk.parser.current_index());
            let element = elements.filter(|each| wanted.enter_element(*each, walk.row));
            let traced = trace
                .as_deref_mut()
                .filter(|it| peek == Peek::Object && it.elements.len() < MAX_SLOTS);
            let read = match element.filter(|each| wanted.place(*each).expects_object()).zip(traced)
            {
                Some((each, trace)) => walk.traced_element(each, depth + 1, trace),
                None => walk.value(peek, element, depth),
            };
            element.inspect(|_| wanted.leave_element(walk.row));
            read
        })?;
        for (at, start) in picker.picked() {
            Walk::new(&self.json[start..], wanted, self.row, self.tape)
                .one_value(Some(indexes[at].1), depth);
        }
        Ok(())
    }

    fn traced_element(
        &mut self,
        place: PlaceId,
        depth: usize,
        outer: &mut Trace,
    ) -> Result<(), Invalid> {
        let (start, mut trace) = (self.parser.current_index(), Trace::default());
        self.object(Some(place), Spot { depth, ..Spot::before_element(place) }, Some(&mut trace))?;
        outer.elements.push(ElementTrace {
            place,
            bytes: start..self.parser.current_index(),
            trace,
        });
        Ok(())
    }

    #[inline]
    fn array(
        &mut self,
        depth: usize,
        mut each: impl FnMut(&mut Self, Peek) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        if depth > MAX_DEPTH {
            return Err(Invalid::TooDeep);
        }
        let mut next = self.parser.known_array()?;
        while let Some(peek) = next {
            each(self, peek)?;
            next = self.parser.array_step()?;
        }
        Ok(())
    }
}
