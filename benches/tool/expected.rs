//! The right answers, added up from the events as they are drawn. No code of the product is used.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use hashbrown::{HashMap, HashSet};

use crate::Result;
use crate::events::{Event, Job, START_MS};
use crate::schema::{COUNTRY, ENDPOINT, OS, PLAN, Text};

const DAY_MS: i64 = 86_400_000;
const SEOUL_OFFSET_MS: i64 = 9 * 3_600_000;
const CLICK_WINDOW_MS: i64 = 10_000;

/// A row's day, counted from the first, and the text of its other key columns.
type Key = (i64, Vec<u8>);

struct Table {
    /// The column that it groups by, which also names the table.
    column: &'static str,
    label: Text,
    rows: HashMap<Key, [i64; 3]>,
}

pub struct Expected {
    job: Job,
    tables: Vec<Table>,
    key: Key,
    last_valid_click: HashMap<(u64, u64), i64>,
    event_ids: HashSet<u64>,
    latencies: HashMap<Key, Vec<i64>>,
}

impl Expected {
    pub fn new(job: Job, owner: Text) -> Self {
        let groups = match job {
            Job::Clicks => vec![("banner_id", Text::Label("", 1, |event| event.item))],
            Job::Latest => vec![("user_id", owner)],
            Job::Fat => {
                let others = [("endpoint", ENDPOINT), ("country", COUNTRY), ("os", OS)];
                [&[("api_key", owner), ("plan", PLAN)], &others[..]].concat()
            }
            _ => vec![("api_key", owner)],
        };
        let table = |(column, label)| Table { column, label, rows: HashMap::new() };
        Self {
            job,
            tables: groups.into_iter().map(table).collect(),
            key: Key::default(),
            last_valid_click: HashMap::new(),
            event_ids: HashSet::new(),
            latencies: HashMap::new(),
        }
    }

    pub fn add(&mut self, event: &Event) {
        let is_left_out = match self.job {
            Job::Retries => !self.event_ids.insert(event.id),
            Job::Filters => event.item == 0 || event.status() == 404,
            _ => false,
        };
        if is_left_out {
            return;
        }
        let is_valid_click = self.job == Job::Clicks && self.judge_click(event);
        let offset_ms = if self.job == Job::Seoul { SEOUL_OFFSET_MS } else { 0 };
        for table in &mut self.tables {
            let key = &mut self.key;
            key.0 = (event.ts + offset_ms) / DAY_MS - START_MS / DAY_MS;
            key.1.clear();
            table.label.write(event, &mut key.1);
            if self.job == Job::Latest {
                key.0 = 0;
                key.1.extend([b'\t', b'0' + event.item as u8]);
            }
            let [a, b, c] = table.rows.entry_ref(&*key).or_default();
            match self.job {
                Job::Latest => (*a, *b) = (*a, *b).max((event.ts, event.position_s())),
                Job::Clicks => (*a, *b) = (*a + 1, *b + i64::from(is_valid_click)),
                Job::Filters => {
                    *a += 1;
                    *b += i64::from(event.status() >= 500);
                    *c += if (100..=999).contains(&event.latency_ms()) { event.bytes() } else { 0 };
                }
                _ => (*a, *b, *c) = (*a + 1, *b + event.bytes(), event.bytes().max(*c)),
            }
            if self.job == Job::Sketches {
                self.latencies.entry_ref(&*key).or_default().push(event.latency_ms());
            }
        }
    }

    /// Whether a click is no repeat. Clicks come in order of time.
    fn judge_click(&mut self, click: &Event) -> bool {
        if click.ts % CLICK_WINDOW_MS == 0 {
            self.last_valid_click.retain(|_, last| click.ts - *last < CLICK_WINDOW_MS);
        }
        let last = self.last_valid_click.entry((click.owner, click.item)).or_default();
        let is_valid = click.ts - *last >= CLICK_WINDOW_MS;
        if is_valid {
            *last = click.ts;
        }
        is_valid
    }

    /// Writes `TABLE.tsv` for each table. A `~` in the header marks a column of estimates.
    pub fn write(mut self, folder: &Path) -> Result {
        let first_day = jiff::Timestamp::from_millisecond(START_MS)?.in_tz("UTC")?.date();
        let (bucket, columns) = match self.job {
            Job::Latest => ("", "content_id\tposition_s"),
            Job::Clicks => ("bucket\t", "clicks\tvalid_clicks"),
            Job::Filters => ("bucket\t", "calls\terrors\tslow_bytes"),
            Job::Sketches => ("bucket\t", "calls\t~event_ids\t~p99_latency_ms"),
            _ => ("bucket\t", "calls\ttotal_bytes\tmax_bytes"),
        };
        for Table { column, rows, .. } in self.tables {
            let mut out = BufWriter::new(File::create(folder.join(format!("by_{column}.tsv")))?);
            writeln!(out, "{bucket}{column}\t{columns}")?;
            for (key, [a, b, c]) in rows {
                if !bucket.is_empty() {
                    write!(out, "{}\t", first_day.checked_add(jiff::Span::new().days(key.0))?)?;
                }
                out.write_all(&key.1)?;
                match self.job {
                    Job::Latest => writeln!(out, "\t{b}.5")?,
                    Job::Clicks => writeln!(out, "\t{a}\t{b}")?,
                    Job::Sketches => {
                        let latencies = self.latencies.entry(key).or_default();
                        let (_, p99, _) = latencies.select_nth_unstable(a as usize * 99 / 100);
                        writeln!(out, "\t{a}\t{a}\t{p99}")?;
                    }
                    _ => writeln!(out, "\t{a}\t{b}\t{c}")?,
                }
            }
            out.flush()?;
        }
        Ok(())
    }
}
