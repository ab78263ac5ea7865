//! MySQL and MariaDB.

use std::time::Duration;

use sqlx::Row;
use sqlx::error::DatabaseError;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow};

use super::{Access, Datum, SqlType};
use crate::services::store::Error;

/// Between transactions a connection may idle for as long as the server's default allows.
pub const COMMIT: &str = "COMMIT; SET SESSION wait_timeout = DEFAULT";

pub fn options(url: &str) -> sqlx::Result<MySqlConnectOptions> {
    let options: MySqlConnectOptions = url.parse()?;
    Ok(options.timezone("+00:00".to_owned()).charset("utf8mb4").statement_cache_capacity(32))
}

/// The server hangs up on a larger statement, often without saying why.
pub async fn packet_bytes(connection: &mut MySqlConnection) -> sqlx::Result<usize> {
    let row =
        sqlx::raw_sql("SELECT CAST(@@max_allowed_packet AS SIGNED)").fetch_one(connection).await?;
    Ok(row.try_get::<i64, _>(0)? as usize)
}

pub fn begin(access: Access, lock_timeout: Duration) -> String {
    let (isolation, start) = match access {
        Access::Snapshot => ("REPEATABLE READ", " WITH CONSISTENT SNAPSHOT, READ ONLY"),
        _ => ("READ COMMITTED", ""),
    };
    let (idle, lock) = (access.idle_limit().as_secs(), lock_timeout.as_secs().max(1));
    // The whole `sql_mode` is set, so that nothing is cut to fit and an empty key is not null.
    format!(
        "SET SESSION sql_mode = 'STRICT_ALL_TABLES,ANSI_QUOTES,NO_ENGINE_SUBSTITUTION', \
         wait_timeout = {idle}, net_read_timeout = {idle}, net_write_timeout = {idle}, \
         innodb_lock_wait_timeout = {lock}, lock_wait_timeout = {lock}; \
         SET SESSION TRANSACTION ISOLATION LEVEL {isolation}; START TRANSACTION{start}"
    )
}

pub fn type_name(sql_type: SqlType) -> String {
    match sql_type {
        SqlType::Bool => "BOOLEAN".into(),
        SqlType::Int => "BIGINT".into(),
        SqlType::Float => "DOUBLE".into(),
        SqlType::Number { scale } => format!("DECIMAL(65,{scale})"),
        SqlType::Time => "DATETIME(6)".into(),
        SqlType::Date => "DATE".into(),
        SqlType::Text => "MEDIUMTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin".into(),
        // Text would take four bytes of the index for each character, and most collations merge
        // case, accents or trailing spaces.
        SqlType::Key { max_bytes } => format!("VARBINARY({max_bytes})"),
        SqlType::Name => "VARCHAR(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin".into(),
        SqlType::Bytes => "LONGBLOB".into(),
    }
}

pub fn classify(error: &dyn DatabaseError) -> Error {
    let message = error.message().to_owned();
    match error.try_downcast_ref().map_or(0, MySqlDatabaseError::number) {
        1044 | 1045 | 1049 | 1698 => Error::Denied(message),
        1205 => Error::Locked(message),
        1969 | 3024 => Error::TimedOut(message),
        1048 => Error::NotNull(message),
        // Too long or large, out of range, no value of its type, or against a key or a check.
        1062 | 1118 | 1264 | 1265 | 1292 | 1365 | 1366 | 1406 | 1452 | 1690 | 3140 | 3751
        | 3752 | 3819 | 3907 | 4025 => Error::Unstorable(message),
        // Disk or connections full, shutdown, network, failed commit, deadlock, read-only, killed,
        // or a table was changed under a snapshot.
        1021
        | 1040
        | 1047
        | 1053
        | 1114
        | 1152
        | 1158..=1161
        | 1180
        | 1181
        | 1213
        | 1290
        | 1317
        | 1412
        | 1836
        | 1927
        | 4031 => Error::Unavailable(message),
        _ => Error::statement(message),
    }
}

pub fn read(row: &MySqlRow, at: usize, sql_type: SqlType) -> sqlx::Result<Datum<'static>> {
    Ok(match sql_type {
        SqlType::Bool => Datum::or_null(row.try_get_unchecked(at)?, Datum::Bool),
        SqlType::Int => Datum::or_null(row.try_get(at)?, Datum::Int),
        SqlType::Float => Datum::or_null(row.try_get(at)?, Datum::Float),
        _ => Datum::or_null(row.try_get_unchecked(at)?, |bytes: Vec<u8>| match sql_type {
            SqlType::Bytes => Datum::Bytes(bytes.into()),
            _ => match String::from_utf8(bytes) {
                Ok(text) => Datum::parse(text, sql_type),
                Err(error) => Datum::Bytes(error.into_bytes().into()),
            },
        }),
    })
}
