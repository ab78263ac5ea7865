//! Compiles a message's descriptor and the wanted paths into tables of field numbers.
//!
//! A later value replaces an earlier one, a sub-message may come in pieces, and a member of a
//! oneof clears the others. So values are first gathered in cells, and converted at the end.

use std::ops::Range;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::wire::WireType;
use super::{field_named, has_presence, holders};
use crate::core::decode::rules::{Refusals, Rules};
use crate::core::decode::wanted::{PlaceId, ROOT, Wanted};

pub type CellId = usize;

/// The cell that stands for the event itself.
pub const EVENT: CellId = 0;

/// Field numbers below this are found without a search.
const QUICK_NUMBERS: u32 = 64;

pub struct Plan {
    pub name: String,
    pub table: Table,
    pub outputs: Vec<Output>,
    pub cells: usize,
    pub(in crate::core::decode) refusals: Refusals,
}

/// What to do with the fields of one message.
pub struct Table {
    /// In order of field number.
    entries: Vec<Entry>,
    /// For each of the smallest field numbers, where its entries lie.
    by_number: Vec<Range<usize>>,
}

pub struct Entry {
    pub number: u32,
    pub action: Action,
}

pub enum Action {
    /// Keeps the value in a cell. With a table, it is a sub-message whose fields have cells too.
    Keep(Target),
    /// Another member of a oneof has come.
    Clear(Range<CellId>),
    /// Notes that a repeated field or a map is there.
    Notice(CellId),
    /// Adds to a repeated field whose items are wanted.
    Append(CellId),
    /// An entry of a map, which is kept if it has this key.
    Lookup { key: MapKey, value: Target },
}

pub enum MapKey {
    Text(String),
    Bits(u64),
}

pub struct Target {
    /// Its own cell, then those of all that it holds.
    pub cells: Range<CellId>,
    pub wire_type: WireType,
    pub table: Option<Table>,
}

/// How the fields at one place get their value from the cells.
pub struct Output {
    pub place: PlaceId,
    pub cell: CellId,
    pub meaning: Meaning,
    /// For a field without presence, the message in which it is zero when it is absent.
    pub zero_within: Option<CellId>,
}

pub enum Meaning {
    Scalar(Scalar),
    /// Its parts are in the cells after its own.
    Timestamp,
    Decimal,
    Wrapper(Scalar),
    List(Box<Items>),
    /// A message or map, which paths can lead into.
    Container(&'static str),
}

/// How the items of a repeated field are read.
pub struct Items {
    pub wire_type: WireType,
    pub element: Option<ItemReader>,
    /// One for each index that is wanted.
    pub picked: Vec<ItemReader>,
}

pub struct ItemReader {
    pub target: Target,
    pub outputs: Vec<Output>,
}

pub enum Scalar {
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Float,
    Double,
    Bool,
    Text,
    /// In order of number.
    Enum(Vec<(i32, String)>),
}

/// A message that stands for one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WellKnown {
    Timestamp,
    /// Kafka Connect's or Debezium's, with its units in `value` and a `scale`.
    Decimal,
    /// It holds its value in field 1.
    Wrapper,
}

impl WellKnown {
    pub fn of(message: &MessageDescriptor) -> Option<Self> {
        match message.full_name() {
            "google.protobuf.Timestamp" => Some(Self::Timestamp),
            "confluent.type.Decimal" => Some(Self::Decimal),
            "google.type.Decimal" => Some(Self::Wrapper),
            _ if is_variable_decimal(message) => Some(Self::Decimal),
            _ => (message.parent_file().name() == "google/protobuf/wrappers.proto")
                .then_some(Self::Wrapper),
        }
    }
}

fn is_variable_decimal(message: &MessageDescriptor) -> bool {
    let kind = |name| Some(message.get_field_by_name(name).filter(|it| !it.is_list())?.kind());
    message.fields().len() == 2
        && [kind("scale"), kind("value")] == [Kind::Int32, Kind::Bytes].map(Some)
}

impl Plan {
    pub fn compile(message: &MessageDescriptor, wanted: &Wanted, rules: &Rules) -> Self {
        let mut compiler = Compiler { wanted, outputs: Vec::new(), cells: EVENT + 1 };
        let table = Table::new(compiler.fields(message, ROOT, EVENT));
        if !wanted.place(ROOT).expects_object() {
            let meaning = Meaning::Container("a message");
            compiler.outputs.push(Output { place: ROOT, cell: EVENT, meaning, zero_within: None });
        }
        Self {
            name: message.full_name().into(),
            table,
            outputs: compiler.outputs,
            cells: compiler.cells,
            refusals: rules.refusals(wanted, |path| holders(message, path)),
        }
    }
}

impl Table {
    fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|entry| entry.number);
        let mut table = Self { entries, by_number: Vec::new() };
        table.by_number = (0..QUICK_NUMBERS).map(|number| table.search(number)).collect();
        table
    }

    #[inline(always)]
    pub fn entries(&self, number: u32) -> &[Entry] {
        &self.entries
            [self.by_number.get(number as usize).cloned().unwrap_or_else(|| self.search(number))]
    }

    #[inline(never)]
    fn search(&self, number: u32) -> Range<usize> {
        let before = |number| self.entries.partition_point(|entry| entry.number < number);
        before(number)..before(number + 1)
    }
}

struct Compiler<'a> {
    wanted: &'a Wanted,
    outputs: Vec<Output>,
    cells: usize,
}

impl Compiler<'_> {
    fn new_cell(&mut self) -> CellId {
        self.cells += 1;
        self.cells - 1
    }

    fn fields(&mut self, message: &MessageDescriptor, place: PlaceId, own: CellId) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (name, child) in &self.wanted.place(place).children {
            let Some(field) = field_named(message, name) else { continue };
            let number = field.number();
            if field.is_map() || field.is_list() {
                let cell = self.new_cell();
                let (meaning, action) = match field.is_map() {
                    true => (Meaning::Container("a map"), Action::Notice(cell)),
                    false => self.list(&field, *child, cell),
                };
                self.outputs.push(Output { place: *child, cell, meaning, zero_within: None });
                entries.push(Entry { number, action });
                entries.extend(
                    self.lookups(&field, *child).into_iter().map(|action| Entry { number, action }),
                );
                continue;
            }
            let target = self.target(&field, *child, (!has_presence(&field)).then_some(own));
            for other in field.containing_oneof().iter().flat_map(|oneof| oneof.fields()) {
                if other != field {
                    entries.push(Entry {
                        number: other.number(),
                        action: Action::Clear(target.cells.clone()),
                    });
                }
            }
            entries.push(Entry { number, action: Action::Keep(target) });
        }
        entries
    }

    fn list(&mut self, field: &FieldDescriptor, place: PlaceId, cell: CellId) -> (Meaning, Action) {
        let wanted = self.wanted.place(place);
        let mut reader = |place| {
            let before = self.outputs.len();
            ItemReader {
                target: self.target(field, place, None),
                outputs: self.outputs.split_off(before),
            }
        };
        let items = Items {
            wire_type: layout(field).0,
            element: wanted.elements.map(&mut reader),
            picked: wanted.indexes.iter().map(|(_, item)| reader(*item)).collect(),
        };
        let action = if wanted.has_items() { Action::Append(cell) } else { Action::Notice(cell) };
        (Meaning::List(Box::new(items)), action)
    }

    fn lookups(&mut self, map: &FieldDescriptor, place: PlaceId) -> Vec<Action> {
        let kind = map.kind();
        let Some(entry) = kind.as_message().filter(|_| map.is_map()) else { return Vec::new() };
        let lookups = self.wanted.place(place).children.iter().filter_map(|(name, child)| {
            let key = map_key(name, &entry.map_entry_key_field().kind())?;
            Some(Action::Lookup {
                key,
                value: self.target(&entry.map_entry_value_field(), *child, None),
            })
        });
        lookups.collect()
    }

    fn target(
        &mut self,
        field: &FieldDescriptor,
        place: PlaceId,
        zero_within: Option<CellId>,
    ) -> Target {
        let cell = self.new_cell();
        let (wire_type, scalar) = layout(field);
        let (meaning, table) = match (scalar, field.kind()) {
            (Some(scalar), _) => (Meaning::Scalar(scalar), None),
            (None, Kind::Message(message)) => {
                let (meaning, mut entries) = self.well_known(&message);
                entries.extend(self.fields(&message, place, cell));
                (meaning, Some(Table::new(entries)))
            }
            (None, _) => unreachable!("only a message is no scalar"),
        };
        self.outputs.push(Output { place, cell, meaning, zero_within });
        Target { cells: cell..self.cells, wire_type, table }
    }

    fn well_known(&mut self, message: &MessageDescriptor) -> (Meaning, Vec<Entry>) {
        let wrapped = message.get_field(1).map(|field| layout(&field));
        let (meaning, parts) = match (WellKnown::of(message), wrapped) {
            (Some(WellKnown::Timestamp), _) => {
                (Meaning::Timestamp, vec![(1, WireType::Varint), (2, WireType::Varint)])
            }
            (Some(WellKnown::Decimal), _) => {
                let number = |name| message.get_field_by_name(name).map_or(0, |it| it.number());
                let parts =
                    [(number("value"), WireType::Bytes), (number("scale"), WireType::Varint)];
                (Meaning::Decimal, parts.into())
            }
            (Some(WellKnown::Wrapper), Some((wire_type, Some(scalar)))) => {
                (Meaning::Wrapper(scalar), vec![(1, wire_type)])
            }
            _ => (Meaning::Container("a message"), Vec::new()),
        };
        let entries = parts.into_iter().map(|(number, wire_type)| {
            let cell = self.new_cell();
            Entry {
                number,
                action: Action::Keep(Target { cells: cell..cell + 1, wire_type, table: None }),
            }
        });
        (meaning, entries.collect())
    }
}

fn layout(field: &FieldDescriptor) -> (WireType, Option<Scalar>) {
    let (wire_type, scalar) = match field.kind() {
        Kind::Message(_) if field.is_group() => return (WireType::Group, None),
        Kind::Message(_) => return (WireType::Bytes, None),
        Kind::Int32 => (WireType::Varint, Scalar::Int32),
        Kind::Int64 => (WireType::Varint, Scalar::Int64),
        Kind::Uint32 => (WireType::Varint, Scalar::Uint32),
        Kind::Uint64 => (WireType::Varint, Scalar::Uint64),
        Kind::Sint32 => (WireType::Varint, Scalar::Sint32),
        Kind::Sint64 => (WireType::Varint, Scalar::Sint64),
        Kind::Bool => (WireType::Varint, Scalar::Bool),
        Kind::Fixed32 => (WireType::Fixed32, Scalar::Uint32),
        Kind::Sfixed32 => (WireType::Fixed32, Scalar::Int32),
        Kind::Float => (WireType::Fixed32, Scalar::Float),
        Kind::Fixed64 => (WireType::Fixed64, Scalar::Uint64),
        Kind::Sfixed64 => (WireType::Fixed64, Scalar::Int64),
        Kind::Double => (WireType::Fixed64, Scalar::Double),
        Kind::String | Kind::Bytes => (WireType::Bytes, Scalar::Text),
        Kind::Enum(symbols) => {
            let mut names: Vec<_> =
                symbols.values().map(|value| (value.number(), value.name().into())).collect();
            // Of several names for one number, the first is the real one.
            names.sort_by_key(|(number, _)| *number);
            names.dedup_by_key(|(number, _)| *number);
            (WireType::Varint, Scalar::Enum(names))
        }
    };
    (wire_type, Some(scalar))
}

/// A step of a path as the key of a map has it on the wire.
fn map_key(step: &str, kind: &Kind) -> Option<MapKey> {
    Some(MapKey::Bits(match kind {
        Kind::String => return Some(MapKey::Text(step.into())),
        Kind::Bool => step.parse::<bool>().ok()?.into(),
        Kind::Sint32 | Kind::Sint64 => {
            step.parse::<i64>().map(|key| (key << 1 ^ key >> 63) as u64).ok()?
        }
        Kind::Sfixed32 => (step.parse::<i32>().ok()? as u32).into(),
        Kind::Int32 | Kind::Int64 | Kind::Sfixed64 => step.parse::<i64>().ok()? as u64,
        _ => step.parse().ok()?,
    }))
}
