//! The Prometheus registry. Labels come from the configuration or from fixed lists, never from
//! events.

use std::sync::LazyLock;

use prometheus::{
    GaugeVec, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, TextEncoder,
    register_gauge_vec, register_histogram_vec, register_int_counter, register_int_counter_vec,
    register_int_gauge, register_int_gauge_vec,
};

macro_rules! metrics {
    ($($name:ident: $kind:ty = $register:expr;)*) => {
        $(pub static $name: LazyLock<$kind> =
            LazyLock::new(|| $register.expect("metric names are valid and distinct"));)*

        /// Every metric, in Prometheus' text format.
        pub fn render() -> String {
            $(LazyLock::force(&$name);)*
            TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
        }
    };
}

metrics! {
    EVENTS: IntCounterVec = register_int_counter_vec!(
        "tallyfold_events_total",
        "Events stored, by outcome: counted, filtered, rejected or expired.",
        &["rollup", "outcome"]
    );
    LAG: IntGaugeVec = register_int_gauge_vec!(
        "tallyfold_lag_offsets",
        "Offsets not yet stored, on this process's share of the partitions. Sum it over processes.",
        &["rollup"]
    );
    FRESHNESS: GaugeVec = register_gauge_vec!(
        "tallyfold_freshness_seconds",
        "All that was published longer ago than this, on any partition, is in the table.",
        &["rollup"]
    );
    STOPPED: IntGaugeVec = register_int_gauge_vec!(
        "tallyfold_stopped_partitions",
        "Partitions of this process's share on which the rollup has stopped. Sum it over processes.",
        &["rollup"]
    );
    FLUSH_SECONDS: HistogramVec = register_histogram_vec!(
        "tallyfold_flush_duration_seconds",
        "Time of a flush transaction that committed.",
        &["rollup"],
        vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0]
    );
    FLUSH_ROWS: IntCounterVec = register_int_counter_vec!(
        "tallyfold_flush_rows_total", "Rows upserted.", &["rollup"]
    );
    FLUSH_FAILURES: IntCounterVec = register_int_counter_vec!(
        "tallyfold_flush_failures_total", "Flush attempts that failed.", &["rollup"]
    );
    EVENTS_PER_ROW: GaugeVec = register_gauge_vec!(
        "tallyfold_events_per_row",
        "Events folded per row written, in the last flush that wrote rows.",
        &["rollup"]
    );
    MEMORY: IntGaugeVec = register_int_gauge_vec!(
        "tallyfold_memory_bytes", "Memory in use, by budget: totals or repeats.", &["budget"]
    );
    MEMORY_LIMIT: IntGaugeVec = register_int_gauge_vec!(
        "tallyfold_memory_limit_bytes", "The size of each memory budget.", &["budget"]
    );
    PAUSED: IntGauge = register_int_gauge!(
        "tallyfold_paused_workers", "Workers that have paused reading until a flush frees memory."
    );
    PAUSES: IntCounter = register_int_counter!(
        "tallyfold_pauses_total", "Times that a worker paused reading."
    );
    REBALANCES: IntCounter = register_int_counter!(
        "tallyfold_rebalances_total", "Times that a worker gained or lost partitions."
    );
    ASSIGNED: IntGauge = register_int_gauge!(
        "tallyfold_assigned_partitions", "Partitions that this process owns."
    );
    SERVICE_UP: IntGaugeVec = register_int_gauge_vec!(
        "tallyfold_service_up",
        "Whether kafka, the database or the registry gives this process what it needs.",
        &["service"]
    );
}
