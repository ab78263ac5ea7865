//! A worker's say in the process's health.

use std::sync::Arc;

use super::Worker;
use crate::error::{Error, Result};
use crate::kafka::{Member, Membership};
use crate::pipeline::Mode;
use crate::pipeline::health::{Health, Reporter, Trouble};
use crate::pipeline::patience::Patience;

pub struct Reports {
    pub(super) reading: Reporter,
    membership: Reporter,
    patience: Patience,
}

impl Reports {
    pub fn new(health: &Arc<Health>) -> Self {
        Self {
            reading: health.reporter(None),
            membership: health.reporter(Some(Trouble::Joining)),
            patience: Patience::new(),
        }
    }
}

impl Worker {
    /// A run that is meant to end fails if the group refuses it; the service keeps asking.
    pub(super) fn report_membership(&mut self) -> Result<()> {
        let trouble = match self.member.as_ref().map(Member::membership) {
            None | Some(Membership::Joined) => None,
            Some(Membership::Joining) => Some(Trouble::Joining),
            Some(Membership::Refused(error)) => {
                let error = Error::from(error.clone());
                if self.shared.mode != Mode::Forever {
                    return Err(error);
                }
                self.reports.patience.warn(&error);
                Some(Trouble::GroupRefused)
            }
        };
        self.reports.membership.set(trouble);
        Ok(())
    }
}
