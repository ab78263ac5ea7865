//! Double clicks and producers' retries.

use serde_json::json;

use crate::support::*;

crate::on_every_database!(verdicts_on_repeats_survive_restarts);

const CLICKS: &str = r#"
[streams.events]
format = "json"
time = "at"
fields = { at = "timestamp_ms", user = "text?", banner = "int", id = "int?" }

[rollups.clicks]
stream = "events"
bucket = "day"
group_by = ["banner"]
repeats = { by = ["user", "banner"], window = "10s" }
measures = { clicks = "count(*)", valid = "count(*) filter (where not is_repeat)" }
"#;

fn click(user: &str, at: i64) -> Event {
    Event::json(json!({"at": at, "user": user, "banner": 1})).key(user)
}

#[test]
fn a_double_click_is_one_across_a_flush_a_crash_a_rebalance_and_midnight() {
    let setup = Setup::new(Engine::Postgres, 2, CLICKS);
    let midnight = millis("2024-03-02T00:00:00Z");
    // Twenty users reach both partitions.
    let everyone_clicks = |at| {
        setup.topic.send((0..20).map(|user| click(&format!("user-{user}"), at)));
        setup.wait_until_read();
    };
    let first = setup.config.start();
    everyone_clicks(midnight - 3000);
    everyone_clicks(midnight - 2000);
    first.kill();

    let second = setup.config.start();
    everyone_clicks(midnight - 1000);
    let third = setup.config.start();
    third.wait_for_partitions(1);
    everyone_clicks(midnight + 1000);
    second.stop();
    everyone_clicks(midnight + 6999);
    everyone_clicks(midnight + 7000);

    setup.assert_exact();
    assert_eq!(
        setup.database.rows("SELECT bucket, clicks, valid FROM clicks ORDER BY bucket"),
        [["2024-03-01", "60", "20"], ["2024-03-02", "60", "20"]]
    );
}

/// Clicks of a few users, some anonymous, up to a minute out of order. Some are sent twice.
fn crowd(number: usize) -> Event {
    let id = if number % 7 == 6 { number - 5 } else { number };
    let mut random = fastrand::Rng::with_seed(id as u64);
    let at = millis("2024-03-01T23:50:00Z") + id as i64 * 500 - random.i64(0..60_000);
    let user = Some(random.u8(0..12)).filter(|user| *user > 0).map(|user| format!("user-{user}"));
    let event = Event::json(json!({"at": at, "user": user, "banner": random.u8(0..2), "id": id}));
    match user {
        Some(user) => event.key(&user),
        None => event.partition(0),
    }
}

const RETRIES: &str = r#"
[rollups.once]
stream = "events"
where = "banner = 1"
repeats = { by = ["id"], window = "1m", drop = true, partitioned = true }
measures = { events = "count(*)", ids = "sum(id)" }
"#;

fn verdicts_on_repeats_survive_restarts(engine: Engine) {
    let setup = Setup::new(engine, 3, &format!("{CLICKS}{RETRIES}"));
    for round in 0..3 {
        setup.topic.send((round * 1000..(round + 1) * 1000).map(crowd));
        setup.config.catch_up();
    }
    setup.assert_exact();
    let stored = setup.database.number("SELECT count(*) FROM tallyfold_repeats");
    assert!((1..300).contains(&stored), "{stored} rows of repeat memory");
}

#[test]
fn verdicts_on_repeats_survive_kills_and_a_restored_database() {
    let setup = Setup::new(Engine::Postgres, 3, &format!("{CLICKS}{RETRIES}"));
    let config = setup.config.with_kafka(&[("session.timeout.ms", "1000")]);
    let feed = setup.topic.feed(crowd);
    for _ in 0..3 {
        let service = config.start();
        setup.wait_for_events("clicks", setup.topic.count() + 50);
        service.kill();
    }
    let restore = crate::crashes::back_up(&setup.database);
    let service = setup.config.start();
    setup.wait_for_events("clicks", setup.topic.count() + 200);
    restore();
    drop(feed);
    setup.wait_until_read();
    service.stop();
    setup.assert_exact();
}

#[test]
fn an_event_whose_key_does_not_pin_its_identity_is_rejected() {
    let setup = Setup::new(Engine::Postgres, 2, CLICKS);
    let at = millis("2024-03-01T00:00:00Z");
    setup.topic.send((0..20).map(|user| click(&format!("user-{user}"), at)));
    setup.topic.send([
        click("ann", at).key("session-7").rejected("key"),
        Event::json(json!({"at": at, "user": "ann", "banner": 1})).rejected("no key"),
        Event::json(json!({"at": at, "banner": 1})),
    ]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_topic_without_fitting_keys_is_refused_until_vouched_for() {
    let setup = Setup::new(Engine::Postgres, 2, CLICKS);
    let at = millis("2024-03-01T00:00:00Z");
    setup
        .topic
        .send((0..4000).map(|n| click(&format!("user-{n}"), at).key(&format!("shop-{}", n % 9))));
    setup.config.run(&["run", "--until-caught-up"]).exits(1).says(&["key", "partitioned"]);

    setup.config.with("rollups.clicks.repeats.partitioned = true").catch_up();
    setup.assert_exact();
}

#[test]
fn repeat_memory_over_its_budget_stops_the_rollup_until_it_is_raised() {
    let setup = Setup::new(Engine::Postgres, 1, CLICKS);
    let at = millis("2024-03-01T00:00:00Z");
    setup.topic.send((0..50_000).map(|n| click(&format!("user-{}", n % 45_000), at)));
    let tight = setup.config.with("flush.max_repeat_memory = '1MiB'");
    tight.run(&["run", "--until-caught-up"]).exits(1).says(&["clicks", "max_repeat_memory"]);

    setup.config.catch_up();
    setup.assert_exact();
}
