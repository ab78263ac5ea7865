//! The service's HTTP endpoints.

mod access;
mod api;
mod dashboard;
mod pacing;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::commands::run::Health;
use crate::config::Plan;
use crate::core::problem::Problem;
use crate::error::{Error, Result};
use crate::services::metrics;
use access::Guard;

const DEFAULT_ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);

/// Serves in the background, and gives its address. If the configuration names none and the
/// default is taken, as by a second instance on this host, it takes any free port.
pub async fn serve(plan: &Arc<Plan>, health: Arc<Health>) -> Result<SocketAddr> {
    let wanted = plan.http.listen.unwrap_or(DEFAULT_ADDRESS);
    let listener = match TcpListener::bind(wanted).await {
        Err(_) if plan.http.listen.is_none() => TcpListener::bind((wanted.ip(), 0)).await,
        listener => listener,
    };
    let failed = |cause| {
        Error::Failed(
            Problem::new(format!("can't listen on {wanted}: {cause}")).help("change `http.listen`"),
        )
    };
    let listener = listener.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    let access = Guard {
        is_loopback: address.ip().to_canonical().is_loopback(),
        token: plan.http.token.clone(),
    };
    let guarded = api::routes(plan)?.merge(dashboard::routes());
    let routes = Router::new()
        .route(
            "/metrics",
            get(async || ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics::render())),
        )
        // Restarting mends no outage, and a process whose worker fails ends by itself.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(health)
        .merge(guarded.route_layer(from_fn_with_state(access, access::guard)));
    tracing::info!(%address, "serving HTTP");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

async fn readiness(State(health): State<Arc<Health>>) -> (StatusCode, String) {
    let troubles: Vec<_> = health.troubles().iter().map(ToString::to_string).collect();
    if troubles.is_empty() {
        (StatusCode::OK, "ready\n".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {}\n", troubles.join("; ")))
    }
}
