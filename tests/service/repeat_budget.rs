//! How workers and rollups share the memory for repeats, and when it is loaded and forgotten.

use serde_json::json;

use crate::support::*;

const IDS: &str = r#"
[streams.events]
format = "json"
time = "at"
fields = { at = "timestamp_ms", id = "int", kind = "text" }

[rollups.once]
stream = "events"
where = "kind = 'many'"
repeats = { by = ["id"], window = "10s", grace = "10s", drop = true, partitioned = true }
measures = { events = "count(*)" }
"#;

const NOW: i64 = 1_709_251_200_000;
const REPEATS_BYTES: &str = "tallyfold_memory_bytes{budget=\"repeats\"";

fn event(kind: &str, id: i64, at: i64) -> String {
    json!({"at": at, "id": id, "kind": kind}).to_string()
}

fn counted(setup: &Setup, rollup: &str) -> i64 {
    setup.database.number(&format!("SELECT events FROM {rollup}"))
}

#[test]
fn a_backfill_after_live_events_is_forgotten_as_it_goes() {
    let setup = Setup::new(Engine::Postgres, 1, IDS);
    let live = || (0..600).map(|id| event("many", -id - 1, NOW));
    // Each id comes twice.
    let backfill = (0..240_000).map(|n| event("many", n / 2, NOW - 86_400_000 + n * 5));
    setup.topic.flood(&[], live().chain(backfill).chain(live()));
    let config = setup.config.with("flush.max_repeat_memory = '1MiB'");
    config.catch_up();
    assert_eq!(counted(&setup, "once"), 120_600);
    assert!(setup.database.number("SELECT sum(length(entries)) FROM tallyfold_repeats") < 1 << 20);
    config.run(&["verify"]).exits(0);
}

#[test]
fn one_worker_may_use_the_whole_budget() {
    let setup = Setup::new(Engine::Postgres, 1, IDS);
    setup.topic.flood(&[], (0..100_000).map(|id| event("many", id, NOW)));
    let config = setup.config.with("flush.max_repeat_memory = '4MiB'");
    config.catch_up();
    let service = config.with("kafka.workers = 16").start();
    setup.topic.flood(&[], (99_990..100_010).map(|id| event("many", id, NOW)));
    setup.wait_for_events("once", 100_020);
    assert_eq!(counted(&setup, "once"), 100_010);
    service.wait_for_metric(REPEATS_BYTES, |bytes| bytes > 2_400_000.0);
}

#[test]
fn the_rollup_that_fills_the_budget_is_the_one_that_stops() {
    let mut setup = Setup::new(Engine::Postgres, 1, IDS);
    let mut modest = setup.config.table["rollups"]["once"].clone();
    modest["where"] = "kind = 'few'".into();
    setup.config.table["rollups"].as_table_mut().unwrap().insert("modest".into(), modest);
    let service = setup.config.with("flush.max_repeat_memory = '1MiB'").start();
    // These take most of the budget, and the other rollup's then overdraw it.
    setup.topic.flood(&[], (0..26_000).map(|id| event("many", id, NOW)));
    setup.wait_for_events("once", 26_000);

    setup.topic.flood(&[], (0..24_000).map(|n| event("few", n / 2, NOW)));
    setup.wait_for_events("modest", 50_000);
    assert_eq!(counted(&setup, "modest"), 12_000);
    assert_contains(&setup.wait_until_stopped("once", 0), "max_repeat_memory");
    service.wait_for_metric(REPEATS_BYTES, |bytes| bytes <= f64::from(1 << 20));
    assert!(!service.stop().stderr.contains("memory of modest"));
}

#[test]
fn a_lost_batch_loads_only_what_was_stored_since() {
    let setup = Setup::new(Engine::Postgres, 1, IDS);
    let proxy = Proxy::to_database(&setup.database);
    let _service = setup.config.with_database(&proxy.address).start();
    let send = |ids: std::ops::Range<i64>, total| {
        setup.topic.flood(&[], ids.map(|id| event("many", id, NOW)));
        setup.wait_for_events("once", total);
    };
    send(0..100, 100);
    // Loading everything again would now forget these.
    setup.database.execute("DELETE FROM tallyfold_repeats");
    proxy.set(Fault::DropCommitReply);
    send(100..200, 200);
    proxy.wait_for_hits(2);
    proxy.set(Fault::None);
    send(0..300, 500);
    assert_eq!(counted(&setup, "once"), 300);
}

#[test]
fn a_recount_takes_partitions_in_turn_if_their_repeats_do_not_fit_at_once() {
    let setup = Setup::new(Engine::Postgres, 4, IDS);
    // An id comes back after a multiple of four records, and so on its partition.
    setup.topic.flood(&[], (0..100_000).map(|n| event("many", n % 80_000, NOW)));
    setup.config.catch_up();
    assert_eq!(counted(&setup, "once"), 80_000);
    setup
        .config
        .with("flush.max_repeat_memory = '1MiB'")
        .run(&["verify"])
        .exits(0)
        .says(&["0 of 1 rows"]);
    setup
        .config
        .with("flush.max_repeat_memory = '100KiB'")
        .run(&["verify"])
        .exits(1)
        .says(&["max_repeat_memory"]);
}
