//! Regular expressions, written and matched as in PostgreSQL, in time that is linear in the text.

use std::ops::Range;

use bumpalo::Bump;
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind, meta};
use regex_syntax::ast::{self, Ast, RepetitionKind, RepetitionRange};
use regex_syntax::hir::translate::TranslatorBuilder;

use super::EvalError;
use super::like::check_length;
use super::text::{Builder, bytes_of, length};
use crate::core::problem::Problem;

const MAX_COMPILED_BYTES: usize = 2 << 20;
/// Each further match may read the rest of the text again.
const MAX_BYTES_FOR_SEVERAL_MATCHES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Regex {
    /// It finds where the first match begins.
    first: meta::Regex,
    /// PostgreSQL takes the longest match from there, or the shortest if the pattern begins by being
    /// lazy. This finds either; it is `None` if all matches have one length.
    any_length: Option<meta::Regex>,
    is_lazy: bool,
    pub choice: Choice,
}

/// Which matches a function takes.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// The character to search from, and the match among those that follow; both from 1.
    pub start: i64,
    pub nth: usize,
    pub group: usize,
    pub takes_all: bool,
}

impl Regex {
    /// `flags` are any of `i` and `c`, for case, and `g`.
    pub fn new(pattern: &str, flags: &str) -> Result<Self, Problem> {
        check_length(pattern)?;
        if let Some(flag) = flags.chars().find(|flag| !"gic".contains(*flag)) {
            return Err(Problem::unknown("flag", &flag.to_string(), ["g", "i", "c"]));
        }
        let invalid = |cause: &dyn std::fmt::Display| {
            Problem::new(format!("the pattern '{pattern:.80}' is not valid: {cause}"))
        };
        let ignores_case = flags.rfind('i') > flags.rfind('c');
        let respelled = respell(pattern, ignores_case).map_err(|cause| invalid(&cause))?;
        let written =
            ast::parse::Parser::new().parse(&respelled).map_err(|error| invalid(error.kind()))?;
        let tree = TranslatorBuilder::new()
            .dot_matches_new_line(true)
            .case_insensitive(ignores_case)
            .build()
            .translate(&respelled, &written)
            .map_err(|error| invalid(error.kind()))?;
        let preference = is_greedy(&written);
        let build = |kind| {
            let config =
                meta::Config::new().match_kind(kind).nfa_size_limit(Some(MAX_COMPILED_BYTES));
            let built = meta::Builder::new().configure(config).build_from_hir(&tree);
            built.map_err(|_| invalid(&"it compiles to more than the limit of 2 MiB"))
        };
        Ok(Self {
            first: build(MatchKind::LeftmostFirst)?,
            any_length: preference.map(|_| build(MatchKind::All)).transpose()?,
            is_lazy: preference == Some(false),
            choice: Choice { start: 1, nth: 1, group: 0, takes_all: flags.contains('g') },
        })
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.first.is_match(text)
    }

    pub fn substring<'a>(&self, text: &'a [u8]) -> Result<Option<&'a [u8]>, EvalError> {
        let Choice { start, nth, group, .. } = self.choice;
        if start > 1 && start > length(text) + 1 {
            return Ok(None);
        }
        let found = self.matches(text, bytes_of(text, start - 1), nth > 1)?.nth(nth - 1);
        Ok(found.and_then(|found| match (group, self.first.captures_len()) {
            (0, _) | (1, 1) => Some(&text[found]),
            _ => Some(&text[self.groups(text, found).get_group(group)?]),
        }))
    }

    /// In `new`, `\1` to `\9` stand for the groups, and `\&` for the whole match.
    pub fn replace<'a>(
        &self,
        text: &'a [u8],
        new: &[u8],
        scratch: &'a Bump,
    ) -> Result<&'a [u8], EvalError> {
        let most = if self.choice.takes_all { usize::MAX } else { 1 };
        let mut matches = self.matches(text, 0, most > 1)?.take(most).peekable();
        if matches.peek().is_none() {
            return Ok(text);
        }
        let (mut built, mut done) = (Builder::new(text.len() + new.len(), scratch), 0);
        for found in matches {
            built.push(&text[done..found.start])?;
            let (mut rest, mut groups) = (new, None);
            while let Some(at) = memchr::memchr(b'\\', rest) {
                let (piece, length) = match rest.get(at + 1) {
                    Some(digit @ b'1'..=b'9') => {
                        let groups = groups.get_or_insert_with(|| self.groups(text, found.clone()));
                        (groups.get_group((digit - b'0').into()).map_or(&[][..], |it| &text[it]), 2)
                    }
                    Some(b'&') => (&text[found.clone()], 2),
                    Some(b'\\') => (&b"\\"[..], 2),
                    _ => (&b"\\"[..], 1),
                };
                built.push(&rest[..at]).and_then(|()| built.push(piece))?;
                rest = &rest[at + length..];
            }
            built.push(rest)?;
            done = found.end;
        }
        built.finish(&text[done..])
    }

    fn matches(
        &self,
        text: &[u8],
        mut from: usize,
        wants_several: bool,
    ) -> Result<impl Iterator<Item = Range<usize>>, EvalError> {
        if wants_several && text.len() > MAX_BYTES_FOR_SEVERAL_MATCHES {
            return Err(EvalError::TooLongToSearch);
        }
        Ok(std::iter::from_fn(move || {
            let input = (from <= text.len()).then(|| Input::new(text).range(from..))?;
            let mut found = self.first.search(&input)?.range();
            let may_differ = self.is_lazy || found.end < text.len();
            if let Some(any_length) = self.any_length.as_ref().filter(|_| may_differ) {
                let anchored = input.range(found.start..).anchored(Anchored::Yes);
                let end = any_length.search_half(&anchored.earliest(self.is_lazy));
                found.end = end.map_or(found.end, |it| it.offset());
            }
            // An empty match may follow another, but not itself.
            from = found.end
                + if found.is_empty() { bytes_of(&text[found.end..], 1).max(1) } else { 0 };
            Some(found)
        }))
    }

    fn groups(&self, text: &[u8], found: Range<usize>) -> Captures {
        let input = Input::new(text).range(found.clone()).anchored(Anchored::Yes);
        let mut groups = self.first.create_captures();
        self.first.search_captures(&input, &mut groups);
        if let Some(longest) = &self.any_length
            && groups.get_match().is_none_or(|it| it.end() != found.end)
        {
            groups = longest.create_captures();
            longest.search_captures(&input, &mut groups);
        }
        groups
    }
}

/// The preference of its first part that has a choice of length.
fn is_greedy(tree: &Ast) -> Option<bool> {
    match tree {
        Ast::Repetition(it) => match it.op.kind {
            RepetitionKind::Range(RepetitionRange::Exactly(_)) => is_greedy(&it.ast),
            _ => Some(it.greedy),
        },
        Ast::Group(it) => is_greedy(&it.ast),
        Ast::Concat(it) => it.asts.iter().find_map(is_greedy),
        Ast::Alternation(_) => Some(true),
        _ => None,
    }
}

/// From PostgreSQL's spelling to the library's, where the two differ.
fn respell(pattern: &str, ignores_case: bool) -> Result<String, String> {
    let (mut respelled, mut rest) = (String::new(), pattern);
    // Where the members of the present class begin.
    let mut class_start = None;
    while let Some(sign) = rest.chars().next() {
        rest = &rest[sign.len_utf8()..];
        match (sign, class_start) {
            ('\\', _) => {
                let escaped = rest.chars().next().ok_or("it ends with a backslash")?;
                rest = &rest[escaped.len_utf8()..];
                respelled += &respell_escape(escaped)?;
            }
            ('[', None) => {
                let negation = if rest.starts_with('^') { "^" } else { "" };
                respelled.extend(["[", negation]);
                (rest, class_start) = (&rest[negation.len()..], Some(respelled.len()));
            }
            ('[', Some(_)) if let Some((name, after)) = named_class(rest, ignores_case) => {
                respelled += name;
                rest = after;
            }
            (']', Some(start)) if start < respelled.len() => {
                respelled.push(sign);
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => respelled.extend(['\\', sign]),
            ('{', None) if !rest.starts_with(|next: char| next.is_ascii_digit()) => {
                respelled += r"\{"
            }
            _ => respelled.push(sign),
        }
    }
    Ok(respelled)
}

/// Takes the `:alpha:]` of a class within a class. The library's own names know only ASCII.
fn named_class(rest: &str, ignores_case: bool) -> Option<(&'static str, &str)> {
    let (name, after) = rest.strip_prefix(':')?.split_once(":]")?;
    let name = if ignores_case && matches!(name, "lower" | "upper") { "alpha" } else { name };
    let classes = [
        ("alpha", r"\p{Alphabetic}"),
        ("alnum", r"\p{Alphabetic}\d"),
        ("lower", r"\p{Lowercase}\p{Titlecase_Letter}"),
        ("upper", r"\p{Uppercase}\p{Titlecase_Letter}"),
        ("space", r"\s"),
        ("word", r"\w"),
        ("digit", "[:digit:]"),
        ("xdigit", "[:xdigit:]"),
        ("blank", "[:blank:]"),
        ("punct", r"[\p{Punctuation}\p{Symbol}]"),
    ];
    // Any other name is an error in both.
    let class = classes.iter().find(|(known, _)| *known == name).map_or(r"\p{?}", |it| it.1);
    Some((class, after))
}

fn respell_escape(escaped: char) -> Result<String, String> {
    Ok(match escaped {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'y' => r"\b".into(),
        'Y' => r"\B".into(),
        'm' => r"\b{start}".into(),
        'M' => r"\b{end}".into(),
        'Z' => r"\z".into(),
        's' | 'S' | 'w' | 'W' | 'A' | 'a' | 'f' | 'n' | 'r' | 't' | 'v' | 'x' | 'u' | 'U' => {
            format!("\\{escaped}")
        }
        'b' | 'B' => return Err(r"as in PostgreSQL, the edge of a word is written \y".into()),
        '0'..='9' => return Err("references to groups are not supported".into()),
        _ if escaped.is_ascii_alphabetic() => return Err(format!("\\{escaped} is not supported")),
        _ => regex_syntax::escape(&escaped.to_string()),
    })
}
