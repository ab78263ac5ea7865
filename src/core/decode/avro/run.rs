//! Runs a plan over a datum.

use super::plan::{Plan, RoutineId, Step};
use super::{Node, logical};
use crate::core::decode::cursor::{Cursor, Malformed, unzigzag};
use crate::core::decode::decimal::with_decimal;
use crate::core::decode::put::Picker;
use crate::core::decode::wanted::{PlaceId, TYPE_NAME, Wanted};
use crate::core::decode::{MAX_DEPTH, MAX_EVENT_BYTES};
use crate::core::value::{Raw, Row};

impl Plan {
    #[inline]
    pub fn read(&self, datum: &[u8], wanted: &Wanted, row: &mut Row) -> Result<(), Malformed> {
        let mut run = Run { plan: self, wanted, row };
        let rest = run.steps(run.routine(self.entry), Cursor(datum), self.entry_depth)?;
        if rest.0.is_empty() { Ok(()) } else { Err(Malformed::TrailingBytes) }
    }
}

struct Run<'a> {
    plan: &'a Plan,
    wanted: &'a Wanted,
    row: &'a mut Row,
}

/// The input after what was read. Cursors go by value, which keeps them in registers.
type Rest<'b> = Result<Cursor<'b>, Malformed>;

impl<'a> Run<'a> {
    #[inline(always)]
    fn routine(&self, id: RoutineId) -> &'a [Step] {
        &self.plan.routines[id as usize]
    }

    fn steps<'b>(&mut self, steps: &[Step], mut input: Cursor<'b>, depth: usize) -> Rest<'b> {
        if depth > MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        let wanted = self.wanted;
        let mut steps = steps.iter();
        while let Some(step) = steps.next() {
            match *step {
                Step::SkipVarint => _ = input.varint()?,
                Step::SkipBytes => _ = bytes(&mut input)?,
                Step::SkipFixed(size) => _ = fixed(&mut input, size as usize)?,
                Step::Long(place) => {
                    wanted.put(place, Raw::Int(unzigzag(input.varint()?)), self.row)
                }
                Step::Time(place, unit) => {
                    wanted.put(place, Raw::Time(unzigzag(input.varint()?), unit), self.row);
                }
                Step::String(place) => wanted.put(place, Raw::Text(bytes(&mut input)?), self.row),
                Step::Nullable { null_branch } => match input.count()? {
                    2.. => return Err(Malformed::UnionBranch),
                    branch if branch == u64::from(null_branch) => _ = steps.next(),
                    _ => {}
                },
                Step::Record(routine) => {
                    input = self.steps(self.routine(routine), input, depth + 1)?
                }
                Step::Scalar(place, node) => input = self.scalar(place, node as usize, input)?,
                _ => input = self.rare_step(*step, input, depth)?,
            }
        }
        Ok(input)
    }

    #[inline(never)]
    fn rare_step<'b>(&mut self, step: Step, mut input: Cursor<'b>, depth: usize) -> Rest<'b> {
        let wanted = self.wanted;
        match step {
            Step::Union(branches) => {
                let branch = usize::try_from(input.count()?).ok();
                let step = branch.and_then(|branch| self.routine(branches).get(branch..=branch));
                return self.steps(step.ok_or(Malformed::UnionBranch)?, input, depth);
            }
            Step::Sequence(routine) => return self.steps(self.routine(routine), input, depth),
            Step::LookAhead(routine) => _ = self.steps(self.routine(routine), input, depth)?,
            Step::Array(item) => {
                let item = self.routine(item);
                return blocks(input, depth, item.is_empty(), |input| {
                    self.steps(item, input, depth + 1)
                });
            }
            Step::Map(value) => {
                return blocks(input, depth, false, |mut input| {
                    bytes(&mut input)?;
                    self.steps(self.routine(value), input, depth + 1)
                });
            }
            Step::MapLookup(place, skip_value) => {
                let keys = &wanted.place(place).children;
                return blocks(input, depth, false, |mut input| {
                    let key = bytes(&mut input)?;
                    let mut routine = skip_value;
                    if let Some(index) = keys.iter().position(|(name, _)| name.as_bytes() == key) {
                        // The last of equal keys wins.
                        wanted.unset(keys[index].1, self.row);
                        routine += 1 + index as RoutineId;
                    }
                    self.steps(self.routine(routine), input, depth + 1)
                });
            }
            Step::Items(place, skip_item) => return self.items(place, skip_item, input, depth),
            Step::IsRecord(place) => wanted.put_object(place, "a record", self.row),
            Step::IsMap(place) => wanted.put_object(place, "a map", self.row),
            Step::IsDecimal(place) => {
                let mut ahead = input;
                let (scale, units) = (unzigzag(ahead.varint()?), bytes(&mut ahead)?);
                wanted.meet_object(place, "a number", self.row);
                with_decimal(units, scale, |raw| wanted.put_here(place, raw, self.row));
            }
            Step::TypeName(node) => {
                let name = self.plan.schema.nodes[node as usize].name().unwrap_or_default();
                wanted.put(TYPE_NAME, Raw::Text(name.as_bytes()), self.row);
            }
            common => return self.steps(&[common], input, depth),
        }
        Ok(input)
    }

    fn items<'b>(
        &mut self,
        place: PlaceId,
        skip_item: RoutineId,
        input: Cursor<'b>,
        depth: usize,
    ) -> Rest<'b> {
        let wanted = self.wanted;
        wanted.put_here(place, Raw::Other("an array"), self.row);
        let elements = wanted.meet_array(place, self.row);
        let (skip, mut picker) =
            (self.routine(skip_item), Picker::new(&wanted.place(place).indexes));
        let rest = blocks(input, depth, skip.is_empty(), |input| {
            picker.note(input);
            if !elements.is_some_and(|each| wanted.enter_element(each, self.row)) {
                return self.steps(skip, input, depth + 1);
            }
            let rest = self.steps(self.routine(skip_item + 1), input, depth + 1);
            wanted.leave_element(self.row);
            rest
        })?;
        for (at, item) in picker.picked() {
            self.steps(self.routine(skip_item + 2 + at as RoutineId), item, depth + 1)?;
        }
        Ok(rest)
    }

    #[inline(never)]
    fn scalar<'b>(&mut self, place: PlaceId, node: usize, mut input: Cursor<'b>) -> Rest<'b> {
        let mut put = |raw: Raw<'_>| self.wanted.put(place, raw, self.row);
        match &self.plan.schema.nodes[node] {
            Node::Boolean => put(match input.array()? {
                [flag @ (0 | 1)] => Raw::Bool(flag == 1),
                _ => Raw::Other("a boolean that is neither 0 nor 1"),
            }),
            Node::Float => put(Raw::Float(f32::from_le_bytes(input.array()?))),
            Node::Double => put(Raw::Double(f64::from_le_bytes(input.array()?))),
            Node::Int(meaning) | Node::Long(meaning) => {
                put(logical::number(unzigzag(input.varint()?), *meaning))
            }
            Node::Bytes(meaning) => logical::with_bytes(bytes(&mut input)?, *meaning, put),
            Node::Fixed { size, logical: meaning, .. } => {
                logical::with_bytes(fixed(&mut input, *size)?, *meaning, put);
            }
            Node::Enum { symbols, .. } => {
                let symbol =
                    usize::try_from(input.count()?).ok().and_then(|index| symbols.get(index));
                let unknown = Raw::Other("an enum value that its schema lacks");
                put(symbol.map_or(unknown, |symbol| Raw::Text(symbol.as_bytes())));
            }
            other => unreachable!("{other:?} has a step of its own"),
        }
        Ok(input)
    }
}

#[inline(always)]
fn bytes<'b>(input: &mut Cursor<'b>) -> Result<&'b [u8], Malformed> {
    let length = input.count()?;
    input.take(length)
}

#[inline(always)]
fn fixed<'b>(input: &mut Cursor<'b>, size: usize) -> Result<&'b [u8], Malformed> {
    input.take(size as u64).map_err(|_| Malformed::Truncated)
}

/// Goes through the items of an array or map. `weightless` items take no bytes, so they are only
/// counted.
fn blocks<'b>(
    mut input: Cursor<'b>,
    depth: usize,
    weightless: bool,
    mut item: impl FnMut(Cursor<'b>) -> Rest<'b>,
) -> Rest<'b> {
    if depth >= MAX_DEPTH {
        return Err(Malformed::TooDeep);
    }
    let mut weightless_left = MAX_EVENT_BYTES as u64;
    loop {
        let count = match unzigzag(input.small_varint()?) {
            0 => return Ok(input),
            // A negative count is followed by the block's size, which the items tell anyway.
            count @ ..0 => input.varint().map(|_| count.unsigned_abs())?,
            count => count.unsigned_abs(),
        };
        if weightless {
            weightless_left = weightless_left.checked_sub(count).ok_or(Malformed::Length)?;
        } else if count > input.0.len() as u64 {
            return Err(Malformed::Length);
        } else {
            input = (0..count).try_fold(input, |input, _| item(input))?;
        }
    }
}
