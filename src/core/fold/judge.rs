//! Judging one decoded event: `where`, its fields, repeats, and what its measures take from it.

use std::collections::BTreeMap;

use super::accumulator::Pending;
use super::batch::Verdict;
use super::checks;
use crate::core::decode::Record;
use crate::core::expr::{EvalError, Event};
use crate::core::rollup::{
    Bucketer, Doubt, Identity, Keys, Measure, RepeatMemory, Rollup, Shape, micros, push_key_value,
};
use crate::core::value::{Row, Value};

pub(super) struct Judge {
    bucketer: Bucketer,
    /// Earlier events are filtered.
    start_time: i64,
    max_ahead_us: i64,
    pub repeats: Option<RepeatMemory>,
    /// Records whose key does not suit `repeats`, before any whose key does.
    pub unfit_keys: u64,
    /// The verdict of `repeats` on the present object, where its elements share one.
    pub object_is_repeat: Option<bool>,
    /// Since the last seal: the buckets in which a repeat may have counted as new...
    pub doubts: BTreeMap<i64, Doubt>,
    /// ...and the times of the first and the last event.
    pub event_times: Option<(i64, i64)>,
}

/// An event that counts. Its key has been begun, and its computed values are pending.
pub(super) struct Accepted {
    pub time: i64,
    pub bucket: i64,
    pub is_repeat: bool,
}

impl Judge {
    /// Unless it `bounds_time`, an event may be any time ahead.
    pub fn new(
        rollup: &Rollup,
        start_time: i64,
        bounds_time: bool,
        repeats: Option<RepeatMemory>,
    ) -> Self {
        Self {
            bucketer: Bucketer::new(rollup),
            start_time,
            max_ahead_us: if bounds_time { micros(rollup.time_bounds.max_ahead) } else { i64::MAX },
            repeats,
            unfit_keys: 0,
            object_is_repeat: None,
            doubts: BTreeMap::new(),
            event_times: None,
        }
    }

    /// `None`: the event is filtered. An `Err` is the cause of its rejection, and leaves the repeat
    /// memory as it was. `stored` is the verdict of a retry, which a recount takes over.
    #[inline(always)]
    pub fn judge<'a>(
        &mut self,
        shape: &'a Shape,
        (record, row): (&impl Record, &'a Row),
        now_us: i64,
        stored: Option<Verdict>,
        keys: &mut Keys,
        pending: &mut Pending<'a>,
    ) -> Result<Option<Accepted>, String> {
        let rollup = &*shape.rollup;
        if !passes_condition(shape, rollup, row)? {
            return Ok(None);
        }
        let time = self.checked_time(shape, rollup, row, now_us)?;
        self.event_times = Some((self.event_times.map_or(time, |(first, _)| first), time));
        if time < self.start_time {
            return Ok(None);
        }
        let identity = match self.identity(shape, record, row, keys) {
            // The retry may have had `partitioned` set.
            Err(_) if stored.is_some() => None,
            identity => identity?.filter(|_| self.object_is_repeat.is_none()),
        };
        let is_repeat = match (stored, identity, &self.repeats) {
            (None, None, _) => self.object_is_repeat == Some(true),
            (None, Some(identity), Some(memory)) => memory.is_repeat(identity, time),
            _ => stored == Some(Verdict::Counted { is_repeat: true }),
        };
        let bucket = self.bucketer.bucket(time);
        build_key(shape, rollup, bucket, row, keys.begin())?;
        // An event that was computed and then did not count has left its values.
        pending.computed.truncate(pending.events.len() * shape.computed.len());
        for measure in &shape.computed {
            match input_of(measure, Event { row, is_repeat }) {
                Ok(value) if checks::is_storable(value, measure.function) => {
                    pending.computed.push(value)
                }
                Ok(_) => return Err(checks::unstorable(&measure.name)),
                Err(error) => {
                    return Err(checks::uncomputable(&format!("measure {}", measure.name), error));
                }
            }
        }

        // Nothing rejects the event from here on.
        if let (Some(identity), Some(memory)) = (identity, &mut self.repeats) {
            if !is_repeat && let Some(doubt) = memory.remember(identity, record.offset(), time) {
                self.doubts.entry(bucket).or_insert(doubt);
            }
            memory.observe(record.offset(), time);
            self.object_is_repeat = shape.elements_share_identity.then_some(is_repeat);
        }
        let is_dropped = is_repeat && rollup.repeats.as_ref().is_some_and(|repeats| repeats.drop);
        Ok((!is_dropped).then_some(Accepted { time, bucket, is_repeat }))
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
        if at_fault != 0 {
            return Err(checks::field_fault(rollup, row, at_fault));
        }
        let Value::Time(time) = value_of(rollup, rollup.time, row)? else {
            return Err(checks::field_fault(rollup, row, 1 << rollup.time));
        };
        let is_ahead = time - now_us > self.max_ahead_us;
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
        keys: &mut Keys,
    ) -> Result<Option<Identity>, String> {
        let rollup = &*shape.rollup;
        let Some(repeats) = &rollup.repeats else { return Ok(None) };
        let values = keys.begin();
        for field in &shape.identity_fields {
            match value_of(rollup, *field, row)? {
                Value::Null => return Ok(None),
                value => push_key_value(values, value),
            }
        }
        if repeats.partitioned || checks::key_pins_identity(rollup, &repeats.by, row, record) {
            self.unfit_keys = 0;
            return Ok(Some(Identity::of(keys.begun())));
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
    condition
        .holds(Event { row, is_repeat: false })
        .map_err(|error| checks::uncomputable("`where`", error))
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
        match value_of(rollup, *field, row)? {
            Value::Null => return Err(checks::field_fault(rollup, row, 1 << field)),
            Value::Text(text) if text.len() > limit => {
                return Err(checks::long_key(rollup, *field, text.len(), limit));
            }
            value => push_key_value(key, value),
        }
    }
    Ok(())
}

#[inline(always)]
fn value_of<'a>(rollup: &'a Rollup, field: usize, row: &'a Row) -> Result<Value<'a>, String> {
    let value = rollup.values[field].eval(Event { row, is_repeat: false });
    value.map_err(|error| {
        checks::uncomputable(&format!("field {}", rollup.fields[field].name), error)
    })
}

/// What a measure takes from an event; null where it takes nothing.
#[inline(always)]
fn input_of<'a>(measure: &'a Measure, event: Event<'a>) -> Result<Value<'a>, EvalError> {
    if let Some(filter) = &measure.filter
        && !filter.holds(event)?
    {
        return Ok(Value::Null);
    }
    measure.argument.as_ref().map_or(Ok(Value::Bool(true)), |argument| argument.eval(event))
}
