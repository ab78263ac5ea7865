//! Division and rounding.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{Signed, ToPrimitive};

use super::EvalError::{self, DivisionByZero, Overflow};
use super::eval::{decimal, float};
use crate::core::value::{Value, power_of_ten};

/// The places of a quotient of decimals, unless an operand has more.
pub const QUOTIENT_SCALE: u8 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// A decimal's half goes away from zero, and a float's to the even side.
    Nearest,
    Up,
    Down,
}

impl Rounding {
    /// A decimal's result has `places` as its scale, or 0 if that is negative.
    pub fn apply(
        self,
        number: Value<'_>,
        scale: u8,
        places: i64,
    ) -> Result<Value<'static>, EvalError> {
        let units = match (number, self) {
            (Value::Float(number), Self::Nearest) => return float(number.round_ties_even()),
            (Value::Float(number), Self::Up) => return float(number.ceil()),
            (Value::Float(number), Self::Down) => return float(number.floor()),
            (Value::Decimal(units), _) => units,
            _ => unreachable!("an int is rounded as a decimal"),
        };
        let times = |units: i128, exponent| {
            decimal(power_of_ten(exponent).and_then(|it| units.checked_mul(it)).ok_or(Overflow)?)
        };
        let cut = i64::from(scale) - places;
        if cut <= 0 {
            return times(units, -cut);
        }
        let Some(unit) = power_of_ten(cut) else { return decimal(0) };
        let (whole, rest) = (units / unit, units % unit);
        let step = match self {
            Self::Nearest => rest.signum() * i128::from(rest.abs() >= unit / 2),
            Self::Up => (rest > 0).into(),
            Self::Down => -i128::from(rest < 0),
        };
        times(whole + step, (-places).max(0))
    }
}

pub fn abs(number: Value<'_>) -> Result<Value<'static>, EvalError> {
    match number {
        Value::Int(number) => number.checked_abs().map(Value::Int).ok_or(Overflow),
        Value::Float(number) => float(number.abs()),
        Value::Decimal(units) => decimal(units.abs()),
        _ => Ok(Value::Null),
    }
}

/// `scales` are those of the two operands and of the result.
pub fn divide(
    left: Value<'_>,
    right: Value<'_>,
    scales: [u8; 3],
) -> Result<Value<'static>, EvalError> {
    match (left, right) {
        (Value::Null, _) => Ok(Value::Null),
        (_, Value::Int(0) | Value::Decimal(0) | Value::Float(0.0)) => Err(DivisionByZero),
        (Value::Int(left), Value::Int(right)) => {
            left.checked_div(right).map(Value::Int).ok_or(Overflow)
        }
        (Value::Float(left), Value::Float(right)) => match left / right {
            0.0 if left != 0.0 => Err(Overflow),
            quotient => float(quotient),
        },
        (Value::Decimal(left), Value::Decimal(right)) => {
            let [left_scale, right_scale, scale] = scales.map(i64::from);
            let (units, places) = quotient(left, right, left_scale, right_scale).ok_or(Overflow)?;
            Rounding::Nearest.apply(Value::Decimal(units), places, scale)
        }
        _ => Ok(Value::Null),
    }
}

/// Decimals have one scale.
pub fn remainder(left: Value<'_>, right: Value<'_>) -> Result<Value<'static>, EvalError> {
    match (left, right) {
        (Value::Null, _) => Ok(Value::Null),
        (_, Value::Int(0) | Value::Decimal(0)) => Err(DivisionByZero),
        (Value::Int(left), Value::Int(right)) => Ok(Value::Int(left.wrapping_rem(right))),
        (Value::Decimal(left), Value::Decimal(right)) => decimal(left % right),
        _ => Ok(Value::Null),
    }
}

/// Its units and places. It is rounded where PostgreSQL rounds it: after about 16 significant
/// digits, in steps of four.
fn quotient(left: i128, right: i128, left_scale: i64, right_scale: i64) -> Option<(i128, u8)> {
    let (left_weight, left_first) = first_group(left, left_scale);
    let (right_weight, right_first) = first_group(right, right_scale);
    let weight = left_weight - right_weight - i64::from(left_first <= right_first);
    let places = (16 - 4 * weight).max(left_scale).max(right_scale);
    let shift = places + right_scale - left_scale;
    let rounded = match power_of_ten(shift).and_then(|factor| left.checked_mul(factor)) {
        Some(left) => {
            let is_half = (left % right).abs() >= right.abs() - (left % right).abs();
            left / right + i128::from(is_half) * left.signum() * right.signum()
        }
        None => {
            let left = BigInt::from(left) * BigInt::from(10).pow(shift as u32);
            let size: BigInt = (left.abs() * 2 + right.abs()) / (BigInt::from(right).abs() * 2);
            (size * left.signum() * right.signum()).to_i128()?
        }
    };
    Some((rounded, places as u8))
}

/// With digits in groups of four from the point: the position and the value of the first group.
fn first_group(units: i128, scale: i64) -> (i64, i128) {
    let Some(magnitude) = units.abs().checked_ilog10() else { return (0, 0) };
    let weight = (i64::from(magnitude) - scale).div_euclid(4);
    let below = 4 * weight + scale;
    let power = |exponent: i64| power_of_ten(exponent.max(0)).unwrap_or(1);
    (weight, units.abs() / power(below) * power(-below))
}
