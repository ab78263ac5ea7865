//! Control totals: one number for each bucket, by which an edit of its counts and exact sums shows
//! long after Kafka has forgotten the events.
//!
//! It is the sum, over rows and measures, of a hash of the key and the measure times the value,
//! modulo a prime. That is linear, so a flush adds the share of its own deltas and reads no row.
//! The hashes are part of the storage format.

use std::ops::{AddAssign, Neg};

use bigdecimal::ToPrimitive;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::key::key_parts;
use super::{Aggregate, Cell, Function, Shape};
use crate::core::value::Kind;

/// A prime of which SQL can add two in a signed 64-bit integer.
pub const CONTROL_MODULUS: i64 = (1 << 61) - 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ControlTotal(i64);

impl ControlTotal {
    #[inline]
    pub fn new(number: i64) -> Self {
        Self(number.rem_euclid(CONTROL_MODULUS))
    }

    pub fn get(self) -> i64 {
        self.0
    }

    /// A factor of zero would hide its value.
    #[inline]
    fn weight(hash: u64) -> Self {
        Self((hash >> 4) as i64 + 1)
    }

    #[inline]
    fn of_cell(cell: &Cell) -> Self {
        Self::new(match cell {
            Cell::Int(number) => *number,
            Cell::Big(units) => (&**units % CONTROL_MODULUS).to_i64().expect("is reduced"),
            _ => 0,
        })
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        // 2^61 is 1 modulo the prime.
        let product = self.0 as u128 * other.0 as u128;
        Self::new((product >> 61) as i64 + (product as i64 & CONTROL_MODULUS))
    }
}

impl AddAssign for ControlTotal {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self::new(self.0 + other.0);
    }
}

impl Neg for ControlTotal {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(-self.0)
    }
}

/// Gives rows their share of the control total. Hashes go by names, so that the order of keys and
/// measures in the file means nothing.
pub struct Weights {
    key_kinds: Vec<Kind>,
    key_seeds: Vec<u64>,
    cells: Vec<WeightedCell>,
}

struct WeightedCell {
    at: usize,
    weight: ControlTotal,
    added_in: i64,
}

impl Weights {
    /// `added_in` is, for each aggregate, the revision that brought it.
    pub fn new(shape: &Shape, added_in: &[i64]) -> Self {
        let rollup = &shape.rollup;
        let fields = rollup.group_by.iter().map(|field| rollup.fields[*field].name.as_str());
        let key_names = rollup.bucket.map(|_| "bucket").into_iter().chain(fields);
        let cells = shape.aggregates.iter().zip(added_in).flat_map(|(aggregate, added_in)| {
            aggregate.exact_sums().iter().map(|cell| WeightedCell {
                at: aggregate.at + cell,
                weight: ControlTotal::weight(xxh3_64_with_seed(
                    aggregate.name.as_bytes(),
                    *cell as u64,
                )),
                added_in: *added_in,
            })
        });
        Self {
            key_kinds: shape.key_kinds.clone(),
            key_seeds: key_names.map(|name| xxh3_64(name.as_bytes())).collect(),
            cells: cells.collect(),
        }
    }

    /// The share of a row, or of a change to it, in a bucket whose control total covers the
    /// measures up to `revision`.
    pub fn share(&self, key: &[u8], cells: &[Cell], revision: i64) -> ControlTotal {
        let mut values = ControlTotal::default();
        for cell in self.cells.iter().filter(|cell| cell.added_in <= revision) {
            values += cell.weight.times(ControlTotal::of_cell(&cells[cell.at]));
        }
        let parts = key_parts(key, &self.key_kinds).zip(&self.key_seeds);
        let parts = parts.map(|(part, seed)| xxh3_64_with_seed(part, *seed));
        // Without hashing the sum again, two rows could swap one key field unnoticed.
        let hash = xxh3_64(&parts.fold(0, u64::wrapping_add).to_le_bytes());
        ControlTotal::weight(hash).times(values)
    }
}

impl Aggregate {
    /// Which of its cells add up exactly, and so are in the control total.
    fn exact_sums(&self) -> &'static [usize] {
        match (self.function, self.kind) {
            (Function::Count, _) | (Function::Sum, Kind::Int | Kind::Decimal { .. }) => &[0],
            (Function::Avg, Kind::Float) => &[1],
            (Function::Avg, _) => &[0, 1],
            _ => &[],
        }
    }

    /// Whether every edit of its value shows in the control total.
    pub fn has_control_total(&self) -> bool {
        self.exact_sums().contains(&0)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::{self, Needs};
    use crate::core::rollup::push_key_value;
    use crate::core::value::Value;

    fn weights(group_by: &str, measures: &str) -> Weights {
        let text = format!(
            "streams.s = {{ topic = 't', format = 'json', fields = {{ a = 'text', b = 'int' }} }}
             rollups.r = {{ stream = 's', group_by = {group_by}, measures = {{ {measures} }} }}"
        );
        let plan = config::parse_for(Needs::Nothing, &text, "", Path::new(""), |_| None).unwrap();
        Weights::new(&Shape::of(plan.rollups().next().unwrap()), &[0, 2, 0])
    }

    fn usual() -> Weights {
        weights("['a', 'b']", "n = 'count(*)', total = 'sum(b)'")
    }

    fn key(values: [Value<'_>; 2]) -> Vec<u8> {
        let mut key = Vec::new();
        values.into_iter().for_each(|value| push_key_value(&mut key, value));
        key
    }

    fn total(rows: &[(&str, i64, [i128; 2])]) -> ControlTotal {
        let (weights, mut total) = (usual(), ControlTotal::default());
        for (a, b, values) in rows {
            let key = key([Value::Text(a.as_bytes()), Value::Int(*b)]);
            total += weights.share(&key, &values.map(|value| Cell::of(Value::Decimal(value))), 2);
        }
        total
    }

    #[test]
    fn the_shares_of_deltas_add_up_to_that_of_their_row() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let mut value = || random.i128(..) >> random.u8(2..128);
            let (first, second) = ([value(), value()], [value(), value()]);
            let sum = [first[0] + second[0], first[1] + second[1]];
            assert_eq!(total(&[("x", 1, first), ("x", 1, second)]), total(&[("x", 1, sum)]));
        }
    }

    #[test]
    fn edits_that_keep_the_grand_total_show() {
        let stored = total(&[("x", 1, [5, 7]), ("y", 2, [5, 7])]);
        for edited in [
            [("x", 1, [4, 7]), ("y", 2, [6, 7])],
            [("x", 1, [7, 5]), ("y", 2, [5, 7])],
            [("x", 2, [5, 7]), ("y", 1, [5, 7])],
            [("z", 1, [5, 7]), ("y", 2, [5, 7])],
        ] {
            assert_ne!(total(&edited), stored, "{edited:?}");
        }
    }

    #[test]
    fn the_stored_form_never_changes_whatever_the_order_in_the_file() {
        let (a, b) = (Value::Text(b"x"), Value::Int(1));
        let share = usual().share(&key([a, b]), &[Cell::Int(5), Cell::Int(-7)], 2);
        let reordered = weights("['b', 'a']", "total = 'sum(b)', n = 'count(*)'");
        assert_eq!(reordered.share(&key([b, a]), &[Cell::Int(-7), Cell::Int(5)], 2), share);
        assert_eq!(share.get(), 580_235_959_564_911_609);
    }

    #[test]
    fn a_measure_that_came_after_the_bucket_is_left_out() {
        let key = key([Value::Text(b"x"), Value::Int(1)]);
        let share = |later, revision| usual().share(&key, &[Cell::Int(5), later], revision);
        assert_eq!(share(Cell::Int(9), 1), share(Cell::Empty, 1));
        assert_ne!(share(Cell::Int(9), 2), share(Cell::Empty, 2));
    }
}
