//! Where in a record a value is found.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::core::problem::Problem;

const MAX_STEPS: usize = 64;

/// The most events that one record can hold, and so the furthest that an index reaches.
pub const MAX_ELEMENTS: usize = 1 << u16::BITS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub root: Root,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Payload,
    Key,
    Headers,
    Timestamp,
    /// The name of the record's type.
    Schema,
    Topic,
    Partition,
    Offset,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// A key, or a part of one that holds dots.
    Name(String),
    /// One whole key.
    Quoted(String),
    /// From the end if it is negative.
    Index(i32),
    /// The element of an unnested array that the event stands for.
    Each,
}

const ROOTS: [(&str, Root); 7] = [
    ("$key", Root::Key),
    ("$headers", Root::Headers),
    ("$timestamp", Root::Timestamp),
    ("$schema", Root::Schema),
    ("$topic", Root::Topic),
    ("$partition", Root::Partition),
    ("$offset", Root::Offset),
];

impl Path {
    pub fn of_root(root: Root) -> Self {
        Self { root, steps: Vec::new() }
    }

    /// Where a field without `from` is found. A name that is no path into the payload is taken
    /// letter for letter.
    pub fn of_name(name: &str) -> Self {
        let parsed = name.parse().ok().filter(|path: &Self| path.root == Root::Payload);
        parsed.unwrap_or_else(|| {
            let empty = Self::of_root(Root::Payload);
            name.split('.').take(MAX_STEPS).fold(empty, |path, key| path.with_key(key))
        })
    }

    /// It is quoted only if it must be. A key with dots in it need not.
    pub fn with_key(mut self, key: &str) -> Self {
        let is_first = self.root == Root::Payload && self.steps.is_empty();
        let is_plain =
            |part: &str| !part.is_empty() && !part.starts_with('"') && !part.contains(['[', ']']);
        if key.split('.').all(is_plain) && !(is_first && key.starts_with('$')) {
            self.steps.extend(key.split('.').map(|part| Step::Name(part.into())));
        } else {
            self.steps.push(Step::Quoted(key.into()));
        }
        self
    }

    pub fn with(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Its steps up to the last `[]`; none if it has no such step.
    pub fn to_element(&self) -> &[Step] {
        let last = self.steps.iter().rposition(|step| *step == Step::Each);
        &self.steps[..last.map_or(0, |at| at + 1)]
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            Step::Name(key) | Step::Quoted(key) => Some(key.as_str()),
            Step::Index(_) | Step::Each => None,
        })
    }
}

impl FromStr for Path {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (root, mut rest) = split_root(text)?;
        let mut path = Self::of_root(root);
        while !rest.is_empty() {
            let is_first = rest.len() == text.len();
            let (step, after) = split_step(rest, is_first).map_err(|cause| {
                Problem::new(format!("`{text:.100}` is not a path: {cause}")).help(
                    "write it like geo.country or items[0].sku, and put a key with other signs \
                     in double quotes, as in 'properties.\"size [kB]\"'",
                )
            })?;
            (path, rest) = (path.with(step), after);
        }
        let complaint = match (root, &path.steps[..]) {
            (_, steps) if steps.len() > MAX_STEPS => "has more than 64 steps",
            (Root::Payload, []) => "is empty",
            (Root::Headers, [] | [Step::Index(_) | Step::Each, ..]) => {
                "names no header; write $headers.NAME"
            }
            (Root::Payload | Root::Key | Root::Headers, _) | (_, []) => return Ok(path),
            _ => "leads into a value that has no parts",
        };
        Err(Problem::new(format!("the path `{text:.100}` {complaint}")))
    }
}

fn split_root(text: &str) -> Result<(Root, &str), Problem> {
    if !text.starts_with('$') {
        return Ok((Root::Payload, text));
    }
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let known = ROOTS.iter().find(|(known, _)| *known == name);
    known.map(|(_, root)| (*root, rest)).ok_or_else(|| {
        let problem = Problem::unknown("source", name, ROOTS.map(|(name, _)| name));
        let quoted = format!("for a key of that name, write '\"{name:.100}\"'");
        let help = match &problem.help {
            _ if name == "$" => "leave out the `$.`: a path begins with the event's own key".into(),
            Some(help) => format!("{quoted}; otherwise {help}"),
            None => quoted,
        };
        problem.help(help)
    })
}

fn split_step(text: &str, is_first: bool) -> Result<(Step, &str), &'static str> {
    if let Some(inside) = text.strip_prefix('[') {
        let (index, rest) = inside.split_once(']').ok_or("a [ is not closed")?;
        return match index.parse::<i32>() {
            _ if index.is_empty() => Ok((Step::Each, rest)),
            Ok(index) if index.unsigned_abs() as usize <= MAX_ELEMENTS => {
                Ok((Step::Index(index), rest))
            }
            _ => Err("brackets hold a whole number of up to 65536, or nothing"),
        };
    }
    let text = match is_first {
        true => text,
        false => text.strip_prefix('.').ok_or("a dot or a [ must follow each step")?,
    };
    let Some(mut rest) = text.strip_prefix('"') else {
        let (key, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
        return if key.is_empty() {
            Err("a key is missing")
        } else {
            Ok((Step::Name(key.into()), rest))
        };
    };
    let mut key = String::new();
    loop {
        let (part, after) = rest.split_once('"').ok_or("a quote is not closed")?;
        key += part;
        // As in SQL, two quotes stand for one.
        let Some(more) = after.strip_prefix('"') else { return Ok((Step::Quoted(key), after)) };
        key.push('"');
        rest = more;
    }
}

/// It parses back to the same path, and is stored in a rollup's definition.
impl Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = ROOTS.iter().find(|(_, root)| *root == self.root).map_or("", |(name, _)| name);
        out.write_str(root)?;
        for (at, step) in self.steps.iter().enumerate() {
            let dot = if at == 0 && root.is_empty() { "" } else { "." };
            match step {
                Step::Name(key) => write!(out, "{dot}{key}")?,
                Step::Quoted(key) => write!(out, "{dot}\"{}\"", key.replace('"', "\"\""))?,
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Each => out.write_str("[]")?,
            }
        }
        Ok(())
    }
}
