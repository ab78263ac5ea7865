//! Protobuf: a table of the wanted field numbers is compiled from each message's descriptor.

mod built_in;
mod descriptor;
mod editions;
mod holders;
mod options;
mod plan;
mod run;
mod schema;
mod source;
mod tokens;
mod wire;

use std::sync::Arc;

use prost_reflect::{FileDescriptor, MessageDescriptor};

pub(super) use editions::has_presence;
pub use holders::field_named;
pub(super) use holders::holders;
pub use plan::WellKnown;
pub use schema::{LocalSchema, message_at, message_indexes, message_named, parse_registered};
pub(super) use source::tags;

use super::cursor::Cursor;
use super::plans::Plans;
use super::{MAX_DEPTH, RegistrySchemas, Rules, SchemaId, Types, Undecoded, Wanted};
use crate::core::value::Row;
use plan::Plan;
use run::Cell;

/// Finds each payload's message type and reads by its plan.
pub(super) struct Reader {
    registered: Plans<RegisteredFile>,
    local: Option<Plan>,
    indexes: Vec<usize>,
    cells: Vec<Cell>,
}

struct RegisteredFile {
    file: FileDescriptor,
    rules: Arc<Rules>,
    /// By the message indexes that events have named.
    plans: Vec<(Vec<usize>, Plan)>,
}

impl Reader {
    pub fn new(
        local: Option<&LocalSchema>,
        wanted: &Wanted,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        Self {
            registered: Plans::new(registry),
            local: local.map(|local| Plan::compile(&local.message, wanted, &Rules::default())),
            indexes: Vec::new(),
            cells: Vec::new(),
        }
    }

    pub fn read<'a>(
        &mut self,
        payload: &[u8],
        id_header: impl FnOnce() -> Option<&'a [u8]>,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let (plan, body) = match unframe(payload, id_header, &mut self.indexes)? {
            Some((id, body)) => {
                let registered = self.registered.get(id, |schema| match &schema.types {
                    Types::Protobuf(file) => Some(RegisteredFile {
                        file: file.clone(),
                        rules: schema.rules.clone(),
                        plans: Vec::new(),
                    }),
                    _ => None,
                })?;
                (registered.plan(id, &self.indexes, wanted)?, body)
            }
            None => {
                let cause = "the payload names no schema; to read unframed Protobuf, list its .proto file in `schemas`";
                (self.local.as_ref().ok_or_else(|| Undecoded::Bad(cause.into()))?, payload)
            }
        };
        let read = plan.read(body, &mut self.cells, wanted, row);
        read.map_err(|why| Undecoded::Bad(format!("not a Protobuf {}: {why}", plan.name)))
    }
}

impl RegisteredFile {
    #[inline]
    fn plan(
        &mut self,
        id: SchemaId,
        indexes: &[usize],
        wanted: &Wanted,
    ) -> Result<&Plan, Undecoded> {
        let position = self.plans.iter().position(|(known, _)| known.iter().eq(indexes));
        let position = position.unwrap_or(self.plans.len());
        if position == self.plans.len() {
            let plan =
                Plan::compile(&framed_message(&self.file, id, indexes)?, wanted, &self.rules);
            self.plans.push((indexes.into(), plan));
        }
        Ok(&self.plans[position].1)
    }
}

pub(super) fn framed_message(
    file: &FileDescriptor,
    id: SchemaId,
    indexes: &[usize],
) -> Result<MessageDescriptor, Undecoded> {
    message_at(file, indexes)
        .ok_or_else(|| Undecoded::Bad(format!("{id} has no message at {indexes:?}")))
}

/// The id and the message's bytes of a framed record; its message indexes go to `indexes`. No
/// field has the number 0, so an unframed message never looks framed.
#[inline(always)]
pub(super) fn unframe<'a, 'h>(
    payload: &'a [u8],
    id_header: impl FnOnce() -> Option<&'h [u8]>,
    indexes: &mut Vec<usize>,
) -> Result<Option<(SchemaId, &'a [u8])>, Undecoded> {
    let framed = if let Some((id, rest)) = SchemaId::split(payload) {
        read_indexes(rest, indexes).map(|body| (id, body))
    } else {
        let Some(header) = id_header() else { return Ok(None) };
        let (id, rest) = SchemaId::split_header(header)?;
        read_indexes(rest, indexes).map(|_| (id, payload))
    };
    framed.map(Some).ok_or_else(|| {
        Undecoded::Bad("not Protobuf: no message indexes follow the schema id".into())
    })
}

#[inline(always)]
fn read_indexes<'a>(bytes: &'a [u8], indexes: &mut Vec<usize>) -> Option<&'a [u8]> {
    let mut input = Cursor(bytes);
    indexes.clear();
    match input.count().ok().filter(|count| *count <= MAX_DEPTH as u64)? {
        // The first message is so common that it has this short form.
        0 => indexes.push(0),
        count => {
            for _ in 0..count {
                indexes.push(u32::try_from(input.count().ok()?).ok()? as usize);
            }
        }
    }
    Some(input.0)
}
