//! How the databases spell things.

use super::datum::time_text;
use super::{Column, SqlType, Table, mysql, postgres, sqlite};

/// Stands for the next parameter in a statement. No name or literal can hold it.
pub const P: &str = "\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Engine {
    Postgres,
    /// Also MariaDB.
    MySql,
    Sqlite,
}

/// Statements may also quote fixed names with `"`: MySQL's sessions are set to take it.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub(super) engine: Engine,
    pub schema: Option<String>,
}

impl Dialect {
    pub fn quote(&self, name: &str) -> String {
        match self.engine {
            Engine::MySql => format!("`{}`", name.replace('`', "``")),
            _ => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    pub fn table(&self, name: &str) -> String {
        match &self.schema {
            Some(schema) => format!("{}.{}", self.quote(schema), self.quote(name)),
            None => self.quote(name),
        }
    }

    pub fn names(&self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.quote(&column.name)).collect::<Vec<_>>().join(", ")
    }

    /// Text in a statement that people may run themselves, whatever their session's settings.
    pub fn literal(&self, text: &str) -> String {
        let quoted = format!("'{}'", text.replace('\'', "''"));
        let is_plain = text.is_ascii() && !text.contains('\\');
        match self.engine {
            Engine::Postgres if !is_plain => format!("E{}", quoted.replace('\\', "\\\\")),
            Engine::MySql if !is_plain => {
                let digits: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
                format!("_utf8mb4 X'{digits}'")
            }
            _ => quoted,
        }
    }

    pub fn time_literal(&self, micros: i64) -> String {
        let zone = if self.engine == Engine::Postgres { "+00" } else { "" };
        format!("'{}{zone}'", time_text(micros))
    }

    pub fn type_name(&self, sql_type: SqlType) -> String {
        match self.engine {
            Engine::Postgres => postgres::type_name(sql_type).into(),
            Engine::MySql => mysql::type_name(sql_type),
            Engine::Sqlite => sqlite::type_name(sql_type).into(),
        }
    }

    pub fn now(&self) -> &'static str {
        match self.engine {
            Engine::Postgres => "now()",
            Engine::MySql => "CURRENT_TIMESTAMP(6)",
            Engine::Sqlite => "(strftime('%Y-%m-%d %H:%M:%f000'))",
        }
    }

    /// In an upsert, a column of the stored row.
    pub fn old(&self, column: &str) -> String {
        match self.engine {
            Engine::MySql => self.quote(column),
            _ => format!("t.{}", self.quote(column)),
        }
    }

    /// In an upsert, a column of the offered row.
    pub fn offered(&self, column: &str) -> String {
        match self.engine {
            Engine::MySql => format!("VALUES({})", self.quote(column)),
            _ => format!("excluded.{}", self.quote(column)),
        }
    }

    /// An expression that compares by its bytes if it is text.
    pub fn comparable(&self, expression: &str, sql_type: SqlType) -> String {
        match (self.engine, sql_type) {
            (Engine::MySql, SqlType::Text) => format!("CAST({expression} AS BINARY)"),
            _ => expression.into(),
        }
    }

    pub fn to_float(&self, expression: &str) -> String {
        match self.engine {
            Engine::Postgres => format!("CAST({expression} AS float8)"),
            _ => format!("CAST({expression} AS DOUBLE)"),
        }
    }

    /// An expression in the form in which its type is read.
    pub fn readable(&self, expression: &str, sql_type: SqlType) -> String {
        match (self.engine, sql_type) {
            (Engine::Postgres, SqlType::Number { .. }) => format!("CAST({expression} AS text)"),
            (Engine::MySql, SqlType::Time | SqlType::Date) => format!("CAST({expression} AS CHAR)"),
            _ => expression.into(),
        }
    }

    /// A parameter that is compared with a column of this type.
    pub fn parameter(&self, sql_type: SqlType) -> String {
        match (self.engine, sql_type) {
            (Engine::Sqlite, _) => P.into(),
            (_, SqlType::Number { .. }) => format!("CAST({P} AS {})", self.type_name(sql_type)),
            _ => P.into(),
        }
    }

    /// Whether it can add and compare decimals, and add past 64 bits. SQLite refuses such a sum,
    /// and undoes just that statement.
    pub fn has_decimals(&self) -> bool {
        self.engine != Engine::Sqlite
    }

    /// The part of the column `cause` before its first colon.
    pub fn before_colon(&self) -> &'static str {
        match self.engine {
            Engine::Postgres => "split_part(cause, ': ', 1)",
            Engine::MySql => "SUBSTRING_INDEX(cause, ': ', 1)",
            Engine::Sqlite => "substr(cause, 1, instr(cause || ': ', ': ') - 1)",
        }
    }

    /// Compares a column of the table `t` with a parameter.
    pub fn compare(&self, column: &Column, sign: &str) -> String {
        format!("t.{} {sign} {}", self.quote(&column.name), self.parameter(column.sql_type))
    }

    /// That these columns of `t` are past those of some row, and the column of each parameter.
    pub fn beyond(&self, columns: &[&Column]) -> (String, Vec<usize>) {
        let last = columns.len() - 1;
        if self.engine != Engine::MySql {
            let names =
                Vec::from_iter(columns.iter().map(|it| format!("t.{}", self.quote(&it.name))));
            let values = Vec::from_iter(columns.iter().map(|it| self.parameter(it.sql_type)));
            return (
                format!("({}) > ({})", names.join(", "), values.join(", ")),
                (0..=last).collect(),
            );
        }
        // MySQL seeks only to a comparison that is spelled out.
        let condition =
            columns[..last].iter().rfold(self.compare(columns[last], ">"), |rest, column| {
                let [greater, equal] = [">", "="].map(|sign| self.compare(column, sign));
                format!("({greater} OR {equal} AND {rest})")
            });
        (condition, (0..last).flat_map(|at| [at; 2]).chain([last]).collect())
    }

    /// `WHERE` for a `DELETE` or `UPDATE` of at most so many rows, and how often it has the condition.
    pub fn some_rows(&self, table: &Table, condition: &str, most: usize) -> (String, usize) {
        if self.engine == Engine::MySql {
            return (format!("WHERE {condition} LIMIT {most}"), 1);
        }
        // The condition stands in the statement itself, since only it tells that a row may go: a
        // partitioned table repeats row addresses, and one without its primary key repeats keys.
        let (name, key) = (self.table(&table.name), self.names(table.key()));
        let some = format!("SELECT {key} FROM {name} WHERE {condition} LIMIT {most}");
        (format!("WHERE {condition} AND ({key}) IN ({some})"), 2)
    }

    /// Ends a `SELECT` that locks its rows. SQLite's writer holds the whole database.
    pub fn for_update(&self) -> &'static str {
        if self.engine == Engine::Sqlite { "" } else { " FOR UPDATE" }
    }

    /// Lists a table's columns, given [`Dialect::catalog_name`]; none if there is no such table.
    pub(super) fn columns_query(&self) -> (&'static str, String) {
        match self.engine {
            Engine::Postgres => (
                "CAST(attname AS text)",
                format!(
                    "FROM pg_attribute WHERE attrelid = to_regclass({P}) AND attnum > 0 AND NOT attisdropped"
                ),
            ),
            Engine::MySql => (
                "column_name",
                format!(
                    "FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = {P}"
                ),
            ),
            Engine::Sqlite => ("name", format!("FROM pragma_table_info({P})")),
        }
    }

    pub(super) fn catalog_name(&self, table: &str) -> String {
        if self.engine == Engine::Postgres { self.table(table) } else { table.into() }
    }

    /// `rows` rows of parameters, as the source of an `INSERT` or, with `in_list`, of an `IN`.
    pub(super) fn bulk_source(&self, columns: &[Column], rows: usize, in_list: bool) -> String {
        let values = || {
            let row: Vec<_> = columns.iter().map(|c| self.parameter(c.sql_type)).collect();
            vec![format!("({})", row.join(",")); rows].join(",")
        };
        match (self.engine, in_list) {
            (Engine::Postgres, _) => postgres::unnest(columns),
            (Engine::MySql, true) => values(),
            // SQLite searches the index only for a subquery.
            (Engine::Sqlite, true) => format!("SELECT * FROM (VALUES {})", values()),
            (_, false) => format!("VALUES {}", values()),
        }
    }

    /// The most rows in one statement.
    pub fn bulk_rows(&self, columns: usize) -> usize {
        match self.engine {
            Engine::Postgres => 60_000 / columns,
            _ => (30_000 / columns).min(900),
        }
    }
}
