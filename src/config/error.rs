//! Errors that show their line, but never a secret on it.

use std::fmt::{self, Display};
use std::ops::Range;

use miette::{
    Diagnostic, LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents,
};

use crate::core::problem::Problem;

/// Only here are values shown: any other line could hold a credential.
const HARMLESS_SECTIONS: [&str; 4] = ["streams", "rollups", "flush", "rejects"];
/// Signs of a credential that strayed into one of them.
const SECRET_SIGNS: [&str; 7] = ["pass", "secret", "token", "credential", "sasl", "ssl.", "://"];
pub const HIDDEN: &str = "(not shown)";

/// A problem, and the bytes of the file that it is about.
pub struct Fault {
    pub problem: Problem,
    pub span: Option<Range<usize>>,
}

#[derive(Debug)]
pub struct ConfigError {
    problem: Problem,
    excerpt: Option<Box<Excerpt>>,
}

/// One line, without its neighbours.
#[derive(Debug)]
struct Excerpt {
    file: String,
    /// From 0.
    line: usize,
    text: String,
    marked: Range<usize>,
}

impl ConfigError {
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    pub(super) fn new(fault: Fault, file: &str, text: &str) -> Self {
        let Fault { mut problem, span } = fault;
        if span.is_none() {
            problem.message = format!("{file}: {}", problem.message);
        }
        let excerpt = span.map(|span| Box::new(Excerpt::new(file, text, span)));
        Self { excerpt, ..problem.into() }
    }
}

impl From<Problem> for ConfigError {
    fn from(Problem { message, help }: Problem) -> Self {
        let (message, help) = (printable(&message), help.as_deref().map(printable));
        Self { problem: Problem { message, help }, excerpt: None }
    }
}

/// Keeps each character's place in bytes.
fn printable(text: &str) -> String {
    let shown = |letter: char| match letter {
        '\t' | '\n' => letter.to_string(),
        _ if letter.is_control() => "?".repeat(letter.len_utf8()),
        _ => letter.to_string(),
    };
    text.chars().map(shown).collect()
}

impl Excerpt {
    fn new(file: &str, text: &str, span: Range<usize>) -> Self {
        let before = &text[..text.floor_char_boundary(span.start)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let whole = text[line_start..].lines().next().unwrap_or_default();
        let shown = &whole[..harmless_bytes(whole, &text[..line_start])];
        let line = printable(shown) + if shown == whole { "" } else { HIDDEN };
        let start = shown.len().min(before.len() - line_start);
        let end = match span.end.saturating_sub(line_start) {
            end if end <= shown.len() => line.ceil_char_boundary(end.max(start)),
            _ => line.len(),
        };
        Self {
            file: file.into(),
            line: before.matches('\n').count(),
            text: line,
            marked: start..end,
        }
    }
}

/// How much of a line may be shown. It goes by the text, since the file may not parse.
fn harmless_bytes(line: &str, above: &str) -> usize {
    let header = above.lines().chain([line]).rev().find_map(|line| line.trim().strip_prefix('['));
    let section = header.and_then(|header| header.split(['.', ']']).next()).unwrap_or_default();
    let lowered = line.to_lowercase();
    if HARMLESS_SECTIONS.contains(&section.trim())
        && !SECRET_SIGNS.iter().any(|sign| lowered.contains(sign))
    {
        return line.len();
    }
    let in_key = |letter: char| letter.is_alphanumeric() || "[]_-.\"' \t".contains(letter);
    let rest = line.trim_start_matches(in_key);
    let key = &line[..line.len() - rest.len()];
    match rest.strip_prefix('=').map(str::trim_start) {
        // Without the space, this could be the last line of a key in base64.
        Some(value) if key.ends_with(' ') => line.len() - value.len(),
        _ if key.trim_start().starts_with('[') => key.len(),
        _ => 0,
    }
}

impl Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(excerpt) = &self.excerpt {
            write!(out, "{}:{}: ", excerpt.file, excerpt.line + 1)?;
        }
        self.problem.message.fmt(out)
    }
}

impl std::error::Error for ConfigError {}

impl Diagnostic for ConfigError {
    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.problem.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.excerpt.as_deref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let marked = self.excerpt.as_ref()?.marked.clone();
        Some(Box::new(std::iter::once(LabeledSpan::underline(marked))))
    }
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        Ok(Box::new(MietteSpanContents::new_named(
            self.file.clone(),
            self.text.as_bytes(),
            (0..self.text.len()).into(),
            self.line,
            self.text[..self.marked.start].chars().count(),
            1,
        )))
    }
}
