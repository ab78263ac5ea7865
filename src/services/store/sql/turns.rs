//! How many transactions one process runs at once.
//!
//! A few writers and a few readers have prompt turns. One whose statement drags on, as on a locked
//! table, changes to one of the slow turns, and so lets the next begin.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Access, Engine};

pub(super) const PROMPT_TURNS: usize = 4;
const SLOW_TURNS: usize = 8;
const PROMPT: Duration = Duration::from_millis(250);

pub(super) struct Turns {
    /// Apart from the readers', so that no dashboard makes a flush wait.
    writers: Arc<Semaphore>,
    readers: Arc<Semaphore>,
    /// SQLite has none, since it locks the whole database.
    slow: Option<Arc<Semaphore>>,
}

pub(super) struct Turn {
    _permit: OwnedSemaphorePermit,
    /// Unless it is slow already.
    slow: Option<Arc<Semaphore>>,
}

impl Turns {
    pub fn new(engine: Engine) -> Self {
        let (is_server, turns) =
            (engine != Engine::Sqlite, |count| Arc::new(Semaphore::new(count)));
        Self {
            writers: turns(if is_server { PROMPT_TURNS } else { 1 }),
            readers: turns(PROMPT_TURNS),
            slow: is_server.then(|| turns(SLOW_TURNS)),
        }
    }

    pub async fn wait_for(&self, access: Access) -> Turn {
        match (access, &self.slow) {
            (Access::BlockedWrite, Some(slow)) => Turn::among(slow.clone(), None).await,
            (Access::Snapshot, slow) => Turn::among(self.readers.clone(), slow.clone()).await,
            (_, slow) => Turn::among(self.writers.clone(), slow.clone()).await,
        }
    }
}

impl Turn {
    async fn among(turns: Arc<Semaphore>, slow: Option<Arc<Semaphore>>) -> Self {
        Self { _permit: turns.acquire_owned().await.expect("is never closed"), slow }
    }

    pub async fn run<T>(&mut self, statement: impl Future<Output = T>) -> T {
        let step_aside = async {
            if let Some(slow) = self.slow.clone() {
                tokio::time::sleep(PROMPT).await;
                *self = Self::among(slow, None).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = statement => outcome,
            never = step_aside => never,
        }
    }
}
