//! A seeded simulation. The product's own slots, lanes, flush, recount and retry run on a real
//! SQLite file, while owners overlap, crash, freeze and lose replies, the database is restored and
//! the configuration is deployed piecemeal. Rows and books are edited by hand, logs are trimmed and
//! cut under recounts, and fast clocks send bursts. At the end the tables must equal a naive count.
//!
//! `TALLYFOLD_SEED=7 cargo test --test simulation` replays one seed.

mod damage;
mod log;
mod oracle;
mod owner;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

const SEEDS: u64 = 1000;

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
                    let run = AssertUnwindSafe(|| runtime.block_on(world::World::new(*seed).run()));
                    assert!(catch_unwind(run).is_ok(), "replay it with TALLYFOLD_SEED={seed}");
                }
            });
        }
    });
}
