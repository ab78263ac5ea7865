//! Commands say where they connect to, and never a secret that strayed into that address.

use std::process::Command;

use url::Url;

use crate::support::*;
use crate::{on_databases, on_every_database};

on_every_database!(every_command_says_which_database_it_uses);
on_databases!([postgres Postgres, pgbouncer PgBouncer, mysql Mysql, mariadb Mariadb]:
    a_password_astray_in_the_databases_url_is_never_shown,
);

const SECRET: &str = "hunter2";

fn every_command_says_which_database_it_uses(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let (url, name) = (Url::parse(&setup.database.url).unwrap(), &setup.database.name);
    let server = |engine| {
        format!("{engine} at {}:{}, database {name}", url.host().unwrap(), url.port().unwrap())
    };
    let (config, expected) = match engine {
        Engine::Sqlite => {
            let file = setup.config.folder().canonicalize().unwrap().join("here.db");
            let config = setup.config.with_database("sqlite://here.db");
            (config, format!("SQLite file {}", file.display()))
        }
        Engine::Mysql | Engine::Mariadb => (setup.config.clone(), server("MySQL")),
        _ => {
            (setup.config.with("database.schema = 'ours'"), server("PostgreSQL") + ", schema ours")
        }
    };
    setup.send(20);
    assert_contains(&config.catch_up().stderr, &expected);
    for command in ["check", "status"] {
        assert_contains(&config.run(&[command]).exits(0).stdout, &expected);
    }
    assert_eq!(config.run(&["status", "--json"]).exits(0).json()["database"], expected);
    for command in ["verify", "rebuild daily", "rejects retry", "accept-gap daily"] {
        let outcome = config.run(&Vec::from_iter(command.split(' ')));
        assert_eq!(outcome.stderr.lines().next(), Some(&*format!("using {expected}")), "{command}");
    }
    let logged = config.run(&["verify", "--log-format", "json"]).exits(0).stderr;
    assert_contains(&logged, &format!("\"message\":\"using {expected}\""));
}

#[track_caller]
fn assert_fails_in_secret(config: &Config, command: &str, code: i32) {
    let mut command = config.command(&[command]);
    command.env("RUST_LOG", "debug");
    let text = Process::spawn(command).wait().exits(code).text();
    assert!(!text.contains(SECRET), "{text}");
}

fn a_password_astray_in_the_databases_url_is_never_shown(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let (url, whole) = (Url::parse(&setup.database.url).unwrap(), &setup.database.url);
    let (scheme, user, path) = (url.scheme(), url.username(), url.path());
    let server = format!("{}:{}", url.host().unwrap(), url.port().unwrap());
    let long = SECRET.repeat(20);
    for refused in [
        format!("{whole};password={SECRET}"),
        format!("{whole}&password={SECRET}"),
        format!("{scheme}://localhost;password={SECRET}{path}"),
        format!("jdbc:{scheme}://{server}{path}?password={SECRET}"),
        format!("host=localhost password={SECRET}"),
    ] {
        assert_fails_in_secret(&setup.config.with_database(&refused), "status", 2);
    }
    let for_the_server = if engine.is_mysql() { "collation" } else { "options" };
    for tried in [
        format!("{whole}%3Bpassword%3D{SECRET}"),
        format!("{whole}:{SECRET}"),
        format!("{scheme}://{SECRET}@{server}{path}"),
        format!("{scheme}://{long}@{server}{path}"),
        format!("{scheme}://{user};password={SECRET}@{server}{path}"),
        format!("{scheme}://{user}:p@{server}/{SECRET}@{server}{path}"),
        format!("{whole}?{for_the_server}={SECRET}"),
    ] {
        assert_fails_in_secret(&setup.config.with_database(&tried), "status", 1);
    }
}

#[test]
fn a_password_astray_in_another_address_is_never_shown() {
    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    let registry = HttpServer::start(false, |_| (401, String::new()));
    for astray in ["/;password=SECRET", "/api&token=SECRET", "/SECRET@host", "?token=SECRET"] {
        let url = format!("{}{}", registry.url, astray.replace("SECRET", SECRET));
        assert_fails_in_secret(&setup.config.with(&format!("registry.url = '{url}'")), "check", 1);
    }
    let file = setup.config.with_database(&format!("sqlite://totals.db;password={SECRET}"));
    assert_fails_in_secret(&file, "status", 1);
    let brokers = setup.config.with_brokers(&format!("me:{SECRET}@{}", setup.topic.brokers));
    assert_fails_in_secret(&brokers, "check", 2);
}

#[test]
fn what_init_wrote_for_a_database_never_falls_back_to_a_file() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(20);
    let folder = scratch_folder();
    let run = |arguments: &[&str], url: Option<&str>| {
        let mut command = Command::new(Process::binary());
        command.args(arguments).current_dir(&folder).env_remove("DATABASE_URL");
        command.envs(url.map(|url| ("DATABASE_URL", url)));
        Process::spawn(command).wait()
    };
    let init = ["init", "--brokers", &setup.topic.brokers, "--topic", &setup.topic.name];
    let printed = run(&init, Some(&setup.database.url)).exits(0).stdout;
    std::fs::write(folder.path().join("tallyfold.toml"), printed).unwrap();
    run(&["run", "--until-caught-up"], None).exits(2).says(&["DATABASE_URL is not set"]);
    assert_contains(&run(&init, None).exits(0).stderr, "the SQLite file tallyfold.db");
}
