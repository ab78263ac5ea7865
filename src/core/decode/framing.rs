//! How a record names its writer's schema.

use std::fmt;

use super::Undecoded;

/// Holds the id when the payload has no prefix.
pub const ID_HEADER: &str = "__value_schema_id";

/// Begins an Avro single-object payload, before the schema's fingerprint.
pub const SINGLE_OBJECT_MARK: [u8; 2] = [0xc3, 0x01];

/// How a record names its schema in the registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SchemaId {
    Id(u32),
    // As a `Uuid` it would overlap the other variant, and comparing ids would stall the processor.
    Guid(u128),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(out, "schema {id}"),
            Self::Guid(guid) => write!(out, "schema {}", uuid::Uuid::from_u128(*guid)),
        }
    }
}

impl SchemaId {
    /// The id that begins these bytes, and what follows it.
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

    /// Like [`SchemaId::split`], for the value of the id header.
    #[inline(always)]
    pub(super) fn split_header(header: &[u8]) -> Result<(Self, &[u8]), Undecoded> {
        Self::split(header)
            .ok_or_else(|| Undecoded::Bad(format!("the {ID_HEADER} header holds no schema id")))
    }

    /// The inverse of [`SchemaId::split`].
    pub fn to_bytes(self) -> Vec<u8> {
        match self {
            Self::Id(id) => [&[0][..], &id.to_be_bytes()].concat(),
            Self::Guid(guid) => [&[1][..], &guid.to_be_bytes()].concat(),
        }
    }

    #[cold]
    pub(super) fn needs_registry(self) -> Undecoded {
        Undecoded::Bad(format!(
            "the event is framed for a schema registry ({self}), and none is configured; set `url` under [registry]"
        ))
    }
}
