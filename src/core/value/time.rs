//! Times as producers write them. The errors here complete a sentence that begins with the value.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::{FieldType, TimeUnit, power_of_ten};

/// From the year 1 to the last instant whose date is in 9999 in every zone, in microseconds.
pub(super) const TIME_RANGE: RangeInclusive<i64> =
    -62_135_596_800_000_000..=253_402_207_200_000_000;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) const OUT_OF_RANGE: &str = "is outside the years 1 to 9999";

impl TimeUnit {
    /// The power of ten that turns a count of this unit into microseconds.
    #[inline]
    pub fn micros_exponent(self) -> i64 {
        match self {
            Self::Seconds => 6,
            Self::Millis => 3,
            Self::Micros => 0,
            Self::Nanos => -3,
        }
    }

    /// A count since 1970 in microseconds, if it is within the years 1 to 9999.
    #[inline]
    pub fn to_micros(self, count: i64) -> Option<i64> {
        let micros = match self {
            Self::Seconds => count.checked_mul(1_000_000)?,
            Self::Millis => count.checked_mul(1_000)?,
            Self::Micros => count,
            Self::Nanos => count.div_euclid(1_000),
        };
        TIME_RANGE.contains(&micros).then_some(micros)
    }

    /// The unit in which a count since 1970 falls between the years 1990 and 2100.
    pub fn likely(count: i64) -> Option<Self> {
        const LIKELY: RangeInclusive<i64> = 631_152_000_000_000..=4_102_444_800_000_000;
        [Self::Seconds, Self::Millis, Self::Micros, Self::Nanos]
            .into_iter()
            .find(|unit| unit.to_micros(count).is_some_and(|micros| LIKELY.contains(&micros)))
    }

    /// Advice for a count that made no sense as it was read, if another unit would fit.
    pub fn hint(count: i64) -> Option<String> {
        let unit = Self::likely(count)?;
        let name = match unit {
            Self::Seconds => "seconds",
            Self::Millis => "milliseconds",
            Self::Micros => "microseconds",
            Self::Nanos => "nanoseconds",
        };
        Some(format!("it looks like {name}, which is {}", FieldType::Timestamp(Some(unit))))
    }
}

/// Reads only the form that nearly all producers write, `2026-01-31T09:30:00.25Z`, several times
/// faster than [`parse`].
#[inline]
pub(super) fn parse_utc(text: &[u8]) -> Option<i64> {
    let text = text.strip_suffix(b"Z").or_else(|| text.strip_suffix(b"+00:00"))?;
    let (clock, fraction) = text.split_first_chunk::<19>()?;
    let digits = |digits: &[u8]| {
        digits.iter().try_fold(0, |size, digit| {
            digit.is_ascii_digit().then(|| size * 10 + i32::from(digit - b'0'))
        })
    };
    let pair = |at: usize| Some(digits(&clock[at..at + 2])? as i8);
    let nanos = match fraction {
        _ if [clock[4], clock[7], clock[10], clock[13], clock[16]] != *b"--T::" => return None,
        [] => 0,
        [b'.', places @ ..] if (1..=9).contains(&places.len()) => {
            digits(places)? * power_of_ten(9 - places.len() as i64)? as i32
        }
        _ => return None,
    };
    let year = digits(&clock[..4])? as i16;
    let clock = DateTime::new(year, pair(5)?, pair(8)?, pair(11)?, pair(14)?, pair(17)?, nanos);
    in_range(Offset::UTC.to_timestamp(clock.ok()?)).ok()
}

/// Reads RFC 3339 and its ISO 8601 relatives, as microseconds.
pub(super) fn parse(text: &[u8], zone: Option<&TimeZone>) -> Result<i64, &'static str> {
    let pieces = Pieces::parse(text).map_err(|_| "is not a time such as 2026-01-31T09:30:00Z")?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    match pieces.to_numeric_offset() {
        Some(offset) => in_range(offset.to_timestamp(clock)),
        None => {
            let named = pieces.to_time_zone().map_err(|_| "names an unknown time zone")?;
            in_zone(clock, named.as_ref().or(zone))
        }
    }
}

/// The instant at which a zone's clocks show what UTC's show at `micros`.
pub(super) fn from_local(micros: i64, zone: Option<&TimeZone>) -> Result<i64, &'static str> {
    let as_utc = Timestamp::from_microsecond(micros).map_err(|_| OUT_OF_RANGE)?;
    in_zone(Offset::UTC.to_datetime(as_utc), zone)
}

fn in_zone(clock: DateTime, zone: Option<&TimeZone>) -> Result<i64, &'static str> {
    let zone = zone.ok_or("has no UTC offset; set `time_zone` on the field to say where it is")?;
    in_range(zone.to_timestamp(clock))
}

fn in_range(instant: Result<Timestamp, jiff::Error>) -> Result<i64, &'static str> {
    let instant = instant.map_err(|_| OUT_OF_RANGE)?;
    // Rounding down keeps 23:59:59.9999999 in its day, before 1970 too.
    let micros = instant.as_second() * 1_000_000;
    let micros = micros + i64::from(instant.subsec_nanosecond().div_euclid(1_000));
    TIME_RANGE.contains(&micros).then_some(micros).ok_or(OUT_OF_RANGE)
}
