//! JSON. A producer repeats its keys and punctuation byte for byte, so events are first matched
//! against what earlier ones had between their values. A full parser takes each event that
//! differs, and teaches its shape.

mod registered;
mod scan;
mod schema;
mod shapes;
mod tree;
mod walk;

pub(super) use registered::RegisteredReader;
pub use schema::Schema;
pub use tree::{Json, Members};

use super::{SchemaId, Undecoded, Wanted};
use crate::core::value::Row;
use scan::Padded;
use shapes::Shapes;
use walk::{Trace, Walk};

/// How many events go to the full parser, once no more shapes fit, before all are learned anew.
const MISSES_BEFORE_RELEARNING: u32 = 8192;
/// After this many misses in a row, only one event in so many is matched against the shapes.
const HOPELESS_STREAK: u32 = 16;

#[derive(Default)]
pub(super) struct Reader {
    shapes: Shapes,
    padded: Padded,
    /// The misses that are left before learning begins again; 0 while there is room to learn.
    rest: u32,
    streak: u32,
    /// Room for a string without its escapes.
    tape: Vec<u8>,
}

impl Reader {
    pub fn read(
        &mut self,
        payload: &[u8],
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let json = unframed(payload);
        if self.rest == 0
            || self.streak < HOPELESS_STREAK
            || self.streak.is_multiple_of(HOPELESS_STREAK)
        {
            let text = self.padded.holding(json);
            if text
                .and_then(|text| self.shapes.read(text, json, wanted, row, &mut self.tape))
                .is_some()
            {
                self.streak = 0;
                return Ok(());
            }
            row.clear();
        }
        self.parse(json, wanted, row).map_err(Undecoded::Bad)
    }

    #[inline(never)]
    fn parse(&mut self, json: &[u8], wanted: &Wanted, row: &mut Row) -> Result<(), String> {
        self.streak = self.streak.wrapping_add(1);
        let mut trace = (self.rest == 0).then(Trace::default);
        let is_regular = Walk::new(json, wanted, row, &mut self.tape).event(trace.as_mut())?;
        if let Some(trace) = trace {
            if is_regular && !self.shapes.learn(json, &trace) {
                self.rest = MISSES_BEFORE_RELEARNING;
            }
        } else {
            self.rest -= 1;
            if self.rest == 0 {
                self.shapes = Shapes::default();
            }
        }
        Ok(())
    }
}

/// The JSON text after a registry's id, which reading doesn't need, or a byte order mark.
#[inline]
pub(super) fn unframed(payload: &[u8]) -> &[u8] {
    if payload.first() == Some(&b'{') {
        return payload;
    }
    let json = SchemaId::split(payload).map_or(payload, |(_, json)| json);
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}
