//! PostgreSQL. Statements are unnamed and settings last for one transaction, so that it also works
//! behind PgBouncer in transaction mode.

use std::time::Duration;

use sqlx::encode::IsNull;
use sqlx::error::{BoxDynError, DatabaseError};
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgConnectOptions, PgRow, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Row, Type};

use super::connection::Parameters;
use super::{Access, Column, Datum, P, SqlType};
use crate::core::value::MICROS_PER_DAY;
use crate::services::store::Error;

/// PostgreSQL counts from the year 2000.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub fn options(url: &str) -> sqlx::Result<PgConnectOptions> {
    let options: PgConnectOptions = url.parse()?;
    let name = options.get_application_name().unwrap_or("tallyfold").to_owned();
    // PgBouncer refuses this start-up parameter, and floats travel in binary anyway.
    Ok(options.extra_float_digits(None).application_name(&name))
}

pub fn begin(access: Access, lock_timeout: Duration, timeout: Duration) -> String {
    let isolation =
        if access == Access::Snapshot { "REPEATABLE READ READ ONLY" } else { "READ COMMITTED" };
    let [idle, lock, whole] = [access.idle_limit(), lock_timeout, timeout].map(|it| it.as_millis());
    format!(
        "BEGIN ISOLATION LEVEL {isolation}; SET LOCAL idle_in_transaction_session_timeout = {idle}; \
         SET LOCAL tcp_user_timeout = {idle}; SET LOCAL lock_timeout = {lock}; \
         SET LOCAL statement_timeout = {whole}; SET LOCAL jit = off; SET LOCAL client_min_messages = error"
    )
}

pub fn type_name(sql_type: SqlType) -> &'static str {
    match sql_type {
        SqlType::Bool => "boolean",
        SqlType::Int => "bigint",
        SqlType::Float => "double precision",
        SqlType::Number { .. } => "numeric",
        SqlType::Time => "timestamptz",
        SqlType::Date => "date",
        SqlType::Text | SqlType::Key { .. } | SqlType::Name => "text COLLATE \"C\"",
        SqlType::Bytes => "bytea",
    }
}

/// One array for each column, as rows. In a select list they are zipped without being stored.
pub fn unnest(columns: &[Column]) -> String {
    let column = |column: &Column| match column.sql_type {
        SqlType::Number { .. } => format!("CAST(unnest({P}) AS numeric)"),
        _ => format!("unnest({P})"),
    };
    format!("SELECT {}", columns.iter().map(column).collect::<Vec<_>>().join(", "))
}

pub fn classify(error: &dyn DatabaseError) -> Error {
    let (code, message) = (error.code().unwrap_or_default(), error.message().to_owned());
    match (code.get(..2).unwrap_or_default(), &*code) {
        ("28" | "3D", _) => Error::Denied(message),
        // PgBouncer reports a wrong password as a broken connection.
        ("08", _) if message.contains("authentication failed") => Error::Denied(message),
        (_, "55P03") => Error::Locked(message),
        (_, "57014") => Error::TimedOut(message),
        (_, "23502") => Error::NotNull(message),
        // A row for which the table has no partition fails a check too, but one without a name.
        ("23", _) if error.constraint().is_some() => Error::Unstorable(message),
        ("22", _) | (_, "54000") => Error::Unstorable(message),
        ("08" | "40" | "53" | "57" | "58", _) | (_, "25006" | "25P03") => {
            Error::Unavailable(message)
        }
        _ => Error::statement(message),
    }
}

/// A parameter in PostgreSQL's binary form.
struct Binary {
    oid: u32,
    bytes: Vec<u8>,
}

impl Type<Postgres> for Binary {
    fn type_info() -> PgTypeInfo {
        <[u8] as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Binary {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(&self.bytes);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.oid)))
    }
}

/// The ids of the type that carries a value, and of its array.
fn oids(sql_type: SqlType) -> (u32, u32) {
    match sql_type {
        SqlType::Bool => (16, 1000),
        SqlType::Int => (20, 1016),
        SqlType::Float => (701, 1022),
        SqlType::Time => (1184, 1185),
        SqlType::Date => (1082, 1182),
        SqlType::Bytes => (17, 1001),
        SqlType::Number { .. } | SqlType::Text | SqlType::Key { .. } | SqlType::Name => (25, 1009),
    }
}

fn write(out: &mut Vec<u8>, datum: &Datum<'_>, sql_type: SqlType) {
    match datum {
        Datum::Null => {}
        Datum::Bool(flag) => out.push((*flag).into()),
        Datum::Int(number) if sql_type == SqlType::Int => out.extend(number.to_be_bytes()),
        Datum::Int(number) => out.extend(itoa::Buffer::new().format(*number).as_bytes()),
        Datum::Float(number) => out.extend(number.to_be_bytes()),
        Datum::Number(digits) => out.extend(digits.as_bytes()),
        Datum::Time(micros) => out.extend((micros - EPOCH_MICROS).to_be_bytes()),
        Datum::Date(micros) => {
            out.extend(((micros - EPOCH_MICROS).div_euclid(MICROS_PER_DAY) as i32).to_be_bytes());
        }
        Datum::Text(text) => out.extend(text.as_bytes()),
        Datum::Bytes(bytes) => out.extend(&**bytes),
    }
}

fn scalar(datum: &Datum<'_>) -> Binary {
    let sql_type = match datum {
        Datum::Null => unreachable!("nulls are written in bulk, where their type is known"),
        Datum::Bool(_) => SqlType::Bool,
        Datum::Int(_) => SqlType::Int,
        Datum::Float(_) => SqlType::Float,
        Datum::Time(_) => SqlType::Time,
        Datum::Date(_) => SqlType::Date,
        Datum::Number(_) | Datum::Text(_) => SqlType::Text,
        Datum::Bytes(_) => SqlType::Bytes,
    };
    let mut bytes = Vec::new();
    write(&mut bytes, datum, sql_type);
    Binary { oid: oids(sql_type).0, bytes }
}

fn array<'a>(datums: impl ExactSizeIterator<Item = &'a Datum<'a>>, sql_type: SqlType) -> Binary {
    let (element, oid) = oids(sql_type);
    let mut bytes = Vec::with_capacity(20 + datums.len() * 16);
    // One dimension, nulls allowed, the element's type, the length, and the first index.
    bytes.extend([1, 1, element, datums.len() as u32, 1].into_iter().flat_map(u32::to_be_bytes));
    for datum in datums {
        let at = bytes.len();
        bytes.extend((-1_i32).to_be_bytes());
        if !matches!(datum, Datum::Null) {
            write(&mut bytes, datum, sql_type);
            let length = (bytes.len() - at - 4) as u32;
            bytes[at..at + 4].copy_from_slice(&length.to_be_bytes());
        }
    }
    Binary { oid, bytes }
}

/// The statement with its parameters numbered, and their values.
pub fn bind(sql: &str, parameters: Parameters<'_>) -> Result<(String, PgArguments), BoxDynError> {
    let mut arguments = PgArguments::default();
    for (position, column) in parameters.columns.iter().enumerate() {
        let datums = parameters.rows.iter().skip(position).step_by(parameters.columns.len());
        arguments.add(array(datums, column.sql_type))?;
    }
    parameters.scalars.iter().try_for_each(|datum| arguments.add(scalar(datum)))?;
    let mut pieces = sql.split(P);
    let head = pieces.next().unwrap_or_default().to_owned();
    let sql =
        (1..).zip(pieces).fold(head, |sql, (number, piece)| sql + &format!("${number}{piece}"));
    Ok((sql, arguments))
}

pub fn read(row: &PgRow, at: usize, sql_type: SqlType) -> sqlx::Result<Datum<'static>> {
    let date = |days: i32| {
        Datum::Date(i64::from(days).saturating_mul(MICROS_PER_DAY).saturating_add(EPOCH_MICROS))
    };
    let time = |micros: i64| Datum::Time(micros.saturating_add(EPOCH_MICROS));
    Ok(match sql_type {
        SqlType::Bool => Datum::or_null(row.try_get(at)?, Datum::Bool),
        SqlType::Int => Datum::or_null(row.try_get(at)?, Datum::Int),
        SqlType::Float => Datum::or_null(row.try_get(at)?, Datum::Float),
        SqlType::Time => Datum::or_null(row.try_get_unchecked(at)?, time),
        SqlType::Date => Datum::or_null(row.try_get_unchecked(at)?, date),
        SqlType::Bytes => {
            Datum::or_null(row.try_get(at)?, |bytes: Vec<u8>| Datum::Bytes(bytes.into()))
        }
        _ => Datum::or_null(row.try_get(at)?, |text| Datum::parse(text, sql_type)),
    })
}
