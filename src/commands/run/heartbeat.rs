//! This process's row in `tallyfold_processes`. Writing it also shows that the database takes writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::Service;
use super::health::Trouble;
use super::outage::Outage;
use crate::error::Error;
use crate::services::clock::now_us;
use crate::services::kafka::Mark;
use crate::services::store::{self, Process};

pub const EVERY: Duration = Duration::from_secs(2);

pub struct ProcessIdentity {
    pub id: String,
    pub started_at: i64,
    /// 0 before the first.
    heartbeat_at: AtomicI64,
}

impl ProcessIdentity {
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

pub fn run(service: Arc<Service>) -> impl Future<Output = ()> {
    let reporter = service.health.reporter(Some(Trouble::Starting));
    async move {
        let mut outage = Outage::new();
        loop {
            let error = write(&service, false).await.err().map(Error::from);
            reporter.set(error.as_ref().map(Trouble::of));
            match error {
                Some(error) => outage.wait(&error).await,
                None => tokio::time::sleep(EVERY).await,
            }
        }
    }
}

/// If this fails, the process passes for one that crashed.
pub async fn end(service: &Service) {
    if service.identity.heartbeat_at().is_some()
        && let Err(error) = write(service, true).await
    {
        tracing::debug!("could not record the end of this process: {error}");
    }
}

async fn write(service: &Service, has_ended: bool) -> store::Result<()> {
    let (identity, last) = (&service.identity, service.identity.heartbeat_at());
    let mut process = Process {
        id: identity.id.clone(),
        group: service.plan.kafka.group.clone(),
        rollups: service.shapes.iter().map(|shape| shape.name().into()).collect(),
        started_at: identity.started_at,
        // It must rise even if the clock is set back.
        heartbeat_at: now_us().max(last.unwrap_or(0) + 1),
        has_ended,
        ..Process::default()
    };
    for entry in &service.board {
        let (_, partition) = entry.key();
        process.partitions.entry(partition.topic.to_string()).or_default().insert(partition.number);
    }
    service.store.write_heartbeat(&process, last.is_none()).await?;
    identity.heartbeat_at.store(process.heartbeat_at, Ordering::Relaxed);
    Ok(())
}
