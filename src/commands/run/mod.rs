//! The service: workers that read and fold, a writer for each rollup, and what watches over them.

mod beginning;
mod caught_up;
mod gauges;
mod health;
mod heartbeat;
mod loading;
mod membership;
mod monitor;
mod outage;
mod pruner;
mod strangers;
mod watermarks;
mod worker;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

pub use beginning::beginning;
pub use health::{Health, Trouble};
pub use loading::{Cluster, load};
pub use strangers::Lookout;
pub use writer::classify;

use crate::config::Plan;
use crate::core::budget::Budget;
use crate::core::pipeline::{SlotStatus, Watermarks};
use crate::core::progress::PartitionId;
use crate::core::rollup::Shape;
use crate::error::{Error, Result};
use crate::services::clock::now_us;
use crate::services::kafka::{self, Inspector, Isolation};
use crate::services::registry::Registry;
use crate::services::store::{Changes, Store};
use caught_up::Goal;
use health::Lifecycle;
use heartbeat::ProcessIdentity;
use monitor::Monitor;
use outage::Outage;
use pruner::Pruner;
use worker::{Mailbox, Wiring};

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
struct Service {
    plan: Arc<Plan>,
    mode: Mode,
    identity: ProcessIdentity,
    health: Arc<Health>,
    /// A rollup is known by its position here.
    shapes: Vec<Arc<Shape>>,
    topics: BTreeSet<Arc<str>>,
    /// One for each worker.
    mailboxes: Vec<Mailbox>,
    repeat_budget: Arc<Budget>,
    store: Store,
    inspector: Inspector,
    registry: Option<Registry>,
    runtime: tokio::runtime::Handle,
    watermarks: watch::Sender<Arc<Watermarks>>,
    /// By rollup and partition, for the partitions that this process owns.
    board: DashMap<(usize, PartitionId), SlotStatus>,
    /// Told whenever the board changes.
    progressed: tokio::sync::Notify,
    workers_assigned: AtomicUsize,
    is_stopping: AtomicBool,
}

impl Service {
    fn topic_names(&self) -> Vec<&str> {
        self.topics.iter().map(|topic| &**topic).collect()
    }

    fn partition_id(&self, topic: &str, number: i32) -> Option<PartitionId> {
        Some(PartitionId::new(self.topics.get(topic)?, number))
    }
}

/// Runs until `stop`, or as `mode` says, and then flushes what it holds.
pub async fn run(
    plan: Arc<Plan>,
    mode: Mode,
    health: Arc<Health>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let registry = Registry::of(&plan)?;
    let shapes = Vec::from_iter(plan.rollups().map(Shape::of));
    let workers = if mode == Mode::CatchUpAlone { 1 } else { plan.kafka.workers };
    let (mailboxes, replies): (_, Vec<_>) = (0..workers).map(|_| Mailbox::new()).unzip();
    let service = Arc::new(Service {
        mode,
        identity: ProcessIdentity::new(),
        health,
        topics: plan.topics(),
        mailboxes,
        repeat_budget: Budget::new(plan.flush.max_repeat_memory_bytes, shapes.len()),
        shapes,
        store: Store::open(&plan.database)?,
        inspector: Inspector::new(&plan.kafka, Isolation::Uncommitted)?,
        registry,
        runtime: tokio::runtime::Handle::current(),
        watermarks: watch::Sender::default(),
        board: DashMap::new(),
        progressed: tokio::sync::Notify::new(),
        workers_assigned: AtomicUsize::new(0),
        is_stopping: AtomicBool::new(false),
        plan,
    });
    let mut monitor = Monitor::new(&service)?;
    let mut stop = std::pin::pin!(stop);
    let (deployed, goal) = tokio::select! {
        started = start(&service) => started?,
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
    let writers = (0..service.shapes.len()).map(|rollup| {
        // It needs no bound of its own: a worker has one flush and one load out for a rollup.
        let (sender, jobs) = mpsc::unbounded_channel();
        tasks.spawn(writer::run(service.clone(), rollup, rollup < deployed, jobs));
        sender
    });
    let writers: Vec<_> = writers.collect();
    let (exit_sender, mut exits) = mpsc::unbounded_channel();
    let partitions = goal.as_ref().filter(|_| mode == Mode::CatchUpAlone).map(Goal::partitions);
    for (number, replies) in replies.into_iter().enumerate() {
        let (service, writers, partitions) = (service.clone(), writers.clone(), partitions.clone());
        worker::spawn(
            Wiring { service, number, writers, replies, partitions },
            exit_sender.clone(),
        );
    }
    drop(exit_sender);
    tracing::info!(rollups = service.shapes.len(), workers, "started");

    let outcome = tokio::select! {
        () = stop => Ok(()),
        outcome = async { finish(&service, goal.as_ref().expect("is checked below")).await }, if goal.is_some() => outcome,
        error = monitor.conflict() => Err(error),
        exit = exits.recv() => Err(match exit {
            Some(Err(error)) => error,
            _ => Error::Failed("a worker ended unexpectedly".into()),
        }),
        _ = tasks.join_next() => Err(Error::Failed("a writer ended unexpectedly".into())),
    };

    service.health.enter(Lifecycle::Stopping);
    service.is_stopping.store(true, Ordering::Relaxed);
    service.mailboxes.iter().filter_map(|it| it.thread.get()).for_each(std::thread::Thread::unpark);
    let flushed = async {
        for _ in 0..workers {
            exits.recv().await;
        }
    };
    let _ =
        tokio::time::timeout(service.plan.flush.deadline + Duration::from_secs(1), flushed).await;
    // The channel closes once every worker has left the group.
    let left = async { tokio::join!(exits.recv(), monitor.end()) };
    let _ = tokio::time::timeout(LEAVE_DEADLINE, left).await;
    tracing::info!("stopped");
    outcome
}

async fn finish(service: &Arc<Service>, goal: &Goal) -> Result<()> {
    let outcome = goal.reached(service).await;
    for rollup in 0..service.shapes.len() {
        Pruner::new(service, rollup).finish().await;
    }
    outcome
}

/// Waits for the services, and readies the tables. A refused login is not waited for here, where
/// it is nearly always a typing error.
async fn start(service: &Service) -> Result<(usize, Option<Goal>)> {
    let (mut outage, reporter) = (Outage::new(), service.health.reporter(None));
    loop {
        match try_start(service).await {
            Err(error) if error.passes() && !error.is_denied() && !outage.is_for_good(&error) => {
                reporter.set(Some(Trouble::of(&error)));
                outage.wait(&error).await;
            }
            outcome => return outcome,
        }
    }
}

/// Also gives how many rollups are deployed.
async fn try_start(service: &Service) -> Result<(usize, Option<Goal>)> {
    let changes = Changes::Deploy { group: &service.plan.kafka.group };
    let deployed = service.store.deploy(&service.shapes, changes, now_us()).await?;
    if service.mode != Mode::Forever {
        return Goal::present_ends(service).await.map(|goal| (deployed, Some(goal)));
    }
    for topic in &service.topics {
        match service.inspector.topic(topic).await {
            // The other topics go on meanwhile.
            Ok(_) | Err(kafka::Error::NoTopic(_) | kafka::Error::Forbidden(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok((deployed, None))
}
