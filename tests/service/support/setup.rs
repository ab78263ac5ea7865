//! A topic, a database and a configuration that joins them, and the check that they agree.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::oracle::{self, Expected};
use super::topic::Sent;
use super::{
    Config, Database, Engine, Event, Feed, Meaning, Row, Topic, assert_contains, retry, setting,
    unique_name,
};

/// A stream and rollup for tests that are about something else. [`usage`] makes its events.
pub const USAGE: &str = r#"
[streams.events]
format = "json"
time = "at"
fields = { at = "timestamp_ms", customer = "text", bytes = "int" }

[rollups.daily]
stream = "events"
bucket = "day"
group_by = ["customer"]
measures = { calls = "count(*)", total = "sum(bytes)", last = "latest(bytes)" }
"#;

/// One of twenty customers' calls, at any time of the first three days of March 2024.
pub fn usage(number: usize) -> Event {
    let mut random = fastrand::Rng::with_seed(number as u64);
    Event::json(json!({
        "at": 1_709_251_200_000 + random.i64(0..3 * 86_400_000),
        "customer": format!("customer-{}", random.u8(0..20)),
        "bytes": random.i64(0..1_000_000),
    }))
}

pub struct Setup {
    pub topic: Arc<Topic>,
    pub database: Database,
    pub config: Config,
}

impl Setup {
    /// `toml` has a stream `events`, with no topic, and rollups.
    pub fn new(engine: Engine, partitions: i32, toml: &str) -> Self {
        Self::of(Topic::new(&setting("KAFKA"), partitions), Database::new(engine), toml)
    }

    pub fn of(topic: Topic, database: Database, toml: &str) -> Self {
        let config = Config::new(&format!(
            "kafka.group = '{}'
             streams.events.topic = '{}'
             flush.interval = '150ms'
             http.listen = '127.0.0.1:0'",
            unique_name(),
            topic.name,
        ));
        let config =
            config.with_brokers(&topic.brokers).with_database(&database.url).with_kafka(&[
                ("session.timeout.ms", "3000"),
                ("heartbeat.interval.ms", "200"),
                ("reconnect.backoff.max.ms", "500"),
            ]);
        Self { topic: Arc::new(topic), database, config: config.with(toml) }
    }

    /// Publishes `count` more events of [`usage`].
    pub fn send(&self, count: usize) {
        let next = self.topic.count();
        self.topic.send((next..next + count).map(usage));
    }

    /// Publishes events of [`usage`] until dropped.
    pub fn feed(&self) -> Feed {
        self.topic.feed(usage)
    }

    fn progress(&self, rollup: &str, columns: &str, rest: &str) -> sqlx::Result<Vec<Row>> {
        self.database.try_rows(&format!(
            "SELECT {columns} FROM tallyfold_progress WHERE \"rollup\" = '{rollup}' {rest}"
        ))
    }

    /// Also 0 before the tables exist.
    pub fn events_read(&self, rollup: &str) -> usize {
        let rows = self.progress(rollup, "coalesce(sum(events_read), 0)", "");
        rows.map_or(0, |rows| rows[0][0].parse().unwrap())
    }

    /// By partition.
    pub fn next_offsets(&self, rollup: &str) -> Vec<i64> {
        let rows = self.progress(rollup, "next_offset", "ORDER BY \"partition\"");
        rows.unwrap_or_default().iter().map(|row| row[0].parse().unwrap()).collect()
    }

    /// Waits until every rollup has stored as many events as were sent by now.
    #[track_caller]
    pub fn wait_until_read(&self) {
        let count = self.topic.count();
        for rollup in self.config.rollups() {
            self.wait_for_events(rollup, count);
        }
    }

    #[track_caller]
    pub fn wait_for_events(&self, rollup: &str, count: usize) {
        retry(&format!("{rollup} to read {count} events"), || {
            let read = self.events_read(rollup);
            if read >= count { Ok(()) } else { Err(read) }
        });
    }

    /// Waits until the rollup has stopped on the partition, and gives the stored cause.
    #[track_caller]
    pub fn wait_until_stopped(&self, rollup: &str, partition: i32) -> String {
        let stopped = format!("AND \"partition\" = {partition} AND stopped IS NOT NULL");
        retry(&format!("{rollup} to stop on partition {partition}"), || {
            let rows = self.progress(rollup, "stopped", &stopped).unwrap_or_default();
            rows.first().map(|row| row[0].clone()).ok_or("it has not")
        })
    }

    /// Waits until all that was sent is read. Then each rollup's table must equal the oracle's,
    /// and its progress and rejects must account for every event.
    #[track_caller]
    pub fn assert_exact(&self) {
        for rollup in self.config.rollups() {
            self.assert_rollup_exact(rollup);
        }
    }

    #[track_caller]
    pub fn assert_rollup_exact(&self, rollup: &str) {
        self.assert_rollup_holds(rollup, &self.topic.sent());
    }

    /// The same, where the rollup is meant to have read only `sent`.
    #[track_caller]
    pub fn assert_rollup_holds(&self, rollup: &str, sent: &[Sent]) {
        self.wait_for_events(rollup, sent.len());
        let counted = self.assert_table_holds(rollup, sent);
        let rejected = self.assert_rejects(rollup, sent);
        let sums = "sum(events_read), sum(events_counted), sum(events_filtered), \
                    sum(events_rejected), sum(events_expired)";
        let accounts = [sent.len(), counted, sent.len() - counted - rejected, rejected, 0];
        assert_eq!(
            self.progress(rollup, sums, "").unwrap()[0],
            accounts.map(|count| count.to_string()),
            "{rollup}: {sums}"
        );
        let in_buckets = self.database.number(&format!(
            "SELECT coalesce(sum(events), 0) FROM tallyfold_buckets WHERE \"rollup\" = '{rollup}'"
        ));
        assert_eq!(in_buckets as usize, counted, "{rollup}: events in tallyfold_buckets");
    }

    /// Compares the table alone, as it is now, and says how many of `sent` count in it.
    #[track_caller]
    pub fn assert_table_holds(&self, rollup: &str, sent: &[Sent]) -> usize {
        let expected = oracle::expected(&self.config, rollup, sent);
        let columns = expected.columns.join("\", \"");
        let found = self.database.rows(&format!("SELECT \"{columns}\" FROM \"{rollup}\""));
        let differences = differences(&expected, &found);
        assert!(
            differences.is_empty() && found.len() == expected.rows.len(),
            "{rollup} has {} rows for {}, and differs in {} places:\n{}\n\n{}",
            found.len(),
            expected.rows.len(),
            differences.len(),
            differences[..differences.len().min(10)].join("\n"),
            self.config.table["rollups"][rollup],
        );
        expected.counted
    }

    #[track_caller]
    fn assert_rejects(&self, rollup: &str, sent: &[Sent]) -> usize {
        let rows = self.database.rows(&format!(
            "SELECT \"partition\", \"offset\", cause FROM tallyfold_rejects
             WHERE \"rollup\" = '{rollup}' AND status = 'rejected'"
        ));
        let mut found: BTreeMap<(i32, i64), &str> = rows
            .iter()
            .map(|row| ((row[0].parse().unwrap(), row[1].parse().unwrap()), row[2].as_str()))
            .collect();
        for Sent { partition, offset, event } in sent {
            if let Meaning::Rejected(cause) = &event.meaning {
                let stored = found.remove(&(*partition, *offset));
                assert!(stored.is_some(), "{rollup} did not reject {partition}/{offset} ({cause})");
                assert_contains(stored.unwrap(), cause);
            }
        }
        assert!(found.is_empty(), "{rollup} rejected good events: {found:?}");
        rows.len()
    }
}

fn differences(expected: &Expected, found: &[Row]) -> Vec<String> {
    let mut found: BTreeMap<_, _> =
        found.iter().map(|row| (&row[..expected.key_length], row)).collect();
    let mut differences = vec![];
    for right in &expected.rows {
        let key = &right[..expected.key_length];
        let Some(row) = found.remove(key) else {
            differences.push(format!("missing: {right:?}"));
            continue;
        };
        for (at, name) in expected.columns.iter().enumerate() {
            if !agree(&row[at], &right[at], expected.tolerances[at]) {
                differences.push(format!("{key:?}: {name} is {}, not {}", row[at], right[at]));
            }
        }
    }
    differences.extend(found.values().map(|row| format!("extra: {row:?}")));
    differences
}

fn agree(found: &str, right: &str, tolerance: f64) -> bool {
    match (found.parse::<f64>(), right.parse::<f64>()) {
        (Ok(found), Ok(right)) if tolerance > 0.0 => {
            (found - right).abs() <= tolerance * right.abs().max(1.0)
        }
        _ => found == right,
    }
}
