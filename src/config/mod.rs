//! The configuration file, checked and turned into a plan.

mod address;
mod encoding;
mod error;
mod fields;
mod kafka;
mod measures;
mod names;
mod plan;
mod reader;
mod rollups;
mod settings;
mod streams;
#[cfg(test)]
mod tests;
mod variables;

use std::path::Path;

use toml::de::DeTable;

use crate::core::problem::Problem;
use error::Fault;
use reader::{Origin, Table};

pub use error::ConfigError;
pub use kafka::OIDC_PROPERTIES;
pub use names::Names;
pub use plan::{
    DatabaseSettings, FlushSettings, HttpSettings, KafkaSettings, Plan, RegistrySettings,
    RejectSettings, Secret, Stream,
};
pub use reader::duration_text;

/// The services that a command connects to. The section of any other may be absent or name unset
/// variables; what is unknown is then empty in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Everything,
    /// Kafka and the registry.
    Kafka,
    Nothing,
}

pub fn load(path: &Path) -> Result<Plan, ConfigError> {
    load_for(Needs::Everything, path)
}

pub fn load_for(needs: Needs, path: &Path) -> Result<Plan, ConfigError> {
    let text = crate::core::decode::read_text(path).map_err(|cause| {
        let help =
            "name the configuration with -c or TALLYFOLD_CONFIG; `tallyfold init` writes one";
        ConfigError::from(Problem::new(cause).help(help))
    })?;
    let base_dir = path.parent().unwrap_or(Path::new(""));
    parse_for(needs, &text, &path.display().to_string(), base_dir, |name| std::env::var(name).ok())
}

/// `name` stands for the file in errors, and relative paths start from `base_dir`.
pub fn parse(
    text: &str,
    name: &str,
    base_dir: &Path,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Plan, ConfigError> {
    parse_for(Needs::Everything, text, name, base_dir, env)
}

pub fn parse_for(
    needs: Needs,
    text: &str,
    name: &str,
    base_dir: &Path,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Plan, ConfigError> {
    let origin = Origin { base_dir, env: &env };
    DeTable::parse(text)
        .map_err(|error| Fault {
            problem: Problem::new(format!("invalid TOML: {}", error.message())),
            span: error.span(),
        })
        .and_then(|document| plan(&Table::root(document.get_ref(), origin), needs))
        .map_err(|fault| ConfigError::new(fault, name, text))
}

fn plan(file: &Table<'_>, needs: Needs) -> Result<Plan, Fault> {
    file.only(&[
        "kafka", "database", "registry", "flush", "rejects", "http", "streams", "rollups",
    ])?;
    let for_kafka = |key| file.table(key).map(|table| table.unused_if(needs == Needs::Nothing));
    let for_all = |key| file.table(key).map(|table| table.unused_if(needs != Needs::Everything));
    let registry = settings::registry(&for_kafka("registry")?)?;
    let database = for_all("database").and_then(|table| settings::database(&table));
    let is_postgres = database.as_ref().is_ok_and(|it| it.url.expose().starts_with("postgres"));
    Ok(Plan {
        streams: streams::read(file, registry.is_some(), is_postgres)?,
        kafka: kafka::read(&for_kafka("kafka")?)?,
        database: database?,
        registry,
        flush: settings::flush(&file.table("flush")?)?,
        rejects: settings::rejects(&file.table("rejects")?)?,
        http: settings::http(&for_all("http")?)?,
    })
}
