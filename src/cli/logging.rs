//! Logs and the final error, on standard error.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::error::Error;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// `RUST_LOG` sets the level. By default a service tells what it does, and other commands warn.
pub fn init(format: LogFormat, is_service: bool) {
    let default = if is_service { "info" } else { "warn,tallyfold::cli::logging=info" };
    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| default.into());
    // Libraries log URL parameters and lines of password files.
    let only_ours = filter_fn(|event| event.target().starts_with("tallyfold"));
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(level).with(only_ours).with(layer).init();
}

/// What writes a line that a command always shows.
pub fn announcer(format: LogFormat, is_service: bool) -> fn(&str) {
    match is_service || format == LogFormat::Json {
        true => |line| tracing::info!("{line}"),
        false => |line| eprintln!("{line}"),
    }
}

pub fn report(error: Error, format: LogFormat) {
    match (error, format) {
        (error, LogFormat::Json) => tracing::error!("{error}"),
        (Error::Config(error), _) => eprintln!("{:?}", miette::Report::new(*error)),
        (error, _) => eprintln!("error: {error}"),
    }
}
