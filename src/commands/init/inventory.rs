//! A topic's format, and the paths at which its sampled records hold values.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Topic, advice};
use crate::core::decode::{
    Description, Encoding, Format, KeyEncoding, Leaf, OwnedRecord, RegistrySchemas, Undecoded,
    describe, describe_key, describe_schemas,
};
use crate::core::value::{FieldType, Path, Root};
use crate::error::{Error, Result};
use crate::services::registry::Registry;

/// Events whose keys are data, as in a map of ids, would give no end of paths.
const MAX_LEAVES: usize = 1024;
/// Headers that begin so are a serializer's or a tracer's.
const TECHNICAL_HEADERS: [&str; 6] = ["__", "apicurio.", "content-type", "trace", "spring", "b3"];

type Describe = fn(&OwnedRecord, Option<&RegistrySchemas>) -> Described;
type Described = std::result::Result<Description, Undecoded>;

pub struct Inventory<'a> {
    /// Without tombstones.
    pub records: Vec<&'a OwnedRecord>,
    pub encoding: Encoding,
    pub schemas: Option<Arc<RegistrySchemas>>,
    pub leaves: Vec<Leaf>,
}

impl<'a> Inventory<'a> {
    pub async fn of(
        topic: &Topic<'_>,
        records: &'a [OwnedRecord],
        local: Option<&Encoding>,
        registry: Option<&Registry>,
    ) -> Result<Self> {
        let records = Vec::from_iter(records.iter().filter(|record| record.payload.is_some()));
        let (mut descriptions, mut last_cause) = (Vec::new(), None);
        for record in &records {
            match resolved(describe, record, registry).await? {
                Ok(description) => descriptions.push(description),
                Err(Undecoded::Bad(cause)) => last_cause = Some(cause),
                Err(Undecoded::NeedsSchema(_)) => {}
            }
        }
        let (format, leaves) = commonest_format(local.map_or(descriptions, describe_schemas))
            .ok_or_else(|| advice::unreadable(topic, registry.is_some(), last_cause))?;
        let (key, key_leaves) = keys(&records, registry).await;
        let encoding = local.cloned().unwrap_or(Encoding::without_schemas(format));
        let leaves = merged(headers(&records).chain(key_leaves).chain(leaves));
        let schemas = registry.map(Registry::schemas);
        Ok(Self { records, encoding: Encoding { key, ..encoding }, schemas, leaves })
    }
}

/// Asks the registry for the record's schema if that is needed.
async fn resolved(
    describe: Describe,
    record: &OwnedRecord,
    registry: Option<&Registry>,
) -> Result<Described> {
    let schemas = registry.map(Registry::schemas);
    loop {
        match (describe(record, schemas.as_deref()), registry) {
            (Err(Undecoded::NeedsSchema(id)), Some(registry)) => {
                let asked = registry.try_resolve(id, None).await;
                asked.map_err(|error| Error::failed(error.to_string()))?;
            }
            (described, _) => return Ok(described),
        }
    }
}

fn commonest_format(all: Vec<Description>) -> Option<(Format, impl Iterator<Item = Leaf>)> {
    let format = [Format::Json, Format::Avro, Format::Protobuf]
        .into_iter()
        .max_by_key(|format| all.iter().filter(|it| it.format == *format).count())
        .filter(|_| !all.is_empty())?;
    Some((format, all.into_iter().filter(move |it| it.format == format).flat_map(|it| it.leaves)))
}

async fn keys(records: &[&OwnedRecord], registry: Option<&Registry>) -> (KeyEncoding, Vec<Leaf>) {
    let keyed = Vec::from_iter(records.iter().filter(|record| record.key.is_some()));
    let whole = |field_type| vec![Leaf::new(Path::of_root(Root::Key), Some(field_type))];
    let mut descriptions = Vec::new();
    for record in &keyed {
        // A long below 2^24 would be taken for the frame of a schema with the id 0.
        let is_small_long = matches!(record.key.as_deref(), Some([0, 0, 0, 0, 0, _, _, _]));
        if is_small_long {
            break;
        }
        let Ok(Ok(description)) = resolved(describe_key, record, registry).await else { break };
        descriptions.push(description);
    }
    let is_structured = descriptions.len() == keyed.len();
    let bytes = || keyed.iter().flat_map(|record| record.key.as_deref());
    let is_binary = |key: &[u8]| str::from_utf8(key).is_err() || key.iter().any(|it| *it < b' ');
    let is_int = [4, 8].into_iter().any(|length| bytes().all(|key| key.len() == length));
    match commonest_format(descriptions) {
        _ if keyed.is_empty() => (KeyEncoding::Text, Vec::new()),
        Some((format, leaves)) if is_structured => {
            (KeyEncoding::Structured(Encoding::without_schemas(format).into()), leaves.collect())
        }
        _ if is_int && bytes().any(is_binary) => (KeyEncoding::Int, whole(FieldType::Int)),
        _ => (KeyEncoding::Text, whole(FieldType::Text)),
    }
}

fn headers(records: &[&OwnedRecord]) -> impl Iterator<Item = Leaf> {
    let headers = records.iter().flat_map(|record| &record.headers);
    headers
        .filter_map(|(name, _)| str::from_utf8(name).ok())
        .filter(|name| !TECHNICAL_HEADERS.iter().any(|it| name.to_lowercase().starts_with(it)))
        .map(|name| Leaf::new(Path::of_root(Root::Headers).with_key(name), Some(FieldType::Text)))
}

/// One leaf for each path, of a type that holds all its values.
pub fn merged(leaves: impl Iterator<Item = Leaf>) -> Vec<Leaf> {
    let mut by_path: IndexMap<Path, Leaf> = IndexMap::new();
    for leaf in leaves {
        let has_room = by_path.len() < MAX_LEAVES;
        if let Some(known) = by_path.get_mut(&leaf.path) {
            known.widen(leaf.field_type);
            known.nullable |= leaf.nullable;
            known.needs_time_zone |= leaf.needs_time_zone;
            known.is_base64 |= leaf.is_base64;
        } else if has_room && !leaf.path.keys().any(|key| key.contains(char::is_control)) {
            by_path.insert(leaf.path.clone(), leaf);
        }
    }
    by_path.into_values().collect()
}
