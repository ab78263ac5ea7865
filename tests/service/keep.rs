//! `keep` and `rejects.keep`: what they delete, and what they must not.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;

crate::on_every_database!(
    a_keep_that_would_delete_rows_waits_for_migrate_and_late_events_bring_none_back,
    a_longer_keep_lets_rebuild_bring_back_what_kafka_holds_in_full,
    without_buckets_a_backfill_counts_every_event_of_a_row_that_is_alive,
    without_buckets_rows_expire_with_their_control_total_and_stay_away,
    a_removed_rollup_is_listed_and_its_rejects_lose_their_bytes,
);
crate::on_databases!([postgres Postgres, pgbouncer PgBouncer, mysql Mysql, mariadb Mariadb]:
    keep_deletes_only_expired_rows_of_a_partitioned_table,
);

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days)
}

fn date(days: i64) -> String {
    days_ago(days).strftime("%F").to_string()
}

fn call(days: i64, customer: &str) -> Event {
    Event::json(json!({"at": days_ago(days).as_millisecond(), "customer": customer, "bytes": 1}))
}

/// Two calls on each of the last ten days, the oldest first.
fn ten_days(engine: Engine) -> Setup {
    let setup = Setup::new(engine, 1, USAGE);
    setup.topic.send((0..10).rev().flat_map(|day| [call(day, "a"), call(day, "b")]));
    setup
}

fn keeping(setup: &Setup, keep: &str) -> Config {
    setup.config.with(&format!("rollups.daily.keep = '{keep}'"))
}

fn calls(setup: &Setup) -> i64 {
    setup.database.number("SELECT coalesce(sum(calls), 0) FROM daily")
}

fn keep_deletes_only_expired_rows_of_a_partitioned_table(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let ddl = setup.config.run(&["ddl"]).exits(0).stdout;
    let days = (-1..11).rev();
    setup.database.execute(&if engine.is_mysql() {
        let parts = days.map(|day| format!("PARTITION p{} VALUES LESS THAN ('{}')", day + 1, date(day - 1)));
        format!("{ddl}\nALTER TABLE daily PARTITION BY RANGE COLUMNS (bucket) ({})", Vec::from_iter(parts).join(", "))
    } else {
        let (books, table) = ddl.rsplit_once("WITH (fillfactor = 50)").unwrap();
        let parts = days.map(|day| {
            let (from, to) = (date(day), date(day - 1));
            format!("CREATE TABLE \"daily {from}\" PARTITION OF daily FOR VALUES FROM ('{from}') TO ('{to}');")
        });
        format!("{books} PARTITION BY RANGE (bucket){table}\n{}", String::from_iter(parts))
    });
    // A day's rows have the same addresses in every partition.
    setup.topic.send((0..1000).map(|n| call(n / 100, &format!("customer-{}", n % 100))));
    keeping(&setup, "30d").catch_up();
    assert_eq!(calls(&setup), 1000);

    // As if the time had passed.
    let _ = setup.database.try_rows("UPDATE tallyfold_rollups SET keep_us = 1");
    keeping(&setup, "8d").catch_up();
    assert_eq!(calls(&setup), 900);
}

#[test]
fn a_keep_under_one_bucket_is_refused_with_the_likely_spelling() {
    let setup = ten_days(Engine::Postgres);
    setup.config.catch_up();
    for command in [&["check", "--offline"][..], &["run", "--until-caught-up"]] {
        keeping(&setup, "6m").run(command).exits(2).says(&["minutes", "\"186d\""]);
    }
    assert_eq!(calls(&setup), 20);
}

fn a_keep_that_would_delete_rows_waits_for_migrate_and_late_events_bring_none_back(engine: Engine) {
    let setup = ten_days(engine);
    setup.config.catch_up();
    keeping(&setup, "30d").catch_up();
    let (short, loss) =
        (keeping(&setup, "6d"), format!("6 rows in 3 buckets ({} to {})", date(9), date(7)));
    short.run(&["run", "--until-caught-up"]).exits(2).says(&[&loss, "migrate daily --yes"]);
    short.run(&["check"]).exits(1).says(&[&loss]);
    short.run(&["migrate", "daily"]).exits(2).says(&[&loss, "--yes"]);
    short.run(&["rebuild", "daily"]).exits(0);
    keeping(&setup, "30d").catch_up();
    assert_eq!(calls(&setup), 20);

    short.run(&["migrate", "daily", "--yes"]).exits(0);
    let _service = short.start();
    wait_until("pruning", || calls(&setup) == 14);
    setup.topic.send([call(8, "a")]);
    setup.wait_until_read();
    assert_eq!(calls(&setup), 14);
    assert_eq!(setup.database.number("SELECT events_expired FROM tallyfold_progress"), 1);
    short.run(&["verify"]).exits(0).says(&["0 of 14 rows"]);
    short.run(&["status", "--history"]).exits(0).says(&["migrate", &loss]);
}

fn a_longer_keep_lets_rebuild_bring_back_what_kafka_holds_in_full(engine: Engine) {
    let setup = ten_days(engine);
    keeping(&setup, "2d").catch_up();
    assert_eq!(calls(&setup), 6);
    // Kafka keeps half of the day a week ago.
    setup.topic.delete_before(0, 5);
    let longer = keeping(&setup, "400d");
    longer.run(&["rebuild", "daily", "--dry-run"]).exits(0).says(&["8 rows added"]);
    assert_eq!(calls(&setup), 6);

    let service = longer.start();
    service.wait_for_partitions(1);
    longer.run(&["rebuild", "daily"]).exits(0).says(&["8 rows added", "brought back", &date(6)]);
    setup.topic.send([call(6, "a"), call(7, "a")]);
    setup.wait_until_read();
    setup.topic.revise(|sent| sent.retain(|sent| (6..=20).contains(&sent.offset)));
    setup.assert_table_holds("daily", &setup.topic.sent());
    longer.run(&["verify"]).exits(0).says(&["0 of 14 rows"]);
}

#[test]
fn a_process_that_still_has_the_shorter_keep_deletes_nothing_that_came_back() {
    let setup = ten_days(Engine::Postgres);
    // It prunes every second.
    let old = keeping(&setup, "2d").with("rejects.keep = '1s'").start();
    setup.wait_until_read();
    setup.config.run(&["rebuild", "daily"]).exits(0);
    setup.topic.send([Event::bad("garbage", "")]);
    setup.wait_until_read();
    wait_until("a prune", || {
        setup.database.number("SELECT count(payload) FROM tallyfold_rejects") == 0
    });
    old.stop();
    setup.assert_exact();
}

fn without_buckets(engine: Engine, partitions: i32) -> Setup {
    let mut setup = Setup::new(engine, partitions, USAGE);
    setup.config = keeping(&setup, "30d").without(&["rollups", "daily", "bucket"]);
    setup
}

fn without_buckets_a_backfill_counts_every_event_of_a_row_that_is_alive(engine: Engine) {
    let setup = without_buckets(engine, 2);
    setup.topic.send((0..60).rev().map(|day| call(day, "a")));
    // Many small flushes, between which pruning must wait.
    setup.config.with("flush.max_keys = 1").catch_up();
    assert_eq!(calls(&setup), 60);
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0).says(&["0 of 1 rows"]);
}

fn without_buckets_rows_expire_with_their_control_total_and_stay_away(engine: Engine) {
    let setup = without_buckets(engine, 1);
    let rows = || setup.database.rows("SELECT customer, calls FROM daily ORDER BY customer");
    setup.topic.send([call(40, "gone"), call(40, "back"), call(40, "alive"), call(20, "alive")]);
    let service = setup.config.start();
    setup.wait_until_read();
    wait_until("pruning", || rows() == [["alive", "2"]]);
    setup.topic.send([call(35, "gone"), call(35, "alive"), call(0, "back")]);
    setup.wait_until_read();
    service.stop();
    assert_eq!(rows(), [["alive", "3"], ["back", "1"]]);
    setup.config.run(&["verify"]).exits(0).says(&["begun anew: 1 rows"]);
    setup.config.run(&["rebuild", "daily"]).exits(0).says(&["0 rows added, 0 changed, 0 deleted"]);

    setup.database.execute("UPDATE daily SET calls = 7 WHERE customer = 'back'");
    setup.config.run(&["verify"]).exits(1).says(&["edited"]);
    setup.config.without(&["rollups", "daily", "keep"]).run(&["rebuild", "daily"]).exits(0);
    setup.assert_exact();
}

#[test]
fn without_buckets_a_row_outlives_an_outage_if_an_event_waits_for_it() {
    let mut setup = without_buckets(Engine::Postgres, 2);
    setup.config = keeping(&setup, "1h");
    let at = |minutes_ago: i64, partition| {
        let at = Timestamp::now().as_millisecond() - minutes_ago * 60_000;
        Event::json(json!({"at": at, "customer": "a", "bytes": 1})).partition(partition)
    };
    setup.topic.send([at(50, 1)]);
    setup.config.catch_up();
    // Half an hour passes with no service, and the next event is in a transaction that stays open.
    setup.database.execute(
        "UPDATE daily SET _last_event_at = _last_event_at - interval '30 minutes';
         UPDATE tallyfold_progress SET caught_up_at = caught_up_at - interval '30 minutes'",
    );
    let commit = setup.topic.send_in_transaction([at(25, 1)]);
    setup.topic.send([Event::bad("garbage", "").partition(0)]);
    let _service = setup.config.with("rejects.keep = '1s'").start();
    setup.wait_until_read();
    wait_until("a prune", || {
        setup.database.number("SELECT count(payload) FROM tallyfold_rejects") == 0
    });
    commit(true);
    setup.wait_until_read();
    assert_eq!(calls(&setup), 2);
}

fn a_removed_rollup_is_listed_and_its_rejects_lose_their_bytes(engine: Engine) {
    let other = "rollups.other = { stream = 'events', measures.calls = 'count(*)' }";
    let setup = Setup::new(engine, 1, &format!("{other}\n{USAGE}"));
    setup.topic.send([usage(0), Event::bad("garbage", "")]);
    setup.config.catch_up();
    let config = setup.config.without(&["rollups", "daily"]);
    config.run(&["status"]).exits(0).says(&["daily is stored, but not in", "1 reject."]);

    let _service = config.with("rejects.keep = '1s'").start();
    wait_until("pruning", || {
        setup.database.number("SELECT count(payload) FROM tallyfold_rejects") == 0
    });
    let listed = &config.run(&["status", "--json"]).exits(0).json()["other_rollups"];
    assert_eq!([&listed[0]["rollup"], &listed[0]["rejects_kept"]], [&json!("daily"), &json!(0)]);
    setup.assert_exact();
}
