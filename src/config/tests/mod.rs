mod refusals;

use std::time::Duration;

use miette::{GraphicalReportHandler, GraphicalTheme};

use super::*;
use crate::core::decode::{ApicurioId, Framing, KeyEncoding};
use crate::core::rollup::{BucketSize, Function, Start};
use crate::core::value::{FieldType, Value};

const EXAMPLE: &str = include_str!("../../../examples/tallyfold.toml");
const SMALL: &str = r#"[kafka]
brokers = "localhost:9092"
[kafka.properties]
[database]
url = "sqlite:///totals.db"
[flush]
[streams.orders]
topic = "orders"
format = "json"
[streams.orders.fields]
at = "timestamp"
shop = "text"
note = "text?"
amount = "decimal(10,2)"
weight = "float"
[rollups.sales]
stream = "orders"
[rollups.sales.measures]
orders = "count(*)"
"#;

/// [`SMALL`] with lines put first in a section. They replace a line that sets the same key.
fn with(section: &str, lines: &str) -> String {
    let header = format!("[{section}]\n");
    let (before, after) = SMALL.split_once(&header).unwrap_or((SMALL, ""));
    let key = lines.split_inclusive('=').next().unwrap();
    let same = after.lines().take_while(|line| !line.starts_with('[')).find(|l| l.starts_with(key));
    let after = same.map_or(after.into(), |line| after.replacen(line, "", 1));
    format!("{before}{header}{lines}\n{after}")
}

fn read_for(needs: Needs, text: &str) -> Result<Plan, String> {
    let env = |name: &str| match name {
        "EMPTY" => Some(String::new()),
        "THREE" => Some("3".into()),
        "FILE_URL" => Some("sqlite://here.db".into()),
        "SECRET" => Some("hunter2${THREE}".into()),
        _ => None,
    };
    parse_for(needs, text, "test.toml", Path::new("conf"), env).map_err(|error| {
        let mut report = String::new();
        GraphicalReportHandler::new_themed(GraphicalTheme::none())
            .with_width(400)
            .render_report(&mut report, &error)
            .unwrap();
        report
    })
}

fn read(text: &str) -> Plan {
    read_for(Needs::Everything, text).unwrap_or_else(|report| panic!("{report}"))
}

fn micros(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

#[test]
fn the_example_becomes_its_plan() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let plan = parse(EXAMPLE, "example", &folder, |_| None).unwrap();
    assert_eq!(plan.kafka.properties, [("security.protocol".into(), Secret::new("plaintext"))]);
    assert!(plan.registry.is_none());
    assert_eq!(plan.flush.max_keys, Some(5_000_000));
    assert_eq!(plan.http.listen, "127.0.0.1:9464".parse().ok());
    let [usage, clicks, playback] = plan.rollups().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!((usage.bucket, &usage.group_by[..]), (Some(BucketSize::Day), &[2, 3][..]));
    assert_eq!(usage.measures[1].filter.as_ref().unwrap().to_string(), "status >= 500");
    assert_eq!(usage.measures[4].function, Function::ApproxPercentile(0.99));
    assert_eq!(usage.fields[8].paths(), ["geo.country".parse().unwrap()]);
    assert_eq!(usage.fields[8].default, Some(Value::Text(b"").into()));
    let repeats = clicks.repeats.as_ref().unwrap();
    assert_eq!((&repeats.by[..], repeats.window.as_secs()), (&[2, 1][..], 10));
    assert_eq!((repeats.grace.as_secs(), repeats.drop, repeats.partitioned), (300, false, false));
    assert_eq!((playback.bucket, playback.measures[0].function), (None, Function::Latest));
}

#[test]
fn what_is_left_out_has_its_documented_default() {
    let plan = read(SMALL);
    assert_eq!((plan.kafka.group.as_str(), plan.kafka.workers), ("tallyfold", 1));
    assert_eq!((plan.database.manage_tables, plan.database.timeout.as_secs()), (true, 20));
    assert_eq!((plan.flush.interval.as_secs(), plan.flush.deadline.as_secs()), (1, 15));
    assert_eq!([plan.flush.max_memory_bytes, plan.flush.max_repeat_memory_bytes], [256 << 20; 2]);
    assert_eq!(
        (plan.rejects.keep, plan.rejects.max_in_a_row),
        (Duration::from_hours(720), 100_000)
    );
    let rollup = plan.rollups().next().unwrap();
    assert_eq!((rollup.time, rollup.fields[5].paths()), (5, &["$timestamp".parse().unwrap()][..]));
    assert_eq!(rollup.time_bounds.not_before_us, micros("1990-01-01T00:00:00Z"));
    assert_eq!((rollup.start, rollup.keep), (Start::Earliest, None));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = with("rollups.sales", "where = '''\nshop <> 'Café'\n'''");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(format!("{:?}", load(file.path()).unwrap()), format!("{:?}", read(&text)));
    }
}

#[test]
fn variables_expand_once() {
    for (written, expected) in [
        ("${SECRET}", "hunter2${THREE}"),
        ("a${THREE}b${THREE:-4}", "a3b3"),
        ("${UNSET:-x:-y}${EMPTY:-z}${EMPTY}", "x:-yz"),
        ("$${THREE} $THREE $$", "${THREE} $THREE $$"),
    ] {
        assert_eq!(read(&with("kafka", &format!("group = '{written}'"))).kafka.group, expected);
    }
    assert_eq!(read(&with("kafka", "workers = '${THREE}'")).kafka.workers, 3);
    assert_eq!(read(&with("http", "token = '${UNSET:-}'")).http.token, None);
}

#[test]
fn a_command_needs_only_the_sections_of_its_services() {
    let accepted = |text: &str| {
        [Needs::Nothing, Needs::Kafka, Needs::Everything].map(|needs| read_for(needs, text).is_ok())
    };
    assert_eq!(accepted(&SMALL[SMALL.find("[streams").unwrap()..]), [true, false, false]);
    assert_eq!(accepted(&with("kafka.properties", "sasl.password = '${P}'")), [true, false, false]);
    assert_eq!(accepted(&with("registry", "url = '${UNSET}'")), [true, false, false]);
    assert_eq!(accepted(&with("database", "url = '${UNSET}'")), [true, true, false]);
    assert_eq!(accepted(&with("database", "url = 'oracle://db'")), [false; 3]);
    assert_eq!(accepted(&with("streams.orders", "topic = '${UNSET}'")), [false; 3]);
}

#[test]
fn paths_in_the_file_start_from_its_folder() {
    for (written, expected) in [
        ("sqlite://totals.db?mode=rwc", "sqlite://conf/totals.db?mode=rwc"),
        ("${UNSET:-sqlite:totals.db}", "sqlite://conf/totals.db"),
        ("sqlite:///var/totals.db", "sqlite:///var/totals.db"),
        ("${FILE_URL}", "sqlite://here.db"),
    ] {
        let plan = read(&with("database", &format!("url = '{written}'")));
        assert_eq!(plan.database.url.expose(), expected);
    }
    let plan = read(&with("registry", "url = 'https://registry/api'\nca_file = 'ca.pem'"));
    assert_eq!(plan.registry.unwrap().ca_file.unwrap(), Path::new("conf/ca.pem"));
}

#[test]
fn properties_may_be_dotted_numbers_flags_or_paths() {
    let lines = "fetch.min.bytes = 1_024\n'socket.keepalive.enable' = true\n\
                 ssl.ca.location = 'ca.pem'\nenable.auto.commit = false";
    let plan = read(&with("kafka.properties", lines));
    let properties = plan.kafka.properties.iter();
    assert_eq!(
        properties.map(|(name, value)| format!("{name}={}", value.expose())).collect::<Vec<_>>(),
        ["fetch.min.bytes=1024", "socket.keepalive.enable=true", "ssl.ca.location=conf/ca.pem"]
    );
}

#[test]
fn buckets_and_starts_are_read_in_all_their_forms() {
    let rollup = |lines: &str| read(&with("rollups.sales", lines)).streams[0].rollups[0].clone();
    for (written, size) in [
        ("minute", BucketSize::Seconds(60)),
        ("5m", BucketSize::Seconds(300)),
        ("1h30m", BucketSize::Seconds(5400)),
        ("24h", BucketSize::Day),
        ("1d", BucketSize::Day),
        ("month", BucketSize::Month),
    ] {
        assert_eq!(rollup(&format!("bucket = '{written}'")).bucket, Some(size));
    }
    for written in ["2026-12-01", "'2026-12-01'", "2026-11-30T15:00:00Z", "2026-12-01 00:00:00"] {
        let start = rollup(&format!("start = {written}\ntime_zone = 'Asia/Seoul'")).start;
        assert_eq!(start, Start::At(micros("2026-11-30T15:00:00Z")));
    }
}

#[test]
fn a_stream_may_have_several_topics_a_typed_key_and_elements() {
    let text =
        with("streams.orders.fields", "sku = { type = 'text', from = ['items[].sku', '$key'] }");
    let lines = "topics = ['b', 'a']\nkey_format = 'int'\nunnest = 'items'";
    let plan = read(&text.replace("topic = \"orders\"", lines));
    let Stream { topics, encoding, fields, .. } = &*plan.streams[0];
    assert_eq!(topics.join(" "), "b a");
    assert!(matches!(encoding.key, KeyEncoding::Int));
    assert_eq!(encoding.unnest.as_ref().unwrap().to_string(), "items[]");
    assert_eq!(fields[0].paths(), ["items[].sku", "$key"].map(|path| path.parse().unwrap()));
}

#[test]
fn a_computed_field_has_the_type_of_its_expression_wherever_that_is_declared() {
    let lines = "twice = { expr = 'tax * 2' }\ntax = { expr = 'amount * 0.2', default = 1 }\n\
                 whole = { expr = 'tax', type = 'int' }";
    let plan = read(&with("streams.orders.fields", lines));
    let fields = &plan.streams[0].fields;
    let decimal = FieldType::Decimal { precision: 38, scale: 3 };
    assert_eq!([0, 1, 2].map(|at| fields[at].field_type), [decimal, decimal, FieldType::Int]);
    assert_eq!(fields[1].default, Some(Value::Decimal(1000).into()));
}

#[test]
fn each_kind_of_registry_has_its_own_keys() {
    let registry = |lines| read(&with("registry", lines)).registry.unwrap();
    assert_eq!(registry("url = 'http://registry'").kind, Framing::Confluent);
    let apicurio =
        registry("url = 'http://registry'\nkind = 'apicurio'\nid = 'content'\ngroup = 'g'");
    assert_eq!(apicurio.kind, Framing::Apicurio(Some(ApicurioId::Content)));
    assert_eq!(apicurio.group.unwrap(), "g");
    let glue = registry("kind = 'glue'\nregion = 'eu-west-1'\nname = 'shop'");
    assert_eq!((glue.kind, glue.url.expose()), (Framing::Glue, ""));
    assert_eq!([glue.region.unwrap(), glue.group.unwrap()], ["eu-west-1", "shop"]);
}

#[test]
fn any_name_that_databases_can_hold_is_a_column() {
    let lines = "select = 'max(at)'\nbucket = 'count(note)'\n'Größe \"`; --' = 'avg(weight)'";
    assert_eq!(
        read(&with("rollups.sales.measures", lines)).streams[0].rollups[0].measures.len(),
        4
    );
}
