//! The tasks that watch over a running service, and their part in its start and end.

use std::sync::Arc;

use tokio::task::{AbortHandle, JoinSet};

use super::health::{Lifecycle, Reporter, Trouble};
use super::strangers::Lookout;
use super::{Mode, Service, gauges, heartbeat, watermarks};
use crate::error::{Error, Result};

pub struct Monitor {
    service: Arc<Service>,
    /// `None` for a run outside the group.
    lookout: Option<Lookout>,
    group_reporter: Reporter,
    heartbeat: Option<AbortHandle>,
}

impl Monitor {
    /// Make it early: its client connects while the tables are readied.
    pub fn new(service: &Arc<Service>) -> Result<Self> {
        let Service { plan, store, identity, .. } = &**service;
        let lookout = (service.mode != Mode::CatchUpAlone).then(|| {
            Lookout::new(&plan.kafka, &service.topic_names(), store.clone(), Some(&identity.id))
        });
        Ok(Self {
            service: service.clone(),
            lookout: lookout.transpose()?,
            group_reporter: service.health.reporter(Some(Trouble::Joining)),
            heartbeat: None,
        })
    }

    /// Starts the tasks, and waits until workers may join the group.
    pub async fn start(&mut self, tasks: &mut JoinSet<()>) -> Result<()> {
        tasks.spawn(watermarks::run(self.service.clone()));
        let Some(lookout) = &mut self.lookout else { return Ok(()) };
        tasks.spawn(gauges::run(self.service.clone()));
        self.heartbeat = Some(tasks.spawn(heartbeat::run(self.service.clone())));
        self.service.health.enter(Lifecycle::Running);
        lookout.wait_until_clear(self.service.mode, &self.group_reporter).await
    }

    /// Ends only if this process must leave the group to another deployment.
    pub async fn conflict(&mut self) -> Error {
        match &mut self.lookout {
            Some(lookout) => lookout.watch(&self.group_reporter).await,
            None => std::future::pending().await,
        }
    }

    /// Tells the other processes that this one has ended, and closes the database.
    pub async fn end(self) {
        self.heartbeat.iter().for_each(AbortHandle::abort);
        heartbeat::end(&self.service).await;
        self.service.store.close().await;
    }
}
