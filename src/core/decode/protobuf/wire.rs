//! Protobuf's wire format, which needs no schema.

use crate::core::decode::MAX_DEPTH;
use crate::core::decode::cursor::{Cursor, Malformed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireType {
    Varint,
    Fixed64,
    Bytes,
    Group,
    Fixed32,
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub number: u32,
    pub wire_type: WireType,
    /// The value of a varint or of a fixed type.
    pub bits: u64,
    /// The value of the other types.
    pub bytes: &'a [u8],
}

const GROUP_END: u64 = 4;

/// `depth` is that of the message being read.
#[inline(always)]
pub fn next_item<'a>(input: &mut Cursor<'a>, depth: usize) -> Result<Item<'a>, Malformed> {
    let tag = input.small_varint()?;
    let number = u32::try_from(tag).ok().filter(|tag| *tag >= 8).ok_or(Malformed::Tag)? >> 3;
    let (wire_type, bits, bytes) = match tag & 7 {
        0 => (WireType::Varint, input.varint()?, &[][..]),
        2 => {
            let length = input.small_varint()?;
            (WireType::Bytes, 0, input.take(length)?)
        }
        1 => (WireType::Fixed64, u64::from_le_bytes(input.array()?), &[][..]),
        5 => (WireType::Fixed32, u32::from_le_bytes(input.array()?).into(), &[][..]),
        3 => {
            let (body, rest) = split_group(*input, tag & !7 | GROUP_END, depth + 1)?;
            *input = rest;
            (WireType::Group, 0, body)
        }
        _ => return Err(Malformed::Tag),
    };
    Ok(Item { number, wire_type, bits, bytes })
}

/// The next of the values that a packed field holds.
pub fn next_packed(
    input: &mut Cursor<'_>,
    wire_type: WireType,
) -> Result<Item<'static>, Malformed> {
    let bits = match wire_type {
        WireType::Fixed64 => u64::from_le_bytes(input.array()?),
        WireType::Fixed32 => u32::from_le_bytes(input.array()?).into(),
        _ => input.varint()?,
    };
    Ok(Item { number: 0, wire_type, bits, bytes: &[] })
}

#[cold]
fn split_group(
    start: Cursor<'_>,
    end_tag: u64,
    depth: usize,
) -> Result<(&[u8], Cursor<'_>), Malformed> {
    if depth > MAX_DEPTH {
        return Err(Malformed::TooDeep);
    }
    let mut input = start;
    loop {
        let mut rest = input;
        if rest.varint()? == end_tag {
            return Ok((&start.0[..start.0.len() - input.0.len()], rest));
        }
        next_item(&mut input, depth)?;
    }
}
