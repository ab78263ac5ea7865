//! From a record to its events.

use std::sync::Arc;

use super::envelope::Envelope;
use super::framing::OF_VALUE;
use super::part::PartReader;
use super::{Encoding, MAX_EVENT_BYTES, Record, RegistrySchemas, Undecoded, Wanted};
use crate::core::value::{Field, FieldSet, MAX_ELEMENTS, Root, Row, members, select};

/// Decodes one topic's records for one stream, on one thread.
pub struct Decoder {
    value: PartReader,
    envelope: Envelope,
    fields: Arc<[Field]>,
    with_default: FieldSet,
    /// With `unnest`: the object whose elements are being given.
    parent: Option<Box<Row>>,
    /// Of a record that holds several objects, the one that is read next.
    next_object: usize,
    /// The events of `parent` that are yet to be given.
    events_left: std::ops::Range<usize>,
}

/// What [`Decoder::decode`] found in a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// One event, which is in the row.
    InRow,
    /// So many calls of [`Decoder::next_event`] must follow. It is at least 1.
    Events(usize),
    /// An empty array.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    /// The event is in the row. It is the first of its object's, or shares that with the last one.
    InRow {
        begins_object: bool,
    },
    /// The object has no element to unnest.
    Nothing,
    Bad(String),
}

impl Decoder {
    /// `registry` is `None` when no registry is configured.
    pub fn new(
        encoding: &Encoding,
        fields: Arc<[Field]>,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        let wanted = Wanted::new(&fields, Root::Payload, encoding.unnest.as_ref());
        Self {
            value: PartReader::new(encoding, wanted, OF_VALUE, registry.clone()),
            envelope: Envelope::new(&encoding.key, &fields, registry),
            with_default: select(&fields, |field| field.default.is_some() && !field.is_computed()),
            parent: encoding.unnest.as_ref().map(|_| Box::new(Row::new(fields.len()))),
            next_object: 0,
            events_left: 0..0,
            fields,
        }
    }

    /// Gives `$topic` its value.
    pub fn of_topic(mut self, topic: &str) -> Self {
        self.envelope.topic = topic.into();
        self
    }

    pub fn new_row(&self) -> Row {
        Row::new(self.fields.len())
    }

    /// The record must be no tombstone. In an event's row, defaults are applied; a field that is
    /// null or absent stays null, and one of the wrong type is a fault.
    #[inline(always)]
    pub fn decode(&mut self, record: &impl Record, row: &mut Row) -> Result<Contents, Undecoded> {
        let payload = record.payload().unwrap_or_default();
        if payload.len() > MAX_EVENT_BYTES {
            return Err(Undecoded::Bad("the event is larger than the limit of 16 MiB".into()));
        }
        let target = self.parent.as_deref_mut().unwrap_or(row);
        target.clear();
        let objects = self.value.read_value(payload, record, target)?;
        self.envelope.read(record, target)?;
        if objects.is_some() || self.parent.is_some() {
            return self.count_events(objects, record);
        }
        self.complete(row);
        Ok(Contents::InRow)
    }

    /// No event is given unless all of them can be, so a record is never half counted.
    #[inline(never)]
    fn count_events(
        &mut self,
        objects: Option<usize>,
        record: &impl Record,
    ) -> Result<Contents, Undecoded> {
        let count = match (objects, &self.parent) {
            (Some(objects), None) => objects,
            (Some(objects), Some(_)) => {
                let mut count = 0;
                for object in 0..objects {
                    count += self.unnest_object(object, record).unwrap_or(1).max(1);
                }
                count
            }
            (None, _) => self.events_of_parent().map_err(Undecoded::Bad)?,
        };
        self.next_object = 0;
        self.events_left = 0..if objects.is_none() { count } else { 0 };
        match count {
            0 => Ok(Contents::Nothing),
            1..=MAX_ELEMENTS => Ok(Contents::Events(count)),
            _ => Err(Undecoded::Bad(too_many())),
        }
    }

    /// `record` is the one that was decoded last.
    #[inline]
    pub fn next_event(&mut self, record: &impl Record, row: &mut Row) -> Element {
        if self.events_left.is_empty() {
            self.next_object += 1;
            let object = self.next_object - 1;
            let count = match self.parent {
                Some(_) => self.unnest_object(object, record),
                None => read_object(&mut self.value, &mut self.envelope, object, record, row)
                    .map(|()| 1),
            };
            match count {
                Ok(0) => return Element::Nothing,
                Ok(count) => self.events_left = 0..count,
                Err(cause) => return Element::Bad(cause),
            }
        }
        let event = self.events_left.next().unwrap_or_default();
        self.parent.iter().for_each(|parent| row.become_event(parent, event));
        self.complete(row);
        Element::InRow { begins_object: event == 0 }
    }

    /// Hands on the row of each event that has one, for a caller that counts nothing.
    pub fn for_each_row(
        &mut self,
        record: &impl Record,
        row: &mut Row,
        mut each: impl FnMut(&Row),
    ) -> Result<(), Undecoded> {
        match record.payload().map(|_| self.decode(record, row)).transpose()? {
            None | Some(Contents::Nothing) => {}
            Some(Contents::InRow) => each(row),
            Some(Contents::Events(count)) => (0..count).for_each(|_| {
                if let Element::InRow { .. } = self.next_event(record, row) {
                    each(row);
                }
            }),
        }
        Ok(())
    }

    fn unnest_object(&mut self, object: usize, record: &impl Record) -> Result<usize, String> {
        let parent = self.parent.as_deref_mut().expect("the stream has `unnest`");
        read_object(&mut self.value, &mut self.envelope, object, record, parent)?;
        self.events_of_parent()
    }

    fn events_of_parent(&mut self) -> Result<usize, String> {
        let finds = &mut self.parent.as_deref_mut().expect("the stream has `unnest`").finds;
        match (finds.event_count(), finds.unnest_fault.take()) {
            _ if finds.has_too_many() => Err(too_many()),
            (0, Some(cause)) => Err(cause),
            (count, _) => Ok(count),
        }
    }

    #[inline(always)]
    fn complete(&self, row: &mut Row) {
        if row.finds.is_used() {
            row.settle();
        }
        if self.with_default == 0 {
            return;
        }
        for index in members(self.with_default & !(row.present() | row.faulty())) {
            if let Some(default) = &self.fields[index].default {
                row.set(index, default.get());
            }
        }
    }
}

fn read_object(
    value: &mut PartReader,
    envelope: &mut Envelope,
    object: usize,
    record: &impl Record,
    row: &mut Row,
) -> Result<(), String> {
    row.clear();
    value.read_object(object, row)?;
    // The key's schema was there when the record was decoded, unless it was an unknown one.
    envelope.read(record, row).map_err(|_| "the registry has no schema for the key".into())
}

pub(super) fn too_many() -> String {
    format!("the record holds more than the limit of {MAX_ELEMENTS} elements")
}
