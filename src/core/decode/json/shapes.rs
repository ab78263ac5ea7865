//! What earlier events had between their values. Each key knows the gaps that have followed its
//! value, so a topic that mixes types, leaves keys out or reorders them is still read in one pass.

use std::collections::HashMap;
use std::ops::Range;

use wide::u8x16;

use super::scan::{BLOCK, Text};
use super::walk::{ElementTrace, KeySet, MAX_SLOTS, Spot, Trace, ValueSpan, Walk};
use crate::core::decode::MAX_DEPTH;
use crate::core::decode::wanted::{PlaceId, Wanted};
use crate::core::value::{Raw, Row};

const MAX_GAPS: usize = 4096;
const MAX_GAP_BYTES: usize = 1024;
/// How many different gaps may follow one value.
const MAX_CHOICES: usize = 48;

/// A position in [`Shapes::choices`]. An object has been matched in full when it reaches `END`.
type Link = u32;
const START: Link = 0;
const END: Link = Link::MAX;

pub struct Shapes {
    /// The gaps that may come next, longest first: one can begin with another, as `,"a":{"b":`
    /// does with `,"a":`.
    choices: Vec<Vec<Gap>>,
    after: HashMap<Spot, Link>,
    gaps: usize,
}

/// The bytes between two values, such as `,"geo":{"country":`.
struct Gap {
    /// The first block of `bytes`, and a bit for each of its bytes that lies past their end.
    head: u8x16,
    padding: u16,
    bytes: Box<[u8]>,
    /// The wanted keys in it.
    keys: KeySet,
    /// Where the value that follows goes, and how deep it lies.
    place: Option<PlaceId>,
    depth: u8,
    /// The choices after that value.
    next: Link,
    /// If that value is an unnested array, the choices that begin each of its objects.
    elements: Option<Link>,
}

/// An event that is being read. `text` holds `json`.
struct Reading<'a> {
    text: Text<'a>,
    json: &'a [u8],
    wanted: &'a Wanted,
    row: &'a mut Row,
    tape: &'a mut Vec<u8>,
}

impl Reading<'_> {
    /// With the full parser. It gives the value's end.
    #[inline(always)]
    fn parse_value(&mut self, place: Option<PlaceId>, depth: u8, at: usize) -> Option<usize> {
        let walk = Walk::new(&self.json[at..], self.wanted, self.row, self.tape);
        Some(at + walk.one_value(place, depth.into())?)
    }
}

impl Default for Shapes {
    fn default() -> Self {
        Self { choices: vec![Vec::new()], after: HashMap::new(), gaps: 0 }
    }
}

impl Shapes {
    /// `text` holds `json`. `None` if the event has no known shape; `row` may then be half filled.
    #[inline(never)]
    pub fn read(
        &self,
        text: Text,
        json: &[u8],
        wanted: &Wanted,
        row: &mut Row,
        tape: &mut Vec<u8>,
    ) -> Option<()> {
        let end = self.object(&mut Reading { text, json, wanted, row, tape }, START, 0)?;
        (end == json.len()).then_some(())
    }

    /// Gives the end of the object that begins at `at`.
    #[inline(always)]
    fn object(&self, reading: &mut Reading<'_>, mut link: Link, mut at: usize) -> Option<usize> {
        let Reading { text, json, wanted, .. } = *reading;
        let mut seen = 0;
        loop {
            let found = u8x16::from_array(*text.block(at));
            let gap =
                self.choices[link as usize].iter().find(|gap| gap.matches(found, json, at))?;
            // A wanted key that comes twice is the full parser's business.
            if seen & gap.keys != 0 {
                return None;
            }
            seen |= gap.keys;
            at += gap.bytes.len();
            link = gap.next;
            if link == END {
                return Some(at);
            }
            let plain = match (text.byte(at), gap.place) {
                (b'"', None) => text.string(at).map(|quote| quote + 1),
                (b'"', Some(place)) if let Some(quote) = text.string(at) => {
                    wanted.put(place, Raw::Text(&json[at + 1..quote]), reading.row);
                    Some(quote + 1)
                }
                (first @ (b'0'..=b'9' | b'-'), None) => {
                    text.number(at, first == b'-').map(|(_, end)| end)
                }
                (first @ (b'0'..=b'9' | b'-'), Some(place))
                    if let Some((number, end)) = text.number(at, first == b'-') =>
                {
                    wanted.put(place, number, reading.row);
                    Some(end)
                }
                (b'n', _) => text.block(at).starts_with(b"null").then_some(at + 4),
                (b't', None) => text.block(at).starts_with(b"true").then_some(at + 4),
                (b'f', None) => text.block(at).starts_with(b"false").then_some(at + 5),
                (b'[', Some(place)) if let Some(start) = gap.elements => {
                    Some(self.elements(reading, (place, start), gap.depth + 1, at)?)
                }
                (b'{', Some(place)) if !wanted.place(place).expects_object() => None,
                // These belong in a gap, so this is another shape.
                (b'{' | ..=b' ', _) => return None,
                _ => None,
            };
            at = match plain {
                Some(end) => end,
                None => reading.parse_value(gap.place, gap.depth, at)?,
            };
        }
    }

    /// Gives the end of the unnested array that begins at `at`.
    #[inline(never)]
    fn elements(
        &self,
        reading: &mut Reading<'_>,
        (array, start): (PlaceId, Link),
        depth: u8,
        at: usize,
    ) -> Option<usize> {
        let Reading { text, wanted, .. } = *reading;
        let each = wanted.meet_array(array, reading.row)?;
        let mut at = text.past_spaces(at + 1);
        if text.byte(at) == b']' {
            return Some(at + 1);
        }
        loop {
            wanted.enter_element(each, reading.row).then_some(())?;
            let end = match text.byte(at) {
                b'{' if wanted.place(each).expects_object() => self.object(reading, start, at)?,
                _ => reading.parse_value(Some(each), depth, at)?,
            };
            wanted.leave_element(reading.row);
            at = text.past_spaces(end);
            match text.byte(at) {
                b',' => at = text.past_spaces(at + 1),
                b']' => return Some(at + 1),
                _ => return None,
            }
        }
    }

    /// Adds the gaps of a valid event. False if they don't all fit.
    pub fn learn(&mut self, json: &[u8], wanted: &Wanted, trace: &Trace) -> bool {
        self.learn_object(json, wanted, (START, 0..json.len()), trace)
    }

    fn learn_object(
        &mut self,
        json: &[u8],
        wanted: &Wanted,
        (mut link, Range { mut start, end }): (Link, Range<usize>),
        trace: &Trace,
    ) -> bool {
        if trace.spans.len() >= MAX_SLOTS {
            return false;
        }
        for span in trace.spans.iter().map(Some).chain([None]) {
            let bytes = &json[start..span.map_or(end, |span| span.start)];
            let next = span.map_or(END, |span| self.link_after(span.spot));
            let array = span.filter(|span| span.spot.depth < MAX_DEPTH).and_then(|span| span.place);
            let elements = array.and_then(|place| wanted.place(place).only_elements());
            let elements = elements.map(|each| self.link_after(Spot::before_element(each)));
            let choices = &mut self.choices[link as usize];
            if choices.iter().all(|gap| *gap.bytes != *bytes) {
                if self.gaps == MAX_GAPS
                    || choices.len() == MAX_CHOICES
                    || bytes.len() > MAX_GAP_BYTES
                {
                    return false;
                }
                let keys = span.map_or(trace.keys, |span| span.keys);
                let position = choices.partition_point(|gap| gap.bytes.len() >= bytes.len());
                choices.insert(position, Gap { elements, ..Gap::new(bytes, keys, span, next) });
                self.gaps += 1;
            }
            (start, link) = (span.map_or(0, |span| span.end), next);
        }
        trace.elements.iter().all(|ElementTrace { place, bytes, trace }| {
            let start = self.link_after(Spot::before_element(*place));
            self.learn_object(json, wanted, (start, bytes.clone()), trace)
        })
    }

    fn link_after(&mut self, spot: Spot) -> Link {
        *self.after.entry(spot).or_insert_with(|| {
            self.choices.push(Vec::new());
            self.choices.len() as Link - 1
        })
    }
}

impl Gap {
    fn new(bytes: &[u8], keys: KeySet, span: Option<&ValueSpan>, next: Link) -> Self {
        Self {
            head: u8x16::from_array(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))),
            padding: u16::MAX.unbounded_shl(bytes.len() as u32),
            bytes: bytes.into(),
            keys,
            place: span.and_then(|span| span.place),
            depth: span.map_or(0, |span| span.spot.depth as u8),
            next,
            elements: None,
        }
    }

    /// Valid JSON holds no zero byte, so no gap matches the padding.
    #[inline(always)]
    fn matches(&self, found: u8x16, json: &[u8], at: usize) -> bool {
        found.simd_eq(self.head).to_bitmask() as u16 | self.padding == u16::MAX
            && (self.bytes.len() <= BLOCK || json[at..].starts_with(&self.bytes))
    }
}
