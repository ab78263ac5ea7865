//! The dashboard's files, which are part of the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/assets/style.css", STYLE, include_str!("assets/style.css")),
    ("/assets/main.js", SCRIPT, include_str!("assets/main.js")),
    ("/assets/api.js", SCRIPT, include_str!("assets/api.js")),
    ("/assets/chart.js", SCRIPT, include_str!("assets/chart.js")),
    ("/assets/panels.js", SCRIPT, include_str!("assets/panels.js")),
    ("/assets/text.js", SCRIPT, include_str!("assets/text.js")),
    ("/assets/uPlot.js", SCRIPT, include_str!("assets/vendor/uPlot.iife.min.js")),
    ("/assets/uPlot.css", STYLE, include_str!("assets/vendor/uPlot.min.css")),
];

pub fn routes() -> Router {
    FILES.into_iter().fold(Router::new(), |routes, (path, kind, content)| {
        routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    })
}
