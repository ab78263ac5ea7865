//! The fields of one decoded event.

use bumpalo::Bump;

use super::{Field, FieldSet, Raw, Value, members};

/// One event's fields, by their position in the stream. It is reused, so that an event allocates
/// nothing.
pub struct Row {
    slots: Vec<FieldValue>,
    text: Vec<u8>,
    /// The low and high half of a set, since setting a bit of a `u128` takes several instructions.
    present: [u64; 2],
    faulty: FieldSet,
    faults: Vec<String>,
    spare: String,
    scratch: Bump,
}

#[derive(Clone, Copy)]
enum FieldValue {
    Plain(Value<'static>),
    Text { start: usize, end: usize },
}

const NULL: FieldValue = FieldValue::Plain(Value::Null);

impl Row {
    pub fn new(fields: usize) -> Self {
        Self {
            slots: vec![NULL; fields],
            text: Vec::new(),
            present: [0; 2],
            faulty: 0,
            faults: vec![String::new(); fields],
            spare: String::new(),
            scratch: Bump::new(),
        }
    }

    /// Makes every field null.
    #[inline]
    pub fn clear(&mut self) {
        self.slots.fill(NULL);
        self.text.clear();
        self.present = [0; 2];
        self.faulty = 0;
        self.scratch.reset();
    }

    /// Converts what a producer sent to the type of `field`, which is at position `index`, and
    /// keeps the value or the fault.
    #[inline(always)]
    pub fn put(&mut self, index: usize, field: &Field, raw: Raw<'_>) {
        match field.convert_quickly(raw) {
            Some(value) => self.set(index, value),
            None => self.put_slowly(index, field, raw),
        }
    }

    #[inline(never)]
    fn put_slowly(&mut self, index: usize, field: &Field, raw: Raw<'_>) {
        if let Some(value) = field.convert_usual(raw) {
            return self.set(index, value);
        }
        let mut spare = std::mem::take(&mut self.spare);
        match field.convert(raw, &mut spare) {
            Ok(value) => self.set(index, value),
            Err(cause) => self.set_fault(index, cause),
        }
        self.spare = spare;
    }

    /// Makes these fields null again.
    pub fn unset(&mut self, fields: FieldSet) {
        members(fields & self.present()).for_each(|field| self.slots[field] = NULL);
        self.present[0] &= !fields as u64;
        self.present[1] &= (!fields >> 64) as u64;
        self.faulty &= !fields;
    }

    #[inline(always)]
    pub fn set(&mut self, field: usize, value: Value<'_>) {
        self.slots[field] = match value.into_plain() {
            Ok(Value::Null) => return,
            Ok(plain) => FieldValue::Plain(plain),
            Err(text) => {
                let start = self.text.len();
                self.text.extend_from_slice(text);
                FieldValue::Text { start, end: self.text.len() }
            }
        };
        self.present[field / 64 % 2] |= 1 << (field % 64);
    }

    /// Notes that the field is there but can't be read as its type. Only the rollups that use it
    /// reject the event.
    #[cold]
    pub fn set_fault(&mut self, field: usize, cause: String) {
        self.faulty |= 1 << field;
        self.faults[field] = cause;
    }

    #[inline(always)]
    pub fn get(&self, field: usize) -> Value<'_> {
        match self.slots[field] {
            FieldValue::Plain(value) => value,
            FieldValue::Text { start, end } => Value::Text(&self.text[start..end]),
        }
    }

    /// The fields that are not null.
    #[inline]
    pub fn present(&self) -> FieldSet {
        FieldSet::from(self.present[0]) | FieldSet::from(self.present[1]) << 64
    }

    #[inline]
    pub fn faulty(&self) -> FieldSet {
        self.faulty
    }

    /// Why a field of [`Row::faulty`] could not be read. It does not name the field.
    pub fn fault(&self, field: usize) -> &str {
        &self.faults[field]
    }

    /// Room for text that expressions compute; it is freed with the event.
    #[inline]
    pub fn scratch(&self) -> &Bump {
        &self.scratch
    }
}
