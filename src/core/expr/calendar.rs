//! `extract` and `date_trunc`.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::EvalError::{self, Overflow};
use crate::core::value::{TimeUnit, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimePart {
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    DayOfYear,
    /// From 0 for Sunday.
    DayOfWeek,
    /// From 1 for Monday.
    IsoDayOfWeek,
    Hour,
    Minute,
    Second,
    Epoch,
}

pub const TIME_PARTS: [(&str, TimePart); 13] = [
    ("year", TimePart::Year),
    ("isoyear", TimePart::IsoYear),
    ("quarter", TimePart::Quarter),
    ("month", TimePart::Month),
    ("week", TimePart::Week),
    ("day", TimePart::Day),
    ("doy", TimePart::DayOfYear),
    ("dow", TimePart::DayOfWeek),
    ("isodow", TimePart::IsoDayOfWeek),
    ("hour", TimePart::Hour),
    ("minute", TimePart::Minute),
    ("second", TimePart::Second),
    ("epoch", TimePart::Epoch),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truncation {
    Seconds(i64),
    Day,
    Week,
    Months(i8),
}

pub const TRUNCATIONS: [(&str, Truncation); 8] = [
    ("year", Truncation::Months(12)),
    ("quarter", Truncation::Months(3)),
    ("month", Truncation::Months(1)),
    ("week", Truncation::Week),
    ("day", Truncation::Day),
    ("hour", Truncation::Seconds(3600)),
    ("minute", Truncation::Seconds(60)),
    ("second", Truncation::Seconds(1)),
];

/// The second in which a time lies. Zones change on whole ones.
pub fn second_of(micros: i64) -> Result<Timestamp, EvalError> {
    Timestamp::from_second(micros.div_euclid(1_000_000)).or(Err(Overflow))
}

impl TimePart {
    /// The result is a decimal, so that dividing it leaves a fraction.
    pub fn scale(self) -> u8 {
        if matches!(self, Self::Second | Self::Epoch) { 6 } else { 0 }
    }

    pub fn of(self, micros: i64, zone: &TimeZone) -> Result<Value<'static>, EvalError> {
        let clock = zone.to_datetime(second_of(micros)?);
        Ok(Value::Decimal(match self {
            Self::Year => clock.year().into(),
            Self::IsoYear => clock.iso_week_date().year().into(),
            Self::Quarter => ((clock.month() + 2) / 3).into(),
            Self::Month => clock.month().into(),
            Self::Week => clock.iso_week_date().week().into(),
            Self::Day => clock.day().into(),
            Self::DayOfYear => clock.day_of_year().into(),
            Self::DayOfWeek => clock.weekday().to_sunday_zero_offset().into(),
            Self::IsoDayOfWeek => clock.weekday().to_monday_one_offset().into(),
            Self::Hour => clock.hour().into(),
            Self::Minute => clock.minute().into(),
            Self::Second => {
                (i64::from(clock.second()) * 1_000_000 + micros.rem_euclid(1_000_000)).into()
            }
            Self::Epoch => micros.into(),
        }))
    }
}

impl Truncation {
    pub fn apply(self, micros: i64, zone: &TimeZone) -> Result<Value<'static>, EvalError> {
        let instant = second_of(micros)?;
        let offset = zone.to_offset(instant);
        let date = offset.to_datetime(instant).date();
        let start = |date: Result<Date, jiff::Error>| {
            let midnight = zone.to_ambiguous_timestamp(date?.to_datetime(Time::midnight()));
            midnight.later().map(Timestamp::as_second)
        };
        let second = match self {
            Self::Seconds(length) => {
                let second = instant.as_second();
                Ok(second - (second + i64::from(offset.seconds())).rem_euclid(length))
            }
            Self::Day => start(Ok(date)),
            Self::Week => start(date.checked_sub(date.weekday().to_monday_zero_offset().days())),
            Self::Months(count) => {
                start(Date::new(date.year(), date.month() - (date.month() - 1) % count, 1))
            }
        };
        second.ok().and_then(|it| TimeUnit::Seconds.to_micros(it)).map(Value::Time).ok_or(Overflow)
    }
}
