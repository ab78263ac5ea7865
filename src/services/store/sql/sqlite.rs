//! SQLite. It has no decimals, dates or times, so those are text.

use std::time::Duration;

use sqlx::error::{DatabaseError, ErrorKind};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous};
use sqlx::{Row, TypeInfo, ValueRef};

use super::{Access, Datum, SqlType};
use crate::services::store::Error;

pub fn options(
    url: &str,
    may_create: bool,
    lock_timeout: Duration,
) -> sqlx::Result<SqliteConnectOptions> {
    let options = url.parse::<SqliteConnectOptions>()?.busy_timeout(lock_timeout);
    // A power cut can undo the last commits, but their offsets go with them and are read again.
    let options = options.synchronous(SqliteSynchronous::Normal).pragma("cache_size", "-16384");
    // Rows that wait in the buffer are outside every budget, and each can hold many sketches.
    let options = options.statement_cache_capacity(32).row_buffer_size(128);
    Ok(if may_create {
        // Each upsert keeps a journal of its own, which would otherwise spill into a file.
        let options = options.pragma("temp_store", "MEMORY");
        options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal)
    } else {
        options
    })
}

pub fn begin(access: Access) -> String {
    if access == Access::Snapshot { "BEGIN" } else { "BEGIN IMMEDIATE" }.into()
}

pub fn type_name(sql_type: SqlType) -> &'static str {
    match sql_type {
        SqlType::Bool | SqlType::Int => "INTEGER",
        SqlType::Float => "REAL",
        SqlType::Bytes => "BLOB",
        _ => "TEXT",
    }
}

pub fn classify(error: &dyn DatabaseError) -> Error {
    const BUSY: i32 = 5;
    const LOCKED: i32 = 6;
    const IO: i32 = 10;
    const FULL: i32 = 13;
    const CANNOT_OPEN: i32 = 14;
    const TOO_BIG: i32 = 18;
    let message = error.message().to_owned();
    match error.code().and_then(|code| code.parse::<i32>().ok()).unwrap_or_default() & 0xff {
        BUSY | LOCKED => Error::TimedOut(message),
        IO | FULL => Error::Unavailable(message),
        CANNOT_OPEN => Error::NoFile(message),
        TOO_BIG => Error::Unstorable(message),
        _ => match error.kind() {
            ErrorKind::NotNullViolation => Error::NotNull(message),
            ErrorKind::Other => Error::statement(message),
            _ => Error::Unstorable(message),
        },
    }
}

/// Any column can hold any type, so this goes by the value.
pub fn read(row: &SqliteRow, at: usize, sql_type: SqlType) -> sqlx::Result<Datum<'static>> {
    let value = row.try_get_raw(at)?;
    if value.is_null() {
        return Ok(Datum::Null);
    }
    Ok(match value.type_info().name() {
        "INTEGER" if sql_type == SqlType::Bool => Datum::Bool(row.try_get_unchecked(at)?),
        "INTEGER" => Datum::Int(row.try_get_unchecked(at)?),
        "REAL" => Datum::Float(row.try_get_unchecked(at)?),
        "BLOB" => Datum::Bytes(row.try_get_unchecked::<Vec<u8>, _>(at)?.into()),
        _ => Datum::parse(row.try_get_unchecked(at)?, sql_type),
    })
}
