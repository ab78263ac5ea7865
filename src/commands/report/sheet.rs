//! A rollup's rows as people and other programs read them.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::sync::Arc;

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::core::rollup::{Shape, SortedRows, Totals};
use crate::core::value::{Kind, Value, excerpt};
use crate::services::store::{Datum, Layout, Role};

/// One cell of a sheet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Null,
    Bool(bool),
    /// With all its digits.
    Number(String),
    /// Not escaped: each kind of output does that in its own way.
    Text(String),
}

/// Times are RFC 3339 in UTC.
pub fn show(datum: &Datum<'_>) -> Entry {
    let time = |micros: i64| Value::Time(micros).display(Kind::Time).to_string();
    match datum {
        Datum::Null => Entry::Null,
        Datum::Bool(flag) => Entry::Bool(*flag),
        Datum::Int(number) => Entry::from(*number),
        Datum::Float(number) if number.is_finite() => Entry::Number(number.to_string()),
        Datum::Float(number) => Entry::Text(number.to_string()),
        Datum::Number(digits) => Entry::Number(digits.clone()),
        Datum::Time(micros) => Entry::Text(time(*micros)),
        Datum::Date(micros) => time(*micros).trim_end_matches("T00:00:00Z").into(),
        Datum::Text(text) => Entry::Text(text.to_string()),
        Datum::Bytes(bytes) => Entry::Text(excerpt(bytes)),
    }
}

impl Entry {
    /// A spreadsheet runs text that begins like a formula, unless an apostrophe comes first.
    fn csv_field(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Bool(flag) => flag.to_string().into(),
            Self::Text(text)
                if text.starts_with(['\t', '\r', '\n'])
                    || text
                        .trim_start()
                        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) =>
            {
                format!("'{text}").into()
            }
            Self::Number(text) | Self::Text(text) => text.into(),
        }
    }
}

impl From<i64> for Entry {
    fn from(number: i64) -> Self {
        Self::Number(number.to_string())
    }
}

impl From<&str> for Entry {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Entry {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Entry>> From<Option<T>> for Entry {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.pad("NULL"),
            Self::Bool(flag) => flag.fmt(out),
            Self::Number(text) | Self::Text(text) => out.pad(text),
        }
    }
}

/// Numbers keep every digit, provided that they go straight to text, not to a `serde_json::Value`.
impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Number(digits) => {
                serde_json::from_str::<&RawValue>(digits).map_err(S::Error::custom)?.serialize(out)
            }
            Self::Text(text) => out.serialize_str(text),
        }
    }
}

/// Named columns, and rows that have an entry for each. In JSON it is a list of objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sheet {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Entry>>,
}

impl Sheet {
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// Whole rows of a rollup's table, without their helper columns.
    pub fn of_rows<'a>(
        layout: &Layout,
        rows: impl IntoIterator<Item = impl AsRef<[Datum<'a>]>>,
    ) -> Self {
        let visible = visible_columns(layout);
        let entries = |row: &[Datum<'_>]| visible.iter().map(|at| show(&row[*at])).collect();
        Self {
            columns: visible.iter().map(|at| layout.column_name(*at).into()).collect(),
            rows: rows.into_iter().map(|row| entries(row.as_ref())).collect(),
        }
    }

    /// What the table would hold after these totals, such as those of each partition, in key order.
    pub fn of_totals<'a>(shape: &Arc<Shape>, totals: impl IntoIterator<Item = &'a Totals>) -> Self {
        let layout = Layout::of_new(shape);
        let visible = visible_columns(&layout);
        let mut sheet = Self::new(visible.iter().map(|at| layout.column_name(*at)));
        for (key, cells) in SortedRows::new(totals).merged(shape, |_| true) {
            let mut row = Vec::new();
            layout.push_row(key, &cells, layout.revision, &mut row);
            sheet.rows.push(visible.iter().map(|at| show(&row[*at])).collect());
        }
        sheet
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Entry>) {
        self.rows.push(row.into_iter().collect());
    }

    /// Adds the next page of the same answer.
    pub fn append(&mut self, page: Self) {
        self.columns = page.columns;
        self.rows.extend(page.rows);
    }

    /// Each row as a JSON object.
    pub fn objects(&self) -> impl Iterator<Item = impl Serialize> {
        struct Object<'a>(&'a [String], &'a [Entry]);
        impl Serialize for Object<'_> {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_map(self.0.iter().zip(self.1))
            }
        }
        self.rows.iter().map(|row| Object(&self.columns, row))
    }

    /// CSV that no spreadsheet runs as formulas. Null is an empty field.
    pub fn to_csv(&self, with_header: bool) -> String {
        let header: Vec<_> = self.columns.iter().map(|name| Entry::from(name.as_str())).collect();
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in with_header.then_some(&header).into_iter().chain(&self.rows) {
            let fields: Vec<_> = row.iter().map(Entry::csv_field).collect();
            writer.write_record(fields.iter().map(|f| f.as_bytes())).expect("rows are as wide");
        }
        String::from_utf8(writer.into_inner().expect("is in memory")).expect("was text")
    }
}

impl Serialize for Sheet {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.objects())
    }
}

/// The positions, in a row of the table, of the key and of the measures that the user declared.
pub fn visible_columns(layout: &Layout) -> Vec<usize> {
    let declared = layout.shape.rollup.measures.len();
    let results = (layout.key_len()..).zip(&layout.parts);
    let results = results.filter(|(_, (at, role))| *role == Role::Result && *at < declared);
    (0..layout.shape.key_kinds.len()).chain(results.map(|(column, _)| column)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sheet(entries: impl IntoIterator<Item = Entry>) -> Sheet {
        Sheet { columns: vec!["x".into()], rows: entries.into_iter().map(|e| vec![e]).collect() }
    }

    #[test]
    fn json_keeps_every_digit() {
        let digits = "123456789012345678901234567890.100";
        let sheet = sheet([show(&Datum::Number(digits.into())), show(&Datum::Int(i64::MAX))]);
        let expected = format!(r#"[{{"x":{digits}}},{{"x":9223372036854775807}}]"#);
        assert_eq!(serde_json::to_string(&sheet).unwrap(), expected);
    }

    #[test]
    fn csv_holds_no_formula_and_negative_numbers_stay_numbers() {
        let sheet = sheet(["=1+1".into(), " @a".into(), "-2".into(), (-2).into(), "a,\"".into()]);
        assert_eq!(sheet.to_csv(true), "x\n'=1+1\n' @a\n'-2\n-2\n\"a,\"\"\"\n");
    }
}
