//! A seeded simulation. The product's own workers, writers, flush, recount and retry run on a real
//! SQLite file, while processes overlap, crash, freeze, rebalance and shut down, reads fail, replies
//! are lost, tables are locked, memory runs short, and the database refuses some events. It is also
//! restored, and the configuration is deployed piecemeal. Rows and books are edited by hand, logs
//! are trimmed and cut under recounts, and fast clocks send bursts. At the end the tables must equal
//! a naive count. The stream has two topics, and some of its records hold several events.
//!
//! `TALLYFOLD_SEED=7 cargo test --test simulation` replays one seed.

mod damage;
mod database;
mod log;
mod oracle;
mod process;
mod versions;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

const SEEDS: u64 = 300;

#[test]
fn tables_equal_a_naive_count_whatever_happens() {
    let seeds: Vec<u64> = match std::env::var("TALLYFOLD_SEED") {
        Ok(seed) => vec![seed.parse().expect("TALLYFOLD_SEED is a number")],
        Err(_) => (0..SEEDS).collect(),
    };
    let threads = std::thread::available_parallelism().map_or(2, usize::from);
    std::thread::scope(|scope| {
        for seeds in seeds.chunks(seeds.len().div_ceil(threads)) {
            scope.spawn(move || {
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                for seed in seeds {
                    let run = AssertUnwindSafe(|| runtime.block_on(world::World::run(*seed)));
                    assert!(catch_unwind(run).is_ok(), "replay it with TALLYFOLD_SEED={seed}");
                }
            });
        }
    });
}
