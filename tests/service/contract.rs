//! What every database must do alike.

use serde_json::{Value, json};

use crate::support::*;

crate::on_every_database!(
    every_measure_of_every_type_merges_across_flushes_and_partitions,
    keys_are_compared_as_bytes,
    any_name_is_a_valid_column,
    sums_past_64_bits_are_exact,
    sketches_stay_within_their_error_across_flushes,
    a_table_that_is_not_registered_is_refused,
    a_dropped_table_stops_its_rollup_and_no_other,
);

const AT: i64 = 1_709_251_200_000;

fn stream(fields: &str) -> String {
    format!(
        "streams.events = {{ format = 'json', time = 'at', fields = {{ at = 'timestamp_ms', {fields} }} }}\n"
    )
}

/// Publishes each round once the one before it is stored, and checks the outcome.
#[track_caller]
fn flush_each(setup: &Setup, rounds: impl IntoIterator<Item = Vec<Value>>) {
    let service = setup.config.start();
    for round in rounds {
        setup.topic.send(round.into_iter().map(Event::json));
        setup.wait_until_read();
    }
    service.stop();
    setup.assert_exact();
}

fn every_measure_of_every_type_merges_across_flushes_and_partitions(engine: Engine) {
    let mut toml = stream(
        "k = 'int', i = 'int?', f = 'float?', d = 'decimal(20,4)?', t = 'text?', b = 'bool?', \
         ts = 'timestamp?'",
    );
    toml += "[rollups.measures]\nstream = 'events'\nbucket = 'hour'\ngroup_by = ['k']\n";
    toml += "[rollups.measures.measures]\nevents = 'count(*)'\n";
    for (functions, fields) in [
        (
            &["count", "latest", "earliest", "approx_count_distinct"][..],
            &["i", "f", "d", "t", "b", "ts"][..],
        ),
        (&["min", "max"], &["i", "f", "d", "t", "ts"]),
        (&["sum", "avg"], &["i", "f", "d"]),
    ] {
        for (function, field) in functions.iter().flat_map(|f| fields.iter().map(move |x| (f, x))) {
            toml += &format!("{function}_{field} = '{function}({field})'\n");
            toml += &format!("{function}_{field}_if = '{function}({field}) filter (where b)'\n");
        }
    }
    let setup = Setup::new(engine, 3, &toml);
    let mut random = fastrand::Rng::with_seed(1);
    let mut event = || {
        let key = random.u8(0..12);
        let mut fields = json!({
            "i": random.i64(-1000..1000),
            // Sums of eighths are the same in any order.
            "f": f64::from(random.i32(-8000..8000)) / 8.0,
            "d": format!("{}.{:05}", random.i64(-1200..1200), random.u32(0..100_000)),
            "t": random.choice(["", "a", "A", "a ", "ab", "B", "é", "한", "😀", "it's", "\\"]),
            "b": random.bool(),
            "ts": jiff::Timestamp::from_microsecond(AT * 1000 + random.i64(0..1 << 40)).unwrap(),
        });
        // From keys with no nulls to keys with nothing else.
        fields.as_object_mut().unwrap().retain(|_, _| random.u8(0..11) >= key);
        fields["k"] = key.into();
        // Few times, so that `latest` has ties to break.
        fields["at"] = (AT + random.i64(0..6) * 1_200_000).into();
        fields
    };
    flush_each(&setup, [(); 4].map(|()| std::iter::repeat_with(&mut event).take(90).collect()));
}

fn keys_are_compared_as_bytes(engine: Engine) {
    let toml = stream("t = 'text', i = 'int', d = 'decimal(30,2)', b = 'bool', ts = 'timestamp'")
        + "rollups.by_text = { stream = 'events', group_by = ['t'], measures.n = 'count(*)' }
           rollups.by_all = { stream = 'events', bucket = 'day', group_by = ['t', 'i', 'd', 'b', 'ts'], measures.n = 'count(*)' }";
    let setup = Setup::new(engine, 3, &toml);
    let long = "é".repeat(100);
    let keys = [
        "Key",
        "KEY",
        "Key ",
        "Kéy",
        "Ke\u{301}y",
        "",
        " ",
        "😀",
        "😃",
        "007",
        "7",
        "a\tb\n\\N",
        "{\"}",
        "'); DROP TABLE by_text; --",
        &long,
    ];
    // Each key three times in a row: once on each partition.
    let round: Vec<_> = (0..keys.len() * 3)
        .map(|n| json!({
            "at": AT, "t": keys[n / 3], "i": ([i64::MIN, i64::MAX][n % 2]), 
            "d": "1234567890123456789012345.675", "b": n % 2 == 0, "ts": "2024-03-01T09:00:00.000001+09:00",
        }))
        .collect();
    flush_each(&setup, [round.clone(), round]);
    assert_eq!(
        setup.database.number("SELECT count(*) FROM by_text WHERE n = 6"),
        keys.len() as i64
    );
}

fn any_name_is_a_valid_column(engine: Engine) {
    let toml = stream("order = 'text', 'User Name' = 'text', key = 'int'")
        + r#"
        [rollups.select]
        stream = "events"
        bucket = "day"
        group_by = ["order", "User Name"]
        [rollups.select.measures]
        group = "count(*)"
        key = 'sum("key")'
        "größe (kg)" = 'avg("key")'
        "it's 100%? $1 :x" = 'latest("User Name")'
        "back`tick" = 'approx_count_distinct("key")'
        excluded = 'max("key")'
        "#;
    let setup = Setup::new(engine, 2, &toml);
    let event =
        |n: i64| json!({"at": AT + n, "order": "a", "User Name": format!("u{}", n % 2), "key": n});
    flush_each(&setup, [(0..5).map(event).collect(), (5..10).map(event).collect()]);
}

fn sums_past_64_bits_are_exact(engine: Engine) {
    let toml = stream("k = 'text', i = 'int', d = 'decimal(38,6)'")
        + "rollups.wide = { stream = 'events', group_by = ['k'], measures = { i = 'sum(i)', d = 'sum(d)' } }";
    let setup = Setup::new(engine, 2, &toml);
    let event = |key: &str, i: i64| {
        let d = format!("{}{}.999999", if i < 0 { "-" } else { "" }, "9".repeat(32));
        json!({"at": AT, "k": key, "i": i, "d": d})
    };
    let round = |sign: i64| {
        let mut events =
            vec![event("across flushes", i64::MAX), event("there and back", sign * i64::MAX)];
        events.extend(vec![event("up", i64::MAX); 5]);
        events.extend(vec![event("down", i64::MIN); 5]);
        events
    };
    flush_each(&setup, [1, 1, -1, -1].map(round));
}

fn sketches_stay_within_their_error_across_flushes(engine: Engine) {
    let toml = stream("k = 'int', user = 'text', ms = 'float'")
        + r#"
        [rollups.sketches]
        stream = "events"
        group_by = ["k"]
        [rollups.sketches.measures]
        users = 'approx_count_distinct("user")'
        median = "approx_percentile(ms, 0.5)"
        p99 = "approx_percentile(ms, 0.99)"
        none = "approx_percentile(ms, 0.5) filter (where ms < 0)"
        "#;
    let setup = Setup::new(engine, 3, &toml);
    let mut random = fastrand::Rng::with_seed(2);
    let mut event = |n: u32| {
        let (key, users) = if n.is_multiple_of(4) { (0, 10) } else { (1, 5000) };
        let user = format!("user-{}", random.u32(0..users));
        json!({"at": AT, "k": key, "user": user, "ms": (random.f64() * 8.0).exp()})
    };
    flush_each(&setup, [(); 3].map(|()| (0..2000).map(&mut event).collect()));
}

fn a_table_that_is_not_registered_is_refused(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.database.execute("CREATE TABLE daily (precious int); INSERT INTO daily VALUES (7)");
    setup.send(10);
    let refusal = setup.config.run(&["run", "--until-caught-up"]).says(&["daily", "exists"]);
    assert_ne!(refusal.code, Some(0));
    assert_eq!(setup.database.rows("SELECT * FROM daily"), [["7"]]);
}

fn a_dropped_table_stops_its_rollup_and_no_other(engine: Engine) {
    let other = "rollups.other = { stream = 'events', measures.calls = 'count(*)' }";
    let setup = Setup::new(engine, 1, &format!("{other}\n{USAGE}"));
    let service = setup.config.start();
    setup.send(50);
    setup.wait_until_read();
    setup.database.execute("DROP TABLE daily");
    setup.send(50);
    service.wait_for_log(&["daily", "rebuild"]);
    setup.assert_rollup_exact("other");
    service.stop();

    setup.send(50);
    setup.config.run(&["run", "--until-caught-up"]).exits(1).says(&["rebuild daily"]);
    setup.assert_rollup_exact("other");
    assert!(!setup.database.has_table("daily"));
    assert_eq!(setup.events_read("daily"), 50);

    setup.config.run(&["rebuild", "daily"]).exits(0);
    setup.config.catch_up();
    setup.assert_exact();
}
