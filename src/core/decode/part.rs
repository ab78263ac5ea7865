//! Reads one part of a topic's records, the value or the key, in its format.

use std::sync::Arc;

use super::framing::{Frame, HeaderNames, Unframer};
use super::{
    Encoding, Format, Framing, Record, RegistrySchemas, Undecoded, Wanted, avro, json, protobuf,
};
use crate::core::value::Row;

pub struct PartReader {
    wanted: Wanted,
    unframer: Unframer,
    reader: Reader,
}

enum Reader {
    Avro(avro::Reader),
    Json(json::Reader),
    Protobuf(protobuf::Reader),
}

impl PartReader {
    pub fn new(
        encoding: &Encoding,
        wanted: Wanted,
        headers: &'static HeaderNames,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        let framing = registry.as_ref().map_or(Framing::Confluent, |it| it.framing);
        let reader = match encoding.format {
            Format::Avro => Reader::Avro(avro::Reader::new(&encoding.avro, &wanted, registry)),
            Format::Json => Reader::Json(json::Reader::new(&wanted, registry)),
            Format::Protobuf => {
                Reader::Protobuf(protobuf::Reader::new(encoding, &wanted, registry))
            }
        };
        Self { wanted, unframer: Unframer::new(framing, encoding.format, headers), reader }
    }

    /// Gives the number of objects if the value is JSON that holds other than one. None of them has
    /// been read then; [`PartReader::read_object`] does so.
    #[inline(always)]
    pub fn read_value(
        &mut self,
        bytes: &[u8],
        record: &impl Record,
        row: &mut Row,
    ) -> Result<Option<usize>, Undecoded> {
        let Reader::Json(reader) = &mut self.reader else {
            return self.read_binary(bytes, record, row).map(|()| None);
        };
        let frame = match bytes.first() {
            Some(b'{') if !reader.has_registry() => None,
            _ => self.unframer.frame(bytes, record)?,
        };
        reader.read_value(unframed(frame, bytes), &mut self.wanted, row)
    }

    pub fn read_object(&mut self, index: usize, row: &mut Row) -> Result<(), String> {
        let Reader::Json(reader) = &mut self.reader else { unreachable!("only JSON has objects") };
        reader.read_object(index, &mut self.wanted, row)
    }

    /// If the key can't be read, only the fields that come from it are at fault.
    pub fn read_key(
        &mut self,
        bytes: &[u8],
        record: &impl Record,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let read = match &mut self.reader {
            Reader::Json(reader) => (self.unframer.frame(bytes, record))
                .and_then(|frame| reader.read_key(unframed(frame, bytes), &mut self.wanted, row)),
            _ => self.read_binary(bytes, record, row),
        };
        if let Err(Undecoded::Bad(cause)) = read {
            let cause = cause.replace("`schemas`", "`key_schemas`");
            self.wanted.spoil(super::wanted::ROOT, &format!("the key can't be read: {cause}"), row);
            return Ok(());
        }
        read
    }

    /// Confluent's frame is taken off in line. Beside the others it would be copied through memory.
    #[inline(always)]
    fn read_binary(
        &mut self,
        bytes: &[u8],
        record: &impl Record,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let read = match self.unframer.framing {
            Framing::Confluent => {
                let frame = self.unframer.confluent(bytes, record)?;
                self.reader.read_binary(bytes, frame, &self.wanted, row)
            }
            _ => self.read_in_any_frame(bytes, record, row)?,
        };
        read.map_err(|refusal| self.unframer.explain(refusal, bytes, record))
    }

    /// The outer error is the frame's.
    #[inline(never)]
    fn read_in_any_frame(
        &mut self,
        bytes: &[u8],
        record: &impl Record,
        row: &mut Row,
    ) -> Result<Result<(), Undecoded>, Undecoded> {
        let frame = self.unframer.frame(bytes, record)?;
        Ok(self.reader.read_binary(bytes, frame, &self.wanted, row))
    }
}

impl Reader {
    #[inline(always)]
    fn read_binary(
        &mut self,
        bytes: &[u8],
        frame: Option<Frame<'_>>,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        match self {
            Self::Avro(reader) => reader.read(bytes, frame, wanted, row),
            Self::Protobuf(reader) => reader.read(bytes, frame, wanted, row),
            Self::Json(_) => unreachable!("JSON is not binary"),
        }
    }
}

#[inline(always)]
fn unframed<'a>(frame: Option<Frame<'a>>, bytes: &'a [u8]) -> json::Unframed<'a> {
    json::Unframed { id: frame.map(|it| it.id), json: frame.map_or(bytes, |it| it.body) }
}
