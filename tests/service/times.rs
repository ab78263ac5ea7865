//! Event times: units, strays, zones, and where a rollup starts and ends.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql, sqlite Sqlite]:
    buckets_follow_daylight_saving_odd_offsets_and_month_ends,
);

fn call(at: impl Into<Value>, bytes: i64) -> Event {
    Event::json(json!({"at": at.into(), "customer": "a", "bytes": bytes})).key("a")
}

#[test]
fn a_time_in_the_wrong_unit_is_rejected_with_a_hint_at_the_right_one() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let seconds: i64 = 1_709_251_200;
    setup.topic.send([
        call(seconds, 1).rejected("timestamp_s"),
        call(seconds * 1_000, 2),
        call(seconds * 1_000_000, 3).rejected("timestamp_us"),
        call(seconds * 1_000_000_000, 4).rejected("timestamp_ns"),
    ]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn times_far_ahead_disturb_no_other_event() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config = setup.config.with(
        r#"
        [rollups.ever]
        stream = "events"
        repeats = { by = ["customer"], window = "10s" }
        measures = { last = "latest(bytes)", again = "count(*) filter (where is_repeat)" }
        "#,
    );
    let now = Timestamp::now().as_millisecond();
    let strays = [now + 86_400_000, millis("9999-01-01T00:00:00Z"), i64::MAX];
    setup.topic.send([call(now - 5000, 1)]);
    setup.topic.send(strays.repeat(200).into_iter().map(|at| call(at, 666).rejected("field at")));
    setup.topic.send([call(now, 2)]);
    setup.config.catch_up();
    setup.assert_exact();
    assert_eq!(setup.database.rows("SELECT last, again FROM ever"), [["2", "1"]]);
}

#[test]
fn the_bounds_on_time_can_be_widened() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let tomorrow = Timestamp::now().as_millisecond() + 86_400_000;
    setup.topic.send([call(millis("1969-07-20T20:17:00Z"), 1), call(tomorrow, 2)]);
    setup
        .config
        .with("streams.events = { not_before = '1960-01-01', max_ahead = '2d' }")
        .catch_up();
    setup.assert_exact();
}

fn buckets_follow_daylight_saving_odd_offsets_and_month_ends(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    let all = ["hour", "day", "week", "month"];
    let zones =
        [("America/New_York", &all[..]), ("Asia/Kathmandu", &all), ("Pacific/Chatham", &all)];
    for (number, (zone, buckets)) in zones.into_iter().enumerate() {
        for bucket in buckets {
            setup.config = setup.config.with(&format!(
                "[rollups.{bucket}_{number}]
                 stream = 'events'
                 bucket = '{bucket}'
                 time_zone = '{zone}'
                 measures = {{ calls = 'count(*)', first = 'min(at)', last = 'max(at)' }}"
            ));
        }
    }
    // A leap day, a year's end, and both changes of the clocks in New York and on the Chathams.
    let days = ["2024-02-29", "2023-12-31", "2024-03-10", "2024-11-03", "2024-04-06", "2024-09-28"];
    let quarter_hours = days.into_iter().flat_map(|day| {
        let midnight = millis(&format!("{day}T00:00:00Z"));
        (0..4 * 32).map(move |quarter| midnight + quarter * 900_000)
    });
    setup.topic.send(quarter_hours.flat_map(|at| [call(at - 1, 1), call(at, 1)]));
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn with_no_time_field_the_records_timestamp_decides() {
    let mut setup = Setup::new(Engine::Postgres, 2, USAGE);
    setup.config = setup.config.without(&["streams", "events", "time"]);
    let start = millis("2025-06-01T00:00:00Z");
    setup.topic.send((0..100).map(|n| usage(n).timestamp(start + n as i64 * 3_600_000)));
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn start_is_resolved_once_and_a_later_partition_is_read_whole() {
    let setup = Setup::new(Engine::Postgres, 1, &format!("{USAGE}start = 'latest'"));
    setup.send(50);
    setup.config.catch_up();
    setup.topic.revise(Vec::clear);
    setup.topic.grow_to(2);
    setup.topic.send((50..150).map(usage));
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_start_date_means_event_time() {
    let mut setup = Setup::new(Engine::Postgres, 2, USAGE);
    setup.send(200);
    setup.config.with("rollups.daily.start = '2024-03-02'").catch_up();
    setup.config = setup.config.with(r#"rollups.daily.where = "at >= '2024-03-02T00:00:00Z'""#);
    setup.assert_table_holds("daily", &setup.topic.sent());
}
