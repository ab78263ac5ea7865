//! A rollup's writer: it loads and flushes for all workers, one transaction at a time. Each rollup
//! has its own, so that one whose table is locked or broken holds up no other.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;

use super::confirmer::Confirmer;
use super::health::{Reporter, Trouble};
use super::job::{Flush, Job, Load, Opened, Outcome, Reply};
use super::patience::Patience;
use super::pruner::Pruner;
use super::{Shared, beginning, now_us};
use crate::error::{Error, Result};
use crate::fold::Batch;
use crate::metrics;
use crate::rollup::Shape;
use crate::store::sql::Mode;
use crate::store::{self, Changes, Checkpoint, Flushed, Sighted};

/// How often a flush is tried while the database is otherwise well.
const ATTEMPTS: u32 = 3;

struct Writer {
    shared: Arc<Shared>,
    rollup: usize,
    shape: Arc<Shape>,
    load_patience: Patience,
    confirmer: Confirmer,
    pruner: Pruner,
    reporter: Reporter,
}

pub async fn run(shared: Arc<Shared>, rollup: usize, mut jobs: UnboundedReceiver<Job>) {
    let shape = shared.shapes[rollup].clone();
    let (reporter, load_patience) = (shared.health.reporter(None), Patience::new());
    let (confirmer, pruner) = (Confirmer::new(&shared, rollup), Pruner::new(&shared, rollup));
    let mut writer = Writer { shared, rollup, shape, load_patience, confirmer, pruner, reporter };
    writer.count(&Flushed::default());
    metrics::FLUSH_FAILURES.with_label_values(&[writer.shape.name()]);
    let mut waiting = Vec::new();
    while jobs.recv_many(&mut waiting, usize::MAX).await > 0 {
        let (mut flushes, mut loads) = (Vec::new(), Vec::new());
        for job in waiting.drain(..) {
            match job {
                Job::Flush(flush) => flushes.push(flush),
                Job::Load(load) => loads.push(load),
            }
        }
        // Flushes go first, or a load would give an offset that is about to move.
        if !flushes.is_empty() {
            writer.flush(flushes).await;
        }
        for load in loads {
            writer.load(load).await;
        }
    }
}

impl Writer {
    async fn load(&mut self, Load { tickets, reply_to }: Load) {
        let mut partitions: Vec<_> = tickets.iter().map(|ticket| ticket.partition).collect();
        partitions.sort_unstable();
        let opened = match self.open(&partitions).await {
            Ok(opened) => {
                self.load_patience = Patience::new();
                opened
            }
            Err(error) if error.passes() => {
                self.load_patience.warn(&error);
                partitions.iter().map(|_| Opened::NotYet).collect()
            }
            Err(error) => {
                let cause = self.note_stop(&partitions, &error).await;
                partitions.iter().map(|_| Opened::Failed(cause.clone())).collect()
            }
        };
        let mut tickets = tickets;
        tickets.sort_unstable_by_key(|ticket| ticket.partition);
        reply_to.send(Reply::Opened {
            rollup: self.rollup,
            lanes: tickets.into_iter().zip(opened).collect(),
        });
    }

    /// The partitions must be in order.
    async fn open(&self, partitions: &[i32]) -> Result<Vec<Opened>> {
        let Shared { store, inspector, plan, identity, .. } = &*self.shared;
        let (shape, started_us) = (&self.shape, identity.started_at);
        let topic = &shape.rollup.topic;
        // A restore may have taken the tables back, or away.
        store.prepare(shape, Changes::Resume { started_us }, now_us()).await?;
        let Some(checkpoints) = self.checkpoints(partitions).await? else {
            return Ok(partitions.iter().map(|_| Opened::NotYet).collect());
        };
        let bounds = inspector.bounds(topic, partitions).await?;
        let log = inspector.topic(topic).await?.log;
        let open = |(checkpoint, bounds): (Checkpoint, Option<_>)| {
            if let Some(cause) = checkpoint.held_cause(started_us) {
                return Opened::Failed(cause);
            }
            let Some(bounds) = bounds else { return Opened::NotYet };
            let lane = checkpoint.into_lane(shape, &log, bounds, plan.rejects.max_in_a_row);
            Opened::Lane(Box::new(lane), log.clone())
        };
        Ok(checkpoints.into_iter().zip(bounds).map(open).collect())
    }

    /// One for each partition, which gets its progress row if it lacks one; or else `None`.
    async fn checkpoints(&self, partitions: &[i32]) -> Result<Option<Vec<Checkpoint>>> {
        let (Shared { store, inspector, plan, .. }, shape) = (&*self.shared, &self.shape);
        let is_complete = |some: &Vec<_>| some.len() == partitions.len();
        match store.checkpoints(shape, partitions).await? {
            Some(all) if is_complete(&all) => return Ok(Some(all)),
            Some(_) => {
                let count = inspector.topic(&shape.rollup.topic).await?.partitions;
                store.add_partitions(shape, count, now_us()).await?;
            }
            None => {
                let topic = beginning(plan, inspector, &shape.rollup).await?;
                store.begin_partitions(shape, &topic, now_us()).await?;
            }
        }
        Ok(store.checkpoints(shape, partitions).await?.filter(is_complete))
    }

    async fn flush(&mut self, flushes: Vec<Flush>) {
        let all = flushes.iter().flat_map(|flush| &flush.batches).map(|(_, _, batch)| batch);
        let confirmed = self.confirmer.confirm(all).await;
        let (mut batches, mut replies) = (Vec::new(), Vec::new());
        for Flush { batches: theirs, reply_to } in flushes {
            let places = theirs.into_iter().map(|(ticket, log, batch)| {
                let is_confirmed = confirmed.covers(&log, &batch);
                batches.extend(is_confirmed.then_some(batch));
                (ticket, is_confirmed.then(|| batches.len() - 1))
            });
            replies.push((reply_to, places.collect::<Vec<_>>()));
        }
        let outcomes = if batches.is_empty() {
            Vec::new()
        } else {
            self.store(&batches, confirmed.sighted).await
        };
        let is_stored = |outcome: &Outcome| matches!(outcome, Outcome::Stored { .. });
        let owns_first = batches
            .iter()
            .zip(&outcomes)
            .any(|(batch, outcome)| batch.partition == 0 && is_stored(outcome));
        // The memory must be free before the workers hear that it is.
        drop(batches);
        for (reply_to, places) in replies {
            let outcome = |(ticket, at): (_, Option<usize>)| {
                (ticket, at.map_or(Outcome::Lost, |at| outcomes[at].clone()))
            };
            reply_to.send(Reply::Flushed {
                rollup: self.rollup,
                outcomes: places.into_iter().map(outcome).collect(),
            });
        }
        if owns_first && self.shared.mode == super::Mode::Forever {
            self.pruner.take_turn().await;
        }
    }

    /// Tries the identical batches until the database decides; an outage is waited out.
    async fn store(&self, batches: &[Batch], topic: Sighted) -> Vec<Outcome> {
        let (store, name) = (&self.shared.store, self.shape.name());
        let (mut patience, mut attempts) = (Patience::new(), 0);
        let outcome = loop {
            let started = Instant::now();
            let outcome = store.flush(&self.shape, batches, topic, now_us()).await;
            self.report(batches, outcome.as_ref().err());
            let error = match outcome {
                Ok(flushed) => {
                    metrics::FLUSH_SECONDS
                        .with_label_values(&[name])
                        .observe(started.elapsed().as_secs_f64());
                    self.count(&flushed);
                    let stored = Outcome::Stored { expired_before: flushed.expired_before };
                    return flushed
                        .stored
                        .iter()
                        .map(|won| if *won { stored.clone() } else { Outcome::Lost })
                        .collect();
                }
                Err(error) => error,
            };
            metrics::FLUSH_FAILURES.with_label_values(&[name]).inc();
            if !error.passes() {
                let partitions: Vec<_> = batches.iter().map(|batch| batch.partition).collect();
                break Outcome::Failed(self.note_stop(&partitions, &error.into()).await);
            }
            if async { store.begin(Mode::Snapshot).await?.commit().await }.await.is_err() {
                patience.wait(&error.into()).await;
                continue;
            }
            attempts += 1;
            if attempts == ATTEMPTS {
                tracing::warn!(
                    rollup = name,
                    "a flush keeps failing, and is read again in smaller ones: {error}"
                );
                break Outcome::TooLarge;
            }
            tracing::warn!(rollup = name, "a flush failed, and is tried again: {error}");
        };
        vec![outcome; batches.len()]
    }

    /// A full disk can still have room for the heartbeat, and for a flush without events.
    fn report(&self, batches: &[Batch], error: Option<&store::Error>) {
        match error {
            _ if batches.iter().all(|batch| batch.to == batch.from) => {}
            None => self.reporter.set(None),
            Some(store::Error::Unavailable(_)) => {
                self.reporter.failed(Trouble::DatabaseUnavailable)
            }
            Some(_) => {}
        }
    }

    async fn note_stop(&self, partitions: &[i32], error: &Error) -> String {
        let cause = format!("{} can't be stored: {error}", self.shape.name());
        if let Err(error) =
            self.shared.store.note_stop(&self.shape.rollup, partitions, &cause).await
        {
            tracing::debug!("could not record a stop: {error}");
        }
        cause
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
