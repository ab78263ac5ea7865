//! Debezium's envelope, which tells of a change to a row and is no event by itself.

use super::profile::{Events, Profile};
use crate::core::value::{Path, Root};

/// Leaves only the inserts of a Debezium topic, and gives the position of `op` if it is one.
pub fn keep_inserts(events: &mut Events<'_>) -> Option<usize> {
    let has_row =
        events.profiles.iter().any(|it| matches!(keys(&it.leaf.path)[..], ["after", _, ..]));
    let op = events.profiles.iter().position(|profile| {
        // The transform that unwraps the row can add `__op` to it.
        let is_named =
            matches!((&keys(&profile.leaf.path)[..], has_row), (["op"], true) | (["__op"], _));
        is_named && profile.present().all(|op| ["c", "r", "u", "d", "t", "m"].contains(&op))
    })?;
    // Where the sample has no inserts, its updates show what rows hold.
    for wanted in [&["c", "r"][..], &["u"]] {
        let ops = events.profiles[op].values.iter();
        let is_kept =
            Vec::from_iter(ops.map(|op| op.as_deref().is_some_and(|it| wanted.contains(&it))));
        if is_kept.contains(&true) {
            events.retain(&is_kept);
            break;
        }
    }
    for profile in events.profiles.iter_mut().filter(|it| !is_in_row(&it.leaf.path, has_row)) {
        if !matches!(
            keys(&profile.leaf.path)[..],
            ["source", "ts_ms"] | ["ts_ms" | "__source_ts_ms"]
        ) {
            profile.obstacle = Some(OUTSIDE_THE_ROW);
        }
    }
    Some(op)
}

pub const OUTSIDE_THE_ROW: &str = "Debezium's account of the change, and not the new row";

/// Whether a value of a Debezium topic is a column of the table.
pub fn is_column(profile: &Profile) -> bool {
    profile.obstacle.is_none()
        && keys(&profile.leaf.path).last().is_some_and(|it| !it.ends_with("ts_ms"))
}

/// Whether it lies in what a changed row was before.
pub fn is_history(path: &Path) -> bool {
    keys(path).first() == Some(&"before")
}

fn is_in_row(path: &Path, is_wrapped: bool) -> bool {
    let is_own = |key: &&str| if is_wrapped { *key == "after" } else { !key.starts_with("__") };
    keys(path).first().is_some_and(is_own)
}

/// The keys of a path into the payload, without Kafka Connect's envelope.
fn keys(path: &Path) -> Vec<&str> {
    let keys = path.keys().filter(|_| path.root == Root::Payload);
    keys.skip_while(|key| *key == "payload").collect()
}
