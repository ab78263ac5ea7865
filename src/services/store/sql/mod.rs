//! One way to talk to three databases. `postgres`, `mysql` and `sqlite` hold what differs.

mod authority;
mod connection;
mod connector;
mod datum;
mod dialect;
mod encoding;
mod fields;
mod mysql;
mod page;
mod postgres;
mod rights;
mod sqlite;
mod table;
mod table_changes;
mod transaction;
mod turns;
mod whole_rows;

pub use connection::Pool;
pub use datum::{Datum, SqlType};
use dialect::Engine;
pub use dialect::{Dialect, P};
pub use fields::{Fields, unreadable};
pub use page::{Page, PageSize};
pub use table::{Column, Table};
pub use transaction::{Access, Transaction};
pub use whole_rows::STATEMENT_BYTES;
