//! A rollup's table: its columns, and rows of cells as rows of it.

use std::sync::Arc;

use bigdecimal::BigDecimal;

use super::books::rollups::Registration;
use super::order::{order_datum, parse_order};
use super::sql::{Column, Datum, SqlType, Table};
use super::{Error, Result};
use crate::core::problem::Problem;
use crate::core::rollup::{
    Aggregate, BucketSize, Cell, Function, Shape, Sketch, Stamp, Weights, key_values,
    push_key_value,
};
use crate::core::value::{Kind, Value};

/// What a column holds of its measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The number that users read.
    Result,
    Sum,
    Count,
    /// The [`Stamp`] of a `latest` or `earliest` value, as bytes that sort like it.
    Order,
    Sketch,
}

/// The key, then each measure's result and helper columns, then `_revision`.
pub struct Layout {
    pub shape: Arc<Shape>,
    pub(super) table: Table,
    /// For each column between the key and `_revision`: its aggregate's position, and its role.
    pub parts: Vec<(usize, Role)>,
    /// For each aggregate, the revision that brought it.
    pub added_in: Vec<i64>,
    pub revision: i64,
    /// It has no buckets, and rows have expired one by one.
    pub expires_rows: bool,
}

pub struct StoredRow {
    pub key: Vec<u8>,
    pub cells: Vec<Cell>,
    /// The revision in which it began.
    pub revision: i64,
}

impl Layout {
    pub fn new(shape: &Arc<Shape>, registration: &Registration) -> Self {
        let rollup = &shape.rollup;
        let mut columns = Vec::from_iter(rollup.bucket.map(|size| match size {
            BucketSize::Seconds(_) => Column::new("bucket", SqlType::Time),
            _ => Column::new("bucket", SqlType::Date),
        }));
        for field in rollup.group_by.iter().map(|field| &rollup.fields[*field]) {
            columns.push(Column::new(
                &field.name,
                match field.field_type.kind() {
                    Kind::Text => SqlType::Key { max_bytes: shape.max_key_text_bytes },
                    kind => sql_type(kind),
                },
            ));
        }
        if columns.is_empty() {
            // An upsert needs a key, also for a table's only row.
            columns.push(Column::new("_all", SqlType::Int));
        }
        let key_len = columns.len();
        let mut parts = Vec::new();
        for (position, aggregate) in shape.aggregates.iter().enumerate() {
            for (role, suffix, sql_type) in measure_columns(aggregate) {
                let name = &aggregate.name;
                let name =
                    if role == Role::Result { name.clone() } else { format!("_{name}_{suffix}") };
                columns.push(Column { name, sql_type });
                parts.push((position, role));
            }
        }
        columns.push(Column::new("_revision", SqlType::Int));
        let added_in =
            |a: &Aggregate| registration.measure_revisions.get(&a.name).copied().unwrap_or(0);
        Self {
            shape: shape.clone(),
            table: Table { name: rollup.name.clone(), columns, key_len, churns: true },
            parts,
            added_in: shape.aggregates.iter().map(added_in).collect(),
            revision: registration.revision,
            expires_rows: rollup.bucket.is_none() && registration.expired_before.is_some(),
        }
    }

    /// That of a rollup which has had all its measures from the start.
    pub fn of_new(shape: &Arc<Shape>) -> Self {
        Self::new(shape, &Registration::new(shape))
    }

    /// How many columns the key has.
    pub fn key_len(&self) -> usize {
        self.table.key_len
    }

    pub fn column_name(&self, at: usize) -> &str {
        &self.table.columns[at].name
    }

    pub fn weights(&self) -> Weights {
        Weights::new(&self.shape, &self.added_in)
    }

    /// A bucket as the table's first column holds it.
    pub fn bucket_datum(&self, bucket: i64) -> Datum<'static> {
        Datum::of_time(bucket, self.table.columns[0].sql_type)
    }

    /// The bucket of a row of the table; `None` if it is no time.
    pub fn bucket_of_row(&self, row: &[Datum<'_>]) -> Option<i64> {
        match (self.shape.rollup.bucket, &row[0]) {
            (None, _) => Some(0),
            (_, Datum::Time(bucket) | Datum::Date(bucket)) => Some(*bucket),
            _ => None,
        }
    }

    /// The columns that belong to [`Layout::parts`].
    fn measure_columns(&self) -> &[Column] {
        &self.table.columns[self.table.key_len..][..self.parts.len()]
    }

    pub fn push_key<'a>(&self, key: &'a [u8], out: &mut Vec<Datum<'a>>) {
        if self.shape.key_kinds.is_empty() {
            out.push(Datum::Int(0));
        }
        let values = key_values(key, &self.shape.key_kinds).enumerate();
        out.extend(values.map(|(at, value)| self.key_datum(at, value)));
    }

    /// A value as the key's column at this position holds it.
    pub fn key_datum<'a>(&self, at: usize, value: Value<'a>) -> Datum<'a> {
        match value {
            Value::Text(text) => text_datum(text),
            value => scalar_datum(&Cell::of(value), self.table.columns[at].sql_type),
        }
    }

    /// A whole row. Measures that came after `revision` are null in it.
    pub fn push_row<'a>(
        &self,
        key: &'a [u8],
        cells: &'a [Cell],
        revision: i64,
        out: &mut Vec<Datum<'a>>,
    ) {
        self.push_key(key, out);
        for ((position, role), column) in self.parts.iter().zip(self.measure_columns()) {
            let aggregate = &self.shape.aggregates[*position];
            out.push(match (role, &cells[aggregate.at..]) {
                _ if self.added_in[*position] > revision => Datum::Null,
                (Role::Result, [Cell::Text(text), ..]) => text_datum(text),
                (Role::Result, [held, ..]) => {
                    scalar_datum(aggregate.result(cells).as_ref().unwrap_or(held), column.sql_type)
                }
                (Role::Sum, [cell, ..]) | (Role::Count, [_, cell, ..]) => {
                    scalar_datum(cell, column.sql_type)
                }
                (Role::Order, [_, guard @ ..]) => {
                    Datum::or_null(Stamp::in_cells(&guard[..2]), order_datum)
                }
                (Role::Sketch, [Cell::Sketch(sketch), ..]) => {
                    Datum::Bytes(sketch.to_bytes().into())
                }
                _ => Datum::Null,
            });
        }
        out.push(Datum::Int(revision));
    }

    /// `None` if no event could have this key.
    pub fn parse_key(&self, row: &[Datum<'_>]) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        for ((datum, kind), column) in
            row.iter().zip(&self.shape.key_kinds).zip(&self.table.columns)
        {
            let value = match (datum, kind) {
                (Datum::Text(text), Kind::Text) if !text.contains('\0') => {
                    Value::Text(text.as_bytes())
                }
                (Datum::Bool(flag), Kind::Bool) => Value::Bool(*flag),
                (Datum::Int(number), Kind::Int) => Value::Int(*number),
                (Datum::Time(time) | Datum::Date(time), Kind::Time) => Value::Time(*time),
                (_, Kind::Decimal { .. }) => {
                    Value::Decimal(parse_cell(datum, column.sql_type)?.units()?.try_into().ok()?)
                }
                _ => return None,
            };
            push_key_value(&mut key, value);
        }
        Some(key)
    }

    pub fn parse_row(&self, row: &[Datum<'_>]) -> Result<StoredRow> {
        self.try_parse_row(row).ok_or_else(|| {
            let name = &self.table.name;
            Error::Failed(Problem::new(format!("a row of {name} holds something that tallyfold did not write")).help(format!("find it with `tallyfold verify {name}`, and mend it with `tallyfold rebuild {name}`")))
        })
    }

    pub fn try_parse_row(&self, row: &[Datum<'_>]) -> Option<StoredRow> {
        let mut cells = vec![Cell::Empty; self.shape.width];
        let datums = row[self.table.key_len..].iter().zip(self.measure_columns());
        for ((position, role), (datum, column)) in self.parts.iter().zip(datums) {
            let aggregate = &self.shape.aggregates[*position];
            let cells = &mut cells[aggregate.at..];
            match (role, datum) {
                (_, Datum::Null) => {}
                // A computed result is overwritten by the helper column that follows it.
                (Role::Result | Role::Sum, _) => cells[0] = parse_cell(datum, column.sql_type)?,
                (Role::Count, _) => cells[1] = parse_cell(datum, column.sql_type)?,
                (Role::Order, Datum::Bytes(bytes)) => {
                    [cells[1], cells[2]] = parse_order(bytes)?.to_cells()
                }
                (Role::Sketch, Datum::Bytes(bytes)) => {
                    cells[0] =
                        Cell::Sketch(Box::new(Sketch::from_bytes(aggregate.function, bytes)?));
                }
                _ => return None,
            }
            if matches!((role, datum), (Role::Sum | Role::Sketch, Datum::Null)) {
                cells[0] = Cell::Empty;
            }
        }
        let revision = match row.last()? {
            Datum::Int(revision) => *revision,
            // As in a row that somebody has added.
            Datum::Null => 0,
            _ => return None,
        };
        Some(StoredRow { key: self.parse_key(row)?, cells, revision })
    }
}

fn sql_type(kind: Kind) -> SqlType {
    match kind {
        Kind::Bool => SqlType::Bool,
        Kind::Int => SqlType::Int,
        Kind::Float => SqlType::Float,
        Kind::Decimal { scale } => SqlType::Number { scale },
        Kind::Time => SqlType::Time,
        Kind::Text => SqlType::Text,
    }
}

/// The result comes first: MySQL assigns from left to right, and it must see its helpers' old values.
fn measure_columns(aggregate: &Aggregate) -> Vec<(Role, &'static str, SqlType)> {
    let result = (Role::Result, "", sql_type(aggregate.result_kind()));
    let sum = match aggregate.kind {
        Kind::Int => SqlType::Number { scale: 0 },
        kind => sql_type(kind),
    };
    match aggregate.function {
        Function::Count | Function::Min | Function::Max => vec![result],
        Function::Sum => vec![(Role::Result, "", sum)],
        Function::Avg => {
            vec![result, (Role::Sum, "sum", sum), (Role::Count, "count", SqlType::Int)]
        }
        Function::Latest | Function::Earliest => {
            vec![result, (Role::Order, "order", SqlType::Bytes)]
        }
        Function::ApproxCountDistinct | Function::ApproxPercentile(_) => {
            vec![result, (Role::Sketch, "sketch", SqlType::Bytes)]
        }
    }
}

fn text_datum(text: &[u8]) -> Datum<'_> {
    Datum::text(str::from_utf8(text).expect("text was checked when it was decoded"))
}

fn scalar_datum(cell: &Cell, sql_type: SqlType) -> Datum<'static> {
    match (cell, sql_type) {
        (Cell::Int(flag), SqlType::Bool) => Datum::Bool(*flag != 0),
        (Cell::Int(time), SqlType::Time) => Datum::Time(*time),
        (Cell::Int(time), SqlType::Date) => Datum::Date(*time),
        (Cell::Int(number), SqlType::Int | SqlType::Number { scale: 0 }) => Datum::Int(*number),
        (Cell::Float(number), _) => Datum::Float(*number),
        (_, SqlType::Number { scale }) => Datum::or_null(cell.units(), |units| {
            Datum::Number(BigDecimal::new(units, scale.into()).to_plain_string())
        }),
        _ => Datum::Null,
    }
}

fn parse_cell(datum: &Datum<'_>, sql_type: SqlType) -> Option<Cell> {
    let units = |number: BigDecimal, scale: u8| {
        let scaled = number.with_scale(scale.into());
        (scaled == number).then(|| Cell::of_units(scaled.into_bigint_and_scale().0))
    };
    match (datum, sql_type) {
        (Datum::Bool(flag), _) => Some(Cell::Int((*flag).into())),
        (Datum::Int(number), SqlType::Int | SqlType::Number { scale: 0 })
        | (Datum::Time(number), _) => Some(Cell::Int(*number)),
        (Datum::Int(number), SqlType::Number { scale }) => units((*number).into(), scale),
        (Datum::Number(digits), SqlType::Number { scale }) => units(digits.parse().ok()?, scale),
        (Datum::Float(number), SqlType::Float) => Some(Cell::Float(*number)),
        (Datum::Text(text), SqlType::Text) => Some(Cell::of(Value::Text(text.as_bytes()))),
        _ => None,
    }
}
