//! The registry's rules that change values. None is run, so a field that one changes is refused.

use super::Wanted;
use crate::core::value::Row;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Those without which a value is not the one that its writer meant.
    pub for_readers: Vec<Rule>,
    /// The label of one that a writer has to run.
    pub for_writers: Option<String>,
    /// Tags, by a pattern of the full names of fields.
    pub tags: Vec<(String, Vec<String>)>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    /// Its name and type, for messages.
    pub label: String,
    pub reach: Reach,
    pub keeps_nulls: bool,
}

#[derive(Clone, Debug)]
pub enum Reach {
    /// Any path, even one that the schema lacks.
    Event,
    /// The fields with one of the tags, if any is listed, and with the name, if that is given.
    Fields { tags: Vec<String>, name: Option<String> },
}

/// A field of a writer's schema.
pub(super) struct SchemaField {
    pub full_name: String,
    /// Those written in the schema. `None` if they can't be found out.
    pub tags: Option<Vec<String>>,
}

/// The stream's fields that one schema's rules change, each by its position.
#[derive(Clone, Default)]
pub(super) struct Refusals(Vec<(usize, Rule)>);

impl Rules {
    /// The first rule that changes a value which one of these fields holds.
    pub(super) fn on(&self, holders: impl FnOnce() -> Vec<SchemaField>) -> Option<&Rule> {
        let holders = if self.for_readers.is_empty() { Vec::new() } else { holders() };
        self.for_readers.iter().find(|rule| match &rule.reach {
            Reach::Event => true,
            Reach::Fields { tags, name } => holders.iter().any(|field| {
                name.as_ref().is_none_or(|name| field.full_name.ends_with(&format!(".{name}")))
                    && (tags.is_empty() || tags.iter().any(|tag| self.has_tag(field, tag)))
            }),
        })
    }

    /// `holders` gives the schema's fields in which a path can end.
    pub(super) fn refusals(
        &self,
        wanted: &Wanted,
        holders: impl Fn(&[String]) -> Vec<SchemaField>,
    ) -> Refusals {
        let refused = (wanted.spellings.iter())
            .filter_map(|(field, keys)| Some((*field, self.on(|| holders(keys))?.clone())));
        Refusals(refused.collect())
    }

    fn has_tag(&self, field: &SchemaField, tag: &String) -> bool {
        let by_pattern = |(pattern, tags): &(String, Vec<String>)| {
            tags.contains(tag) && matches_pattern(&field.full_name, pattern)
        };
        field.tags.as_ref().is_none_or(|own| own.contains(tag)) || self.tags.iter().any(by_pattern)
    }
}

impl Refusals {
    /// Replaces what was read into these fields by a fault.
    #[inline(always)]
    pub fn apply(&self, row: &mut Row) {
        if !self.0.is_empty() {
            self.set_faults(row);
        }
    }

    #[cold]
    fn set_faults(&self, row: &mut Row) {
        for (field, Rule { label, keeps_nulls, .. }) in &self.0 {
            let is_there = (row.present() | row.faulty()) >> field & 1 == 1;
            if !keeps_nulls || is_there || row.finds.has_any_of(*field) {
                row.unset(1 << field);
                let cause = format!("the registry's rule {label} changes it, and no rule is run");
                row.set_fault(*field, cause);
            }
        }
    }
}

/// Confluent's wildcards: `?` and `*` stay between two dots, and `**` does not.
fn matches_pattern(name: &str, pattern: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    // For each length, whether the pattern so far matches that much of the name.
    let mut matched = vec![false; name.len() + 1];
    matched[0] = true;
    let pattern = pattern.replace("**.*", "**");
    let mut signs = pattern.chars().peekable();
    while let Some(sign) = signs.next() {
        if sign == '*' {
            let passes_dots = signs.next_if_eq(&'*').is_some();
            for (at, letter) in name.iter().enumerate() {
                matched[at + 1] |= matched[at] && (passes_dots || *letter != '.');
            }
            continue;
        }
        let literal = if sign == '\\' { signs.next() } else { Some(sign).filter(|it| *it != '?') };
        for (at, letter) in name.iter().enumerate().rev() {
            matched[at + 1] = matched[at] && literal.map_or(*letter != '.', |it| it == *letter);
        }
        matched[0] = false;
    }
    matched[name.len()]
}

/// The strings of a `confluent:tags` property.
pub(super) fn tags_in(property: Option<&serde_json::Value>) -> Vec<String> {
    let tags = property.and_then(|tags| tags.as_array()).into_iter().flatten();
    tags.filter_map(|tag| tag.as_str().map(String::from)).collect()
}

/// Holds a field's tags in Avro and in JSON Schema.
pub(super) const TAGS_PROPERTY: &str = "confluent:tags";
