//! Avro, Protobuf and framed JSON, through the real registry and from local schemas.

use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use serde_json::{Value, json};

use crate::support::*;

const AT: i64 = 1_709_251_200_000;

fn with_registry(format: &str, partitions: i32, toml: &str) -> Setup {
    let mut setup = Setup::new(Engine::Postgres, partitions, USAGE);
    let registry = format!("registry.url = '{}'", setting("REGISTRY"));
    let format = format!("streams.events.format = '{format}'");
    setup.config = setup.config.with(&registry).with(&format).with(toml);
    setup
}

fn record(name: &str, fields: Value) -> String {
    json!({"type": "record", "name": name, "fields": fields}).to_string()
}

const BY_COUNTRY: &str = r#"
streams.events.fields.country = { type = "text", from = "geo.country", default = "nowhere" }
rollups.daily.group_by = ["customer", "country"]
"#;

#[test]
fn interleaved_versions_of_an_avro_schema_count_alike() {
    let setup = with_registry("avro", 2, BY_COUNTRY);
    let old = record(
        "Call",
        json!([
            {"name": "at", "type": "long"},
            {"name": "customer", "type": "string"},
            {"name": "bytes", "type": "int"},
        ]),
    );
    let new = record(
        "Call",
        json!([
            {"name": "tags", "type": {"type": "map", "values": "string"}, "default": {}},
            {"name": "bytes", "type": "long"},
            {"name": "geo", "default": null, "type": ["null", {"type": "record", "name": "Geo", "fields": [
                {"name": "country", "type": {"type": "enum", "name": "Country", "symbols": ["KR", "NP"]}},
            ]}]},
            {"name": "customer", "type": ["null", "string"]},
            {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        ]),
    );
    let subject = unique_name();
    let ids = [&old, &new].map(|schema| register(&subject, "AVRO", schema, &[]));
    setup.topic.send((0..200).map(|number| {
        let (version, mut fields) = (number / 3 % 2, usage(number).fields());
        if version == 1 {
            fields["bytes"] = (1_i64 << 40).into();
            fields["tags"] = json!({"plan": "free"});
            fields["geo"] = if number % 5 == 0 { Value::Null } else { json!({"country": "NP"}) };
        }
        Event::encoded(framed(ids[version], &avro([&old, &new][version], &fields)), fields)
    }));
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn an_avro_schema_may_refer_to_another_subject() {
    let setup = with_registry("avro", 1, BY_COUNTRY);
    let (subject, geo) = (unique_name(), unique_name());
    let geo_schema = record(&geo, json!([{"name": "country", "type": "string"}]));
    register(&subject, "AVRO", &geo_schema, &[]);
    let call = |geo: Value| {
        record(
            "Call",
            json!([
                {"name": "geo", "type": geo},
                {"name": "at", "type": "long"},
                {"name": "customer", "type": "string"},
                {"name": "bytes", "type": "long"},
            ]),
        )
    };
    let id = register(&unique_name(), "AVRO", &call(geo.as_str().into()), &[(&geo, &subject)]);
    let fields = json!({"at": AT, "customer": "a", "bytes": 5, "geo": {"country": "KR"}});
    let datum = avro(&call(geo_schema.parse().unwrap()), &fields);
    setup.topic.send([Event::encoded(framed(id, &datum), fields)]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn a_schema_may_be_named_by_id_or_guid_in_the_prefix_or_a_header() {
    let front = RegistryFront::start(false, None);
    let setup = with_registry("avro", 1, &format!("registry.url = '{}'", front.server.url));
    let prefixed = usage_in_avro();
    setup.topic.send((0..40).map(|number| {
        let event = prefixed(number);
        let (by_id, datum) = event.payload.as_ref().unwrap().split_at(5);
        let by_guid = [&[1][..], &[0; 12], &by_id[1..]].concat();
        let name = if number % 2 == 0 { by_id } else { &by_guid };
        match number % 4 < 2 {
            true => Event::encoded([name, datum].concat(), event.fields()),
            false => Event::encoded(datum, event.fields()).header("__value_schema_id", name),
        }
    }));
    setup.config.catch_up();
    setup.assert_exact();
}

const GEO_PROTO: &str = r#"syntax = "proto3"; package shop; message Geo { string country = 1; }"#;
const CALL_PROTO: &str = r#"
syntax = "proto3";
package shop;
import "geo.proto";
import "google/protobuf/timestamp.proto";
message Other { int32 unused = 1; }
message Call {
  google.protobuf.Timestamp at = 1;
  string customer = 2;
  sint64 bytes = 3;
  Geo geo = 4;
  optional int32 retries = 5;
  repeated string tags = 6;
}
"#;
const PROTOBUF_FIELDS: &str = r#"
streams.events.fields = { at = "timestamp", retries = "int?" }
rollups.daily.measures.with_retries = "count(retries)"
"#;

/// Writes the `.proto` files beside the configuration, and publishes calls behind `prefix`.
fn send_protobuf(setup: &Setup, prefix: &[u8]) {
    let folder = setup.config.folder();
    std::fs::write(folder.join("geo.proto"), GEO_PROTO).unwrap();
    std::fs::write(folder.join("call.proto"), CALL_PROTO).unwrap();
    let files = protox::compile(["call.proto"], [folder]).unwrap();
    let pool = DescriptorPool::from_file_descriptor_set(files).unwrap();
    setup.topic.send((0..60).map(|number| {
        let at = jiff::Timestamp::from_millisecond(AT + number * 3_600_001).unwrap();
        // Defaults, such as no bytes and the empty name, are not on the wire.
        let customer = ["", "a", "b"][number as usize % 3];
        let mut fields =
            json!({"at": at, "customer": customer, "bytes": number % 5 - 2, "tags": ["x"]});
        if number % 2 == 0 {
            fields["geo"] = json!({"country": "KR"});
            fields["retries"] = 0.into();
        }
        let call =
            DynamicMessage::deserialize(pool.get_message_by_name("shop.Call").unwrap(), &fields);
        Event::encoded([prefix, &call.unwrap().encode_to_vec()].concat(), fields)
    }));
}

#[test]
fn protobuf_counts_through_the_registry_with_its_imports() {
    let mut setup = with_registry("protobuf", 2, BY_COUNTRY);
    setup.config = setup.config.with(PROTOBUF_FIELDS);
    let geo = unique_name();
    register(&geo, "PROTOBUF", GEO_PROTO, &[]);
    let id = register(&unique_name(), "PROTOBUF", CALL_PROTO, &[("geo.proto", &geo)]);
    // One index, which is 1: the file's second message.
    send_protobuf(&setup, &framed(id, &[2, 2]));
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn bare_protobuf_counts_with_local_files() {
    let mut setup = Setup::new(Engine::Postgres, 2, USAGE);
    let local =
        "streams.events = { format = 'protobuf', schemas = ['call.proto'], message = 'shop.Call' }";
    setup.config = setup.config.with(BY_COUNTRY).with(PROTOBUF_FIELDS).with(local);
    send_protobuf(&setup, &[]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn json_counts_framed_or_not_and_in_what_producers_really_send() {
    let setup = with_registry("json", 1, "");
    let id = register(
        &unique_name(),
        "JSON",
        r#"{"$schema": "http://json-schema.org/draft-07/schema#"}"#,
        &[],
    );
    let fields = || json!({"at": AT, "customer": "42", "bytes": 42});
    setup.topic.send([
        Event::encoded(framed(id, fields().to_string().as_bytes()), fields()),
        Event::encoded(format!(r#"{{"bytes": "42", "customer": 42, "at": {AT}}}"#), fields()),
        Event::encoded(
            format!("{{\"at\": \"{AT}\",\r\n \"customer\": \"4\\u0032\", \"bytes\": 42.0}}\n"),
            fields(),
        ),
    ]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn fields_come_from_the_records_key_and_headers_too() {
    let setup = with_registry(
        "json",
        2,
        r#"
        streams.events.fields.customer = { type = "text", from = "$key" }
        streams.events.fields.region = { type = "text", from = "$headers.region", default = "none" }
        rollups.daily.group_by = ["customer", "region"]
        "#,
    );
    let payload = json!({"at": AT, "bytes": 1}).to_string();
    let meaning = |region: Option<&str>| json!({"at": AT, "bytes": 1, "$key": "a", "$headers": {"region": region}});
    setup.topic.send([
        Event::encoded(&*payload, meaning(Some("eu")))
            .key("a")
            .header("other", "x")
            .header("region", "eu"),
        Event::encoded(&*payload, meaning(None)).key("a"),
        Event::bad(&*payload, "customer is missing"),
    ]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn headers_are_found_after_any_payload_in_any_compression() {
    let mut setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config = setup.config.with(
        r#"
        streams.events.format = "protobuf"
        streams.events.schemas = ["size.proto"]
        streams.events.fields.at = { type = "timestamp_ms", from = "$headers.at" }
        streams.events.fields.customer = { type = "text", from = "$headers.customer" }
        "#,
    );
    let schema = r#"syntax = "proto3"; message Size { int64 bytes = 1; }"#;
    std::fs::write(setup.config.folder().join("size.proto"), schema).unwrap();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        setup.topic.use_producer(&[("compression.type", codec)]);
        // With 64 headers their count takes two bytes, and with no bytes the payload is empty.
        for (others, payload, bytes) in [(0, &[][..], 0), (0, &[8, 7], 7), (62, &[8, 9], 9)] {
            let meaning = json!({"bytes": bytes, "$headers": {"at": AT, "customer": codec}});
            let event = Event::encoded(payload, meaning);
            let event = event.header("at", AT.to_string()).header("customer", codec);
            let event = (0..others).fold(event, |event, _| event.header("other", "x"));
            setup.topic.send([event, Event::bad(payload, "is missing")]);
        }
    }
    setup.config.catch_up();
    setup.assert_exact();
}
