//! The `[kafka]` section, and which librdkafka properties it may set.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::error::Fault;
use super::reader::{Item, Table};
use super::{KafkaSettings, Secret};
use crate::core::problem::{Problem, nearest};

/// tallyfold acts on these itself, under the names that librdkafka has for them.
pub const OIDC_PROPERTIES: [&str; 7] = [
    "sasl.oauthbearer.method",
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.extensions",
    "https.ca.location",
];

/// Properties that the guarantee rests on: all their names, the one value that is right, and why.
const FIXED: [(&[&str], &str, &str); 8] = [
    (
        &["enable.auto.commit", "auto.commit.enable"],
        "false",
        "offsets are committed only after the database has stored them",
    ),
    (&["enable.auto.offset.store"], "false", "offsets are stored with the totals"),
    (
        &["auto.offset.reset"],
        "error",
        "a reset would skip or repeat events; a rollup's `start` says where it begins",
    ),
    (&["isolation.level"], "read_committed", "events of aborted transactions would be counted"),
    (&["check.crcs"], "true", "corrupt events would be counted"),
    (&["enable.partition.eof"], "true", "it tells when a partition has been read to its end"),
    (&["allow.auto.create.topics"], "false", "a misspelt topic would be created, and stay empty"),
    (
        &["partition.assignment.strategy"],
        "cooperative-sticky",
        "partitions are handed over one by one; `group.protocol` can choose KIP-848 instead",
    ),
];

/// Properties that have a key of their own.
const MOVED: [(&str, &str); 3] =
    [("bootstrap.servers", "brokers"), ("metadata.broker.list", "brokers"), ("group.id", "group")];

/// For suggestions only; librdkafka decides what is valid.
const COMMON: [&str; 12] = [
    "security.protocol",
    "sasl.mechanism",
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    "client.id",
    "group.protocol",
    "session.timeout.ms",
    "max.poll.interval.ms",
];

pub fn read(table: &Table<'_>) -> Result<KafkaSettings, Fault> {
    table.only(&["brokers", "group", "workers", "properties"])?;
    let mut properties = Vec::new();
    collect(&table.table("properties")?, "", &mut properties)?;
    Ok(KafkaSettings {
        brokers: table.address("brokers", "\"localhost:9092\"", brokers)?,
        group: table.optional("group", Item::nonempty_text)?.unwrap_or_else(|| "tallyfold".into()),
        workers: table.optional("workers", |item| item.count(1..=256))?.unwrap_or(1),
        properties,
    })
}

/// Errors name the brokers, so a login must not pass for one.
fn brokers(item: &Item<'_>) -> Result<String, Fault> {
    match item.nonempty_text()? {
        list if list.contains(['@', '=']) => {
            Err(item
                .must_be("host:port, separated by commas; a login belongs in [kafka.properties]"))
        }
        list => Ok(list),
    }
}

/// TOML reads an unquoted `sasl.username` as nested tables.
fn collect(table: &Table<'_>, prefix: &str, all: &mut Vec<(String, Secret)>) -> Result<(), Fault> {
    for item in table.items() {
        let name = format!("{prefix}{}", item.key());
        if item.is_table() {
            collect(&table.table(item.key())?, &format!("{name}."), all)?;
            continue;
        }
        let value = table.can_read(&item).then(|| value_of(&name, &item)).transpose()?;
        if all.iter().any(|(other, _)| *other == name) {
            return Err(item.key_fault(Problem::new(format!("`{name}` is set twice"))));
        }
        let passed_on =
            check(&name, value.as_deref()).map_err(|problem| item.key_fault(problem))?;
        all.extend(value.filter(|_| passed_on).map(|value| (name, Secret::new(value))));
    }
    Ok(())
}

fn value_of(name: &str, item: &Item<'_>) -> Result<String, Fault> {
    let value = item.scalar()?;
    // "probe" asks librdkafka to search for the system's certificates.
    let is_path = name.ends_with(".location") && !matches!(value.as_str(), "" | "probe");
    Ok(if is_path { item.file()?.to_string_lossy().into() } else { value })
}

/// Whether the property goes to librdkafka. One that only repeats a fixed value does not.
fn check(name: &str, value: Option<&str>) -> Result<bool, Problem> {
    // librdkafka takes each topic property with this prefix too.
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    if let Some((_, key)) = MOVED.iter().find(|moved| moved.0 == bare) {
        let problem = Problem::new(format!("`{name}` can't be set as a property"));
        return Err(problem.help(format!("set `{key}` under [kafka]")));
    }
    let Some(value) = value else { return Ok(false) };
    if let Some((_, fixed, reason)) = FIXED.iter().find(|fixed| fixed.0.contains(&bare)) {
        if value.eq_ignore_ascii_case(fixed) {
            return Ok(false);
        }
        let problem = Problem::new(format!("`{name}` is always {fixed}: {reason}"));
        return Err(problem.help("remove this property"));
    }
    if OIDC_PROPERTIES.contains(&name) {
        return Ok(true);
    }
    // The error holds the value, and its cause may quote a part of it.
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(true),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            let help = match nearest(name, &COMMON) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => {
                    "its CONFIGURATION.md lists them; some differ from the Java client's".into()
                }
            };
            Err(Problem::new(format!("librdkafka has no property `{name}`")).help(help))
        }
        Err(error) => {
            let problem =
                Problem::new(format!("librdkafka does not accept this value of `{name}`"));
            Err(match error {
                KafkaError::ClientConfig(_, cause, ..)
                    if !cause.contains('"') && !cause.contains(value) =>
                {
                    problem.help(cause)
                }
                _ => problem.help("its CONFIGURATION.md lists the values of each property"),
            })
        }
    }
}
