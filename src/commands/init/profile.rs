//! What a sample says about each value in a topic's events.

use std::collections::HashSet;

use compact_str::CompactString;

use super::words::Name;
use crate::core::decode::{Format, Leaf, OwnedRecord};
use crate::core::value::{Field, FieldType, Path};

/// Stands for a value that no field can read. No text holds a NUL.
pub const UNREADABLE: &str = "\0";

pub struct Events<'a> {
    pub format: Format,
    pub unnest: Option<Path>,
    /// Each event's record.
    pub records: Vec<&'a OwnedRecord>,
    pub profiles: Vec<Profile>,
}

pub struct Profile {
    pub leaf: Leaf,
    pub name: Name,
    /// How it is read.
    pub field: Field,
    /// One for each event, as text.
    pub values: Vec<Option<CompactString>>,
    /// A text field would take each of its values.
    pub is_always_text: bool,
    /// Why it can have no use, if it can't.
    pub obstacle: Option<&'static str>,
    /// What was guessed about it.
    pub doubts: Vec<String>,
}

impl Events<'_> {
    pub fn retain(&mut self, is_kept: &[bool]) {
        fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
            let mut is_kept = is_kept.iter();
            items.retain(|_| is_kept.next() == Some(&true));
        }
        retain(&mut self.records, is_kept);
        self.profiles.iter_mut().for_each(|profile| retain(&mut profile.values, is_kept));
    }
}

impl Profile {
    pub fn new(leaf: Leaf) -> Self {
        let mut field = Field::at(leaf.path.clone(), leaf.field_type.unwrap_or(FieldType::Text));
        if let (FieldType::Decimal { scale, .. }, true) = (field.field_type, leaf.is_base64) {
            field.base64_scale = Some(scale);
        }
        let (name, values, doubts) = (Name::of(&leaf.path), Vec::new(), Vec::new());
        Self { leaf, name, field, values, is_always_text: true, obstacle: None, doubts }
    }

    pub fn present(&self) -> impl Iterator<Item = &str> {
        self.values.iter().flatten().map(CompactString::as_str)
    }

    /// The values that a number or a time would not take for null.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.present().filter(|text| !is_blank(text))
    }

    pub fn distinct(&self) -> usize {
        self.present().collect::<HashSet<_>>().len()
    }

    pub fn has_gaps(&self) -> bool {
        match self.field.field_type {
            FieldType::Text => self.present().count() < self.values.len(),
            _ => self.filled().count() < self.values.len(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.filled().count() * 2 < self.values.len()
    }

    pub fn is_in_element(&self) -> bool {
        !self.leaf.path.to_element().is_empty()
    }

    /// Whether each record's key is this value, as text or as Kafka's serializers write a number.
    pub fn is_record_key(&self, records: &[&OwnedRecord]) -> bool {
        self.values.iter().zip(records).all(|(value, record)| {
            let (Some(text), Some(key)) = (value, &record.key) else { return false };
            let is_binary = self.field.field_type == FieldType::Int
                && (text.parse().is_ok_and(|long: i64| long.to_be_bytes() == **key)
                    || text.parse().is_ok_and(|int: i32| int.to_be_bytes() == **key));
            is_binary || text.as_bytes() == key
        })
    }
}

pub fn is_blank(text: &str) -> bool {
    matches!(text, "" | "-")
}

/// A few malformed events must not decide what a value is.
pub fn is_nearly_all(part: usize, whole: usize) -> bool {
    part > 0 && part * 100 >= whole * 95
}

pub fn median(numbers: impl Iterator<Item = i64>) -> Option<i64> {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    numbers.get(numbers.len() / 2).copied()
}
