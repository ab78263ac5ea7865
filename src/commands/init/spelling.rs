//! Names and values as TOML, SQL and the databases take them.

use std::path::Path;

use crate::config::Names;

/// Leaves room for a measure's prefix within a column's 50 bytes.
const MAX_NAME_BYTES: usize = 36;
/// Without quotes, an expression would not take these for a field.
const SQL_WORDS: &str = "null true false not case all distinct select from end interval exists \
    array cast user current_user session_user current_date current_time current_timestamp \
    localtime localtimestamp";

/// `wanted` if it can be a name in every database, and else the nearest that can.
pub fn unique(taken: &mut Names, wanted: &str) -> String {
    let plain = shortened(&identifier(wanted)).replace("tallyfold_", "");
    let plain = plain.trim_start_matches('_');
    let numbered = (2..).map(|number| format!("{plain}{number}"));
    let as_it_is = (!wanted.contains("${")).then(|| wanted.into());
    let mut candidates = as_it_is.into_iter().chain([plain.into()]).chain(numbered);
    candidates.find(|name: &String| taken.add(name).is_ok()).expect("numbers don't run out")
}

pub fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

pub fn identifier(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty());
    Some(words.collect::<Vec<_>>().join("_")).filter(|it| !it.is_empty()).unwrap_or("field".into())
}

pub fn is_word_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub fn in_sql(name: &str) -> String {
    let is_plain = name.chars().all(is_word_letter)
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !SQL_WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(name));
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub fn key(name: &str) -> String {
    if name.chars().all(is_word_letter) { name.into() } else { quoted(name) }
}

pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Nobody knows yet which folder the file will be saved in.
pub fn absolute(path: &Path) -> String {
    quoted(&std::path::absolute(path).unwrap_or(path.into()).to_string_lossy())
}

/// A path as a value that no variable is put into.
pub fn quoted_path(path: &impl ToString) -> String {
    quoted(&path.to_string().replace("${", "$${"))
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}
