//! `tallyfold init`

use std::path::{Path, PathBuf};

use super::{print, table};
use crate::commands::check;
use crate::commands::init::{self, Services, Topic};
use crate::config::{self, Needs, Plan};
use crate::core::decode::{Encoding, Format};
use crate::core::problem::Problem;
use crate::error::{Error, Result};
use crate::services::kafka::Sample;
use crate::services::registry::Registry;

/// Print a configuration for a topic, from a sample of its events
#[derive(clap::Args)]
#[command(after_help = "\
Secrets are printed as variables, such as ${KAFKA_SASL_PASSWORD}.

Examples:
  tallyfold init --brokers localhost:9092 --topic orders > tallyfold.toml
  tallyfold init --brokers localhost:9092 --topic calls --registry http://localhost:8081
  tallyfold init --brokers localhost:9092 --topic calls --schema call.proto
  tallyfold init --brokers localhost:9092 --topic calls --registry-kind glue
  tallyfold init --brokers kafka:9093 --topic orders -X security.protocol=sasl_ssl \\
    -X sasl.mechanism=PLAIN -X sasl.username=me -X 'sasl.password=${MY_PASSWORD}'")]
pub struct Args {
    /// Kafka's brokers, as host:port separated by commas
    #[arg(long)]
    brokers: String,
    /// The topic to sample
    #[arg(long)]
    topic: String,
    /// A librdkafka property; can be repeated
    #[arg(short = 'X', long = "property", value_name = "NAME=VALUE")]
    properties: Vec<String>,
    /// The writer's .avsc or .proto file, where there is no registry; can be repeated
    #[arg(long = "schema", value_name = "FILE")]
    schemas: Vec<PathBuf>,
    /// The Protobuf message, if the files hold several
    #[arg(long, value_name = "NAME", requires = "schemas")]
    message: Option<String>,
    /// The schema registry
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Whose framing and API it has [default: confluent, or apicurio if the URL says so]
    #[arg(long, value_name = "KIND", value_parser = ["confluent", "apicurio", "glue"])]
    #[arg(requires_ifs = [("confluent", "registry"), ("apicurio", "registry")])]
    registry_kind: Option<String>,
    /// Apicurio: which id the records carry, if its length does not tell
    #[arg(long, value_name = "ID", value_parser = ["global", "content"])]
    registry_id: Option<String>,
    /// Apicurio: the group of the topic's schemas
    #[arg(long, value_name = "GROUP")]
    registry_group: Option<String>,
    /// Glue: the AWS region, if the environment names none
    #[arg(long, value_name = "REGION")]
    registry_region: Option<String>,
    /// Glue: the registry's name
    #[arg(long, value_name = "NAME")]
    registry_name: Option<String>,
    /// The registry's user
    #[arg(long, value_name = "USER", requires = "registry")]
    registry_user: Option<String>,
    /// That user's password
    #[arg(long, value_name = "PASSWORD", env = "REGISTRY_PASSWORD", hide_env_values = true)]
    registry_password: Option<String>,
    /// The registry's bearer token
    #[arg(long, value_name = "TOKEN", env = "REGISTRY_TOKEN", hide_env_values = true)]
    registry_token: Option<String>,
    /// The certificate of the registry's private CA
    #[arg(long, value_name = "FILE", requires = "registry")]
    registry_ca_file: Option<PathBuf>,
    #[command(flatten)]
    sample: super::check::SampleSize,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let services = self.services()?;
        let local = self.local_schemas()?;
        // The configuration's own reader checks the options, with a stream that stands in for now.
        let stand_in = format!(
            "[streams.s]\ntopic = {}\nformat = 'json'\n[rollups.r]\nstream = 's'\nmeasures.n = 'count(*)'",
            toml::Value::from(self.topic.as_str()),
        );
        let plan =
            parse(&services, &stand_in).map_err(|error| Error::Usage(error.problem().clone()))?;
        let registry = Registry::of(&plan)?.map(|it| it.for_sample(&self.topic));
        let sample = Sample::take(&plan.kafka, &self.topic, self.sample.events).await?;

        let topic = Topic {
            name: &self.topic,
            partitions: sample.bounds.len(),
            schemas: &self.schemas,
            message: self.message.as_deref(),
            has_registry_kind: self.registry_kind.is_some(),
        };
        let draft = init::draft(&topic, &sample.records, local.as_ref(), registry.as_ref()).await?;
        let plan = parse(&services, &draft).map_err(Box::new)?;
        print(format_args!("{}{}", services.text, draft.trim_end()))?;

        for stream in &plan.streams {
            let findings = check::events::try_sample(stream, &sample, registry.as_ref()).await?;
            for finding in findings.iter().filter(|finding| finding.level != check::Level::Ok) {
                eprintln!("warning: {}", table::printable(&finding.message));
            }
        }
        for (variable, _) in &services.secrets {
            eprintln!("note: set {variable} wherever this configuration is used");
        }
        if !has_database_url() {
            eprintln!(
                "note: while DATABASE_URL is not set, totals go to the SQLite file tallyfold.db"
            );
        }
        Ok(())
    }

    fn services(&self) -> Result<Services> {
        let properties = self.properties.iter().map(|property| {
            let (name, value) = property.split_once('=')?;
            Some((name.trim().into(), value.into()))
        });
        // clap's own error would quote the argument, which may be a password.
        let properties: Vec<_> = (properties.collect::<Option<_>>())
            .ok_or_else(|| Error::Usage("a -X property is not written as NAME=VALUE".into()))?;
        let mut services = Services::new(&self.brokers, &self.topic, &properties);
        services.add_database(has_database_url());
        self.add_registry(&mut services)?;
        Ok(services)
    }

    fn add_registry(&self, services: &mut Services) -> Result<()> {
        let url = self.registry.as_deref();
        let is_apicurio = url.is_some_and(|url| url.contains("/apis/registry/"));
        let kind = self.registry_kind.as_deref().or(is_apicurio.then_some("apicurio"));
        if kind == Some("apicurio") && url.is_some_and(|url| url.contains("/apis/ccompat")) {
            let problem =
                Problem::new("the registry's URL is that of the API that imitates Confluent's");
            return Err(Error::Usage(
                problem.help("end it in /apis/registry/v2 or /apis/registry/v3"),
            ));
        }
        if url.is_some() || kind.is_some() {
            services.add_registry(url);
        }
        kind.into_iter().for_each(|kind| services.set("kind", kind, None));
        for (key, value, owner) in [
            ("id", &self.registry_id, "apicurio"),
            ("group", &self.registry_group, "apicurio"),
            ("region", &self.registry_region, "glue"),
            ("name", &self.registry_name, "glue"),
        ] {
            match value {
                Some(value) if kind == Some(owner) => services.set(key, value, None),
                Some(_) => {
                    return Err(Error::usage(format!(
                        "--registry-{key} is only for --registry-kind {owner}"
                    )));
                }
                None => {}
            }
        }
        self.registry_ca_file.iter().for_each(|file| services.set_path("ca_file", file));
        // The password and the token may be in the environment for another registry's sake.
        if url.is_none() || kind == Some("glue") {
            return match self.registry_user {
                Some(_) => Err(Error::usage("Glue takes AWS credentials, and no --registry-user")),
                None => Ok(()),
            };
        }
        for (key, value, variable) in [
            ("user", &self.registry_user, None),
            ("password", &self.registry_password, Some("REGISTRY_PASSWORD")),
            ("token", &self.registry_token, Some("REGISTRY_TOKEN")),
        ] {
            value.iter().for_each(|value| services.set(key, value, variable));
        }
        Ok(())
    }

    fn local_schemas(&self) -> Result<Option<Encoding>> {
        let Some(first) = self.schemas.first() else { return Ok(None) };
        let is_proto = first.extension().is_some_and(|extension| extension == "proto");
        if !is_proto && self.message.is_some() {
            return Err(Error::usage("--message is only for .proto files"));
        }
        let format = if is_proto { Format::Protobuf } else { Format::Avro };
        Encoding::load(format, &self.schemas, self.message.as_deref()).map(Some).map_err(|cause| {
            // The user has flags, and no configuration yet.
            Error::usage(cause.replace("`message`", "--message").replace("`schemas`", "--schema"))
        })
    }
}

fn has_database_url() -> bool {
    std::env::var_os("DATABASE_URL").is_some_and(|url| !url.is_empty())
}

fn parse(services: &Services, rest: &str) -> std::result::Result<Plan, config::ConfigError> {
    let env = |name: &str| match services.secrets.iter().find(|(variable, _)| variable == name) {
        Some((_, value)) => Some(value.clone()),
        None => std::env::var(name).ok().filter(|_| name != "DATABASE_URL"),
    };
    config::parse_for(Needs::Kafka, &format!("{}{rest}", services.text), "", Path::new(""), env)
}
