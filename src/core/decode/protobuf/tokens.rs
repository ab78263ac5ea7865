//! The tokens of `.proto` text.

/// Words, quoted strings and single signs, each with its offset. Comments are left out.
pub fn tokens(text: &str) -> Vec<(usize, &str)> {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (mut found, mut rest) = (Vec::new(), text.trim_start_matches('\u{feff}').trim_start());
    while let Some(first) = rest.chars().next() {
        let (end, is_comment) = match first {
            '/' if rest.starts_with("//") => (rest.find('\n'), true),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").map(|at| at + 4), true),
            '"' | '\'' => (end_of_string(rest, first), false),
            _ if is_in_word(first) => (rest.find(|letter| !is_in_word(letter)), false),
            _ => (Some(first.len_utf8()), false),
        };
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
        if !is_comment {
            found.push((text.len() - rest.len(), token));
        }
        rest = after.trim_start();
    }
    found
}

pub fn is_string(token: &str) -> bool {
    token.starts_with(['"', '\''])
}

fn end_of_string(text: &str, quote: char) -> Option<usize> {
    let mut letters = text.char_indices().skip(1);
    loop {
        match letters.next()? {
            (_, '\\') => _ = letters.next(),
            (at, letter) if letter == quote => return Some(at + 1),
            _ => {}
        }
    }
}
