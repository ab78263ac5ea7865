//! Several instances that share a topic.

use serde_json::json;

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]:
    a_member_frozen_inside_its_transaction_does_not_block_its_successor,
    members_that_flush_the_same_keys_in_opposite_orders_do_not_deadlock,
);
crate::on_every_database!(
    three_members_start_at_once_on_an_empty_database,
    an_older_position_that_is_flushed_last_does_not_overwrite_a_newer_one,
);

#[test]
fn members_and_partitions_come_and_go_under_cooperative_sticky() {
    let setup = Setup::new(Engine::Postgres, 4, USAGE);
    come_and_go(&setup, &setup.config);
}

#[test]
fn members_and_partitions_come_and_go_under_kip_848() {
    let setup = Setup::new(Engine::Postgres, 4, USAGE);
    let config = setup
        .config
        .without(&["kafka", "properties"])
        .with_kafka(&[("group.protocol", "consumer")]);
    come_and_go(&setup, &config);
}

fn come_and_go(setup: &Setup, config: &Config) {
    let config = config.with_kafka(&[("topic.metadata.refresh.interval.ms", "500")]);
    let feed = setup.feed();
    let first = config.start();
    setup.wait_for_events("daily", 50);
    let second = config.start();
    second.wait_for_partitions(2);
    setup.wait_until_read();

    setup.topic.grow_to(8);
    let third = config.with("kafka.workers = 2").start();
    third.wait_for_partitions(4);
    setup.wait_until_read();
    first.stop();
    setup.wait_until_read();
    second.kill();
    third.wait_for_partitions(8);
    drop(feed);
    setup.wait_until_read();
    third.stop();
    setup.assert_exact();
}

#[test]
fn a_frozen_member_that_wakes_writes_nothing_over_its_successor() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let frozen = setup.config.with("flush.interval = '1h'").start();
    setup.send(200);
    frozen.wait_for_unflushed_totals();
    frozen.freeze();
    assert_eq!(setup.events_read("daily"), 0);

    let successor = setup.config.start();
    setup.send(100);
    setup.wait_until_read();
    frozen.wake();
    frozen.stop();
    setup.assert_exact();
    setup.send(100);
    setup.wait_until_read();
    successor.stop();
    setup.assert_exact();
}

fn a_member_frozen_inside_its_transaction_does_not_block_its_successor(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let frozen = setup.config.with_database(&proxy.address).start();
    let feed = setup.feed();
    setup.wait_for_events("daily", 100);
    proxy.set(Fault::HoldCommit);
    proxy.wait_for_hits(1);
    frozen.freeze();
    drop(feed);

    let successor = setup.config.start();
    setup.send(100);
    setup.assert_exact();

    proxy.set(Fault::None);
    frozen.wake();
    successor.stop();
    setup.send(100);
    setup.wait_until_read();
    frozen.stop();
    setup.assert_exact();
}

fn members_that_flush_the_same_keys_in_opposite_orders_do_not_deadlock(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let members = [setup.config.start(), setup.config.start()];
    members.iter().for_each(|member| member.wait_for_partitions(1));
    let at = millis("2024-03-01T12:00:00Z");
    let call = |key| Event::json(json!({"at": at, "customer": format!("c{key}"), "bytes": key}));
    for round in 0..4 {
        // Half of each round's keys are new rows.
        let keys = round * 200..round * 200 + 400;
        let both = keys.clone().zip(keys.rev());
        setup
            .topic
            .send(both.flat_map(|(up, down)| [call(up).partition(0), call(down).partition(1)]));
        setup.wait_until_read();
    }
    setup.assert_exact();
    for member in members {
        assert_eq!(member.metric("tallyfold_flush_failures_total"), 0.0);
    }
}

fn three_members_start_at_once_on_an_empty_database(engine: Engine) {
    let setup = Setup::new(engine, 3, USAGE);
    setup.send(300);
    let members = [(); 3].map(|()| setup.config.start());
    members.iter().for_each(|member| member.wait_for_partitions(1));
    setup.send(300);
    setup.wait_until_read();
    for member in members {
        member.stop();
    }
    setup.assert_exact();
}

fn an_older_position_that_is_flushed_last_does_not_overwrite_a_newer_one(engine: Engine) {
    let setup = Setup::new(
        engine,
        2,
        r#"
        [streams.events]
        format = "json"
        time = "at"
        fields = { at = "timestamp_s", listener = "text", position_s = "float" }
        [rollups.playback]
        stream = "events"
        group_by = ["listener"]
        measures = { position_s = "latest(position_s)", began_s = "earliest(position_s)" }
        "#,
    );
    let (slow, prompt) = (setup.config.with("flush.interval = '1h'").start(), setup.config.start());
    slow.wait_for_partitions(1);
    prompt.wait_for_partitions(1);
    // Whichever partition the slow member has, it holds one listener's older position.
    let positions = [("ann", 10, 0), ("ann", 20, 1), ("bob", 20, 0), ("bob", 10, 1)];
    setup.topic.send(positions.map(|(listener, seconds, partition)| {
        let at = 1_709_251_200 + seconds;
        Event::json(json!({"at": at, "listener": listener, "position_s": seconds}))
            .partition(partition)
    }));
    setup.wait_for_events("playback", 2);
    slow.wait_for_unflushed_totals();
    slow.stop();

    setup.assert_exact();
    assert_eq!(setup.database.rows("SELECT position_s, began_s FROM playback"), [["20", "10"]; 2]);
}

#[test]
fn a_rollup_added_by_a_rolling_deploy_counts_every_event() {
    let mut setup = Setup::new(Engine::Postgres, 4, USAGE);
    let feed = setup.feed();
    let old = [setup.config.start(), setup.config.start()];
    old.iter().for_each(|member| member.wait_for_partitions(2));
    setup.wait_for_events("daily", 200);

    setup.config = setup.config.with(
        r#"rollups.hourly = { stream = "events", bucket = "hour", measures.most = "max(bytes)" }"#,
    );
    let new = old.map(|old| {
        let new = setup.config.start();
        new.wait_for_metric("tallyfold_events_total{outcome=\"counted\",rollup=\"hourly\"", |n| {
            n > 0.0
        });
        old.stop();
        setup.wait_for_events("daily", setup.topic.count());
        new
    });
    drop(feed);
    setup.wait_until_read();
    for member in new {
        member.stop();
    }
    setup.assert_exact();
}
