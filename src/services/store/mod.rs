//! The database: users' totals, and the books that make them exact.
//!
//! Transactions lock in one order: a rollup's row in `tallyfold_rollups`, its progress rows by
//! topic and partition, then its totals by key. A flush begins at the second; whatever changes the first
//! also locks all of the second, so a flush that holds a progress row sees a settled registration.

mod audit;
mod beginning;
mod books;
mod catalog;
mod changes;
mod checkpoints;
mod columns;
mod error;
mod expiry;
mod flush;
mod keep;
mod layout;
mod lock;
mod order;
mod rights;
mod rows;
mod scan;
mod snapshot;
mod sql;
mod totals;
mod upgrade;

use std::sync::Arc;

pub use audit::{Audit, Flaw};
pub use beginning::{Beginning, Dropped, Growth};
pub use books::Books;
pub use books::buckets::{Bucket, Buckets, Span};
pub use books::gaps::Gap;
pub use books::history::HistoryEntry;
pub use books::processes::Process;
pub use books::reject_causes::{RejectCause, RejectExample};
pub use books::rejects::OpenRecord;
pub use books::rollups::Registration;
pub use books::verdicts::VerdictSums;
pub use catalog::Step;
pub use changes::Changes;
pub use checkpoints::Checkpoints;
pub use error::{Error, Result};
pub use expiry::Pruned;
pub use layout::{Layout, Role, StoredRow};
pub use lock::{Rebuilt, RollupLock};
pub use scan::Scan;
pub use snapshot::Snapshot;
pub use sql::{Datum, PageSize};

use crate::config::DatabaseSettings;
use sql::{Access, Dialect, Pool, Transaction};

#[derive(Clone)]
pub struct Store {
    pool: Arc<Pool>,
    manages_tables: bool,
}

impl Store {
    /// Connects only when first used.
    pub fn open(settings: &DatabaseSettings) -> Result<Self> {
        Self::new(settings, true)
    }

    /// Like [`Store::open`], but it never creates a SQLite file.
    pub fn open_existing(settings: &DatabaseSettings) -> Result<Self> {
        Self::new(settings, false)
    }

    fn new(settings: &DatabaseSettings, creates_file: bool) -> Result<Self> {
        let pool = Arc::new(Pool::new(settings, creates_file)?);
        Ok(Self { pool, manages_tables: settings.manage_tables })
    }

    fn dialect(&self) -> &Dialect {
        &self.pool.dialect
    }

    /// Closes the idle connections. That moves SQLite's log into the file, which people may copy.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Whether the database answers.
    pub async fn is_up(&self) -> bool {
        async { self.snapshot().await?.end().await }.await.is_ok()
    }

    async fn begin(&self, access: Access) -> Result<Transaction> {
        Transaction::begin(&self.pool, access).await
    }
}
