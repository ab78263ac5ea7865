//! Books and tables that somebody has changed by hand. No command may then cost a row.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(
    with_damaged_progress_nothing_is_rebuilt_redefined_or_counted,
    a_deleted_progress_row_does_not_pass_for_an_added_partition,
    with_emptied_buckets_only_a_whole_log_may_rebuild,
    history_that_was_added_by_hand_survives_a_rebuild,
    edits_of_buckets_that_kafka_has_forgotten_are_found_and_named,
    control_totals_follow_flushes_new_measures_retries_and_rebuilds,
    a_table_that_lacks_a_column_is_named_and_left_alone,
    printed_sql_drops_no_table_that_has_got_rows_since,
);

pub fn call(day: u32, customer: &str) -> Event {
    let at = millis(&format!("2024-03-{day:02}T12:00:00Z"));
    Event::json(json!({"at": at, "customer": customer, "bytes": 5}))
}

/// 100 calls on each of ten days are counted, and Kafka holds only those of the last day.
pub fn ten_days_of_which_one_is_left(engine: Engine) -> Setup {
    let setup = Setup::new(engine, 1, USAGE);
    setup.topic.send((0..1000).map(|n| call(1 + n / 100, &format!("customer-{}", n % 5))));
    setup.config.catch_up();
    setup.topic.delete_before(0, 900);
    setup
}

fn with_damaged_progress_nothing_is_rebuilt_redefined_or_counted(engine: Engine) {
    let setup = ten_days_of_which_one_is_left(engine);
    let (config, database) = (&setup.config, &setup.database);
    database.execute("CREATE TABLE sound AS SELECT * FROM tallyfold_progress");
    for damage in [
        "DELETE FROM tallyfold_progress",
        "UPDATE tallyfold_progress SET next_offset = NULL",
        "UPDATE tallyfold_progress SET next_offset = 900",
        // As from an older backup than the other tables.
        "UPDATE tallyfold_progress SET next_offset = 950, last_offset = NULL, events_read = 950, events_counted = 950",
    ] {
        database.execute(damage);
        config.run(&["rebuild", "daily"]).exits(1).says(&["damaged", "tallyfold_progress"]);
        config.run(&["status"]).exits(1).says(&["damaged", "restore"]);
        let restarted = config.with("rollups.daily.start = '2024-01-01'");
        restarted.run(&["run", "--until-caught-up"]).exits(1).says(&["damaged"]);
        let redefined = config.with("rollups.daily.measures.total = 'max(bytes)'");
        let refusal = redefined.run(&["run", "--until-caught-up"]).says(&["daily"]);
        assert!(matches!(refusal.code, Some(1 | 2)), "{}", refusal.text());
        setup.assert_table_holds("daily", &setup.topic.sent());
        database.execute(
            "DELETE FROM tallyfold_progress; INSERT INTO tallyfold_progress SELECT * FROM sound",
        );
    }
    setup.send(10);
    config.catch_up();
    setup.assert_exact();
}

/// It has counted nothing, so no sum misses it.
fn a_deleted_progress_row_does_not_pass_for_an_added_partition(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    setup.topic.send((0..10).map(|_| call(1, "before the start").partition(1)));
    let config = setup.config.with("rollups.daily.start = 'latest'");
    config.catch_up();
    setup.database.execute("DELETE FROM tallyfold_progress WHERE \"partition\" = 1");
    config.run(&["run", "--until-caught-up"]).exits(1).says(&["damaged", "2 partitions"]);
    assert_eq!(setup.database.number("SELECT count(*) FROM daily"), 0);
}

fn with_emptied_buckets_only_a_whole_log_may_rebuild(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.send(900);
    setup.config.catch_up();
    setup.database.execute("DROP TABLE tallyfold_buckets");
    setup.config.catch_up();
    setup.config.run(&["verify"]).exits(1).says(&["lacks 900 counted events"]);
    setup.config.run(&["rebuild", "daily"]).exits(0).says(&["0 rows added, 0 changed, 0 deleted"]);
    setup.assert_exact();

    // The new books fit exactly what Kafka has left.
    setup.database.execute("DELETE FROM tallyfold_buckets");
    setup.send(100);
    setup.config.catch_up();
    setup.topic.delete_before(0, 900);
    setup.config.run(&["rebuild", "daily"]).exits(1).says(&["lacks 900", "accept-edits daily"]);
    setup.config.run(&["status"]).exits(1).says(&["damaged"]);
    setup
        .config
        .run(&["accept-edits", "daily", "--yes"])
        .exits(0)
        .says(&["2024-03-01, 2024-03-02, 2024-03-03"]);
    setup.config.run(&["rebuild", "daily"]).exits(0);
    setup.config.run(&["verify"]).exits(0);
    setup.assert_table_holds("daily", &setup.topic.sent());
}

fn history_that_was_added_by_hand_survives_a_rebuild(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.topic.send([call(1, "lost"), call(1, "a"), call(2, "a")]);
    setup.topic.delete_before(0, 1);
    setup.config.catch_up();
    // An earlier year, and what the partial first day lacks.
    setup.database.execute(
        "INSERT INTO daily (bucket, customer, calls) VALUES ('2021-06-01', 'a', 7), ('2024-03-01', 'lost', 1)",
    );
    let calls = || setup.database.number("SELECT sum(calls) FROM daily");
    let findings =
        setup.config.run(&["verify"]).exits(1).says(&["2021-06-01", "accept-edits daily"]);
    assert!(!findings.text().contains("rebuild"), "{}", findings.text());
    setup.config.run(&["rebuild", "daily"]).exits(0).says(&["0 deleted", "2021-06-01"]);
    assert_eq!(calls(), 10);

    setup
        .config
        .run(&["accept-edits", "daily"])
        .exits(2)
        .says(&["2021-06-01, 2024-03-01", "--yes"]);
    setup.config.run(&["verify"]).exits(1);
    setup.config.run(&["accept-edits", "daily", "--yes"]).exits(0);
    setup.topic.send([Event::json(
        json!({"at": millis("2021-06-01T09:00:00Z"), "customer": "b", "bytes": 1}),
    )]);
    setup.config.catch_up();
    setup.config.run(&["verify"]).exits(0);
    setup.config.run(&["rebuild", "daily"]).exits(0);
    assert_eq!(calls(), 11);
    setup
        .config
        .run(&["query", "daily", "--to", "2022-01-01", "--csv"])
        .exits(0)
        .says(&["2021-06-01,a,7"]);

    setup.database.execute("DROP TABLE daily");
    setup.config.run(&["rebuild", "daily"]).exits(2).says(&["3 buckets", "--yes"]);
}

fn edits_of_buckets_that_kafka_has_forgotten_are_found_and_named(engine: Engine) {
    let setup = ten_days_of_which_one_is_left(engine);
    setup.config.run(&["verify"]).exits(0).says(&["0 of 5 rows", "don't cover last"]);
    let of = |day: u32, customer: u32| {
        format!("bucket = '2024-03-{day:02}' AND customer = 'customer-{customer}'")
    };
    for edit in [
        format!("UPDATE daily SET total = 1 WHERE {}", of(1, 1)),
        format!("DELETE FROM daily WHERE {}", of(2, 1)),
        format!("UPDATE daily SET customer = 'other' WHERE {}", of(3, 1)),
        format!("UPDATE daily SET bucket = '2024-03-05', customer = 'moved' WHERE {}", of(4, 1)),
        format!("UPDATE daily SET calls = calls - 3 WHERE {}", of(6, 1)),
        format!("UPDATE daily SET calls = calls + 3 WHERE {}", of(6, 2)),
    ] {
        setup.database.execute(&edit);
    }
    let edited =
        || setup.config.run(&["verify", "--json"]).exits(1).json()[0]["edited_buckets"].take();
    let days = |last| json!(Vec::from_iter((1..=last).map(|day| format!("2024-03-{day:02}"))));
    assert_eq!(edited(), days(6));
    setup.config.run(&["verify"]).exits(1).says(&["edited", "2024-03-01, 2024-03-02"]);

    setup.database.execute("DELETE FROM daily");
    setup.config.run(&["rebuild", "daily"]).exits(0).says(&["5 rows added", "warning", "backup"]);
    assert_eq!(edited(), days(9));
}

fn control_totals_follow_flushes_new_measures_retries_and_rebuilds(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    setup.config = setup.config.with(
        "streams.events.fields.price = 'decimal(38,2)?'
         rollups.ever = { stream = 'events', measures = { last = 'max(at)' } }
         [rollups.money]
         stream = 'events'
         bucket = 'week'
         group_by = ['customer']
         measures = { paid = 'sum(price)', mean = 'avg(bytes)', sizes = 'approx_count_distinct(bytes)' }",
    );
    let round = |setup: &Setup| {
        let next = setup.topic.count();
        setup.topic.send((next..next + 90).map(|number| {
            let mut fields = usage(number).fields();
            fields["price"] = ["-0.07", "999999999999999999999999999999.99"][number % 2].into();
            fields["bytes"] =
                [json!(i64::MAX - number as i64), json!(-3), json!(null)][number % 3].clone();
            Event::json(fields)
        }));
        setup.config.catch_up();
    };
    round(&setup);
    setup.config = setup.config.with(
        "streams.events.fields.bytes = 'int?'
         rollups.daily.measures.priced = 'count(price)'
         rollups.money.measures.calls = 'count(*)'",
    );
    round(&setup);
    setup.config.run(&["rebuild", "daily"]).exits(0);
    setup.config.run(&["rejects", "retry"]).exits(0).says(&["30 counted"]);
    round(&setup);

    (0..).zip(setup.topic.end_offsets()).for_each(|(at, end)| setup.topic.delete_before(at, end));
    let reports = setup.config.run(&["verify", "--json"]).exits(0).json();
    let unchecked = Vec::from_iter((0..3).map(|at| reports[at]["unchecked_measures"].clone()));
    assert_eq!(unchecked, [json!(["last"]), json!(["last"]), json!(["sizes", "calls"])]);
    for (rollup, edit) in [
        ("daily", "UPDATE daily SET priced = priced + 1"),
        ("ever", "DELETE FROM ever"),
        ("money", "UPDATE money SET mean = 1"),
    ] {
        setup.database.execute(edit);
        setup.config.run(&["verify", rollup]).exits(1).says(&["edited"]);
    }
}

fn a_table_that_lacks_a_column_is_named_and_left_alone(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.send(20);
    setup.config.catch_up();
    setup.database.execute("ALTER TABLE daily RENAME COLUMN calls TO hits");
    setup.send(20);
    for command in [&["check"][..], &["run", "--until-caught-up"]] {
        setup.config.run(command).exits(1).says(&["lacks its column calls"]);
    }
    setup.database.execute("ALTER TABLE daily RENAME COLUMN hits TO calls");
    setup.config.catch_up();
    setup.assert_exact();
}

fn printed_sql_drops_no_table_that_has_got_rows_since(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.config.catch_up();
    let ddl = setup
        .config
        .with("rollups.daily.bucket = 'hour'")
        .run(&["ddl"])
        .exits(0)
        .says(&["DROP TABLE"])
        .stdout;
    setup.send(20);
    setup.config.catch_up();
    setup.database.try_rows(&ddl).unwrap_err();
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_null_in_the_books_is_damage_and_never_zero() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(100);
    setup.config.catch_up();
    setup.database.execute("UPDATE tallyfold_buckets SET checksum = NULL");
    for command in [&["verify"][..], &["rebuild", "daily"]] {
        setup.config.run(command).exits(1).says(&["lacks a number"]);
    }
    setup.assert_exact();
}
