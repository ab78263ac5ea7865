//! Distinct counts and percentiles. Their estimates don't depend on the order of events or merges.

use datasketches::ddsketch::{
    DatadogDeserializer, DdSketch, DdSketchBuilder, MappingKind, StoreKind,
};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};

use super::{Cell, Function};
use crate::core::value::{Kind, Value};

/// 2^14 registers give a standard error of 0.81%.
const LOG_REGISTERS: u8 = 14;
/// A little under the 1% that is promised, so that rounding never breaks it.
const RELATIVE_ACCURACY: f64 = 0.0099;

#[derive(Clone, Debug)]
pub enum Sketch {
    Distinct(HllUnion),
    Percentile(DdSketch),
}

impl Sketch {
    pub fn new(function: Function) -> Self {
        match function {
            Function::ApproxPercentile(_) => {
                let builder = DdSketchBuilder::new(RELATIVE_ACCURACY).mapping(MappingKind::Cubic);
                Self::Percentile(builder.store(StoreKind::Sparse).build().expect("valid accuracy"))
            }
            _ => Self::Distinct(HllUnion::new(LOG_REGISTERS).expect("valid size")),
        }
    }

    pub fn update(&mut self, value: Value<'_>, kind: Kind) {
        match self {
            Self::Distinct(union) => {
                // These bytes are part of the stored form: stored sketches hold their hashes.
                let mut add = |bytes: &[u8]| union.update_value(raw_bytes::from_slice(bytes));
                match value {
                    // The library skips empty input. No text holds a NUL.
                    Value::Text([]) => add(&[0]),
                    Value::Text(text) => add(text),
                    Value::Int(number) | Value::Time(number) => add(&number.to_le_bytes()),
                    Value::Float(number) => add(&(number + 0.0).to_le_bytes()),
                    Value::Decimal(units) => add(&units.to_le_bytes()),
                    Value::Bool(flag) => add(&[flag.into()]),
                    Value::Null => {}
                }
            }
            Self::Percentile(sketch) => sketch.update(match (value, kind) {
                (Value::Int(number), _) => number as f64,
                (Value::Float(number), _) => number,
                (Value::Decimal(units), Kind::Decimal { scale }) => {
                    units as f64 / 10_f64.powi(scale.into())
                }
                _ => unreachable!("percentiles are of numbers"),
            }),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Distinct(union), Self::Distinct(more)) => {
                union.update(&more.to_sketch(HllType::Hll8));
            }
            (Self::Percentile(sketch), Self::Percentile(more)) => {
                sketch.merge(more).expect("all sketches have one mapping");
            }
            _ => unreachable!("a measure's sketches have one kind"),
        }
    }

    pub fn estimate(&self, function: Function) -> Cell {
        match (self, function) {
            (Self::Distinct(union), _) => Cell::Int(union.composite_estimate().round() as i64),
            (Self::Percentile(sketch), Function::ApproxPercentile(fraction)) => {
                // Aim at the event that SQL's percentile_disc picks. The library rounds
                // rank * (count - 1) down, so aim between that event and the next.
                let count = sketch.total_weight() as f64;
                let index = (fraction * count).ceil() - 1.0;
                let rank = if index < 1.0 { 0.0 } else { ((index + 0.5) / (count - 1.0)).min(1.0) };
                sketch.quantile(rank).ok().flatten().map_or(Cell::Empty, Cell::Float)
            }
            _ => unreachable!("a percentile has a rank"),
        }
    }

    /// The stored form: DataSketches' HLL_4 image, or DDSketch's compact binary encoding.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Distinct(union) => union.serialize(HllType::Hll4),
            Self::Percentile(sketch) => sketch.serialize_datadog_binary().expect("counts fit"),
        }
    }

    pub fn from_bytes(function: Function, bytes: &[u8]) -> Option<Self> {
        let mut sketch = Self::new(function);
        match &mut sketch {
            Self::Distinct(union) => union.update(&HllSketch::deserialize(bytes).ok()?),
            Self::Percentile(empty) => {
                let reader = DatadogDeserializer::binary(StoreKind::Sparse);
                empty.merge(&DdSketch::deserialize_with(bytes, reader).ok()?).ok()?;
            }
        }
        Some(sketch)
    }

    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Distinct(union) => union.estimated_size(),
                Self::Percentile(sketch) => sketch.estimated_size(),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DISTINCT: Function = Function::ApproxCountDistinct;
    const MEDIAN: Function = Function::ApproxPercentile(0.5);

    fn sketch(function: Function, numbers: &[i64]) -> Sketch {
        let mut sketch = Sketch::new(function);
        numbers.iter().for_each(|number| sketch.update(Value::Int(*number), Kind::Int));
        sketch
    }

    fn estimate(sketch: &Sketch, function: Function) -> f64 {
        match sketch.estimate(function) {
            Cell::Int(count) => count as f64,
            Cell::Float(number) => number,
            other => panic!("no estimate: {other:?}"),
        }
    }

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn the_stored_forms_never_change() {
        let mut visitors = sketch(DISTINCT, &[1]);
        for name in ["ada", ""] {
            visitors.update(Value::Text(name.as_bytes()), Kind::Text);
        }
        let many = sketch(DISTINCT, &Vec::from_iter(0..5000)).to_bytes();
        let latencies = sketch(MEDIAN, &[-3, 0, 20, 20, 1500]);
        assert_eq!(
            [hex(&visitors.to_bytes()), hex(&many[..40]), hex(&latencies.to_bytes())],
            [
                "0201070e030803002bf2fb06c2eba41ea886d01f",
                "0a01070e00080002e632b4bc166db3400000000a5d48ca4000000000000000003a2f000000000000",
                "a0058800000000000008c08c00000000007097408400000000000498400e7c160c191a51f03f\
                 000000000000000004020b01700502b00203ba0302",
            ]
        );
    }

    #[test]
    fn estimates_do_not_depend_on_order_or_on_flushes() {
        let mut random = fastrand::Rng::with_seed(2);
        for size in [1, 7, 9, 1500, 1600, 40_000] {
            let mut numbers: Vec<_> = (0..size).map(|_| random.i64(-1000..1_000_000)).collect();
            for function in [DISTINCT, MEDIAN] {
                let whole = sketch(function, &numbers);
                random.shuffle(&mut numbers);
                let mut stored = Sketch::new(function);
                for flush in numbers.chunks(1 + size / 5) {
                    stored.merge(&sketch(function, flush));
                    stored = Sketch::from_bytes(function, &stored.to_bytes()).unwrap();
                }
                assert_eq!(estimate(&stored, function), estimate(&whole, function));
            }
        }
    }

    #[test]
    fn distinct_counts_have_a_standard_error_under_one_percent() {
        let squared_errors = (0..24).map(|set| {
            let numbers = Vec::from_iter(set << 32..(set << 32) + 60_000);
            (estimate(&sketch(DISTINCT, &numbers), DISTINCT) / 60_000.0 - 1.0).powi(2)
        });
        assert!((squared_errors.sum::<f64>() / 24.0).sqrt() < 0.01);
        assert!(sketch(DISTINCT, &[1, 2, 3]).to_bytes().len() <= 20);
    }

    #[test]
    fn percentiles_are_within_one_percent_of_the_value() {
        let mut random = fastrand::Rng::with_seed(3);
        for size in [1, 2, 10, 999] {
            let mut numbers: Vec<_> =
                (0..size).map(|_| random.i64(..) >> random.u8(..64)).collect();
            numbers.sort_unstable();
            for fraction in [0.0, 0.1, 0.5, 0.99, 1.0] {
                let function = Function::ApproxPercentile(fraction);
                let exact = numbers[((fraction * size as f64).ceil() as usize).max(1) - 1] as f64;
                let found = estimate(&sketch(function, &numbers), function);
                assert!((found - exact).abs() <= exact.abs() * 0.01, "{found} for {exact}");
            }
        }
    }
}
