//! Tables that somebody else has locked. The timeouts here outlast any test, so nothing passes by
//! waiting them out.

use serde_json::json;

use crate::on_databases;
use crate::support::*;

on_databases!(
    [postgres Postgres, pgbouncer PgBouncer, mysql Mysql, mariadb Mariadb]:
    locked_tables_hold_up_no_other_rollup,
    a_table_change_lets_reads_through_and_other_rollups_start,
);

const PATIENT: &str = "database.timeout = '1h'";

fn locked_tables_hold_up_no_other_rollup(engine: Engine) {
    let names = Vec::from_iter((0..14).map(|n| format!("locked_{n}")));
    let rollup = |name| {
        format!(
            "rollups.{name} = {{ stream = 'events', group_by = ['customer'], measures.calls = 'count(*)' }}\n"
        )
    };
    let setup = Setup::new(engine, 2, &(String::from_iter(names.iter().map(rollup)) + USAGE));
    setup.send(10);
    setup.config.catch_up();
    let locker = setup.database.another_session();
    locker.execute(&match engine.is_mysql() {
        true => format!("LOCK TABLES {} WRITE", names.join(" WRITE, ")),
        false => format!("BEGIN; LOCK TABLE {}", names.join(", ")),
    });
    // The locked rollups' totals would fill this many times over.
    let service = setup.config.with(PATIENT).with("flush.max_memory = '2MiB'").start();
    let at = millis("2024-03-01T12:00:00Z");
    for round in 0..3 {
        let call =
            |n| Event::json(json!({"at": at, "customer": format!("{round}{n:0200}"), "bytes": 1}));
        setup.topic.send((0..1000).map(call));
        setup.assert_rollup_exact("daily");
    }
    assert_eq!(setup.events_read("locked_0"), 10);
    service.wait_for_log(&["locked_", "lock"]);
    drop(locker);
    setup.assert_exact();
}

fn a_table_change_lets_reads_through_and_other_rollups_start(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    setup.send(100);
    setup.config.catch_up();
    let long_reader = setup.database.another_session();
    long_reader.execute("BEGIN; SELECT calls FROM daily");
    setup.config = setup.config.with(PATIENT).with(
        "rollups.daily.measures.largest = 'max(bytes)'
         rollups.later = { stream = 'events', measures.calls = 'count(*)' }",
    );
    let service = setup.config.start();
    let reader = setup.database.another_session();
    reader.execute(if engine.is_mysql() {
        "SET lock_wait_timeout = 30"
    } else {
        "SET lock_timeout = '30s'"
    });
    wait_until("a second try at the change", || {
        assert_eq!(reader.number("SELECT sum(calls) FROM daily"), 100);
        service.log().contains("daily is waiting")
    });
    setup.assert_rollup_exact("later");

    drop(long_reader);
    wait_until("the new column", || setup.database.try_rows("SELECT largest FROM daily").is_ok());
    setup.send(100);
    setup.wait_until_read();
    setup.config.run(&["rebuild", "daily"]).exits(0);
    setup.assert_exact();
}
