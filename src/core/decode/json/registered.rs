//! JSON that may name a schema in the registry, whose rules then apply.

use std::sync::Arc;

use super::Reader;
use crate::core::decode::plans::Plans;
use crate::core::decode::rules::Refusals;
use crate::core::decode::{RegistrySchemas, SchemaId, Types, Undecoded, Wanted};
use crate::core::value::Row;

pub struct RegisteredReader {
    reader: Reader,
    refusals: Plans<Refusals>,
}

impl RegisteredReader {
    pub fn new(registry: Arc<RegistrySchemas>) -> Self {
        Self { reader: Reader::default(), refusals: Plans::new(Some(registry)) }
    }

    #[inline(always)]
    pub(in crate::core::decode) fn read<'a>(
        &mut self,
        payload: &'a [u8],
        id_header: impl FnOnce() -> Option<&'a [u8]>,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let Some((id, _)) = SchemaId::split(payload).or_else(|| SchemaId::split(id_header()?))
        else {
            return self.reader.read(payload, wanted, row);
        };
        let refusals = self.refusals.get(id, |schema| {
            Some(match &schema.types {
                Types::Json(json) => schema.rules.refusals(wanted, |path| json.holders(path)),
                _ => Refusals::default(),
            })
        });
        let refusal = match refusals {
            Ok(refusals) => {
                return self.reader.read(payload, wanted, row).map(|()| refusals.apply(row));
            }
            Err(refusal) => refusal,
        };
        // JSON needs no schema, and an id that is not there has no rules.
        match self.refusals.is_unknown(id, &refusal) {
            true => self.reader.read(payload, wanted, row),
            false => Err(refusal),
        }
    }
}
