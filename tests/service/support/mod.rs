//! What the service tests share. Everything blocks, panics on failure and cleans up when dropped.

// Each test uses a part of this, and the soak another.
#![allow(dead_code, unused_imports)]

mod browser;
mod config;
mod database;
mod event;
mod fetch;
mod http;
mod oidc;
mod oracle;
mod process;
mod proxy;
mod registry;
mod servers;
mod setup;
mod topic;

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use config::Config;
pub use database::{Database, Engine, Row};
pub use event::{Event, Meaning, millis};
pub use http::{HttpServer, Request, get};
pub use oidc::token_answer;
pub use process::{Outcome, Process};
pub use proxy::{Fault, Proxy};
pub use registry::{
    RegistryFront, ScriptedRegistry, avro, framed, glue_for_one_schema, register, usage_in_avro,
};
pub use servers::Servers;
pub use setup::{Setup, USAGE, usage};
pub use topic::{Feed, Sent, Topic, client};

/// The variable `TALLYFOLD_TEST_{name}`, which `tests/run` sets.
pub fn setting(name: &str) -> String {
    let variable = format!("TALLYFOLD_TEST_{name}");
    std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set: use tests/run"))
}

/// The path of a file of the test authority: `ca.pem`, `client.pem`, `client.key` and so on.
pub fn certificate(file: &str) -> String {
    format!("{}/{file}", setting("CERTS"))
}

/// A name that no other test has, also on servers that outlive a run.
pub fn unique_name() -> String {
    format!("test_{:016x}", fastrand::u64(..))
}

pub fn scratch_folder() -> tempfile::TempDir {
    let parent = std::env::var_os("TALLYFOLD_TEST_SCRATCH");
    tempfile::tempdir_in(parent.map_or_else(std::env::temp_dir, Into::into)).unwrap()
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(future)
}

/// How long a test waits for anything. Only a test that fails waits this long.
pub fn patience() -> Duration {
    let seconds = std::env::var("TALLYFOLD_TEST_PATIENCE");
    Duration::from_secs(seconds.map_or(120, |seconds| seconds.parse().unwrap()))
}

/// Repeats `attempt` until it succeeds. Its last error goes into the failure's message.
#[track_caller]
pub fn retry<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(started.elapsed() < patience(), "waited for {what}: {last:?}"),
        }
        std::thread::sleep((started.elapsed() / 10).clamp(MIN_PAUSE, MAX_PAUSE));
    }
}

const MIN_PAUSE: Duration = Duration::from_millis(25);
const MAX_PAUSE: Duration = Duration::from_millis(250);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    retry(what, || condition().then_some(()).ok_or("in vain"));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.to_lowercase().contains(&part.to_lowercase()), "no {part:?} in:\n{text}");
}

/// Turns each `fn name(engine: Engine)` into one test for each database.
#[macro_export]
macro_rules! on_every_database {
    ($($test:ident),+ $(,)?) => {
        $crate::on_databases!([postgres Postgres, pgbouncer PgBouncer, mysql Mysql, mariadb Mariadb, sqlite Sqlite]: $($test),+);
    };
}

/// The same for some databases: `on_databases!([postgres Postgres, mysql Mysql]: name)`.
#[macro_export]
macro_rules! on_databases {
    ($engines:tt: $($test:ident),+ $(,)?) => {
        $($crate::on_databases!(@module $test $engines);)+
    };
    (@module $test:ident [$($name:ident $engine:ident),+]) => {
        mod $test {
            $(#[test]
            fn $name() {
                super::$test($crate::support::Engine::$engine);
            })+
        }
    };
}
