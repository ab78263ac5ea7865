//! `query`: rows by range and key, regrouped.

use serde_json::{Value, json};

use crate::support::*;

crate::on_every_database!(
    regrouped_rows_equal_those_of_a_rollup_declared_that_way,
    keys_and_ranges_pick_exactly_their_rows,
    an_answer_of_many_pages_has_each_row_once_also_in_little_memory,
    a_measure_is_null_wherever_a_merged_row_began_before_it,
);

const MEASURES: &str = "{ calls = 'count(*)', cost = 'sum(price)', mean = 'avg(bytes)', \
    mean_price = 'avg(price)', last = 'latest(bytes)', least = 'min(customer)', \
    sizes = 'approx_count_distinct(bytes)', p90 = 'approx_percentile(bytes, 0.9)' }";

fn rollups(rollups: &[(&str, &str)]) -> String {
    let stream = "[streams.events]
        format = 'json'
        time = 'at'
        fields = { at = 'timestamp_ms', customer = 'text', bytes = 'int', price = 'decimal(9,2)' }";
    rollups.iter().fold(stream.into(), |toml, (name, settings)| {
        format!("{toml}\n[rollups.{name}]\nstream = 'events'\nmeasures = {MEASURES}\n{settings}")
    })
}

fn call(at: i64, customer: &str, bytes: usize, price: &str) -> Event {
    Event::json(json!({"at": at, "customer": customer, "bytes": bytes, "price": price}))
}

/// `arguments` are separated by spaces.
#[track_caller]
fn query(config: &Config, arguments: &str) -> Outcome {
    config.run(&Vec::from_iter(["query"].into_iter().chain(arguments.split(' '))))
}

#[track_caller]
fn csv(config: &Config, arguments: &str) -> String {
    query(config, &format!("{arguments} --csv")).exits(0).stdout
}

fn regrouped_rows_equal_those_of_a_rollup_declared_that_way(engine: Engine) {
    let zone = "time_zone = 'America/New_York'";
    let toml = rollups(&[
        ("fine", &format!("{zone}\nbucket = '30m'\ngroup_by = ['customer', 'price']")),
        ("daily", &format!("{zone}\nbucket = 'day'\ngroup_by = ['customer']")),
        ("weekly", &format!("{zone}\nbucket = 'week'")),
        ("monthly", &format!("{zone}\nbucket = 'month'\ngroup_by = ['price']")),
        ("ever", "group_by = ['customer']"),
    ]);
    let setup = Setup::new(engine, 2, &toml);
    let mut random = fastrand::Rng::with_seed(1);
    setup.topic.send((0..800).map(|_| {
        // Around a month's end and a change of the clocks.
        let at = millis("2024-02-25T00:00:00Z") + random.i64(0..20 * 86_400_000);
        let customer = ["Key", "KEY", "Key ", "Kéy"][random.usize(..4)];
        call(at, customer, random.usize(..300), ["1.50", "2.00"][random.usize(..2)])
    }));
    setup.config.catch_up();
    for (regrouped, declared) in [
        ("fine --bucket day --by customer", "daily"),
        ("fine --bucket month --by price", "monthly"),
        ("fine --bucket all --by customer", "ever"),
        ("daily --bucket week --by", "weekly"),
        ("ever --by", "monthly --bucket all --by"),
    ] {
        assert_eq!(csv(&setup.config, regrouped), csv(&setup.config, declared), "{regrouped}");
    }
    let whole = csv(&setup.config, "ever --measures calls --by");
    assert_eq!(whole, "calls,_partial\n800,false\n");
}

fn keys_and_ranges_pick_exactly_their_rows(engine: Engine) {
    let settings = "bucket = 'day'\ntime_zone = 'Asia/Seoul'\ngroup_by = ['customer', 'price']";
    let setup = Setup::new(engine, 1, &rollups(&[("daily", settings)]));
    setup.topic.send(
        [
            ("02-29", "a", "1"),
            ("03-01", "a", "1"),
            ("03-01", "A", "1"),
            ("03-01", "a", "-2.5"),
            ("03-02", "a", "1"),
            ("03-02", "a", "1"),
            ("03-03", "'\";--", "1"),
        ]
        .map(|(day, customer, price)| {
            call(millis(&format!("2024-{day}T00:30:00+09:00")), customer, 1, price)
        }),
    );
    setup.config.catch_up();
    for (arguments, rows) in [
        (
            "--key customer=a --key price=1 --from 2024-03-01",
            "2024-03-01,a,1.00,1,false 2024-03-02,a,1.00,2,false",
        ),
        ("--key price=-2.5", "2024-03-01,a,-2.50,1,false"),
        ("--key customer='\";-- --by", "2024-03-03,1,false"),
        ("--key customer=nobody", ""),
        ("--to 2024-03-01 --by", "2024-02-29,1,false"),
        ("--bucket month --by", "2024-02-01,1,false 2024-03-01,6,false"),
        ("--bucket month --from 2024-03-01 --to 2024-04-01 --by", "2024-03-01,6,false"),
        ("--bucket month --from 2024-03-02 --by", "2024-03-01,3,true"),
        ("--bucket month --to 2024-03-02 --by", "2024-02-01,1,false 2024-03-01,3,true"),
        ("--top 2 --by", "2024-03-01,3,false 2024-03-02,2,false"),
        ("--limit 1", "2024-02-29,a,1.00,1,false"),
    ] {
        let found = csv(&setup.config, &format!("daily --measures calls {arguments}"));
        assert_eq!(Vec::from_iter(found.lines().skip(1)).join(" "), rows, "{arguments}");
    }
    query(&setup.config, "daily --from 2024-03-02T12:00").exits(0).says(&["inside", "read whole"]);
}

fn an_answer_of_many_pages_has_each_row_once_also_in_little_memory(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let config = setup.config.with("rollups.daily.group_by = ['customer', 'bytes']");
    let event = |number: i64| {
        let at = millis("2024-03-01T12:00:00Z") + number / 10_500 * 86_400_000;
        Event::json(json!({"at": at, "customer": format!("c{}", number % 3), "bytes": number / 3}))
    };
    setup.topic.send((0..12_000).map(event));
    config.catch_up();

    let stored = setup.database.rows("SELECT bucket, customer, bytes FROM daily ORDER BY 1, 2, 3");
    let stored: Vec<_> = stored.iter().map(|row| row.join(",") + ",1,false").collect();
    assert_eq!(stored.len(), 12_000);
    assert!(csv(&config, "daily --measures calls").lines().skip(1).eq(&stored));

    let cramped = config.with("flush.max_memory = '256KiB'");
    let merged = query(&cramped, "daily --by bytes --measures calls --json").exits(0).json();
    let found = merged.as_array().unwrap().iter().map(|row| json!([row["bytes"], row["calls"]]));
    assert!(found.eq((0..4000).map(|bytes| json!([bytes, 3]))));
}

fn a_measure_is_null_wherever_a_merged_row_began_before_it(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let on =
        |day: &str, customer| call(millis(&format!("2024-03-{day}T12:00:00Z")), customer, 5, "1");
    setup.topic.send([on("01", "old")]);
    setup.config.catch_up();
    let wider = setup.config.with("rollups.daily.measures.again = 'count(*)'");
    setup.topic.send([on("02", "old"), on("02", "old"), on("02", "new")]);
    wider.catch_up();
    assert_eq!(
        csv(&wider, "daily --bucket all --measures calls,again --top 5 --sort again"),
        "customer,calls,again,_partial\nnew,1,1,false\nold,3,,false\n"
    );
}

#[test]
fn expired_buckets_are_left_out_and_what_they_were_part_of_is_partial() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let days = ["2024-03-01", "2024-03-02", "2024-04-01"];
    setup.topic.send(days.map(|day| call(millis(&format!("{day}T12:00:00Z")), "a", 1, "1")));
    setup.config.catch_up();
    // As between the expiry of a bucket and the pruning of its rows.
    setup.database.execute("UPDATE tallyfold_rollups SET expired_before = '2024-03-02 00:00Z'");
    let calls = |more: &str| csv(&setup.config, &format!("daily --measures calls {more} --by"));
    assert_contains(&calls("--bucket month"), "2024-03-01,1,true\n2024-04-01,1,false");
    assert_contains(&calls("--bucket all --from 2024-03-01"), "2,true");
    assert_contains(&calls("--bucket all --from 2024-03-02"), "2,false");
}

#[test]
fn every_output_keeps_digits_and_keeps_text_as_text() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let event = |customer: &str, bytes: i64| {
        Event::json(
            json!({"at": millis("2024-03-01T12:00:00Z"), "customer": customer, "bytes": bytes}),
        )
    };
    setup.topic.send([event("=1+1", i64::MIN), event("=1+1", -1), event("\x1b[2J\n", 1)]);
    setup.config.catch_up();
    let output = |format: &str| query(&setup.config, &format!("daily --measures total{format}"));
    output(" --csv").exits(0).says(&["2024-03-01,'=1+1,-9223372036854775809,false"]);
    output(" --json").exits(0).says(&[r#""customer":"=1+1","total":-9223372036854775809,"#]);
    assert_eq!(
        output("").exits(0).stdout,
        "bucket      customer                    total\n\
         2024-03-01  \\u{1b}[2J\\n                     1\n\
         2024-03-01  =1+1         -9223372036854775809\n"
    );
    assert_eq!(query(&setup.config, "daily --key customer=x --json").json(), Value::Array(vec![]));
}

#[test]
fn a_question_that_has_no_right_answer_is_refused_with_the_remedy() {
    let toml = rollups(&[("weekly", "bucket = 'week'\ngroup_by = ['price']"), ("ever", "")]);
    let setup = Setup::new(Engine::Postgres, 1, &toml);
    for (arguments, remedy) in [
        ("weakly", "did you mean `weekly`"),
        ("weekly --bucket month", "choose a longer bucket"),
        ("weekly --by customer", "choose from `price`"),
        ("weekly --key price", "FIELD=VALUE"),
        ("weekly --key price=cheap", "not a finite number"),
        ("weekly --key price=1 --key price=2", "already has a value"),
        ("weekly --top 3 --sort profit", "unknown measure"),
        ("weekly --from yesterday", "2026-12-01"),
        ("weekly --from 2024-03-04 --to 2024-03-04", "must be later"),
        ("ever --from 2024-03-04", "has no buckets"),
    ] {
        query(&setup.config, arguments).exits(2).says(&[remedy]);
    }
    query(&setup.config, "weekly").exits(1).says(&["has not started yet", "tallyfold run"]);
}
