//! Databases as their administrators set them up.

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, pgbouncer PgBouncer]: all_tables_go_into_the_chosen_schema);
on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]:
    a_role_that_cannot_create_tables_runs_on_what_ddl_prints,
);

fn all_tables_go_into_the_chosen_schema(engine: Engine) {
    let setup = Setup::new(engine, 2, USAGE);
    setup.database.execute(r#"CREATE SCHEMA "Our Stats""#);
    setup.send(100);
    setup.config.with("database.schema = 'Our Stats'").catch_up();
    assert_eq!(
        setup.database.number("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"),
        0
    );
    setup.database.execute(r#"SET search_path = "Our Stats""#);
    setup.assert_exact();
}

fn a_role_that_cannot_create_tables_runs_on_what_ddl_prints(engine: Engine) {
    let mut setup = Setup::new(engine, 2, USAGE);
    let (url, name) = (setup.database.create_user(), setup.database.name.clone());
    let rights = "SELECT, INSERT, UPDATE, DELETE";
    setup.database.execute(&match engine.is_mysql() {
        true => format!("GRANT {rights} ON {name}.* TO {name}"),
        false => format!(
            "REVOKE CREATE ON SCHEMA public FROM PUBLIC;
             ALTER DEFAULT PRIVILEGES GRANT {rights} ON TABLES TO {name}"
        ),
    });
    setup.config = setup.config.with_database(&url).with("database.manage_tables = false");

    for change in
        ["", "rollups.hourly = { stream = 'events', bucket = 'hour', measures.n = 'count(*)' }"]
    {
        setup.config = setup.config.with(change);
        setup.send(100);
        setup.config.run(&["run", "--until-caught-up"]).exits(2).says(&["tallyfold ddl"]);

        setup.database.execute(&setup.config.run(&["ddl"]).exits(0).stdout);
        setup.config.catch_up();
        setup.assert_exact();
    }

    let wider = setup.config.with("rollups.daily.measures.most = 'max(bytes)'");
    setup.database.execute(&wider.run(&["ddl"]).exits(0).stdout);
    setup.send(100);
    wider.catch_up();
    setup.assert_exact();
}
