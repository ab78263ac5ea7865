//! Adds up what the judge lets count, until it is sealed.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::batch::{BucketSum, Reject};
use crate::core::decode::OwnedRecord;
use crate::core::progress::Tally;
use crate::core::rollup::{GROUP, Input, Keys, Shape, Stamp, Totals};
use crate::core::value::{Row, Value};

/// A group's events that count. Their rows are looked up together.
pub(super) struct Pending<'a> {
    pub events: ArrayVec<(&'a Row, Stamp), GROUP>,
    /// Each event's values of [`Shape::computed`].
    pub computed: Vec<Value<'a>>,
}

pub(super) struct Accumulator {
    pub records: i64,
    pub tally: Tally,
    pub totals: Totals,
    pub expired_keys: Totals,
    pub rejects: Vec<Reject>,
    reject_bytes: usize,
    buckets: BTreeMap<i64, BucketSum>,
    /// The last event's bucket, and what is yet to be added to its sum.
    bucket: (i64, BucketSum),
}

impl Accumulator {
    pub fn new(shape: &Shape) -> Self {
        Self {
            records: 0,
            tally: Tally::default(),
            totals: Totals::new(shape.width),
            expired_keys: Totals::new(0),
            rejects: Vec::new(),
            reject_bytes: 0,
            buckets: BTreeMap::new(),
            bucket: (0, BucketSum::default()),
        }
    }

    pub fn bytes_in_memory(&self) -> usize {
        let totals = self.totals.bytes_in_memory() + self.expired_keys.bytes_in_memory();
        // A flush makes several copies of each bucket's books.
        totals + self.buckets.len() * 256 + self.reject_bytes
    }

    #[inline]
    pub fn add_to_bucket(&mut self, bucket: i64, sum: BucketSum) {
        if bucket != self.bucket.0 {
            self.leave_bucket();
            self.bucket.0 = bucket;
        }
        self.bucket.1 += sum;
    }

    #[inline(never)]
    pub fn add(&mut self, shape: &Shape, keys: &Keys, Pending { events, computed }: &Pending) {
        let totals = &mut self.totals;
        let rows = totals.locate(keys);
        let (events, stride, mut position) = (&events[..], shape.computed.len(), 0);
        for (aggregate, input) in shape.aggregates.iter().zip(&shape.inputs) {
            match *input {
                Input::Every => {
                    totals.update(aggregate, &rows, |at| (Value::Bool(true), events[at].1))
                }
                Input::Field(field) => {
                    totals.update(aggregate, &rows, |at| (events[at].0.get(field), events[at].1));
                }
                Input::Time => {
                    totals.update(aggregate, &rows, |at| {
                        (Value::Time(events[at].1.time), events[at].1)
                    });
                }
                Input::Computed => {
                    let event = |at: usize| (computed[at * stride + position], events[at].1);
                    totals.update(aggregate, &rows, event);
                    position += 1;
                }
            }
        }
    }

    pub fn reject(&mut self, reject: Reject) {
        if self.rejected_record(reject.record.offset).is_none() {
            self.reject_bytes += reject.record.bytes_in_memory();
        }
        self.reject_bytes += reject.bytes_in_memory();
        self.rejects.push(reject);
        self.tally.rejected += 1;
    }

    /// The copy of the record that is being read, if one of its events was rejected.
    pub fn rejected_record(&self, offset: i64) -> Option<&Arc<OwnedRecord>> {
        self.rejects.last().map(|last| &last.record).filter(|record| record.offset == offset)
    }

    pub fn take_buckets(&mut self) -> BTreeMap<i64, BucketSum> {
        self.leave_bucket();
        take(&mut self.buckets)
    }

    fn leave_bucket(&mut self) {
        let sum = take(&mut self.bucket.1);
        if sum.events > 0 {
            *self.buckets.entry(self.bucket.0).or_default() += sum;
        }
    }
}
