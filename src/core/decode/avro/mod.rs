//! Avro: a plan that skips or reads each field is compiled from each writer's schema.

mod from_json;
mod holders;
mod local;
mod logical;
mod names;
mod plan;
mod run;
mod schema;
mod write;

use std::sync::Arc;

pub use local::LocalSchema;
pub use names::allow_any_names;
pub use schema::{Logical, Member, Node, NodeId, Schema};
pub use write::{write_bytes, write_long};

use super::framing::Frame;
use super::plans::Plans;
use super::rules::Refusals;
use super::wanted::ROOT;
use super::{RegistrySchemas, SINGLE_OBJECT_MARK, SchemaId, Types, Undecoded, Wanted};
use crate::core::value::Row;
use plan::Plan;

/// Finds each payload's writer schema and reads by its plan.
pub(super) struct Reader {
    registered: Plans<(Plan, Refusals)>,
    local: Vec<Plan>,
    /// Each with its position in `local`.
    fingerprints: Vec<([u8; 8], usize)>,
    /// The schema of unframed payloads, if only one can be meant.
    bare: Option<usize>,
}

impl Reader {
    pub fn new(
        local: &[LocalSchema],
        wanted: &Wanted,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        let numbered = || local.iter().enumerate();
        let mut whole = numbered().filter(|(_, schema)| !schema.is_part).map(|(index, _)| index);
        let fingerprints = numbered().flat_map(|(index, schema)| {
            schema.fingerprints.iter().map(move |print| (*print, index))
        });
        Self {
            registered: Plans::new(registry),
            local: local.iter().map(|local| Plan::compile(&local.schema, wanted)).collect(),
            fingerprints: fingerprints.collect(),
            bare: whole.next().filter(|_| whole.next().is_none()),
        }
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        payload: &[u8],
        frame: Option<Frame<'_>>,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        if payload.is_empty() {
            return Err(Undecoded::Bad("the payload is empty".into()));
        }
        let Some(frame @ Frame { id, .. }) = frame else {
            return self.read_local(payload, wanted, row);
        };
        let bare = self.bare.filter(|_| frame.has_prefix);
        if let (None, Some(bare)) = (&self.registered.registry, bare) {
            return self.read_bare_or_refuse(bare, payload, wanted, row, || id.needs_registry());
        }
        let plan = self.registered.get(id, |schema| match &schema.types {
            Types::Avro(avro) => {
                let refusals = schema.rules.refusals(wanted, |path| avro.holders(path));
                Some((Plan::compile(avro, wanted), refusals))
            }
            _ => None,
        });
        let refusal = match plan {
            Ok((plan, refusals)) => {
                match frame.is_json {
                    Some(false) => {
                        plan.read(frame.body, wanted, row).map_err(|why| mismatch(id, why))?
                    }
                    _ => read_in_either_encoding(plan, frame, wanted, row)?,
                }
                refusals.apply(row);
                return Ok(());
            }
            Err(refusal) => refusal,
        };
        match bare {
            Some(bare) if self.registered.is_unknown(id, &refusal) => {
                self.read_bare_or_refuse(bare, payload, wanted, row, || refusal)
            }
            _ => Err(refusal),
        }
    }

    #[inline(never)]
    fn read_local(&self, payload: &[u8], wanted: &Wanted, row: &mut Row) -> Result<(), Undecoded> {
        let marked = payload.strip_prefix(&SINGLE_OBJECT_MARK).and_then(<[u8]>::split_first_chunk);
        if let Some((fingerprint, datum)) = marked {
            if let Some((_, index)) =
                self.fingerprints.iter().find(|(known, _)| known == fingerprint)
            {
                let read = self.local[*index].read(datum, wanted, row);
                return read.map_err(|why| mismatch("the schema of its fingerprint", why));
            }
            // A bare datum can begin like this too, but nothing could tell it from a single object
            // whose unknown schema happens to fit.
            return Err(Undecoded::Bad(format!(
                "no file in `schemas` has the fingerprint {:016x} of this single-object event; add its writer's schema",
                u64::from_le_bytes(*fingerprint)
            )));
        }
        let Some(bare) = self.bare else {
            return Err(Undecoded::Bad(
                "the payload names no schema; to read unframed Avro, list exactly one in `schemas`"
                    .into(),
            ));
        };
        self.local[bare].read(payload, wanted, row).map_err(|why| mismatch("the local schema", why))
    }

    /// A bare datum often begins with 0 or 1, as the registry's framing does. It is taken for one
    /// when it reads as one and what follows a likely id does not.
    #[inline(never)]
    fn read_bare_or_refuse(
        &self,
        bare: usize,
        payload: &[u8],
        wanted: &Wanted,
        row: &mut Row,
        refusal: impl FnOnce() -> Undecoded,
    ) -> Result<(), Undecoded> {
        let plan = &self.local[bare];
        if let Some((SchemaId::Id(1..0x100_0000), datum)) = SchemaId::split(payload) {
            if plan.read(datum, wanted, row).is_ok() {
                return Err(refusal());
            }
            wanted.unset(ROOT, row);
        }
        plan.read(payload, wanted, row).map_err(|why| match refusal() {
            Undecoded::Bad(cause) => Undecoded::Bad(format!("{cause} (as unframed Avro, {why})")),
            needs_schema => needs_schema,
        })
    }
}

/// Apicurio's serializer says that it wrote JSON only if it writes headers. A binary datum is never
/// also the JSON of its schema.
#[inline(never)]
fn read_in_either_encoding(
    plan: &Plan,
    Frame { id, body, is_json, .. }: Frame<'_>,
    wanted: &Wanted,
    row: &mut Row,
) -> Result<(), Undecoded> {
    let may_be_json = is_json.unwrap_or(body.starts_with(b"{"));
    match may_be_json.then(|| from_json::to_datum(&plan.schema, body)) {
        Some(Ok(datum)) => plan.read(&datum, wanted, row),
        Some(Err(cause)) if is_json.is_some() => return Err(mismatch(id, cause)),
        _ => plan.read(body, wanted, row),
    }
    .map_err(|why| mismatch(id, why))
}

#[cold]
fn mismatch(schema: impl std::fmt::Display, why: impl std::fmt::Display) -> Undecoded {
    Undecoded::Bad(format!("not Avro of {schema}: {why}"))
}
