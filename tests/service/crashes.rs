//! Processes that die, replies that get lost and databases that go back in time.

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql, sqlite Sqlite]: kills_at_random_moments_lose_and_double_nothing);
on_databases!([postgres Postgres, mariadb Mariadb]:
    a_kill_between_the_two_commits_doubles_nothing,
    a_commit_whose_reply_is_lost_counts_once,
    a_connection_that_goes_silent_is_replaced,
);
crate::on_every_database!(
    totals_heal_when_a_busy_database_is_restored,
    totals_heal_when_an_idle_database_is_restored,
);

fn kills_at_random_moments_lose_and_double_nothing(engine: Engine) {
    let setup = Setup::new(engine, 4, USAGE);
    let config = setup.config.with_kafka(&[("session.timeout.ms", "1000")]);
    let mut random = fastrand::Rng::with_seed(1);
    let feed = setup.feed();
    for _ in 0..6 {
        let service = config.start();
        setup.wait_for_events("daily", setup.events_read("daily") + 1);
        // Somewhere in the next two flushes.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(0..300)));
        service.kill();
    }
    drop(feed);
    setup.config.catch_up();
    setup.assert_exact();
}

fn a_kill_between_the_two_commits_doubles_nothing(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    // With one flush a process, the first COMMIT after the events are read is that flush's.
    let service = setup.config.with_database(&proxy.address).with("flush.interval = '1h'").start();
    service.wait_for_partitions(1);
    setup.send(300);
    service.wait_for_unflushed_totals();
    proxy.set(Fault::HoldCommitReply);
    service.signal("TERM");
    setup.wait_for_events("daily", 1);
    service.kill();
    assert!(setup.topic.committed_offsets(setup.config.group())[0] <= Some(0));

    setup.send(100);
    setup.config.catch_up();
    setup.assert_exact();
}

fn a_commit_whose_reply_is_lost_counts_once(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let service = setup.config.with_database(&proxy.address).start();
    let feed = setup.feed();
    for _ in 0..3 {
        setup.wait_until_read();
        proxy.set(Fault::DropCommitReply);
        proxy.wait_for_hits(2);
        proxy.set(Fault::None);
    }
    drop(feed);
    setup.wait_until_read();
    service.stop();
    setup.assert_exact();
}

fn a_connection_that_goes_silent_is_replaced(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    let proxy = Proxy::to_database(&setup.database);
    let service =
        setup.config.with_database(&proxy.address).with("database.timeout = '2s'").start();
    setup.send(100);
    setup.wait_until_read();

    let feed = setup.feed();
    proxy.set(Fault::Swallow);
    // The connection in use, and one that was to replace it.
    proxy.wait_for_hits(2);
    proxy.set(Fault::None);
    drop(feed);
    setup.wait_until_read();
    service.stop();
    setup.assert_exact();
}

fn totals_heal_when_a_busy_database_is_restored(engine: Engine) {
    let setup = Setup::new(engine, 3, USAGE);
    let service = setup.config.start();
    let feed = setup.feed();
    setup.wait_for_events("daily", 100);
    let restore = back_up(&setup.database);
    for _ in 0..2 {
        setup.wait_for_events("daily", setup.topic.count() + 100);
        restore();
    }
    setup.wait_until_read();
    drop(feed);
    setup.wait_until_read();
    service.stop();
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0).says(&["0 of 60 rows"]);
}

fn totals_heal_when_an_idle_database_is_restored(engine: Engine) {
    let setup = Setup::new(engine, 3, USAGE);
    let _service = setup.config.start();
    setup.send(100);
    setup.wait_until_read();
    let restore = back_up(&setup.database);
    setup.send(100);
    setup.wait_until_read();
    restore();
    setup.assert_exact();
}

/// Copies all tables at one moment, and gives what puts them back at once.
pub fn back_up(database: &Database) -> impl Fn() {
    let tables = database.tables();
    let for_each = |sql: &str| String::from_iter(tables.iter().map(|name| sql.replace("{}", name)));
    database.execute(&for_each("CREATE TABLE backup_{} AS SELECT * FROM {} WHERE 1 = 0;"));
    let (begin, commit) = match database.engine {
        Engine::Sqlite => ("BEGIN IMMEDIATE".into(), "COMMIT"),
        Engine::Mysql | Engine::Mariadb => {
            let locks = for_each("{} WRITE, backup_{} WRITE,");
            (format!("LOCK TABLES {}", locks.trim_end_matches(',')), "UNLOCK TABLES")
        }
        _ => (format!("BEGIN; LOCK {} NOWAIT", tables.join(", ")), "COMMIT"),
    };
    let [copy, restore] = [
        "INSERT INTO backup_{} SELECT * FROM {};",
        "DELETE FROM {}; INSERT INTO {} SELECT * FROM backup_{};",
    ]
    .map(|sql| format!("{begin}; {} {commit}", for_each(sql)));
    let run = |sql: &str| drop(retry("a moment between flushes", || database.try_rows(sql)));
    run(&copy);
    move || run(&restore)
}
