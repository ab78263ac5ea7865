//! Which certificate authorities each client trusts.

use std::process::Command;

use crate::on_databases;
use crate::support::*;

on_databases!([postgres Postgres, mysql Mysql, mariadb Mariadb]:
    every_certificate_in_the_databases_ca_file_is_trusted,
    the_systems_authorities_are_trusted_by_every_client,
);

/// The database's URL with verified TLS, and the parameter that names a CA file.
fn verified(setup: &Setup) -> (String, &'static str) {
    match setup.database.engine.is_mysql() {
        true => (format!("{}?ssl-mode=verify_identity", setup.database.url), "ssl-ca"),
        false => (format!("{}?sslmode=verify-full", setup.database.url), "sslrootcert"),
    }
}

/// The certificate of an authority that has signed nothing.
fn stranger(name: &str) -> String {
    let output = Command::new("openssl")
        .args(["req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "/dev/null", "-subj"])
        .arg(format!("/CN={name}"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn every_certificate_in_the_databases_ca_file_is_trusted(engine: Engine) {
    let setup = Setup::new(engine, 1, USAGE);
    let (url, parameter) = verified(&setup);
    let config = setup.config.with_database(&format!("{url}&{parameter}=bundle.pem"));
    let bundle = |certificates: &[&str]| {
        std::fs::write(config.folder().join("bundle.pem"), certificates.concat()).unwrap();
    };
    let (one, another) = (stranger("one"), stranger("another"));
    let right = std::fs::read_to_string(certificate("ca.pem")).unwrap();

    bundle(&[&one, &another]);
    config.run(&["status"]).exits(1).says(&["certificate"]);
    for order in [[&*right, &one, &another], [&one, &another, &right]] {
        bundle(&order);
        setup.send(20);
        config.catch_up();
        setup.assert_exact();
    }
}

/// `tallyfold ARGUMENTS` on a system whose bundle holds the test authority alone.
fn on_a_trusting_system(config: &Config, arguments: &[&str]) -> Command {
    const SCRIPT: &str = r#"
        for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
            /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem; do
            [ ! -e "$bundle" ] || mount --bind "$0" "$bundle" || exit
        done
        exec "$@""#;
    let private_mounts = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", SCRIPT, &certificate("ca.pem")]);
        command
    };
    let can_mount = private_mounts().arg("true").status().is_ok_and(|status| status.success());
    assert!(can_mount, "this test needs `unshare --map-root-user --mount`: allow user namespaces");
    let (mut command, tallyfold) = (private_mounts(), config.command(arguments));
    command.arg(tallyfold.get_program()).args(tallyfold.get_args());
    command.env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR");
    command
}

/// It reaches Kafka, the identity provider, the registry and the database over TLS, and names no
/// authority for any.
struct Secured {
    setup: Setup,
    config: Config,
    _servers: (HttpServer, RegistryFront),
}

impl Secured {
    fn new(engine: Engine) -> Self {
        let setup = Setup::new(engine, 1, &USAGE.replace("json", "avro"));
        setup.topic.send((0..20).map(usage_in_avro()));
        let provider = HttpServer::start(true, |_| (200, token_answer(None)));
        let registry = RegistryFront::start(true, None);
        let config = setup.config.with_oidc(&provider.url).with_database(&verified(&setup).0);
        let config = config.with(&format!("registry.url = '{}'", registry.server.url));
        Self { setup, config, _servers: (provider, registry) }
    }
}

fn the_systems_authorities_are_trusted_by_every_client(engine: Engine) {
    let Secured { setup, config, _servers } = Secured::new(engine);
    Process::spawn(on_a_trusting_system(&config, &["run", "--until-caught-up"])).wait().exits(0);
    setup.assert_exact();
}

#[test]
fn the_authorities_that_openssls_variables_name_are_trusted_by_every_client() {
    let Secured { setup, config, _servers } = Secured::new(Engine::Postgres);
    let file = config.folder().join("ca.pem");
    std::fs::copy(certificate("ca.pem"), &file).unwrap();
    assert!(Command::new("openssl").arg("rehash").arg(config.folder()).status().unwrap().success());
    let event = usage_in_avro();
    for (variable, place) in [("SSL_CERT_FILE", &*file), ("SSL_CERT_DIR", config.folder())] {
        setup.topic.send((0..20).map(&event));
        let mut command = config.command(&["run", "--until-caught-up"]);
        command.env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR").env(variable, place);
        Process::spawn(command).wait().exits(0);
        setup.assert_exact();
    }
}
