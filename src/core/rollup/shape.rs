//! What follows from a rollup's declaration: its keys, its cells and the fields that it needs.

use std::sync::Arc;

use super::{Aggregate, Cell, Definition, Function, Measure, Rollup, key_values};
use crate::core::expr::Expr;
use crate::core::value::{Field, FieldSet, Kind, Value, select};

/// The helper measure by which `keep` expires the rows of a rollup without buckets.
pub const LAST_EVENT_AT: &str = "_last_event_at";

/// Where an aggregate's value comes from.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// `count(*)` takes every event.
    Every,
    /// A field whose values are never too large to store.
    Field(usize),
    /// The event's time.
    Time,
    /// The next of [`Shape::computed`].
    Computed,
}

// Aligned, so that one worker's counting of references evicts no field from the others' caches.
#[repr(align(64))]
pub struct Shape {
    pub rollup: Arc<Rollup>,
    pub definition: Definition,
    /// The bucket, if there is one, then the `group_by` fields.
    pub key_kinds: Vec<Kind>,
    /// The measures, then [`LAST_EVENT_AT`] if there is no bucket.
    pub aggregates: Vec<Aggregate>,
    /// One for each aggregate.
    pub inputs: Vec<Input>,
    /// The measures that can reject an event, and so are evaluated before any cell is touched.
    pub computed: Vec<Measure>,
    /// The number of cells in a row.
    pub width: usize,
    /// The `by` fields of `repeats`, by name, so that their order in the file means nothing.
    pub identity_fields: Vec<usize>,
    /// None of them is an element's, so `repeats` judges the object that holds the elements.
    pub elements_share_identity: bool,
    /// The fields of `where`.
    pub condition_fields: FieldSet,
    /// The fields that an event needs once it has passed `where`.
    pub used_fields: FieldSet,
    /// Those of them that may not be null.
    pub required_fields: FieldSet,
    /// The longest text in one `group_by` field. All of them together fit PostgreSQL's index row
    /// of 2,704 bytes and MySQL's key of 3,072.
    pub max_key_text_bytes: usize,
}

impl Input {
    fn of(measure: &Measure) -> Self {
        match (&measure.filter, &measure.argument) {
            (None, None) => Self::Every,
            (None, Some(argument)) if !matches!(argument.kind(), Kind::Float | Kind::Text) => {
                argument.as_field().map_or(Self::Computed, Self::Field)
            }
            _ => Self::Computed,
        }
    }
}

impl Shape {
    pub fn of(rollup: &Arc<Rollup>) -> Arc<Self> {
        let kind_of = |field: &usize| rollup.fields[*field].field_type.kind();
        let bucket = rollup.bucket.map(|_| Kind::Time);
        let key_kinds: Vec<_> =
            bucket.into_iter().chain(rollup.group_by.iter().map(kind_of)).collect();
        let text_keys = key_kinds.iter().filter(|kind| **kind == Kind::Text).count();

        let declared = rollup.measures.iter().map(|measure| {
            let kind = measure.argument.as_ref().map_or(Kind::Int, Expr::kind);
            (measure.name.as_str(), measure.function, kind)
        });
        let last_event = bucket.is_none().then_some((LAST_EVENT_AT, Function::Max, Kind::Time));
        let mut width = 0;
        let aggregates = declared.chain(last_event).map(|(name, function, kind)| {
            let aggregate = Aggregate { name: name.into(), function, kind, at: width };
            width += aggregate.width();
            aggregate
        });
        let aggregates = aggregates.collect();
        let inputs = rollup.measures.iter().map(Input::of).chain(last_event.map(|_| Input::Time));
        let computed =
            rollup.measures.iter().filter(|measure| matches!(Input::of(measure), Input::Computed));

        let identity = rollup.repeats.iter().flat_map(|repeats| &repeats.by);
        let mut identity_fields: Vec<_> = identity.copied().collect();
        identity_fields.sort_by_key(|field| &rollup.fields[*field].name);
        let named = rollup.group_by.iter().chain(&identity_fields).chain([&rollup.time]);
        let expressions = rollup.measures.iter().flat_map(|m| m.argument.iter().chain(&m.filter));
        let used = named.map(|field| &rollup.values[*field]).chain(expressions);
        let used_fields = used.clone().fold(0, |all, expr| all | expr.fields());
        let uses_zone = used.chain(&rollup.condition).any(Expr::uses_zone);
        let optional = select(&rollup.fields, |field| field.optional);
        let time_field = rollup.values[rollup.time].as_field().map_or(0, |field| 1 << field);
        let is_in_element =
            |field: &Field| field.paths().iter().any(|it| !it.to_element().is_empty());
        let in_identity =
            identity_fields.iter().fold(0, |all, it| all | rollup.values[*it].fields());
        let condition_fields = rollup.condition.as_ref().map_or(0, Expr::fields);

        Arc::new(Self {
            rollup: rollup.clone(),
            definition: Definition::of(rollup, condition_fields, used_fields, uses_zone),
            key_kinds,
            aggregates,
            inputs: inputs.collect(),
            computed: computed.cloned().collect(),
            width,
            identity_fields,
            elements_share_identity: in_identity & select(&rollup.fields, is_in_element) == 0,
            condition_fields,
            used_fields,
            required_fields: used_fields & !optional | time_field,
            max_key_text_bytes: (2400 / text_keys.max(1)).min(2048),
        })
    }

    pub fn name(&self) -> &str {
        &self.rollup.name
    }

    pub fn merge(&self, row: &mut [Cell], other: &[Cell]) {
        self.aggregates.iter().for_each(|aggregate| aggregate.merge(row, other));
    }

    /// The time of a row's last event, in a rollup without buckets.
    pub fn last_event_at(&self, cells: &[Cell]) -> Option<i64> {
        if let Some(Cell::Int(time)) = cells.last() { Some(*time) } else { None }
    }

    pub fn bucket_of(&self, key: &[u8]) -> i64 {
        match self.rollup.bucket.and_then(|_| key_values(key, &[Kind::Time]).next()) {
            Some(Value::Time(bucket)) => bucket,
            _ => 0,
        }
    }
}
