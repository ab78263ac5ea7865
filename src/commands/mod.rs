//! What each command does, by joining the core to the services. `cli` has their options and output.

pub mod check;
pub mod demo;
pub mod http;
pub mod init;
pub mod input;
pub mod preview;
pub mod recount;
pub mod report;
pub mod run;
pub mod survey;
pub mod trial;
