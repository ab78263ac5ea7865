//! How a record names its writer's schema. Each kind of registry has its own way.

use std::fmt;

use super::cursor::Cursor;
use super::{Format, MAX_DEPTH, MAX_EVENT_BYTES, Record, Undecoded, last_header};

/// Begins an Avro single-object payload, before the schema's fingerprint.
pub const SINGLE_OBJECT_MARK: [u8; 2] = [0xc3, 0x01];

pub const GLUE_MARK: u8 = 3;
const GLUE_ZLIB: u8 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    #[default]
    Confluent,
    /// With what the id in a prefix is, unless its length is to tell.
    Apicurio(Option<ApicurioId>),
    Glue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ApicurioId {
    Global,
    Content,
}

/// How a record names its schema in the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SchemaId {
    Id(u32),
    // As a `Uuid` it would overlap the other variants, and comparing ids would stall the processor.
    Guid(u128),
    Apicurio(ApicurioId, u64),
}

/// The names of the headers that describe a record's value, or its key.
pub struct HeaderNames {
    confluent_id: &'static str,
    global_id: &'static str,
    content_id: &'static str,
    java_class: &'static str,
    message: &'static str,
    encoding: &'static str,
}

pub const OF_VALUE: &HeaderNames = &HeaderNames {
    confluent_id: "__value_schema_id",
    global_id: "apicurio.value.globalId",
    content_id: "apicurio.value.contentId",
    java_class: "apicurio.value.msgType",
    message: "apicurio.protobuf.type",
    encoding: "apicurio.value.encoding",
};

pub const OF_KEY: &HeaderNames = &HeaderNames {
    confluent_id: "__key_schema_id",
    global_id: "apicurio.key.globalId",
    content_id: "apicurio.key.contentId",
    java_class: "apicurio.key.msgType",
    message: "apicurio.protobuf.type.key",
    encoding: "apicurio.key.encoding",
};

/// A value or a key that names its schema.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub id: SchemaId,
    pub body: &'a [u8],
    /// Else a header named the schema.
    pub has_prefix: bool,
    pub message: MessageName<&'a [u8]>,
    /// It may be in Avro's JSON encoding; if this is `Some(true)`, it is.
    pub is_json: Option<bool>,
}

/// Which message of a Protobuf file a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageName<Bytes> {
    First,
    /// Confluent's list of positions, as it was written.
    Indexes(Bytes),
    /// Apicurio's: its own name, or that of its Java class.
    Named(Bytes),
    /// Glue's: a position among all messages, in the order of their full names.
    Sorted(u64),
    /// Apicurio's serializers can be told to leave the name out.
    Unnamed,
}

impl<Bytes> MessageName<Bytes> {
    pub fn map<'a, T>(&'a self, change: impl FnOnce(&'a Bytes) -> T) -> MessageName<T> {
        match self {
            Self::First => MessageName::First,
            Self::Unnamed => MessageName::Unnamed,
            Self::Indexes(bytes) => MessageName::Indexes(change(bytes)),
            Self::Named(bytes) => MessageName::Named(change(bytes)),
            Self::Sorted(position) => MessageName::Sorted(*position),
        }
    }
}

/// Takes the frames off one part of a topic's records.
pub struct Unframer {
    pub framing: Framing,
    pub format: Format,
    headers: &'static HeaderNames,
    unpacked: Vec<u8>,
}

type Framed<'a> = Result<Option<Frame<'a>>, Undecoded>;

impl Unframer {
    pub fn new(framing: Framing, format: Format, headers: &'static HeaderNames) -> Self {
        Self { framing, format, headers, unpacked: Vec::new() }
    }

    #[inline(always)]
    pub fn frame<'a>(&'a mut self, bytes: &'a [u8], record: &'a impl Record) -> Framed<'a> {
        match (self.framing, bytes) {
            // JSON is read without its schema, so it may have any registry's prefix.
            (_, [GLUE_MARK, ..]) if self.format == Format::Json => self.glue(bytes),
            (_, [0, 0, 0, 0, 0, 0, ..]) if self.format == Format::Json => {
                self.apicurio(None, bytes, record)
            }
            (Framing::Confluent, _) => self.confluent(bytes, record),
            (Framing::Apicurio(kind), _) => self.apicurio(kind, bytes, record),
            (Framing::Glue, _) => self.glue(bytes),
        }
    }

    /// Only Avro can begin like a prefix without being one, so there the header comes first.
    #[inline(always)]
    pub fn confluent<'a>(&self, bytes: &'a [u8], record: &'a impl Record) -> Framed<'a> {
        let prefixed = SchemaId::split(bytes);
        let header = (prefixed.is_none() || self.format == Format::Avro)
            .then(|| last_header(record, self.headers.confluent_id))
            .flatten();
        let (id, rest) = match (header.map(SchemaId::split), prefixed) {
            (Some(Some(named)), _) | (None, Some(named)) => named,
            (Some(None), _) if self.format != Format::Json => {
                return Err(no_id_in(self.headers.confluent_id));
            }
            _ => return Ok(None),
        };
        let (message, rest) = match self.format {
            Format::Protobuf => split_indexes(rest).ok_or_else(|| {
                Undecoded::Bad("not Protobuf: no message indexes follow the schema id".into())
            })?,
            _ => (MessageName::First, rest),
        };
        let body = if header.is_some() { bytes } else { rest };
        Ok(Some(Frame { id, body, has_prefix: header.is_none(), message, is_json: Some(false) }))
    }

    #[inline(never)]
    fn apicurio<'a>(
        &self,
        kind: Option<ApicurioId>,
        bytes: &'a [u8],
        record: &'a impl Record,
    ) -> Framed<'a> {
        use ApicurioId::{Content, Global};
        let HeaderNames { global_id, content_id, java_class, message, encoding, .. } = self.headers;
        let in_header = [(Global, global_id), (Content, content_id)]
            .into_iter()
            .find_map(|(kind, name)| Some((kind, name, last_header(record, name)?)));
        // Ids count from 1, so four bytes of zeros are the first half of a long one.
        let (kind, id, body) = match (in_header, bytes) {
            (Some((kind, name, id)), _) => (
                kind,
                big_endian(id).filter(|_| id.len() >= 4).ok_or_else(|| no_id_in(name))?,
                bytes,
            ),
            (None, [0, 0, 0, 0, 0, a, b, c, d, body @ ..]) => {
                (kind.unwrap_or(Global), u32::from_be_bytes([*a, *b, *c, *d]).into(), body)
            }
            (None, [0, a, b, c, d, body @ ..]) => {
                (kind.unwrap_or(Content), u32::from_be_bytes([*a, *b, *c, *d]).into(), body)
            }
            _ => return Ok(None),
        };
        let (id, has_prefix) = (SchemaId::Apicurio(kind, id), in_header.is_none());
        let mut frame = Frame { id, body, has_prefix, message: MessageName::First, is_json: None };
        match self.format {
            Format::Avro => frame.is_json = last_header(record, encoding).map(|it| it == b"JSON"),
            Format::Protobuf => {
                (frame.message, frame.body) = split_apicurio_message(body);
                // A message that was built without generated code has a class that says nothing.
                let class =
                    last_header(record, java_class).filter(|it| !it.ends_with(b".DynamicMessage"));
                let named = class.or_else(|| last_header(record, message));
                frame.message = named.map_or(frame.message, MessageName::Named);
            }
            Format::Json => {}
        }
        Ok(Some(frame))
    }

    #[inline(never)]
    fn glue<'a>(&'a mut self, bytes: &'a [u8]) -> Framed<'a> {
        let [GLUE_MARK, compression @ (0 | GLUE_ZLIB), rest @ ..] = bytes else { return Ok(None) };
        let Some((id, mut body)) = rest.split_first_chunk() else { return Ok(None) };
        if *compression == GLUE_ZLIB {
            let unpacked =
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(body, MAX_EVENT_BYTES);
            self.unpacked = unpacked.map_err(|_| {
                Undecoded::Bad("not Glue's zlib: it is damaged, or unpacks to over 16 MiB".into())
            })?;
            body = &self.unpacked;
        }
        let (mut input, mut message) = (Cursor(body), MessageName::First);
        if self.format == Format::Protobuf {
            message = input.varint().map(MessageName::Sorted).map_err(|_| {
                Undecoded::Bad("not Protobuf: no message index follows the schema id".into())
            })?;
        }
        let id = SchemaId::Guid(u128::from_be_bytes(*id));
        Ok(Some(Frame { id, body: input.0, has_prefix: true, message, is_json: Some(false) }))
    }

    /// Where the bytes look like another registry's, that is a better cause than the one given.
    #[cold]
    pub fn explain(&self, refusal: Undecoded, bytes: &[u8], record: &impl Record) -> Undecoded {
        let Undecoded::Bad(cause) = &refusal else { return refusal };
        let HeaderNames { global_id, content_id, .. } = self.headers;
        let has_header = [global_id, content_id].iter().any(|it| last_header(record, it).is_some());
        let kind = match (self.framing, bytes) {
            _ if self.format == Format::Json => return refusal,
            (Framing::Confluent | Framing::Glue, _) if has_header => "apicurio",
            (Framing::Confluent | Framing::Glue, [0, 0, 0, 0, 0, 0, _, _, _, ..]) => "apicurio",
            (Framing::Confluent | Framing::Apicurio(_), [GLUE_MARK, 0 | GLUE_ZLIB, id @ ..])
                if id.len() >= 16 =>
            {
                "glue"
            }
            (Framing::Glue, [0, _, _, _, _, ..]) => "confluent",
            _ => return refusal,
        };
        let what = cause.split([';', ':']).next().unwrap_or(cause);
        Undecoded::Bad(format!(
            "{ANOTHER_KIND}: it needs a [registry] with `kind = \"{kind}\"` ({what})"
        ))
    }
}

/// Begins the cause of a record whose framing is not that of the configured registry.
pub const ANOTHER_KIND: &str = "the event seems framed for another kind of schema registry";

#[cold]
fn no_id_in(header: &str) -> Undecoded {
    Undecoded::Bad(format!("the {header} header holds no schema id"))
}

fn big_endian(bytes: &[u8]) -> Option<u64> {
    (bytes.len() <= 8).then(|| bytes.iter().fold(0, |id, byte| id << 8 | u64::from(*byte)))
}

#[inline(always)]
fn split_indexes(bytes: &[u8]) -> Option<(MessageName<&[u8]>, &[u8])> {
    let mut input = Cursor(bytes);
    // The first message is so common that it has a short form.
    let count @ 1.. = input.count().ok().filter(|count| *count <= MAX_DEPTH as u64)? else {
        return Some((MessageName::First, input.0));
    };
    let start = input.0;
    (0..count).try_for_each(|_| u32::try_from(input.count().ok()?).ok().map(drop))?;
    Some((MessageName::Indexes(&start[..start.len() - input.0.len()]), input.0))
}

/// The message's name may precede it, in a message of its own; and then Confluent's indexes.
fn split_apicurio_message(body: &[u8]) -> (MessageName<&[u8]>, &[u8]) {
    fn split_name(bytes: &[u8]) -> Option<(MessageName<&[u8]>, &[u8])> {
        let mut input = Cursor(bytes);
        let length = input.varint().ok()?;
        let mut reference = Cursor(input.take(length).ok()?.strip_prefix(b"\n")?);
        let is_all = reference.varint().ok()? == reference.0.len() as u64;
        let is_name = reference.0.iter().all(|it| it.is_ascii_alphanumeric() || b"_.".contains(it));
        (is_all && is_name).then_some((MessageName::Named(reference.0), input.0))
    }
    let (named, rest) = split_name(body).unwrap_or((MessageName::Unnamed, body));
    // No message begins with a byte below 8, which would be field 0.
    split_indexes(rest).filter(|_| rest[0] < 8).unwrap_or((named, rest))
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(out, "schema {id}"),
            Self::Guid(guid) => write!(out, "schema {}", uuid::Uuid::from_u128(*guid)),
            Self::Apicurio(ApicurioId::Global, id) => write!(out, "schema with the global id {id}"),
            Self::Apicurio(ApicurioId::Content, id) => {
                write!(out, "schema with the content id {id}")
            }
        }
    }
}

impl SchemaId {
    /// The id that begins these bytes in Confluent's framing, and what follows it.
    #[inline(always)]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => {
                let (id, rest) = rest.split_first_chunk()?;
                Some((Self::Id(u32::from_be_bytes(*id)), rest))
            }
            (1, rest) => {
                let (guid, rest) = rest.split_first_chunk()?;
                Some((Self::Guid(u128::from_be_bytes(*guid)), rest))
            }
            _ => None,
        }
    }

    #[cold]
    pub(super) fn needs_registry(self) -> Undecoded {
        Undecoded::Bad(format!(
            "the event is framed for a schema registry ({self}), and none is configured; set `url` under [registry]"
        ))
    }
}
