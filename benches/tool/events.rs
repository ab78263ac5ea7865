//! Seeded events, before they have a schema or a format.

use clap::ValueEnum;
use fastrand::Rng;

/// 2025-06-01T14:59:00Z, a minute before midnight in Seoul. One event follows every millisecond.
pub const START_MS: i64 = 1_748_789_940_000;

const BANNERS: usize = 1_000;
const CONTENTS_PER_USER: u64 = 5;
/// Repeats reach this many events back, so that some fall outside a 10 s window.
const RECENT: usize = 16_384;

/// What the events are, and which rollups they are meant for.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Job {
    Usage,
    Fat,
    Clicks,
    Latest,
    Sketches,
    Retries,
    Filters,
    Seoul,
}

#[derive(Clone, Copy, Default)]
pub struct Event {
    pub ts: i64,
    pub id: u64,
    /// The API key or the user. It is also the record's key.
    pub owner: u64,
    /// The endpoint, banner or content.
    pub item: u64,
}

impl Event {
    /// A random number that depends only on this event's id and `salt`.
    pub fn roll(&self, salt: u64) -> u64 {
        Rng::with_seed(self.id ^ salt.wrapping_mul(0x9E37_79B9_7F4A_7C15)).u64(..)
    }

    pub fn bytes(&self) -> i64 {
        (self.roll(1) % 100_000) as i64
    }

    pub fn latency_ms(&self) -> i64 {
        1 + (self.roll(2) % 2_000) as i64
    }

    pub fn status(&self) -> i64 {
        [200, 200, 200, 200, 200, 201, 404, 503][self.roll(3) as usize % 8]
    }

    /// Whole seconds. The event carries half a second more, which every database prints alike.
    pub fn position_s(&self) -> i64 {
        (self.roll(4) % 7_200) as i64
    }
}

pub struct Events {
    job: Job,
    keys: u64,
    rng: Rng,
    index: usize,
    recent: Vec<Event>,
    /// Running sums of Zipf's weights, by banner.
    zipf: Vec<f64>,
}

impl Events {
    pub fn new(job: Job, keys: u64, seed: u64) -> Self {
        let zipf = (1..=BANNERS).scan(0.0, |sum, rank| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        });
        let recent = vec![Event::default(); RECENT];
        Self { job, keys, rng: Rng::with_seed(seed), index: 0, recent, zipf: zipf.collect() }
    }

    pub fn draw(&mut self) -> Event {
        let (ts, id) = (START_MS + self.index as i64, self.rng.u64(..));
        let key = self.rng.u64(..self.keys);
        let earlier = (self.index >= RECENT && self.rng.u8(..10) == 0)
            .then(|| self.recent[self.rng.usize(..RECENT)]);
        let event = match (self.job, earlier) {
            (Job::Retries, Some(earlier)) => earlier,
            (Job::Clicks, Some(earlier)) => Event { ts, id, ..earlier },
            (Job::Clicks, None) => Event { ts, id, owner: key, item: self.banner() },
            // Out of order by seconds, yet no two alike: the peers break ties in different ways.
            (Job::Latest, _) => Event {
                ts: ts ^ 0xA5A,
                id,
                owner: key / CONTENTS_PER_USER,
                item: key % CONTENTS_PER_USER,
            },
            _ => Event { ts, id, owner: key, item: self.rng.u64(..20) },
        };
        self.recent[self.index % RECENT] = event;
        self.index += 1;
        event
    }

    fn banner(&mut self) -> u64 {
        let point = self.rng.f64() * self.zipf[BANNERS - 1];
        self.zipf.partition_point(|&sum| sum < point) as u64
    }
}
