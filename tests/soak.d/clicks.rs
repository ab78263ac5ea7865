//! Publishes clicks, and keeps the totals that they must add up to.

use std::fmt::Write;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::{Row, Setup, Topic, client, patience};

pub const CONFIG: &str = r#"
flush.interval = "500ms"
database.timeout = "10s"

[streams.events]
format = "json"
time = "at"
fields = { at = "timestamp_us", visitor = "int", banner = "int", cents = "int" }

[rollups.spend]
stream = "events"
bucket = "hour"
group_by = ["banner"]
measures = { clicks = "count(*)", cents = "sum(cents)", last = "latest(cents)" }

[rollups.valid]
stream = "events"
bucket = "hour"
group_by = ["banner"]
repeats = { by = ["visitor"], window = "10s", grace = "1m" }
[rollups.valid.measures]
clicks = "count(*) filter (where not is_repeat)"
cents = "sum(cents) filter (where not is_repeat)"
"#;

/// 2020-01-01, a whole hour.
const START_US: i64 = 1_577_836_800_000_000;
const HOUR_US: i64 = 3_600_000_000;
const WINDOW_US: i64 = 10_000_000;
const BANNERS: usize = 200;
const VISITORS: usize = 20_000;

#[derive(Clone, Default)]
struct Totals {
    clicks: i64,
    cents: i64,
    /// Time and cents.
    last: (i64, i64),
    valid_clicks: i64,
    valid_cents: i64,
}

pub struct Clicks {
    topic: String,
    producer: BaseProducer,
    random: fastrand::Rng,
    published: u64,
    /// By hour, then banner.
    totals: Vec<Totals>,
    /// By visitor. Clicks are late by less than the window, so only the last one can matter.
    last_valid_at: Vec<i64>,
}

impl Clicks {
    pub fn new(topic: &Topic, seed: u64) -> Self {
        let mut config = client(&topic.brokers);
        // It retries for ever, in order and without doubles.
        config.set("enable.idempotence", "true").set("message.timeout.ms", "0");
        config.set("compression.type", "lz4").set("linger.ms", "100");
        config.set("queue.buffering.max.messages", "1000000");
        config.set("delivery.report.only.error", "true");
        Self {
            topic: topic.name.clone(),
            producer: config.create().unwrap(),
            random: fastrand::Rng::with_seed(seed),
            published: 0,
            totals: vec![],
            last_valid_at: vec![0; VISITORS],
        }
    }

    /// Publishes evenly over `span` until `total` clicks are out.
    pub fn publish_up_to(&mut self, total: u64, span: Duration) {
        let (began, first) = (Instant::now(), self.published);
        let mut payload = String::new();
        while self.published < total {
            payload.clear();
            let visitor = self.next(&mut payload);
            let key = (visitor as i64).to_be_bytes();
            while let Err((error, _)) =
                self.producer.send(BaseRecord::to(&self.topic).key(&key).payload(&payload))
            {
                assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
                self.producer.poll(Duration::from_millis(50));
            }
            self.published += 1;
            if self.published.is_multiple_of(1000) {
                let due = span.mul_f64((self.published - first) as f64 / (total - first) as f64);
                std::thread::sleep(due.saturating_sub(began.elapsed()));
                self.producer.poll(Duration::ZERO);
            }
        }
    }

    pub fn flush(&self) {
        self.producer.flush(patience()).unwrap();
    }

    /// Makes and counts one click, and gives its visitor.
    fn next(&mut self, payload: &mut String) -> usize {
        // One a millisecond, up to a second out of order. The microseconds keep times distinct.
        let number = self.published as i64;
        let at = START_US + (number + self.random.i64(0..1000)) * 1000 + number % 1000;
        let (visitor, banner) = (self.random.usize(..VISITORS), self.random.usize(..BANNERS));
        let cents = self.random.i64(1..100_000);
        write!(payload, r#"{{"at":{at},"visitor":{visitor},"banner":{banner},"cents":{cents}}}"#)
            .unwrap();

        let row = ((at - START_US) / HOUR_US) as usize * BANNERS + banner;
        self.totals.resize(self.totals.len().max(row + 1), Totals::default());
        let totals = &mut self.totals[row];
        totals.clicks += 1;
        totals.cents += cents;
        totals.last = totals.last.max((at, cents));
        if at - self.last_valid_at[visitor] >= WINDOW_US {
            self.last_valid_at[visitor] = at;
            totals.valid_clicks += 1;
            totals.valid_cents += cents;
        }
        visitor
    }

    /// Gives the number of rows compared.
    pub fn assert_totals(&self, setup: &Setup) -> usize {
        let accounts = setup.database.rows(
            "SELECT sum(events_read), sum(events_counted) FROM tallyfold_progress GROUP BY \"rollup\"",
        );
        assert_eq!(
            accounts,
            vec![vec![self.published.to_string(); 2]; 2],
            "events read and counted"
        );
        self.assert_table(setup, "clicks, cents, last FROM spend", |totals| {
            vec![totals.clicks, totals.cents, totals.last.1]
        }) + self.assert_table(setup, "clicks, coalesce(cents, 0) FROM valid", |totals| {
            vec![totals.valid_clicks, totals.valid_cents]
        })
    }

    fn assert_table(&self, setup: &Setup, from: &str, cells: fn(&Totals) -> Vec<i64>) -> usize {
        let clicked = self.totals.iter().enumerate().filter(|(_, totals)| totals.clicks > 0);
        let expected = clicked.map(|(row, totals)| {
            let hour =
                jiff::Timestamp::from_microsecond(START_US + (row / BANNERS) as i64 * HOUR_US);
            let key = [hour.unwrap().strftime("%F %T").to_string(), (row % BANNERS).to_string()];
            key.into_iter().chain(cells(totals).iter().map(i64::to_string)).collect()
        });
        let expected: Vec<Row> = expected.collect();
        let found = setup.database.rows(&format!("SELECT bucket, banner, {from} ORDER BY 1, 2"));
        let difference = found.iter().zip(&expected).find(|(found, right)| found != right);
        assert_eq!((difference, found.len()), (None, expected.len()), "{from}");
        found.len()
    }
}
