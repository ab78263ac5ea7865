//! The registry client: what waits, what rejects, and what stays secret.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use serde_json::{Value, json};
use tallyfold::config::{RegistrySettings, Secret};
use tallyfold::core::decode::{Encoding, Format, Missing, SchemaId};
use tallyfold::services::registry::Registry;

use crate::avro::record_type;
use crate::server::{Server, prefix, settings};
use crate::{Probe, assert_has, encoding};

const ONE: SchemaId = SchemaId::Id(1);

pub fn schema() -> Value {
    json!({ "schema": record_type("E", json!({ "n": "int" })).to_string() })
}

async fn server() -> Server {
    Server::start(json!({ "/schemas/ids/1": schema() })).await
}

pub fn read(registry: &Registry, id: SchemaId, fields: &str) -> String {
    let mut probe =
        Probe::with_registry(&encoding(Format::Avro, &[]), fields, Some(registry.schemas()));
    probe.read([prefix(id), vec![14]].concat())
}

#[tokio::test]
async fn an_outage_or_refusal_rejects_nothing() {
    let server = server().await;
    let registry = server.client();
    for status in [400, 401, 404, 408, 429, 500, 503, 200] {
        server.script().failures.push_back(status);
        assert_has(
            registry.try_resolve(ONE, None).await.unwrap_err().to_string(),
            &format!("answered {status}"),
        );
        assert_eq!(read(&registry, ONE, "n:int"), "NEEDS schema 1");
    }
    server.script().failures.extend([503, 429, 401]);
    registry.resolve(ONE, None).await;
    assert_eq!(read(&registry, ONE, "n:int"), "7");
}

#[tokio::test]
async fn concurrent_calls_for_one_id_share_their_requests() {
    let server = server().await;
    let registry = server.client();
    server.script().failures.push_back(503);
    futures_util::future::join_all((0..20).map(|_| registry.resolve(ONE, None))).await;
    assert_eq!(server.script().requests.len(), 2);
}

#[test]
fn only_the_newest_unknown_ids_are_remembered() {
    let schemas = tallyfold::core::decode::RegistrySchemas::default();
    let ids = || (0..30_000).map(SchemaId::Id);
    ids().for_each(|id| schemas.insert_unknown(id, Missing::Id));
    assert!(ids().filter(|id| schemas.has_answer(*id)).count() <= 10_000);
    assert!(schemas.has_answer(SchemaId::Id(29_999)));
}

#[tokio::test]
async fn a_wrong_path_rejects_nothing_and_names_the_setting() {
    let server = server().await;
    let registry = Registry::new(&settings(&server.url.replace("compat", "wrong"))).unwrap();
    for id in [ONE, SchemaId::Guid(5)] {
        assert_has(
            registry.try_resolve(id, None).await.unwrap_err().to_string(),
            "check `url` under [registry]",
        );
        assert!(!registry.schemas().has_answer(id));
    }
    assert!(registry.check().await.is_err());
    server.client().check().await.unwrap();
}

#[tokio::test]
async fn a_schema_that_is_of_no_use_rejects_with_the_reason() {
    let dangling = json!([{ "name": "X", "subject": "gone", "version": 1 }]);
    let answers = json!({
        "/schemas/ids/1": { "schema": "{" },
        "/schemas/ids/2": { "schema": "{}", "schemaType": "JSON" },
        "/schemas/ids/3": { "schema": "\"X\"", "references": dangling },
    });
    let registry = Server::start(answers).await.client();
    for (id, cause) in [
        (1, "can't be used: not JSON"),
        (2, "is json, which is not"),
        (3, "refers to version 1 of \"gone\""),
    ] {
        registry.resolve(SchemaId::Id(id), None).await;
        assert_has(read(&registry, SchemaId::Id(id), ""), &format!("BAD schema {id} {cause}"));
    }
}

#[tokio::test]
async fn references_are_followed_once_each_even_to_deleted_versions() {
    let to = |subject: &str| json!({ "name": subject, "subject": subject, "version": 2 });
    let server = Server::start(json!({
        "/schemas/ids/1": { "schema": r#"["null", "Inner", "Outer"]"#, "references": [to("a/outer"), to("inner")] },
        "/subjects/a%2Fouter/versions/2": {
            "schema": record_type("Outer", json!({ "inner": "Inner" })).to_string(),
            "references": [to("inner"), to("a/outer")],
        },
        "/subjects/inner/versions/2": { "schema": record_type("Inner", json!({ "n": "int" })).to_string() },
    }))
    .await;
    let registry = server.client();
    registry.resolve(ONE, None).await;
    let mut probe =
        Probe::with_registry(&encoding(Format::Avro, &[]), "inner.n:int", Some(registry.schemas()));
    assert_eq!(probe.read([0, 0, 0, 0, 1, 4, 14]), "7");
    let paths: Vec<_> = server.script().requests.iter().map(|(path, _)| path.clone()).collect();
    assert_eq!(
        paths[1..],
        ["/subjects/a%2Fouter/versions/2?deleted=true", "/subjects/inner/versions/2?deleted=true"]
    );
}

#[tokio::test]
async fn credentials_are_sent_and_never_shown() {
    let server = server().await;
    let (secret, plain) = (Some(Secret::new("hush@")), settings(&server.url));
    let in_url = settings(&(server.url.replace("//", "//me:hush%40@") + "?key=hush"));
    for (settings, header) in [
        (
            RegistrySettings { user: Some("me".into()), password: secret.clone(), ..plain },
            "Basic bWU6aHVzaEA=",
        ),
        (RegistrySettings { token: secret, ..in_url.clone() }, "Bearer hush@"),
        (in_url, "Basic bWU6aHVzaEA="),
    ] {
        server.script().failures.push_back(401);
        let error =
            Registry::new(&settings).unwrap().try_resolve(ONE, None).await.unwrap_err().to_string();
        assert_eq!(server.script().requests.pop().unwrap().1, header);
        assert_has(
            &error,
            &format!("registry at {}: it answered 401", server.url.trim_end_matches('/')),
        );
        assert!(!error.contains("hush") && !error.contains("bWU6"), "{error}");
    }
    let invalid = Registry::new(&settings("me:hush@localhost:8081")).err().unwrap().to_string();
    assert!(invalid.contains("http://") && !invalid.contains("hush"), "{invalid}");
}

fn service(name: &str) -> String {
    std::env::var(format!("TALLYFOLD_TEST_{name}")).expect("tests/run starts the services")
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_through_ca_file() {
    let certs = PathBuf::from(service("CERTS"));
    let [certificate, key] =
        ["server.pem", "server.key"].map(|name| std::fs::read(certs.join(name)).unwrap());
    let tls =
        native_tls::TlsAcceptor::new(native_tls::Identity::from_pkcs8(&certificate, &key).unwrap())
            .unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let untrusting = settings(&format!("https://me:hush@{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        let mut stream =
            listener.incoming().find_map(|stream| tls.accept(stream.unwrap()).ok()).unwrap();
        BufReader::new(&mut stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let body = schema().to_string();
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    let error =
        Registry::new(&untrusting).unwrap().try_resolve(ONE, None).await.unwrap_err().to_string();
    assert!(error.contains("set `ca_file`") && !error.contains("hush"), "{error}");
    let with_file = |name| {
        Registry::new(&RegistrySettings { ca_file: Some(certs.join(name)), ..untrusting.clone() })
    };
    assert_has(with_file("server.key").err().unwrap().to_string(), "no PEM certificate");
    with_file("ca.pem").unwrap().try_resolve(ONE, None).await.unwrap();
}

#[tokio::test]
async fn a_real_registry_takes_local_schemas_and_gives_them_back() {
    let connect = || Registry::new(&settings(&service("REGISTRY"))).unwrap();
    let here = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let order = r#"{"at":"2026-01-31T09:30:00Z","id":7,"total":{"currency":"EUR"}}"#;
    for (format, file, message, event, fields, expected) in [
        (
            Format::Avro,
            "schemas/click.avsc",
            None,
            r#"{"clicked_at":0,"banner_id":7}"#,
            "banner_id:int",
            "7",
        ),
        (
            Format::Protobuf,
            "tests/formats/confluent/order.proto",
            Some("Refund"),
            order,
            "id:int total.currency:text",
            "7|EUR",
        ),
    ] {
        let topic = format!("formats-{}", fastrand::u64(..));
        let (local, remote) = (
            Encoding::load(format, &[here.join(file)], message).unwrap(),
            Encoding::load(format, &[], message).unwrap(),
        );
        let absent = connect().encoder(&remote, &topic).await.err().unwrap();
        assert_has(absent.message, "the registry has no subject");
        let payload =
            connect().encoder(&local, &topic).await.unwrap().encode(event.as_bytes()).unwrap();
        let by_latest = connect().encoder(&remote, &topic).await.unwrap().encode(event.as_bytes());
        assert_eq!(by_latest.as_ref(), Ok(&payload));
        let registry = connect();
        registry.try_resolve(SchemaId::split(&payload).unwrap().0, None).await.unwrap();
        assert_eq!(
            Probe::with_registry(&remote, fields, Some(registry.schemas())).read(payload),
            expected
        );
    }
    let registry = connect();
    for id in [SchemaId::Id(0), SchemaId::Id(2_000_000_000), SchemaId::Guid(5)] {
        registry.try_resolve(id, None).await.unwrap();
        assert_has(read(&registry, id, ""), "BAD the registry has no schema");
    }
    let without_path = url::Url::parse(&service("REGISTRY")).unwrap().join("/apis/wrong").unwrap();
    assert!(
        Registry::new(&settings(without_path.as_str()))
            .unwrap()
            .try_resolve(ONE, None)
            .await
            .is_err()
    );
}
