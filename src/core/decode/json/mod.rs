//! JSON. It is read without its schema, which matters only for the registry's rules.

mod batch;
mod compound;
mod connect;
mod inside;
mod object;
mod scan;
mod schema;
mod shapes;
mod tree;
mod walk;

use std::sync::Arc;

pub use batch::objects_in;
pub(super) use compound::{Compound, compound_of};
pub(super) use connect::{decimal_scale, is_connect_envelope, member_schema};
pub(super) use inside::read_inside;
pub use schema::Schema;
pub use tree::{Json, Members};

use super::plans::Plans;
use super::rules::Refusals;
use super::wanted::ROOT;
use super::{Framing, RegistrySchemas, SchemaId, Types, Undecoded, Wanted};
use crate::core::value::Row;
use batch::Batch;
use connect::ConnectScales;
use object::ObjectReader;
use walk::Walk;

/// JSON without its frame.
#[derive(Clone, Copy)]
pub(super) struct Unframed<'a> {
    pub id: Option<SchemaId>,
    pub json: &'a [u8],
}

pub(super) struct Reader {
    objects: ObjectReader,
    /// Only if a field could need them.
    scales: Option<ConnectScales>,
    /// Only with a registry that has rules.
    rules: Option<Plans<Refusals>>,
    /// The objects of the last record that held other than one, and what its rules refuse.
    batch: Batch,
    batch_refusals: Refusals,
}

impl Reader {
    pub fn new(wanted: &Wanted, registry: Option<Arc<RegistrySchemas>>) -> Self {
        let with_rules = registry.filter(|it| it.framing == Framing::Confluent);
        Self {
            objects: ObjectReader::default(),
            scales: ConnectScales::if_needed(wanted),
            rules: with_rules.map(|registry| Plans::new(Some(registry))),
            batch: Batch::default(),
            batch_refusals: Refusals::default(),
        }
    }

    pub fn has_registry(&self) -> bool {
        self.rules.is_some()
    }

    /// Reads one object, or else tells how many there are.
    #[inline(always)]
    pub fn read_value(
        &mut self,
        Unframed { id, json }: Unframed<'_>,
        wanted: &mut Wanted,
        row: &mut Row,
    ) -> Result<Option<usize>, Undecoded> {
        let refusals = refusals(&mut self.rules, id, wanted)?;
        let json = without_mark(json);
        self.scales.iter_mut().for_each(|scales| scales.follow(json, wanted));
        let Err(cause) = self.objects.read(json, wanted, row) else {
            refusals.into_iter().for_each(|refusals| refusals.apply(row));
            return Ok(None);
        };
        self.batch_refusals = refusals.cloned().unwrap_or_default();
        self.batch.split(json, cause).map(Some).map_err(Undecoded::Bad)
    }

    /// Reads one of the objects that [`Reader::read_value`] has counted.
    pub fn read_object(
        &mut self,
        index: usize,
        wanted: &mut Wanted,
        row: &mut Row,
    ) -> Result<(), String> {
        let json = self.batch.object(index);
        self.scales.iter_mut().for_each(|scales| scales.follow(&json, wanted));
        self.objects.read(&json, wanted, row).map(|()| self.batch_refusals.apply(row))
    }

    /// A key may be any value.
    pub fn read_key(
        &mut self,
        Unframed { id, json }: Unframed<'_>,
        wanted: &mut Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let (refusals, json) = (refusals(&mut self.rules, id, wanted)?, without_mark(json));
        self.scales.iter_mut().for_each(|scales| scales.follow(json, wanted));
        let read = Walk::new(json, wanted, row, &mut Vec::new()).whole(ROOT, true);
        refusals.into_iter().for_each(|refusals| refusals.apply(row));
        read.map_err(|invalid| Undecoded::Bad(invalid.into()))
    }
}

#[inline(always)]
fn refusals<'a>(
    rules: &'a mut Option<Plans<Refusals>>,
    id: Option<SchemaId>,
    wanted: &Wanted,
) -> Result<Option<&'a Refusals>, Undecoded> {
    let (Some(rules), Some(id @ (SchemaId::Id(_) | SchemaId::Guid(_)))) = (rules, id) else {
        return Ok(None);
    };
    let position = rules.position(id, |schema| {
        Some(match &schema.types {
            Types::Json(json) => schema.rules.refusals(wanted, |path| json.holders(path)),
            _ => Refusals::default(),
        })
    });
    match position {
        Ok(position) => Ok(Some(rules.at(position))),
        // An id that is not there has no rules.
        Err(refusal) if rules.is_unknown(id, &refusal) => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

#[inline(always)]
pub(super) fn without_mark(json: &[u8]) -> &[u8] {
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}
