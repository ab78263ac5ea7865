//! A [`Stamp`] as bytes that sort like it, for the helper column of `latest` and `earliest`.

use super::sql::Datum;
use crate::core::progress::Position;
use crate::core::rollup::Stamp;

/// Partitions are numbered in this many bits, and the topic takes the rest of their four bytes.
const PARTITION_BITS: u32 = 20;

/// A record's first element has no bytes of its own, and so sorts before the others.
pub fn order_datum(Stamp { time, position }: Stamp) -> Datum<'static> {
    let source = i32::from(position.topic) << PARTITION_BITS | position.partition;
    let (time, offset) = ((time ^ i64::MIN).to_be_bytes(), position.offset.to_be_bytes());
    let element = if position.element == 0 { &[][..] } else { &position.element.to_be_bytes() };
    Datum::Bytes([&time[..], &source.to_be_bytes(), &offset, element].concat().into())
}

pub fn parse_order(bytes: &[u8]) -> Option<Stamp> {
    let (time, rest) = bytes.split_first_chunk()?;
    let (source, rest) = rest.split_first_chunk()?;
    let (offset, element) = rest.split_first_chunk()?;
    let source = u32::from_be_bytes(*source);
    let position = Position {
        topic: (source >> PARTITION_BITS) as u16,
        partition: (source % (1 << PARTITION_BITS)) as i32,
        offset: i64::from_be_bytes(*offset),
        element: if element.is_empty() { 0 } else { u16::from_be_bytes(element.try_into().ok()?) },
    };
    Some(Stamp { time: i64::from_be_bytes(*time) ^ i64::MIN, position })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(stamp: Stamp) -> Vec<u8> {
        let Datum::Bytes(bytes) = order_datum(stamp) else { unreachable!() };
        bytes.into()
    }

    #[test]
    fn stored_stamps_sort_like_stamps_and_as_in_format_1() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut stamp = || {
            let (topic, element) = (random.u16(..2) * 300, random.u16(..3) * 255);
            let (partition, offset) = (random.i32(0..2) * 70_000, random.i64(0..2) << 40);
            Stamp {
                time: random.i64(-1..1),
                position: Position { topic, partition, offset, element },
            }
        };
        for (a, b) in (0..500).map(|_| (stamp(), stamp())) {
            assert_eq!((bytes(a).cmp(&bytes(b)), parse_order(&bytes(a))), (a.cmp(&b), Some(a)));
        }
        let first = Stamp { time: 1, position: Position::of_record(2, 3) };
        assert_eq!(bytes(first), *b"\x80\0\0\0\0\0\0\x01\0\0\0\x02\0\0\0\0\0\0\0\x03");
    }
}
