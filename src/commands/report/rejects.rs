//! Rejected events, by cause.

use std::sync::Arc;

use serde::Serialize;

use super::sheet::{Entry, show};
use crate::core::rollup::Rollup;
use crate::error::Result;
use crate::services::store::{Datum, RejectCause, RejectExample, Store};

#[derive(Serialize)]
pub struct Cause {
    pub rollup: String,
    /// What the causes have in common: their part before the colon.
    pub cause: String,
    pub events: i64,
    /// How many of them still have their bytes.
    pub kept: i64,
    pub last_rejected_at: Entry,
    pub example: RejectExample,
}

/// Each rollup's causes, the commonest first. `with_settled` adds what a retry has since taken.
pub async fn by_cause(
    store: &Store,
    rollups: &[Arc<Rollup>],
    with_settled: bool,
) -> Result<Vec<Cause>> {
    let (mut snapshot, mut causes) = (store.snapshot().await?, Vec::new());
    let has_books = snapshot.has_books().await?;
    for rollup in rollups.iter().filter(|_| has_books) {
        for found in snapshot.reject_causes(&rollup.name, with_settled).await? {
            let RejectCause { cause, events, kept, last_rejected_at: at, latest: example } = found;
            let (rollup, last_rejected_at) = (rollup.name.clone(), show(&Datum::Time(at)));
            causes.push(Cause { rollup, cause, events, kept, last_rejected_at, example });
        }
    }
    Ok(snapshot.end().await.map(|()| causes)?)
}
