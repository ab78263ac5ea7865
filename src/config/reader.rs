//! Typed access to the TOML document, with the place of each value.

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::error::Fault;
use super::variables::{Unexpanded, expand};
use crate::core::expr::parse_instant;
use crate::core::problem::Problem;

pub const DAY: Duration = Duration::from_hours(24);
/// Keeps sums of times and durations far from overflow.
const LONGEST: Duration = Duration::from_hours(24 * 36_525);

/// What values are resolved against.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub base_dir: &'a Path,
    pub env: &'a dyn Fn(&str) -> Option<String>,
}

/// A table; one that the file leaves out reads as empty.
pub struct Table<'a> {
    entries: Option<&'a DeTable<'a>>,
    path: String,
    span: Option<Range<usize>>,
    origin: Origin<'a>,
    unused: bool,
}

/// A value, with its key.
#[derive(Clone)]
pub struct Item<'a> {
    key: &'a Spanned<DeString<'a>>,
    value: &'a Spanned<DeValue<'a>>,
    /// Dotted, from the top of the file.
    path: String,
    origin: Origin<'a>,
}

impl<'a> Table<'a> {
    pub fn root(entries: &'a DeTable<'a>, origin: Origin<'a>) -> Self {
        Self { entries: Some(entries), path: String::new(), span: None, origin, unused: false }
    }

    /// In a section that the command won't use, a value with an unset variable reads as absent.
    pub fn unused_if(self, unused: bool) -> Self {
        Self { unused, ..self }
    }

    pub fn is_present(&self) -> bool {
        self.entries.is_some()
    }

    pub fn fault(&self, problem: Problem) -> Fault {
        Fault { problem, span: self.span.clone() }
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'a>> {
        let entries = self.entries.into_iter().flatten();
        let origin = self.origin;
        entries.map(move |(key, value)| Item {
            key,
            value,
            path: self.path_of(key.get_ref()),
            origin,
        })
    }

    pub fn only(&self, keys: &[&str]) -> Result<(), Fault> {
        match self.items().find(|item| !keys.contains(&item.key())) {
            Some(item) => Err(item.key_fault(Problem::unknown("key", item.key(), keys))),
            None => Ok(()),
        }
    }

    pub fn can_read(&self, item: &Item<'_>) -> bool {
        let expanded = item.written().map(|text| expand(text, self.origin.env));
        !(self.unused && matches!(expanded, Some(Err(Unexpanded::Unset(_)))))
    }

    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        self.items().find(|item| item.key() == key && self.can_read(item))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Item<'a>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        self.get(key).as_ref().map(read).transpose()
    }

    pub fn required(&self, key: &str, example: &str) -> Result<Item<'a>, Fault> {
        self.get(key).ok_or_else(|| {
            let problem = Problem::new(format!("`{}` is missing", self.path_of(key)));
            self.fault(problem.help(format!("add it under [{}]: {key} = {example}", self.path)))
        })
    }

    /// Like [`Table::required`], but empty where the section is unused.
    pub fn address(
        &self,
        key: &str,
        example: &str,
        read: impl FnOnce(&Item<'a>) -> Result<String, Fault>,
    ) -> Result<String, Fault> {
        match self.required(key, example) {
            Err(_) if self.unused => Ok(String::new()),
            item => read(&item?),
        }
    }

    pub fn table(&self, key: &str) -> Result<Self, Fault> {
        let absent =
            || Self { entries: None, path: self.path_of(key), span: self.span.clone(), ..*self };
        Ok(self.optional(key, Item::table)?.unwrap_or_else(absent).unused_if(self.unused))
    }
}

impl<'a> Item<'a> {
    pub fn key(&self) -> &'a str {
        self.key.get_ref()
    }

    pub fn fault(&self, problem: impl Into<Problem>) -> Fault {
        Fault { problem: problem.into(), span: Some(self.value.span()) }
    }

    pub fn key_fault(&self, problem: Problem) -> Fault {
        Fault { problem, span: Some(self.key.span()) }
    }

    /// The value is left out of the message, since it may be a secret.
    pub fn must_be(&self, wanted: &str) -> Fault {
        self.fault(Problem::new(format!("`{}` must be {wanted}", self.path)))
    }

    pub fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn table(&self) -> Result<Table<'a>, Fault> {
        let entries = self.value.get_ref().as_table().ok_or_else(|| self.must_be("a table"))?;
        let (path, span) = (self.path.clone(), Some(self.key.span()));
        Ok(Table { path, span, ..Table::root(entries, self.origin) })
    }

    pub fn list(&self) -> Result<Vec<Self>, Fault> {
        let values = self.value.get_ref().as_array();
        let values = values.ok_or_else(|| self.must_be("a list, like [\"a\", \"b\"]"))?;
        Ok(values.iter().map(|value| Self { value, ..self.clone() }).collect())
    }

    /// A list, of which a single value is the shortest.
    pub fn one_or_more(&self) -> Result<Vec<Self>, Fault> {
        if self.value.get_ref().is_array() { self.list() } else { Ok(vec![self.clone()]) }
    }

    /// A string before its variables are expanded.
    pub fn written(&self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub fn text(&self) -> Result<String, Fault> {
        let written = self.written().ok_or_else(|| self.must_be("text in quotes"))?;
        expand(written, self.origin.env).map_err(|cause| self.fault(cause))
    }

    pub fn nonempty_text(&self) -> Result<String, Fault> {
        let text =
            Some(self.text()?).filter(|text| !text.trim().is_empty() && !text.contains('\0'));
        text.ok_or_else(|| self.must_be("text that is not empty and has no NUL"))
    }

    /// Any single value as text, so that `"${WORKERS}"` can stand where a number is due.
    pub fn scalar(&self) -> Result<String, Fault> {
        match self.value.get_ref() {
            DeValue::String(_) => self.text(),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|_| self.must_be("a smaller number")),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            DeValue::Datetime(time) => Ok(time.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => Err(self.must_be("a single value")),
        }
    }

    pub fn flag(&self) -> Result<bool, Fault> {
        self.scalar()?.parse().map_err(|_| self.must_be("true or false"))
    }

    pub fn count(&self, range: RangeInclusive<usize>) -> Result<usize, Fault> {
        self.scalar()?.parse().ok().filter(|count| range.contains(count)).ok_or_else(|| {
            self.must_be(&match range.into_inner() {
                (least, usize::MAX) => format!("a whole number, at least {least}"),
                (least, most) => format!("a whole number from {least} to {most}"),
            })
        })
    }

    pub fn size(&self) -> Result<usize, Fault> {
        let size = self.scalar()?.parse().ok().filter(|size| *size >= ByteSize::kib(1));
        let bytes =
            size.and_then(|size: ByteSize| i64::try_from(size.as_u64()).ok()?.try_into().ok());
        bytes.ok_or_else(|| self.must_be("a size like \"256MiB\", at least 1KiB"))
    }

    pub fn duration(&self, least: Duration) -> Result<Duration, Fault> {
        match parse_duration(&self.scalar()?) {
            None => {
                Err(self.must_be("a duration like \"500ms\", \"10s\", \"5m\", \"12h\" or \"400d\""))
            }
            Some(duration) if duration < least => Err(self.must_be(&format!("at least {least:?}"))),
            Some(duration) if duration > LONGEST => Err(self.must_be("at most 100 years")),
            Some(duration) => Ok(duration),
        }
    }

    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T, Fault> {
        let text = self.text()?;
        let unknown = || Problem::unknown(what, &text, choices.iter().map(|choice| choice.0));
        let chosen = choices.iter().find(|choice| choice.0 == text);
        chosen.map(|choice| choice.1).ok_or_else(|| self.fault(unknown()))
    }

    pub fn time_zone(&self) -> Result<TimeZone, Fault> {
        let name = self.text()?;
        TimeZone::get(&name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
            let known = jiff::tz::db().available().map(|name| name.to_string());
            let mut problem = Problem::unknown("time zone", &name, known);
            problem.help.get_or_insert_with(|| "use an IANA name, like Europe/Paris".into());
            self.fault(problem)
        })
    }

    pub fn instant_us(&self, zone: &TimeZone) -> Result<i64, Fault> {
        let instant =
            parse_instant(&self.scalar()?, zone).map_err(|problem| self.fault(problem))?;
        Ok(instant.as_microsecond())
    }

    pub fn base_dir(&self) -> &'a Path {
        self.origin.base_dir
    }

    pub fn file(&self) -> Result<PathBuf, Fault> {
        Ok(self.base_dir().join(self.nonempty_text()?))
    }
}

/// A day is 24 hours. Months and years have no one length, and are refused.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// As the file would have it.
pub fn duration_text(duration: Duration) -> String {
    match duration.as_secs() {
        seconds if seconds.is_multiple_of(DAY.as_secs()) => format!("{}d", seconds / DAY.as_secs()),
        _ => {
            format!("{:#}", SignedDuration::try_from(duration).unwrap_or_default()).replace(' ', "")
        }
    }
}
