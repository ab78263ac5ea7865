//! Values that may not be their field's: a better path may give one too, or they belong to one
//! element of an array. They wait here until the whole record has been read.

use std::ops::Range;

use super::{MAX_ELEMENTS, Root, Value};

/// Where a value was found.
#[derive(Clone, Copy)]
pub struct Origin {
    pub field: usize,
    /// The lowest wins.
    pub rank: u32,
    /// The decoder's number for that spot within the record's part.
    pub place: u32,
    pub root: Root,
}

#[derive(Default)]
pub struct Finds {
    all: Vec<Find>,
    text: Vec<u8>,
    faults: Vec<String>,
    /// The record, then each element as it was entered. Empty while nothing was found.
    scopes: Vec<Scope>,
    current: usize,
    /// The scopes that are events.
    events: Vec<usize>,
    /// Why the record has no events, other than that its array is empty or absent.
    pub unnest_fault: Option<String>,
    /// How many texts lie around the value that is being read.
    pub text_depth: u8,
}

struct Find {
    origin: Origin,
    value: Found,
    /// The one before it in its scope.
    previous: Option<usize>,
}

enum Found {
    Plain(Value<'static>),
    Text(Range<usize>),
    Fault(usize),
}

#[derive(Default)]
struct Scope {
    outer: Option<usize>,
    last_find: Option<usize>,
    /// How many events came before it.
    first_event: usize,
    /// The place of the elements that it has taken.
    elements: Option<u32>,
}

impl Finds {
    #[inline]
    pub fn is_used(&self) -> bool {
        !self.scopes.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.text.clear();
        self.faults.clear();
        self.scopes.clear();
        self.events.clear();
        (self.current, self.unnest_fault) = (0, None);
    }

    #[inline]
    fn scope(&mut self) -> &mut Scope {
        if self.scopes.is_empty() {
            self.scopes.push(Scope::default());
        }
        &mut self.scopes[self.current]
    }

    #[inline]
    pub fn add(&mut self, origin: Origin, value: Result<Value<'_>, String>) {
        let value = match value.map(Value::into_plain) {
            Ok(Ok(Value::Null)) => return,
            Ok(Ok(plain)) => Found::Plain(plain),
            Ok(Err(text)) => {
                self.text.extend_from_slice(text);
                Found::Text(self.text.len() - text.len()..self.text.len())
            }
            Err(cause) => {
                self.faults.push(cause);
                Found::Fault(self.faults.len() - 1)
            }
        };
        let at = self.all.len();
        let previous = self.scope().last_find.replace(at);
        self.all.push(Find { origin, value, previous });
    }

    pub fn has_any_of(&self, field: usize) -> bool {
        self.all.iter().any(|find| find.origin.field == field)
    }

    /// Forgets what the present scope has found at some places of one part.
    pub fn forget(&mut self, root: Root, is_among: impl Fn(u32) -> bool) {
        let (mut next, mut kept) = (self.scope().last_find, None);
        while let Some(find) = next.map(|at| &mut self.all[at]) {
            let at = std::mem::replace(&mut next, find.previous);
            if find.origin.root != root || !is_among(find.origin.place) {
                find.previous = std::mem::replace(&mut kept, at);
            }
        }
        let scope = &mut self.scopes[self.current];
        scope.last_find = kept;
        if scope.elements.take_if(|place| root == Root::Payload && is_among(*place)).is_some() {
            self.events.truncate(scope.first_event);
        }
    }

    pub fn note_unnest_fault(&mut self, cause: impl FnOnce() -> String) {
        self.scope();
        self.unnest_fault.get_or_insert_with(cause);
    }

    /// Whether to read an array whose elements have this place. Of two that both fit the path to
    /// unnest, the one with the lower place is taken.
    pub fn begin_array(&mut self, elements: u32) -> bool {
        let scope = self.scope();
        if scope.elements.is_some_and(|taken| taken < elements) {
            return false;
        }
        scope.elements = Some(elements);
        let first_event = scope.first_event;
        self.events.truncate(first_event);
        true
    }

    /// False if there are too many. Else what is found belongs to the element until it is left.
    #[inline]
    pub fn enter_element(&mut self, is_event: bool) -> bool {
        if self.has_too_many() {
            return false;
        }
        let outer = Some(std::mem::replace(&mut self.current, self.scopes.len()));
        self.events.extend(is_event.then_some(self.current));
        self.scopes.push(Scope { outer, first_event: self.events.len(), ..Scope::default() });
        true
    }

    #[inline]
    pub fn leave_element(&mut self) {
        self.current = self.scopes[self.current].outer.unwrap_or(0);
    }

    pub fn has_too_many(&self) -> bool {
        self.scopes.len() > MAX_ELEMENTS + 1
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.text.capacity()
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// All that was found for an event, or else for the record itself.
    #[inline]
    pub(super) fn of(
        &self,
        event: Option<usize>,
    ) -> impl Iterator<Item = (Origin, Result<Value<'_>, &str>)> {
        let innermost = self.scopes.get(event.map_or(0, |event| self.events[event]));
        let scopes = std::iter::successors(innermost, |scope| Some(&self.scopes[scope.outer?]));
        let find = |at: Option<usize>| Some(&self.all[at?]);
        let finds = scopes.flat_map(move |scope| {
            std::iter::successors(find(scope.last_find), move |it| find(it.previous))
        });
        finds.map(|Find { origin, value, .. }| {
            let value = match value {
                Found::Plain(value) => Ok(*value),
                Found::Text(range) => Ok(Value::Text(&self.text[range.clone()])),
                Found::Fault(at) => Err(self.faults[*at].as_str()),
            };
            (*origin, value)
        })
    }
}
