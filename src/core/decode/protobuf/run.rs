//! Runs a plan over a message.

use super::plan::{
    Action, CellId, EVENT, ItemReader, Items, MapKey, Meaning, Output, Plan, Scalar, Table, Target,
};
use super::wire::{Item, WireType, next_item, next_packed};
use crate::core::decode::cursor::{Cursor, Malformed, unzigzag};
use crate::core::decode::decimal::with_decimal;
use crate::core::decode::decoder::too_many;
use crate::core::decode::put::Picker;
use crate::core::decode::wanted::{TYPE_NAME, Wanted};
use crate::core::value::{MAX_ELEMENTS, Raw, Row, TimeUnit};

const CORRUPT: &str = "its bytes don't match its type in the schema";

/// Reused from event to event.
#[derive(Default)]
pub struct Scratch {
    cells: Vec<Cell>,
    /// What repeated fields have held, each with the position of the next in its field.
    appended: Vec<(WireType, Cell, Option<usize>)>,
}

/// A field's last value so far. Bytes are kept as a range of the event, so that cells can be reused.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    state: State,
    /// In a repeated field, the position of its last item; `start` is that of its first.
    bits: u64,
    start: u32,
    length: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Absent,
    Present,
    /// It has another wire type than its schema says, or it is a message that can't be read.
    Corrupt,
    /// A repeated field with more items than are kept.
    TooLong,
}

impl Plan {
    pub fn read(
        &self,
        event: &[u8],
        Scratch { cells, appended }: &mut Scratch,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Malformed> {
        cells.clear();
        cells.resize(self.cells, Cell::default());
        cells[EVENT].state = State::Present;
        appended.clear();
        let mut run = Run { event, cells, appended };
        run.message(&self.table, event, 1)?;
        for output in &self.outputs {
            run.emit(output, wanted, row);
        }
        if !wanted.place(TYPE_NAME).here.is_empty() {
            wanted.put(TYPE_NAME, Raw::Text(self.name.as_bytes()), row);
        }
        self.refusals.apply(row);
        Ok(())
    }
}

struct Run<'a> {
    event: &'a [u8],
    cells: &'a mut [Cell],
    appended: &'a mut Vec<(WireType, Cell, Option<usize>)>,
}

impl<'e> Run<'e> {
    fn message(&mut self, table: &Table, bytes: &[u8], depth: usize) -> Result<(), Malformed> {
        let mut input = Cursor(bytes);
        while !input.0.is_empty() {
            let item = next_item(&mut input, depth)?;
            for entry in table.entries(item.number) {
                match &entry.action {
                    Action::Keep(target) => self.keep(target, item, depth),
                    Action::Clear(cells) => self.cells[cells.clone()].fill(Cell::default()),
                    Action::Notice(cell) => self.cells[*cell].state = State::Present,
                    Action::Append(cell) => self.append(*cell, item),
                    Action::Lookup { key, value } => {
                        self.look_up(key, value, item.bytes, depth + 1)
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn keep(&mut self, target: &Target, item: Item<'_>, depth: usize) {
        let is_sound = item.wire_type == target.wire_type
            && target
                .table
                .as_ref()
                .is_none_or(|table| self.message(table, item.bytes, depth + 1).is_ok());
        let is_sound = is_sound && self.cells[target.cells.start].state != State::Corrupt;
        self.cells[target.cells.start] =
            self.cell_of(item, if is_sound { State::Present } else { State::Corrupt });
    }

    #[inline(always)]
    fn cell_of(&self, item: Item<'_>, state: State) -> Cell {
        Cell {
            state,
            bits: item.bits,
            start: item.bytes.as_ptr().addr().wrapping_sub(self.event.as_ptr().addr()) as u32,
            length: item.bytes.len() as u32,
        }
    }

    #[inline(never)]
    fn append(&mut self, cell: CellId, item: Item<'_>) {
        let (at, held) = (self.appended.len(), self.cell_of(item, State::Present));
        let list = &mut self.cells[cell];
        match list.state {
            State::Absent => (list.state, list.start) = (State::Present, at as u32),
            State::Present if list.length as usize == MAX_ELEMENTS => {
                return list.state = State::TooLong;
            }
            State::Present => self.appended[list.bits as usize].2 = Some(at),
            _ => return,
        }
        (list.bits, list.length) = (at as u64, list.length + 1);
        self.appended.push((item.wire_type, held, None));
    }

    /// An entry is a message with the key in field 1 and the value in field 2, each zero if absent.
    #[inline(never)]
    fn look_up(&mut self, key: &MapKey, value: &Target, entry: &[u8], depth: usize) {
        let (mut input, mut found) = (Cursor(entry), (0, &[][..]));
        while !input.0.is_empty() {
            match next_item(&mut input, depth) {
                Ok(Item { number: 1, bits, bytes, .. }) => found = (bits, bytes),
                Ok(_) => {}
                Err(_) => return self.cells[value.cells.start].state = State::Corrupt,
            }
        }
        let is_wanted = match key {
            MapKey::Text(text) => text.as_bytes() == found.1,
            MapKey::Bits(bits) => *bits == found.0,
        };
        if is_wanted {
            self.cells[value.cells.clone()].fill(Cell::default());
            self.cells[value.cells.start].state = State::Present;
            let mut input = Cursor(entry);
            while let Ok(item) = next_item(&mut input, depth) {
                if item.number == 2 {
                    self.keep(value, item, depth);
                }
            }
        }
    }

    /// A message's output comes after those of its fields, so its fault overrules them.
    #[inline(always)]
    fn emit(&mut self, output: &Output, wanted: &Wanted, row: &mut Row) {
        let (place, cell) = (output.place, self.cells[output.cell]);
        let is_zero = || {
            output.zero_within.is_some_and(|message| self.cells[message].state == State::Present)
        };
        match (cell.state, &output.meaning) {
            (State::Absent, _) if !is_zero() => {}
            (State::Corrupt, _) => wanted.spoil(place, CORRUPT, row),
            (State::TooLong, _) => wanted.spoil(place, &too_many(), row),
            (_, Meaning::Scalar(Scalar::Text)) => {
                wanted.put(place, Raw::Text(self.bytes(cell)), row)
            }
            (_, Meaning::Scalar(Scalar::Int64)) => {
                wanted.put(place, Raw::Int(cell.bits as i64), row)
            }
            (_, Meaning::Scalar(Scalar::Int32)) => {
                wanted.put(place, Raw::Int((cell.bits as i32).into()), row)
            }
            _ => self.emit_other(output, wanted, row),
        }
    }

    #[inline(never)]
    fn emit_other(&mut self, output: &Output, wanted: &Wanted, row: &mut Row) {
        let place = output.place;
        let parts = match output.meaning {
            Meaning::Timestamp | Meaning::Decimal => 2,
            Meaning::Wrapper(_) => 1,
            _ => 0,
        };
        let cells = &self.cells[output.cell..=output.cell + parts];
        if cells.iter().any(|cell| cell.state == State::Corrupt) {
            return wanted.spoil(place, CORRUPT, row);
        }
        match &output.meaning {
            Meaning::Scalar(scalar) => wanted.put(place, self.raw(scalar, cells[0]), row),
            Meaning::Wrapper(scalar) => wanted.put_here(place, self.raw(scalar, cells[1]), row),
            Meaning::Timestamp => {
                wanted.put_here(place, timestamp(cells[1].bits as i64, cells[2].bits as i32), row)
            }
            Meaning::Decimal => {
                let scale = cells[2].bits as i32;
                with_decimal(self.bytes(cells[1]), scale.into(), |raw| {
                    wanted.put_here(place, raw, row)
                });
            }
            Meaning::List(items) => {
                if self.emit_items(output, items, wanted, row).is_err() {
                    wanted.spoil(place, CORRUPT, row);
                }
            }
            Meaning::Container(what) => wanted.put_object(place, what, row),
        }
    }

    fn emit_items(
        &mut self,
        &Output { place, cell, .. }: &Output,
        items: &Items,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Malformed> {
        wanted.put_here(place, Raw::Other("a repeated field"), row);
        let element = wanted.meet_array(place, row).zip(items.element.as_ref());
        let (list, mut picker) = (self.cells[cell], Picker::new(&wanted.place(place).indexes));
        let mut take = |run: &mut Self, item| {
            picker.note(item);
            if let Some((_, reader)) = element.filter(|(each, _)| wanted.enter_element(*each, row))
            {
                run.emit_item(reader, item, wanted, row);
                wanted.leave_element(row);
            }
        };
        let can_be_packed = !matches!(items.wire_type, WireType::Bytes | WireType::Group);
        let mut next = (list.length > 0).then_some(list.start as usize);
        while let Some((wire_type, held, following)) = next.map(|at| self.appended[at]) {
            let item = Item { number: 0, wire_type, bits: held.bits, bytes: self.bytes(held) };
            if can_be_packed && wire_type == WireType::Bytes {
                let mut input = Cursor(item.bytes);
                while !input.0.is_empty() {
                    take(self, next_packed(&mut input, items.wire_type)?);
                }
            } else {
                take(self, item);
            }
            next = following;
        }
        picker.picked().for_each(|(at, item)| self.emit_item(&items.picked[at], item, wanted, row));
        Ok(())
    }

    fn emit_item(&mut self, reader: &ItemReader, item: Item<'_>, wanted: &Wanted, row: &mut Row) {
        let before = self.appended.len();
        self.cells[reader.target.cells.clone()].fill(Cell::default());
        self.keep(&reader.target, item, 1);
        reader.outputs.iter().for_each(|output| self.emit(output, wanted, row));
        self.appended.truncate(before);
    }

    #[inline(always)]
    fn bytes(&self, cell: Cell) -> &'e [u8] {
        // An empty value has no place in the event.
        self.event
            .get(cell.start as usize..cell.start as usize + cell.length as usize)
            .unwrap_or_default()
    }

    fn raw<'a>(&'a self, scalar: &'a Scalar, cell: Cell) -> Raw<'a> {
        let bits = cell.bits;
        match scalar {
            Scalar::Int32 => Raw::Int((bits as i32).into()),
            Scalar::Int64 => Raw::Int(bits as i64),
            Scalar::Uint32 => Raw::Int((bits as u32).into()),
            Scalar::Uint64 => {
                bits.try_into().map_or(Raw::Decimal { units: bits.into(), scale: 0 }, Raw::Int)
            }
            Scalar::Sint32 => Raw::Int(unzigzag((bits as u32).into())),
            Scalar::Sint64 => Raw::Int(unzigzag(bits)),
            Scalar::Float => Raw::Float(f32::from_bits(bits as u32)),
            Scalar::Double => Raw::Double(f64::from_bits(bits)),
            Scalar::Bool => Raw::Bool(bits != 0),
            Scalar::Text => Raw::Text(self.bytes(cell)),
            Scalar::Enum(names) => {
                let number = bits as i32;
                match names.binary_search_by_key(&number, |(number, _)| *number) {
                    Ok(index) => Raw::Symbol { name: &names[index].1, number },
                    Err(_) => Raw::Int(number.into()),
                }
            }
        }
    }
}

fn timestamp(seconds: i64, nanos: i32) -> Raw<'static> {
    match TimeUnit::Seconds.to_micros(seconds) {
        _ if !(0..1_000_000_000).contains(&nanos) => {
            Raw::Other("a Timestamp whose nanos are out of range")
        }
        Some(micros) => Raw::Time(micros + i64::from(nanos / 1_000), TimeUnit::Micros),
        None => Raw::Time(seconds, TimeUnit::Seconds),
    }
}
