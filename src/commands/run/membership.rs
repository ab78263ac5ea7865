//! A worker's part in the consumer group: its rebalances, its commits and its say in readiness.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::health::{Reporter, Trouble};
use super::outage::Outage;
use super::{Mode, Service};
use crate::core::pipeline::Worker;
use crate::core::progress::PartitionId;
use crate::error::{Error, Result};
use crate::services::kafka::{Member, MemberState, Rebalance};
use crate::services::metrics;

/// Offsets are committed again this often, in case a commit failed or a tool has reset them.
const RECOMMIT_EVERY: Duration = Duration::from_secs(5);

pub struct Membership {
    service: Arc<Service>,
    member: Member,
    reporter: Reporter,
    outage: Outage,
    was_assigned: bool,
    committed: HashMap<PartitionId, i64>,
    recommit_at: Instant,
    /// The heartbeat in the mark that was last committed.
    marked_at: Option<i64>,
}

impl Membership {
    pub fn join(service: &Arc<Service>, worker: usize, reporter: Reporter) -> Result<Self> {
        Ok(Self {
            service: service.clone(),
            member: Member::join(&service.plan.kafka, &service.topic_names(), worker)?,
            reporter,
            outage: Outage::new(),
            was_assigned: false,
            committed: HashMap::new(),
            recommit_at: Instant::now(),
            marked_at: None,
        })
    }

    /// Tells the worker of each rebalance.
    pub fn poll(&mut self, worker: &mut Worker, now: Instant) -> Result<()> {
        while let Some(rebalance) = self.member.poll()? {
            metrics::REBALANCES.inc();
            match rebalance {
                Rebalance::Assigned(_) if self.service.is_stopping.load(Ordering::Relaxed) => {}
                Rebalance::Assigned(partitions) => {
                    self.ids("assigned", &partitions)
                        .into_iter()
                        .for_each(|id| worker.assign(id, now));
                    if !std::mem::replace(&mut self.was_assigned, true) {
                        self.service.workers_assigned.fetch_add(1, Ordering::Relaxed);
                    }
                }
                Rebalance::Revoked(partitions) => {
                    worker.revoke(&self.ids("revoked", &partitions), now)
                }
            }
        }
        Ok(())
    }

    /// A run that is meant to end fails if the group refuses it; the service keeps asking.
    pub fn report(&mut self) -> Result<()> {
        self.reporter.set(match self.member.state() {
            MemberState::Joined => None,
            MemberState::Joining => Some(Trouble::Joining),
            MemberState::Refused(error) if self.service.mode != Mode::Forever => {
                return Err(error.clone().into());
            }
            MemberState::Refused(error) => {
                self.outage.warn(&Error::from(error.clone()));
                Some(Trouble::GroupRefused)
            }
        });
        Ok(())
    }

    /// Commits to Kafka what the database has already stored.
    pub fn commit(&mut self, stored: impl IntoIterator<Item = (PartitionId, i64)>, now: Instant) {
        // A process that stops takes its mark away, so that nobody waits to see whether it moves.
        let is_stopping = self.service.is_stopping.load(Ordering::Relaxed);
        let mark = self.service.identity.mark().filter(|_| !is_stopping);
        let marked_at = mark.as_ref().map(|mark| mark.heartbeat_at);
        if std::mem::replace(&mut self.marked_at, marked_at) != marked_at || now >= self.recommit_at
        {
            self.recommit_at = now + RECOMMIT_EVERY;
            self.committed.clear();
        }
        let mut news = Vec::from_iter(stored);
        news.retain(|(id, offset)| self.committed.insert(id.clone(), *offset) != Some(*offset));
        let offsets =
            Vec::from_iter(news.iter().map(|(id, offset)| (&*id.topic, id.number, *offset)));
        self.member.commit(&offsets, mark.as_ref());
    }

    /// Lets the group give the revoked partitions to others.
    pub fn release(&mut self, stored: Vec<(PartitionId, i64)>, now: Instant) {
        self.recommit_at = now;
        self.commit(stored, now);
        self.member.release();
    }

    fn ids(&self, what: &str, partitions: &[(String, i32)]) -> Vec<PartitionId> {
        let names =
            Vec::from_iter(partitions.iter().map(|(topic, number)| format!("{topic}/{number}")));
        if !names.is_empty() {
            tracing::info!(partitions = %names.join(" "), "{what}");
        }
        partitions
            .iter()
            .filter_map(|(topic, number)| self.service.partition_id(topic, *number))
            .collect()
    }
}
