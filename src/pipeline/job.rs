//! What workers and writers say to each other.

use std::sync::mpsc::Sender;
use std::thread::Thread;

use crate::fold::{Batch, Lane};
use crate::progress::LogId;

/// Names one request of one slot. A reply to an earlier request or assignment finds no taker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub partition: i32,
    pub serial: u64,
}

pub struct Load {
    pub tickets: Vec<Ticket>,
    pub reply_to: ReplyTo,
}

pub struct Flush {
    /// Each with the log that it was read from.
    pub batches: Vec<(Ticket, LogId, Batch)>,
    pub reply_to: ReplyTo,
}

pub enum Job {
    Load(Load),
    Flush(Flush),
}

pub enum Opened {
    Lane(Box<Lane>, LogId),
    /// A service is down; ask again.
    NotYet,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Stored {
        expired_before: Option<i64>,
    },
    /// It did not follow what is stored.
    Lost,
    /// It kept failing in a way that a smaller one may not.
    TooLarge,
    Failed(String),
}

pub enum Reply {
    Opened { rollup: usize, lanes: Vec<(Ticket, Opened)> },
    Flushed { rollup: usize, outcomes: Vec<(Ticket, Outcome)> },
}

#[derive(Clone)]
pub struct ReplyTo {
    pub sender: Sender<Reply>,
    pub thread: Thread,
}

impl ReplyTo {
    /// A worker that has ended needs no reply.
    pub fn send(&self, reply: Reply) {
        let _ = self.sender.send(reply);
        self.thread.unpark();
    }
}
