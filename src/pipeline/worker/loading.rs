//! A worker's side of loading: asking where its slots stand, and opening their lanes there.

use std::time::Instant;

use super::{Worker, each_partition, issue_ticket};
use crate::pipeline::job::{Job, Load, Opened, Ticket};
use crate::pipeline::partition::Cursor;
use crate::progress::LogId;

impl Worker {
    pub(super) fn request_loads(&mut self, now: Instant) {
        let mut due = vec![Vec::new(); self.writers.len()];
        let survey = self.shared.survey.borrow().clone();
        for (topic, number, partition) in each_partition(&mut self.partitions) {
            for seat in partition.seats.iter_mut().filter(|_| !partition.is_leaving) {
                // librdkafka reads on in a re-created topic as if nothing had happened.
                if seat
                    .slot
                    .log()
                    .is_some_and(|log| survey.contradicts(topic, log, seat.opened_at_us))
                {
                    seat.slot.start_over(now);
                }
                if !self.is_loading[seat.rollup] && seat.slot.begin_load(now) {
                    due[seat.rollup].push(issue_ticket(&mut self.serial, seat, number));
                }
            }
        }
        for (rollup, tickets) in
            due.into_iter().enumerate().filter(|(_, tickets)| !tickets.is_empty())
        {
            self.is_loading[rollup] = true;
            let _ = self.writers[rollup]
                .send(Job::Load(Load { tickets, reply_to: self.reply_to.clone() }));
        }
        self.measure();
    }

    pub(super) fn open(&mut self, rollup: usize, ticket: Ticket, mut opened: Opened, now: Instant) {
        if let Opened::Lane(lane, log) = &mut opened {
            self.enter_log(rollup, log, now);
            let repeat_bytes = lane.repeat_memory_bytes();
            self.feed.check_repeat_budget(lane, repeat_bytes);
            self.feed.usage[rollup].repeat_bytes += repeat_bytes;
        }
        if let Some(seat) = self.seat(rollup, ticket) {
            seat.opened_at_us = crate::pipeline::now_us();
            seat.slot.opened(opened, now);
        }
    }

    /// A reader clings to the ids and epochs of a topic that is gone, so another log takes new ones.
    fn enter_log(&mut self, rollup: usize, log: &LogId, now: Instant) {
        let topic = &self.shared.shapes[rollup].rollup.topic;
        if self.logs.insert(topic.clone(), log.clone()).is_none_or(|known| known == *log) {
            return;
        }
        self.readers = [None, None];
        for (name, _, partition) in each_partition(&mut self.partitions) {
            partition.cursors = [Cursor::Idle; 2];
            let stale = partition
                .seats
                .iter_mut()
                .filter(|seat| name == topic && seat.slot.log().is_some());
            stale.for_each(|seat| seat.slot.start_over(now));
        }
    }
}
