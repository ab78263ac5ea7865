//! The paths that a stream's fields read, as a tree.

use std::sync::Arc;

use crate::core::value::{Field, FieldSet, Raw, Row, Source, members};

/// A position in [`Wanted`]'s tree.
pub type PlaceId = u32;

/// The event as a whole.
pub const ROOT: PlaceId = 0;
/// The name of the event's type, which is under no other place.
pub const TYPE_NAME: PlaceId = 1;

pub struct Wanted {
    pub fields: Arc<[Field]>,
    places: Vec<Place>,
}

#[derive(Default)]
pub struct Place {
    /// The fields whose path ends here.
    pub here: FieldSet,
    /// The fields whose path goes on from here.
    pub below: FieldSet,
    pub children: Vec<(String, PlaceId)>,
    /// The usual case, kept at hand: one field here and none below.
    only: Option<(usize, Field)>,
}

impl Wanted {
    pub fn new(fields: Arc<[Field]>) -> Self {
        let mut places = vec![Place::default(), Place::default()];
        for (index, field) in fields.iter().enumerate() {
            let (mut at, path) = match &field.source {
                Source::Path(path) => (ROOT, &path[..]),
                Source::Schema => (TYPE_NAME, &[][..]),
                _ => continue,
            };
            for step in path {
                let next = places.len() as PlaceId;
                let place = &mut places[at as usize];
                place.below |= 1 << index;
                at = place.child(step.as_bytes()).unwrap_or(next);
                if at == next {
                    place.children.push((step.clone(), next));
                    places.push(Place::default());
                }
            }
            places[at as usize].here |= 1 << index;
        }
        for place in
            places.iter_mut().filter(|place| place.below == 0 && place.here.count_ones() == 1)
        {
            place.only = members(place.here).next().map(|index| (index, fields[index].clone()));
        }
        Self { fields, places }
    }

    #[inline]
    pub fn place(&self, id: PlaceId) -> &Place {
        &self.places[id as usize]
    }

    pub fn select(&self, test: impl Fn(&Field) -> bool) -> FieldSet {
        let chosen = self.fields.iter().enumerate().filter(|(_, field)| test(field));
        chosen.map(|(index, _)| 1 << index).sum()
    }

    /// Takes a value that no path can lead into.
    #[inline(always)]
    pub fn put(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        match &self.place(id).only {
            Some((index, field)) => row.put(*index, field, raw),
            None => self.put_in_all(id, raw, row),
        }
    }

    #[inline(never)]
    fn put_in_all(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        self.put_here(id, raw, row);
        if raw != Raw::Null {
            for index in members(self.place(id).below) {
                row.set_fault(index, format!("its path leads into {raw}, which has no fields"));
            }
        }
    }

    /// Takes a value for the fields that end here, and leaves those below to the caller.
    pub fn put_here(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        members(self.place(id).here).for_each(|index| row.put(index, &self.fields[index], raw));
    }
}

impl Place {
    #[inline]
    pub fn child(&self, name: &[u8]) -> Option<PlaceId> {
        self.children.iter().find(|(step, _)| step.as_bytes() == name).map(|(_, id)| *id)
    }

    #[inline]
    pub fn all(&self) -> FieldSet {
        self.here | self.below
    }
}
