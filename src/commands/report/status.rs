//! How far each rollup has got. It comes from the database, so it covers every process; Kafka
//! only adds the lag.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;

use super::others::{OtherRollup, other_rollups};
use super::sheet::{Entry, show};
use super::show_bucket;
use crate::config::Plan;
use crate::core::problem::Problem;
use crate::core::progress::{LogId, PartitionId, Progress, Tally};
use crate::core::rollup::{Rollup, Shape};
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::kafka::{self, Inspector};
use crate::services::store::{self, Datum, Registration, Snapshot, Span, Store};

/// Kafka is taken to be down if it has not described a topic by then.
const KAFKA_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Status {
    /// Which one this was read from.
    pub database: String,
    pub rollups: Vec<RollupStatus>,
    pub other_rollups: Vec<OtherRollup>,
    /// Why some lag is unknown.
    pub kafka_errors: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct RollupStatus {
    pub rollup: String,
    /// The first of `topics`.
    pub topic: String,
    pub topics: Vec<String>,
    pub state: State,
    /// Why it is [`State::NotStarted`], [`State::Mismatched`] or [`State::Damaged`].
    pub problem: Option<Problem>,
    /// Offsets not yet stored; `None` if that of any partition is unknown.
    pub lag: Option<i64>,
    /// All that was published longer ago is in the table; `None` until it first catches up.
    pub freshness_seconds: Option<f64>,
    pub events: Events,
    pub partial_buckets: PartialBuckets,
    pub partial_causes: Vec<PartialCause>,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Fresh, to within a few flushes.
    Current,
    /// Catching up, or no process runs.
    Behind,
    Stopped,
    NotStarted,
    /// The database holds it with another definition.
    Mismatched,
    /// Its books are missing or contradict each other.
    Damaged,
}

#[derive(Serialize)]
pub struct Events {
    pub read: i64,
    pub counted: i64,
    pub filtered: i64,
    pub rejected: i64,
    pub expired: i64,
}

#[derive(Serialize)]
pub struct PartialBuckets {
    pub count: i64,
    pub first: Entry,
    pub last: Entry,
}

#[derive(Serialize)]
pub struct PartialCause {
    pub cause: String,
    #[serde(flatten)]
    pub buckets: PartialBuckets,
}

#[derive(Serialize)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    /// `None`: the rollup has not met it yet.
    pub next_offset: Option<i64>,
    pub lag: Option<i64>,
    pub caught_up_at: Entry,
    pub stopped: Option<Problem>,
}

/// What the database holds of a rollup.
struct FromBooks {
    problem: Option<(State, Problem)>,
    progress: Vec<Progress>,
    /// By cause, which format 1 did not store.
    partial: Vec<(Option<String>, Span)>,
}

/// A topic's log and its partitions' ends.
type Ends = (LogId, Vec<Option<i64>>);

pub async fn read(plan: &Plan, store: &Store, inspector: &Inspector) -> Result<Status> {
    let topics = plan.topics();
    let from_kafka = async { Ok(join_all(topics.iter().map(|name| ends(inspector, name))).await) };
    let from_database = async {
        let (mut snapshot, mut all) = (store.snapshot().await?, Vec::new());
        for rollup in plan.rollups() {
            all.push(stored(&mut snapshot, rollup).await?);
        }
        let others = other_rollups(&mut snapshot, plan).await?;
        snapshot.end().await?;
        Result::Ok((all, others, now_us()))
    };
    let (ends, (stored, other_rollups, now_us)) = tokio::try_join!(from_kafka, from_database)?;
    let ends: BTreeMap<_, _> = topics.into_iter().zip(ends).collect();
    // An idle partition's progress is written every few seconds.
    let fresh_seconds = 10.0 + 3.0 * plan.flush.interval.as_secs_f64();
    let describe =
        |(rollup, stored): (&Arc<Rollup>, _)| summary(rollup, stored, &ends, now_us, fresh_seconds);
    Ok(Status {
        database: plan.database.describe(),
        rollups: plan.rollups().zip(stored).map(describe).collect(),
        other_rollups,
        kafka_errors: ends.values().filter_map(|e| Some(e.as_ref().err()?.to_string())).collect(),
    })
}

async fn ends(inspector: &Inspector, name: &str) -> kafka::Result<Ends> {
    let ask = async {
        let topic = inspector.topic_within(name, KAFKA_TIMEOUT).await?;
        Ok((topic.log, inspector.ends(name, &Vec::from_iter(0..topic.partitions)).await?))
    };
    let silent = |_| Err(kafka::Error::Unavailable(format!("no answer about {name} in time")));
    tokio::time::timeout(2 * KAFKA_TIMEOUT, ask).await.unwrap_or_else(silent)
}

async fn stored(snapshot: &mut Snapshot, rollup: &Arc<Rollup>) -> store::Result<FromBooks> {
    match read_books(snapshot, rollup).await {
        Err(error @ store::Error::Damaged(_)) => {
            Ok(FromBooks::lacking(State::Damaged, Some(error)))
        }
        stored => stored,
    }
}

async fn read_books(snapshot: &mut Snapshot, rollup: &Arc<Rollup>) -> store::Result<FromBooks> {
    let name = &rollup.name;
    let registration = snapshot.find_registration(name).await?;
    let mismatch = Registration::matching(registration.clone(), &Shape::of(rollup)).err();
    let Some(registration) = registration else {
        return Ok(FromBooks::lacking(State::NotStarted, mismatch));
    };
    let partial = snapshot.partial_buckets(name, registration.first_live(rollup)).await?;
    let books = snapshot.books_of(name, registration).await?;
    let damage = books.imbalance(name).map(|problem| (State::Damaged, problem));
    let problem = damage.or(mismatch.map(|error| (State::Mismatched, error.problem())));
    Ok(FromBooks { problem, progress: books.progress, partial })
}

impl FromBooks {
    fn lacking(state: State, error: Option<store::Error>) -> Self {
        let problem = error.map(|error| (state, error.problem()));
        Self { problem, progress: Vec::new(), partial: Vec::new() }
    }
}

impl PartialBuckets {
    fn of(rollup: &Rollup, span: &Span) -> Self {
        let name =
            |bucket: Option<i64>| Entry::from(bucket.map(|bucket| show_bucket(rollup, bucket)));
        Self { count: span.count, first: name(span.first), last: name(span.last) }
    }
}

fn summary(
    rollup: &Rollup,
    stored: FromBooks,
    from_kafka: &BTreeMap<Arc<str>, kafka::Result<Ends>>,
    now_us: i64,
    fresh_seconds: f64,
) -> RollupStatus {
    let (rows, mut partitions, mut caught_up) = (&stored.progress, Vec::new(), Vec::new());
    for topic in &rollup.topics {
        let its = Vec::from_iter(rows.iter().filter(|row| row.partition.topic == *topic));
        // A topic that was re-created may have fewer partitions than there are rows.
        let count = from_kafka[topic].as_ref().map_or(its.len(), |(_, ends)| ends.len());
        for at in 0..count {
            let (id, row) = (PartitionId::new(topic, at as i32), its.get(at).copied());
            partitions.push(partition(rollup, &id, row, &from_kafka[topic]));
            caught_up.push(row.and_then(|row| row.caught_up_at));
        }
        caught_up.extend((count == 0).then_some(None));
    }
    let unknown_lag = rollup.topics.iter().any(|it| from_kafka[it].is_err()).then_some(None);
    let caught_up_at = caught_up.into_iter().min().flatten();
    let freshness_seconds = caught_up_at.map(|at| ((now_us - at).max(0) / 1000) as f64 / 1000.0);
    let state = match &stored.problem {
        Some((State::Damaged, _)) => State::Damaged,
        _ if partitions.iter().any(|partition| partition.stopped.is_some()) => State::Stopped,
        Some((state, _)) => *state,
        None if rows.is_empty() => State::NotStarted,
        None if freshness_seconds.is_some_and(|age| age <= fresh_seconds) => State::Current,
        None => State::Behind,
    };
    let explain = |(cause, span): (Option<String>, Span)| {
        Some(PartialCause { cause: cause?, buckets: PartialBuckets::of(rollup, &span) })
    };
    let tally: Tally = rows.iter().map(|row| row.tally).sum();
    let Tally { counted, filtered, rejected, expired } = tally;
    RollupStatus {
        rollup: rollup.name.clone(),
        topic: rollup.topics[0].to_string(),
        topics: rollup.topics.iter().map(Arc::to_string).collect(),
        state,
        problem: stored.problem.map(|(_, problem)| problem),
        lag: partitions.iter().map(|partition| partition.lag).chain(unknown_lag).sum(),
        freshness_seconds,
        events: Events { read: tally.read(), counted, filtered, rejected, expired },
        partial_buckets: PartialBuckets::of(
            rollup,
            &stored.partial.iter().map(|(_, span)| span).sum(),
        ),
        partial_causes: stored.partial.into_iter().filter_map(explain).collect(),
        partitions,
    }
}

fn partition(
    rollup: &Rollup,
    partition: &PartitionId,
    row: Option<&Progress>,
    from_kafka: &kafka::Result<Ends>,
) -> PartitionStatus {
    let (at, ends) = (partition.number as usize, from_kafka.as_ref().ok());
    // Seen here, it shows also while no process runs that would note it.
    let other_log = row.zip(ends).and_then(|(row, (log, _))| row.log.mismatch(log));
    let end = ends.filter(|_| other_log.is_none()).and_then(|(_, ends)| *ends.get(at)?);
    let unnoted = other_log.map(|stop| stop.describe(&rollup.name, partition));
    let deleted = from_kafka.as_ref().err().filter(|it| matches!(it, kafka::Error::NoTopic(_)));
    let unnoted = unnoted.or(deleted.map(kafka::Error::problem));
    let caught_up_at = row.and_then(|row| row.caught_up_at);
    PartitionStatus {
        topic: partition.topic.to_string(),
        partition: partition.number,
        next_offset: row.map(|row| row.next_offset),
        lag: row.zip(end).map(|(row, end)| (end - row.next_offset).max(0)),
        caught_up_at: show(&Datum::or_null(caught_up_at, Datum::Time)),
        stopped: row.and_then(|row| row.stopped.clone()).or(unnoted),
    }
}
