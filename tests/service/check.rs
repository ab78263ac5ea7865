//! `check` finds what would hurt, and writes nothing.

use serde_json::json;

use crate::on_databases;
use crate::support::{
    Config, Database, Engine, Event, Setup, Topic, USAGE, assert_contains, setting, unique_name,
    usage,
};

on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb, sqlite Sqlite]:
    a_sound_setup_passes_and_is_left_as_it_was,
    a_generated_column_of_the_users_is_no_problem,
);
on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]: missing_rights_are_problems);

fn a_sound_setup_passes_and_is_left_as_it_was(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    setup.send(300);
    setup.config.run(&["check"]).exits(0).says(&["300 would be counted", "rows a second"]);
    assert!(!setup.database.has_table("tallyfold_rollups"));
    assert_eq!(setup.topic.committed_offsets(setup.config.group()), [None, None]);

    setup.config.catch_up();
    assert_eq!(setup.config.run(&["check", "--json"]).exits(0).json()["ok"], true);
    let changed = setup.config.with("rollups.daily.bucket = 'hour'");
    changed.run(&["check"]).exits(1).says(&["another definition"]);
    setup.assert_exact();
}

fn a_generated_column_of_the_users_is_no_problem(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.send(20);
    setup.config.catch_up();
    let kind = match engine {
        Engine::Postgres => "STORED",
        Engine::Sqlite => "VIRTUAL",
        _ => "STORED FIRST",
    };
    setup.database.execute(&format!(
        "ALTER TABLE daily ADD COLUMN cents bigint GENERATED ALWAYS AS (calls * 3) {kind}"
    ));
    setup.config.run(&["check"]).exits(0).says(&["has the rights needed"]);
    setup.send(20);
    setup.config.catch_up();
    assert_eq!(setup.database.number("SELECT sum(cents) FROM daily"), 120);
}

fn missing_rights_are_problems(engine: Engine) {
    let Setup { config, database, topic: _topic } = Setup::new(engine, 1, USAGE);
    let limited = config.with_database(&database.create_user());
    let name = &database.name;
    let grant = |rights| {
        let tables = match engine.is_mysql() {
            true => format!("{name}.*"),
            false => "ALL TABLES IN SCHEMA public".into(),
        };
        database.execute(&format!("GRANT {rights} ON {tables} TO {name}"));
    };
    grant("SELECT");
    limited.run(&["check"]).exits(1).says(&["can't create tables"]);
    limited
        .with("database.manage_tables = false")
        .run(&["check"])
        .exits(1)
        .says(&["tallyfold ddl"]);
    config.catch_up();
    grant("SELECT, INSERT, UPDATE");
    limited.run(&["check"]).exits(1).says(&["can't read and change daily"]);
    grant("DELETE");
    limited.run(&["check"]).exits(0);
}

#[test]
fn mistakes_about_the_events_are_named() {
    let setup = Setup::new(Engine::Sqlite, 2, USAGE);
    setup.send(200);
    let check = |change: &str| setup.config.with(change).run(&["check"]);
    check("streams.events.fields.at = 'timestamp_us'").exits(1).says(&["100.0%", "timestamp_ms"]);
    check("streams.events.fields.at = 'timestamp_s'").exits(1).says(&["timestamp_ms"]);
    check("streams.events.fields.bytes = { type = 'int?', from = 'byts' }")
        .exits(0)
        .says(&["bytes is absent", "the events have `bytes`"]);
    check("rollups.daily.repeats = { by = ['customer'], window = '1s' }")
        .exits(1)
        .says(&["no key", "partitioned = true"]);
    check("rollups.daily.repeats = { by = ['customer'], window = '1s', partitioned = true }")
        .exits(1)
        .says(&["another partition"]);
    check("streams.events.topic = 'no-such-topic'").exits(1).says(&["does not exist"]);
}

#[test]
fn digits_that_a_scale_would_cut_are_warned_of() {
    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    let call = |bytes| json!({"at": 1_709_251_200_000_i64, "customer": "a", "bytes": bytes});
    setup.topic.send(["0.5", "0.0625"].map(|bytes| Event::json(call(bytes))));
    let check = |scale| {
        let config =
            setup.config.with(&format!("streams.events.fields.bytes = 'decimal(9,{scale})'"));
        config.run(&["check", "--json"]).exits(0).json().to_string()
    };
    assert_contains(&check(2), "rounds away digits in 1 of 2 events, as in 0.0625");
    assert!(!check(4).contains("rounds away"));
}

#[test]
fn every_topic_of_a_stream_is_tried() {
    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    setup.send(10);
    let second = Topic::new(&setting("KAFKA"), 1);
    let call = |bytes| json!({"at": 1_709_251_200_000_i64, "customer": "a", "bytes": bytes, "plan": "free"});
    second.send([Event::json(json!([call("1"), call("many")]))]);
    let (first, second) = (&setup.topic.name, &second.name);
    let config = setup.config.without(&["streams", "events", "topic"]).with(&format!(
        "streams.events.topics = ['no-such-topic', '{first}', '{second}']
         streams.events.fields.plan = 'text?'
         streams.events.fields.region = 'text?'"
    ));
    let findings = config.run(&["check", "--json"]).exits(1).json().to_string();
    assert!(!findings.contains("plan is absent"), "{findings}");
    config.run(&["check"]).exits(1).says(&[
        "no-such-topic does not exist",
        &format!("daily on {first}: of 10 sampled events, 10 would be counted"),
        &format!(
            "daily on {second}: 50.0% would be rejected, as at partition 0, offset 0, element 1"
        ),
        "region is absent or null in all 12 events",
    ]);
}

#[test]
fn a_computed_identity_is_looked_for_on_other_partitions() {
    let setup = Setup::new(Engine::Sqlite, 2, USAGE);
    let call = |customer| json!({"at": 1_709_251_200_000_i64, "customer": customer, "bytes": 1});
    setup.topic.send([Event::json(call("a")).partition(0), Event::json(call("A")).partition(1)]);
    let config = setup.config.with(
        "streams.events.fields.name = { expr = 'upper(customer)' }
         rollups.daily.repeats = { by = ['name'], window = '1s', partitioned = true }",
    );
    config.run(&["check"]).exits(1).says(&["another partition"]);
}

#[test]
fn counting_a_compacted_topic_is_warned_of() {
    let compact = [("cleanup.policy", "compact")];
    let topic = Topic::named(&setting("KAFKA"), &unique_name(), 1, &compact);
    topic.send([usage(0).key("a")]);
    let setup = Setup::of(topic, Database::new(Engine::Sqlite), USAGE);
    setup.config.run(&["check"]).exits(0).says(&["warning", "is compacted"]);
}

#[test]
fn offline_it_needs_only_the_file() {
    let config = Config::new(USAGE).with("streams.events.topic = 't'").with_database("${NOT_SET}");
    config.run(&["check", "--offline"]).exits(0).says(&["is valid"]);
    let misspelt = config.with("rollups.daily.group_by = ['custmer']");
    assert_eq!(misspelt.run(&["check", "--offline", "--json"]).exits(2).json()["ok"], false);
}

#[test]
fn only_postgres_refuses_its_system_columns() {
    let config = Config::new(USAGE)
        .with("streams.events.topic = 't'\nrollups.daily.measures.xmin = 'min(bytes)'");
    let check = |url| config.with_database(url).run(&["check", "--offline"]);
    check("postgres://localhost/totals").exits(2).says(&["`xmin`", "system column"]);
    check("mysql://localhost/totals").exits(0);
}
