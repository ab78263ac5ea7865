//! Changing the configuration of a rollup that has counted.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(
    a_new_measure_is_null_in_rows_that_began_before_it,
    a_change_of_meaning_is_refused_with_the_difference,
    a_mend_is_accepted_and_its_rejects_count_once_when_retried,
);

fn call(customer: &str, bytes: i64) -> Event {
    Event::json(json!({"at": millis("2024-03-01T12:00:00Z"), "customer": customer, "bytes": bytes}))
}

fn a_new_measure_is_null_in_rows_that_began_before_it(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    setup.topic.send([call("old", 9)]);
    setup.config.catch_up();

    let wider = setup.config.with(
        "[rollups.daily.measures]
         most = 'max(bytes)'
         big = 'count(*) filter (where bytes > 1)'
         mean = 'avg(bytes)'
         sizes = 'approx_count_distinct(bytes)'",
    );
    for bytes in [2, 4] {
        setup.topic.send([call("old", bytes), call("new", bytes)]);
        wider.catch_up();
    }
    setup.assert_exact();
    assert_eq!(
        setup.database.rows("SELECT most, big, mean, sizes FROM daily ORDER BY customer"),
        [["4", "2", "3", "2"], ["NULL"; 4]]
    );

    setup.config = wider;
    setup.config.run(&["rebuild", "daily"]).exits(0);
    setup.assert_exact();
}

fn a_change_of_meaning_is_refused_with_the_difference(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.send(20);
    setup.config.catch_up();
    let counted = setup.topic.sent();
    setup.send(20);
    for (change, difference) in [
        ("rollups.daily.bucket = 'week'", "week"),
        ("rollups.daily.time_zone = 'Asia/Seoul'", "Asia/Seoul"),
        ("rollups.daily.group_by = []", "customer"),
        ("rollups.daily.where = 'bytes > 5'", "bytes > 5"),
        ("rollups.daily.measures.total = 'max(bytes)'", "max(bytes)"),
        ("rollups.daily.repeats = { by = ['customer'], window = '1s' }", "repeats"),
        ("streams.events.fields.bytes = 'float'", "float"),
    ] {
        let changed = setup.config.with(change);
        changed.run(&["run", "--until-caught-up"]).exits(2).says(&["daily", difference]);
    }
    setup.assert_rollup_holds("daily", &counted);

    // Other spellings of the same meaning are no change.
    setup.config.with("rollups.daily.measures.total = 'SUM( bytes )'").catch_up();
    setup.assert_exact();
}

fn a_mend_is_accepted_and_its_rejects_count_once_when_retried(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    let at = millis("2024-03-01T12:00:00Z");
    let incomplete = || [json!({"at": at, "customer": "a"}), json!({"at": at, "bytes": 3})];
    setup.send(20);
    setup.topic.send(incomplete().map(Event::json));
    setup.config.catch_up();
    assert_eq!(setup.database.number("SELECT sum(events_rejected) FROM tallyfold_progress"), 2);

    setup.config = setup.config.with(
        "streams.events.fields = { bytes = 'int?', customer = { type = 'text', default = 'none' } }",
    );
    setup.topic.send(incomplete().map(Event::json));
    setup.config.catch_up();
    for _ in 0..2 {
        setup.config.run(&["rejects", "retry"]).exits(0);
        setup.assert_exact();
    }
}

#[test]
fn a_rollup_that_has_counted_nothing_may_change_in_any_way() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config.catch_up();
    setup.config = setup
        .config
        .with("rollups.daily = { bucket = 'hour', group_by = [], measures.total = 'avg(bytes)' }");
    setup.send(50);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_removed_rollup_keeps_its_table_and_catches_up_when_it_returns() {
    let other = "rollups.other = { stream = 'events', measures.calls = 'count(*)' }";
    let setup = Setup::new(Engine::Postgres, 2, &format!("{other}\n{USAGE}"));
    setup.send(50);
    setup.config.catch_up();
    let counted = setup.topic.sent();
    setup.send(50);
    setup.config.without(&["rollups", "daily"]).catch_up();
    setup.assert_rollup_holds("daily", &counted);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_measure_added_by_a_rolling_deploy_is_null_or_right() {
    let mut setup = Setup::new(Engine::Postgres, 2, USAGE);
    let old = setup.config.start();
    // Each row gets ten events, from both partitions.
    let feed = setup.topic.feed(|n| call(&format!("customer-{}", n / 10), 1));
    setup.wait_for_events("daily", 100);

    setup.config = setup.config.with("rollups.daily.measures.again = 'count(bytes)'");
    let new = setup.config.start();
    new.wait_for_metric("tallyfold_flush_rows_total", |rows| rows > 10.0);
    old.stop();
    setup.wait_for_events("daily", setup.topic.count() + 100);
    drop(feed);
    setup.wait_until_read();

    setup.config = setup.config.without(&["rollups", "daily", "measures", "again"]);
    setup.assert_exact();
    assert_eq!(setup.database.number("SELECT count(*) FROM daily WHERE again <> calls"), 0);
    assert!(setup.database.number("SELECT count(again) FROM daily") > 0);
}

#[test]
fn a_new_rollup_fills_itself_from_far_behind_while_the_others_go_on() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    // Far enough behind to get a reader of its own.
    setup.send(60_000);
    setup.config.catch_up();
    setup.config =
        setup.config.with("rollups.late = { stream = 'events', measures.n = 'sum(bytes)' }");
    let feed = setup.feed();
    let service = setup.config.start();
    setup.wait_until_read();
    setup.wait_for_events("late", setup.topic.count() + 100);
    drop(feed);
    setup.wait_until_read();
    service.stop();
    setup.assert_exact();
}
