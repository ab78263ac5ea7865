//! The running state of measures, and the one place where it is merged.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

use super::{Function, Sketch};
use crate::core::progress::Position;
use crate::core::value::{Kind, Value};

/// Sixteen bytes of a measure's state. What is rare or large is boxed, so that rows stay small.
#[derive(Clone, Debug, Default)]
pub enum Cell {
    #[default]
    Empty,
    /// A count, int, bool, time, or the units of a decimal.
    Int(i64),
    /// What `Int` can't hold.
    Big(Box<BigInt>),
    Float(f64),
    Text(Box<Box<[u8]>>),
    /// The first half of a [`Stamp`].
    Guard {
        time: i64,
        topic: u16,
        partition: i32,
    },
    /// The second half, in the next cell.
    Place {
        offset: i64,
        element: u16,
    },
    Sketch(Box<Sketch>),
}

/// Orders events for `latest` and `earliest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub time: i64,
    pub position: Position,
}

impl Stamp {
    #[inline]
    pub fn in_cells(cells: &[Cell]) -> Option<Self> {
        match *cells {
            [Cell::Guard { time, topic, partition }, Cell::Place { offset, element }] => {
                Some(Self { time, position: Position { topic, partition, offset, element } })
            }
            _ => None,
        }
    }

    #[inline]
    pub fn to_cells(self) -> [Cell; 2] {
        let Position { topic, partition, offset, element } = self.position;
        [Cell::Guard { time: self.time, topic, partition }, Cell::Place { offset, element }]
    }
}

impl Cell {
    #[inline]
    pub fn of(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Empty,
            Value::Bool(flag) => Self::Int(flag.into()),
            Value::Int(number) | Value::Time(number) => Self::Int(number),
            Value::Float(number) => Self::Float(number),
            Value::Decimal(units) => {
                i64::try_from(units).map_or_else(|_| Self::Big(Box::new(units.into())), Self::Int)
            }
            Value::Text(text) => Self::Text(Box::new(text.into())),
        }
    }

    pub fn of_units(units: BigInt) -> Self {
        units.to_i64().map_or_else(|| Self::Big(Box::new(units)), Self::Int)
    }

    /// An int, or the units of a decimal.
    pub fn units(&self) -> Option<BigInt> {
        match self {
            Self::Int(units) => Some((*units).into()),
            Self::Big(units) => Some((**units).clone()),
            _ => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Big(_) => size_of::<BigInt>() + 24,
            Self::Text(text) => size_of::<Box<[u8]>>() + text.len(),
            Self::Sketch(sketch) => sketch.bytes_in_memory(),
            _ => 0,
        }
    }

    #[inline]
    fn add(&mut self, other: &Self) {
        if let (Self::Int(sum), Self::Int(more)) = (&mut *self, other)
            && let Some(total) = sum.checked_add(*more)
        {
            *sum = total;
            return;
        }
        match (&mut *self, other) {
            (_, Self::Empty) => {}
            (Self::Empty, _) => *self = other.clone(),
            (Self::Float(sum), Self::Float(more)) => *sum += more,
            _ => self.add_wide(other),
        }
    }

    #[cold]
    fn add_wide(&mut self, other: &Self) {
        let sum = self.units().zip(other.units()).map(|(sum, more)| sum + more);
        *self = Self::of_units(sum.expect("a sum's cells have one kind"));
    }

    /// Whether `self` takes the place of `held` in a search for the least or the greatest.
    #[inline]
    pub fn beats(&self, held: &Self, wanted: Ordering) -> bool {
        match (self, held) {
            (Self::Int(new), Self::Int(held)) => new.cmp(held) == wanted,
            (Self::Empty, _) => false,
            (_, Self::Empty) => true,
            (Self::Float(new), Self::Float(held)) => new.partial_cmp(held) == Some(wanted),
            (Self::Text(new), Self::Text(held)) => new.cmp(held) == wanted,
            _ => self.units().cmp(&held.units()) == wanted,
        }
    }
}

/// A measure's place in a row of cells.
#[derive(Clone, Debug)]
pub struct Aggregate {
    pub name: String,
    pub function: Function,
    /// The kind of its argument.
    pub kind: Kind,
    /// Its first cell.
    pub at: usize,
}

impl Aggregate {
    /// How many cells it takes: an average has a sum and a count, a guarded value a [`Stamp`].
    pub fn width(&self) -> usize {
        match self.function {
            Function::Avg => 2,
            Function::Latest | Function::Earliest => 3,
            _ => 1,
        }
    }

    /// Which way `min`, `max`, `earliest` and `latest` look.
    #[inline]
    pub fn wanted(&self) -> Ordering {
        match self.function {
            Function::Min | Function::Earliest => Ordering::Less,
            _ => Ordering::Greater,
        }
    }

    /// Folds in one event's value, unless it is null. `heap_bytes` follows what the row boxes.
    #[inline(never)]
    pub fn update(&self, row: &mut [Cell], value: Value<'_>, stamp: Stamp, heap_bytes: &mut usize) {
        if value == Value::Null {
            return;
        }
        let cells = &mut row[self.at..];
        let before = cells[0].heap_bytes();
        match self.function {
            Function::Count => cells[0].add(&Cell::Int(1)),
            Function::Sum => cells[0].add(&Cell::of(value)),
            Function::Avg => {
                cells[0].add(&Cell::of(value));
                cells[1].add(&Cell::Int(1));
            }
            Function::Min | Function::Max => {
                let wins = match (value, &cells[0]) {
                    (Value::Text(new), Cell::Text(held)) => new.cmp(held) == self.wanted(),
                    (_, held) => Cell::of(value).beats(held, self.wanted()),
                };
                if wins {
                    cells[0] = Cell::of(value);
                }
            }
            Function::Latest | Function::Earliest => self.guard(cells, stamp, || Cell::of(value)),
            Function::ApproxCountDistinct | Function::ApproxPercentile(_) => {
                if let Cell::Empty = cells[0] {
                    cells[0] = Cell::Sketch(Box::new(Sketch::new(self.function)));
                }
                if let Cell::Sketch(sketch) = &mut cells[0] {
                    sketch.update(value, self.kind);
                }
            }
        }
        *heap_bytes = (*heap_bytes + cells[0].heap_bytes()).saturating_sub(before);
    }

    #[inline]
    fn guard(&self, cells: &mut [Cell], stamp: Stamp, value: impl FnOnce() -> Cell) {
        if Stamp::in_cells(&cells[1..3]).is_none_or(|held| stamp.cmp(&held) == self.wanted()) {
            cells[0] = value();
            [cells[1], cells[2]] = stamp.to_cells();
        }
    }

    /// Folds in the totals of other events.
    pub fn merge(&self, row: &mut [Cell], other: &[Cell]) {
        let (cells, other) = (&mut row[self.at..], &other[self.at..self.at + self.width()]);
        match self.function {
            Function::Count | Function::Sum | Function::Avg => {
                cells.iter_mut().zip(other).for_each(|(sum, more)| sum.add(more));
            }
            Function::Min | Function::Max => {
                if other[0].beats(&cells[0], self.wanted()) {
                    cells[0] = other[0].clone();
                }
            }
            Function::Latest | Function::Earliest => {
                if let Some(stamp) = Stamp::in_cells(&other[1..]) {
                    self.guard(cells, stamp, || other[0].clone());
                }
            }
            Function::ApproxCountDistinct | Function::ApproxPercentile(_) => {
                match (&mut cells[0], &other[0]) {
                    (Cell::Sketch(sketch), Cell::Sketch(more)) => sketch.merge(more),
                    (held @ Cell::Empty, more) => *held = more.clone(),
                    _ => {}
                }
            }
        }
    }

    /// The kind of [`Aggregate::result`].
    pub fn result_kind(&self) -> Kind {
        match (self.function, self.kind) {
            (Function::Count | Function::ApproxCountDistinct, _) => Kind::Int,
            (Function::Avg, Kind::Decimal { scale }) => {
                Kind::Decimal { scale: (scale + 6).min(30) }
            }
            (Function::Avg | Function::ApproxPercentile(_), _) => Kind::Float,
            (_, kind) => kind,
        }
    }

    /// The number that users read, where it is computed rather than held in the first cell.
    pub fn result(&self, row: &[Cell]) -> Option<Cell> {
        Some(match (self.function, &row[self.at..]) {
            (Function::Count | Function::ApproxCountDistinct, [Cell::Empty, ..]) => Cell::Int(0),
            (Function::Avg, [sum, Cell::Int(count @ 1..), ..]) => self.average(sum, *count),
            (Function::Avg, _) => Cell::Empty,
            (function, [Cell::Sketch(sketch), ..]) => sketch.estimate(function),
            _ => return None,
        })
    }

    fn average(&self, sum: &Cell, count: i64) -> Cell {
        match (sum, self.kind, self.result_kind()) {
            (Cell::Float(sum), ..) => Cell::Float(sum / count as f64),
            (Cell::Int(sum), Kind::Int, _) => Cell::Float(*sum as f64 / count as f64),
            (_, Kind::Decimal { scale }, Kind::Decimal { scale: places }) => {
                let sum = BigDecimal::new(sum.units().unwrap_or_default(), scale.into());
                let mean = (sum / count).with_scale_round(places.into(), RoundingMode::HalfUp);
                Cell::of_units(mean.into_bigint_and_scale().0)
            }
            _ => {
                Cell::Float(sum.units().and_then(|sum| sum.to_f64()).unwrap_or(0.0) / count as f64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold(aggregate: &Aggregate, values: &[Value<'_>]) -> Vec<Cell> {
        let mut row = vec![Cell::Empty; aggregate.width()];
        for (offset, value) in (0..).zip(values) {
            let stamp = Stamp { time: 0, position: Position::of_record(0, offset) };
            aggregate.update(&mut row, *value, stamp, &mut 0);
        }
        row
    }

    fn aggregate(function: Function, kind: Kind) -> Aggregate {
        Aggregate { name: "x".into(), function, kind, at: 0 }
    }

    #[test]
    fn a_cell_takes_sixteen_bytes() {
        assert_eq!(size_of::<Cell>(), 16);
    }

    #[test]
    fn sums_stay_exact_past_128_bits() {
        let sum = aggregate(Function::Sum, Kind::Decimal { scale: 0 });
        let largest = 10_i128.pow(38) - 1;
        let mut row = fold(&sum, &[Value::Decimal(largest); 3]);
        sum.merge(&mut row, &fold(&sum, &[Value::Decimal(largest), Value::Decimal(1)]));
        assert_eq!(row[0].units(), Some(BigInt::from(largest) * 4 + 1));
    }

    #[test]
    fn a_decimal_average_rounds_half_away_from_zero() {
        let average = aggregate(Function::Avg, Kind::Decimal { scale: 0 });
        let row = fold(&average, &[Value::Decimal(-2), Value::Decimal(0), Value::Decimal(0)]);
        assert_eq!(average.result(&row).unwrap().units(), Some((-666_667).into()));
    }
}
