//! `/api`: what `status`, `query` and `rejects list` give, and the dashboard's overviews.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query as Parameters, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OnceCell;

use super::pacing::{JsonReply, Pacing};
use crate::commands::report::overview::{self, Effort};
use crate::commands::report::query::{Query, QueryOptions, Question};
use crate::commands::report::sheet::Sheet;
use crate::commands::report::{rejects, rollup_named, status};
use crate::config::Plan;
use crate::core::problem::Problem;
use crate::core::rollup::{BucketSize, Function, Rollup};
use crate::error::{Error, Result};
use crate::services::kafka::{Inspector, Isolation};
use crate::services::store::Store;

const DEADLINE: Duration = Duration::from_secs(10);
const MERGE_BYTES: usize = 32 << 20;
const MOST_ROWS: usize = 10_000;
const MOST_ANSWER_BYTES: usize = 8 << 20;
const MOST_BUCKETS: usize = 1000;
/// The rows that an overview reads at first sight, and when asked to be thorough.
const QUICK_ROWS: usize = 10_000;
const THOROUGH_ROWS: usize = 300_000;

struct Api {
    plan: Arc<Plan>,
    /// Not the pipeline's, so that no flush waits for a connection.
    store: Store,
    /// Made when first needed: most processes never have a viewer.
    inspector: OnceCell<Inspector>,
    /// Apart, so that no slow kind of request holds up a quick one.
    status: Arc<Pacing>,
    rejects: Arc<Pacing>,
    queries: Arc<Pacing>,
    quick_overviews: Arc<Pacing>,
    thorough_overviews: Arc<Pacing>,
}

pub fn routes(plan: &Arc<Plan>) -> Result<Router> {
    let api = Api {
        plan: plan.clone(),
        store: Store::open_existing(&plan.database)?,
        inspector: OnceCell::new(),
        // It is slow only while it waits for Kafka, which costs nothing.
        status: Pacing::new(1),
        rejects: Pacing::new(20),
        queries: Pacing::new(10),
        quick_overviews: Pacing::new(10),
        thorough_overviews: Pacing::new(10),
    };
    Ok(Router::new()
        .route("/api/rollups", get(rollups))
        .route("/api/status", get(status))
        .route("/api/rejects", get(rejects))
        .route("/api/query", get(query))
        .route("/api/overview", get(overview))
        .with_state(Arc::new(api)))
}

async fn rollups(State(api): State<Arc<Api>>) -> Response {
    let describe = |rollup: &Arc<Rollup>| {
        let measures = rollup.measures.iter().map(|measure| {
            let adds_up = matches!(measure.function, Function::Count | Function::Sum);
            json!({"name": measure.name, "adds_up": adds_up})
        });
        json!({
            "rollup": rollup.name,
            "bucket": rollup.bucket.map(|size| match size {
                BucketSize::Seconds(seconds) => format!("{seconds}s"),
                size => format!("{size:?}").to_lowercase(),
            }),
            "time_zone": rollup.time_zone.iana_name(),
            "group_by": Vec::from_iter(rollup.group_by.iter().map(|at| &rollup.fields[*at].name)),
            "measures": Vec::from_iter(measures),
        })
    };
    axum::Json(Vec::from_iter(api.plan.rollups().map(describe))).into_response()
}

async fn status(State(api): State<Arc<Api>>) -> Response {
    respond(&api.status.clone(), String::new(), async move {
        let connect = async || Inspector::new(&api.plan.kafka, Isolation::Uncommitted);
        status::read(&api.plan, &api.store, api.inspector.get_or_try_init(connect).await?).await
    })
    .await
}

async fn rejects(State(api): State<Arc<Api>>) -> Response {
    respond(&api.rejects.clone(), String::new(), async move {
        let rollups: Vec<_> = api.plan.rollups().cloned().collect();
        rejects::by_cause(&api.store, &rollups, false).await
    })
    .await
}

/// The command's options as parameters, so that both have one parser.
#[derive(clap::Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct QueryParameters {
    #[arg(long)]
    rollup: String,
    #[command(flatten)]
    request: QueryOptions,
}

#[derive(Serialize)]
struct Rows {
    rows: Sheet,
    notes: Vec<String>,
}

async fn query(
    State(api): State<Arc<Api>>,
    uri: Uri,
    Parameters(pairs): Parameters<Vec<(String, String)>>,
) -> Response {
    respond(&api.queries.clone(), uri.to_string(), async move {
        let options = pairs.iter().map(|(name, value)| format!("--{name}={value}"));
        let QueryParameters { rollup, request } = clap::Parser::try_parse_from(options)
            .map_err(|error| Error::usage(first_paragraph(&error.to_string())))?;
        let too_large = || {
            Error::Usage(
                Problem::new(format!(
                    "the answer has over {MOST_ROWS} rows or {} MiB",
                    MOST_ANSWER_BYTES >> 20
                ))
                .help("narrow it, set `limit`, or use `tallyfold query`, which has no bound"),
            )
        };
        if request.top > Some(MOST_ROWS) {
            return Err(too_large());
        }
        let question = Question::new(rollup_named(&api.plan, &rollup)?, &request)?;
        let (mut rows, mut bytes, mut fits) = (Sheet::default(), 0, true);
        let collect = |page: Sheet| {
            bytes += page.rows.iter().flatten().map(|entry| entry.to_string().len()).sum::<usize>();
            rows.append(page);
            fits = rows.rows.len() <= MOST_ROWS && bytes <= MOST_ANSWER_BYTES;
            if fits { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let mut snapshot = api.store.snapshot().await?;
        Query::open(&mut snapshot, &question)
            .await?
            .run(&mut snapshot, MERGE_BYTES, collect)
            .await?;
        snapshot.end().await?;
        fits.then_some(Rows { rows, notes: question.notes }).ok_or_else(too_large)
    })
    .await
}

/// What follows it is about a command line.
fn first_paragraph(message: &str) -> String {
    message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().into()
}

#[derive(Debug, Deserialize)]
struct View {
    rollup: String,
    measure: String,
    buckets: usize,
    #[serde(default)]
    thorough: bool,
}

async fn overview(State(api): State<Arc<Api>>, Parameters(view): Parameters<View>) -> Response {
    let (pacing, rows) = match view.thorough {
        true => (api.thorough_overviews.clone(), THOROUGH_ROWS),
        false => (api.quick_overviews.clone(), QUICK_ROWS),
    };
    let effort = Effort { buckets: view.buckets.min(MOST_BUCKETS), rows, bytes: MERGE_BYTES };
    respond(&pacing, format!("{view:?}"), async move {
        let rollup = rollup_named(&api.plan, &view.rollup)?;
        let mut snapshot = api.store.snapshot().await?;
        let overview = overview::read(&mut snapshot, rollup, &view.measure, effort).await?;
        snapshot.end().await?;
        Ok(overview)
    })
    .await
}

async fn respond<T: Serialize>(
    pacing: &Arc<Pacing>,
    key: String,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Response {
    let answer = pacing.answer(key, async {
        match tokio::time::timeout(DEADLINE, work).await {
            Ok(Ok(value)) => {
                (StatusCode::OK, serde_json::to_vec(&value).expect("keys are text").into())
            }
            Ok(Err(error)) if error.is_usage() => {
                failure(StatusCode::BAD_REQUEST, &error.to_string())
            }
            Ok(Err(error)) => failure(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
            Err(_) => failure(
                StatusCode::SERVICE_UNAVAILABLE,
                &Problem::new(format!("the database gave no whole answer in {DEADLINE:?}"))
                    .help("ask for less, or use the command line, which has no such limit")
                    .to_string(),
            ),
        }
    });
    let busy = || failure(StatusCode::TOO_MANY_REQUESTS, "too many requests wait; try again later");
    let (status, body) = answer.await.unwrap_or_else(busy);
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

fn failure(status: StatusCode, message: &str) -> JsonReply {
    (status, json!({"error": message}).to_string().into())
}
