//! The fields of one decoded event.

use bumpalo::Bump;

use super::{Field, FieldSet, Finds, Origin, Raw, Value, members};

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
    pub finds: Finds,
    /// For each field that a find has filled, that find's rank.
    ranks: Vec<u32>,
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
            finds: Finds::default(),
            ranks: vec![0; fields],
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
        if self.finds.is_used() {
            self.finds.clear();
        }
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
        match field.convert_unless_blank(raw, &mut spare) {
            Ok(value) => self.set(index, value),
            Err(cause) => self.set_fault(index, cause),
        }
        self.spare = spare;
    }

    /// Like [`Row::put`], for a value that may not be the field's in the end.
    #[inline]
    pub fn offer(&mut self, origin: Origin, field: &Field, raw: Raw<'_>) {
        let value = match field.convert_quickly(raw).or_else(|| field.convert_usual(raw)) {
            Some(value) => Ok(value),
            None => field.convert_unless_blank(raw, &mut self.spare),
        };
        self.finds.add(origin, value);
    }

    /// Gives each field that is still null the best of the record's finds.
    #[inline(never)]
    pub fn settle(&mut self) {
        let finds = std::mem::take(&mut self.finds);
        self.take_best(&finds, None);
        self.finds = finds;
    }

    /// Becomes one of the events of a record with an unnested array.
    pub fn become_event(&mut self, record: &Self, event: usize) {
        self.clear();
        self.slots.copy_from_slice(&record.slots);
        self.text.extend_from_slice(&record.text);
        self.present = record.present;
        members(record.faulty)
            .for_each(|field| self.set_fault(field, record.faults[field].clone()));
        self.take_best(&record.finds, Some(event));
    }

    #[inline]
    fn take_best(&mut self, finds: &Finds, event: Option<usize>) {
        let settled = self.present() | self.faulty;
        for (Origin { field, rank, .. }, value) in finds.of(event) {
            if (self.present() | self.faulty) >> field & 1 == 1 {
                if settled >> field & 1 == 1 || self.ranks[field] <= rank {
                    continue;
                }
                self.unset(1 << field);
            }
            self.ranks[field] = rank;
            match value {
                Ok(value) => self.set(field, value),
                Err(cause) => self.set_fault(field, cause.into()),
            }
        }
    }

    /// The room that its largest event took.
    pub fn text_bytes(&self) -> usize {
        self.text.capacity() + self.finds.text_bytes()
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
