//! A server that answers from a closure, and keeps the requests.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

#[derive(Clone)]
pub struct Request {
    /// With its query.
    pub path: String,
    headers: HeaderMap,
    pub body: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    pub async fn start(answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        let (answer, requests) = (Arc::new(Mutex::new(answer)), Arc::<Mutex<Vec<_>>>::default());
        let kept = requests.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let body = serde_json::from_str(&body).unwrap_or_default();
            let request = Request { path: uri.to_string(), headers, body };
            let (status, body) = answer.lock().unwrap()(&request);
            kept.lock().unwrap().push(request);
            (StatusCode::from_u16(status).unwrap(), body)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { url, requests }
    }

    /// Gives these answers in turn.
    pub async fn in_turn(answers: Vec<(u16, Value)>) -> Self {
        let mut answers = answers.into_iter();
        Self::start(move |_| {
            answers.next().map_or((500, String::new()), |(status, body)| (status, body.to_string()))
        })
        .await
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

/// The status and body of an answer that was recorded.
pub fn recorded(answer: &Value) -> (u16, String) {
    (answer["status"].as_u64().unwrap() as u16, super::text(&answer["body"]).into())
}
