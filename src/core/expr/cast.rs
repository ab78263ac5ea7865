//! `cast`, and values as text for `||`.

use bumpalo::Bump;
use jiff::tz::TimeZone;
use sqlparser::ast::{DataType, ExactNumberInfo};

use super::EvalError::{self, Overflow, Unreadable};
use super::calendar::second_of;
use super::eval::{scale_of, widen};
use super::function::Function;
use super::number::QUOTIENT_SCALE;
use super::types::describe;
use super::{Expr, MAX_DIGITS, MAX_SCALE, Node, TooWide};
use crate::core::problem::Problem;
use crate::core::value::{Field, FieldType, Kind, OwnedValue, Raw, Value};

#[derive(Clone, Debug)]
pub struct Cast {
    from: Kind,
    /// It reads the value as it would an event's.
    to: Field,
    /// Of an int.
    bits: u32,
    zone: TimeZone,
}

/// `expr` as one of SQL's types.
pub fn to_sql_type(expr: Expr, sql_type: &DataType, zone: &TimeZone) -> Result<Expr, Problem> {
    use DataType as Sql;
    let decimal = |precision: u64, scale: i64| {
        let precision = u8::try_from(precision).ok().filter(|it| (1..=MAX_DIGITS).contains(it))?;
        let scale = u8::try_from(scale).ok().filter(|it| *it <= MAX_SCALE.min(precision))?;
        Some(FieldType::Decimal { precision, scale })
    };
    let field_type = match sql_type {
        Sql::Text | Sql::Varchar(None) => Some(FieldType::Text),
        Sql::SmallInt(None) | Sql::Int2(None) => return cast(expr, FieldType::Int, 16, zone),
        Sql::Int(None) | Sql::Integer(None) | Sql::Int4(None) => {
            return cast(expr, FieldType::Int, 32, zone);
        }
        Sql::BigInt(None) | Sql::Int8(None) => Some(FieldType::Int),
        Sql::Float(ExactNumberInfo::None) | Sql::Float8 | Sql::DoublePrecision => {
            Some(FieldType::Float)
        }
        Sql::Bool | Sql::Boolean => Some(FieldType::Bool),
        Sql::Timestamp(None, _) => Some(FieldType::Timestamp(None)),
        Sql::Numeric(digits) | Sql::Decimal(digits) => match (*digits, expr.kind) {
            (ExactNumberInfo::PrecisionAndScale(precision, scale), _) => decimal(precision, scale),
            (ExactNumberInfo::Precision(precision), _) => decimal(precision, 0),
            (_, Kind::Int | Kind::Decimal { .. }) => decimal(38, scale_of(expr.kind).into()),
            _ => decimal(38, QUOTIENT_SCALE.into()),
        },
        _ => None,
    };
    let field_type = field_type.ok_or_else(|| {
        let help = match sql_type {
            Sql::Date => "for a time's day, write date_trunc('day', x)",
            _ => {
                "cast to text, int, bigint, float, boolean, timestamptz, or numeric(p,s) with p up \
                  to 38 and s up to 30"
            }
        };
        Problem::new(format!("nothing can be cast to `{:.50}`", sql_type.to_string())).help(help)
    })?;
    to_field_type(expr, field_type, zone)
}

pub fn to_field_type(expr: Expr, to: FieldType, zone: &TimeZone) -> Result<Expr, Problem> {
    cast(expr, to, 64, zone)
}

fn cast(expr: Expr, to: FieldType, bits: u32, zone: &TimeZone) -> Result<Expr, Problem> {
    let (from, kind) = (if expr.is_null() { Kind::Text } else { expr.kind }, to.kind());
    let is_possible = match (from, kind) {
        (Kind::Text, _) | (_, Kind::Text) | (Kind::Time, Kind::Time) => true,
        (Kind::Bool | Kind::Int, Kind::Bool | Kind::Int) => true,
        (Kind::Bool | Kind::Time, _) | (_, Kind::Bool) => false,
        _ => to != FieldType::Timestamp(None),
    };
    if !is_possible {
        let (shown, from, to) = (expr.to_string(), describe(from), describe(kind));
        return Err(Problem::new(format!("`{shown:.80}` is {from}, which can't be cast to {to}")));
    }
    let to = Field { time_zone: Some(zone.clone()), ..Field::new("cast", to) };
    let cast = Box::new(Cast { from, to, bits, zone: zone.clone() });
    Ok(Expr { node: Node::Call("cast", Function::Cast(cast), vec![expr]), kind })
}

impl Cast {
    pub fn uses_zone(&self) -> bool {
        let kinds = [self.from, self.to.field_type.kind()];
        kinds.contains(&Kind::Time) && kinds.contains(&Kind::Text)
    }

    pub fn type_name(&self) -> String {
        match (self.to.field_type, self.bits) {
            (FieldType::Int, 16) => "smallint".into(),
            (FieldType::Int, 64) => "bigint".into(),
            (other, _) => other.to_string(),
        }
    }

    pub fn apply<'a>(&self, value: Value<'a>, scratch: &'a Bump) -> Result<Value<'a>, EvalError> {
        let int = |number: i128| match number >> (self.bits - 1) {
            0 | -1 => Ok(Value::Int(number as i64)),
            _ => Err(Overflow),
        };
        match (value, self.to.field_type.kind()) {
            (Value::Text(_), Kind::Text) | (Value::Bool(_), Kind::Bool) => Ok(value),
            (Value::Time(_), Kind::Time) | (Value::Float(_), Kind::Float) => Ok(value),
            (_, Kind::Text) => Ok(Value::Text(self.spell(value, scratch)?.as_bytes())),
            (Value::Text(text), Kind::Int) => {
                let digits = str::from_utf8(text.trim_ascii()).or(Err(Unreadable))?;
                int(digits.parse().or(Err(Unreadable))?)
            }
            (Value::Text(text), Kind::Bool) => {
                flag(text.trim_ascii()).map(Value::Bool).ok_or(Unreadable)
            }
            (Value::Text(text), _) => self.read(Raw::Text(text.trim_ascii())).or(Err(Unreadable)),
            (Value::Bool(flag), _) => Ok(Value::Int(flag.into())),
            (Value::Int(number), Kind::Bool) => Ok(Value::Bool(number != 0)),
            (Value::Int(number), Kind::Int) => int(number.into()),
            (Value::Float(number), Kind::Int) => int(number.round_ties_even() as i128),
            (Value::Decimal(units), Kind::Int) => {
                let unit = 10_i128.pow(scale_of(self.from).into());
                int(units / unit + (units % unit * 2) / unit)
            }
            (_, Kind::Float) => widen(value, self.from, Kind::Float, TooWide::Overflows),
            (Value::Int(number), _) => self.read(Raw::Int(number)),
            // PostgreSQL keeps 15 digits of a float.
            (Value::Float(number), _) => {
                self.read(Raw::Number(bumpalo::format!(in scratch, "{:.14e}", number).as_bytes()))
            }
            (Value::Decimal(units), _) => {
                self.read(Raw::Decimal { units, scale: scale_of(self.from) })
            }
            _ => unreachable!("the cast was checked when it was compiled"),
        }
    }

    fn read(&self, raw: Raw<'_>) -> Result<Value<'static>, EvalError> {
        match self.to.convert(raw, &mut String::new()).map(OwnedValue::from) {
            Ok(OwnedValue::Plain(value)) => Ok(value),
            _ => Err(Overflow),
        }
    }

    fn spell<'a>(&self, value: Value<'_>, scratch: &'a Bump) -> Result<&'a str, EvalError> {
        Ok(match value {
            Value::Int(number) => scratch.alloc_str(itoa::Buffer::new().format(number)),
            Value::Float(number) if number != 0.0 && !(1e-4..1e15).contains(&number.abs()) => {
                let text = format!("{number:e}");
                let (digits, exponent) = text.split_once('e').ok_or(Overflow)?;
                let exponent: i32 = exponent.parse().or(Err(Overflow))?;
                bumpalo::format!(in scratch, "{}e{:+03}", digits, exponent).into_bump_str()
            }
            Value::Time(micros) => {
                let second = second_of(micros)?.to_zoned_datetime(self.zone.clone());
                let fraction = format!(".{:06}", micros.rem_euclid(1_000_000));
                let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
                let (clock, offset) = (second.strftime("%F %T"), second.strftime("%:::z"));
                bumpalo::format!(in scratch, "{}{}{}", clock, fraction, offset).into_bump_str()
            }
            _ => bumpalo::format!(in scratch, "{}", value.display(self.from)).into_bump_str(),
        })
    }
}

/// Any start of these words will do, as long as it is only of one.
fn flag(text: &[u8]) -> Option<bool> {
    let begins = |word: &&str| {
        word.as_bytes().get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text))
    };
    let is_true = ["true", "yes", "on", "1"].iter().any(begins);
    (is_true != ["false", "no", "off", "0"].iter().any(begins)).then_some(is_true)
}
