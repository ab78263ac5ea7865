//! Random rollups over random events, against PostgreSQL's own `GROUP BY`.

mod expressions;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const STREAM: &str = r#"
[streams.events]
format = "json"
time = "at"
[streams.events.fields]
at = "timestamp"
shop = "text"
tier = { type = "int", default = 0 }
country = { type = "text", from = "geo.country", default = "" }
paid = { type = "bool", default = false }
amount = "int?"
items = "int?"
weight = "float?"
price = "decimal(12,3)?"
label = "text?"
gift = "bool?"
"#;

#[test]
fn random_rollups_equal_group_by() {
    let seeds = std::env::var("TALLYFOLD_TEST_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let engine = [Engine::Postgres, Engine::Mysql, Engine::Sqlite][seed as usize % 3];
        eprintln!("seed {seed} on {engine:?}");
        let mut random = Generator(Rng::with_seed(seed));
        let rollups: String = (0..12).map(|number| random.rollup(number)).collect();
        let setup = Setup::new(engine, 3, &format!("{STREAM}{rollups}"));
        let service = setup.config.start();
        for _ in 0..3 {
            setup.topic.send((0..200).map(|_| Event::json(random.event())));
            setup.wait_until_read();
        }
        service.stop();
        setup.assert_exact();
    }
}

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn event(&mut self) -> Value {
        // Around changes of the clocks in New York and Berlin, which is also a month's end.
        let around = millis(self.pick(&[
            "2024-03-10T07:00:00Z",
            "2024-03-31T12:00:00Z",
            "2024-11-03T06:00:00Z",
        ]));
        let at =
            jiff::Timestamp::from_millisecond(around + self.0.i64(-30..30) * 2_000_500).unwrap();
        let offset = jiff::tz::offset(self.0.i8(-9..9));
        let mut event = json!({
            "tier": self.0.i8(-1..2),
            "geo": {"country": self.pick(&["KR", "kr", "NP"])},
            "paid": self.0.bool(),
            "amount": self.0.i64(-20..100),
            "items": self.0.i64(0..5),
            // Sums of quarters are the same in any order.
            "weight": f64::from(self.0.i32(-40..400)) / 4.0,
            "price": format!("{}.{:04}", self.0.i32(-5..50), self.0.u32(0..10_000)),
            "label": self.pick(&["", "a", "Ab", "ab", "a_b", "50%", "b", "zebra", "a b"]),
            "gift": self.0.bool(),
        });
        event.as_object_mut().unwrap().retain(|_, value| match self.0.u8(0..8) {
            0 => false,
            1 => {
                *value = Value::Null;
                true
            }
            _ => true,
        });
        event["at"] = at.display_with_offset(offset).to_string().into();
        event["shop"] = self.pick(&["north", "North", "süd"]).into();
        event
    }

    fn rollup(&mut self, number: usize) -> String {
        let mut toml = format!("[rollups.rollup_{number}]\nstream = 'events'\n");
        let bucket = self.pick(&["", "10s", "minute", "5m", "hour", "day", "week", "month"]);
        if !bucket.is_empty() {
            let zone = self.pick(&["UTC", "America/New_York", "Europe/Berlin", "Asia/Kathmandu"]);
            toml += &format!("bucket = '{bucket}'\ntime_zone = '{zone}'\n");
        }
        let mut keys = ["shop", "tier", "country", "paid"];
        self.0.shuffle(&mut keys);
        toml += &format!("group_by = {:?}\n", &keys[..self.0.usize(0..3)]);
        if self.0.bool() {
            toml += &format!("where = {:?}\n", self.condition(2));
        }
        for measure in 0..6 {
            toml += &format!("measures.m{measure} = {:?}\n", self.measure());
        }
        toml
    }

    fn measure(&mut self) -> String {
        let function = self.pick(&["count", "sum", "avg", "min", "max", "latest", "earliest"]);
        let argument = match (function, self.0.u8(0..3)) {
            ("count", 0) => "*".into(),
            ("sum" | "avg", _) | (_, 1) => self.any_number(2),
            _ => self.text(2),
        };
        match self.0.bool() {
            true => format!("{function}({argument})"),
            false => format!("{function}({argument}) filter (where {})", self.condition(2)),
        }
    }

    fn any_number(&mut self, depth: u8) -> String {
        // Floats and decimals each mix with integers.
        let fields: [&[_]; 3] = [&["amount", "items"], &["weight", "items"], &["price", "amount"]];
        let fields = fields[self.0.usize(0..3)];
        self.number(fields, depth)
    }

    fn number(&mut self, fields: &[&'static str], depth: u8) -> String {
        let field = self.pick(fields);
        match self.0.u8(0..if depth == 0 { 1 } else { 6 }) {
            0 | 1 => field.into(),
            2 => format!(
                "({} {} {field})",
                self.number(fields, depth - 1),
                self.pick(&["+", "-", "*"])
            ),
            3 => format!("{field} * {} + 1", self.0.i8(-3..9)),
            4 => format!(
                "coalesce({}, {})",
                self.number(fields, depth - 1),
                self.pick(&["0", "tier"])
            ),
            _ => format!(
                "case when {} then {field}{} end",
                self.condition(depth - 1),
                self.pick(&["", " else 7", " else null"])
            ),
        }
    }

    fn text(&mut self, depth: u8) -> String {
        match self.0.u8(0..if depth == 0 { 1 } else { 5 }) {
            0 | 1 => self.pick(&["label", "label", "country"]).into(),
            2 => format!("lower({})", self.text(depth - 1)),
            3 => format!("coalesce({}, 'none')", self.text(depth - 1)),
            _ => format!("case items when 1 then 'one' when 2 then {} end", self.text(depth - 1)),
        }
    }

    fn condition(&mut self, depth: u8) -> String {
        let (not, inner) = (self.pick(&["", "not "]), depth.saturating_sub(1));
        let compare = self.pick(&["=", "<>", "<", "<=", ">", ">="]);
        match self.0.u8(0..if depth == 0 { 8 } else { 12 }) {
            0 => format!(
                "{} {compare} {}",
                self.any_number(inner),
                self.pick(&["2", "10.5", "items"])
            ),
            1 => format!("{} {compare} 'ab'", self.text(inner)),
            2 => format!("{} {not}between 1 and 30", self.any_number(inner)),
            3 => format!("items {not}in (1, 3{})", self.pick(&["", ", null", ", tier"])),
            4 => format!(
                "{} {not}like '{}'",
                self.text(inner),
                self.pick(&["a%", "_b", "%b%", "a\\_b", "%\\%"])
            ),
            5 => format!("{} is {not}null", self.pick(&["amount", "label", "gift", "price"])),
            6 => format!("{not}{}", self.pick(&["gift", "paid"])),
            7 => format!("at {compare} '2024-03-31T12:00:00Z'"),
            8 => format!("not ({})", self.condition(inner)),
            _ => format!(
                "({} {} {})",
                self.condition(inner),
                self.pick(&["and", "or"]),
                self.condition(inner)
            ),
        }
    }
}
