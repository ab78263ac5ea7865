//! Protobuf: a table of the wanted field numbers is compiled from each message's descriptor.

mod built_in;
mod descriptor;
mod editions;
mod holders;
mod naming;
mod options;
mod plan;
mod run;
mod schema;
mod source;
mod tokens;
mod wire;

use std::sync::Arc;

use prost_reflect::FileDescriptor;

pub(super) use editions::has_presence;
pub use holders::field_named;
pub(super) use holders::holders;
pub(super) use naming::framed_message;
pub use naming::{message_at, message_indexes, sorted_messages};
pub use plan::WellKnown;
pub use schema::{LocalSchema, message_named, parse_registered};
pub(super) use source::tags;

use super::framing::{Frame, MessageName};
use super::plans::Plans;
use super::{Encoding, RegistrySchemas, Rules, Types, Undecoded, Wanted};
use crate::core::value::Row;
use plan::Plan;
use run::Scratch;

/// A frame can spell one message's name in no end of ways.
const MAX_PLANS_OF_A_FILE: usize = 256;

/// Finds each payload's message type and reads by its plan.
pub(super) struct Reader {
    registered: Plans<RegisteredFile>,
    local: Option<Plan>,
    /// For frames that name none.
    message: Option<String>,
    scratch: Scratch,
}

struct RegisteredFile {
    file: FileDescriptor,
    rules: Arc<Rules>,
    /// By the names that events have used.
    plans: Vec<(MessageName<Vec<u8>>, Plan)>,
}

impl Reader {
    pub fn new(
        encoding: &Encoding,
        wanted: &Wanted,
        registry: Option<Arc<RegistrySchemas>>,
    ) -> Self {
        let local = encoding.protobuf.as_ref();
        Self {
            message: local.map(|it| it.message.full_name().into()).or(encoding.message.clone()),
            registered: Plans::new(registry),
            local: local.map(|local| Plan::compile(&local.message, wanted, &Rules::default())),
            scratch: Scratch::default(),
        }
    }

    /// No field has the number 0, so an unframed message never looks framed.
    pub fn read(
        &mut self,
        payload: &[u8],
        frame: Option<Frame<'_>>,
        wanted: &Wanted,
        row: &mut Row,
    ) -> Result<(), Undecoded> {
        let (plan, body) = match frame {
            Some(frame) => {
                let registered = self.registered.get(frame.id, |schema| match &schema.types {
                    Types::Protobuf(file) => Some(RegisteredFile {
                        file: file.clone(),
                        rules: schema.rules.clone(),
                        plans: Vec::new(),
                    }),
                    _ => None,
                })?;
                (registered.plan(&frame, self.message.as_deref(), wanted)?, frame.body)
            }
            None => {
                let cause = "the payload names no schema; to read unframed Protobuf, list its .proto file in `schemas`";
                (self.local.as_ref().ok_or_else(|| Undecoded::Bad(cause.into()))?, payload)
            }
        };
        let read = plan.read(body, &mut self.scratch, wanted, row);
        read.map_err(|why| Undecoded::Bad(format!("not a Protobuf {}: {why}", plan.name)))
    }
}

impl RegisteredFile {
    #[inline]
    fn plan(
        &mut self,
        frame: &Frame<'_>,
        configured: Option<&str>,
        wanted: &Wanted,
    ) -> Result<&Plan, Undecoded> {
        let is_it = |(name, _): &(MessageName<Vec<u8>>, _)| name.map(|it| &it[..]) == frame.message;
        if let Some(position) = self.plans.iter().position(is_it) {
            return Ok(&self.plans[position].1);
        }
        let plan =
            Plan::compile(&framed_message(&self.file, frame, configured)?, wanted, &self.rules);
        self.plans.truncate(MAX_PLANS_OF_A_FILE);
        Ok(&self.plans.push_mut((frame.message.map(|it| it.to_vec()), plan)).1)
    }
}
