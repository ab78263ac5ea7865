//! One way to talk to three databases. `postgres`, `mysql` and `sqlite` hold what differs.

mod authority;
mod connection;
mod connector;
mod datum;
mod dialect;
mod encoding;
mod mysql;
mod postgres;
mod sqlite;
mod table;
mod transaction;

pub use connection::Pool;
pub use datum::{Datum, Fields, SqlType};
pub use dialect::{Dialect, Engine, P};
pub use table::{Column, Table};
pub use transaction::{Mode, Transaction};
