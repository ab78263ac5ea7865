//! Reads one object. A producer repeats its keys and punctuation byte for byte, so events are first
//! matched against what earlier ones had between their values. A full parser takes each event that
//! differs, and teaches its shape.

use super::scan::Padded;
use super::shapes::Shapes;
use super::walk::{Trace, Walk};
use crate::core::decode::Wanted;
use crate::core::value::Row;

/// How many events go to the full parser, once no more shapes fit, before all are learned anew.
const MISSES_BEFORE_RELEARNING: u32 = 8192;
/// After this many misses in a row, only one event in so many is matched against the shapes.
const HOPELESS_STREAK: u32 = 16;

#[derive(Default)]
pub struct ObjectReader {
    shapes: Shapes,
    padded: Padded,
    /// The misses that are left before learning begins again; 0 while there is room to learn.
    rest: u32,
    streak: u32,
    /// Room for a string without its escapes.
    tape: Vec<u8>,
}

impl ObjectReader {
    /// The row must be empty.
    #[inline]
    pub fn read(&mut self, json: &[u8], wanted: &Wanted, row: &mut Row) -> Result<(), String> {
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
        self.parse(json, wanted, row)
    }

    #[inline(never)]
    fn parse(&mut self, json: &[u8], wanted: &Wanted, row: &mut Row) -> Result<(), String> {
        self.streak = self.streak.wrapping_add(1);
        let mut trace = (self.rest == 0).then(Trace::default);
        let is_regular = Walk::new(json, wanted, row, &mut self.tape).event(trace.as_mut())?;
        if let Some(trace) = trace {
            if is_regular && !self.shapes.learn(json, wanted, &trace) {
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
