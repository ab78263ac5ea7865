//! The parts of the benchmark that have to be fast. `benches/run` drives them.

mod encode;
mod events;
mod expected;
mod floor;
mod generate;
mod schema;
mod trickle;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
enum Command {
    /// Publishes seeded events, and writes their schema and the totals that they add up to.
    Generate(generate::Options),
    /// Reads a number of events and throws them away.
    Floor(floor::Options),
}

fn main() -> Result {
    // `cargo bench` and `cargo test --all-targets` start this with flags at most.
    if std::env::args().skip(1).all(|argument| argument.starts_with('-')) {
        println!("Run the benchmarks with benches/run.");
        return Ok(());
    }
    match Command::parse() {
        Command::Generate(options) => generate::run(&options),
        Command::Floor(options) => floor::run(&options),
    }
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}
