//! Judging one decoded event: `where`, its fields, repeats, and what its measures take from it.

use super::Lane;
use super::group::Counted;
use crate::decode::Record;
use crate::expr::{Event, Overflow};
use crate::fold::batch::{BucketSum, Verdict};
use crate::fold::checks;
use crate::progress::Position;
use crate::rollup::{Identity, Measure, Rollup, Shape, Stamp, push_key_value};
use crate::value::{Row, Value};

impl Lane {
    /// An `Err` is the cause of the event's rejection, and leaves totals and repeat memory as they
    /// were. `stored_repeat` is the verdict of a retry, which a recount takes over.
    #[inline(always)]
    pub(super) fn judge<'a>(
        &mut self,
        record: &impl Record,
        row: &'a Row,
        now_us: i64,
        stored_repeat: Option<bool>,
        counted: &mut Counted<'a>,
    ) -> Result<Verdict, String> {
        let (shape, rollup) = (counted.shape, &*counted.shape.rollup);
        if !passes_condition(shape, rollup, row)? {
            return Ok(self.filter());
        }
        let time = self.checked_time(shape, rollup, row, now_us)?;
        let first = self.open.event_times.map_or(time, |(first, _)| first);
        self.open.event_times = Some((first, time));
        if time < self.start_time {
            return Ok(self.filter());
        }
        let identity = match self.identity(shape, record, row) {
            // The retry may have had `partitioned` set.
            Err(_) if stored_repeat.is_some() => None,
            identity => identity?,
        };
        let is_repeat = match (stored_repeat, identity, &self.repeats) {
            (None, Some(identity), Some(memory)) => memory.is_repeat(identity, time),
            _ => stored_repeat.unwrap_or(false),
        };
        let bucket = self.bucketer.bucket(time);
        build_key(shape, rollup, bucket, row, self.keys.begin())?;
        // An event that was computed and then did not count has left its values.
        counted.computed.truncate(counted.events.len() * shape.computed.len());
        for measure in &shape.computed {
            match input_of(measure, Event { row, is_repeat }) {
                Ok(value) if checks::is_storable(value, measure.function) => {
                    counted.computed.push(value)
                }
                Ok(_) => return Err(checks::unstorable(&measure.name)),
                Err(Overflow) => {
                    return Err(checks::overflow(&format!("measure {}", measure.name)));
                }
            }
        }

        // Nothing rejects the event from here on.
        if let (Some(identity), Some(memory)) = (identity, &mut self.repeats) {
            if !is_repeat && let Some(doubt) = memory.remember(identity, record.offset(), time) {
                self.open.doubts.entry(bucket).or_insert(doubt);
            }
            memory.observe(record.offset(), time);
        }
        if is_repeat && rollup.repeats.as_ref().is_some_and(|repeats| repeats.drop) {
            return Ok(self.filter());
        }
        let position = Position::of_record(self.open.partition, record.offset());
        // Without buckets, a row goes by its last event, and until then every event counts in it.
        let has_buckets = rollup.bucket.is_some();
        if has_buckets && bucket < self.expired_before {
            self.open.tally.expired += 1;
        } else {
            if !has_buckets && time < self.expired_before && self.verdicts.is_some() {
                self.expired_keys.row_mut(self.keys.begun());
            }
            self.keys.keep();
            counted.events.push((row, Stamp { time, position }));
            self.open.tally.counted += 1;
        }
        if bucket != self.bucket.0 {
            self.leave_bucket(bucket);
        }
        self.bucket.1 += BucketSum::of_event(position, is_repeat);
        Ok(Verdict::Counted { is_repeat })
    }

    /// The event's time, once all the fields that the rollup uses have been checked.
    #[inline(always)]
    fn checked_time(
        &self,
        shape: &Shape,
        rollup: &Rollup,
        row: &Row,
        now_us: i64,
    ) -> Result<i64, String> {
        let at_fault = row.faulty() & shape.used_fields | !row.present() & shape.required_fields;
        let (0, Value::Time(time)) = (at_fault, row.get(rollup.time)) else {
            return Err(checks::field_fault(rollup, row, at_fault));
        };
        let is_ahead = time - now_us > self.max_ahead_us && self.verdicts.is_none();
        if time < rollup.time_bounds.not_before_us || is_ahead {
            return Err(checks::time_fault(rollup, time));
        }
        Ok(time)
    }

    /// `None` where a `by` value is null: such an event never repeats.
    #[inline(always)]
    fn identity(
        &mut self,
        shape: &Shape,
        record: &impl Record,
        row: &Row,
    ) -> Result<Option<Identity>, String> {
        let rollup = &*shape.rollup;
        let Some(repeats) = &rollup.repeats else { return Ok(None) };
        let values = self.keys.begin();
        for field in &shape.identity_fields {
            match row.get(*field) {
                Value::Null => return Ok(None),
                value => push_key_value(values, value),
            }
        }
        if repeats.partitioned || checks::key_pins_identity(rollup, &repeats.by, row, record) {
            self.unfit_keys = 0;
            return Ok(Some(Identity::of(self.keys.begun())));
        }
        if self.repeats.as_ref().is_some_and(|memory| memory.is_unused()) {
            self.unfit_keys += 1;
        }
        Err(checks::unfit_key(record))
    }
}

#[inline(always)]
fn passes_condition(shape: &Shape, rollup: &Rollup, row: &Row) -> Result<bool, String> {
    let Some(condition) = &rollup.condition else { return Ok(true) };
    let at_fault = row.faulty() & shape.condition_fields;
    if at_fault != 0 {
        return Err(checks::field_fault(rollup, row, at_fault));
    }
    condition.holds(Event { row, is_repeat: false }).map_err(|_| checks::overflow("`where`"))
}

#[inline(always)]
fn build_key(
    shape: &Shape,
    rollup: &Rollup,
    bucket: i64,
    row: &Row,
    key: &mut Vec<u8>,
) -> Result<(), String> {
    let limit = shape.max_key_text_bytes;
    if rollup.bucket.is_some() {
        push_key_value(key, Value::Time(bucket));
    }
    for field in &rollup.group_by {
        match row.get(*field) {
            Value::Text(text) if text.len() > limit => {
                return Err(checks::long_key(rollup, *field, text.len(), limit));
            }
            value => push_key_value(key, value),
        }
    }
    Ok(())
}

/// What a measure takes from an event; null where it takes nothing.
#[inline(always)]
fn input_of<'a>(measure: &'a Measure, event: Event<'a>) -> Result<Value<'a>, Overflow> {
    if let Some(filter) = &measure.filter
        && !filter.holds(event)?
    {
        return Ok(Value::Null);
    }
    measure.argument.as_ref().map_or(Ok(Value::Bool(true)), |argument| argument.eval(event))
}
