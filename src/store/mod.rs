//! The database: users' totals, and the books that make them exact.
//!
//! Transactions lock in one order: a rollup's row in `tallyfold_rollups`, its progress rows by
//! partition, then its totals by key. A flush begins at the second; whatever changes the first
//! also locks all of the second, so a flush that holds a progress row sees a settled registration.

mod audit;
mod beginning;
pub mod books;
mod catalog;
mod changes;
mod columns;
mod error;
mod expiry;
mod flush;
mod keep;
mod layout;
mod opening;
mod order;
mod rows;
mod scan;
pub mod sql;
mod totals;
mod upgrade;

use std::sync::Arc;

pub use audit::{Audit, Flaw};
pub use beginning::{Beginning, Dropped, Growth};
pub use books::{Books, has_books};
pub use catalog::Step;
pub use changes::Changes;
pub use error::{Error, Result};
pub use expiry::Pruned;
pub use flush::{Flushed, Sighted};
pub use layout::{Layout, Role, StoredRow};
pub use opening::Checkpoint;
pub use scan::Scan;

use crate::config::DatabaseSettings;
use sql::{Dialect, Mode, Pool, Transaction};

#[derive(Clone)]
pub struct Store {
    pool: Arc<Pool>,
    manages_tables: bool,
}

impl Store {
    /// Connects only when first used.
    pub fn open(settings: &DatabaseSettings) -> Result<Self> {
        Ok(Self {
            pool: Arc::new(Pool::new(settings, true)?),
            manages_tables: settings.manage_tables,
        })
    }

    /// Like [`Store::open`], but it never creates a SQLite file.
    pub fn open_existing(settings: &DatabaseSettings) -> Result<Self> {
        Ok(Self {
            pool: Arc::new(Pool::new(settings, false)?),
            manages_tables: settings.manage_tables,
        })
    }

    pub fn dialect(&self) -> &Dialect {
        &self.pool.dialect
    }

    /// Closes the idle connections. That moves SQLite's log into the file, which people may copy.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    pub async fn begin(&self, mode: Mode) -> Result<Transaction> {
        Transaction::begin(&self.pool, mode).await
    }
}
