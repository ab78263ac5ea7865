//! Compiles a writer's schema and the wanted paths into steps.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Logical, Member, Node, NodeId, Schema};
use crate::core::decode::wanted::{PlaceId, ROOT, TYPE_NAME, Wanted};
use crate::core::value::TimeUnit;

/// Beyond this a call costs nothing to speak of, and copies of a large record would add up.
const MAX_FLATTENED_STEPS: usize = 16;

/// A position in [`Plan::routines`].
pub type RoutineId = u32;

pub struct Plan {
    pub schema: Arc<Schema>,
    /// First, for each node of the schema, the steps that skip what it holds. Then those that read.
    pub routines: Vec<Vec<Step>>,
    pub entry: RoutineId,
    /// How many levels deep `entry` begins.
    pub entry_depth: usize,
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Step {
    SkipVarint,
    SkipBytes,
    SkipFixed(u32),
    Long(PlaceId),
    Time(PlaceId, TimeUnit),
    String(PlaceId),
    /// Any other value that holds no others.
    Scalar(PlaceId, u32),
    /// A union of null and one other type, which the next step handles.
    Nullable {
        null_branch: u8,
    },
    /// The routine has one step for each branch.
    Union(RoutineId),
    Record(RoutineId),
    Array(RoutineId),
    Map(RoutineId),
    /// The routine skips a value. One routine follows it for each key that is wanted.
    MapLookup(PlaceId, RoutineId),
    /// Steps that stand for a single one.
    Sequence(RoutineId),
    /// Reads a value and stays before it, for a field that is wanted under two names.
    LookAhead(RoutineId),
    /// The routine skips an item, the next reads an element, and one follows for each index.
    Items(PlaceId, RoutineId),
    IsRecord(PlaceId),
    /// Like `IsRecord`, for one that stands for a number. It stays before it.
    IsDecimal(PlaceId),
    IsMap(PlaceId),
    TypeName(u32),
}

impl Plan {
    pub fn compile(schema: &Arc<Schema>, wanted: &Wanted) -> Self {
        let routines = schema.nodes.iter().map(|node| match node {
            Node::Record { members, .. } => {
                members.iter().flat_map(|member| skip(schema, member.node)).collect()
            }
            Node::Array(inner) | Node::Map(inner) => skip(schema, *inner),
            _ => Vec::new(),
        });
        let mut compiler =
            Compiler { schema, wanted, routines: routines.collect(), done: HashMap::new() };
        for (id, node) in schema.nodes.iter().enumerate() {
            if let Node::Union(branches) = node {
                let steps = branches.iter().map(|branch| compiler.as_one(skip(schema, *branch)));
                compiler.routines[id] = steps.collect();
            }
        }
        let (entry, entry_depth) = match compiler.read(schema.root, ROOT)[..] {
            [Step::Record(routine)] => (routine, 1),
            ref steps => (compiler.add(steps.to_vec()), 0),
        };
        let steps = compiler.flattened(entry);
        let entry = compiler.add(steps);
        Self { schema: schema.clone(), routines: compiler.routines, entry, entry_depth }
    }
}

fn skip(schema: &Schema, id: NodeId) -> Vec<Step> {
    let routine = id as RoutineId;
    vec![match &schema.nodes[id] {
        // Leaving these out keeps the work in proportion to the bytes.
        _ if schema.is_empty(id) => return Vec::new(),
        Node::Null => return Vec::new(),
        Node::Boolean => Step::SkipFixed(1),
        Node::Float => Step::SkipFixed(4),
        Node::Double => Step::SkipFixed(8),
        Node::Fixed { size, .. } => Step::SkipFixed((*size).try_into().unwrap_or(u32::MAX)),
        Node::Int(_) | Node::Long(_) | Node::Enum { .. } => Step::SkipVarint,
        Node::String | Node::Bytes(_) => Step::SkipBytes,
        Node::Array(_) => Step::Array(routine),
        Node::Map(_) => Step::Map(routine),
        Node::Record { .. } => Step::Record(routine),
        Node::Union(branches) => {
            let steps = nullable(schema, branches, |other| skip(schema, other));
            return steps.unwrap_or(vec![Step::Union(routine)]);
        }
    }]
}

/// The short form of the commonest union, where its other branch takes one step.
fn nullable(
    schema: &Schema,
    branches: &[NodeId],
    steps: impl FnOnce(NodeId) -> Vec<Step>,
) -> Option<Vec<Step>> {
    let null = branches.iter().position(|branch| matches!(schema.nodes[*branch], Node::Null))?;
    let [step] = (branches.len() == 2).then(|| steps(branches[1 - null]))?[..] else { return None };
    Some(vec![Step::Nullable { null_branch: null as u8 }, step])
}

struct Compiler<'a> {
    schema: &'a Schema,
    wanted: &'a Wanted,
    routines: Vec<Vec<Step>>,
    /// Unions can lead to one type along exponentially many ways.
    done: HashMap<(NodeId, PlaceId), Vec<Step>>,
}

impl Compiler<'_> {
    fn add(&mut self, steps: Vec<Step>) -> RoutineId {
        self.routines.push(steps);
        self.routines.len() as RoutineId - 1
    }

    /// The routine with its records of plain values spelled out, which spares a call for each.
    fn flattened(&self, routine: RoutineId) -> Vec<Step> {
        use Step::{
            Long, Nullable, Record, Scalar, SkipBytes, SkipFixed, SkipVarint, String, Time,
        };
        let is_plain = |step: &Step| {
            matches!(step, SkipVarint | SkipBytes | SkipFixed(_) | Nullable { .. })
                || matches!(step, Long(_) | Time(..) | String(_) | Scalar(..))
        };
        let mut flat = Vec::new();
        for step in &self.routines[routine as usize] {
            match (flat.last(), step) {
                (Some(Nullable { .. }), _) => flat.push(*step),
                (_, Record(inner))
                    if let inner = &self.routines[*inner as usize]
                        && inner.len() <= MAX_FLATTENED_STEPS
                        && inner.iter().all(is_plain) =>
                {
                    flat.extend(inner);
                }
                _ => flat.push(*step),
            }
        }
        flat
    }

    fn as_one(&mut self, steps: Vec<Step>) -> Step {
        match steps[..] {
            [] => Step::SkipFixed(0),
            [step] => step,
            _ => Step::Sequence(self.add(steps)),
        }
    }

    fn read(&mut self, id: NodeId, place: PlaceId) -> Vec<Step> {
        if let Some(steps) = self.done.get(&(id, place)) {
            return steps.clone();
        }
        let schema = self.schema;
        let steps = match &schema.nodes[id] {
            Node::Null => Vec::new(),
            Node::Int(Logical::Plain) | Node::Long(Logical::Plain) => vec![Step::Long(place)],
            Node::Long(Logical::Time(unit)) => vec![Step::Time(place, *unit)],
            Node::String => vec![Step::String(place)],
            Node::Array(items) => self.read_array(*items, place),
            Node::Map(values) => self.read_map(*values, place),
            Node::Record { members, .. } => self.read_record(id, members, place),
            Node::Union(branches) => self.read_union(branches, place),
            _ => vec![Step::Scalar(place, id as u32)],
        };
        self.done.insert((id, place), steps.clone());
        steps
    }

    fn read_union(&mut self, branches: &[NodeId], place: PlaceId) -> Vec<Step> {
        nullable(self.schema, branches, |other| self.read(other, place)).unwrap_or_else(|| {
            let steps = branches.iter().map(|branch| {
                let steps = self.read(*branch, place);
                self.as_one(steps)
            });
            let steps = steps.collect();
            vec![Step::Union(self.add(steps))]
        })
    }

    fn read_record(&mut self, id: NodeId, members: &[Member], place: PlaceId) -> Vec<Step> {
        let wanted = self.wanted.place(place);
        let mut steps = Vec::new();
        if !wanted.expects_object() {
            let is_number = self.schema.is_variable_decimal(id);
            steps.push(if is_number { Step::IsDecimal(place) } else { Step::IsRecord(place) });
        }
        if place == ROOT && !self.wanted.place(TYPE_NAME).here.is_empty() {
            steps.push(Step::TypeName(id as u32));
        }
        let mut places = vec![Vec::new(); members.len()];
        for (name, child) in &wanted.children {
            if let Some(index) = Member::position(members, name) {
                places[index].push(*child);
            }
        }
        for (member, places) in members.iter().zip(places) {
            let Some((last, others)) = places.split_last() else {
                steps.extend(skip(self.schema, member.node));
                continue;
            };
            for other in others {
                let again = self.read(member.node, *other);
                steps.push(Step::LookAhead(self.add(again)));
            }
            steps.extend(self.read(member.node, *last));
        }
        vec![Step::Record(self.add(steps))]
    }

    fn read_array(&mut self, items: NodeId, place: PlaceId) -> Vec<Step> {
        let wanted = self.wanted.place(place);
        let element = wanted.elements.map(|each| self.read(items, each)).unwrap_or_default();
        let picked = Vec::from_iter(wanted.indexes.iter().map(|(_, item)| self.read(items, *item)));
        let first = self.add(skip(self.schema, items));
        self.routines.extend([element].into_iter().chain(picked));
        vec![Step::Items(place, first)]
    }

    fn read_map(&mut self, values: NodeId, place: PlaceId) -> Vec<Step> {
        let wanted = self.wanted.place(place);
        let readers: Vec<_> =
            wanted.children.iter().map(|(_, child)| self.read(values, *child)).collect();
        let first = self.add(skip(self.schema, values));
        self.routines.extend(readers);
        vec![Step::IsMap(place), Step::MapLookup(place, first)]
    }
}
