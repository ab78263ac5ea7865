//! What becomes of a value that a reader meets at a wanted place, whatever its format.

use std::collections::VecDeque;
use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::decimal::with_decimal;
use super::json;
use super::wanted::{Onward, PlaceId, Reading, Wanted};
use crate::core::value::{Field, Origin, Raw, Row, members};

impl Wanted {
    /// Takes a value that holds no others, unless it is JSON in text.
    #[inline(always)]
    pub fn put(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        match &self.place(id).only {
            Some((index, field)) => row.put(*index, field, raw),
            None => self.put_in_all(id, raw, row),
        }
    }

    #[inline(never)]
    fn put_in_all(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        if self.place(id).leads_on() {
            self.go_into(id, raw, row);
        }
        self.put_here(id, raw, row);
    }

    pub fn go_into(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        let why = match raw {
            Raw::Null => return,
            Raw::Text(text) => match json::read_inside(text, id, self, row) {
                Ok(()) => return,
                Err(why) => why,
            },
            _ => "has no parts",
        };
        let place = self.place(id);
        for onward in [place.by_key, place.by_item] {
            self.misfit(id, onward, format_args!("{raw}, which {why}"), row);
        }
    }

    /// Takes a value for the fields that end here, and leaves those below to the caller.
    #[inline]
    pub fn put_here(&self, id: PlaceId, raw: Raw<'_>, row: &mut Row) {
        self.put_for_each(id, |_| raw, row);
    }

    #[inline]
    pub fn put_for_each<'a>(&self, id: PlaceId, raw: impl Fn(&Field) -> Raw<'a>, row: &mut Row) {
        let place = self.place(id);
        for Reading { origin, is_direct } in &place.here {
            let field = &self.fields[origin.field];
            let mut put = |raw: Raw<'_>| match is_direct {
                true => row.put(origin.field, field, raw),
                false => row.offer(*origin, field, raw),
            };
            match (raw(field), field.base64_scale) {
                (Raw::Text(text), Some(scale)) if !matches!(text, b"" | b"-") => {
                    with_base64_decimal(text, place.scale.unwrap_or(scale.into()), put)
                }
                (raw, _) => put(raw),
            }
        }
    }

    /// The caller reads its members, and gives the fields that end here their value.
    #[inline]
    pub fn meet_object(&self, id: PlaceId, what: &str, row: &mut Row) {
        self.misfit(id, self.place(id).by_item, format_args!("{what}, which is no array"), row);
    }

    /// For an object that stands for no value. The caller reads its members.
    pub fn put_object(&self, id: PlaceId, what: &'static str, row: &mut Row) {
        self.meet_object(id, what, row);
        self.put_here(id, Raw::Other(what), row);
    }

    /// Like [`Wanted::meet_object`]. It gives the place of the elements if each is to be read.
    pub fn meet_array(&self, id: PlaceId, row: &mut Row) -> Option<PlaceId> {
        let place = self.place(id);
        let what = "an array; follow it with an index such as [0], or with [] and set `unnest`";
        self.misfit(id, place.by_key, what, row);
        place.elements.filter(|elements| row.finds.begin_array(*elements))
    }

    /// Whether to read the next element at its place. If so, [`Wanted::leave_element`] follows.
    #[inline]
    pub fn enter_element(&self, elements: PlaceId, row: &mut Row) -> bool {
        row.finds.enter_element(self.place(elements).is_event)
    }

    #[inline]
    pub fn leave_element(&self, row: &mut Row) {
        row.finds.leave_element();
    }

    /// Forgets what was read here and below, since an equal key follows.
    #[inline]
    pub fn unset(&self, id: PlaceId, row: &mut Row) {
        row.unset(self.place(id).direct);
        if row.finds.is_used() {
            row.finds.forget(self.root, |place| self.is_within(place, id));
        }
    }

    /// Nothing here or below can be read.
    #[cold]
    pub fn spoil(&self, id: PlaceId, cause: &str, row: &mut Row) {
        self.unset(id, row);
        let place = self.place(id);
        place.here.iter().for_each(|it| row.finds.add(it.origin, Err(cause.into())));
        for onward in [place.by_key, place.by_item] {
            self.fault_onward(id, onward, cause, row);
        }
    }

    #[inline]
    fn misfit(&self, id: PlaceId, onward: Onward, what: impl Display, row: &mut Row) {
        if onward != Onward::default() {
            self.fault_onward(id, onward, &format!("its path leads into {what}"), row);
        }
    }

    /// The event may still have the value under another spelling, so this ranks last.
    #[cold]
    fn fault_onward(&self, place: PlaceId, onward: Onward, cause: &str, row: &mut Row) {
        for field in members(onward.fields) {
            row.finds
                .add(Origin { field, rank: u32::MAX, place, root: self.root }, Err(cause.into()));
        }
        if onward.unnests {
            row.finds.note_unnest_fault(|| format!("{} can't be unnested: {cause}", self.unnest));
        }
    }
}

pub fn with_base64_decimal(text: &[u8], scale: i64, put: impl FnOnce(Raw<'_>)) {
    match BASE64_STANDARD.decode(text) {
        Ok(units) => with_decimal(&units, scale, put),
        Err(_) => put(Raw::Other("text that is not base64")),
    }
}

/// Picks the items that indexes name from an array whose length is not known.
pub struct Picker<'a, T> {
    indexes: &'a [(i32, PlaceId)],
    seen: i32,
    from_start: Vec<(usize, T)>,
    last: VecDeque<T>,
    kept_at_end: usize,
}

impl<'a, T: Copy> Picker<'a, T> {
    pub fn new(indexes: &'a [(i32, PlaceId)]) -> Self {
        let lowest = indexes.iter().map(|(index, _)| *index).fold(0, i32::min);
        let kept_at_end = lowest.unsigned_abs() as usize;
        Self { indexes, seen: 0, from_start: Vec::new(), last: VecDeque::new(), kept_at_end }
    }

    #[inline]
    pub fn note(&mut self, item: T) {
        let wanted = self.indexes.iter().position(|(index, _)| *index == self.seen);
        self.from_start.extend(wanted.map(|at| (at, item)));
        self.seen += 1;
        if self.kept_at_end > 0 {
            self.last.truncate(self.kept_at_end - 1);
            self.last.push_front(item);
        }
    }

    /// Each with its position among the indexes.
    pub fn picked(self) -> impl Iterator<Item = (usize, T)> {
        let from_end = self.indexes.iter().enumerate().filter_map(move |(at, (index, _))| {
            Some((at, *self.last.get(usize::try_from(-1 - index).ok()?)?))
        });
        self.from_start.into_iter().chain(from_end)
    }
}
