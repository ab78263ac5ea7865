//! Ids that the registry lacks, or may lack.

use std::time::Duration;

use serde_json::json;
use tallyfold::core::decode::{Format, SchemaId};

use crate::registry::{read, schema};
use crate::server::{Server, prefix};
use crate::{Probe, assert_has, encoding};

const ONE: SchemaId = SchemaId::Id(1);

#[tokio::test]
async fn not_found_is_believed_after_some_questions_and_only_for_a_while() {
    let server = Server::start(json!({})).await;
    let registry = server.client();
    let requests = || std::mem::take(&mut server.script().requests).len();
    // A GUID takes two requests where GUIDs are not served, and an id past 31 bits takes none.
    for (id, expected) in [(ONE, 5), (ONE, 0), (SchemaId::Guid(5), 2), (SchemaId::Id(u32::MAX), 0)]
    {
        registry.resolve(id, None).await;
        assert_eq!(read(&registry, id, ""), format!("BAD the registry has no {id}"));
        assert_eq!(requests(), expected, "for {id}");
    }
    let until_stale = async || {
        while read(&registry, ONE, "").starts_with("BAD") {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // A partition that is held must wake, or nobody would ask.
        assert!(!registry.schemas().is_awaited(ONE));
        registry.resolve(ONE, Some(jiff::Timestamp::now().as_millisecond())).await;
    };
    until_stale().await;
    assert_eq!(requests(), 1);
    server.script().answers.insert("/schemas/ids/1".into(), schema());
    until_stale().await;
    assert_eq!(read(&registry, ONE, "n:int"), "7");
}

#[tokio::test]
async fn a_registry_that_hides_which_ids_it_has_rejects_only_far_past_the_topics_newest() {
    let server = Server::start(json!({ "/subjects/t-value/versions/latest": 403 })).await;
    for id in [9, 5_000_000, i32::MAX] {
        let paths = [format!("/schemas/ids/{id}"), format!("/schemas/ids/{id}/versions")];
        server.script().answers.extend(paths.map(|path| (path, 403.into())));
    }
    let registry = server.client().for_topic("t");
    let (near, far) = (SchemaId::Id(9), SchemaId::Id(5_000_000));
    let assert_waits = async |id| {
        let error = registry.try_resolve(id, None).await.unwrap_err();
        assert_has(error.to_string(), "describe the registry");
        assert_eq!(read(&registry, id, ""), format!("NEEDS {id}"));
        assert!(registry.schemas().is_awaited(id));
    };
    assert_waits(far).await;
    server.script().answers.insert("/subjects/t-value/versions/latest".into(), json!({ "id": 3 }));
    assert_waits(near).await;
    registry.try_resolve(far, None).await.unwrap();
    assert_has(read(&registry, far, ""), "BAD the registry has no schema");

    server.script().answers.insert("/subjects".into(), 403.into());
    assert_has(server.client().check().await.unwrap_err().to_string(), "answered 403");
    server.script().answers.insert("/subjects".into(), json!([]));
    assert_has(
        server.client().check().await.unwrap().unwrap().to_string(),
        "describe the registry",
    );
}

#[tokio::test]
async fn json_counts_if_its_id_is_unknown_but_not_if_its_rules_are_incomplete() {
    let server = Server::start(json!({ "/schemas/ids/1": {
        "schemaType": "JSON",
        "schema": "{}",
        "references": [{ "name": "gone", "subject": "gone", "version": 1 }],
        "ruleSet": { "domainRules": [{ "type": "ENCRYPT", "tags": ["PII"] }] },
    }}))
    .await;
    let registry = server.client();
    let mut probe =
        Probe::with_registry(&encoding(Format::Json, &[]), "n:int", Some(registry.schemas()));
    let mut read = async |id: SchemaId| {
        let payload = [&prefix(id)[..], br#"{"n": 7}"#].concat();
        assert_eq!(probe.read(&payload), format!("NEEDS {id}"));
        registry.resolve(id, None).await;
        probe.read(&payload)
    };
    assert_has(read(ONE).await, "BAD schema 1 refers to");
    assert_eq!(read(SchemaId::Id(2)).await, "7");
}
