//! Apicurio's serializers and its API.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tallyfold::config::{RegistrySettings, Secret};
use tallyfold::core::decode::{ApicurioId, Encoding, Format, Framing, SchemaId};
use tallyfold::services::registry::Registry;

use super::mock::{Mock, recorded};
use super::{from_hex, misread, read_payload, text};
use crate::assert_has;
use crate::server::settings;

static GOLDEN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("apicurio.json")).unwrap());

fn cases() -> impl Iterator<Item = &'static Value> {
    GOLDEN["cases"].as_array().unwrap().iter()
}

fn case(name: &str) -> &'static Value {
    cases().find(|case| case["name"] == name).unwrap()
}

pub fn client(url: &str, id: Option<ApicurioId>) -> Registry {
    Registry::new(&RegistrySettings { kind: Framing::Apicurio(id), ..settings(url) }).unwrap()
}

/// Gives answers that were recorded from version 2, at the paths of both versions.
pub async fn serve(answers: &Value) -> Mock {
    let answers = answers.clone();
    Mock::start(move |request| {
        let in_v3 = request.path.strip_prefix("/apis/registry/v3").and_then(|path| {
            let is_same = path.starts_with("/ids/") || path.ends_with("/references");
            if is_same { Some(path) } else { path.strip_suffix("/content") }
        });
        recorded(match request.path.strip_prefix("/apis/registry/v2").or(in_v3) {
            Some(path) => {
                answers.get(path).unwrap_or(&GOLDEN["missing"]["/ids/globalIds/999999999"])
            }
            None => &GOLDEN["missing"]["/wrong/path"],
        })
    })
    .await
}

#[tokio::test]
async fn every_framing_is_read_and_only_an_unusual_id_needs_a_setting() {
    let mut wrong = Vec::new();
    for case in cases() {
        let id = match (text(&case["id"]), case["id_bytes"].as_u64().unwrap()) {
            ("global", 4) => Some(ApicurioId::Global),
            ("content", 8) => Some(ApicurioId::Content),
            _ => None,
        };
        let server = serve(&case["registry"]).await;
        for path in ["", "/apis/registry/v3/"] {
            wrong.extend(misread(case, &client(&format!("{}{path}", server.url), id)).await);
        }
    }
    assert_eq!(cases().count(), 48);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn what_the_registry_lacks_rejects_and_a_wrong_url_does_not() {
    let case = case("3.1.7 protobuf: reference");
    let mut answers = case["registry"].clone();
    answers.as_object_mut().unwrap().retain(|path, _| path.starts_with("/ids/"));
    let (server, payload) = (serve(&answers).await, from_hex(&case["value"]).unwrap());
    let read = async |url: &str, id| {
        let registry = client(url, id);
        (
            read_payload(&registry, Format::Protobuf, "", &payload).await,
            registry.check().await.is_ok(),
        )
    };
    let wrong_path = format!("{}/wrong", server.url);
    let web_page = Mock::start(|_| (200, "<html>".into())).await;
    let outcomes = tokio::join!(
        read(&server.url, None),
        read(&server.url, Some(ApicurioId::Global)),
        read(&wrong_path, None),
        read(&web_page.url, None),
    );
    for ((read, passes_check), verdict, cause) in [
        (outcomes.0, "BAD", "refers to version \"1\" of \"money.proto\""),
        (outcomes.1, "BAD", "the registry has no schema with the global id 76"),
        (outcomes.2, "WAITS", "check `url` under [registry]"),
        (outcomes.3, "WAITS", "check `url` under [registry]"),
    ] {
        assert_has(&read, verdict);
        assert_has(&read, cause);
        assert_eq!(passes_check, verdict == "BAD");
    }
}

#[tokio::test]
async fn a_refusal_rejects_nothing_and_shows_no_secret() {
    for status in [400, 401, 403, 404, 429, 500] {
        let server = Mock::start(move |request| {
            let echo = request.header("authorization");
            (status, json!({ "name": "WebApplicationException", "message": echo }).to_string())
        })
        .await;
        let (kind, token) = (Framing::Apicurio(None), Some(Secret::new("hush")));
        let registry =
            Registry::new(&RegistrySettings { kind, token, ..settings(&server.url) }).unwrap();
        let id = SchemaId::Apicurio(ApicurioId::Global, 1);
        let error = registry.try_resolve(id, None).await.unwrap_err().to_string();
        assert_has(&error, &format!("answered {status}"));
        assert!(!error.contains("hush") && !registry.schemas().has_answer(id));
        assert_eq!(server.requests()[0].header("authorization"), "Bearer hush");
    }
}

#[tokio::test]
async fn a_protobuf_message_without_a_name_is_not_guessed_among_several() {
    let case = case("3.1.7 protobuf: no type ref");
    let (mut answers, payload) = (case["registry"].clone(), from_hex(&case["value"]).unwrap());
    let read = async |answers: &Value| {
        let registry = client(&serve(answers).await.url, None);
        read_payload(&registry, Format::Protobuf, "id:int", &payload).await
    };
    assert_has(read(&answers).await, "set the stream's `message`");
    answers["/ids/contentIds/6"]["body"] =
        "syntax = 'proto3'; message Money {} message Order { int64 id = 2; Money total = 3; }"
            .into();
    assert_eq!(read(&answers).await, "-7");
}

#[tokio::test]
async fn a_json_schema_is_not_taken_for_avro() {
    let case = case("2.6.13 json: prefix");
    let registry = client(&serve(&case["registry"]).await.url, None);
    let read = read_payload(&registry, Format::Avro, "", &from_hex(&case["value"]).unwrap()).await;
    assert_has(read, "is json, which is not the stream's `format`");
}

#[tokio::test]
async fn produce_writes_what_the_serializer_of_version_3_does() {
    let case = case("3.1.7 protobuf: default");
    let schema = text(&case["registry"]["/ids/contentIds/6"]["body"]).to_owned();
    let local =
        Encoding::from_texts(Format::Protobuf, &[("order.proto", &schema)], Some("shop.Order"))
            .unwrap();
    let remote = Encoding { protobuf: None, ..local.clone() };
    let version = json!({ "globalId": 33, "contentId": 6, "version": "1" });
    let server = Mock::start(move |request| {
        let answer = match request.path.strip_prefix("/apis/registry/v3").unwrap() {
            "/groups/default/artifacts?ifExists=FIND_OR_CREATE_VERSION" => {
                json!({ "version": version }).to_string()
            }
            "/groups/default/artifacts/t-value/versions/branch=latest" => version.to_string(),
            "/ids/contentIds/6" => schema.clone(),
            "/ids/contentIds/6/references" => "[]".into(),
            _ => return (404, String::new()),
        };
        (200, answer)
    })
    .await;
    let registry = client(&format!("{}/apis/registry/v3", server.url), None);
    for encoding in [local, remote] {
        let encoder = registry.encoder(&encoding, "t").await.unwrap();
        assert_eq!(encoder.encode(super::ORDER_LINE.as_bytes()).ok(), from_hex(&case["value"]));
    }
    let sent = &server.requests()[0].body;
    assert_eq!([&sent["artifactId"], &sent["artifactType"]], ["t-value", "PROTOBUF"]);
    assert_has(text(&sent["firstVersion"]["content"]["content"]), "message Order");
}
