//! What is wrong, in words for a person.

use std::fmt;

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Problem {
    #[serde(rename = "cause")]
    pub message: String,
    #[serde(rename = "remedy")]
    pub help: Option<String>,
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(out, "\nhelp: {help}"))
    }
}

impl std::error::Error for Problem {}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Problem {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Says first what could not be done.
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Several as one. Each keeps its help.
    pub fn all(problems: impl IntoIterator<Item = Self>) -> Option<Self> {
        let join =
            |earlier, last: Self| Self { message: format!("{earlier}\n{}", last.message), ..last };
        problems.into_iter().reduce(join)
    }

    /// A name that is none of `known`. The help is the nearest of them, or else their list.
    pub fn unknown(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        const MOST_LISTED: usize = 20;
        let name: String = name.chars().take(100).collect();
        let known: Vec<_> = known.into_iter().collect();
        let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        let problem = Self::new(format!("unknown {what} `{name}`"));
        match nearest(&name, &known) {
            Some(nearest) => problem.help(format!("did you mean `{nearest}`?")),
            None if (1..=MOST_LISTED).contains(&known.len()) => {
                problem.help(format!("choose from `{}`", known.join("`, `")))
            }
            None => problem,
        }
    }
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |other: &str| {
        let other = other.to_lowercase();
        let by_edits = strsim::normalized_damerau_levenshtein(&name, &other);
        let is_part = name.len() > 2 && other.contains(&name);
        if is_part { 0.5 + by_edits / 2.0 } else { by_edits }
    };
    let scored = known.iter().rev().map(|other| (likeness(other), *other));
    scored.filter(|(score, _)| *score > 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
