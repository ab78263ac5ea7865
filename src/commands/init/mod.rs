//! From a sample of a topic to a first configuration.

mod choose;
mod profile;
mod write;

pub use write::{Services, Topic};

use crate::core::decode::{Encoding, OwnedRecord};
use crate::error::Result;
use crate::services::registry::Registry;

/// The text of a stream and a rollup for these records. `local` has the user's schema files.
pub async fn draft(
    topic: &Topic<'_>,
    records: &[OwnedRecord],
    local: Option<&Encoding>,
    registry: Option<&Registry>,
) -> Result<String> {
    let (format, profiles) = profile::of_records(topic.name, records, local, registry).await?;
    Ok(write::stream_and_rollup(topic, format, choose::choose(profiles)))
}
