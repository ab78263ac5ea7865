//! A registry that answers from a table, and fails when it is told to.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::{Json, Router};
use serde_json::{Value, json};
use tallyfold::config::{RegistrySettings, Secret};
use tallyfold::core::decode::{Framing, SchemaId};
use tallyfold::services::registry::Registry;

const BASE_PATH: &str = "/apis/compat";

#[derive(Default)]
pub struct Script {
    /// By path, without the base path, or by path and query. A number is an error code.
    pub answers: HashMap<String, Value>,
    /// The statuses of the next answers.
    pub failures: VecDeque<u16>,
    /// Each request's path and query, and its `Authorization` header.
    pub requests: Vec<(String, String)>,
}

pub struct Server {
    pub url: String,
    script: Arc<Mutex<Script>>,
}

impl Server {
    pub async fn start(answers: Value) -> Self {
        let script = Arc::new(Mutex::new(Script {
            answers: serde_json::from_value(answers).unwrap(),
            ..Script::default()
        }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}{BASE_PATH}/", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(script.clone()))
                .into_future(),
        );
        Self { url, script }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn client(&self) -> Registry {
        Registry::new(&settings(&self.url)).unwrap()
    }
}

pub fn settings(url: &str) -> RegistrySettings {
    RegistrySettings {
        kind: Framing::Confluent,
        url: Secret::new(url),
        user: None,
        password: None,
        token: None,
        ca_file: None,
        region: None,
        group: None,
    }
}

/// Confluent's prefix for an id.
pub fn prefix(id: SchemaId) -> Vec<u8> {
    match id {
        SchemaId::Id(id) => [&[0][..], &id.to_be_bytes()].concat(),
        SchemaId::Guid(guid) => [&[1][..], &guid.to_be_bytes()].concat(),
        SchemaId::Apicurio(..) => panic!("{id} is not Confluent's"),
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    request: Request,
) -> (StatusCode, Json<Value>) {
    let mut script = script.lock().unwrap();
    let credentials =
        request.headers().get("authorization").map_or("", |value| value.to_str().unwrap());
    let with_query = request.uri().to_string().replace(BASE_PATH, "");
    script.requests.push((with_query.clone(), credentials.into()));
    let path = request.uri().path().strip_prefix(BASE_PATH).unwrap_or_default();
    let answer = script.answers.get(&with_query).or(script.answers.get(path)).cloned();
    let (status, error_code) = match (script.failures.pop_front(), answer) {
        (Some(status), _) => (status, status),
        (None, Some(Value::Number(code))) => {
            let code = code.to_string();
            (code[..3].parse().unwrap(), code.parse().unwrap())
        }
        (None, Some(answer)) => return (StatusCode::OK, Json(answer)),
        (None, None) if path.starts_with("/schemas/ids/") => (404, 40403),
        (None, None) if path.starts_with("/subjects/") => (404, 40401),
        (None, None) => (404, 404),
    };
    (status.try_into().unwrap(), Json(json!({ "error_code": error_code, "message": credentials })))
}
