//! The program behind `tests/soak`.

mod clicks;
mod faults;
#[path = "../service/support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clap::Parser;

use clicks::Clicks;
use faults::Deployment;
use support::{Database, Engine, Servers, Setup, Topic};

/// Runs three instances on three brokers under random kills, freezes and outages, and compares
/// the tables with totals that were kept while publishing.
#[derive(Parser)]
#[command(name = "tests/soak")]
struct Options {
    #[arg(value_parser = ["postgres", "mysql", "mariadb"], default_value = "postgres")]
    database: String,
    #[arg(long, default_value_t = 50_000_000)]
    events: u64,
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
    faults: u64,
    /// The least time over which events and faults are spread.
    #[arg(long, default_value_t = 360)]
    seconds: u64,
    #[arg(long, default_value_t = 12)]
    partitions: i32,
    /// Decides the events and the order of the faults.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Faults wait while the tables are more than this many faults' share of the events behind, so
/// that they strike all along the log.
const MAX_SHARES_BEHIND: u64 = 10;

fn main() {
    let options = Options::parse();
    // A failure in any thread ends the run at once, and leaves logs and data as they are.
    std::panic::set_hook(Box::new(|failure| {
        eprintln!("{failure}");
        std::process::exit(1);
    }));
    let engine = match options.database.as_str() {
        "postgres" => Engine::Postgres,
        "mysql" => Engine::Mysql,
        _ => Engine::Mariadb,
    };
    let brokers = Servers::start(&["--brokers", "3"], &["kafka"]);
    let server = Servers::start(&[], &[&options.database]);
    let database = Database::on_server(engine, &server.setting(&options.database.to_uppercase()));
    let topic = Topic::new(&brokers.setting("KAFKA"), options.partitions);
    let setup = Setup::of(topic, database, clicks::CONFIG);
    let deployment = Deployment::start(&setup, &brokers, &server, &options.database);

    let started = Instant::now();
    let mut clicks = Clicks::new(&setup.topic, options.seed);
    let shares_published = AtomicU64::new(0);
    let shares_allowed = AtomicU64::new(1);
    let events_in = |shares| options.events * shares / options.faults;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let pace = Duration::from_secs(options.seconds).div_f64(options.faults as f64);
            for share in 1..=options.faults {
                support::wait_until("the next fault", || shares_allowed.load(Relaxed) >= share);
                clicks.publish_up_to(events_in(share), pace);
                shares_published.store(share, Relaxed);
            }
            clicks.flush();
        });
        let mut random = fastrand::Rng::with_seed(options.seed);
        for fault in 0..options.faults {
            support::wait_until("the publisher", || shares_published.load(Relaxed) >= fault);
            for rollup in setup.config.rollups() {
                let due = events_in(fault.saturating_sub(MAX_SHARES_BEHIND));
                setup.wait_for_events(rollup, due as usize);
            }
            let name = deployment.strike(scope, &mut random);
            shares_allowed.store(fault + 2, Relaxed);
            println!("{:>5.0?} fault {}: {name}", started.elapsed(), fault + 1);
        }
    });

    for rollup in setup.config.rollups() {
        setup.wait_for_events(rollup, options.events as usize);
    }
    let stored_after = started.elapsed();
    setup.config.run(&["verify"]).exits(0);
    let verified_in = started.elapsed() - stored_after;
    let struck = deployment.stop();
    let rows = clicks.assert_totals(&setup);

    println!("\n{} events on {}, seed {}", options.events, options.database, options.seed);
    for (name, count) in struck {
        println!("{count:>5} x {name}");
    }
    println!("stored after {stored_after:.0?}; `verify` found no difference in {verified_in:.0?}");
    println!("all {rows} rows are exact: no event was lost or doubled");
}
