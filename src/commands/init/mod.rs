//! From a sample of a topic to a first configuration.
//!
//! `inventory` lists the values that events hold, `probe` reads each into a `Profile`, and `numbers`
//! and `times` settle its type. `choose` then gives each a use, and `write` prints the outcome.

mod advice;
mod choose;
mod declaration;
mod envelope;
mod event_time;
mod inventory;
mod keys;
mod numbers;
mod probe;
mod profile;
mod repeats;
mod services;
mod spelling;
mod times;
mod words;
mod write;

use std::path::PathBuf;

use indexmap::IndexMap;

pub use services::Services;

use crate::core::decode::{Encoding, Leaf, OwnedRecord};
use crate::core::value::{Path, Root, Step};
use crate::error::Result;
use crate::services::registry::Registry;
use choose::Choice;
use inventory::Inventory;

/// Each costs a pass over the sample.
const MAX_ARRAYS_TRIED: usize = 4;

/// What is known of a topic before its records are read.
#[derive(Default)]
pub struct Topic<'a> {
    pub name: &'a str,
    pub partitions: usize,
    pub schemas: &'a [PathBuf],
    pub message: Option<&'a str>,
    /// Whether the user named the registry's kind.
    pub has_registry_kind: bool,
}

/// The text of the streams and rollups for these records. `local` has the user's schema files.
pub async fn draft(
    topic: &Topic<'_>,
    records: &[OwnedRecord],
    local: Option<&Encoding>,
    registry: Option<&Registry>,
) -> Result<String> {
    let mut inventory = Inventory::of(topic, records, local, registry).await?;
    let choose = |inventory: &mut Inventory, unnest| {
        probe::read(inventory, unnest).map(|events| choose::choose(events, topic.partitions))
    };
    let whole = choose(&mut inventory, None)
        .map_err(|cause| advice::unreadable(topic, registry.is_some(), cause))?;
    let arrays = arrays_of_objects(&inventory.leaves).into_iter().take(MAX_ARRAYS_TRIED);
    let elements =
        arrays.flat_map(|it| choose(&mut inventory, Some(it))).find(Choice::uses_elements);
    let choices = match elements {
        // The record only carries a batch of events.
        Some(batch) if batch.has_time_in_elements() && whole.is_only_wrapping() => vec![batch],
        _ => [whole].into_iter().chain(elements).collect(),
    };
    Ok(write::streams(topic, &inventory, &choices))
}

/// The paths of their elements, from those with the most members.
fn arrays_of_objects(leaves: &[Leaf]) -> Vec<Path> {
    let mut members: IndexMap<&[Step], usize> = IndexMap::new();
    for Leaf { path, .. } in leaves.iter().filter(|leaf| leaf.path.root == Root::Payload) {
        let is_member = (1..path.steps.len()).contains(&path.to_element().len());
        if is_member && !envelope::is_history(path) {
            *members.entry(path.to_element()).or_default() += 1;
        }
    }
    members.sort_by(|_, first, _, second| second.cmp(first));
    members.into_keys().map(|steps| Path { root: Root::Payload, steps: steps.into() }).collect()
}
