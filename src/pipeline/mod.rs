//! The service: workers that read and fold, a writer for each rollup, and what watches over them.

mod beginning;
mod caught_up;
mod confirmer;
mod feed;
mod gauges;
mod health;
mod heartbeat;
mod job;
mod monitor;
mod partition;
mod patience;
mod pruner;
mod slot;
mod strangers;
mod survey;
mod worker;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

pub use beginning::beginning;
pub use health::{Health, Trouble};
pub use job::{Opened, Outcome};
pub use slot::Slot;
pub use strangers::Lookout;

use crate::config::Plan;
use crate::error::{Error, Result};
use crate::kafka::{Inspector, Isolation};
use crate::registry::Registry;
use crate::rollup::Shape;
use crate::store::{Changes, Store};
use caught_up::Goal;
use health::Phase;
use heartbeat::Identity;
use monitor::Monitor;
use patience::Patience;
use pruner::Pruner;
use slot::SlotStatus;
use survey::Survey;
use worker::{Exit, Worker};

/// How long leaving the group may take, after the final flush.
const LEAVE_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Forever,
    /// Until the offsets that were the end at the start are stored.
    UntilCaughtUp,
    /// Likewise, but on all partitions and outside the group. It is as safe as any second owner.
    CatchUpAlone,
}

/// What workers, writers and the supervisor share. None of it is touched per event.
struct Shared {
    plan: Arc<Plan>,
    mode: Mode,
    identity: Identity,
    health: Arc<Health>,
    /// A rollup is known by its position here.
    shapes: Vec<Arc<Shape>>,
    store: Store,
    inspector: Inspector,
    registry: Option<Registry>,
    runtime: tokio::runtime::Handle,
    survey: watch::Sender<Arc<Survey>>,
    /// By rollup and partition, for the partitions that this process owns.
    board: DashMap<(usize, i32), SlotStatus>,
    /// Told whenever the board changes.
    progressed: tokio::sync::Notify,
    workers_assigned: AtomicUsize,
    is_stopping: AtomicBool,
}

impl Shared {
    fn topics(&self) -> Vec<&str> {
        let mut topics: Vec<_> = self.shapes.iter().map(|shape| &*shape.rollup.topic).collect();
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    fn workers(&self) -> usize {
        if self.mode == Mode::CatchUpAlone { 1 } else { self.plan.kafka.workers }
    }
}

pub fn now_us() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// Runs until `stop`, or as `mode` says, and then flushes what it holds.
pub async fn run(
    plan: Arc<Plan>,
    mode: Mode,
    health: Arc<Health>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let registry = Registry::of(&plan)?;
    let shared = Arc::new(Shared {
        mode,
        identity: Identity::new(),
        health,
        shapes: plan.rollups().map(Shape::of).collect(),
        store: Store::open(&plan.database)?,
        inspector: Inspector::new(&plan.kafka, Isolation::Uncommitted)?,
        registry,
        runtime: tokio::runtime::Handle::current(),
        survey: watch::Sender::default(),
        board: DashMap::new(),
        progressed: tokio::sync::Notify::new(),
        workers_assigned: AtomicUsize::new(0),
        is_stopping: AtomicBool::new(false),
        plan,
    });
    let mut monitor = Monitor::new(&shared)?;
    let mut stop = std::pin::pin!(stop);
    let goal = tokio::select! {
        goal = start(&shared) => goal?,
        () = &mut stop => return Ok(()),
    };

    let mut tasks = JoinSet::new();
    let early_end = tokio::select! {
        outcome = monitor.start(&mut tasks) => outcome.err().map(Err),
        () = &mut stop => Some(Ok(())),
    };
    if let Some(outcome) = early_end {
        let _ = tokio::time::timeout(LEAVE_DEADLINE, monitor.end()).await;
        return outcome;
    }
    let writers = (0..shared.shapes.len()).map(|rollup| {
        // It needs no bound of its own: a worker has one flush and one load out for a rollup.
        let (sender, jobs) = mpsc::unbounded_channel();
        tasks.spawn(writer::run(shared.clone(), rollup, jobs));
        sender
    });
    let writers: Vec<_> = writers.collect();
    let (exit_sender, mut exits) = mpsc::unbounded_channel();
    let partitions = goal.as_ref().filter(|_| mode == Mode::CatchUpAlone).map(Goal::partitions);
    let spawn = |number| {
        Worker::spawn(
            number,
            shared.clone(),
            writers.clone(),
            partitions.clone(),
            exit_sender.clone(),
        )
    };
    let workers: Vec<_> = (0..shared.workers()).map(spawn).collect();
    drop(exit_sender);
    tracing::info!(rollups = shared.shapes.len(), workers = workers.len(), "started");

    let outcome = tokio::select! {
        () = stop => Ok(()),
        outcome = async { finish(&shared, goal.as_ref().expect("is checked below")).await }, if goal.is_some() => outcome,
        error = monitor.conflict() => Err(error),
        exit = exits.recv() => Err(match exit {
            Some(Exit::Failed(error)) => error,
            _ => Error::Failed("a worker ended unexpectedly".into()),
        }),
        _ = tasks.join_next() => Err(Error::Failed("a writer ended unexpectedly".into())),
    };

    shared.health.enter(Phase::Stopping);
    shared.is_stopping.store(true, Ordering::Relaxed);
    workers.iter().for_each(std::thread::Thread::unpark);
    let flushed = async {
        for _ in &workers {
            exits.recv().await;
        }
    };
    let _ =
        tokio::time::timeout(shared.plan.flush.deadline + Duration::from_secs(1), flushed).await;
    // The channel closes once every worker has left the group.
    let left = async { tokio::join!(exits.recv(), monitor.end()) };
    let _ = tokio::time::timeout(LEAVE_DEADLINE, left).await;
    tracing::info!("stopped");
    outcome
}

async fn finish(shared: &Arc<Shared>, goal: &Goal) -> Result<()> {
    let outcome = goal.reached(shared).await;
    for rollup in 0..shared.shapes.len() {
        Pruner::new(shared, rollup).finish().await;
    }
    outcome
}

/// Waits for the services, and readies the tables. A refused login is not waited for here, where
/// it is nearly always a typing error.
async fn start(shared: &Shared) -> Result<Option<Goal>> {
    let (mut patience, reporter) = (Patience::new(), shared.health.reporter(None));
    loop {
        match try_start(shared).await {
            Err(error) if error.passes() && !error.is_denied() && !patience.is_out_for(&error) => {
                reporter.set(Some(Trouble::of(&error)));
                patience.wait(&error).await;
            }
            outcome => return outcome,
        }
    }
}

async fn try_start(shared: &Shared) -> Result<Option<Goal>> {
    let changes = Changes::Deploy { group: &shared.plan.kafka.group };
    shared.store.deploy(&shared.shapes, changes, now_us()).await?;
    if shared.mode != Mode::Forever {
        return Goal::present_ends(shared).await.map(Some);
    }
    for topic in shared.topics() {
        match shared.inspector.topic(topic).await {
            // The other topics go on meanwhile.
            Ok(_) | Err(crate::kafka::Error::NoTopic(_) | crate::kafka::Error::Forbidden(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}
