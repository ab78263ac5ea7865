//! This process's row in `tallyfold_processes`. Writing it also shows that the database takes writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::health::Trouble;
use super::patience::Patience;
use super::{Shared, now_us};
use crate::error::Error;
use crate::kafka::Mark;
use crate::store::books::processes::{self, Process};
use crate::store::{self, sql::Mode};

pub const EVERY: Duration = Duration::from_secs(2);

pub struct Identity {
    pub id: String,
    pub started_at: i64,
    /// 0 before the first.
    heartbeat_at: AtomicI64,
}

impl Identity {
    pub fn new() -> Self {
        let (id, started_at) = (format!("{:016x}", fastrand::u64(..)), now_us());
        // With the time in it, ids differ even where containers seed their generators alike.
        Self { id: format!("{started_at:x}-{id}"), started_at, heartbeat_at: AtomicI64::new(0) }
    }

    /// The last one that the database has stored.
    pub fn heartbeat_at(&self) -> Option<i64> {
        Some(self.heartbeat_at.load(Ordering::Relaxed)).filter(|at| *at != 0)
    }

    pub fn mark(&self) -> Option<Mark> {
        let heartbeat_at = self.heartbeat_at()?;
        Some(Mark { process: self.id.clone(), started_at: self.started_at, heartbeat_at })
    }
}

pub fn run(shared: Arc<Shared>) -> impl Future<Output = ()> {
    let reporter = shared.health.reporter(Some(Trouble::Starting));
    async move {
        let mut patience = Patience::new();
        loop {
            let error = write(&shared, false).await.err().map(Error::from);
            reporter.set(error.as_ref().map(Trouble::of));
            match error {
                Some(error) => patience.wait(&error).await,
                None => tokio::time::sleep(EVERY).await,
            }
        }
    }
}

/// If this fails, the process passes for one that crashed.
pub async fn end(shared: &Shared) {
    if shared.identity.heartbeat_at().is_some()
        && let Err(error) = write(shared, true).await
    {
        tracing::debug!("could not record the end of this process: {error}");
    }
}

async fn write(shared: &Shared, has_ended: bool) -> store::Result<()> {
    let (identity, last) = (&shared.identity, shared.identity.heartbeat_at());
    let mut process = Process {
        id: identity.id.clone(),
        group: shared.plan.kafka.group.clone(),
        rollups: shared.shapes.iter().map(|shape| shape.name().into()).collect(),
        started_at: identity.started_at,
        // It must rise even if the clock is set back.
        heartbeat_at: now_us().max(last.unwrap_or(0) + 1),
        has_ended,
        ..Process::default()
    };
    for (rollup, partition) in shared.board.iter().map(|entry| *entry.key()) {
        let topic = shared.shapes[rollup].rollup.topic.clone();
        process.partitions.entry(topic).or_default().insert(partition);
    }
    let mut tx = shared.store.begin(Mode::Write).await?;
    if last.is_none() {
        processes::delete_old(&mut tx, process.heartbeat_at).await?;
    }
    processes::write(&mut tx, &process).await?;
    tx.commit().await?;
    identity.heartbeat_at.store(process.heartbeat_at, Ordering::Relaxed);
    Ok(())
}
