//! What earlier events had between their values. Each key knows the gaps that have followed its
//! value, so a topic that mixes types, leaves keys out or reorders them is still read in one pass.

use std::collections::HashMap;

use wide::u8x16;

use super::scan::{BLOCK, Text};
use super::walk::{KeySet, MAX_SLOTS, Spot, Trace, ValueSpan, Walk};
use crate::core::decode::wanted::{PlaceId, Wanted};
use crate::core::value::{Raw, Row};

const MAX_GAPS: usize = 4096;
const MAX_GAP_BYTES: usize = 1024;
/// How many different gaps may follow one value.
const MAX_CHOICES: usize = 48;

/// A position in [`Shapes::choices`]. An event has been matched in full when it reaches `END`.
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
        let (mut at, mut link, mut seen) = (0, START, 0);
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
                return (at == json.len()).then_some(());
            }
            let plain = match (text.byte(at), gap.place) {
                (b'"', None) => text.string(at).map(|quote| quote + 1),
                (b'"', Some(place)) => text.string(at).map(|quote| {
                    wanted.put(place, Raw::Text(&json[at + 1..quote]), row);
                    quote + 1
                }),
                (first @ (b'0'..=b'9' | b'-'), None) => {
                    text.number(at, first == b'-').map(|(_, end)| end)
                }
                (first @ (b'0'..=b'9' | b'-'), Some(place)) => {
                    text.number(at, first == b'-').map(|(number, end)| {
                        wanted.put(place, number, row);
                        end
                    })
                }
                (b'n', _) => text.block(at).starts_with(b"null").then_some(at + 4),
                (b't', None) => text.block(at).starts_with(b"true").then_some(at + 4),
                (b'f', None) => text.block(at).starts_with(b"false").then_some(at + 5),
                (b'{', Some(place)) if !wanted.place(place).expects_object() => None,
                // These belong in a gap, so this is another shape.
                (b'{' | ..=b' ', _) => return None,
                _ => None,
            };
            at = match plain {
                Some(end) => end,
                None => {
                    at + Walk::new(&json[at..], wanted, row, tape)
                        .one_value(gap.place, gap.depth.into())?
                }
            };
        }
    }

    /// Adds the gaps of a valid event. False if they don't all fit.
    pub fn learn(&mut self, json: &[u8], trace: &Trace) -> bool {
        if trace.spans.len() >= MAX_SLOTS {
            return false;
        }
        let (mut start, mut link) = (0, START);
        for span in trace.spans.iter().map(Some).chain([None]) {
            let bytes = &json[start..span.map_or(json.len(), |span| span.start)];
            let next = span.map_or(END, |span| self.link_after(span.spot));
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
                choices.insert(position, Gap::new(bytes, keys, span, next));
                self.gaps += 1;
            }
            (start, link) = (span.map_or(0, |span| span.end), next);
        }
        true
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
        }
    }

    /// Valid JSON holds no zero byte, so no gap matches the padding.
    #[inline(always)]
    fn matches(&self, found: u8x16, json: &[u8], at: usize) -> bool {
        found.simd_eq(self.head).to_bitmask() as u16 | self.padding == u16::MAX
            && (self.bytes.len() <= BLOCK || json[at..].starts_with(&self.bytes))
    }
}
