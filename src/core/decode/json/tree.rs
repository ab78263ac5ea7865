//! All of a JSON event, for the commands that describe or encode one.

use std::fmt;

use compact_str::CompactString;
use indexmap::IndexMap;
use jiter::{Jiter, Peek};

use super::walk::{Invalid, expect_object};
use crate::core::decode::MAX_DEPTH;
use crate::core::value::Raw;

/// A JSON value whose numbers keep every digit.
#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(CompactString),
    Text(CompactString),
    Array(Vec<Json>),
    Object(Members),
}

pub type Members = IndexMap<CompactString, Json, foldhash::fast::RandomState>;

impl Json {
    /// Takes only an object.
    pub fn parse_event(json: &[u8]) -> Result<Self, String> {
        expect_object(&mut Jiter::new(json), json)?;
        Self::parse(json)
    }

    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        let value = Self::read(&mut parser, 0)?;
        parser.finish().map_err(Invalid::Syntax)?;
        Ok(value)
    }

    fn read(parser: &mut Jiter, depth: usize) -> Result<Self, Invalid> {
        Ok(match parser.peek()? {
            Peek::Array | Peek::Object if depth >= MAX_DEPTH => return Err(Invalid::TooDeep),
            Peek::Null => parser.known_null().map(|()| Self::Null)?,
            peek @ (Peek::True | Peek::False) => Self::Bool(parser.known_bool(peek)?),
            Peek::String => Self::Text(parser.known_str()?.into()),
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), parser.known_array()?);
                while next.is_some() {
                    items.push(Self::read(parser, depth + 1)?);
                    next = parser.array_step()?;
                }
                Self::Array(items)
            }
            Peek::Object => {
                let (mut members, mut next) = (Members::default(), parser.known_object()?);
                // An event is seldom smaller, and an object within it often is.
                members.reserve(if depth == 0 { 14 } else { 0 });
                while let Some(key) = next.map(CompactString::from) {
                    members.insert(key, Self::read(parser, depth + 1)?);
                    next = parser.next_key()?;
                }
                Self::Object(members)
            }
            peek => Self::Number(
                CompactString::from_utf8(parser.known_number_bytes(peek)?).expect("is ASCII"),
            ),
        })
    }

    /// The value at a path of keys.
    pub fn at<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> Option<&Self> {
        path.into_iter().try_fold(self, |value, key| match value {
            Self::Object(members) => members.get(key),
            _ => None,
        })
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn raw(&self) -> Raw<'_> {
        match self {
            Self::Null => Raw::Null,
            Self::Bool(flag) => Raw::Bool(*flag),
            Self::Number(digits) => Raw::Number(digits.as_bytes()),
            Self::Text(text) => Raw::Text(text.as_bytes()),
            Self::Array(_) => Raw::Other("an array"),
            Self::Object(_) => Raw::Other("an object"),
        }
    }
}

/// As compact JSON.
impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text);
        match self {
            Self::Null | Self::Bool(_) => self.raw().fmt(out),
            Self::Number(digits) => out.write_str(digits),
            Self::Text(text) => quoted(text).fmt(out),
            Self::Array(items) => {
                write!(out, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(","))
            }
            Self::Object(members) => {
                let members = members.iter().map(|(key, it)| format!("{}:{it}", quoted(key)));
                write!(out, "{{{}}}", Vec::from_iter(members).join(","))
            }
        }
    }
}
