//! What `init` makes of each kind of event. Every draft must load, and reject nothing.

use serde_json::{Value, json};
use tallyfold::commands::init::{Topic, draft};
use tallyfold::commands::trial::Trial;
use tallyfold::config::{self, Needs};
use tallyfold::core::decode::OwnedRecord;

use crate::assert_has;

/// 2024-03-01T10:00:00Z.
const START_MS: i64 = 1_709_287_200_000;
const HOUR_MS: i64 = 3_600_000;
const EVENTS: i64 = 24;

struct Draft {
    text: String,
    /// For each rollup.
    counted: Vec<i64>,
}

impl Draft {
    #[track_caller]
    fn has(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| assert_has(&self.text, part));
        self
    }

    #[track_caller]
    fn lacks(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| assert!(!self.text.contains(part), "{part} in {}", self.text));
        self
    }

    #[track_caller]
    fn counts(self, counted: &[i64]) {
        assert_eq!(self.counted, counted, "{}", self.text);
    }
}

fn millis(number: i64) -> i64 {
    START_MS + number * 5 * HOUR_MS + number * 1_000
}

fn spelled(millis: i64, format: &str) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap().strftime(format).to_string()
}

fn iso(number: i64) -> String {
    spelled(millis(number), "%FT%TZ")
}

fn owner(number: i64) -> &'static str {
    ["acme", "globex", "initech"][number as usize % 3]
}

fn records(event: impl Fn(i64) -> Value) -> Vec<OwnedRecord> {
    let record = |number| OwnedRecord {
        payload: Some(event(number).to_string().into()),
        timestamp_ms: Some(millis(number)),
        ..OwnedRecord::default()
    };
    (0..EVENTS).map(record).collect()
}

fn attempt(topic: Topic<'_>, records: &[OwnedRecord]) -> Result<String, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let drafted = runtime.block_on(draft(&Topic { name: "t", ..topic }, records, None, None));
    drafted.map_err(|error| error.to_string())
}

fn drafted(mut records: Vec<OwnedRecord>) -> Draft {
    (0..).zip(&mut records).for_each(|(offset, record)| record.offset = offset);
    let text = attempt(Topic { partitions: 3, ..Topic::default() }, &records).unwrap();
    let plan = config::parse_for(Needs::Nothing, &text, "", "".as_ref(), |_| None);
    let plan = plan.unwrap_or_else(|error| panic!("{error}\n{text}"));
    let counted = plan.streams.iter().map(|stream| {
        let mut trial = Trial::new(stream, "t", &stream.encoding, None);
        assert!(trial.fold(&records).is_ok());
        let tried = trial.finish().remove(0);
        let causes = Vec::from_iter(tried.rejects.values().map(|it| &it.examples[0].cause));
        assert!(causes.is_empty(), "{causes:?}\n{text}");
        tried.tally.counted
    });
    Draft { counted: counted.collect(), text }
}

fn of(event: impl Fn(i64) -> Value) -> Draft {
    drafted(records(event))
}

#[test]
fn the_events_own_time_is_preferred_to_a_relays_and_to_other_moments() {
    of(|n| {
        json!({
            "receivedAt": iso(n),
            "user": {"created_at": iso(n - 900)},
            "expires_at": iso(n + 1),
            "updated_at": iso(n),
            "paid_at": format!("{}.5", millis(n - 2) / 1_000),
        })
    })
    .has(&["time = \"paid_at\"", "paid_at = \"timestamp_s\"", "chosen over: updated_at"])
    .counts(&[24]);
    of(|n| json!({"ingested_at": iso(n)})).has(&["when it was passed on"]).counts(&[24]);
    of(|n| json!({"order_id": millis(n)})).has(&["the record's timestamp is used"]).counts(&[24]);
}

#[test]
fn the_records_timestamp_stands_in_for_a_missing_time() {
    of(|n| json!({"time": (n != 3).then(|| iso(n))}))
        .has(&["from = [\"time\", \"$timestamp\"]"])
        .counts(&[24]);
}

#[test]
fn a_time_in_another_spelling_gets_a_format() {
    for format in [
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%Y %H:%M:%S",
        "%Y%m%d%H%M%S",
        "%a %b %d %H:%M:%S %z %Y",
    ] {
        let draft = of(|n| json!({"at": spelled(millis(n), format), "app": "10.2.300"}));
        let is_ambiguous = format.contains('/');
        assert_eq!(draft.text.contains("the day or the month"), is_ambiguous, "{}", draft.text);
        draft.has(&["time = \"at\"", &format!("format = \"{format}\"")]).counts(&[24]);
    }
}

#[test]
fn a_wall_clock_gets_the_zone_that_the_records_suggest() {
    for (minutes, zone) in
        [(540, "Etc/GMT-9"), (-300, "Etc/GMT+5"), (330, "Asia/Kolkata"), (0, "UTC")]
    {
        of(|n| json!({"at": spelled(millis(n) + minutes * 60_000, "%F %T")}))
            .has(&[&format!("time_zone = \"{zone}\" }} # these times have no offset")])
            .has(&[&format!("\ntime_zone = \"{zone}\"\n")])
            .counts(&[24]);
    }
    of(|n| json!({"clickedAt": [2024, 3, 1, n, 0], "sentAt": millis(n)}))
        .has(&["time = \"clickedAt\""])
        .counts(&[24]);
}

#[test]
fn the_owner_is_the_first_key_and_no_key_is_constant_or_redundant() {
    of(|n| {
        json!({
            "env": "prod",
            "organization_id": "only",
            "customer_tier": if n % 2 == 0 { "free" } else { "paid" },
            "customer": {"id": n % 3, "name": owner(n)},
            "user_id": n % 5,
        })
    })
    .has(&["group_by = [\"customer_id\", \"customer_tier\"]", "approx_count_distinct(user_id)"])
    .counts(&[24]);
    of(|n| json!({"env": "prod", "message": owner(n)})).has(&["group_by = []"]).counts(&[24]);
}

#[test]
fn ids_positions_and_codes_are_not_summed() {
    of(|n| {
        json!({
            "orderid": n * 7, "shop": n % 3, "status_code": 200, "offset": n * 90, "version": 2,
            "zip": "01234", "invoice": 5_000 + n, "lat": 52.5, "user_count": n, "widgets": n % 4,
            "cipher": 4_865 + n % 2, "specversion": "1.0", "ship_dt": 19_800 + n % 2,
        })
    })
    .has(&["total_user_count = \"sum(user_count)\"\ntotal_widgets = \"sum(widgets)\"\n"])
    .has(&["count(*)\"\ntotal_user_count", "# cipher = \"int\""])
    .lacks(&[
        "sum(invoice)",
        "sum(shop)",
        "sum(cipher)",
        "sum(specversion)",
        "sum(ship_dt)",
        "avg(",
    ])
    .counts(&[24]);
    of(|n| json!({"q": n % 7, "v": 1, "invoice": 5_000 + n}))
        .has(&["sum(q)", "q = \"int\" # its name does not say"])
        .lacks(&["sum(v)", "sum(invoice)"])
        .counts(&[24]);
}

#[test]
fn money_is_exact_and_kept_apart_by_currency() {
    of(|n| {
        json!({
            "team": owner(n), "plan": n % 2 == 0, "currency": if n < 9 { "EUR" } else { "USD" },
            "cost": 1.25e-7, "amount": "12.50", "fee": 3, "price_cents": 250, "total_tokens": 9,
        })
    })
    .has(&["cost = \"decimal(31,15)\"", "amount = \"decimal(20,4)\"", "fee = \"decimal(20,4)\""])
    .has(&["price_cents = \"int\"", "total_tokens = \"int\"", "\"currency\"]"])
    .counts(&[24]);
}

#[test]
fn an_access_log_has_its_numbers_and_time_in_text() {
    of(|n| {
        json!({
            "time_local": spelled(millis(n), "%d/%b/%Y:%T %z"),
            "status": if n % 4 == 0 { "404" } else { "200" },
            "host": owner(n),
            "body_bytes_sent": if n % 4 == 0 { "-" } else { "512" },
            "request_time": "0.020",
            "upstream_time": if n == 7 { "0.010, 0.004" } else { "0.010" },
        })
    })
    .has(&["time = \"time_local\"", "[\"host\", \"status\"]", "body_bytes_sent = \"int?\""])
    .has(&["p99_request_time", "# upstream_time = \"float\" # some values are no numbers"])
    .counts(&[24]);
}

#[test]
fn odd_keys_and_json_inside_text_are_reached() {
    of(|n| {
        let inner = json!({"usage": json!({"tokens": n}).to_string()});
        json!({
            "service.name": owner(n), "$size": 1, "size [kB]": 2, "${count}": 3, "a\nb": 4,
            "data": inner.to_string(), "tags": ["x"],
        })
    })
    .has(&["from = \"service.name\"", "from = \"data.usage.tokens\"", "could count: tags"])
    .has(&["sum(\"$size\")", "sum(\"size [kB]\")", "$${count}"])
    .counts(&[24]);
}

#[test]
fn an_array_of_objects_gets_a_stream_that_sums_only_its_own_numbers() {
    let line = |sku: i64| json!({"sku": format!("s{sku}"), "price": "9.50", "quantity": 2});
    let draft = of(|n| json!({"at": iso(n), "total": 38, "lines": [line(n % 3), line(3)]}));
    let (orders, lines) = draft.text.split_once("[streams.t_lines]").unwrap();
    assert!(orders.contains("sum(total)") && !lines.contains("sum(total)"), "{}", draft.text);
    draft.has(&["unnest = \"lines\"", "[\"sku\"]", "sum(price * quantity)"]).counts(&[24, 48]);
}

#[test]
fn a_batch_is_counted_by_its_events() {
    let event = |n| json!({"timestamp": iso(n), "route": owner(n), "bytes": n});
    of(|n| json!([event(n), event(n - 1)])).lacks(&["unnest"]).has(&["[\"route\"]"]).counts(&[48]);
    of(|n| json!({"sentAt": iso(n), "batch": [event(n), event(n - 1)]}))
        .has(&["unnest = \"batch\"", "from = \"batch[].timestamp\"", "[rollups.t_daily]"])
        .counts(&[48]);
}

fn cloud_events(is_keyed: bool) -> Vec<OwnedRecord> {
    let mut records = records(|n| json!({"model": "small", "tokens": n}));
    for (n, record) in (0..).zip(&mut records) {
        let headers =
            [("ce_id", n.to_string()), ("ce_subject", owner(n).into()), ("ce_time", iso(n - 1))];
        record.headers = headers.map(|(name, value)| (name.into(), Some(value.into()))).into();
        record.key = is_keyed.then(|| owner(n).into());
    }
    records.push(records[23].clone());
    records
}

#[test]
fn cloud_events_in_headers_count_once_where_the_key_allows() {
    drafted(cloud_events(true))
        .has(&["from = \"$headers.ce_time\"", "time = \"time\"", "group_by = [\"subject\"]"])
        .has(&["\nrepeats = { by = [\"id\", \"subject\"]"])
        .counts(&[24]);
    drafted(cloud_events(false)).has(&["They are counted again", "# repeats ="]).counts(&[25]);
}

#[test]
fn a_key_that_is_a_number_or_json_can_be_grouped_by() {
    let keyed = |key: fn(i64) -> Vec<u8>| {
        let records = (0..).zip(records(|_| json!({"clicks": 1})));
        drafted(records.map(|(n, record)| OwnedRecord { key: Some(key(n)), ..record }).collect())
    };
    keyed(|n| (n % 3).to_be_bytes().into())
        .has(&["key_format = \"int\"", "[\"key\"]"])
        .counts(&[24]);
    keyed(|n| json!({"shop_id": n % 3}).to_string().into())
        .has(&["key_format = \"json\"", "from = \"$key.shop_id\"", "[\"key_shop_id\"]"])
        .counts(&[24]);
    keyed(|n| owner(n)[..4].into()).lacks(&["key_format"]).has(&["[\"key\"]"]).counts(&[24]);
}

fn change(number: i64) -> Value {
    let row = json!({"id": number, "shop": owner(number), "amount": "B88=", "ordered_at": millis(number) + 9 * HOUR_MS});
    let op = ["r", "c", "u", "d"][number as usize % 4];
    json!({
        "before": (op != "c" && op != "r").then_some(&row),
        "after": (op != "d").then_some(&row),
        "source": {"ts_ms": millis(number), "pos": number * 400, "table": "orders"},
        "op": op,
        "ts_ms": millis(number),
    })
}

#[test]
fn debezium_counts_inserts_by_the_rows_own_clock() {
    of(change)
        .has(&["where = \"op in ('c', 'r')\"", "time = \"ordered_at\"", "[\"shop\"]"])
        .has(&["time_zone = \"Etc/GMT-9\", local = true", "whose scale the events don't give"])
        .lacks(&["sum(", "before."])
        .counts(&[12]);
    of(|n| json!({"id": n, "qty": 2, "__op": if n < 20 { "c" } else { "u" }, "__lsn": n * 90}))
        .has(&["where = \"op in ('c', 'r')\"", "sum(qty)"])
        .counts(&[20]);
}

#[test]
fn a_recorded_debezium_topic_has_its_decimals_read() {
    let recorded: Value = serde_json::from_str(include_str!("serializers/debezium.json")).unwrap();
    let bytes = |text: &Value| text.as_str().map(Vec::from);
    let changes = recorded["schemas"].as_array().unwrap();
    let records = changes.iter().map(|it| OwnedRecord {
        key: bytes(&it["key"]),
        payload: bytes(&it["value"]),
        ..OwnedRecord::default()
    });
    let inserts = changes.iter().filter(|it| it["name"].as_str().unwrap().starts_with(['c', 'r']));
    drafted(records.collect())
        .has(&[
            "from = \"payload.after.price\", encoding = \"base64\"",
            "sum(price)",
            "sum(amount)",
        ])
        .has(&["time = \"created_at\"", "[\"shop\"]", "key_format = \"json\""])
        .lacks(&["sum(id)", "float"])
        .counts(&[inserts.count() as i64]);
}

#[test]
fn advice_names_only_flags_that_would_help() {
    let refusal = |topic, payload: &[u8]| {
        let record = OwnedRecord { payload: Some(payload.into()), ..OwnedRecord::default() };
        attempt(topic, &[record]).unwrap_err()
    };
    let glue = [&[3, 0][..], &[7; 16], &[2]].concat();
    for (payload, advice) in [
        (&b"\0\0\0\0\x01\x02"[..], "with --registry"),
        (b"\0\0\0\0\0\0\0\0\x01\x02", "add --registry-kind apicurio, and --registry"),
        (&glue, "add --registry-kind glue"),
        (b"\x08\x01", "with --schema"),
    ] {
        let text = refusal(Topic::default(), payload);
        assert!(!text.contains("[registry]") && !text.contains("`schemas`"), "{text}");
        assert_has(text, advice);
    }
    assert!(!refusal(Topic::default(), b"{\"cut").contains("--"));
    let named = Topic { has_registry_kind: true, ..Topic::default() };
    assert_has(refusal(named, &glue), "change --registry-kind to glue");
}
