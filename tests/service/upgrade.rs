//! Databases that the last release of storage format 1 wrote.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(
    all_that_format_1_stored_opens_whole,
    old_processes_write_nothing_once_the_upgrade_has_begun,
    an_upgrade_goes_on_after_any_of_its_statements,
    kills_during_the_upgrade_lose_nothing,
    an_upgrade_keeps_the_old_keep_and_refuses_a_shorter_one,
);
crate::on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]:
    a_role_that_cannot_change_tables_upgrades_on_what_ddl_prints,
);

const ROLLUPS: &str = r#"
[streams.events]
format = "json"
time = "at"
fields = { at = "timestamp_ms", id = "int", customer = "text", bytes = "int", price = "decimal(12,2)" }

[rollups.daily]
stream = "events"
bucket = "day"
group_by = ["customer"]
repeats = { by = ["id"], window = "240h", drop = true, partitioned = true }
[rollups.daily.measures]
calls = "count(*)"
paid = "sum(price)"
mean = "avg(bytes)"
last = "latest(bytes)"
sizes = "approx_count_distinct(bytes)"
median = "approx_percentile(bytes, 0.5)"

[rollups.ever]
stream = "events"
measures = { total = "sum(bytes)", first = "earliest(id)" }
"#;

/// All calls of a day have one time, so that `latest` goes by their positions.
fn call(id: usize) -> Event {
    let at = millis("2024-03-01T12:00:00Z") + (id / 100 % 5) as i64 * 86_400_000;
    let price = format!("{}.25", id % 90);
    let fields = json!({"at": at, "id": id, "customer": format!("c{}", id % 7), "bytes": id % 11, "price": price});
    Event::json(fields).partition(id as i32 % 2)
}

/// Totals, a measure that came later, repeat memory, an accepted gap and a reject that can be mended.
fn written_by_format_1(engine: Engine) -> Setup {
    let setup = Setup::new(engine, 2, ROLLUPS);
    setup.topic.send((0..150).map(call));
    setup.config.of_format_1().catch_up();
    setup.topic.send((150..300).map(call));
    setup.topic.delete_before(0, 80);
    setup
        .topic
        .revise(|sent| sent.retain(|it| it.partition == 1 || !(75..80).contains(&it.offset)));
    for rollup in ["daily", "ever"] {
        setup.config.of_format_1().run(&["accept-gap", rollup]).exits(0);
    }
    let mut unsized_call = call(299).fields();
    (unsized_call["id"], unsized_call["bytes"]) = (json!(9999), json!(null));
    setup.topic.send([Event::json(unsized_call).rejected("bytes")]);
    setup.config.with("rollups.ever.measures.calls = 'count(*)'").of_format_1().catch_up();
    setup
        .database
        .execute("CREATE VIEW behind AS SELECT \"rollup\", next_offset FROM tallyfold_progress");
    setup.assert_exact();
    setup
}

/// With the measure that is null in the one old row, and that the oracle knows nothing of.
fn deployed(setup: &Setup) -> Config {
    setup.config.with("rollups.ever.measures.calls = 'count(*)'")
}

/// New events and doubles of old ones count rightly, and the control totals are those of the rows.
#[track_caller]
fn assert_goes_on(setup: &Setup) {
    setup.topic.send((200..400).map(call));
    deployed(setup).catch_up();
    setup.assert_exact();
    assert_eq!(setup.database.number("SELECT min(format_version) FROM tallyfold_rollups"), 2);
    assert_eq!(setup.database.number("SELECT count(*) FROM behind"), 4);
    assert_eq!(
        setup.database.number("SELECT count(*) FROM tallyfold_buckets WHERE control_total IS NULL"),
        0
    );
    deployed(setup).run(&["verify"]).exits(0);
}

fn all_that_format_1_stored_opens_whole(engine: Engine) {
    let mut setup = written_by_format_1(engine);
    let config = deployed(&setup);
    let shown = |config: &Config| {
        let status = config.run(&["status", "--json"]).exits(0).json()["rollups"][0].take();
        let lists = [&["query", "daily", "--json"][..], &["rejects", "list", "--json"]];
        (
            status["events"].clone(),
            status["partial_buckets"].clone(),
            lists.map(|it| config.run(it).exits(0).json()),
        )
    };
    let before = shown(&config.of_format_1());
    // Commands that only read need no upgrade, and those that write leave it to `run`.
    assert_eq!(shown(&config), before);
    config.run(&["check"]).exits(0);
    config.run(&["verify"]).exits(0).says(&["daily: 0 of 7 rows"]);
    config.run(&["rebuild", "daily"]).exits(2).says(&["format 1", "tallyfold run"]);
    config.with("rollups.ever.group_by = ['id']").run(&["run"]).exits(2);
    config.of_format_1().catch_up();

    config.catch_up();
    assert_eq!(shown(&config), before);
    assert_goes_on(&setup);
    config.run(&["status"]).exits(0).says(&["2024-03-02: deleted by retention"]);
    assert_eq!(
        setup.database.rows("SELECT from_offset, to_offset FROM tallyfold_gaps"),
        [["75", "80"]; 2]
    );

    setup.config = setup.config.with("streams.events.fields.bytes = 'int?'");
    deployed(&setup)
        .run(&["rejects", "retry"])
        .exits(0)
        .says(&["daily: 1 counted", "ever: 1 counted"]);
    setup.topic.revise(|sent| {
        let retried =
            sent.iter_mut().find(|it| matches!(it.event.meaning, Meaning::Rejected(_))).unwrap();
        retried.event =
            Event::json(serde_json::from_slice(retried.event.payload.as_ref().unwrap()).unwrap());
    });
    setup.assert_exact();
    setup
        .database
        .execute("UPDATE daily SET paid = 1 WHERE bucket = '2024-03-01' AND customer = 'c1'");
    deployed(&setup).run(&["verify"]).exits(1).says(&["edited", "2024-03-01"]);
}

fn old_processes_write_nothing_once_the_upgrade_has_begun(engine: Engine) {
    let setup = Setup::new(engine, 4, USAGE);
    let old = [(); 2].map(|()| setup.config.of_format_1().start());
    let feed = setup.feed();
    old.iter().for_each(|process| process.wait_for_partitions(2));
    setup.wait_until_read();
    let new = [(); 2].map(|()| setup.config.start());
    new.iter().for_each(|process| {
        process.wait_for_metric("tallyfold_flush_rows_total", |rows| rows > 0.0)
    });
    for process in old {
        process.wait_for_log(&["stopped"]);
        process.stop();
    }
    drop(feed);
    setup.assert_exact();
    setup.config.of_format_1().run(&["run"]).exits(2).says(&["format 2", "upgrade tallyfold"]);

    (0..).zip(setup.topic.end_offsets()).for_each(|(at, end)| setup.topic.delete_before(at, end));
    setup.config.run(&["verify"]).exits(0).says(&["2024-03-01, 2024-03-02, 2024-03-03"]);
}

fn an_upgrade_goes_on_after_any_of_its_statements(engine: Engine) {
    let setup = written_by_format_1(engine);
    let (config, mut steps) = (deployed(&setup), 0);
    // What a kill leaves between two steps is what `ddl` sees after the first was run by hand.
    while let Some((step, _)) = config.run(&["ddl"]).exits(0).stdout.split_once("COMMIT;") {
        setup.database.execute(&format!("{step}COMMIT"));
        config.run(&["query", "daily"]).exits(0).says(&["2024-03-03"]);
        steps += 1;
        assert!(steps < 20, "{step}");
    }
    assert!(steps >= 9, "{steps}");
    assert_goes_on(&setup);
}

fn kills_during_the_upgrade_lose_nothing(engine: Engine) {
    let setup = Setup::new(engine, 1, &USAGE.replace("\"day\"", "\"minute\""));
    setup.send(6000);
    setup.config.of_format_1().catch_up();
    let has = |condition: &str| {
        let found = setup.database.try_rows(&format!("SELECT count(*) FROM {condition}"));
        found.is_ok_and(|rows| rows[0][0] != "0")
    };
    for reached in [
        "tallyfold_rollups WHERE format_version = 2",
        "tallyfold_progress WHERE topic_number = 0",
        "tallyfold_buckets WHERE control_total IS NOT NULL",
    ] {
        let (service, started) = (setup.config.start(), std::time::Instant::now());
        // No pause between looks, since each stage takes only moments.
        while !has(reached) {
            assert!(started.elapsed() < patience(), "waited for {reached}");
        }
        service.kill();
    }
    setup.send(100);
    setup.config.catch_up();
    setup.assert_exact();
    setup.topic.delete_before(0, 6100);
    assert!(!has("tallyfold_buckets WHERE control_total IS NULL"));
    setup.config.run(&["verify"]).exits(0).says(&["don't cover last"]);
}

fn a_role_that_cannot_change_tables_upgrades_on_what_ddl_prints(engine: Engine) {
    let mut setup = written_by_format_1(engine);
    let (url, name) = (setup.database.create_user(), setup.database.name.clone());
    // It follows the printed rights, which are comments.
    let grant = |ddl: &str| {
        let grants = ddl.lines().filter_map(|line| line.strip_prefix("-- GRANT "));
        grants.for_each(|it| {
            setup
                .database
                .execute(&format!("GRANT {}", it.replace("TO tallyfold", &format!("TO {name}"))))
        });
    };
    grant(&deployed(&setup).of_format_1().run(&["ddl"]).exits(0).stdout);
    let limited = deployed(&setup).with_database(&url).with("database.manage_tables = false");
    limited.run(&["run", "--until-caught-up"]).exits(2).says(&["tallyfold ddl"]);
    limited.of_format_1().catch_up();

    let ddl = limited.run(&["ddl"]).exits(0).stdout;
    setup.database.execute(&ddl);
    grant(&ddl);
    setup.config = setup.config.with_database(&url).with("database.manage_tables = false");
    assert_goes_on(&setup);
}

fn an_upgrade_keeps_the_old_keep_and_refuses_a_shorter_one(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let now = jiff::Timestamp::now().as_millisecond();
    setup.topic.send((0..10).map(|day| {
        Event::json(json!({"at": now - day * 86_400_000, "customer": "a", "bytes": 1}))
    }));
    let keeping = |keep| setup.config.with(&format!("rollups.daily.keep = '{keep}'"));
    keeping("6d").of_format_1().catch_up();
    keeping("3d").run(&["run", "--until-caught-up"]).exits(2).says(&["3 rows", "migrate"]);
    keeping("6d").catch_up();
    keeping("6d").run(&["verify"]).exits(0).says(&["0 of 7 rows"]);
    keeping("8d").run(&["rebuild", "daily"]).exits(0).says(&["2 rows added"]);
    keeping("8d").run(&["verify"]).exits(0).says(&["0 of 9 rows"]);
}
