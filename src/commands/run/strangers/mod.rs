//! Keeps two deployments from sharing a topic's partitions, each with a database of its own.

mod evidence;

use std::time::{Duration, Instant};

use super::health::{Reporter, Trouble};
use super::outage::Outage;
use super::{Mode, heartbeat};
use crate::config::KafkaSettings;
use crate::core::problem::Problem;
use crate::error::{Error, Result};
use crate::services::clock::now_us;
use crate::services::kafka::Group;
use crate::services::store::{self, Process, Snapshot, Store};
use evidence::{Evidence, Standing};

const LOOK_EVERY_WHILE_UNSURE: Duration = Duration::from_millis(250);

pub struct Lookout {
    group: Group,
    store: Store,
    evidence: Evidence,
}

impl Lookout {
    /// `own_id` is that of the process that asks, if it is going to join.
    pub fn new(
        settings: &KafkaSettings,
        topics: &[&str],
        store: Store,
        own_id: Option<&str>,
    ) -> Result<Self> {
        Ok(Self { group: Group::new(settings, topics)?, store, evidence: Evidence::new(own_id) })
    }

    /// Fails with [`Error::Usage`] if another deployment has the group. That takes some seconds to
    /// tell from a process that has crashed. It writes nothing.
    pub async fn check(&mut self) -> Result<()> {
        while self.look().await? == Standing::Unsure {
            tokio::time::sleep(LOOK_EVERY_WHILE_UNSURE).await;
        }
        Ok(())
    }

    /// Like [`Lookout::check`], but it waits out outages.
    pub(super) async fn wait_until_clear(&mut self, mode: Mode, reporter: &Reporter) -> Result<()> {
        let mut outage = Outage::new();
        loop {
            let Err(error) = self.check().await else { return Ok(()) };
            if !error.passes() || mode != Mode::Forever && outage.is_for_good(&error) {
                return Err(error);
            }
            reporter.set(Some(Trouble::of(&error)));
            outage.wait(&error).await;
        }
    }

    /// Ends only if this process has to leave, as when two deployments joined at the same moment.
    pub(super) async fn watch(&mut self, reporter: &Reporter) -> Error {
        let outage = Outage::new();
        reporter.set(None);
        loop {
            tokio::time::sleep(heartbeat::EVERY).await;
            match self.look().await {
                Ok(_) => reporter.set(None),
                Err(error @ Error::Usage(_)) => return error,
                Err(error) => {
                    // The heartbeat speaks for the database.
                    reporter.set(matches!(error, Error::Kafka(_)).then(|| Trouble::of(&error)));
                    outage.warn(&error);
                }
            }
        }
    }

    async fn look(&mut self) -> Result<Standing> {
        let marks = self.group.marks().await?;
        let ours = if marks.is_empty() { Vec::new() } else { self.our_processes().await? };
        match self.evidence.weigh(&marks, &ours, (Instant::now(), now_us())) {
            Standing::Taken(topic) => Err(Error::Usage(Problem::new(format!("a tallyfold with another database already reads {topic} in the consumer group {}, \
                 so each would count only some of the partitions", self.group.name())).help("give this deployment a `kafka.group` of its own; if both are meant to be one \
                 deployment, mend `database.url` or `database.schema`"))),
            verdict => Ok(verdict),
        }
    }

    /// None in a database that `run` has not set up yet.
    async fn our_processes(&self) -> store::Result<Vec<Process>> {
        match self.store.read(Snapshot::processes).await {
            Err(store::Error::NoFile(_)) => Ok(Vec::new()),
            processes => processes,
        }
    }
}
