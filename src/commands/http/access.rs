//! Who may see event data, and the headers that keep a browser from leaking it.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use subtle::ConstantTimeEq;

use crate::config::Secret;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub struct Guard {
    pub is_loopback: bool,
    pub token: Option<Secret>,
}

pub async fn guard(State(access): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match access.refusal(request.headers()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

impl Guard {
    fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let forbidden = |why: &'static str| Some((StatusCode::FORBIDDEN, why).into_response());
        match &self.token {
            // Any site can point a name of its own at 127.0.0.1, and then read what answers there.
            _ if self.is_loopback && !names_loopback(headers) => {
                forbidden("on loopback, the Host header must be localhost or a loopback address\n")
            }
            None if !self.is_loopback => forbidden("off loopback, this needs `http.token` set\n"),
            Some(token) if !carries(headers, token) => {
                // A browser then asks for the token, and it never is part of an address.
                let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"tallyfold\"")];
                let help = "send `http.token` as a bearer token, or as the password of any user\n";
                Some((StatusCode::UNAUTHORIZED, challenge, help).into_response())
            }
            _ => None,
        }
    }
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback())
    })
}

fn carries(headers: &HeaderMap, token: &Secret) -> bool {
    let offered = || {
        let header = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
        let (scheme, credentials) = header.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("basic") {
            let pair = String::from_utf8(BASE64_STANDARD.decode(credentials).ok()?).ok()?;
            return Some(pair.split_once(':')?.1.to_owned());
        }
        scheme.eq_ignore_ascii_case("bearer").then(|| credentials.to_owned())
    };
    offered().is_some_and(|offered| offered.as_bytes().ct_eq(token.expose().as_bytes()).into())
}
