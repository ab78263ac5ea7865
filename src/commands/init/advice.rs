//! What to tell the user when no sampled record can be read.

use super::Topic;
use crate::core::decode::ANOTHER_KIND;
use crate::core::problem::Problem;
use crate::error::Error;

/// `cause` is the last record's. Its own advice is for a configuration, so flags take its place.
pub fn unreadable(topic: &Topic<'_>, has_registry: bool, cause: Option<String>) -> Error {
    let Some(cause) = cause else {
        let problem = Problem::new(format!("{} has no events to learn from", topic.name));
        return Error::Failed(problem.help("publish some first"));
    };
    let is_kind = |kind: &&str| cause.contains(&format!("kind = \"{kind}\""));
    let (what, help) = match ["apicurio", "glue", "confluent"].into_iter().find(is_kind) {
        Some(kind) => (ANOTHER_KIND, Some(for_kind(kind, topic.has_registry_kind, has_registry))),
        None => {
            let what = cause.split([';']).next().unwrap_or_default();
            (what.trim_end_matches(" in `schemas`"), for_schemas(topic, has_registry, &cause))
        }
    };
    let message = format!("no sampled event of {} can be read; of the last: {what}", topic.name);
    Error::Failed(Problem { message, help })
}

fn for_kind(kind: &str, has_kind: bool, has_registry: bool) -> String {
    let flag = match has_kind {
        true => format!("change --registry-kind to {kind}"),
        false => format!("add --registry-kind {kind}"),
    };
    let rest = match (kind, has_registry) {
        ("glue", true) => "; Glue needs no URL",
        ("glue", false) => "",
        ("apicurio", true) => "; the registry's URL must end in /apis/registry/v2 or /v3",
        ("apicurio", false) => ", and --registry with a URL that ends in /apis/registry/v3",
        _ => "; the registry's URL must be that of Confluent's API",
    };
    flag + rest
}

fn for_schemas(topic: &Topic<'_>, has_registry: bool, cause: &str) -> Option<String> {
    let help = match (topic.schemas.is_empty(), has_registry) {
        (_, false) if cause.contains("framed for a schema registry") => {
            "name the Schema Registry with --registry"
        }
        (true, _) if cause.contains("`schemas`") => {
            "name the writer's .avsc or .proto with --schema"
        }
        (false, _) => "check that the schema files are those that the producer writes with",
        (true, true) if cause.contains("registry") => "check that the producer uses this registry",
        (true, _) => return None,
    };
    Some(help.into())
}
