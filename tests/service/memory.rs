//! The bound on memory: both budgets, and 128 MiB a worker.
//!
//! These run with small budgets and a twentieth of their events. `TALLYFOLD_TEST_MEMORY_SCALE=1`
//! gives them all, and the default budgets.

use std::sync::LazyLock;

use serde_json::json;

use crate::support::*;

const AT: i64 = 1_709_251_200_000;
const ZSTD: [(&str, &str); 2] = [("compression.type", "zstd"), ("linger.ms", "100")];

static SCALE: LazyLock<f64> = LazyLock::new(|| {
    std::env::var("TALLYFOLD_TEST_MEMORY_SCALE").map_or(0.05, |scale| scale.parse().unwrap())
});

fn scaled(count: usize) -> usize {
    (count as f64 * *SCALE) as usize
}

fn budget_mib() -> u64 {
    if *SCALE < 1.0 { 8 } else { 256 }
}

/// Runs a command under a cap. Its peak must be within so many budgets, and the worker's share.
#[track_caller]
fn run_within(config: &Config, budgets: u64, arguments: &[&str]) -> Outcome {
    let size = budget_mib();
    let config = config.with(&format!(
        "flush = {{ interval = '1s', max_memory = '{size}MiB', max_repeat_memory = '{size}MiB' }}"
    ));
    let outcome = Process::spawn(config.capped_command(arguments)).wait();
    // The small runs are those of an unoptimized binary, whose code alone takes more.
    let code = if *SCALE < 1.0 { 64 } else { 0 };
    let (peak, bound) = (outcome.peak_memory_mib, budgets * size + 128 + code);
    println!("{}: {peak} MiB of {bound}", arguments.join(" "));
    assert!(peak < bound, "{peak} MiB of {bound}: {}", outcome.text());
    outcome
}

#[track_caller]
fn catch_up(config: &Config) {
    run_within(config, 1, &["run", "--until-caught-up"]).exits(0);
}

fn call(customer: usize, bytes: usize) -> String {
    format!(r#"{{"at":{AT},"customer":"{customer}","bytes":{bytes}}}"#)
}

fn padded(call: String, bytes: usize) -> String {
    call.replacen('{', &format!(r#"{{"padding":"{}","#, "x".repeat(bytes)), 1)
}

/// A setup with so many rollups by customer, named `r0` and so on.
fn with_rollups(partitions: i32, count: usize, measures: &str) -> Setup {
    let rollup = |n| {
        format!(
            "rollups.r{n} = {{ stream = 'events', group_by = ['customer'], measures = {{ calls = 'count(*)', {measures} }} }}\n"
        )
    };
    let mut setup = Setup::new(
        Engine::Postgres,
        partitions,
        &(String::from_iter((0..count).map(rollup)) + USAGE),
    );
    setup.config = setup.config.without(&["rollups", "daily"]);
    setup
}

fn calls(setup: &Setup, table: &str) -> usize {
    setup.database.number(&format!("SELECT sum(calls) FROM {table}")) as usize
}

#[test]
fn events_that_suddenly_compress_well_are_unpacked_a_few_at_a_time() {
    let setup = Setup::new(Engine::Postgres, 4, USAGE);
    let (small, large) = (scaled(100_000), scaled(20_000).max(4000));
    let events =
        (0..small + large).map(|n| padded(call(n % 10, n), if n < small { 0 } else { 96_000 }));
    setup.topic.flood(&ZSTD, events);
    catch_up(&setup.config);
    assert_eq!(calls(&setup, "daily"), small + large);
    run_within(&setup.config, 1, &["verify"]).exits(0).says(&["0 of 10 rows"]);
}

#[test]
fn many_brokers_take_no_more_than_one() {
    let (name, count) = (unique_name(), scaled(10_000_000));
    // A mock broker keeps 5 MiB of a partition.
    let partitions = 48 * SCALE.ceil() as i32;
    let brokers = tallyfold::services::kafka::start_embedded_brokers(12, [&*name], partitions);
    let topic = Topic::existing(&brokers.unwrap(), &name, partitions);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    setup.topic.flood(&ZSTD, (0..count).map(|n| call(n % 10, 1)));
    catch_up(&setup.config);
    assert_eq!(calls(&setup, "daily"), count);
}

#[test]
fn rollups_share_a_large_reject_and_a_retry_takes_a_few_at_a_time() {
    let mut setup = with_rollups(1, 20, "total = 'sum(bytes)'");
    let lacking = |n| padded(json!({"at": AT, "customer": format!("{n}")}).to_string(), 900_000);
    let count = scaled(100).max(12);
    setup.topic.flood(&ZSTD, (0..count).map(lacking));
    catch_up(&setup.config);
    assert_eq!(
        setup.database.number("SELECT count(kept_since) FROM tallyfold_rejects") as usize,
        20 * count
    );

    (1..20).for_each(|n| setup.config = setup.config.without(&["rollups", &format!("r{n}")]));
    let all = scaled(1000).max(200);
    setup.topic.flood(&ZSTD, (count..all).map(lacking));
    catch_up(&setup.config);
    let mended = setup.config.with("streams.events.fields.bytes = 'int?'");
    run_within(&mended, 1, &["rejects", "retry"]).exits(0);
    assert_eq!(calls(&setup, "r0"), all);
}

#[test]
fn full_sketches_are_read_back_a_few_at_a_time() {
    let sketches =
        Vec::from_iter((0..8).map(|n| format!("d{n} = 'approx_count_distinct(bytes + {n})'")));
    let (setup, keys) = (with_rollups(2, 4, &sketches.join(", ")), scaled(1000).max(300));
    setup.topic.flood(&[], (0..3000).map(|n| call(0, n)));
    setup.config.catch_up();
    let columns = String::from_iter((0..8).map(|n| format!(", d{n}, _d{n}_sketch")));
    for table in ["r0", "r1", "r2", "r3"] {
        setup.database.execute(&format!(
            "INSERT INTO {table} (customer, calls, _revision{columns})
             SELECT n::text, 0, 1{columns} FROM {table}, generate_series(1, {keys}) n"
        ));
    }
    setup.topic.flood(&[], (1..=keys).map(|n| call(n, 1)));
    catch_up(&setup.config);
    assert_eq!(calls(&setup, "r3"), 3000 + keys);
}

#[test]
fn two_hundred_rollups_share_one_budget() {
    let (setup, keys) =
        (with_rollups(4, 200, "total = 'sum(bytes)', most = 'max(bytes)'"), scaled(10_000));
    setup.topic.flood(&[], (0..keys * 5).map(|n| call(n % keys + n / keys % 2, n)));
    catch_up(&setup.config);
    assert_eq!(calls(&setup, "r199"), keys * 5);
}

#[test]
fn a_recount_of_more_rows_than_fit_finds_and_mends_each_difference() {
    let measures = "users = 'approx_count_distinct(bytes)', p99 = 'approx_percentile(bytes, 0.99)'";
    let (setup, keys) = (with_rollups(4, 1, measures), scaled(1_500_000));
    setup.topic.flood(&ZSTD, (0..keys + keys / 10).map(|n| call(n % keys, n)));
    catch_up(&setup.config);
    setup.database.execute(
        "UPDATE r0 SET calls = 9 WHERE customer LIKE '%00';
         UPDATE r0 SET customer = customer || '!' WHERE customer LIKE '%01' AND customer <> '101'",
    );
    let found = run_within(&setup.config, 1, &["verify", "--json"]).exits(1).json();
    let [changed, moved] = [keys / 100 - 1, keys / 100 - 2];
    let counts = ["rows_changed", "rows_added", "rows_deleted"].map(|name| found[0][name].clone());
    assert_eq!(counts, [changed, moved, moved]);
    assert_eq!(found[0]["differences"].as_array().unwrap().len(), changed + 2 * moved);

    run_within(&setup.config, 1, &["rebuild", "r0"]).exits(0);
    assert_eq!(calls(&setup, "r0"), keys + keys / 10);
    let odd = "SELECT count(*) FROM r0 WHERE customer LIKE '%!' OR calls <> users";
    assert_eq!(setup.database.number(odd), 0);
}

#[test]
fn a_recount_reads_the_verdicts_on_rejects_a_few_at_a_time() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let count = scaled(2_000_000);
    setup.topic.flood(&ZSTD, (0..count).map(|n| if n % 7 == 0 { call(1, n) } else { "{}".into() }));
    catch_up(&setup.config);
    // Without its verdict, a reject would make the bucket unverifiable.
    let found = run_within(&setup.config, 1, &["verify", "--json"]).exits(0).json();
    assert_eq!([&found[0]["rows_compared"], &found[0]["events_newly_rejected"]], [1, 0]);
}

#[test]
fn repeat_memory_is_loaded_only_as_far_as_its_budget_goes() {
    let mut setup = Setup::new(Engine::Postgres, 8, USAGE);
    setup.config = setup
        .config
        .with("rollups.daily.repeats = { by = ['bytes'], window = '1h', partitioned = true }");
    setup.topic.flood(&[], (0..80).map(|n| call(1, n)));
    setup.config.catch_up();
    // Each row has 40,000 entries of 24 bytes, all different: a hash, no lateness, and the time.
    let (rows, time) = (scaled(80).max(20), (AT * 1000).swap_bytes());
    setup.database.execute(&format!(
        "INSERT INTO tallyfold_repeats
         SELECT 'daily', 0, p, 0, 0, piece, {AT}000, (
             SELECT string_agg(int8send(hashint8extended(n, piece * 8 + p)) || int8send(0) || int8send({time}), '')
             FROM generate_series(1, 40000) n
         ) FROM generate_series(0, 7) p, generate_series(1, {rows}) piece"
    ));
    run_within(&setup.config, 1, &["run", "--until-caught-up"])
        .exits(1)
        .says(&["max_repeat_memory"]);
}
