//! Who may store a definition while others run, and starting over on a dropped table.

use crate::damage::ten_days_of_which_one_is_left;
use crate::support::*;

crate::on_every_database!(
    advice_and_commands_that_lose_history_say_how_much,
    commands_store_no_definition_that_would_stop_the_service,
    an_old_process_does_not_put_back_a_measure_that_a_rebuild_removed,
    a_second_configuration_does_not_take_over_an_empty_rollup,
    a_refill_keeps_its_start_offsets_however_it_is_cut_short,
);

fn advice_and_commands_that_lose_history_say_how_much(engine: Engine) {
    let setup = ten_days_of_which_one_is_left(engine);
    let (changed, history) =
        (setup.config.with("rollups.daily.group_by = []"), "10 buckets (2024-03-01 to 2024-03-10)");
    let refusal =
        changed.run(&["run", "--until-caught-up"]).exits(2).says(&[history, "only what Kafka"]);
    assert!(!refusal.text().contains("drop"), "{}", refusal.text());

    setup.database.execute("ALTER TABLE daily RENAME TO daily_old");
    changed
        .run(&["rebuild", "daily", "--dry-run"])
        .exits(0)
        .says(&[history, "nothing was written"]);
    assert!(!setup.database.has_table("daily"));
    changed.run(&["rebuild", "daily"]).exits(0).says(&[history, "now has 1 bucket (2024-03-10)"]);
    assert_eq!(setup.database.rows("SELECT calls FROM daily"), [["100"]]);
}

fn commands_store_no_definition_that_would_stop_the_service(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let service = setup.config.start();
    service.wait_for_partitions(1);
    setup.send(20);
    setup.wait_until_read();
    let wider = setup.config.with("rollups.daily.measures.most = 'max(bytes)'");
    for command in [&["rebuild", "daily"][..], &["rejects", "retry"]] {
        wider.run(command).exits(2).says(&["deploy this configuration first"]);
    }
    setup.send(20);
    setup.assert_exact();

    service.stop();
    wider.run(&["rebuild", "daily"]).exits(0);
    assert_eq!(setup.database.number("SELECT count(*) - count(most) FROM daily"), 0);
}

fn an_old_process_does_not_put_back_a_measure_that_a_rebuild_removed(engine: Engine) {
    let mut setup = Setup::new(engine, 1, USAGE);
    let old = setup.config.start();
    setup.send(20);
    setup.wait_until_read();
    setup.database.execute("DROP TABLE daily");
    setup.config = setup.config.without(&["rollups", "daily", "measures", "last"]);
    setup.config.run(&["rebuild", "daily"]).exits(0);
    old.wait_for_log(&["another definition after this process started"]);
    old.stop();

    setup.send(20);
    setup.config.catch_up();
    setup.assert_exact();
}

fn a_second_configuration_does_not_take_over_an_empty_rollup(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let service = setup.config.start();
    service.wait_for_partitions(1);
    let topic = Topic::new(&setting("KAFKA"), 1);
    let on_another_topic = setup.config.with(&format!("streams.events.topic = '{}'", topic.name));
    let in_another_group =
        setup.config.with("kafka.group = 'other'\nrollups.daily.bucket = 'week'");
    for second in [on_another_topic, in_another_group] {
        second
            .run(&["run", "--until-caught-up"])
            .exits(2)
            .says(&["in use by another configuration"]);
        second.run(&["migrate", "daily"]).exits(2).says(&["--yes"]);
    }
    setup.send(20);
    setup.assert_exact();
}

#[test]
fn a_deploy_may_change_an_empty_rollup_and_migrate_may_move_it_to_another_topic() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    let wrong = Topic::new(&setting("KAFKA"), 1);
    let mistaken = setup.config.with(&format!("streams.events.topic = '{}'", wrong.name));
    let first = mistaken.start();
    first.wait_for_partitions(1);
    let second = mistaken.with("rollups.daily.bucket = 'hour'").start();
    second.wait_for_log(&["started"]);

    setup.config = setup.config.with("rollups.daily.bucket = 'week'");
    setup.config.run(&["migrate", "daily", "--yes"]).exits(0);
    let _third = setup.config.start();
    setup.send(20);
    setup.assert_exact();
}

fn a_refill_keeps_its_start_offsets_however_it_is_cut_short(engine: Engine) {
    let setup = Setup::new(engine, 2, &format!("{USAGE}start = 'latest'"));
    setup.send(50);
    setup.config.catch_up();
    setup.topic.revise(Vec::clear);
    setup.topic.send((50..100).map(usage));
    setup.config.catch_up();
    setup.database.execute("DROP TABLE daily");
    // It ends between forgetting the old totals and making the new table.
    setup.config.with("database.manage_tables = false").run(&["rebuild", "daily"]).exits(2);
    setup.config.catch_up();
    assert_eq!(setup.events_read("daily"), 50);
    setup.assert_exact();
}
