//! Records that hold several events. Each is counted, filtered or rejected alone.

use serde_json::{Value, json};

use crate::support::*;
use crate::{on_databases, on_every_database};

on_every_database!(each_line_of_an_order_has_its_own_fate_and_is_retried_once);
on_databases!([postgres Postgres, mysql Mysql]: a_line_that_the_database_refuses_costs_no_other);

const ORDERS: &str = r#"
[streams.events]
format = "json"
time = "at"
unnest = "lines"
[streams.events.fields]
at = "timestamp_ms"
order = "text"
sku = { type = "text", from = "lines[].sku" }
units = { type = "int", from = "lines[].units" }

[rollups.sold]
stream = "events"
group_by = ["sku"]
where = "sku <> 'gift'"
measures = { lines = "count(*)", total = "sum(units)", last = "latest(units)" }
"#;

const MENDED: &str = "streams.events.fields.units.default = 100";

fn order(id: &str, lines: &[(&str, Option<i64>)]) -> Value {
    let lines =
        Vec::from_iter(lines.iter().map(|(sku, units)| json!({"sku": sku, "units": units})));
    json!({"at": millis("2024-03-01T12:00:00Z"), "order": id, "lines": lines})
}

fn sold(setup: &Setup) -> Vec<Row> {
    setup.database.rows("SELECT sku, \"lines\", total, \"last\" FROM sold ORDER BY sku")
}

fn accounts(setup: &Setup) -> Row {
    let sql = "SELECT events_read, events_counted, events_filtered, events_rejected FROM tallyfold_progress";
    setup.database.rows(sql).remove(0)
}

fn each_line_of_an_order_has_its_own_fate_and_is_retried_once(engine: Engine) {
    let setup = Setup::new(engine, 1, ORDERS);
    let batch =
        json!([order("3", &[("pen", Some(4))]), order("4", &[("ink", None), ("pen", Some(2))])]);
    setup.topic.send(
        [
            order("1", &[("pen", Some(1)), ("ink", None), ("gift", Some(1)), ("ink", Some(3))]),
            order("2", &[]),
            batch,
        ]
        .map(|payload| Event::encoded(payload.to_string(), json!({}))),
    );
    setup.config.catch_up();
    assert_eq!(sold(&setup), [["ink", "1", "3", "3"], ["pen", "3", "7", "2"]]);
    assert_eq!(accounts(&setup), ["8", "4", "2", "2"]);
    setup.config.run(&["rejects", "list"]).exits(0).says(&["/0@2[1]", "units"]);
    setup.config.run(&["rejects", "retry"]).exits(0).says(&["0 counted", "2 still rejected"]);

    let mended = setup.config.with(MENDED);
    mended.run(&["rejects", "retry"]).exits(0).says(&["2 counted", "0 still rejected"]);
    mended.run(&["rejects", "retry"]).exits(0).says(&["0 counted"]);
    let right = [["ink", "3", "203", "100"], ["pen", "3", "7", "2"]];
    assert_eq!(sold(&setup), right);
    assert_eq!(accounts(&setup), ["8", "6", "2", "0"]);
    mended.run(&["verify"]).exits(0);
    setup.database.execute("DELETE FROM sold");
    mended.run(&["rebuild", "sold", "--yes"]).exits(0);
    assert_eq!(sold(&setup), right);
}

fn a_line_that_the_database_refuses_costs_no_other(engine: Engine) {
    let setup = Setup::new(engine, 1, ORDERS);
    setup.config.catch_up();
    setup.database.execute("ALTER TABLE sold ADD CONSTRAINT known CHECK (sku <> 'stray')");
    let line = |n| (if n % 40 == 7 { "stray" } else { "pen" }, Some(1).filter(|_| n % 10 != 3));
    setup.topic.send([Event::json(order("1", &Vec::from_iter((0..100).map(line))))]);
    setup.config.catch_up();
    assert_eq!(sold(&setup), [["pen", "87", "87", "1"]]);
    assert_eq!(accounts(&setup), ["100", "87", "0", "13"]);
    setup.config.run(&["verify"]).exits(0);

    let mended = setup.config.with(MENDED);
    mended.run(&["rejects", "retry"]).exits(0).says(&["10 counted", "3 still rejected", "known"]);
    setup.database.execute("ALTER TABLE sold DROP CONSTRAINT known");
    mended.run(&["rejects", "retry"]).exits(0).says(&["3 counted", "0 still rejected"]);
    assert_eq!(sold(&setup), [["pen", "97", "1087", "1"], ["stray", "3", "3", "1"]]);
    mended.run(&["verify"]).exits(0);
}

#[test]
fn an_order_that_is_sent_twice_repeats_as_a_whole_also_in_a_retry() {
    let mut setup = Setup::new(Engine::Postgres, 1, ORDERS);
    let repeats = "rollups.sold.repeats = { by = ['order'], window = '1h', drop = true }";
    setup.config = setup.config.with(repeats);
    let twice = order("1", &[("ink", None), ("pen", Some(1)), ("pen", Some(2))]);
    setup.topic.send([(); 2].map(|()| Event::json(twice.clone()).key("1")));
    setup.config.catch_up();
    assert_eq!(sold(&setup), [["pen", "2", "3", "2"]]);

    let mended = setup.config.with(MENDED);
    mended.run(&["rejects", "retry"]).exits(0).says(&["1 counted", "1 filtered"]);
    assert_eq!(sold(&setup), [["ink", "1", "100", "100"], ["pen", "2", "3", "2"]]);
    mended.run(&["verify"]).exits(0);
}

#[test]
fn the_elements_of_a_record_whose_bytes_are_gone_are_not_retried() {
    let setup = Setup::new(Engine::Postgres, 1, ORDERS);
    setup.topic.send([Event::json(order("1", &[("ink", None), ("pen", None)]))]);
    setup.config.catch_up();
    setup.database.execute("UPDATE tallyfold_rejects SET payload = NULL, kept_since = NULL");
    let retried = setup.config.with(MENDED).run(&["rejects", "retry"]);
    retried.exits(0).says(&["0 counted", "0 still rejected", "2 whose bytes are no longer kept"]);
}
