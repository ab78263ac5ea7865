//! Runs a plan over a message.

use super::plan::{Action, EVENT, MapKey, Meaning, Output, Plan, Scalar, Table, Target};
use super::wire::{Item, next_item};
use crate::core::decode::avro::with_decimal;
use crate::core::decode::cursor::{Cursor, Malformed, unzigzag};
use crate::core::decode::wanted::{TYPE_NAME, Wanted};
use crate::core::value::{Raw, Row, TimeUnit, members};

/// A field's last value so far. Bytes are kept as a range of the event, so that cells can be reused.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    state: State,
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
}

impl Plan {
    pub fn read(
        &self,
        event: &[u8],
        cells: &mut Vec<Cell>,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Malformed> {
        cells.clear();
        cells.resize(self.cells, Cell::default());
        cells[EVENT].state = State::Present;
        let mut run = Run { event, cells };
        run.message(&self.table, event, 1)?;
        for output in &self.outputs {
            run.emit(output, wanted, row);
        }
        if wanted.place(TYPE_NAME).here != 0 {
            wanted.put(TYPE_NAME, Raw::Text(self.name.as_bytes()), row);
        }
        self.refusals.apply(row);
        Ok(())
    }
}

struct Run<'a> {
    event: &'a [u8],
    cells: &'a mut [Cell],
}

impl Run<'_> {
    fn message(&mut self, table: &Table, bytes: &[u8], depth: usize) -> Result<(), Malformed> {
        let mut input = Cursor(bytes);
        while !input.0.is_empty() {
            let item = next_item(&mut input, depth)?;
            for entry in table.entries(item.number) {
                match &entry.action {
                    Action::Keep(target) => self.keep(target, item, depth),
                    Action::Clear(cells) => self.cells[cells.clone()].fill(Cell::default()),
                    Action::Notice(cell) => self.cells[*cell].state = State::Present,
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
        let cell = &mut self.cells[target.cells.start];
        *cell = Cell {
            state: if is_sound && cell.state != State::Corrupt {
                State::Present
            } else {
                State::Corrupt
            },
            bits: item.bits,
            start: item.bytes.as_ptr().addr().wrapping_sub(self.event.as_ptr().addr()) as u32,
            length: item.bytes.len() as u32,
        };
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
    fn emit(&self, output: &Output, wanted: &Wanted, row: &mut Row) {
        let (place, cell) = (output.place, self.cells[output.cell]);
        let is_zero = || {
            output.zero_within.is_some_and(|message| self.cells[message].state == State::Present)
        };
        match (cell.state, &output.meaning) {
            (State::Absent, _) if !is_zero() => {}
            (State::Corrupt, _) => corrupt(output, wanted, row),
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
    fn emit_other(&self, output: &Output, wanted: &Wanted, row: &mut Row) {
        let place = output.place;
        let parts = match output.meaning {
            Meaning::Timestamp | Meaning::Decimal => 2,
            Meaning::Wrapper(_) => 1,
            _ => 0,
        };
        let cells = &self.cells[output.cell..=output.cell + parts];
        if cells.iter().any(|cell| cell.state == State::Corrupt) {
            return corrupt(output, wanted, row);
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
            Meaning::List => wanted.put(place, Raw::Other("a repeated field"), row),
            Meaning::Container(what) => wanted.put_here(place, Raw::Other(what), row),
        }
    }

    #[inline(always)]
    fn bytes(&self, cell: Cell) -> &[u8] {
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

#[cold]
fn corrupt(output: &Output, wanted: &Wanted, row: &mut Row) {
    let fields = wanted.place(output.place).all();
    row.unset(fields);
    members(fields).for_each(|field| {
        row.set_fault(field, "its bytes don't match its type in the schema".into())
    });
}
