//! The configurations that are deployed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use tallyfold::config::{self, Needs, Plan};
use tallyfold::core::fold::Folder;
use tallyfold::core::rollup::Shape;

pub const KEEP_MINUTES: i64 = 3;

const FIRST: &str = r#"
[streams.clicks]
topics = ["clicks", "taps"]
format = "json"
time = "at"
[streams.clicks.fields]
at = "timestamp_ms"
banner = "int"
user = "text?"
amount = "int"
topic = { type = "text", from = "$topic" }

[rollups.per_minute]
stream = "clicks"
bucket = "minute"
group_by = ["banner"]
keep = "3m"
repeats = { by = ["user", "banner", "topic"], window = "10s", grace = "20s" }
[rollups.per_minute.measures]
clicks = "count(*)"
valid = "count(*) filter (where not is_repeat)"
total = "sum(amount)"
"#;

/// The second configuration mends `amount`, and adds a measure and a rollup.
const ADDED: &str = r#"
largest = "max(amount)"

[rollups.per_banner]
stream = "clicks"
group_by = ["banner"]
where = "banner <> 2"
repeats = { by = ["user", "banner", "topic"], window = "10s", grace = "20s", drop = true }
measures = { total = "sum(amount)", last = "latest(amount)", users = "approx_count_distinct(user)" }
"#;

pub struct Version {
    pub plan: Plan,
    pub shapes: Vec<Arc<Shape>>,
}

pub static VERSIONS: LazyLock<[Version; 2]> = LazyLock::new(|| {
    let second =
        FIRST.replace(r#"amount = "int""#, r#"amount = { type = "int", default = 0 }"#) + ADDED;
    [FIRST, &second].map(Version::parse)
});

/// Only an empty rollup may get this, since it takes a new table.
pub static REDEFINED: LazyLock<Version> =
    LazyLock::new(|| Version::parse(&FIRST.replace("sum(amount)", "min(amount)")));

impl Version {
    fn parse(text: &str) -> Self {
        let plan =
            config::parse_for(Needs::Nothing, text, "simulated", Path::new(""), |_| None).unwrap();
        Self { shapes: plan.rollups().map(Shape::of).collect(), plan }
    }

    pub fn folders(&self) -> BTreeMap<Arc<str>, Folder> {
        let stream = &self.plan.streams[0];
        stream
            .topics
            .iter()
            .map(|topic| (topic.clone(), Folder::new(stream.decoder(topic, None))))
            .collect()
    }
}
