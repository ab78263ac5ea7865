//! A steady rate of events, and the time from producing one to seeing it in SQL.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use sqlx::{Connection, PgConnection};

use crate::{Result, block_on};

const TICKS_PER_SECOND: u64 = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(3);
const PATIENCE: Duration = Duration::from_secs(30);

/// Progress is written in the totals' own transaction. Events go round the partitions, so all
/// events up to this count are visible.
const VISIBLE: &str =
    "SELECT coalesce(min(events_counted) * count(*), 0)::int8 FROM tallyfold_progress";

/// How many events have been produced once a tick is over, and when it began.
type Tick = (u64, Instant);

pub struct Pace {
    start: Instant,
    events_per_tick: u64,
    ticks: Sender<Tick>,
    probe: Option<JoinHandle<Result<Vec<Duration>>>>,
}

impl Pace {
    pub fn new(events_per_second: u64, probe_url: Option<String>) -> Self {
        let (ticks, sent) = mpsc::channel();
        let probe = probe_url.map(|url| thread::spawn(move || block_on(watch(&url, sent))));
        let events_per_tick = events_per_second.div_ceil(TICKS_PER_SECOND);
        Self { start: Instant::now(), events_per_tick, ticks, probe }
    }

    pub fn wait_for_turn(&mut self, index: u64) {
        if index.is_multiple_of(self.events_per_tick) {
            let due =
                Duration::from_millis(index / self.events_per_tick * 1_000 / TICKS_PER_SECOND);
            thread::sleep(due.saturating_sub(self.start.elapsed()));
            // Nobody listens when there is no probe, or when it has failed, which is told later.
            let _ = self.ticks.send((index + self.events_per_tick, Instant::now()));
        }
    }

    /// Waits until the last event is visible. Prints nothing without a probe.
    pub fn print_delays(self) -> Result {
        drop(self.ticks);
        let Some(probe) = self.probe else { return Ok(()) };
        let mut delays = probe.join().expect("the probe does not panic")?;
        // The producer connects and the first rows are inserted during the first second.
        let delays = delays.get_mut(TICKS_PER_SECOND as usize..).ok_or("too few events")?;
        delays.sort();
        let ms = |percent: usize| delays[(delays.len() - 1) * percent / 100].as_secs_f64() * 1e3;
        println!("{}", serde_json::json!({"p50_ms": ms(50), "p99_ms": ms(99), "max_ms": ms(100)}));
        Ok(())
    }
}

async fn watch(url: &str, ticks: Receiver<Tick>) -> Result<Vec<Duration>> {
    let mut database = PgConnection::connect(url).await?;
    let (mut visible, mut seen_at) = (0, Instant::now());
    let mut delays = Vec::new();
    for (events, produced_at) in ticks {
        while visible < events as i64 {
            if produced_at.elapsed() > PATIENCE {
                return Err(format!("only {visible} of {events} events became visible").into());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            visible = sqlx::query_scalar(VISIBLE).fetch_one(&mut database).await?;
            seen_at = Instant::now();
        }
        delays.push(seen_at - produced_at);
    }
    Ok(delays)
}
