//! Times as producers write them. The errors here complete a sentence that begins with the value.

use std::ops::RangeInclusive;

use arrayvec::ArrayVec;
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::{FieldType, TimeUnit, power_of_ten};

/// From the year 1 to the last instant whose date is in 9999 in every zone, in microseconds.
pub(super) const TIME_RANGE: RangeInclusive<i64> =
    -62_135_596_800_000_000..=253_402_207_200_000_000;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) const OUT_OF_RANGE: &str = "is outside the years 1 to 9999";

const UNKNOWN_SPELLING: &str =
    "is not a time such as 2026-01-31T09:30:00Z; for another spelling, set the field's `format`";
const UNKNOWN_ZONE: &str = "names an unknown time zone";
const TWO_READINGS: &str = "may have its day or its month first; begin the field's `format` with \
                            \"%d/%m/%Y\" or \"%m/%d/%Y\", in the event's own signs";
const ACCESS_LOG_FORMAT: &str = "%d/%b/%Y:%H:%M:%S%.f %z";
/// Any other name of a zone may mean several, and RFC 2822 would take it for UTC.
const MAIL_ZONES: [&str; 12] =
    ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];

impl TimeUnit {
    /// The power of ten that turns a count of this unit into microseconds. Days are counted whole.
    #[inline]
    pub(super) fn micros_exponent(self) -> i64 {
        match self {
            Self::Seconds => 6,
            Self::Millis => 3,
            Self::Micros | Self::Days => 0,
            Self::Nanos => -3,
        }
    }

    /// A count since 1970 in microseconds, if it is within the years 1 to 9999.
    #[inline]
    pub fn to_micros(self, count: i64) -> Option<i64> {
        let micros = match self {
            Self::Days => count.checked_mul(MICROS_PER_DAY)?,
            Self::Seconds => count.checked_mul(1_000_000)?,
            Self::Millis => count.checked_mul(1_000)?,
            Self::Micros => count,
            Self::Nanos => count.div_euclid(1_000),
        };
        TIME_RANGE.contains(&micros).then_some(micros)
    }

    /// The inverse of [`TimeUnit::to_micros`], rounded down.
    pub fn count(self, micros: i64) -> Option<i64> {
        match self {
            Self::Nanos => micros.checked_mul(1_000),
            _ => Some(micros.div_euclid(self.to_micros(1)?)),
        }
    }

    /// The unit in which a count since 1970 falls between the years 1990 and 2100.
    pub fn likely(count: i64) -> Option<Self> {
        const LIKELY: RangeInclusive<i64> = 631_152_000_000_000..=4_102_444_800_000_000;
        [Self::Days, Self::Seconds, Self::Millis, Self::Micros, Self::Nanos]
            .into_iter()
            .find(|unit| unit.to_micros(count).is_some_and(|micros| LIKELY.contains(&micros)))
    }

    /// Advice for a count that made no sense as it was read, if another unit would fit.
    pub fn hint(count: i64) -> Option<String> {
        let unit = Self::likely(count)?;
        let name = match unit {
            Self::Days => "days",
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

/// Reads each common spelling that has one meaning, as microseconds.
pub(super) fn parse(text: &[u8], zone: Option<&TimeZone>) -> Result<i64, &'static str> {
    match text {
        [b'[', inner @ .., b']'] if !inner.starts_with(b"[") => parse(inner, zone),
        [_, _, b'/', b'A'..=b'Z', ..] => parse_exactly(ACCESS_LOG_FORMAT, text, zone),
        [b'A'..=b'Z', ..] | [_, b' ', ..] | [_, _, b' ', ..] => parse_mail(text),
        [b'0'..=b'9', b'/' | b'.' | b'-', b'0'..=b'9', ..]
        | [b'0'..=b'9', _, b'/' | b'.' | b'-', b'0'..=b'9', ..] => Err(TWO_READINGS),
        _ => parse_iso(as_iso(text).as_deref().unwrap_or(text), zone),
    }
}

/// Reads text in a field's `format`, or else one of the spellings that carry their own offset.
pub(super) fn parse_as(
    format: &str,
    text: &[u8],
    zone: Option<&TimeZone>,
) -> Result<i64, &'static str> {
    match parse_exactly(format, text, zone) {
        Err(UNKNOWN_SPELLING) => parse(text, None).or(Err("does not fit the field's `format`")),
        outcome => outcome,
    }
}

fn parse_exactly(format: &str, text: &[u8], zone: Option<&TimeZone>) -> Result<i64, &'static str> {
    let parts = strtime::parse(format, text).or(Err(UNKNOWN_SPELLING))?;
    if let Some(instant) = parts.timestamp() {
        return in_range(Ok(instant));
    }
    let clock = parts.to_datetime().or(Err(UNKNOWN_SPELLING))?;
    match (parts.offset(), parts.iana_time_zone()) {
        (Some(offset), _) => in_range(offset.to_timestamp(clock)),
        (None, Some(name)) => in_zone(clock, Some(&TimeZone::get(name).or(Err(UNKNOWN_ZONE))?)),
        (None, None) => in_zone(clock, zone),
    }
}

/// Whether times in this format carry their own offset. The error tells why it can't be used.
pub fn check_time_format(format: &str) -> Result<bool, String> {
    let zone = TimeZone::get("Asia/Seoul").map_err(|error| error.to_string())?;
    let example = jiff::civil::date(2026, 12, 25).at(21, 30, 45, 0).to_zoned_datetime(zone);
    let example = example.map_err(|error| error.to_string())?;
    let read = BrokenDownTime::from(&example)
        .to_string(format)
        .and_then(|text| strtime::parse(format, text))
        .and_then(|parts| Ok((parts.to_datetime()?, parts)));
    match read.map_err(|error| error.to_string())? {
        (clock, _) if ![0, example.hour()].contains(&clock.hour()) => {
            Err("it has an hour of 1 to 12, and no %p".into())
        }
        (_, parts) => Ok(parts.offset().is_some() || parts.iana_time_zone().is_some()),
    }
}

fn parse_mail(text: &[u8]) -> Result<i64, &'static str> {
    let instant = rfc2822::DateTimeParser::new().parse_timestamp(text).or(Err(UNKNOWN_SPELLING))?;
    let before_comment = text.split(|byte| *byte == b'(').next().unwrap_or(text).trim_ascii_end();
    match before_comment.rsplit(|byte| *byte == b' ').next().unwrap_or_default() {
        [b'+' | b'-', ..] => in_range(Ok(instant)),
        name if MAIL_ZONES.iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes())) => {
            in_range(Ok(instant))
        }
        _ => Err(UNKNOWN_ZONE),
    }
}

/// Respells a date with slashes, or a time whose offset stands apart. Go goes on after that, with
/// the zone's name and a second clock.
fn as_iso(text: &[u8]) -> Option<ArrayVec<u8, 64>> {
    let mut words = text.split(|byte| *byte == b' ');
    let (first, mut iso) = (words.next()?, ArrayVec::new());
    iso.try_extend_from_slice(first).ok()?;
    if let [_, _, _, _, year_end @ b'/', _, _, month_end @ b'/', ..] = &mut iso[..] {
        (*year_end, *month_end) = (b'-', b'-');
    }
    if let Some(time) = (!first.contains(&b':')).then(|| words.next()).flatten() {
        iso.try_push(b'T').ok()?;
        iso.try_extend_from_slice(time).ok()?;
    }
    let offset = match words.next() {
        None => &[][..],
        Some(b"UTC" | b"GMT" | b"Z") if words.next().is_none() => b"Z",
        Some(offset @ [b'+' | b'-', ..]) if words.by_ref().count() <= 2 => offset,
        Some(_) => return None,
    };
    iso.try_extend_from_slice(offset).ok().map(|()| iso)
}

/// Reads RFC 3339 and its ISO 8601 relatives.
fn parse_iso(text: &[u8], zone: Option<&TimeZone>) -> Result<i64, &'static str> {
    let pieces = Pieces::parse(text).or(Err(UNKNOWN_SPELLING))?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    match pieces.to_numeric_offset() {
        Some(offset) => in_range(offset.to_timestamp(clock)),
        None => {
            let named = pieces.to_time_zone().or(Err(UNKNOWN_ZONE))?;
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
