//! Reads a row of one of tallyfold's own tables, column after column. What is missing or of
//! another type is damage, and never read as zero.

use super::{Datum, Table};
use crate::core::problem::Problem;
use crate::services::store::{Error, Result};

pub struct Fields(std::vec::IntoIter<Datum<'static>>);

impl Fields {
    pub fn new(row: Vec<Datum<'static>>) -> Self {
        Self(row.into_iter())
    }

    pub fn skip(&mut self) -> &mut Self {
        self.0.next();
        self
    }

    /// Moves on to a later column of a row that has all of the table's.
    pub fn skip_to(&mut self, table: &Table, column: &str) -> &mut Self {
        let from_end = table.columns.iter().rev().position(|its| its.name == column);
        while Some(self.0.len() - 1) > from_end {
            self.skip();
        }
        self
    }

    /// Also a time or a date, in microseconds.
    pub fn maybe_int(&mut self) -> Result<Option<i64>> {
        self.maybe("number or time", |datum| match datum {
            Datum::Int(number) | Datum::Time(number) | Datum::Date(number) => Some(number),
            _ => None,
        })
    }

    pub fn int(&mut self) -> Result<i64> {
        self.maybe_int()?.ok_or_else(|| unreadable("number or time"))
    }

    pub fn wide_int(&mut self) -> Result<i128> {
        let number = self.maybe("number", |datum| match datum {
            Datum::Int(number) => Some(number.into()),
            Datum::Number(digits) => digits.parse().ok(),
            _ => None,
        });
        number?.ok_or_else(|| unreadable("number"))
    }

    pub fn maybe_flag(&mut self) -> Result<Option<bool>> {
        self.maybe("boolean", |datum| if let Datum::Bool(flag) = datum { Some(flag) } else { None })
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.maybe_flag()?.ok_or_else(|| unreadable("boolean"))
    }

    pub fn maybe_text(&mut self) -> Result<Option<String>> {
        self.maybe(
            "text",
            |datum| if let Datum::Text(text) = datum { Some(text.into()) } else { None },
        )
    }

    pub fn text(&mut self) -> Result<String> {
        self.maybe_text()?.ok_or_else(|| unreadable("text"))
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.text()?).map_err(|_| unreadable("JSON value"))
    }

    pub fn maybe_bytes(&mut self) -> Result<Option<Vec<u8>>> {
        self.maybe(
            "blob",
            |datum| if let Datum::Bytes(it) = datum { Some(it.into()) } else { None },
        )
    }

    fn maybe<T>(&mut self, what: &str, read: fn(Datum<'static>) -> Option<T>) -> Result<Option<T>> {
        match self.0.next() {
            Some(Datum::Null) => Ok(None),
            datum => datum.and_then(read).map(Some).ok_or_else(|| unreadable(what)),
        }
    }
}

pub fn unreadable(what: &str) -> Error {
    let problem =
        format!("a row of the tallyfold_… tables lacks a {what} that tallyfold wrote there");
    Error::Damaged(
        Problem::new(problem).help("undo the edit, or restore all tables from one backup"),
    )
}
