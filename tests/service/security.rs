//! TLS and passwords towards each service.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]:
    the_database_is_reached_over_verified_tls,
    a_wrong_database_password_names_the_service_and_stays_secret,
);

const WRONG: &str = "wrong-hunter2";

/// The service's log must complain with all of `words`, and nothing may show the password.
#[track_caller]
fn assert_complains(config: &Config, words: &[&str]) {
    let mut command = config.command(&["run"]);
    command.env("RUST_LOG", "debug");
    let service = Process::spawn(command);
    service.wait_for_log(words);
    assert!(!format!("{}{}", service.stdout(), service.log()).contains(WRONG));
}

fn with_events(engine: Engine) -> Setup {
    let setup = Setup::new(engine, 2, USAGE);
    setup.send(50);
    setup
}

fn the_database_is_reached_over_verified_tls(engine: Engine) {
    let setup = with_events(engine);
    let (mode, authority) = match engine.is_mysql() {
        true => ("ssl-mode=verify_identity", "ssl-ca"),
        false => ("sslmode=verify-full", "sslrootcert"),
    };
    let url = format!("{}?{mode}", setup.database.url);
    assert_complains(&setup.config.with_database(&url), &["database", "certificate"]);

    setup.config.with_database(&format!("{url}&{authority}={}", certificate("ca.pem"))).catch_up();
    setup.assert_exact();
}

fn a_wrong_database_password_names_the_service_and_stays_secret(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    setup.database.create_user();
    let config = setup.config.with_database(&setup.database.url_as(&setup.database.name, WRONG));
    assert_complains(&config, &["database", "password"]);
}

fn secured(setup: &Setup, listener: &str, protocol: &str) -> Config {
    setup
        .config
        .with_brokers(&setting(listener))
        .with_kafka(&[("security.protocol", protocol), ("ssl.ca.location", &certificate("ca.pem"))])
}

#[test]
fn kafka_is_reached_over_verified_tls() {
    let setup = with_events(Engine::Sqlite);
    let config = secured(&setup, "KAFKA_TLS", "ssl");
    let distrustful = config.without(&["kafka", "properties", "ssl.ca.location"]);
    assert_complains(&distrustful, &["kafka", "certificate"]);
    config.catch_up();
    setup.assert_exact();
}

#[test]
fn kafka_is_reached_with_a_client_certificate() {
    let setup = with_events(Engine::Sqlite);
    let anonymous = secured(&setup, "KAFKA_MTLS", "ssl");
    assert_complains(&anonymous, &["kafka", "ssl"]);
    let (chain, key) = (certificate("client.pem"), certificate("client.key"));
    anonymous
        .with_kafka(&[("ssl.certificate.location", &chain), ("ssl.key.location", &key)])
        .catch_up();
    setup.assert_exact();
}

#[test]
fn kafka_is_reached_with_sasl_and_a_wrong_password_stays_secret() {
    let setup = Setup::new(Engine::Sqlite, 2, USAGE);
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let login = |password: &str| {
            secured(&setup, "KAFKA_SASL", "sasl_ssl").with_kafka(&[
                ("sasl.mechanism", mechanism),
                ("sasl.username", "tallyfold"),
                ("sasl.password", password),
            ])
        };
        assert_complains(&login(WRONG), &["kafka", "authentication"]);
        setup.send(50);
        login(&setting("PASSWORD")).catch_up();
        setup.assert_exact();
    }
}

#[test]
fn kafka_is_reached_with_a_token_from_an_identity_provider() {
    let setup = with_events(Engine::Sqlite);
    let provider = HttpServer::start(true, |request| {
        if request.authorization != Some(format!("Basic {}", STANDARD.encode("tallyfold:right"))) {
            return (401, json!({"error": "invalid_client"}).to_string());
        }
        (200, token_answer(None))
    });
    let authority = certificate("ca.pem");
    let login = |secret: &str| {
        setup.config.with_oidc(&provider.url).with_kafka(&[
            ("sasl.oauthbearer.client.secret", secret),
            ("ssl.ca.location", &authority),
            ("https.ca.location", &authority),
        ])
    };
    assert_complains(&login(WRONG), &["kafka", "token"]);
    login("right").catch_up();
    setup.assert_exact();
}

#[test]
fn the_registry_is_reached_with_a_password_or_token_and_a_private_authority() {
    let basic = format!("Basic {}", STANDARD.encode("tallyfold:right"));
    for (expected, login) in [
        (basic.as_str(), "registry = { user = 'tallyfold', password = 'SECRET' }"),
        (basic.as_str(), "registry.url = 'https://tallyfold:SECRET@HOST'"),
        ("Bearer right", "registry.token = 'SECRET'"),
    ] {
        let setup = Setup::new(Engine::Sqlite, 1, &USAGE.replace("json", "avro"));
        setup.topic.send((0..20).map(usage_in_avro()));
        let front = RegistryFront::start(true, Some(expected));
        let distrustful = |secret| {
            let host = front.server.url.trim_start_matches("https://");
            let config = setup.config.with(&format!("registry.url = '{}'", front.server.url));
            config.with(&login.replace("SECRET", secret).replace("HOST", host))
        };
        let authority = format!("registry.ca_file = '{}'", certificate("ca.pem"));
        // A new group for each, which need not wait for a killed member.
        let alone = |config: Config| config.with(&format!("kafka.group = '{}'", unique_name()));
        assert_complains(&alone(distrustful(WRONG)), &["registry", "certificate"]);
        assert_complains(&alone(distrustful(WRONG).with(&authority)), &["registry", "401"]);
        distrustful("right").with(&authority).catch_up();
        setup.assert_exact();
    }
}
