//! A stream's `fields` as text: those that are used, and in comments those that are left out.

use super::choose::Choice;
use super::envelope::OUTSIDE_THE_ROW;
use super::numbers::Quantity;
use super::profile::Profile;
use super::spelling::{key, list, quoted, quoted_path, unique};
use super::words::is_wrapper;
use crate::config::Names;
use crate::core::value::{FieldType, Path, Root, Step};

const MAX_UNUSED_LISTED: usize = 60;

/// A name for each profile. Those that are used choose first.
pub fn names(choice: &Choice, columns: &mut Names) -> Vec<String> {
    let mut names = vec![String::new(); choice.profiles.len()];
    for at in choice.used().into_iter().chain(0..names.len()) {
        if names[at].is_empty() {
            names[at] = unique(columns, &short_name(&choice.profiles[at].leaf.path));
        }
    }
    names
}

/// Without the envelopes and the array that lead to it.
fn short_name(path: &Path) -> String {
    let steps = &path.steps[path.to_element().len()..];
    let own =
        Path { root: path.root, steps: if steps.is_empty() { &path.steps } else { steps }.into() };
    let keys = Vec::from_iter(own.keys());
    let wrappers = keys.iter().rev().skip(1).rev().take_while(|key| is_wrapper(key)).count();
    let name = keys[wrappers..].join("_");
    match path.root {
        Root::Headers => name.trim_start_matches("ce_").replace('-', "_"),
        Root::Key => format!("key_{name}").trim_end_matches('_').into(),
        _ => name,
    }
}

pub fn used(choice: &Choice, names: &[String]) -> String {
    let lines = choice.used().into_iter().map(|at| {
        let (profile, mut remarks) = (&choice.profiles[at], choice.profiles[at].doubts.clone());
        let mut role = Role::Other;
        if choice.keys.contains(&at) {
            role = Role::Key;
            remarks.push(format!("distinct values in the sample: {}", profile.distinct()));
        } else if choice.time() == Some(at) {
            role = Role::Time;
            remarks.extend(profile.has_gaps().then(|| match profile.field.is_local {
                true => "some sampled events lack it, and are rejected".into(),
                false => "where an event lacks it, the record's timestamp stands in".into(),
            }));
        } else if choice.numbers.contains(&(at, Quantity::Unnamed)) {
            remarks.push("its name does not say that it adds up: does it?".into());
        }
        line(&names[at], profile, role, &remarks)
    });
    lines.collect()
}

/// A stream that unnests lists only its elements' values, if another stream has the rest.
pub fn unused(choice: &Choice, names: &[String], only_elements: bool) -> String {
    let used = choice.used();
    let unused = choice.profiles.iter().enumerate().filter(|(at, _)| !used.contains(at));
    let (outside, unused): (Vec<_>, Vec<_>) = unused
        .filter(|(_, profile)| !only_elements || profile.is_in_element())
        .partition(|(_, profile)| profile.obstacle == Some(OUTSIDE_THE_ROW));
    let mut text = String::from(if unused.is_empty() { "" } else { "# Left out:\n" });
    for (at, profile) in unused.iter().take(MAX_UNUSED_LISTED) {
        let remarks = Vec::from_iter(profile.obstacle.map(String::from));
        text += &format!("# {}", line(&names[*at], profile, Role::Other, &remarks));
    }
    if unused.len() > MAX_UNUSED_LISTED {
        text += &format!("# and {} more\n", unused.len() - MAX_UNUSED_LISTED);
    }
    if !outside.is_empty() {
        text += &format!("# Also left out: what is {OUTSIDE_THE_ROW}.\n");
    }
    text
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Time,
    Key,
    Other,
}

fn line(name: &str, profile: &Profile, role: Role, remarks: &[String]) -> String {
    let Profile { field, leaf, .. } = profile;
    let may_be_null = leaf.nullable || profile.has_gaps();
    let mark = if may_be_null && role == Role::Other { "?" } else { "" };
    let field_type = format!("\"{}{mark}\"", field.field_type);
    let from = match role == Role::Time && profile.has_gaps() && !field.is_local {
        true => Some(list([&leaf.path, &Path::of_root(Root::Timestamp)].map(quoted_path))),
        false => (Path::of_name(name) != leaf.path).then(|| quoted_path(&leaf.path)),
    };
    let default = match field.field_type {
        FieldType::Text => "\"\"",
        FieldType::Bool => "false",
        _ => "0",
    };
    let details = [
        ("from", from),
        ("default", (may_be_null && role == Role::Key).then(|| default.into())),
        ("encoding", field.base64_scale.map(|_| quoted("base64"))),
        ("format", field.time_format.as_deref().map(quoted)),
        ("time_zone", field.time_zone.as_ref().and_then(|zone| zone.iana_name()).map(quoted)),
        ("local", field.is_local.then(|| "true".into())),
    ];
    let details =
        details.into_iter().filter_map(|(key, value)| Some(format!(", {key} = {}", value?)));
    let value = match details.collect::<String>() {
        details if details.is_empty() => field_type,
        details => format!("{{ type = {field_type}{details} }}"),
    };
    let remark =
        if remarks.is_empty() { String::new() } else { format!(" # {}", remarks.join("; ")) };
    format!("{} = {value}{remark}\n", key(name))
}

/// The path of the array whose elements are at `elements`.
pub fn array_of(elements: &[Step]) -> Path {
    Path {
        root: Root::Payload,
        steps: elements.strip_suffix(&[Step::Each]).unwrap_or(elements).into(),
    }
}
