//! Two deployments in one consumer group, and what only looks like that.

use std::collections::HashSet;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::*;

crate::on_every_database!(
    a_second_deployment_in_the_group_is_refused,
    a_process_records_its_end_and_old_rows_are_deleted,
);

const REFUSAL: [&str; 2] = ["another database", "`kafka.group`"];
const REBALANCES: &str = "tallyfold_rebalances_total";

/// Waits until the group's offsets have shown this many different heartbeats.
fn wait_for_marks(setup: &Setup, config: &Config, count: usize) {
    let consumer: BaseConsumer =
        client(&setup.topic.brokers).set("group.id", config.group()).create().unwrap();
    let mut seen = HashSet::new();
    wait_until("heartbeats in the group's offsets", || {
        let mut first = TopicPartitionList::new();
        first.add_partition(&setup.topic.name, 0);
        let committed = consumer.committed_offsets(first, patience()).unwrap();
        let mark = committed.elements()[0].metadata().to_owned();
        seen.extend((!mark.is_empty()).then_some(mark));
        seen.len() >= count
    });
}

fn start_and_count(setup: &Setup, config: &Config) -> Process {
    let service = config.start();
    setup.send(100);
    setup.wait_until_read();
    wait_for_marks(setup, config, 1);
    service
}

/// `other` is refused, and the service that runs never notices.
fn assert_refused(setup: &Setup, service: &Process, other: &Config) {
    let rebalances = service.metric(REBALANCES);
    let (check, run) = (Process::spawn(other.command(&["check"])), other.start());
    run.wait().exits(2).says(&REFUSAL).says(&[&setup.topic.name]);
    check.wait().exits(1).says(&REFUSAL);
    assert_eq!(service.metric(REBALANCES), rebalances);
    setup.config.run(&["check"]).exits(0);
    setup.send(100);
    setup.assert_exact();
}

fn a_second_deployment_in_the_group_is_refused(engine: Engine) {
    let (setup, database) = (Setup::new(engine, 2, USAGE), Database::new(engine));
    let service = start_and_count(&setup, &setup.config);
    assert_refused(&setup, &service, &setup.config.with_database(&database.url));
}

#[test]
fn a_second_deployment_is_refused_under_kip_848_and_with_a_client_id() {
    let (setup, database) = (Setup::new(Engine::Postgres, 2, USAGE), Database::new(Engine::Sqlite));
    let config = setup.config.without(&["kafka", "properties"]);
    let config = config.with_kafka(&[("group.protocol", "consumer"), ("client.id", "billing")]);
    let service = start_and_count(&setup, &config);
    assert_refused(&setup, &service, &config.with_database(&database.url));
}

#[test]
fn a_copy_of_the_database_does_not_pass_for_the_original() {
    let setup = Setup::new(Engine::Sqlite, 2, USAGE);
    let service = start_and_count(&setup, &setup.config);
    let copy = setup.config.folder().join("staging.db");
    setup.database.execute(&format!("VACUUM INTO '{}'", copy.display()));
    // The third is sure to be newer than the copy.
    wait_for_marks(&setup, &setup.config, 3);
    let staging = setup.config.with_database(&format!("sqlite://{}", copy.display()));
    assert_refused(&setup, &service, &staging);
}

#[test]
fn of_two_deployments_that_start_together_one_stays_and_counts_everything() {
    for partitions in [1, 4] {
        let mut setup = Setup::new(Engine::Postgres, partitions, USAGE);
        let database = Database::new(Engine::Postgres);
        setup.send(100);
        let mut both = [setup.config.start(), setup.config.with_database(&database.url).start()];
        wait_until("one to leave", || both.iter_mut().any(|process| !process.is_running()));
        if !both[0].is_running() {
            both.reverse();
            setup.database = database;
        }
        let [stayed, left] = both;
        left.wait().exits(2).says(&REFUSAL);
        setup.send(100);
        setup.assert_exact();
        stayed.stop();
    }
}

#[test]
fn deployments_on_different_topics_may_share_a_group() {
    let (first, second) =
        (Setup::new(Engine::Sqlite, 2, USAGE), Setup::new(Engine::Sqlite, 2, USAGE));
    let config = second.config.with(&format!("kafka.group = '{}'", first.config.group()));
    let services = [start_and_count(&first, &first.config), start_and_count(&second, &config)];
    config.run(&["check"]).exits(0);
    for (setup, service) in [first, second].iter().zip(services) {
        setup.send(100);
        setup.assert_exact();
        service.stop();
    }
}

#[test]
fn a_crashed_process_is_no_stranger_to_a_new_database() {
    let mut setup = Setup::new(Engine::Postgres, 2, USAGE);
    let crashed = start_and_count(&setup, &setup.config);
    crashed.kill();
    setup.database = Database::new(Engine::Postgres);
    setup.config.with_database(&setup.database.url).catch_up();
    setup.assert_exact();
}

#[test]
fn a_process_that_is_cut_off_from_a_restored_database_is_no_stranger() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let cut_off = start_and_count(&setup, &setup.config.with_database(&proxy.address));
    proxy.set(Fault::Down);
    setup.database.execute("DELETE FROM tallyfold_processes");

    let successor = setup.config.start();
    successor.wait_for_partitions(1);
    proxy.set(Fault::None);
    setup.send(100);
    setup.assert_exact();
    cut_off.stop();
    successor.stop();
}

fn a_process_records_its_end_and_old_rows_are_deleted(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let rows =
        || setup.database.rows("SELECT kafka_group, rollups, has_ended FROM tallyfold_processes");
    let service = setup.config.start();
    let running = "SELECT id FROM tallyfold_processes WHERE NOT has_ended";
    let wait_for_row = || {
        wait_until("its row", || setup.database.try_rows(running).is_ok_and(|rows| rows.len() == 1))
    };
    wait_for_row();
    service.stop();
    assert_eq!(rows(), [[setup.config.group(), r#"["daily"]"#, "1"]]);

    setup
        .database
        .execute("UPDATE tallyfold_processes SET heartbeat_at = '2024-03-01 00:00:00.000000'");
    let _service = setup.config.start();
    wait_for_row();
    assert_eq!(rows().len(), 1);
}
