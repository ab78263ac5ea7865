//! What earlier events had between their values. Shapes that begin alike share their beginning, so
//! a topic that mixes types or leaves out keys is still read in one pass.

use wide::u8x16;

use super::scan::{BLOCK, Text};
use super::walk::{MAX_SLOTS, Slot, Walk};
use crate::decode::wanted::{PlaceId, Wanted};
use crate::value::{Raw, Row};

/// A shape has one gap more than it has slots.
const MAX_GAPS: usize = MAX_SLOTS;
const MAX_GAP_BYTES: usize = 1024;
/// How many different gaps may follow one value.
const MAX_CHOICES: usize = 12;

/// A position in [`Shapes::gaps`]. Every shape has been matched in full when it reaches `END`.
type Link = u32;
const END: Link = Link::MAX;

pub struct Shapes {
    gaps: Vec<Gap>,
    first: Link,
}

/// The bytes between two values, such as `,"geo":{"country":`.
struct Gap {
    /// The first block of `bytes`, and a bit for each of its bytes that lies past their end.
    head: u8x16,
    padding: u16,
    bytes: Box<[u8]>,
    /// Where the value that follows goes, and how deep it lies.
    place: Option<PlaceId>,
    depth: u8,
    /// The first choice after that value.
    next: Link,
    /// The choice to try when this one doesn't match. It is never longer.
    otherwise: Link,
}

impl Default for Shapes {
    fn default() -> Self {
        Self { gaps: Vec::new(), first: END }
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
        let (mut at, mut link) = (0, self.first);
        loop {
            let found = u8x16::from_array(*text.block(at));
            let mut gap = self.gaps.get(link as usize)?;
            while !gap.matches(found, json, at) {
                gap = self.gaps.get(gap.otherwise as usize)?;
            }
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

    /// Adds the shape of a valid event whose values are at `slots`. False if it doesn't fit.
    pub fn learn(&mut self, json: &[u8], slots: &[Slot]) -> bool {
        let between = |index: usize| {
            let start = index.checked_sub(1).map_or(0, |before| slots[before].end);
            &json[start..slots.get(index).map_or(json.len(), |slot| slot.start)]
        };
        let (mut shared, mut parent) = (0, None);
        let mut choices = self.choices(self.first);
        while let Some(&known) =
            choices.iter().find(|link| *self.gaps[**link].bytes == *between(shared))
        {
            if shared == slots.len() {
                return true;
            }
            (shared, parent) = (shared + 1, Some(known));
            choices = self.choices(self.gaps[known].next);
        }
        let new = shared..=slots.len();
        if choices.len() >= MAX_CHOICES
            || self.gaps.len() + new.clone().count() > MAX_GAPS
            || new.clone().any(|index| between(index).len() > MAX_GAP_BYTES)
        {
            return false;
        }
        choices.push(self.gaps.len());
        for index in new {
            let next = if index < slots.len() { self.gaps.len() as Link + 1 } else { END };
            self.gaps.push(Gap::new(between(index), slots.get(index), next));
        }
        // One gap can begin with another, as `,"a":{"b":` does with `,"a":`.
        choices.sort_by_key(|link| self.gaps[*link].bytes.len());
        let longest = choices.into_iter().fold(END, |shorter, link| {
            self.gaps[link].otherwise = shorter;
            link as Link
        });
        *parent.map_or(&mut self.first, |parent| &mut self.gaps[parent].next) = longest;
        true
    }

    fn choices(&self, first: Link) -> Vec<usize> {
        let follow = |link: Link| (link != END).then_some(link as usize);
        std::iter::successors(follow(first), |link| follow(self.gaps[*link].otherwise)).collect()
    }
}

impl Gap {
    fn new(bytes: &[u8], slot: Option<&Slot>, next: Link) -> Self {
        Self {
            head: u8x16::from_array(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))),
            padding: u16::MAX.unbounded_shl(bytes.len() as u32),
            bytes: bytes.into(),
            place: slot.and_then(|slot| slot.place),
            depth: slot.map_or(0, |slot| slot.depth),
            next,
            otherwise: END,
        }
    }

    /// Valid JSON holds no zero byte, so no gap matches the padding.
    #[inline(always)]
    fn matches(&self, found: u8x16, json: &[u8], at: usize) -> bool {
        found.simd_eq(self.head).to_bitmask() as u16 | self.padding == u16::MAX
            && (self.bytes.len() <= BLOCK || json[at..].starts_with(&self.bytes))
    }
}
