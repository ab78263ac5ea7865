//! Schemas in the real registry, payloads that name them, and a front that misbehaves on request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use apache_avro::Schema;
use serde_json::{Value, json};

use super::http::CLIENT;
use super::{Event, HttpServer, block_on, get, setting, unique_name, usage, wait_until};

/// Registers the next version of `subject` and gives its id. `kind` is `AVRO`, `PROTOBUF` or
/// `JSON`; `references` pairs a name in the schema with a subject, whose first version it means.
pub fn register(subject: &str, kind: &str, schema: &str, references: &[(&str, &str)]) -> u32 {
    let reference = |(name, subject): &_| json!({"name": name, "subject": subject, "version": 1});
    let references: Vec<_> = references.iter().map(reference).collect();
    let reply: Value = block_on(async {
        let request = CLIENT.post(format!("{}/subjects/{subject}/versions", setting("REGISTRY")));
        let body = json!({"schemaType": kind, "schema": schema, "references": references});
        request.json(&body).send().await.unwrap().json().await.unwrap()
    });
    reply["id"].as_u64().unwrap_or_else(|| panic!("the registry said {reply}")) as u32
}

/// `datum` behind Confluent's prefix.
pub fn framed(id: u32, datum: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), datum].concat()
}

/// `fields` as a bare Avro datum.
pub fn avro(schema: &str, fields: &Value) -> Vec<u8> {
    let schema = Schema::parse_str(schema).unwrap();
    let value = apache_avro::types::Value::try_from(fields.clone()).unwrap();
    let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&schema).build().unwrap();
    writer.write_value_to_vec(value.resolve(&schema).unwrap()).unwrap()
}

/// Registers a schema for the events of [`usage`], and gives what makes them in it.
pub fn usage_in_avro() -> impl Fn(usize) -> Event {
    const SCHEMA: &str = r#"{"type": "record", "name": "Usage", "fields": [
        {"name": "at", "type": "long"},
        {"name": "customer", "type": "string"},
        {"name": "bytes", "type": "long"}
    ]}"#;
    let id = register(&unique_name(), "AVRO", SCHEMA, &[]);
    move |number| {
        let fields = usage(number).fields();
        Event::encoded(framed(id, &avro(SCHEMA, &fields)), fields)
    }
}

pub struct RegistryFront {
    pub server: HttpServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    failure: Option<u16>,
    refused: usize,
    passed: usize,
}

impl RegistryFront {
    /// It answers 401 to a request without `authorization`, where that is given. The GUID of a
    /// schema is its id as a 128-bit number.
    pub fn start(tls: bool, authorization: Option<&str>) -> Self {
        let (state, authorization) =
            (Arc::<Mutex<State>>::default(), authorization.map(String::from));
        let shared = state.clone();
        let server = HttpServer::start(tls, move |request| {
            let mut state = shared.lock().unwrap();
            let unknown = authorization.is_some() && request.authorization != authorization;
            if let Some(status) = state.failure.or(unknown.then_some(401)) {
                state.refused += 1;
                return (status, json!({"error_code": status, "message": "refused"}).to_string());
            }
            state.passed += 1;
            let path = match request.path.strip_prefix("/schemas/guids/") {
                Some(guid) => {
                    format!(
                        "/schemas/ids/{}",
                        uuid::Uuid::parse_str(&guid[..36]).unwrap().as_u128()
                    )
                }
                None => request.path,
            };
            get(&format!("{}{path}", setting("REGISTRY")), &[])
        });
        Self { server, state }
    }

    /// Answers every request with `status`; with `None`, works again.
    pub fn fail_with(&self, status: Option<u16>) {
        let mut state = self.state.lock().unwrap();
        (state.failure, state.refused) = (status, 0);
    }

    #[track_caller]
    pub fn wait_for_refusal(&self) {
        wait_until("a request to the registry", || self.state.lock().unwrap().refused > 0);
    }

    /// How many requests reached the registry.
    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().passed
    }
}

/// A registry that answers from a table, for what the real one doesn't do.
pub struct ScriptedRegistry {
    server: HttpServer,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    /// Each with the number of requests for which it is still missing.
    answers: HashMap<String, (usize, Value)>,
    requests: Vec<String>,
}

impl ScriptedRegistry {
    /// `answers` go by path and query, or else by path. A number is the status of a failure.
    pub fn start(answers: Value) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let server = HttpServer::start(false, move |request| {
            let Script { answers, requests } = &mut *shared.lock().unwrap();
            let path = request.path.split('?').next().unwrap();
            requests.push(path.into());
            let key = if answers.contains_key(&request.path) { &request.path } else { path };
            match answers.get_mut(key) {
                Some((0, Value::Number(status))) => {
                    return (
                        status.as_u64().unwrap() as u16,
                        json!({"error_code": status}).to_string(),
                    );
                }
                Some((0, answer)) => return (200, answer.to_string()),
                Some((lag, _)) => *lag -= 1,
                None => {}
            }
            (404, json!({"error_code": 40403}).to_string())
        });
        let registry = Self { server, script };
        for (path, answer) in answers.as_object().unwrap() {
            registry.answer_after(0, path, answer.clone());
        }
        registry
    }

    /// Says "not found" to so many requests first, as a replica that lags does.
    pub fn answer_after(&self, requests: usize, path: &str, answer: Value) {
        self.script.lock().unwrap().answers.insert(path.into(), (requests, answer));
    }

    pub fn requests_for(&self, path: &str) -> usize {
        self.script.lock().unwrap().requests.iter().filter(|asked| *asked == path).count()
    }

    /// Configures it, and the stream's format.
    pub fn toml(&self, format: &str) -> String {
        format!("registry.url = '{}'\nstreams.events.format = '{format}'", self.server.url)
    }
}

/// Glue's API, with room for one version. It tells the actions apart by their bodies.
pub fn glue_for_one_schema() -> HttpServer {
    const ID: &str = "68c5643b-1a0a-4548-99e0-d10e98c31606";
    let stored = Mutex::new(None);
    HttpServer::start(false, move |request| {
        let failure = |kind| (400, json!({"__type": kind}).to_string());
        if !request.authorization.is_some_and(|it| it.contains("/glue/aws4_request")) {
            return failure("MissingAuthenticationTokenException");
        }
        let asked: Value = serde_json::from_slice(&request.body).unwrap();
        let mut stored = stored.lock().unwrap();
        if asked.get("DataFormat").is_some() {
            *stored = Some(json!({
                "SchemaVersionId": ID,
                "SchemaDefinition": asked["SchemaDefinition"],
                "DataFormat": asked["DataFormat"],
                "Status": "AVAILABLE",
            }));
        }
        let found =
            stored.as_ref().filter(|_| asked.get("SchemaVersionId").is_none_or(|id| id == ID));
        found.map_or(failure("EntityNotFoundException"), |version| (200, version.to_string()))
    })
}
