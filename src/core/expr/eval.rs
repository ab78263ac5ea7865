//! Evaluation, once per event. Text that it computes lies in the row's scratch space.

use std::cmp::Ordering;
use std::io::Write;

use super::EvalError::{self, Overflow};
use super::{Arithmetic, Event, Expr, Junction, MAX_DIGITS, Node, Relation, TooWide, number};
use crate::core::value::{Kind, Value, power_of_ten};

impl Expr {
    #[inline(always)]
    pub fn eval<'a>(&'a self, event: Event<'a>) -> Result<Value<'a>, EvalError> {
        match &self.node {
            Node::Field { index, .. } => Ok(event.row.get(*index)),
            Node::Constant { value, .. } => Ok(value.get()),
            _ => self.compute(event),
        }
    }

    /// The field that it is, if it is no more than that.
    pub fn as_field(&self) -> Option<usize> {
        if let Node::Field { index, .. } = self.node { Some(index) } else { None }
    }

    /// Whether a condition is true; null is not.
    #[inline]
    pub fn holds(&self, event: Event<'_>) -> Result<bool, EvalError> {
        Ok(self.truth(event)? == Some(true))
    }

    /// A condition's value, with `None` for null.
    #[inline]
    fn truth(&self, event: Event<'_>) -> Result<Option<bool>, EvalError> {
        Ok(match &self.node {
            Node::Compare(comparison, pair) => {
                comparison.apply(pair[0].eval(event)?, pair[1].eval(event)?)
            }
            Node::IsRepeat => Some(event.is_repeat),
            _ => match self.eval(event)? {
                Value::Bool(flag) => Some(flag),
                _ => None,
            },
        })
    }

    #[inline(never)]
    fn compute<'a>(&'a self, event: Event<'a>) -> Result<Value<'a>, EvalError> {
        let as_value = |truth: Option<bool>| truth.map_or(Value::Null, Value::Bool);
        Ok(match &self.node {
            Node::Field { .. } | Node::Constant { .. } => self.eval(event)?,
            Node::Compare(..) | Node::IsRepeat => as_value(self.truth(event)?),
            Node::Widen(operand, too_wide) => {
                widen(operand.eval(event)?, operand.kind, self.kind, *too_wide)?
            }
            Node::Negate(operand) => match operand.eval(event)? {
                Value::Int(number) => Value::Int(number.checked_neg().ok_or(Overflow)?),
                Value::Float(number) => float(-number)?,
                Value::Decimal(units) => Value::Decimal(-units),
                _ => Value::Null,
            },
            Node::Arithmetic(operator, pair) => {
                let (left, right) = (pair[0].eval(event)?, pair[1].eval(event)?);
                match operator {
                    Arithmetic::Add => exactly(left, right, i128::checked_add, |a, b| a + b),
                    Arithmetic::Subtract => exactly(left, right, i128::checked_sub, |a, b| a - b),
                    Arithmetic::Multiply => exactly(left, right, i128::checked_mul, |a, b| a * b),
                    Arithmetic::Divide => number::divide(
                        left,
                        right,
                        [pair[0].kind, pair[1].kind, self.kind].map(scale_of),
                    ),
                    Arithmetic::Remainder => number::remainder(left, right),
                }?
            }
            Node::In(operand, sorted) => match operand.eval(event)? {
                Value::Null => Value::Null,
                value => {
                    let order = |item: &Self| item.constant().partial_cmp(&Some(value));
                    let found =
                        sorted.binary_search_by(|item| order(item).unwrap_or(Ordering::Less));
                    Value::Bool(found.is_ok())
                }
            },
            Node::Like(operand, pattern) => match operand.eval(event)? {
                Value::Text(text) => Value::Bool(pattern.matches(text)),
                _ => Value::Null,
            },
            Node::IsNull(operand) => Value::Bool(matches!(operand.eval(event)?, Value::Null)),
            Node::Not(operand) => as_value(operand.truth(event)?.map(|flag| !flag)),
            Node::Join(junction, operands) => {
                let decisive = *junction == Junction::Or;
                let mut undecided = Value::Bool(!decisive);
                for operand in operands {
                    match operand.truth(event)? {
                        Some(flag) if flag == decisive => return Ok(Value::Bool(decisive)),
                        Some(_) => {}
                        None => undecided = Value::Null,
                    }
                }
                undecided
            }
            Node::Case(arms, otherwise) => {
                for [condition, result] in arms {
                    if condition.holds(event)? {
                        return result.eval(event);
                    }
                }
                otherwise.eval(event)?
            }
            Node::Coalesce(choices) => {
                let mut values = choices.iter().map(|choice| choice.eval(event));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))?
            }
            Node::Call(_, function, arguments) => function.call(arguments, event)?,
            Node::Computed { inner, default, .. } => match (inner.eval(event)?, default) {
                (Value::Null, Some(default)) => default.get(),
                (value, _) => value,
            },
        })
    }
}

impl Relation {
    #[inline(always)]
    fn apply(self, left: Value<'_>, right: Value<'_>) -> Option<bool> {
        let order = match (left, right) {
            (Value::Int(left), Value::Int(right)) => left.cmp(&right),
            // Most texts that differ already do so in length.
            (Value::Text(left), Value::Text(right))
                if matches!(self, Self::Equal | Self::NotEqual) =>
            {
                return Some((left == right) == (self == Self::Equal));
            }
            (Value::Null, _) | (_, Value::Null) => return None,
            _ => left.partial_cmp(&right)?,
        };
        Some(match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        })
    }
}

/// Only floats are rounded.
#[inline(always)]
fn exactly(
    left: Value<'_>,
    right: Value<'_>,
    exact: impl Fn(i128, i128) -> Option<i128>,
    rounded: impl Fn(f64, f64) -> f64,
) -> Result<Value<'static>, EvalError> {
    match (left, right) {
        (Value::Int(left), Value::Int(right)) => {
            let result = exact(left.into(), right.into()).ok_or(Overflow)?;
            result.try_into().map(Value::Int).or(Err(Overflow))
        }
        (Value::Decimal(left), Value::Decimal(right)) => {
            decimal(exact(left, right).ok_or(Overflow)?)
        }
        (Value::Float(left), Value::Float(right)) => float(rounded(left, right)),
        _ => Ok(Value::Null),
    }
}

pub fn decimal(units: i128) -> Result<Value<'static>, EvalError> {
    let fits = units.unsigned_abs() < const { 10_u128.pow(MAX_DIGITS as u32) };
    if fits { Ok(Value::Decimal(units)) } else { Err(Overflow) }
}

pub fn float(number: f64) -> Result<Value<'static>, EvalError> {
    // Adding zero turns -0 into 0, which SQL holds to be the same value.
    if number.is_finite() { Ok(Value::Float(number + 0.0)) } else { Err(Overflow) }
}

/// An int or decimal as a float, or as a decimal of no smaller scale.
pub fn widen(
    value: Value<'_>,
    from: Kind,
    to: Kind,
    too_wide: TooWide,
) -> Result<Value<'static>, EvalError> {
    let units = match (value, to) {
        (Value::Int(number), Kind::Float) => return Ok(Value::Float(number as f64)),
        (Value::Decimal(units), Kind::Float) => return float(nearest_float(units, scale_of(from))),
        (Value::Int(number), _) => number.into(),
        (Value::Decimal(units), _) => units,
        _ => return Ok(Value::Null),
    };
    let factor = power_of_ten((scale_of(to) - scale_of(from)).into()).ok_or(Overflow)?;
    let units = units.saturating_mul(factor);
    match too_wide {
        TooWide::Overflows => decimal(units),
        TooWide::Saturates => Ok(Value::Decimal(units)),
    }
}

fn nearest_float(units: i128, scale: u8) -> f64 {
    // Here both are exact as floats, so the division is the only rounding.
    if units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS
        && let Some(divisor) = 10_i64.checked_pow(scale.into())
    {
        return units as i64 as f64 / divisor as f64;
    }
    let mut buffer = [b' '; 48];
    write!(&mut buffer[..], "{units}e-{scale}").expect("an i128 and a scale take 44 bytes at most");
    let text = str::from_utf8(buffer.trim_ascii_end()).ok();
    text.and_then(|text| text.parse().ok()).expect("a number was just written")
}

pub fn scale_of(kind: Kind) -> u8 {
    if let Kind::Decimal { scale } = kind { scale } else { 0 }
}
