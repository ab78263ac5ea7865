//! Finds before a deployment what would hurt after it. Nothing here writes.

mod database;
pub mod events;
mod load;

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use crate::commands::run::Lookout;
use crate::commands::survey::Survey;
use crate::config::{Plan, Stream};
use crate::core::problem::Problem;
use crate::error::{Error, Result};
use crate::services::kafka::{self, Inspector, Isolation, Sample};
use crate::services::registry::Registry;
use crate::services::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub subject: String,
    pub message: String,
    pub help: Option<String>,
}

impl Finding {
    fn new(level: Level, subject: impl Display, what: impl Into<Problem>) -> Self {
        let Problem { message, help } = what.into();
        Self { level, subject: subject.to_string(), message, help }
    }

    fn ok(subject: impl Display, what: impl Into<Problem>) -> Self {
        Self::new(Level::Ok, subject, what)
    }

    fn warning(subject: impl Display, what: impl Into<Problem>) -> Self {
        Self::new(Level::Warning, subject, what)
    }

    pub fn problem(subject: impl Display, what: impl Into<Problem>) -> Self {
        Self::new(Level::Problem, subject, what)
    }
}

/// Of a file that has been read, and so is valid.
pub fn configuration(plan: &Plan, file: &Path) -> Vec<Finding> {
    let rollups: Vec<_> = plan.rollups().map(|rollup| rollup.name.as_str()).collect();
    let valid = format!("{} is valid, and keeps {}", file.display(), rollups.join(", "));
    let idle = plan.streams.iter().filter(|stream| stream.rollups.is_empty());
    let idle = idle.map(|it| Finding::warning(format!("stream {}", it.name), "no rollup reads it"));
    [Finding::ok("configuration", valid)].into_iter().chain(idle).collect()
}

/// An `Err` is a setting that no client takes.
pub async fn services(plan: &Plan, sample_size: u32) -> Result<Vec<Finding>> {
    let mut findings = database::check(plan).await?;
    let registry = Registry::of(plan)?;
    if let Some(registry) = &registry {
        findings.push(match registry.check().await {
            Ok(None) => Finding::ok("registry", "it answers"),
            Ok(Some(warning)) => Finding::warning("registry", warning),
            Err(error) => Finding::problem("registry", error),
        });
    }

    let inspector = Inspector::new(&plan.kafka, Isolation::Committed)?;
    let mut readable_topics = Vec::new();
    'streams: for stream in plan.streams.iter().filter(|stream| !stream.rollups.is_empty()) {
        let mut survey = Survey::new(stream);
        for topic in stream.topics.iter().map(|topic| &**topic) {
            let registry = registry.as_ref().map(|it| it.for_sample(topic));
            let checked = async {
                let sample = Sample::take(&plan.kafka, topic, sample_size).await?;
                let mut findings = describe_topic(stream, topic, &sample, &inspector).await;
                if !sample.records.is_empty() {
                    let registry = registry.as_ref();
                    findings.extend(
                        events::try_topic(stream, topic, &sample, registry, &mut survey).await?,
                    );
                    findings.extend(
                        load::estimate(plan, stream, topic, &sample, &inspector, registry).await?,
                    );
                }
                Ok(findings)
            };
            match checked.await {
                Ok(more) => {
                    findings.extend(more);
                    readable_topics.push(topic);
                }
                // Every other topic would wait only to say the same.
                Err(Error::Kafka(error @ kafka::Error::Denied(_))) => {
                    findings.push(Finding::problem("kafka", error.problem()));
                    break 'streams;
                }
                Err(error) => {
                    findings.push(Finding::problem(format!("stream {}", stream.name), error))
                }
            }
        }
        findings.extend(events::surveyed(stream, &survey));
    }
    if !readable_topics.is_empty() {
        let store = Store::open_existing(&plan.database)?;
        let subject = format!("group {}", plan.kafka.group);
        findings.push(
            match Lookout::new(&plan.kafka, &readable_topics, store, None)?.check().await {
                Ok(()) => Finding::ok(
                    subject,
                    "this user may describe it, and no other deployment uses it",
                ),
                Err(Error::Store(_)) => Finding::warning(
                    subject,
                    "without the database, another deployment in it can't be ruled out",
                ),
                Err(error) => Finding::problem(subject, error),
            },
        );
    }
    Ok(findings)
}

/// It names the topic only if the stream has several.
fn subject(kind: &str, name: &str, stream: &Stream, topic: &str) -> String {
    match stream.topics.len() {
        1 => format!("{kind} {name}"),
        _ => format!("{kind} {name} on {topic}"),
    }
}

async fn describe_topic(
    stream: &Stream,
    topic: &str,
    sample: &Sample,
    inspector: &Inspector,
) -> Vec<Finding> {
    let subject = format!("stream {}", stream.name);
    let (partitions, events) = (sample.bounds.len(), sample.records.len());
    let mut findings = vec![match events {
        0 => {
            Finding::warning(subject, format!("the topic {topic} is empty, so no event was tried"))
        }
        _ => Finding::ok(
            subject,
            format!("read {events} records of {topic} (partitions: {partitions})"),
        ),
    }];
    if inspector.is_compacted(topic, Duration::ZERO).await == Some(true) {
        let at_risk = stream.rollups.iter().filter(|rollup| rollup.needs_every_event());
        findings.extend(at_risk.map(|rollup| {
            let text = Problem::new(format!(
                "the topic {topic} is compacted, so counts and sums miss events that Kafka removes \
                 before they are read, and those buckets are marked partial"
            ))
            .help(
                "use cleanup.policy=delete, or a min.compaction.lag.ms \
                 longer than any outage",
            );
            Finding::warning(format!("rollup {}", rollup.name), text)
        }));
    }
    findings
}
