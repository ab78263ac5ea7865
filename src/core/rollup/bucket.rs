//! From an event's time to its bucket.

use std::ops::Range;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{BucketSize, Rollup};
use crate::core::value::MICROS_PER_DAY;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Names buckets by a time: one shorter than a day by the instant of its start, a longer one by
/// UTC midnight of its first local date, and that of a rollup without buckets by 0.
#[derive(Clone)]
pub struct Bucketer {
    size: Option<BucketSize>,
    zone: TimeZone,
    bucket: i64,
    /// Times that are known to fall into `bucket`.
    span: Range<i64>,
    offset: i64,
    /// The times at which the zone is `offset` ahead of UTC.
    period: Range<i64>,
}

/// A bucket's name as people read it.
pub fn bucket_text(size: Option<BucketSize>, bucket: i64) -> String {
    match size {
        None => "all time".into(),
        Some(BucketSize::Seconds(_)) => instant(bucket).to_string(),
        Some(_) => Offset::UTC.to_datetime(instant(bucket)).date().to_string(),
    }
}

impl Bucketer {
    pub fn new(rollup: &Rollup) -> Self {
        Self::of(rollup.bucket, rollup.time_zone.clone())
    }

    pub fn of(size: Option<BucketSize>, zone: TimeZone) -> Self {
        let span = if size.is_some() { 0..0 } else { i64::MIN..i64::MAX };
        Self { size, zone, bucket: 0, span, offset: 0, period: 0..0 }
    }

    #[inline]
    pub fn bucket(&mut self, time: i64) -> i64 {
        if !self.span.contains(&time) {
            self.locate(time);
        }
        self.bucket
    }

    fn locate(&mut self, time: i64) {
        let Some(size) = self.size else { return };
        if !self.period.contains(&time) {
            self.enter_period(time);
        }
        let local = local_span(size, time + self.offset);
        let (start, end) = (local.start - self.offset, local.end - self.offset);
        self.span = start.max(self.period.start)..end.min(self.period.end);
        self.bucket = match size {
            // As in SQL's date_trunc, an hour is cut by the offset of the moment.
            BucketSize::Seconds(seconds) if seconds <= 3600 || start >= self.period.start => start,
            BucketSize::Seconds(_) => self.start_before_transition(local.start),
            _ => local.start,
        };
    }

    fn enter_period(&mut self, time: i64) {
        // Zones change on whole seconds, and `preceding` leaves out the instant that it is given.
        let second = time - time.rem_euclid(MICROS_PER_SECOND);
        let began = self.zone.preceding(instant(second + MICROS_PER_SECOND)).next();
        let ends = self.zone.following(instant(second)).next();
        self.period = began.map_or(i64::MIN, |change| change.timestamp().as_microsecond())
            ..ends.map_or(i64::MAX, |change| change.timestamp().as_microsecond());
        self.offset = offset_micros(self.zone.to_offset(instant(second)));
    }

    /// The start of a bucket within which the clocks changed.
    fn start_before_transition(&self, local_start: i64) -> i64 {
        let wall_clock = Offset::UTC.to_datetime(instant(local_start));
        match self.zone.to_ambiguous_timestamp(wall_clock).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => local_start - offset_micros(offset),
            AmbiguousOffset::Gap { .. } => self.period.start,
        }
    }
}

/// The bucket around a wall-clock time, both counted as if the wall clock were UTC.
fn local_span(size: BucketSize, local: i64) -> Range<i64> {
    let every = |length: i64, origin: i64| {
        let start = local - (local - origin).rem_euclid(length);
        start..start + length
    };
    match size {
        BucketSize::Seconds(seconds) => every(i64::from(seconds) * MICROS_PER_SECOND, 0),
        BucketSize::Day => every(MICROS_PER_DAY, 0),
        // 5 January 1970 was a Monday.
        BucketSize::Week => every(7 * MICROS_PER_DAY, 4 * MICROS_PER_DAY),
        BucketSize::Month => {
            let midnight = every(MICROS_PER_DAY, 0).start;
            let date = Offset::UTC.to_datetime(instant(midnight)).date();
            let start = midnight - i64::from(date.day() - 1) * MICROS_PER_DAY;
            start..start + i64::from(date.days_in_month()) * MICROS_PER_DAY
        }
    }
}

fn instant(micros: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH
        .saturating_add(SignedDuration::from_micros(micros))
        .expect("only spans of days can fail")
}

fn offset_micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * MICROS_PER_SECOND
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket(size: BucketSize, zone: &str, time: &str) -> String {
        let time = time.parse::<Timestamp>().unwrap().as_microsecond();
        instant(Bucketer::of(Some(size), TimeZone::get(zone).unwrap()).bucket(time)).to_string()
    }

    #[test]
    fn buckets_follow_the_wall_clock() {
        use BucketSize::{Day, Month, Seconds, Week};
        let york = "America/New_York";
        for (size, zone, time, expected) in [
            (Day, "Asia/Seoul", "2026-03-01T15:00:00Z", "2026-03-02T00:00:00Z"),
            (Week, "UTC", "2027-01-03T23:59:59Z", "2026-12-28T00:00:00Z"),
            (Month, york, "2024-03-01T04:59:59Z", "2024-02-01T00:00:00Z"),
            (Seconds(3600), "Asia/Kathmandu", "2026-03-01T00:14:00Z", "2026-02-28T23:15:00Z"),
            (Seconds(3600), york, "2026-11-01T05:30:00Z", "2026-11-01T05:00:00Z"),
            (Seconds(3600), york, "2026-11-01T06:30:00Z", "2026-11-01T06:00:00Z"),
            (Seconds(21_600), york, "2026-03-08T08:00:00Z", "2026-03-08T05:00:00Z"),
            (Seconds(21_600), york, "2026-11-01T10:59:00Z", "2026-11-01T04:00:00Z"),
        ] {
            assert_eq!(bucket(size, zone, time), expected, "{size:?} in {zone} at {time}");
        }
    }

    #[test]
    fn earlier_events_never_change_a_bucket() {
        let mut random = fastrand::Rng::with_seed(1);
        for zone in ["America/Havana", "Australia/Lord_Howe", "Europe/Berlin", "America/Santiago"] {
            let zone = TimeZone::get(zone).unwrap();
            let changes = zone.following(instant(1_700_000_000 * MICROS_PER_SECOND)).take(2);
            for change in changes.map(|change| change.timestamp().as_microsecond()) {
                for size in [BucketSize::Seconds(600), BucketSize::Seconds(7200), BucketSize::Day] {
                    let mut warm = Bucketer::of(Some(size), zone.clone());
                    for _ in 0..300 {
                        let time = change + random.i64(-20..20) * 600_000_000 + random.i64(-1..2);
                        let cold = Bucketer::of(Some(size), zone.clone()).bucket(time);
                        assert_eq!(warm.bucket(time), cold);
                        assert!(size == BucketSize::Day || cold <= time);
                    }
                }
            }
        }
    }
}
