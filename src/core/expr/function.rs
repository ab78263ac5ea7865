//! What each function gives. The meanings are PostgreSQL's.

use arrayvec::ArrayVec;
use jiff::tz::TimeZone;

use super::calendar::{TimePart, Truncation};
use super::cast::Cast;
use super::eval::scale_of;
use super::number::{self, Rounding};
use super::regex::Regex;
use super::{EvalError, Event, Expr, like, text};
use crate::core::value::Value;

/// The most that a function other than `greatest` and `least` takes.
const MAX_ARGUMENTS: usize = 6;

/// What it has made of its literal arguments is in it. They are still among the call's own.
#[derive(Clone, Debug)]
pub enum Function {
    Abs,
    /// To so many places.
    Round(Rounding, i64),
    Greatest,
    Least,
    NullIf,
    Lower,
    Upper,
    Trim {
        start: bool,
        end: bool,
    },
    Length,
    Substr,
    Left,
    Right,
    Replace,
    SplitPart,
    StartsWith,
    Md5,
    Concat,
    /// The pattern is in lower case.
    ILike(like::Pattern),
    Matches(Box<Regex>),
    RegexpSubstr(Box<Regex>),
    RegexpReplace(Box<Regex>),
    Extract(TimePart, TimeZone),
    DateTrunc(Truncation, TimeZone),
    Cast(Box<Cast>),
}

impl Function {
    pub fn uses_zone(&self) -> bool {
        match self {
            Self::Extract(..) | Self::DateTrunc(..) => true,
            Self::Cast(cast) => cast.uses_zone(),
            _ => false,
        }
    }

    /// As in PostgreSQL, every argument is evaluated, also after one that is null.
    #[inline]
    pub fn call<'a>(
        &'a self,
        arguments: &'a [Expr],
        event: Event<'a>,
    ) -> Result<Value<'a>, EvalError> {
        if let Self::Greatest | Self::Least = self {
            return arguments.iter().try_fold(Value::Null, |best, argument| {
                let value = argument.eval(event)?;
                let wins = best == Value::Null || (value > best) == matches!(self, Self::Greatest);
                Ok(if wins && value != Value::Null { value } else { best })
            });
        }
        let mut values = ArrayVec::<_, MAX_ARGUMENTS>::new();
        for argument in arguments {
            values.push(argument.eval(event)?);
        }
        match (self, &values[..]) {
            (Self::NullIf, [first, second]) => {
                Ok(if first == second { Value::Null } else { *first })
            }
            _ if values.iter().any(|value| matches!(value, Value::Null)) => Ok(Value::Null),
            _ => self.apply(&values, arguments, event),
        }
    }

    #[inline]
    fn apply<'a>(
        &'a self,
        values: &[Value<'a>],
        arguments: &[Expr],
        event: Event<'a>,
    ) -> Result<Value<'a>, EvalError> {
        use Value::{Bool, Int, Text, Time};
        let (scratch, kind) = (event.row.scratch(), arguments[0].kind);
        Ok(match (self, values) {
            (Self::Abs, [number]) => number::abs(*number)?,
            (Self::Round(way, places), [number, ..]) => {
                way.apply(*number, scale_of(kind), *places)?
            }
            (Self::Lower, [Text(text)]) => Text(text::lower(text, scratch)),
            (Self::Upper, [Text(text)]) => Text(text::upper(text, scratch)),
            (Self::Trim { start, end }, [Text(text), rest @ ..]) => {
                let signs = if let [Text(signs)] = rest { *signs } else { b" " };
                Text(text::trim(text, signs, *start, *end))
            }
            (Self::Length, [Text(text)]) => Int(text::length(text)),
            (Self::Substr, [Text(text), Int(start)]) => Text(text::substr(text, *start, i64::MAX)),
            (Self::Substr, [_, _, Int(..0)]) => return Err(EvalError::NegativeLength),
            (Self::Substr, [Text(text), Int(start), Int(count)]) => {
                Text(text::substr(text, *start, start.saturating_add(*count)))
            }
            (Self::Left, [Text(text), Int(count)]) => Text(text::left(text, *count)),
            (Self::Right, [Text(text), Int(count)]) => Text(text::right(text, *count)),
            (Self::Replace, [Text(text), Text(old), Text(new)]) => {
                Text(text::replace(text, old, new, scratch)?)
            }
            (Self::SplitPart, [Text(text), Text(separator), Int(position)]) => {
                Text(text::split_part(text, separator, *position)?)
            }
            (Self::StartsWith, [Text(text), Text(start)]) => Bool(text.starts_with(start)),
            (Self::Md5, [Text(text)]) => Text(text::md5(text, scratch)),
            (Self::Concat, [Text(first), Text(second)]) => {
                Text(text::concat(first, second, scratch)?)
            }
            (Self::ILike(pattern), [Text(text), ..]) => {
                Bool(pattern.matches(text::lower(text, scratch)))
            }
            (Self::Matches(regex), [Text(text), _]) => Bool(regex.is_match(text)),
            (Self::RegexpSubstr(regex), [Text(text), ..]) => {
                regex.substring(text)?.map_or(Value::Null, Text)
            }
            (Self::RegexpReplace(regex), [Text(text), _, Text(new), ..]) => {
                Text(regex.replace(text, new, scratch)?)
            }
            (Self::Extract(part, zone), [_, Time(time)]) => part.of(*time, zone)?,
            (Self::DateTrunc(unit, zone), [_, Time(time)]) => unit.apply(*time, zone)?,
            (Self::Cast(cast), [value]) => cast.apply(*value, scratch)?,
            _ => unreachable!("the arguments were checked when {self:?} was compiled"),
        })
    }
}
