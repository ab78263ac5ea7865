//! Made-up events for the example's three streams, the same on every run but for their dates.

use std::f64::consts::TAU;

use fastrand::Rng;

const DAY_MS: i64 = 86_400_000;
const HISTORY_DAYS: f64 = 14.0;

const CUSTOMERS: [&str; 8] =
    ["acme", "globex", "initech", "hooli", "umbrella", "soylent", "vandelay", "wonka"];
/// Each with its usual latency in milliseconds.
const ENDPOINTS: [(&str, f64); 5] = [
    ("/v1/search", 45.0),
    ("/v1/orders", 18.0),
    ("/health", 2.0),
    ("/v1/users", 9.0),
    ("/v1/reports", 240.0),
];
const COUNTRIES: [&str; 6] = ["US", "KR", "DE", "BR", "IN", "JP"];

#[derive(Clone, Copy)]
pub enum Event {
    Call(Call),
    Click(Click),
    Heartbeat(Heartbeat),
}

#[derive(Clone, Copy)]
pub struct Call {
    pub at_ms: i64,
    pub id: u64,
    pub customer: &'static str,
    pub endpoint: &'static str,
    pub status: u16,
    pub bytes: u64,
    pub latency_ms: u64,
    pub country: &'static str,
}

/// Clicks come in the order of their times.
#[derive(Clone, Copy)]
pub struct Click {
    pub at_ms: i64,
    pub banner: usize,
    pub user: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Heartbeat {
    pub at_ms: i64,
    pub user: usize,
    pub content: usize,
    pub position_s: f64,
}

pub struct Generator {
    random: Rng,
    clock_ms: i64,
    last_click: Option<Click>,
}

/// The time of one of `total` events in the two weeks before `end_ms`, with busy and quiet hours,
/// and more events as the days go by.
pub fn past_time_ms(number: u64, total: u64, end_ms: i64) -> i64 {
    let days = HISTORY_DAYS * ((number + 1) as f64 / total as f64).powf(0.8);
    let days = days - 0.7 * (TAU * days).sin() / TAU;
    end_ms - ((HISTORY_DAYS - days) * DAY_MS as f64) as i64
}

impl Generator {
    pub fn seeded() -> Self {
        Self { random: Rng::with_seed(7), clock_ms: i64::MIN, last_click: None }
    }

    pub fn event(&mut self, now_ms: i64) -> Event {
        self.clock_ms = self.clock_ms.max(now_ms);
        match self.random.u8(0..10) {
            0..6 => Event::Call(self.call()),
            6..9 => Event::Click(self.click()),
            _ => Event::Heartbeat(self.heartbeat()),
        }
    }

    fn call(&mut self) -> Call {
        let (endpoint, usual_ms) = ENDPOINTS[self.popular(ENDPOINTS.len())];
        let slowness = 0.5 - (1.0 - self.random.f64()).ln();
        Call {
            at_ms: self.sometimes_late(),
            id: self.random.u64(..),
            customer: CUSTOMERS[self.popular(CUSTOMERS.len())],
            endpoint,
            status: match self.random.u8(0..100) {
                0..2 => 503,
                2..7 => 404,
                _ => 200,
            },
            bytes: self.random.u64(200..20_000),
            latency_ms: (usual_ms * slowness) as u64,
            country: COUNTRIES[self.popular(COUNTRIES.len())],
        }
    }

    fn click(&mut self) -> Click {
        let click = match self.last_click {
            // A double click.
            Some(last) if self.random.u8(0..8) == 0 => {
                Click { at_ms: self.clock_ms.min(last.at_ms + self.random.i64(80..600)), ..last }
            }
            _ => Click {
                at_ms: self.clock_ms,
                banner: 101 + self.popular(6),
                user: (self.random.u8(0..10) > 0).then(|| 1 + self.popular(5_000)),
            },
        };
        *self.last_click.insert(click)
    }

    fn heartbeat(&mut self) -> Heartbeat {
        Heartbeat {
            at_ms: self.sometimes_late(),
            user: 1 + self.popular(200),
            content: 501 + self.popular(10),
            position_s: f64::from(self.random.u32(0..7_200)) / 2.0,
        }
    }

    /// Low numbers come up most.
    fn popular(&mut self, count: usize) -> usize {
        (self.random.f64().powi(2) * count as f64) as usize
    }

    fn sometimes_late(&mut self) -> i64 {
        self.clock_ms - if self.random.u8(0..50) == 0 { self.random.i64(0..DAY_MS / 4) } else { 0 }
    }
}

impl Event {
    /// Its stream's name, its record's key, and its JSON.
    pub fn written(self) -> (&'static str, String, String) {
        match self {
            Self::Call(Call {
                at_ms,
                id,
                customer,
                endpoint,
                status,
                bytes,
                latency_ms,
                country,
            }) => {
                let cost = if status == 200 { r#""0.0025""# } else { "null" };
                let json = format!(
                    r#"{{"ts":{at_ms},"event_id":"{id:016x}","api_key":"key-{customer}",
                    "endpoint":"{endpoint}","status":{status},"bytes":{bytes},
                    "latency_ms":{latency_ms},"cost":{cost},"geo":{{"country":"{country}"}}}}"#
                );
                ("api_usage", format!("key-{customer}"), json)
            }
            Self::Click(Click { at_ms, banner, user }) => {
                let at = jiff::Timestamp::from_millisecond(at_ms).expect("it is recent");
                let user = user.map_or("null".into(), |user| format!(r#""user-{user}""#));
                let json =
                    format!(r#"{{"clicked_at":"{at}","banner_id":{banner},"user_id":{user}}}"#);
                ("clicks", banner.to_string(), json)
            }
            Self::Heartbeat(Heartbeat { at_ms, user, content, position_s }) => {
                let json = format!(
                    r#"{{"at":{at_ms},"user_id":"user-{user}","content_id":{content},"position_s":{position_s}}}"#
                );
                ("playback", format!("user-{user}"), json)
            }
        }
    }
}
