//! The task that carries out a rollup's [`Writer`]'s requests.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::health::{Reporter, Trouble};
use super::loading::load;
use super::pruner::Pruner;
use super::{Mode, Service};
use crate::core::fold::Batch;
use crate::core::pipeline::{Answer, Failure, Flushed, Job, Request, Topics, Writer};
use crate::core::progress::Topic;
use crate::core::rollup::Shape;
use crate::error::Error;
use crate::services::clock::now_us;
use crate::services::store::{self, Changes, Store};
use crate::services::throttle::Throttle;
use crate::services::{kafka, metrics};

/// How long Kafka has for naming a topic's id, each time that it is asked.
const WAIT_FOR_TOPIC_ID: Duration = Duration::from_secs(3);
const ASK_FOR_COMPACTION_EVERY: Duration = Duration::from_mins(1);
/// Users' reads go by meanwhile.
const DEPLOY_AGAIN_AFTER: Duration = Duration::from_secs(2);

struct WriterTask {
    service: Arc<Service>,
    shape: Arc<Shape>,
    pruner: Pruner,
    reporter: Reporter,
    warnings: Throttle,
    kafka_away_since: Option<Instant>,
}

/// Each job comes with the number of its worker.
pub async fn run(
    service: Arc<Service>,
    rollup: usize,
    is_deployed: bool,
    mut jobs: UnboundedReceiver<(usize, Job)>,
) {
    let shape = service.shapes[rollup].clone();
    let mut writer = Writer::new(shape.clone(), service.mailboxes.len());
    let mut task = WriterTask {
        pruner: Pruner::new(&service, rollup),
        reporter: service.health.reporter(None),
        warnings: Throttle::new(),
        kafka_away_since: None,
        service,
        shape,
    };
    task.count(&Flushed::default());
    metrics::FLUSH_FAILURES.with_label_values(&[task.shape.name()]);
    if !is_deployed {
        task.deploy().await;
    }
    loop {
        while let Ok((worker, job)) = jobs.try_recv() {
            writer.take_job(worker, job);
        }
        match writer.request() {
            Some(request) => {
                let answer = task.carry_out(request).await;
                writer.answer(answer);
            }
            None => match jobs.recv().await {
                Some((worker, job)) => writer.take_job(worker, job),
                None => return,
            },
        }
        for (worker, reply) in writer.take_replies() {
            task.service.mailboxes[worker].send(rollup, reply);
        }
    }
}

/// The one place where an error becomes what to do about it.
pub async fn classify(error: Error, store: &Store) -> Failure {
    match error {
        Error::Store(store::Error::Locked(_)) => Failure::Locked,
        Error::Store(error @ store::Error::Unstorable(_)) => Failure::Unstorable(error.problem()),
        Error::Store(error) if error.passes() && store.is_up().await => Failure::Slow,
        error if error.passes() => Failure::Outage,
        error => Failure::Broken(error.into()),
    }
}

impl WriterTask {
    /// Whatever else is wrong shows in the first load.
    async fn deploy(&self) {
        let changes = Changes::Deploy { group: &self.service.plan.kafka.group };
        while let Err(error) = self.service.store.prepare(&self.shape, changes, now_us()).await
            && error.passes()
        {
            self.warn(&error.into());
            tokio::time::sleep(DEPLOY_AGAIN_AFTER).await;
        }
    }

    async fn carry_out(&mut self, request: Request<'_>) -> Answer {
        let Service { store, identity, mode, .. } = &*self.service;
        match request {
            Request::Load(claims) => {
                let loaded = load(
                    store,
                    &*self.service,
                    &self.shape,
                    claims,
                    (identity.started_at, now_us()),
                )
                .await;
                return Answer::Loaded(self.classified(loaded).await);
            }
            Request::Describe { topic, with_compaction } => {
                return Answer::Described(self.describe(&topic, with_compaction).await);
            }
            Request::Flush { batches, topics, is_blocked } => {
                return Answer::Flushed(self.flush(batches, topics.clone(), is_blocked).await);
            }
            Request::NoteStop { partitions, cause } => {
                if let Err(error) = store.note_stop(&self.shape.rollup, partitions, cause).await {
                    tracing::debug!("could not record a stop: {error}");
                }
            }
            Request::Prune if *mode == Mode::Forever => self.pruner.take_turn().await,
            Request::Prune => {}
            Request::Pause(pause) => tokio::time::sleep(pause).await,
        }
        Answer::Done
    }

    /// An outage is waited out, since the reader may be back before the inspector is. At shutdown
    /// the events are left to the next owner instead.
    async fn describe(
        &mut self,
        name: &str,
        with_compaction: bool,
    ) -> Result<(Topic, bool), Failure> {
        let Service { inspector, plan, is_stopping, .. } = &*self.service;
        let is_compacted = with_compaction
            && inspector.is_compacted(name, ASK_FOR_COMPACTION_EVERY).await == Some(true);
        let timeout = (plan.flush.deadline / 3).clamp(WAIT_FOR_TOPIC_ID / 3, WAIT_FOR_TOPIC_ID);
        let since = self.kafka_away_since.take().unwrap_or_else(Instant::now);
        match inspector.topic_within(name, timeout).await {
            Ok(topic) => Ok((topic, is_compacted)),
            Err(error @ kafka::Error::NoTopic(_)) => Err(Failure::Broken(error.problem())),
            Err(error) if is_stopping.load(Ordering::Relaxed) && since.elapsed() >= timeout => {
                tracing::warn!(
                    rollup = self.shape.name(),
                    "the last events will be read again: {error}"
                );
                Err(Failure::Broken(error.problem()))
            }
            Err(error) => {
                self.kafka_away_since = Some(since);
                self.warn(&error.into());
                Err(Failure::Outage)
            }
        }
    }

    async fn flush(
        &self,
        batches: &[Batch],
        mut topics: Topics,
        is_blocked: bool,
    ) -> Result<Flushed, Failure> {
        // A batch's `caught_up_at` comes from the watermarks, so their partitions must all be known too.
        let marks = self.service.watermarks.borrow().clone();
        for name in &self.shape.rollup.topics {
            if let Some(seen) = marks.topics.get(name) {
                let topic = topics.entry(name.clone()).or_default();
                topic.partitions = topic.partitions.max(seen.partitions.len() as i32);
            }
        }
        let (name, started) = (self.shape.name(), Instant::now());
        let outcome =
            self.service.store.flush(&self.shape, batches, &topics, is_blocked, now_us()).await;
        match &outcome {
            Ok(flushed) => {
                metrics::FLUSH_SECONDS
                    .with_label_values(&[name])
                    .observe(started.elapsed().as_secs_f64());
                self.count(flushed);
            }
            Err(_) => metrics::FLUSH_FAILURES.with_label_values(&[name]).inc(),
        }
        // A full disk can still have room for the heartbeat, and for a flush without events.
        match &outcome {
            _ if batches.iter().all(|batch| batch.to == batch.from) => {}
            Ok(_) => self.reporter.set(None),
            Err(store::Error::Unavailable(_)) => self.reporter.failed(Trouble::DatabaseUnavailable),
            Err(error @ store::Error::Unstorable(_)) => {
                self.warnings
                    .warn(format_args!("{name}: {error}; the event at fault will be rejected"));
            }
            Err(_) => {}
        }
        self.classified(outcome.map_err(Error::from)).await
    }

    async fn classified<T>(&self, outcome: Result<T, Error>) -> Result<T, Failure> {
        let error = match outcome {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if error.passes() {
            self.warn(&error);
        }
        Err(classify(error, &self.service.store).await)
    }

    fn warn(&self, error: &Error) {
        self.warnings
            .warn(format_args!("{} is waiting, and nothing is lost: {error}", self.shape.name()));
    }

    fn count(&self, Flushed { tally, rows, .. }: &Flushed) {
        let name = self.shape.name();
        let outcomes = [
            ("counted", tally.counted),
            ("filtered", tally.filtered),
            ("rejected", tally.rejected),
            ("expired", tally.expired),
        ];
        for (outcome, events) in outcomes {
            metrics::EVENTS.with_label_values(&[name, outcome]).inc_by(events.unsigned_abs());
        }
        metrics::FLUSH_ROWS.with_label_values(&[name]).inc_by(*rows);
        if *rows > 0 {
            metrics::EVENTS_PER_ROW
                .with_label_values(&[name])
                .set(tally.counted as f64 / *rows as f64);
        }
    }
}
