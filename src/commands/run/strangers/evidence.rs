//! Telling a process of another deployment from one of ours, by the marks in the group's offsets.
//!
//! | A process's mark | It is |
//! |---|---|
//! | has a heartbeat that our database has stored | ours |
//! | has one that it lacks, and stands still | gone, or cut off; it stores nothing anywhere |
//! | has one new heartbeat after another that it lacks | a stranger: it writes to another database |
//!
//! So a copy of a database does not pass for the original, and a restored or emptied one does not
//! make strangers of its own processes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::commands::run::heartbeat;
use crate::services::kafka::Mark;
use crate::services::store::Process;

/// A failover can lose a heartbeat that is in a mark, and the next one that is on its way there.
const HEARTBEATS_AS_PROOF: u32 = 3;
/// A mark that has not changed for this long stands still.
const SILENCE: Duration = heartbeat::EVERY.saturating_mul(3);

#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    Clear,
    /// Look again.
    Unsure,
    /// A stranger reads this topic, and was there before us. One that came later leaves by itself.
    Taken(String),
}

pub struct Evidence {
    /// The id of the process that asks, if it is one that runs.
    own_id: Option<String>,
    /// By process.
    suspects: BTreeMap<String, Suspect>,
}

#[derive(Clone, Copy)]
struct Suspect {
    heartbeat_at: i64,
    heartbeats: u32,
    changed_at: Instant,
}

impl Suspect {
    fn is_proven(&self) -> bool {
        self.heartbeats >= HEARTBEATS_AS_PROOF
    }
}

impl Evidence {
    pub fn new(own_id: Option<&str>) -> Self {
        Self { own_id: own_id.map(Into::into), suspects: BTreeMap::new() }
    }

    /// `ours` must have been read after `marks`.
    pub fn weigh(
        &mut self,
        marks: &[(String, Mark)],
        ours: &[Process],
        (now, now_us): (Instant, i64),
    ) -> Standing {
        let stored_row = |mark: &Mark| {
            ours.iter().find(|row| row.id == mark.process && row.heartbeat_at >= mark.heartbeat_at)
        };
        let is_own = |mark: &Mark| self.own_id.as_ref() == Some(&mark.process);
        let all = marks.iter().map(|(_, mark)| mark);
        let unknown = all.filter(|mark| !is_own(mark) && stored_row(mark).is_none());
        self.suspects = self.updated_suspects(unknown, now);

        let active = || self.suspects.iter().filter(|(_, it)| now - it.changed_at < SILENCE);
        let is_stranger =
            |mark: &Mark| active().any(|(id, suspect)| *id == mark.process && suspect.is_proven());
        let is_ours =
            |mark| is_own(mark) || stored_row(mark).is_some_and(|row| row.is_running(now_us));
        // Both sides see the same marks, so they agree on who came first.
        let mut by_age: Vec<_> =
            marks.iter().filter(|(_, mark)| is_ours(mark) || is_stranger(mark)).collect();
        by_age.sort_by_key(|(topic, mark)| (topic, mark.started_at, &mark.process));
        by_age.dedup_by_key(|(topic, _)| topic);
        match by_age.into_iter().find(|(_, first)| is_stranger(first)) {
            Some((topic, _)) => Standing::Taken(topic.clone()),
            None if active().any(|(_, suspect)| !suspect.is_proven()) => Standing::Unsure,
            None => Standing::Clear,
        }
    }

    fn updated_suspects<'a>(
        &self,
        unknown: impl Iterator<Item = &'a Mark>,
        now: Instant,
    ) -> BTreeMap<String, Suspect> {
        let mut newest = BTreeMap::new();
        for mark in unknown {
            let heartbeat_at = newest.entry(mark.process.clone()).or_insert(mark.heartbeat_at);
            *heartbeat_at = mark.heartbeat_at.max(*heartbeat_at);
        }
        let suspects = newest.into_iter().map(|(process, heartbeat_at)| {
            let suspect = match self.suspects.get(&process) {
                Some(known) if heartbeat_at <= known.heartbeat_at => *known,
                known => {
                    let heartbeats = known.map_or(0, |known| known.heartbeats) + 1;
                    Suspect { heartbeat_at, heartbeats, changed_at: now }
                }
            };
            (process, suspect)
        });
        suspects.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row((id, heartbeat_at): (&str, i64)) -> Process {
        Process { id: id.into(), heartbeat_at, ..Process::default() }
    }

    /// Processes started in the order of their one-letter names.
    fn mark((topic, process, heartbeat_at): (&str, &str, i64)) -> (String, Mark) {
        let started_at = process.as_bytes()[0].into();
        (topic.into(), Mark { process: process.into(), started_at, heartbeat_at })
    }

    /// The verdict after four looks, a heartbeat apart. `look` gives the marks and our rows.
    fn verdict<const M: usize, const R: usize>(
        look: impl Fn(i64) -> ([(&'static str, &'static str, i64); M], [(&'static str, i64); R]),
    ) -> Standing {
        let (mut evidence, start) = (Evidence::new(None), Instant::now());
        let verdicts = (1..=4).map(|beat| {
            let ((marks, rows), now) = (look(beat.into()), start + heartbeat::EVERY * beat);
            evidence.weigh(&marks.map(mark), &rows.map(row), (now, 0))
        });
        verdicts.collect::<Vec<_>>().remove(3)
    }

    #[test]
    fn only_heartbeats_that_keep_going_elsewhere_make_a_stranger() {
        let taken = Standing::Taken("t".into());
        assert_eq!(verdict(|beat| ([("t", "a", beat)], [])), taken);
        assert_eq!(verdict(|beat| ([("t", "a", beat)], [("a", 1)])), taken, "a copy");
        assert_eq!(verdict(|beat| ([("t", "a", beat)], [("a", beat)])), Standing::Clear);
        assert_eq!(verdict(|_| ([("t", "a", 7)], [])), Standing::Clear, "a crash");
        let failover = |beat| ([("t", "a", beat)], [("a", if beat < 3 { 0 } else { beat })]);
        assert_eq!(verdict(failover), Standing::Clear);
    }

    #[test]
    fn on_each_topic_the_deployment_that_came_first_stays() {
        let marks = |beat| [("t", "a", beat), ("t", "b", beat), ("t", "c", beat)];
        let taken = |topic: &str| Standing::Taken(topic.into());
        assert_eq!(verdict(|beat| (marks(beat), [("a", beat), ("c", beat)])), Standing::Clear);
        assert_eq!(verdict(|beat| (marks(beat), [("b", beat)])), taken("t"));
        // The owner of all of a topic can't see the other side, so that one has to leave.
        let apart = |beat| ([("t", "a", beat), ("u", "b", beat)], [("a", beat)]);
        assert_eq!(verdict(apart), taken("u"));
    }
}
