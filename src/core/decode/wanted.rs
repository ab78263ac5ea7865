//! The paths that a stream's fields read in one part of a record, as a tree. A path with dots is
//! in it once for each way in which an event can spell it.

use std::sync::Arc;

use crate::core::value::{Field, FieldSet, Origin, Path, Root, Step};

/// A position in [`Wanted`]'s tree.
pub type PlaceId = u32;

/// The part as a whole.
pub const ROOT: PlaceId = 0;
/// The name of the event's type, which is under no other place.
pub const TYPE_NAME: PlaceId = 1;

/// Each dot doubles a path's spellings, so in one with more only a single key may hold dots.
const MAX_FREE_DOTS: usize = 7;
const MAX_SPELLINGS: u32 = 1 << 12;

pub struct Wanted {
    pub root: Root,
    pub fields: Arc<[Field]>,
    /// The keys of each spelling, with its field.
    pub spellings: Vec<(usize, Vec<String>)>,
    /// The path to unnest, for messages.
    pub unnest: String,
    places: Vec<Place>,
}

#[derive(Default)]
pub struct Place {
    parent: Option<PlaceId>,
    /// The paths that end here.
    pub here: Vec<Reading>,
    pub children: Vec<(String, PlaceId)>,
    pub indexes: Vec<(i32, PlaceId)>,
    /// The place of each element, if this array is unnested.
    pub elements: Option<PlaceId>,
    /// What goes on from here by a key, and what by an index or `[]`.
    pub by_key: Onward,
    pub by_item: Onward,
    /// The fields that are filled directly, here or below.
    pub direct: FieldSet,
    pub is_event: bool,
    /// The scale of a decimal in base64, if the event's own schema gives it.
    pub scale: Option<i64>,
    /// The usual case, kept at hand: one direct reading here and none below.
    pub only: Option<(usize, Field)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Onward {
    pub fields: FieldSet,
    pub unnests: bool,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub origin: Origin,
    /// It wins over all others and is the same for each element, so it need not wait.
    pub is_direct: bool,
}

impl Wanted {
    pub fn new(fields: &Arc<[Field]>, root: Root, unnest: Option<&Path>) -> Self {
        let mut wanted = Self {
            root,
            fields: fields.clone(),
            spellings: Vec::new(),
            unnest: unnest.map(Path::to_string).unwrap_or_default(),
            places: vec![Place::default(), Place::default()],
        };
        // Its places come first, so that a better spelling has a lower one.
        for steps in unnest.into_iter().flat_map(spellings) {
            let place = wanted.add_path(&steps, Onward { fields: 0, unnests: true }, 0);
            wanted.places[place as usize].is_event = true;
        }
        for (field, paths) in fields.iter().map(Field::paths).enumerate() {
            for (choice, path) in (0..).zip(paths) {
                match path.root {
                    Root::Schema if root == Root::Payload => {
                        wanted.add_reading(field, choice * MAX_SPELLINGS, None)
                    }
                    other if other != root => {}
                    _ => (choice * MAX_SPELLINGS..)
                        .zip(spellings(path))
                        .for_each(|(rank, steps)| wanted.add_reading(field, rank, Some(steps))),
                }
            }
        }
        for place in wanted.places.iter_mut().filter(|place| !place.leads_on()) {
            if let [Reading { origin: Origin { field, .. }, is_direct: true }] = place.here[..] {
                let plain = Some(&fields[field]).filter(|it| it.base64_scale.is_none());
                place.only = plain.map(|it| (field, it.clone()));
            }
        }
        wanted
    }

    /// With no steps it reads the type's name.
    fn add_reading(&mut self, field: usize, rank: u32, steps: Option<Vec<Step>>) {
        let is_direct = rank == 0 && !steps.iter().flatten().any(|step| *step == Step::Each);
        let direct = FieldSet::from(is_direct) << field;
        let mut place = TYPE_NAME;
        if let Some(steps) = steps {
            place = self.add_path(&steps, Onward { fields: 1 << field, unnests: false }, direct);
            let path = Path { root: Root::Payload, steps };
            self.spellings.push((field, path.keys().map(String::from).collect()));
        }
        let end = &mut self.places[place as usize];
        end.here
            .push(Reading { origin: Origin { field, rank, place, root: self.root }, is_direct });
        end.direct |= direct;
    }

    fn add_path(&mut self, steps: &[Step], goes_on: Onward, direct: FieldSet) -> PlaceId {
        steps.iter().fold(ROOT, |at, step| {
            let new = self.places.len() as PlaceId;
            let place = &mut self.places[at as usize];
            let (next, onward) = match step {
                Step::Name(key) | Step::Quoted(key) => {
                    (find_or_add(&mut place.children, key, new), &mut place.by_key)
                }
                Step::Index(index) => {
                    (find_or_add(&mut place.indexes, index, new), &mut place.by_item)
                }
                Step::Each => (*place.elements.get_or_insert(new), &mut place.by_item),
            };
            onward.fields |= goes_on.fields;
            onward.unnests |= goes_on.unnests;
            place.direct |= direct;
            self.places
                .extend((next == new).then(|| Place { parent: Some(at), ..Place::default() }));
            next
        })
    }

    #[inline]
    pub fn place(&self, id: PlaceId) -> &Place {
        &self.places[id as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.places.len() == 2 && self.place(ROOT).here.is_empty()
    }

    pub fn is_within(&self, id: PlaceId, outer: PlaceId) -> bool {
        std::iter::successors(Some(id), |id| self.place(*id).parent).any(|id| id == outer)
    }

    /// Replaces all that [`Place::scale`] holds.
    pub fn set_scales(&mut self, scales: &[(PlaceId, i64)]) {
        self.places.iter_mut().for_each(|place| place.scale = None);
        scales.iter().for_each(|(id, scale)| self.places[*id as usize].scale = Some(*scale));
    }
}

impl Place {
    #[inline]
    pub fn child(&self, name: &[u8]) -> Option<PlaceId> {
        self.children.iter().find(|(step, _)| step.as_bytes() == name).map(|(_, id)| *id)
    }

    #[inline]
    pub fn has_items(&self) -> bool {
        self.elements.is_some() || !self.indexes.is_empty()
    }

    #[inline]
    pub fn leads_on(&self) -> bool {
        !self.children.is_empty() || self.has_items()
    }

    /// The place of the elements, if an array here is no more than the way to them.
    pub fn only_elements(&self) -> Option<PlaceId> {
        self.elements
            .filter(|_| self.here.is_empty() && self.children.is_empty() && self.indexes.is_empty())
    }

    /// Whether an object here is no more than the way to its members.
    #[inline]
    pub fn expects_object(&self) -> bool {
        self.here.is_empty() && !self.has_items()
    }
}

fn find_or_add<T: Clone + PartialEq>(
    all: &mut Vec<(T, PlaceId)>,
    step: &T,
    new: PlaceId,
) -> PlaceId {
    let found = all.iter().find(|(known, _)| known == step).map(|(_, id)| *id);
    all.extend(found.is_none().then(|| (step.clone(), new)));
    found.unwrap_or(new)
}

/// Each way to take a path's dots for nesting or for parts of keys. What nests sooner comes first.
fn spellings(path: &Path) -> impl Iterator<Item = Vec<Step>> {
    let is_dot = |pair: &[Step]| matches!(pair, [Step::Name(_), Step::Name(_)]);
    let dots = path.steps.windows(2).filter(|pair| is_dot(pair)).count();
    // A bit is set for each dot that is part of a key. The first dot has the highest.
    let mut choices = match dots {
        ..=MAX_FREE_DOTS => Vec::from_iter(0..1_u64 << dots),
        _ => {
            let runs = (0..dots).flat_map(|low| (low + 1..=dots).map(move |high| (low, high)));
            runs.map(|(low, high)| (1 << high) - (1 << low)).chain([0]).collect()
        }
    };
    choices.sort_unstable();
    choices.into_iter().map(move |in_keys| {
        let (mut steps, mut dot) = (Vec::new(), dots);
        for step in &path.steps {
            match (steps.last_mut(), step) {
                (Some(Step::Name(key)), Step::Name(part)) => {
                    dot -= 1;
                    match in_keys >> dot & 1 {
                        1 => *key = format!("{key}.{part}"),
                        _ => steps.push(step.clone()),
                    }
                }
                _ => steps.push(step.clone()),
            }
        }
        steps
    })
}
