//! Probes, metrics and `status` while some partition is not being stored.

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql]: a_read_only_database_is_not_up);
on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]: a_full_database_is_not_up);

const LAG: &str = "tallyfold_lag_offsets";
const FRESHNESS: &str = "tallyfold_freshness_seconds";
const STOPPED: &str = "tallyfold_stopped_partitions";

fn up(service: &str) -> String {
    format!("tallyfold_service_up{{service=\"{service}\"")
}

#[track_caller]
fn wait_for_trouble(process: &Process, service: &str, trouble: &str) {
    retry(trouble, || {
        let (code, text) = process.get("/readyz");
        let is_shown = code == 503 && text.contains(trouble) && process.metric(&up(service)) == 0.0;
        is_shown.then_some(()).ok_or(text)
    });
}

#[track_caller]
fn wait_until_well(process: &Process) {
    retry("readiness", || {
        Some(process.get("/readyz")).filter(|it| it.0 != 200).map_or(Ok(()), Err)
    });
    assert_eq!([process.metric(&up("kafka")), process.metric(&up("database"))], [1.0, 1.0]);
    process.wait_for_metric(LAG, |lag| lag == 0.0);
    process.wait_for_metric(STOPPED, |stopped| stopped == 0.0);
}

/// Well past the age of an idle partition that is being stored.
#[track_caller]
fn wait_until_stale(process: &Process) {
    process.wait_for_metric(FRESHNESS, |seconds| seconds > 5.0);
}

fn start_and_count(setup: &Setup, config: &Config) -> Process {
    let service = config.start();
    setup.send(10);
    setup.wait_until_read();
    wait_until_well(&service);
    service
}

#[track_caller]
fn status(config: &Config, code: i32) -> Value {
    config.run(&["status", "--json"]).exits(code).json()["rollups"][0].take()
}

#[test]
fn a_process_that_lacks_a_right_in_kafka_is_neither_ready_nor_fresh() {
    let broker = Servers::broker();
    let topic = Topic::new(&broker.setting("KAFKA"), 2);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    let allow = |user: &str, operation: &str, resources: &[&str]| {
        let output = std::process::Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", setting("KAFKA_JARS"))])
            .args(["org.apache.kafka.tools.AclCommand", "--bootstrap-server", &setup.topic.brokers])
            .args(["--add", "--allow-principal", user, "--operation", operation])
            .args(resources)
            .output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    };
    let both = ["--group", setup.config.group(), "--topic", &setup.topic.name];
    let (group, topic) = both.split_at(2);
    let config = setup.config.with_brokers(&broker.setting("KAFKA_SASL")).with_kafka(&[
        ("security.protocol", "SASL_SSL"),
        ("ssl.ca.location", &format!("{}/ca.pem", broker.setting("CERTS"))),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "tallyfold"),
        ("sasl.password", &broker.setting("PASSWORD")),
    ]);
    setup.send(40);

    allow("User:other", "Read", group);
    let service = config.start();
    let (check, job) = (config.command(&["check"]), config.command(&["run", "--until-caught-up"]));
    let [check, job] = [check, job].map(Process::spawn);
    wait_for_trouble(&service, "kafka", "consumer group");
    service.wait_for_metric(LAG, |lag| lag == 40.0);
    wait_until_stale(&service);
    check.wait().exits(1).says(&["grant Read on the group"]);
    job.wait().exits(1).says(&["grant Read on the group"]);

    allow("User:tallyfold", "Describe", &both);
    config.run(&["run", "--until-caught-up"]).exits(1).says(&["grant Read on the group"]);
    wait_for_trouble(&service, "kafka", "consumer group");

    allow("User:tallyfold", "Read", group);
    wait_for_trouble(&service, "kafka", "read a topic");
    service.wait_for_metric(LAG, |lag| lag == 40.0);

    allow("User:tallyfold", "Read", topic);
    setup.assert_exact();
    wait_until_well(&service);
}

#[test]
fn a_process_that_the_group_turns_away_is_not_ready() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    setup.send(40);
    setup.topic.delete_before(0, 5);
    let service = setup.config.with_kafka(&[("session.timeout.ms", "500")]).start();
    wait_for_trouble(&service, "kafka", "consumer group");
    service.wait_for_log(&["help", "session.timeout.ms"]);
    service.wait_for_metric(LAG, |lag| lag == 35.0);
}

#[test]
fn a_process_with_no_partition_to_own_is_ready_under_both_protocols() {
    for protocol in ["classic", "consumer"] {
        let setup = Setup::new(Engine::Postgres, 1, USAGE);
        let config = setup.config.without(&["kafka", "properties"]);
        let config = config.with_kafka(&[("group.protocol", protocol)]);
        let (_owner, spare) = (start_and_count(&setup, &config), config.start());
        wait_until_well(&spare);
    }
}

#[test]
fn a_deleted_topic_shows_as_stopped_until_its_successor_is_accepted() {
    let setup = Setup::new(Engine::Postgres, 3, USAGE);
    let config = setup.config.with_kafka(&[("topic.metadata.refresh.interval.ms", "500")]);
    let service = start_and_count(&setup, &config);
    assert!(setup.topic.delete());
    wait_for_trouble(&service, "kafka", "topic does not exist");
    service.wait_for_metric(STOPPED, |stopped| stopped == 3.0);
    wait_until_stale(&service);
    assert_eq!(status(&config, 1)["state"], "stopped");
    config.run(&["status"]).exits(1).says(&["3 of 3 partitions", "does not exist"]);

    let smaller = Topic::named(&setup.topic.brokers, &setup.topic.name, 1, &[]);
    smaller.send((0..7).map(usage));
    service.wait_for_metric(LAG, |lag| lag == 7.0);
    service.wait_for_metric(STOPPED, |stopped| stopped == 1.0);
    config.run(&["accept-gap", "daily"]).exits(0);
    setup.wait_for_events("daily", 17);
    wait_until_well(&service);
    assert_eq!(status(&config, 0)["lag"], 0);
}

fn a_read_only_database_is_not_up(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let (service, name) = (start_and_count(&setup, &setup.config), &setup.database.name);
    let set_read_only = |flag: u8| {
        setup.database.execute(&match engine.is_mysql() {
            true => format!("ALTER DATABASE {name} READ ONLY = {flag}"),
            false => format!("ALTER DATABASE {name} SET default_transaction_read_only = {flag}"),
        });
        if !engine.is_mysql() {
            setup.database.execute(&format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE datname = '{name}' AND pid <> pg_backend_pid()"
            ));
        }
    };
    set_read_only(1);
    // It shows with no event to store, and in a process that starts meanwhile.
    wait_for_trouble(&service, "database", "no writes");
    let later = setup.config.start();
    wait_for_trouble(&later, "database", "no writes");
    wait_until_stale(&later);
    later.stop();
    setup.send(30);
    service.wait_for_metric(LAG, |lag| lag == 30.0);
    assert_eq!(service.get("/readyz").0, 503);

    set_read_only(0);
    setup.assert_exact();
    wait_until_well(&service);
}

/// Only new rows of totals find no room, as on a disk whose files have some to spare.
fn a_full_database_is_not_up(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let service = start_and_count(&setup, &setup.config);
    setup.database.execute(match engine.is_mysql() {
        true => "CREATE TRIGGER no_room BEFORE INSERT ON daily FOR EACH ROW
                 SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'The table is full'",
        false => "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                  CREATE TRIGGER no_room BEFORE INSERT ON daily FOR EACH ROW EXECUTE FUNCTION no_room()",
    });
    setup.send(30);
    wait_for_trouble(&service, "database", "no writes");
    wait_until("the totals to grow stale", || {
        assert_eq!(service.get("/readyz").0, 503);
        service.metric(FRESHNESS) > 5.0
    });
    assert_eq!(service.metric(LAG), 30.0);

    let place = if engine.is_mysql() { "" } else { "ON daily" };
    setup.database.execute(&format!("DROP TRIGGER no_room {place}"));
    setup.assert_exact();
    wait_until_well(&service);
}

#[test]
fn rollups_that_only_some_processes_have_show_what_nobody_counts() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let other = setup.config.without(&["rollups", "daily"]);
    let other = other.with("rollups.all = { stream = 'events', measures.calls = 'count(*)' }");
    let processes = [setup.config.start(), other.start()];
    processes.iter().for_each(|process| process.wait_for_partitions(1));
    setup.send(40);
    for (process, config) in processes.iter().zip([&setup.config, &other]) {
        process.wait_for_metric(LAG, |lag| lag == 20.0);
        wait_until_stale(process);
        assert_eq!(status(config, 0)["lag"], 20);
    }
}

#[test]
fn lag_summed_over_processes_counts_each_partition_once_whoever_owns_it() {
    let setup = Setup::new(Engine::Postgres, 3, USAGE);
    let idle = setup.config.with("flush.interval = '1h'");
    let processes = [idle.start(), idle.start()];
    // Like a process of an earlier release, it commits offsets with no mark.
    let unmarked: BaseConsumer = client(&setup.topic.brokers)
        .set("group.id", setup.config.group())
        .set("partition.assignment.strategy", "cooperative-sticky")
        .set("auto.offset.reset", "earliest")
        .set("auto.commit.interval.ms", "100")
        .set("heartbeat.interval.ms", "200")
        .create()
        .unwrap();
    unmarked.subscribe(&[&setup.topic.name]).unwrap();
    setup.send(60);
    retry("each to own one partition, and the oldest to report the third", || {
        while unmarked.poll(std::time::Duration::ZERO).is_some() {}
        let figures = |it: &Process| (it.metric("tallyfold_assigned_partitions"), it.metric(LAG));
        match processes.each_ref().map(figures) {
            [(1.0, 20.0), (1.0, 40.0)] | [(1.0, 40.0), (1.0, 20.0)] => Ok(()),
            figures => Err(figures),
        }
    });
    setup.config.run(&["check"]).exits(0);
}
