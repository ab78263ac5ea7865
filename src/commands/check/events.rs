//! What a stream's rollups would make of its newest events.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Finding, Level};
use crate::commands::trial::{Trial, Tried};
use crate::config::Stream;
use crate::core::decode::{Decoder, OwnedRecord, describe};
use crate::core::fold::{NeedsSchema, UNFIT_KEY};
use crate::core::problem::Problem;
use crate::core::problem::nearest;
use crate::core::rollup::{Shape, push_key_value};
use crate::core::value::{Field, FieldSet, Row, Value, members};
use crate::error::{Error, Result};
use crate::services::kafka::Sample;
use crate::services::registry::Registry;

/// Fewer rejects than this are strays; more mean a wrong configuration or producer.
const PROBLEM_PERCENT: f64 = 1.0;
const MAX_CAUSES_SHOWN: usize = 5;

pub async fn try_sample(
    stream: &Stream,
    sample: &Sample,
    registry: Option<&Registry>,
) -> Result<Vec<Finding>> {
    let mut trial = Trial::new(stream, &stream.encoding, registry.map(Registry::schemas));
    fold(&mut trial, &sample.records, registry).await?;
    let outcomes = trial.finish();
    let mut findings = absent_fields(stream, &outcomes, sample, registry);
    for outcome in &outcomes {
        findings.extend(verdicts(outcome, sample));
        findings.extend(scattered_identity(stream, &outcome.shape, sample, registry));
    }
    Ok(findings)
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

fn verdicts(Tried { shape, tally, rejects, .. }: &Tried, sample: &Sample) -> Vec<Finding> {
    let subject = format!("rollup {}", shape.name());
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
    let mut findings = vec![Finding::warning(&subject, summary)];
    let mut causes = Vec::from_iter(rejects.values());
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.events));
    findings.extend(causes.iter().take(MAX_CAUSES_SHOWN).map(|cause| {
        let example = &cause.examples[0];
        let (partition, offset) = sample.places[example.offset as usize];
        let text = format!(
            "{:.1}% would be rejected, as at partition {partition}, offset {offset}: {}",
            percent(cause.events as f64),
            example.cause,
        );
        if !example.cause.ends_with(UNFIT_KEY) {
            return Finding::new(level, &subject, text);
        }
        let help = "key the topic by one of the `by` fields, or set `partitioned = true` in \
                    `repeats` if one identity always goes to one partition";
        Finding::problem(&subject, Problem::new(text).help(help))
    }));
    findings
}

/// Calls `each` with the position and the values of every record that decodes.
fn decode_all(
    stream: &Stream,
    fields: Arc<[Field]>,
    sample: &Sample,
    registry: Option<&Registry>,
    mut each: impl FnMut(usize, &Row),
) {
    let mut row = Row::new(fields.len());
    let mut decoder = Decoder::new(&stream.encoding, fields, registry.map(Registry::schemas));
    for (position, record) in sample.records.iter().enumerate() {
        if record.payload.is_some() && decoder.decode(record, &mut row).is_ok() {
            each(position, &row);
        }
    }
}

/// A misspelt field that may be null rejects nothing, and so would go unnoticed.
fn absent_fields(
    stream: &Stream,
    outcomes: &[Tried],
    sample: &Sample,
    registry: Option<&Registry>,
) -> Vec<Finding> {
    let used = outcomes.iter().map(|it| it.shape.used_fields | it.shape.condition_fields);
    let mut absent: FieldSet = used.fold(0, |all, more| all | more);
    let bare = stream.fields.iter().map(|field| Field { default: None, ..field.clone() });
    let mut decoded = 0;
    decode_all(stream, bare.collect(), sample, registry, |_, row| {
        absent &= !(row.present() | row.faulty());
        decoded += 1;
    });
    if decoded == 0 || absent == 0 {
        return Vec::new();
    }
    let schemas = registry.map(Registry::schemas);
    let newest = sample.records.iter().rev().take(100);
    let leaves = newest.flat_map(|it| describe(it, schemas.as_deref())).flat_map(|it| it.leaves);
    let paths: BTreeSet<_> = leaves.map(|leaf| leaf.path.join(".")).collect();
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    let findings = members(absent).map(|field| {
        let Field { name, source, .. } = &stream.fields[field];
        let message = format!("the field {name} is absent or null in all {decoded} sampled events");
        let source = source.to_string();
        let near = nearest(&source, &paths).filter(|near| *near != source);
        let help = near.map(|near| format!("the events have `{near}`"));
        Finding::warning(format!("stream {}", stream.name), Problem { message, help })
    });
    findings.collect()
}

/// `partitioned = true` is taken on trust when running; here the sample can contradict it.
fn scattered_identity(
    stream: &Stream,
    shape: &Shape,
    sample: &Sample,
    registry: Option<&Registry>,
) -> Option<Finding> {
    shape.rollup.repeats.as_ref().filter(|repeats| repeats.partitioned)?;
    let (mut homes, mut scattered) = (HashMap::new(), 0);
    decode_all(stream, stream.fields.clone(), sample, registry, |position, row| {
        let values = || shape.identity_fields.iter().map(|field| row.get(*field));
        let event = crate::core::expr::Event { row, is_repeat: false };
        let passes = shape.rollup.condition.iter().all(|it| matches!(it.holds(event), Ok(true)));
        if passes && values().all(|value| value != Value::Null) {
            let mut identity = Vec::new();
            values().for_each(|value| push_key_value(&mut identity, value));
            let (partition, _) = sample.places[position];
            scattered += usize::from(*homes.entry(identity).or_insert(partition) != partition);
        }
    });
    let text = Problem::new(format!(
        "`repeats` has `partitioned = true`, but {scattered} sampled events have the `by` values \
         of one on another partition, so repeats would be missed"
    ))
    .help(
        "key the topic so that one \
         identity stays on one partition",
    );
    (scattered > 0).then(|| Finding::problem(format!("rollup {}", shape.name()), text))
}
