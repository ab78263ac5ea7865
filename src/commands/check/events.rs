//! What a stream's rollups would make of its newest events.

use std::collections::HashMap;

use super::{Finding, Level, subject};
use crate::commands::survey::Survey;
use crate::commands::trial::{Trial, Tried, in_element};
use crate::config::Stream;
use crate::core::decode::{Decoder, OwnedRecord};
use crate::core::expr::Event;
use crate::core::fold::{NeedsSchema, UNFIT_KEY};
use crate::core::problem::Problem;
use crate::core::rollup::{Shape, push_key_value};
use crate::core::value::Value;
use crate::error::{Error, Result};
use crate::services::kafka::Sample;
use crate::services::registry::Registry;

/// Fewer rejects than this are strays; more mean a wrong configuration or producer.
const PROBLEM_PERCENT: f64 = 1.0;
const MAX_CAUSES_SHOWN: usize = 5;

/// Of a stream that has one topic.
pub async fn try_sample(
    stream: &Stream,
    sample: &Sample,
    registry: Option<&Registry>,
) -> Result<Vec<Finding>> {
    let mut survey = Survey::new(stream);
    let verdicts = try_topic(stream, &stream.topics[0], sample, registry, &mut survey).await?;
    Ok(surveyed(stream, &survey).into_iter().chain(verdicts).collect())
}

/// One survey spans all topics, since a field may well come from only one of them.
pub(super) async fn try_topic(
    stream: &Stream,
    topic: &str,
    sample: &Sample,
    registry: Option<&Registry>,
    survey: &mut Survey,
) -> Result<Vec<Finding>> {
    let schemas = || registry.map(Registry::schemas);
    let mut trial = Trial::new(stream, topic, &stream.encoding, schemas());
    fold(&mut trial, &sample.records, registry).await?;
    let mut lens = survey.lens(topic, &stream.encoding, schemas());
    survey.examine(&mut lens, &sample.records);
    let mut decoder = stream.decoder(topic, schemas());
    let mut findings = Vec::new();
    for outcome in trial.finish() {
        let subject = subject("rollup", outcome.shape.name(), stream, topic);
        findings.extend(verdicts(&subject, &outcome, sample));
        let scattered = scattered_identity(&outcome.shape, sample, &mut decoder);
        findings.extend(scattered.map(|problem| Finding::problem(&subject, problem)));
    }
    Ok(findings)
}

pub(super) fn surveyed(stream: &Stream, survey: &Survey) -> Vec<Finding> {
    let problems = survey.problems().into_iter();
    problems.map(|(_, it)| Finding::warning(format!("stream {}", stream.name), it)).collect()
}

/// Asks the registry once for each schema that the records name.
pub(super) async fn fold(
    trial: &mut Trial,
    records: &[OwnedRecord],
    registry: Option<&Registry>,
) -> Result<()> {
    while let (Err(NeedsSchema { id, .. }), Some(registry)) = (trial.fold(records), registry) {
        registry.try_resolve(id, None).await.map_err(|error| Error::failed(error.to_string()))?;
    }
    Ok(())
}

fn verdicts(subject: &str, Tried { tally, rejects, .. }: &Tried, sample: &Sample) -> Vec<Finding> {
    let percent = |events: f64| 100.0 * events / tally.read() as f64;
    let level = match percent(tally.rejected as f64) {
        PROBLEM_PERCENT.. => Level::Problem,
        _ if tally.rejected > 0 || tally.counted == 0 => Level::Warning,
        _ => Level::Ok,
    };
    let summary = format!(
        "of {} sampled events, {} would be counted, {} filtered and {} rejected ({:.1}%)",
        tally.read(),
        tally.counted,
        tally.filtered,
        tally.rejected,
        percent(tally.rejected as f64),
    );
    if rejects.is_empty() {
        return vec![Finding::new(level, subject, summary)];
    }
    let mut findings = vec![Finding::warning(subject, summary)];
    let mut causes = Vec::from_iter(rejects.values());
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.events));
    findings.extend(causes.iter().take(MAX_CAUSES_SHOWN).map(|cause| {
        let example = &cause.examples[0];
        let (partition, offset) = sample.places[example.offset as usize];
        let text = format!(
            "{:.1}% would be rejected, as at partition {partition}, offset {offset}{}: {}",
            percent(cause.events as f64),
            in_element(example.element),
            example.cause,
        );
        if !example.cause.ends_with(UNFIT_KEY) {
            return Finding::new(level, subject, text);
        }
        let help = "key the topic by one of the `by` fields, or set `partitioned = true` in \
                    `repeats` if one identity always goes to one partition";
        Finding::problem(subject, Problem::new(text).help(help))
    }));
    findings
}

/// `partitioned = true` is taken on trust when running; here the sample can contradict it.
fn scattered_identity(shape: &Shape, sample: &Sample, decoder: &mut Decoder) -> Option<Problem> {
    shape.rollup.repeats.as_ref().filter(|repeats| repeats.partitioned)?;
    let (mut homes, mut scattered, mut row) = (HashMap::new(), 0, decoder.new_row());
    for (record, (partition, _)) in sample.records.iter().zip(&sample.places) {
        // The trial has told of records that can't be decoded.
        let _ = decoder.for_each_row(record, &mut row, |row| {
            if let Some(identity) = identity_of(shape, Event { row, is_repeat: false }) {
                scattered += usize::from(*homes.entry(identity).or_insert(partition) != partition);
            }
        });
    }
    let problem = Problem::new(format!(
        "`repeats` has `partitioned = true`, but {scattered} sampled events have the `by` values \
         of one on another partition, so repeats would be missed"
    ));
    (scattered > 0)
        .then(|| problem.help("key the topic so that one identity stays on one partition"))
}

/// None unless the event passes `where` and has all of the `by` values.
fn identity_of(shape: &Shape, event: Event<'_>) -> Option<Vec<u8>> {
    let passes = shape.rollup.condition.iter().all(|it| matches!(it.holds(event), Ok(true)));
    let mut identity = passes.then(Vec::new)?;
    for field in &shape.identity_fields {
        let value = shape.rollup.values[*field].eval(event).ok().filter(|it| *it != Value::Null)?;
        push_key_value(&mut identity, value);
    }
    Some(identity)
}
