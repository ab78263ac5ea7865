//! What the example's tables should hold, worked out the plain way and with none of the
//! pipeline's code.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use jiff::civil::Date;
use jiff::tz::Offset;

use super::events::{Call, Click, Event, Heartbeat};
use crate::commands::report::sheet::Sheet;
use crate::config::Plan;
use crate::core::rollup::Shape;
use crate::services::store::{Layout, Result, Store};

const SEOUL: Offset = Offset::constant(9);
const REPEAT_WINDOW_MS: i64 = 10_000;

#[derive(Default)]
pub struct Ledger {
    usage: HashMap<(Date, &'static str, &'static str), Usage>,
    banners: HashMap<(Date, usize), Banner>,
    /// By user and banner.
    last_valid_click_ms: HashMap<(usize, usize), i64>,
    positions: HashMap<(usize, usize), Heartbeat>,
}

#[derive(Default)]
struct Usage {
    calls: u64,
    errors: u64,
    bytes: u64,
    calls_by_latency: BTreeMap<u64, u64>,
}

#[derive(Default)]
struct Banner {
    clicks: u64,
    valid_clicks: u64,
    visitors: HashSet<usize>,
}

/// A table's rows: each key as text, and the range in which each measure must lie.
struct Expected {
    table: &'static str,
    keys: &'static [&'static str],
    measures: &'static [&'static str],
    rows: HashMap<Vec<String>, Vec<RangeInclusive<f64>>>,
}

impl Ledger {
    pub fn note(&mut self, event: Event) {
        match event {
            Event::Call(Call { endpoint: "/health", .. }) => {}
            Event::Call(call) => {
                let key = (date(call.at_ms, SEOUL), call.customer, call.endpoint);
                let usage = self.usage.entry(key).or_default();
                usage.calls += 1;
                usage.errors += u64::from(call.status >= 500);
                usage.bytes += call.bytes;
                *usage.calls_by_latency.entry(call.latency_ms).or_default() += 1;
            }
            Event::Click(Click { at_ms, banner, user }) => {
                let last = user.and_then(|user| self.last_valid_click_ms.get(&(user, banner)));
                let is_valid = last.is_none_or(|last_ms| at_ms - last_ms >= REPEAT_WINDOW_MS);
                if let (true, Some(user)) = (is_valid, user) {
                    self.last_valid_click_ms.insert((user, banner), at_ms);
                }
                let totals = self.banners.entry((date(at_ms, Offset::UTC), banner)).or_default();
                totals.clicks += 1;
                totals.valid_clicks += u64::from(is_valid);
                totals.visitors.extend(user);
            }
            Event::Heartbeat(beat) => {
                let latest = self.positions.entry((beat.user, beat.content)).or_insert(beat);
                if beat.at_ms >= latest.at_ms {
                    *latest = beat;
                }
            }
        }
    }

    /// A line for each row that is missing, extra or wrong.
    pub async fn differences(&self, store: &Store, plan: &Plan) -> Result<Vec<String>> {
        let (mut differences, mut snapshot) = (Vec::new(), store.snapshot().await?);
        for Expected { table, keys, measures, mut rows } in self.tables() {
            let rollup = plan.rollups().find(|it| it.name == table).expect("the example has it");
            let (layout, mut stored) = (Layout::of_new(&Shape::of(rollup)), Vec::new());
            snapshot.rows(&layout, i64::MIN..=i64::MAX, |row| stored.push(row)).await?;
            let sheet = Sheet::of_rows(&layout, stored);
            for row in &sheet.rows {
                let text = |name: &&str| {
                    sheet.columns.iter().position(|it| it == name).map(|at| row[at].to_string())
                };
                let (key, found) =
                    (Vec::from_iter(keys.iter().filter_map(text)), measures.iter().map(text));
                let Some(ranges) = rows.remove(&key) else {
                    differences.push(format!("{table} {key:?}: no event has this key"));
                    continue;
                };
                for ((name, found), range) in measures.iter().zip(found).zip(ranges) {
                    if !found
                        .as_ref()
                        .and_then(|it| it.parse().ok())
                        .is_some_and(|it| range.contains(&it))
                    {
                        differences
                            .push(format!("{table} {key:?}: {name} is {found:?}, not {range:?}"));
                    }
                }
            }
            differences
                .extend(rows.keys().map(|key| format!("{table} {key:?}: the row is missing")));
        }
        snapshot.end().await.map(|()| differences)
    }

    fn tables(&self) -> [Expected; 3] {
        let exactly = |number: u64| number as f64..=number as f64;
        let usage = self.usage.iter().map(|((day, customer, endpoint), usage)| {
            let last = usage.calls - 1;
            let rank = 0.99 * last as f64;
            let [low, high] = [rank.floor(), rank.ceil()].map(|at| usage.latency(at as u64) as f64);
            let counts = [usage.calls, usage.errors, usage.bytes, usage.latency(last)].map(exactly);
            let key = vec![day.to_string(), format!("key-{customer}"), endpoint.to_string()];
            (key, counts.into_iter().chain([low * 0.989..=high * 1.011]).collect())
        });
        let banners = self.banners.iter().map(|((day, banner), totals)| {
            // Five times the estimate's standard error.
            let visitors = totals.visitors.len() as f64;
            let visitors = (visitors * 0.95).floor()..=(visitors * 1.05).ceil();
            let ranges = vec![exactly(totals.clicks), exactly(totals.valid_clicks), visitors];
            (vec![day.to_string(), banner.to_string()], ranges)
        });
        let positions = self.positions.iter().map(|((user, content), beat)| {
            (
                vec![format!("user-{user}"), content.to_string()],
                vec![beat.position_s..=beat.position_s],
            )
        });
        [
            Expected {
                table: "api_usage_daily",
                keys: &["bucket", "api_key", "endpoint"],
                measures: &["calls", "errors", "total_bytes", "max_latency_ms", "p99_latency_ms"],
                rows: usage.collect(),
            },
            Expected {
                table: "banner_clicks_daily",
                keys: &["bucket", "banner_id"],
                measures: &["clicks", "valid_clicks", "visitors"],
                rows: banners.collect(),
            },
            Expected {
                table: "playback_position",
                keys: &["user_id", "content_id"],
                measures: &["position_s"],
                rows: positions.collect(),
            },
        ]
    }
}

impl Usage {
    /// That of the call at this position, from the fastest.
    fn latency(&self, position: u64) -> u64 {
        let mut passed = 0;
        let found = self.calls_by_latency.iter().find(|(_, calls)| {
            passed += **calls;
            passed > position
        });
        found.map_or(0, |(latency, _)| *latency)
    }
}

fn date(at_ms: i64, offset: Offset) -> Date {
    offset.to_datetime(jiff::Timestamp::from_millisecond(at_ms).expect("it is recent")).date()
}
