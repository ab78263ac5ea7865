//! One decoded event's way through a rollup: `where`, its fields, repeats, and the totals.

use arrayvec::ArrayVec;

use super::Lane;
use crate::decode::Record;
use crate::expr::{Event, Overflow};
use crate::fold::batch::{BucketSum, Verdict};
use crate::fold::checks;
use crate::rollup::{Identity, Input, MAX_MEASURES, Measure, Stamp, push_key_value};
use crate::value::{Row, Value};

impl Lane {
    /// An `Err` is the cause of the event's rejection, and leaves totals and repeat memory as they
    /// were. `stored_repeat` is the verdict of a retry, which a recount takes over.
    #[inline(always)]
    pub(super) fn fold_event(
        &mut self,
        record: &impl Record,
        row: &Row,
        now_us: i64,
        stored_repeat: Option<bool>,
    ) -> Result<Verdict, String> {
        if !self.passes_condition(row)? {
            return Ok(self.filter());
        }
        let time = self.checked_time(row, now_us)?;
        let first = self.open.event_times.map_or(time, |(first, _)| first);
        self.open.event_times = Some((first, time));
        if time < self.start_time {
            return Ok(self.filter());
        }
        let identity = match stored_repeat {
            None if self.repeats.is_some() => self.identity(record, row)?,
            _ => None,
        };
        let is_repeat = match (identity, &self.repeats) {
            (Some(identity), Some(memory)) => memory.is_repeat(identity, time),
            _ => stored_repeat.unwrap_or(false),
        };
        let bucket = self.bucketer.bucket(time);
        self.build_key(bucket, row)?;

        let shape = &*self.shape;
        let rollup = &*shape.rollup;
        let mut computed = ArrayVec::<Value<'_>, MAX_MEASURES>::new();
        for measure in &shape.computed {
            match input_of(measure, Event { row, is_repeat }) {
                Ok(value) if checks::is_storable(value, measure.function) => computed.push(value),
                Ok(_) => return Err(checks::unstorable(&measure.name)),
                Err(Overflow) => {
                    return Err(checks::overflow(&format!("measure {}", measure.name)));
                }
            }
        }

        // Nothing rejects the event from here on.
        if let (Some(identity), Some(memory)) = (identity, &mut self.repeats) {
            if !is_repeat {
                memory.remember(identity, time);
            }
            memory.observe(record.offset(), time);
        }
        if is_repeat && rollup.repeats.as_ref().is_some_and(|repeats| repeats.drop) {
            self.open.tally.filtered += 1;
            return Ok(Verdict::Filtered);
        }
        let stamp = Stamp { time, partition: self.open.partition, offset: record.offset() };
        let has_buckets = rollup.bucket.is_some();
        if (if has_buckets { bucket } else { time }) >= self.expired_before {
            let (cells, heap_bytes) = self.open.totals.row_mut(&self.key);
            let mut computed = computed.iter();
            for (aggregate, input) in shape.aggregates.iter().zip(&shape.inputs) {
                let value = match input {
                    Input::Every => Value::Bool(true),
                    Input::Field(field) => row.get(*field),
                    Input::Computed => computed.next().copied().unwrap_or(Value::Null),
                };
                if !matches!(value, Value::Null) {
                    aggregate.update(cells, value, stamp, heap_bytes);
                }
            }
            self.open.tally.counted += 1;
        } else {
            self.open.tally.expired += 1;
            if has_buckets {
                return Ok(Verdict::Counted { is_repeat });
            }
            if self.verdicts.is_some() {
                self.expired_keys.row_mut(&self.key);
            }
        }
        drop(computed);
        if bucket != self.bucket.0 {
            self.leave_bucket(bucket);
        }
        self.bucket.1 += BucketSum::of_event(stamp.partition, stamp.offset, is_repeat);
        Ok(Verdict::Counted { is_repeat })
    }

    #[inline(always)]
    fn passes_condition(&self, row: &Row) -> Result<bool, String> {
        let rollup = &*self.shape.rollup;
        let Some(condition) = &rollup.condition else { return Ok(true) };
        let at_fault = row.faulty() & self.shape.condition_fields;
        if at_fault != 0 {
            return Err(checks::field_fault(rollup, row, at_fault));
        }
        condition.holds(Event { row, is_repeat: false }).map_err(|_| checks::overflow("`where`"))
    }

    /// The event's time, once all the fields that the rollup uses have been checked.
    #[inline(always)]
    fn checked_time(&self, row: &Row, now_us: i64) -> Result<i64, String> {
        let (shape, rollup) = (&*self.shape, &*self.shape.rollup);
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
    fn identity(&mut self, record: &impl Record, row: &Row) -> Result<Option<Identity>, String> {
        let rollup = &*self.shape.rollup;
        let Some(repeats) = &rollup.repeats else { return Ok(None) };
        self.key.clear();
        for field in &self.shape.identity_fields {
            match row.get(*field) {
                Value::Null => return Ok(None),
                value => push_key_value(&mut self.key, value),
            }
        }
        if repeats.partitioned || checks::key_pins_identity(rollup, &repeats.by, row, record) {
            self.unfit_keys = 0;
            return Ok(Some(Identity::of(&self.key)));
        }
        if self.repeats.as_ref().is_some_and(|memory| memory.is_unused()) {
            self.unfit_keys += 1;
        }
        Err(checks::unfit_key(record))
    }

    #[inline(always)]
    fn build_key(&mut self, bucket: i64, row: &Row) -> Result<(), String> {
        let (rollup, limit) = (&*self.shape.rollup, self.shape.max_key_text_bytes);
        self.key.clear();
        if rollup.bucket.is_some() {
            push_key_value(&mut self.key, Value::Time(bucket));
        }
        for field in &rollup.group_by {
            match row.get(*field) {
                Value::Text(text) if text.len() > limit => {
                    return Err(checks::long_key(rollup, *field, text.len(), limit));
                }
                value => push_key_value(&mut self.key, value),
            }
        }
        Ok(())
    }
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
