//! Rollups that the database holds and this configuration does not have.

use serde::Serialize;

use super::sheet::{Entry, show};
use crate::config::Plan;
use crate::error::Result;
use crate::services::store::{Datum, Snapshot};

/// It was removed from the file, or is another configuration's.
#[derive(Serialize)]
pub struct OtherRollup {
    pub rollup: String,
    /// Null if it never began.
    pub last_ran_at: Entry,
    /// Its rejects that still have their bytes.
    pub rejects_kept: i64,
}

pub(super) async fn other_rollups(
    snapshot: &mut Snapshot,
    plan: &Plan,
) -> Result<Vec<OtherRollup>> {
    let names = snapshot.rollup_names().await?;
    let mut others = Vec::new();
    for rollup in names.into_iter().filter(|name| plan.rollups().all(|ours| ours.name != *name)) {
        let last_ran_at = show(&Datum::or_null(snapshot.last_ran_at(&rollup).await?, Datum::Time));
        others.push(OtherRollup {
            rejects_kept: snapshot.rejects_kept(&rollup).await?,
            rollup,
            last_ran_at,
        });
    }
    Ok(others)
}
