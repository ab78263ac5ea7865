//! Which values are times, and how each is read.

use jiff::tz::TimeZone;

use super::profile::{Profile, is_blank, is_nearly_all, median};
use super::words::{MONEY, POSITION, QUANTITY, TIME};
use crate::core::decode::{Format, OwnedRecord};
use crate::core::value::{Field, FieldType, MICROS_PER_DAY, TimeUnit, Value, check_time_format};

const MINUTE_US: i64 = 60_000_000;
const DATES: [&str; 15] = [
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%b %d %Y",
    "%B %d, %Y",
];
const CLOCKS: [&str; 12] = [
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S%.f",
    " %H:%M:%S,%f",
    "T%H:%M:%S%.f",
    ":%H:%M:%S",
    ", %H:%M:%S",
    "%H%M%S",
    " %I:%M %p",
    " %I:%M:%S %p",
    ", %I:%M:%S %p",
];
const OFFSETS: [&str; 5] = ["", " %z", "%z", " %:z", "%:z"];
/// C's `ctime`, Twitter's, and Java's `Date` in UTC.
const YEAR_LAST: [&str; 3] =
    ["%a %b %e %H:%M:%S%.f %Y", "%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S UTC %Y"];
/// Zones that are no whole number of hours from UTC all year, by their minutes.
const ODD_ZONES: [(i64, &str); 6] = [
    (210, "Asia/Tehran"),
    (270, "Asia/Kabul"),
    (330, "Asia/Kolkata"),
    (345, "Asia/Kathmandu"),
    (390, "Asia/Yangon"),
    (570, "Australia/Darwin"),
];

/// Makes it a timestamp if it is one. Debezium writes a column's time as a wall clock.
pub fn refine(
    profile: &mut Profile,
    records: &[&OwnedRecord],
    format: Format,
    is_debezium_column: bool,
) {
    let field = match profile.field.field_type {
        FieldType::Bool => None,
        FieldType::Timestamp(_) => Some(profile.field.clone()),
        _ => as_number(profile, records).or_else(|| as_text(profile, records)),
    };
    let Some(mut field) = field else { return };
    // In JSON, a time that needed no guess is MongoDB's, which is an instant.
    let is_typed = profile.field.field_type == field.field_type && format != Format::Json;
    let is_number =
        field.field_type != FieldType::Timestamp(None) || is_typed && !profile.leaf.needs_time_zone;
    field.is_local = is_debezium_column && is_number;
    if field.is_local || profile.leaf.needs_time_zone {
        field.time_zone = Some(TimeZone::UTC);
    }
    profile.field = field;
    if profile.field.time_zone.is_some() {
        guess_zone(profile, records);
    }
}

/// Each event's time in microseconds, as `field` reads it.
pub fn instants(profile: &Profile, field: &Field) -> impl Iterator<Item = Option<i64>> {
    profile.values.iter().map(|text| instant(field, text.as_deref()?))
}

/// How far each time lies after its record's timestamp.
pub fn leads(profile: &Profile, field: &Field, records: &[&OwnedRecord]) -> Vec<i64> {
    let pairs = instants(profile, field).zip(records);
    pairs
        .filter_map(|(time, it)| Some(time? - TimeUnit::Millis.to_micros(it.timestamp_ms?)?))
        .collect()
}

pub fn distance(profile: &Profile, field: &Field, records: &[&OwnedRecord]) -> Option<i64> {
    median(leads(profile, field, records).into_iter().map(i64::abs))
}

pub fn is_likely(micros: i64) -> bool {
    TimeUnit::likely(micros) == Some(TimeUnit::Micros)
}

fn instant(field: &Field, text: &str) -> Option<i64> {
    match field.parse_text(text).ok().filter(|_| !is_blank(text))?.get() {
        Value::Time(micros) => Some(micros),
        _ => None,
    }
}

fn fits(profile: &Profile, field: &Field) -> bool {
    let reads = |text: &&str| instant(field, text).is_some_and(is_likely);
    // Most values are no times, which the first few show.
    profile.filled().take(5).any(|text| reads(&text))
        && is_nearly_all(profile.filled().filter(reads).count(), profile.filled().count())
}

/// An id can be of any size, so its name or its nearness to the records' times must agree.
fn as_number(profile: &Profile, records: &[&OwnedRecord]) -> Option<Field> {
    let middle = median(profile.filled().flat_map(str::parse::<f64>).map(|it| it as i64))?;
    let (unit, name) = (TimeUnit::likely(middle)?, &profile.name);
    let field = Field::at(profile.leaf.path.clone(), FieldType::Timestamp(Some(unit)));
    let is_near = || distance(profile, &field, records).is_some_and(|it| it < 30 * MICROS_PER_DAY);
    let is_time = match unit {
        _ if name.is_id() || name.ends_in(MONEY) || name.ends_in(QUANTITY) => false,
        TimeUnit::Days => name.ends_in("date dt day on dob birthday") && !name.has("per"),
        _ => name.has(TIME) || !name.has(POSITION) && is_near(),
    };
    (is_time && fits(profile, &field)).then_some(field)
}

fn as_text(profile: &mut Profile, records: &[&OwnedRecord]) -> Option<Field> {
    let plain = Field::at(profile.leaf.path.clone(), FieldType::Timestamp(None));
    let zoned = Field { time_zone: Some(TimeZone::UTC), ..plain.clone() };
    let readable = |field| instants(profile, field).flatten().count();
    if is_nearly_all(readable(&zoned), profile.filled().count()) {
        return Some(if readable(&plain) == readable(&zoned) { plain } else { zoned });
    }
    let first = profile.filled().next()?;
    let digits = first.bytes().filter(u8::is_ascii_digit).count();
    if digits < 5 || first.len() > 48 || digits == first.len() && !profile.name.has(TIME) {
        return None;
    }
    let fields = formats().map(|format| Field { time_format: Some(format), ..zoned.clone() });
    let fitting = Vec::from_iter(fields.filter(|field| fits(profile, field)));
    let mut best = fitting.iter().min_by_key(|field| distance(profile, field, records))?.clone();
    let format = best.time_format.as_deref()?;
    let is_day_first =
        |field: &Field| field.time_format.as_ref().is_some_and(|it| it.starts_with("%d"));
    if fitting.iter().any(|other| is_day_first(other) != is_day_first(&best)) {
        profile
            .doubts
            .push("the sample does not tell whether the day or the month is first".into());
    }
    if check_time_format(format).ok()? {
        best.time_zone = None;
    }
    Some(best)
}

fn formats() -> impl Iterator<Item = String> {
    let clocks =
        || CLOCKS.into_iter().flat_map(|clock| OFFSETS.map(|offset| [clock, offset].concat()));
    let dated =
        DATES.into_iter().flat_map(move |date| clocks().map(move |clock| date.to_owned() + &clock));
    dated.chain(YEAR_LAST.map(String::from))
}

/// A wall clock that keeps a zone's distance from the records' timestamps is in that zone.
fn guess_zone(profile: &mut Profile, records: &[&OwnedRecord]) {
    let leads = leads(profile, &profile.field, records);
    let quarters = |lead: i64| (lead + 15 * MINUTE_US / 2).div_euclid(15 * MINUTE_US);
    let minutes = 15 * median(leads.iter().copied()).map_or(0, quarters);
    let close = leads.iter().filter(|lead| (*lead - minutes * MINUTE_US).abs() <= 5 * MINUTE_US);
    let name = match ODD_ZONES.iter().find(|(odd, _)| *odd == minutes) {
        _ if minutes == 0 || close.count() * 2 <= leads.len() || !has_clock(profile) => None,
        Some((_, name)) => Some((*name).to_owned()),
        // These names have the opposite sign.
        None => (minutes % 60 == 0).then(|| format!("Etc/GMT{:+}", -minutes / 60)),
    };
    let what = match profile.field.is_local {
        true => "Debezium writes a wall clock with no zone",
        false => "these times have no offset",
    };
    let doubt = match name.and_then(|name| TimeZone::get(&name).ok()) {
        Some(zone) => {
            profile.field.time_zone = Some(zone);
            let hours = minutes as f64 / 60.0;
            format!("{what}, and the records' timestamps suggest UTC{hours:+}: name the real zone")
        }
        None => format!("{what}: is UTC right?"),
    };
    profile.doubts.push(doubt);
}

/// Else it is only a date.
pub fn has_clock(profile: &Profile) -> bool {
    let in_utc = Field { time_zone: Some(TimeZone::UTC), ..profile.field.clone() };
    instants(profile, &in_utc).flatten().any(|micros| micros % MICROS_PER_DAY != 0)
}
