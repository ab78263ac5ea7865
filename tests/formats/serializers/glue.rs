//! Glue's serializer and its API.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tallyfold::config::RegistrySettings;
use tallyfold::core::decode::{Encoding, Format, Framing, SchemaId};
use tallyfold::services::registry::Registry;

use super::mock::{Mock, recorded};
use super::{ORDER_LINE, from_hex, misread, read_payload, text};
use crate::assert_has;
use crate::server::settings;

static GOLDEN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("glue.json")).unwrap());

const KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"),
    ("AWS_SECRET_ACCESS_KEY", "hush-key"),
    ("AWS_SESSION_TOKEN", "hush-token"),
];

fn cases() -> impl Iterator<Item = &'static Value> {
    GOLDEN["cases"].as_array().unwrap().iter()
}

fn client(url: &str) -> Registry {
    let region = Some("eu-west-1".into());
    Registry::new(&RegistrySettings { kind: Framing::Glue, region, ..settings(url) }).unwrap()
}

/// Credentials come from the environment, so the calling test runs again in a process that has
/// only these variables. It is true in that process.
fn is_isolated_with(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "TALLYFOLD_TEST_ISOLATED";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let home = tempfile::tempdir().unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env_clear();
    test.env(MARK, "1").env("AWS_EC2_METADATA_DISABLED", "true").env("HOME", home.path());
    let report = test.envs(variables.iter().copied()).output().unwrap().stdout;
    let report = String::from_utf8_lossy(&report);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

async fn serve(versions: &'static Value) -> Mock {
    Mock::start(|request| match versions.get(text(&request.body["SchemaVersionId"])) {
        Some(version) => (200, version.to_string()),
        None => recorded(&GOLDEN["missing"]),
    })
    .await
}

fn failure(kind: &str) -> (u16, Value) {
    (400, json!({ "__type": kind, "message": "x-amz-security-token:hush-token" }))
}

#[tokio::test]
async fn every_framing_is_read_and_an_unknown_id_rejects() {
    if !is_isolated_with(&KEYS) {
        return;
    }
    let mut wrong = Vec::new();
    for case in cases() {
        wrong.extend(misread(case, &client(&serve(&case["registry"]).await.url)).await);
    }
    assert_eq!(cases().count(), 9);
    assert!(wrong.is_empty(), "{wrong:#?}");

    let server = serve(&Value::Null).await;
    let registry = client(&server.url);
    assert!(registry.check().await.unwrap().is_none());
    let payload = from_hex(&GOLDEN["cases"][0]["value"]).unwrap();
    assert_has(
        read_payload(&registry, Format::Avro, "", &payload).await,
        "BAD the registry has no",
    );
    let request = &server.requests()[0];
    assert_eq!(request.header("x-amz-target"), "AWSGlue.GetSchemaVersion");
    assert_eq!(request.header("x-amz-security-token"), "hush-token");
    assert_has(request.header("authorization"), "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/");
    assert_has(request.header("authorization"), "/eu-west-1/glue/aws4_request");
}

#[tokio::test]
async fn a_refusal_rejects_nothing_and_shows_no_secret() {
    if !is_isolated_with(&KEYS) {
        return;
    }
    for (answer, advice) in [
        (
            failure("com.amazon.coral.service#InvalidSignatureException"),
            "check the AWS credentials",
        ),
        (failure("ExpiredTokenException"), "check the AWS credentials"),
        (failure("AccessDeniedException"), "glue:GetSchemaVersion"),
        (failure("ThrottlingException"), "answered ThrottlingException"),
        ((503, Value::Null), "answered 503"),
        ((200, json!({})), "check `url` under [registry]"),
    ] {
        let registry = client(&Mock::in_turn(vec![answer]).await.url);
        let error = registry.try_resolve(SchemaId::Guid(1), None).await.unwrap_err().to_string();
        assert_has(&error, advice);
        assert!(!error.contains("hush") && !registry.schemas().has_answer(SchemaId::Guid(1)));
    }
}

#[tokio::test]
async fn without_credentials_or_a_region_nothing_is_asked() {
    if !is_isolated_with(&[]) {
        return;
    }
    let server = serve(&Value::Null).await;
    assert_has(client(&server.url).check().await.unwrap_err().to_string(), "no AWS credentials");
    let nowhere = RegistrySettings { kind: Framing::Glue, ..settings(&server.url) };
    let error = Registry::new(&nowhere).unwrap().check().await.unwrap_err();
    assert_has(error.to_string(), "set `region` under [registry]");
    assert!(server.requests().is_empty());
    let own_endpoint = RegistrySettings { region: Some("eu-west-1".into()), ..settings("") };
    assert_eq!(own_endpoint.describe(), "AWS Glue in eu-west-1");
}

#[tokio::test(flavor = "multi_thread")]
async fn temporary_credentials_are_fetched_and_kept_until_they_near_their_end() {
    let mut expiries = ["2001-01-01T00:00:00Z", "2200-01-01T00:00:00Z"].into_iter().zip(1..);
    let provider = Mock::start(move |_| {
        let (expiry, number) = expiries.next().unwrap();
        let key = format!("KEY{number}");
        let keys = json!({ "AccessKeyId": key, "SecretAccessKey": "s", "Token": "t", "Expiration": expiry });
        (200, keys.to_string())
    })
    .await;
    if !is_isolated_with(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &provider.url)]) {
        return assert_eq!(provider.requests().len(), 2);
    }
    let server = serve(&Value::Null).await;
    let registry = client(&server.url);
    for key in ["KEY1", "KEY2", "KEY2"] {
        registry.check().await.unwrap();
        assert_has(server.requests().last().unwrap().header("authorization"), key);
    }
}

#[tokio::test]
async fn produce_writes_what_the_serializer_does_once_the_version_is_available() {
    if !is_isolated_with(&KEYS) {
        return;
    }
    for (name, format) in [
        ("avro: plain", Format::Avro),
        ("protobuf: plain", Format::Protobuf),
        ("protobuf: nested", Format::Protobuf),
    ] {
        let case = cases().find(|case| case["name"] == name).unwrap();
        let (id, stored) = case["registry"].as_object().unwrap().iter().next().unwrap();
        let message = (format == Format::Protobuf).then(|| text(&case["type"]));
        let files = [("order", text(&stored["SchemaDefinition"]))];
        let local = Encoding::from_texts(format, &files, message).unwrap();
        let remote =
            Encoding { message: local.message.clone(), ..Encoding::without_schemas(format) };
        let created =
            |status| (200, json!({ "SchemaVersionId": id, "SchemaVersionStatus": status }));
        let (absent, found) = (failure("EntityNotFoundException"), (200, stored.clone()));
        let server = Mock::in_turn(vec![
            absent.clone(),
            created("PENDING"),
            found.clone(),
            found.clone(),
            found,
            absent,
            failure("AlreadyExistsException"),
            (200, json!({ "SchemaVersionId": id, "Status": "FAILURE" })),
        ])
        .await;
        let registry = client(&server.url);
        for encoding in [&local, &remote] {
            let encoder = registry.encoder(encoding, "orders").await.unwrap();
            assert_eq!(
                encoder.encode(ORDER_LINE.as_bytes()).ok(),
                from_hex(&case["value"]),
                "{name}"
            );
        }
        let refusal = registry.encoder(&local, "orders").await.err().unwrap();
        assert_has(refusal.to_string(), "not compatible with the earlier ones");
        let requests = server.requests();
        assert_eq!(requests[1].header("x-amz-target"), "AWSGlue.CreateSchema");
        let schema_id = json!({ "RegistryName": "default-registry", "SchemaName": "orders" });
        assert_eq!([&requests[0].body["SchemaId"], &requests[4].body["SchemaId"]], [&schema_id; 2]);
    }
}
