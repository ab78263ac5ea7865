//! Events that the database refuses, and tables that refuse everything.

use serde_json::json;

use crate::support::*;
use crate::{on_databases, on_every_database};

on_every_database!(an_event_that_breaks_a_constraint_is_rejected_alone_and_can_be_retried);
on_databases!([mysql Mysql, mariadb Mariadb]: what_a_small_packet_cannot_hold_stops_nothing);
on_databases!([postgres Postgres, mysql Mysql]: a_null_is_blamed_on_its_event_only_in_a_measure);

const NOTES: &str = r#"
streams.events.fields.note = "text?"
rollups.daily.measures.note = "max(note)"
"#;

fn call(customer: &str) -> Event {
    Event::json(json!({"at": millis("2024-03-01T12:00:00Z"), "customer": customer, "bytes": 1}))
}

/// A call with a note that no database can compress.
fn noted(customer: &str, bytes: usize) -> Event {
    let mut fields = call(customer).fields();
    fields["note"] =
        String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes)).into();
    Event::json(fields)
}

fn with_notes(topic: Topic, database: Database) -> Setup {
    let mut setup = Setup::of(topic, database, USAGE);
    setup.config = setup.config.with(NOTES);
    setup.config.catch_up();
    setup
}

fn an_event_that_breaks_a_constraint_is_rejected_alone_and_can_be_retried(engine: Engine) {
    let repeats = "rollups.daily.repeats = { by = ['bytes'], window = '1s', partitioned = true }
                   rollups.daily.measures.firsts = 'count(*) filter (where not is_repeat)'";
    let mut setup = Setup::new(engine, 3, USAGE);
    setup.config = setup.config.with(repeats).with("rollups.daily.repeats.grace = '4d'");
    let ddl = setup.config.run(&["ddl", "--offline"]).exits(0).stdout;
    let start = ddl.rfind("CREATE TABLE").unwrap();
    let checked = ddl[start..].replacen(
        "PRIMARY KEY",
        "CONSTRAINT known CHECK (customer <> 'stranger'), PRIMARY KEY",
        1,
    );
    setup.database.execute(&format!("{}{checked}", &ddl[..start]));
    let stranger = |n| {
        let mut fields = usage(n).fields();
        fields["customer"] = "stranger".into();
        Event::json(fields).rejected("known")
    };
    let is_stranger = |n| n == 0 || n % 499 == 7 || (1500..1506).contains(&n) || n == 2999;
    setup.topic.send((0..3000).map(|n| if is_stranger(n) { stranger(n) } else { usage(n) }));
    setup.config.catch_up();
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0);
    setup.config.run(&["rejects", "retry"]).exits(0).says(&[
        "0 counted",
        "13 still rejected",
        "known",
    ]);

    setup.database.execute(match engine {
        Engine::Sqlite => {
            "PRAGMA writable_schema = ON;
             UPDATE sqlite_schema SET sql = replace(sql, 'stranger', 'nobody') WHERE name = 'daily'"
        }
        _ => "ALTER TABLE daily DROP CONSTRAINT known",
    });
    setup.config.run(&["rejects", "retry"]).exits(0).says(&["13 counted"]);
    assert_eq!(setup.database.number("SELECT sum(calls) FROM daily"), 3000);
    setup.config.run(&["verify"]).exits(0);
}

#[test]
fn a_value_too_large_for_a_users_index_is_rejected_alone_while_the_service_runs() {
    let setup = with_notes(Topic::new(&setting("KAFKA"), 2), Database::new(Engine::Postgres));
    setup.database.execute("CREATE INDEX ON daily (note)");
    let service = setup.config.start();
    setup.send(500);
    // The second has no note. A greater one would hide the first from the database.
    setup.topic.send([noted("long", 6000).rejected("index"), call("long")]);
    setup.send(500);
    setup.assert_exact();
    service.stop().says(&["daily", "will be rejected"]);
}

fn what_a_small_packet_cannot_hold_stops_nothing(engine: Engine) {
    let name = format!("{engine:?}");
    let server = Servers::start(&[], &[&name.to_lowercase()]);
    let url = server.setting(&name.to_uppercase());
    Database::existing(engine, &url).execute("SET GLOBAL max_allowed_packet = 1048576");
    let setup = with_notes(Topic::new(&setting("KAFKA"), 2), Database::on_server(engine, &url));
    setup.send(100);
    setup.topic.send([
        Event::bad("x".repeat(5 << 20), "JSON"),
        noted("largest", 1 << 20).rejected("max_allowed_packet"),
    ]);
    setup.topic.send((0..40).map(|n| noted(&format!("large-{n}"), 100_000)));
    setup.topic.send((0..40).map(|_| Event::bad("x".repeat(100_000), "JSON")));
    setup.config.catch_up();
    setup.assert_exact();
    assert_eq!(setup.database.number("SELECT count(kept_since) FROM tallyfold_rejects"), 40);
}

fn a_null_is_blamed_on_its_event_only_in_a_measure(engine: Engine) {
    let setup = with_notes(Topic::new(&setting("KAFKA"), 1), Database::new(engine));
    setup.database.execute(match engine {
        Engine::Postgres => "ALTER TABLE daily ALTER note SET NOT NULL",
        _ => "ALTER TABLE daily MODIFY note MEDIUMTEXT NOT NULL",
    });
    setup.topic.send([noted("a", 5), call("b").rejected("note"), noted("c", 5)]);
    setup.config.catch_up();
    setup.assert_exact();

    setup.database.execute("ALTER TABLE daily ADD region integer NOT NULL DEFAULT 1");
    setup.database.execute("ALTER TABLE daily ALTER region DROP DEFAULT");
    setup.topic.send([noted("d", 5)]);
    setup.config.run(&["run", "--until-caught-up"]).exits(1).says(&["daily", "region"]);
    assert_eq!(setup.events_read("daily"), 3);
}

#[test]
fn a_missing_table_partition_holds_the_rollup_and_rejects_nothing() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let ddl = setup.config.run(&["ddl", "--offline"]).exits(0).stdout;
    let at = ddl.rfind("WITH (fillfactor = 50)").unwrap();
    setup.database.execute(&format!("{}PARTITION BY RANGE (bucket); COMMIT", &ddl[..at]));
    setup.send(100);
    let _service = setup.config.start();
    assert_contains(&setup.wait_until_stopped("daily", 0), "no partition");
    assert_eq!(setup.events_read("daily"), 0);

    setup.database.execute("CREATE TABLE rest PARTITION OF daily DEFAULT");
    setup.assert_exact();
}

#[test]
fn a_run_of_refused_events_stops_the_rollup_like_any_run_of_rejects() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config.catch_up();
    setup.database.execute("ALTER TABLE daily ADD CONSTRAINT closed CHECK (calls < 0)");
    setup.send(100);
    let config = setup.config.with("rejects.max_in_a_row = 5");
    config.run(&["run", "--until-caught-up"]).exits(1).says(&["5 events in a row", "closed"]);
    assert_eq!(setup.events_read("daily"), 5);
}
