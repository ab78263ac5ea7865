//! What a lane is for, and so which events it judges by itself.

use std::collections::BTreeMap;
use std::ops::Range;

use super::batch::{EventId, Verdict};

pub enum Purpose {
    /// The service. A run of rejects stops it, counting those that the last batch ended with.
    Live { max_rejects_in_a_row: u64, rejects_in_a_row: u64 },
    /// It obeys the verdicts on stored rejects, and applies no clock bound: what was too far ahead
    /// when it was first read may no longer be.
    Recount(BTreeMap<EventId, Verdict>),
    /// It takes only the `open` rejects, each with its [`super::Reject::is_repeat`], and lists
    /// those that it does not reject again.
    Retry { open: BTreeMap<EventId, Option<bool>>, settled: Vec<(EventId, Verdict)> },
    /// Records that are at hand, as in `preview`. No reject stops it.
    Offline,
}

/// Keeps some of one record's events from a database that refuses them.
#[derive(Clone, Debug)]
pub struct Restriction {
    pub offset: i64,
    /// The elements outside of these are rejected for `cause`.
    pub tried: Range<usize>,
    pub cause: String,
    /// So are these, each for its own.
    pub refused: BTreeMap<u16, String>,
    /// The batch only shows whether the database would take it.
    pub is_trial: bool,
}

pub(super) enum Ruling {
    /// With the verdict of `repeats` on another element of its object, if that is stored.
    Judge(Option<bool>),
    Obey(Verdict),
    /// It is not even read.
    Skip,
}

impl Purpose {
    #[inline(always)]
    pub(super) fn ruling(&self, id @ (offset, element): EventId) -> Ruling {
        match self {
            Self::Live { .. } | Self::Offline => Ruling::Judge(None),
            Self::Recount(verdicts) if verdicts.is_empty() => Ruling::Judge(None),
            // A record that was rejected as a whole stays one event until it is retried.
            Self::Recount(verdicts) => match (verdicts.get(&(offset, None)), element) {
                (Some(_), Some(1..)) => Ruling::Skip,
                (whole, _) => (whole.or_else(|| verdicts.get(&id)).copied())
                    .map_or(Ruling::Judge(None), Ruling::Obey),
            },
            Self::Retry { open, .. } => (open.get(&(offset, None)).or_else(|| open.get(&id)))
                .map_or(Ruling::Skip, |is_repeat| Ruling::Judge(*is_repeat)),
        }
    }
}

impl Restriction {
    pub(super) fn refusal(&self, (offset, element): EventId) -> Option<String> {
        let element = element.unwrap_or(0);
        let untried = (!self.tried.contains(&element.into())).then_some(&self.cause);
        self.refused.get(&element).or(untried).filter(|_| offset == self.offset).cloned()
    }
}
