//! Databases whose encoding is not UTF-8.

use serde_json::json;

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, sqlite Sqlite]:
    an_encoding_that_would_change_totals_is_refused_by_name,
    totals_that_are_already_in_such_an_encoding_go_on,
);
on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]:
    an_encoding_that_keeps_our_text_as_it_is_does_no_harm,
);

fn in_encoding(engine: Engine, encoding: &str) -> Setup {
    let setup = Setup::new(engine, 1, USAGE);
    let name = &setup.database.name;
    match engine {
        Engine::Sqlite => setup.database.execute(&format!(
            "PRAGMA encoding = '{encoding}'; CREATE TABLE fixes_the_encoding (n)"
        )),
        Engine::Postgres => {
            let admin = Database::existing(engine, &setting("POSTGRES"));
            admin.execute(&format!("DROP DATABASE {name}"));
            admin.execute(&format!(
                "CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
            ));
        }
        _ => setup.database.execute(&format!("ALTER DATABASE {name} CHARACTER SET {encoding}")),
    }
    setup
}

fn unfit(engine: Engine) -> (Setup, &'static str) {
    let encoding = if engine == Engine::Sqlite { "UTF-16le" } else { "LATIN1" };
    let setup = in_encoding(engine, encoding);
    setup.send(20);
    (setup, encoding)
}

fn an_encoding_that_would_change_totals_is_refused_by_name(engine: Engine) {
    let (setup, encoding) = unfit(engine);
    setup.config.run(&["check"]).exits(1).says(&[encoding]);
    setup.config.run(&["run", "--until-caught-up"]).exits(2).says(&[encoding]);
    setup.config.run(&["ddl"]).exits(2).says(&[encoding]);
    assert!(!setup.database.has_table("tallyfold_progress") && !setup.database.has_table("daily"));
}

fn totals_that_are_already_in_such_an_encoding_go_on(engine: Engine) {
    let (setup, encoding) = unfit(engine);
    setup.database.execute(&setup.config.run(&["ddl", "--offline"]).exits(0).stdout);
    setup.config.catch_up();
    setup.assert_exact();
    setup.config.run(&["check"]).exits(0).says(&["warning", encoding]);
}

fn an_encoding_that_keeps_our_text_as_it_is_does_no_harm(engine: Engine) {
    let mut setup = in_encoding(engine, if engine.is_mysql() { "latin1" } else { "SQL_ASCII" });
    setup.config = setup.config.with("rollups.daily.measures.name = 'max(customer)'");
    let event =
        |name| Event::json(json!({"at": 1_709_251_200_000_i64, "customer": name, "bytes": 1}));
    setup.topic.send(["Zoë", "東京", "🦀"].map(event));
    setup.config.run(&["check"]).exits(0);
    setup.config.catch_up();
    setup.assert_exact();
    setup.config.run(&["verify"]).exits(0);
}
