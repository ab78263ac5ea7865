//! What a person is told about a faulty file.

use super::{Needs, SMALL, read, read_for, with};

fn report(text: &str) -> String {
    read_for(Needs::Everything, text).err().unwrap_or_else(|| panic!("accepted:\n{text}"))
}

/// Each mistake must be found on the first of its lines.
fn assert_refused(section: &str, cases: &[(&str, &str)]) {
    for (lines, expected) in cases {
        let text = with(section, lines);
        let line = text.lines().position(|line| line == format!("[{section}]")).unwrap() + 2;
        let report = report(&text);
        assert!(report.contains(expected), "{lines}\n{report}");
        assert!(report.contains(&format!("test.toml:{line}:")), "{lines}\n{report}");
    }
}

#[test]
fn an_error_shows_its_line_and_the_nearest_name() {
    let expected = r#"
  x test.toml:17: unknown field `shpo`
    ,-[test.toml:17:19]
 17 | group_by = ["at", "shpo"]
    :                   ^^^^^^
    `----
  help: did you mean `shop`?
"#;
    assert_eq!(report(&with("rollups.sales", r#"group_by = ["at", "shpo"]"#)), expected[1..]);
}

#[test]
fn faulty_settings_are_refused() {
    assert_refused(
        "kafka",
        &[
            ("broker = 'b'", "did you mean `brokers`?"),
            ("workers = 0", "from 1 to 256"),
            ("group = '${UNSET}'", "the variable UNSET is not set"),
            ("group = '${A:-${B}}'", "does not begin a variable"),
            ("group = tallyfold", "invalid TOML"),
        ],
    );
    assert_refused(
        "database",
        &[
            ("url = 'jdbc:postgresql://db'", "must be a postgres://"),
            ("url = 'postgres://u:p#w@db'", "percent-encode"),
            ("schema = 'stats'", "only for PostgreSQL"),
        ],
    );
    assert_refused(
        "flush",
        &[
            ("interval = '99ms'", "at least 100ms"),
            ("interval = 5", "a duration like"),
            ("max_memory = 256", "a size like"),
        ],
    );
    assert_refused("registry", &[("url = 'localhost:8081'", "http://")]);
    assert_refused("http", &[("listen = 9464", "an IP address and a port")]);
}

#[test]
fn properties_that_break_the_guarantee_are_refused_under_every_name() {
    assert_refused(
        "kafka.properties",
        &[
            ("enable.auto.commit = true", "is always false"),
            ("'auto.commit.enable' = 'true'", "is always false"),
            ("topic.enable.auto.commit = 1", "is always false"),
            ("enable.auto.offset.store = true", "is always false"),
            ("'topic.auto.offset.reset' = 'earliest'", "a rollup's `start`"),
            ("isolation.level = 'read_uncommitted'", "aborted transactions"),
            ("check.crcs = false", "is always true"),
            ("enable.partition.eof = false", "is always true"),
            ("allow.auto.create.topics = true", "is always false"),
            (
                "partition.assignment.strategy = 'cooperative-sticky,range'",
                "always cooperative-sticky",
            ),
            ("group.id = 'g'", "set `group` under [kafka]"),
            ("metadata.broker.list = 'b'", "set `brokers` under [kafka]"),
            ("security.protocl = 'ssl'", "did you mean `security.protocol`?"),
            ("security.protocol = 'tls'", "does not accept this value"),
        ],
    );
}

#[test]
fn faulty_streams_are_refused() {
    assert_refused(
        "streams.orders",
        &[
            ("topic = '^orders.*'", "one topic's name"),
            ("format = 'jsno'", "did you mean `json`?"),
            ("format = 'protobuf'", "add a [registry]"),
            ("schemas = ['absent.avsc']", "conf/absent.avsc"),
            ("time = 'shop'", "is text, not a timestamp"),
        ],
    );
    assert_refused(
        "streams.orders.fields",
        &[
            ("a = 'timestamp_mss'", "did you mean `timestamp_ms`?"),
            ("a = 'decimal(39,2)'", "up to 38 digits"),
            ("a = 'decimal(38,31)'", "up to 30"),
            ("a = { type = 'int', default = 'none' }", "the default of `a`"),
            ("a = { type = 'text', from = '$header.id' }", "did you mean `$headers`?"),
            ("a = { type = 'int', time_zone = 'UTC' }", "only a timestamp field"),
            ("a = { from = 'b' }", "`streams.orders.fields.a.type` is missing"),
        ],
    );
}

#[test]
fn faulty_topics_keys_and_arrays_are_refused() {
    assert_refused(
        "streams.orders",
        &[
            ("topics = ['a']", "both `topic` and `topics`"),
            ("topic = ['a', 'b']", "list several in `topics`"),
            ("key_format = 'jsn'", "did you mean `json`?"),
            ("key_format = 'avro'", "list the schema files in `key_schemas`"),
            ("key_schemas = ['key.avsc']", "set `key_format` to avro or protobuf"),
            ("unnest = '$key.items'", "an array in the payload"),
            ("unnest = 'items['", "a [ is not closed"),
        ],
    );
    let with_topics =
        |text: &str, list: &str| text.replace("topic = \"orders\"", &format!("topics = {list}"));
    let numbered = |count| format!("{:?}", Vec::from_iter((0..count).map(|n| format!("t{n}"))));
    read(&with_topics(SMALL, &numbered(1000)));
    for (list, expected) in [
        ("['a', 'a']", "`a` is listed twice"),
        ("['a', 'b c']", "one topic's name"),
        ("[]", "1 to 1000 topics"),
        (&numbered(1001), "1 to 1000 topics"),
    ] {
        assert!(report(&with_topics(SMALL, list)).contains(expected), "{list}");
    }

    let repeats = |keys: &str| {
        let text = with("rollups.sales", &format!("repeats = {{ window = '1s', {keys} }}"));
        with_topics(&text, "['a', 'b']")
            .replace("note = \"text?\"", "source = { type = 'text', from = '$topic' }")
    };
    assert!(report(&repeats("by = ['shop']")).contains("the stream has several topics"));
    read(&repeats("by = ['shop', 'source']"));
    read(&repeats("by = ['shop'], partitioned = true"));
}

#[test]
fn faulty_paths_are_refused() {
    for (from, expected) in [
        ("[]", "a list of 1 to 16 paths"),
        (&format!("{:?}", ["b"; 17]), "a list of 1 to 16 paths"),
        ("['b', 'c..d']", "a key is missing"),
        ("'b[x]'", "brackets hold a whole number"),
        ("'b[65537]'", "of up to 65536"),
        ("'b[0]c'", "a dot or a [ must follow"),
        ("'\"b'", "a quote is not closed"),
        ("'$.b'", "leave out the `$.`"),
        ("'$current_url'", "write '\"$current_url\"'"),
        ("'$headers'", "names no header"),
        ("'$topic.b'", "has no parts"),
        ("'items[].sku'", "`unnest = \"items\"`; for only the first element, write `items[0].sku`"),
        (&format!("'{}'", ["b"; 65].join(".")), "more than 64 steps"),
    ] {
        let line = format!("a = {{ type = 'text', from = {from} }}");
        assert_refused("streams.orders.fields", &[(&line, expected)]);
    }
}

#[test]
fn faulty_computed_fields_are_refused() {
    assert_refused(
        "streams.orders.fields",
        &[
            ("a = { expr = 'upper(shpo)' }", "did you mean `shop`?"),
            ("a = { expr = 'a + 1' }", "computed from itself: `a` uses `a`"),
            (
                "a = { expr = 'b' }\nb = { expr = 'c' }\nc = { expr = 'a' }",
                "`a` uses `b` uses `c` uses `a`",
            ),
            ("a = { expr = 'sum(amount)' }", "unknown function `sum`"),
            ("a = { expr = 'is_repeat' }", "known only in the measures"),
            ("a = { expr = 'shop', from = 'b' }", "a field with `expr` has no `from`"),
            ("a = { expr = 'at', type = 'int' }", "can't be cast to an int"),
            ("a = { expr = 'length(shop)', default = 'none' }", "the default of `a`"),
        ],
    );
}

#[test]
fn times_and_decimals_with_two_meanings_are_refused() {
    assert_refused(
        "streams.orders.fields",
        &[
            ("a = { type = 'timestamp_ms', time_zone = 'Asia/Seoul' }", "add `local = true`"),
            ("a = { type = 'timestamp_ms', local = true }", "add a `time_zone`"),
            ("a = { type = 'int', local = false }", "only a timestamp field has a `local`"),
            ("a = { type = 'text', format = '%F' }", "only a timestamp field has a `format`"),
            ("a = { type = 'timestamp_s', format = '%F %z' }", "plain `timestamp`"),
            ("a = { type = 'timestamp', format = '%d.%m.%Y' }", "has no UTC offset"),
            ("a = { type = 'timestamp', format = 'dd.MM.yyyy' }", "as for strptime"),
            ("a = { type = 'timestamp', format = '%F %I:%M %z' }", "no time can be read"),
            ("a = { type = 'int', encoding = 'base64' }", "only a decimal field"),
            ("a = { type = 'decimal(9,2)', encoding = 'base46' }", "`base64`"),
        ],
    );
    let text = with("rollups.sales", "bucket = 'day'\ntime_zone = 'America/Denver'");
    let text = text.replace("at = \"timestamp\"", "at = 'timestamp_days'");
    let text = text.replace("format = \"json\"", "format = 'json'\ntime = 'at'");
    assert!(report(&text).contains("which here is the day before"));
}

#[test]
fn keys_of_another_kind_of_registry_are_refused() {
    assert_refused(
        "registry",
        &[
            ("kind = 'apicurion'", "did you mean `apicurio`?"),
            ("id = 'contents'\nkind = 'apicurio'", "did you mean `content`?"),
            ("id = 'global'\nurl = 'http://registry'", "`kind = \"apicurio\"`"),
            ("region = 'eu-west-1'\nkind = 'apicurio'", "`kind = \"glue\"`"),
            ("token = 't'\nkind = 'glue'", "`kind = \"confluent\"`"),
            ("region = 'eu/west'\nkind = 'glue'", "the name of a region"),
            ("url = 'http://registry/apis/ccompat/v7'\nkind = 'apicurio'", "imitates Confluent's"),
        ],
    );
}

#[test]
fn faulty_rollups_are_refused() {
    assert_refused(
        "rollups.sales",
        &[
            ("stream = 'order'", "did you mean `orders`?"),
            ("bucket = 'days'", "did you mean `day`?"),
            ("bucket = '7m'", "divide a day"),
            ("bucket = '0s'", "divide a day"),
            ("time_zone = 'Asia/Seol'", "did you mean `Asia/Seoul`?"),
            ("group_by = 'shop'", "must be a list"),
            ("group_by = ['lower(shop)']", "NAME = { expr ="),
            ("group_by = ['note']", "give the field a default"),
            ("group_by = ['weight']", "is a float"),
            ("group_by = ['shop', 'shop']", "listed twice"),
            ("where = 'amount'", "must be true or false"),
            (
                "where = 'not is_repeat'\nrepeats = { by = ['shop'], window = '1s' }",
                "`drop = true`",
            ),
            ("repeats = { by = [], window = '1s' }", "one field or more"),
            ("repeats = { by = ['shop'] }", "`rollups.sales.repeats.window` is missing"),
            ("keep = '1y'", "a duration like"),
            ("start = '2026-02-30'", "not a date"),
        ],
    );
    assert_refused(
        "rollups.sales.measures",
        &[
            ("m = 'summ(amount)'", "did you mean `sum`?"),
            ("m = 'sum(shop)'", "must be a number"),
            ("m = 'sum(*)'", "takes one argument"),
            ("m = 'sum(amount) * 2'", "a measure is one call"),
            ("m = 'sum(max(amount))'", "inside an expression"),
            ("m = 'sum(amount) over ()'", "not in the supported subset"),
            ("m = 'count(distinct shop)'", "approx_count_distinct"),
            ("m = 'count(*) filter (where is_repeat)'", "has `repeats`"),
            ("m = 'approx_percentile(weight, 99)'", "a rank from 0 to 1"),
            ("_m = 'count(*)'", "starts with `_`"),
            ("'m ' = 'count(*)'", "ends with a space"),
            (&format!("'{}' = 'count(*)'", "é".repeat(26)), "longer than 50 bytes"),
        ],
    );
}

#[test]
fn names_and_counts_past_their_limits_are_refused() {
    let many = |count, value| (0..count).map(|n| format!("f{n} = '{value}'\n")).collect::<String>();
    let bucketed = with("rollups.sales", "bucket = 'day'");
    read(&with("streams.orders.fields", &many(122, "int")));
    for (text, expected) in [
        (with("streams.orders.fields", &many(123, "int")), "at most 128 fields"),
        (with("rollups.sales.measures", &many(100, "count(*)")), "from 1 to 100 measures"),
        (SMALL.replace("orders = \"count(*)\"", ""), "from 1 to 100 measures"),
        (format!("{SMALL}ORDERS = 'count(*)'"), "column name `ORDERS` is already taken"),
        (format!("{bucketed}Bucket = 'count(*)'"), "column name `Bucket` is already taken"),
        (format!("{SMALL}[rollups.Sales]"), "table name `Sales` is already taken"),
        (SMALL.replace("sales", "Tallyfold_sales"), "starts with `tallyfold_`"),
        (SMALL.replace("sales", &"s".repeat(64)), "longer than 63 bytes"),
        (String::new(), "test.toml: the configuration has no stream"),
    ] {
        assert!(report(&text).contains(expected), "{}", report(&text));
    }
}

const WITH_SECRETS: &str = r#"registry = { url = "https://u:hunter2@registry", token = "hunter2" }
[kafka]
brokers = "localhost:9092"
properties."sasl.password" = "hunter2"
properties.ssl.key.pem = """
hunter2
hunter2=="""
[database]
url = "postgres://app:hunter2@db/stats?sslmode=require" # hunter2
[http]
token='hunter2'
[streams."é"]
topic = "orders"
format = "json"
[rollups.sales]
stream = "é"
measures = { orders = "count(*)" }
"#;

#[test]
fn no_slip_of_the_finger_reveals_a_secret() {
    assert!(!format!("{:?}", read(WITH_SECRETS)).contains("hunter2"));
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..5000 {
        let mut letters: Vec<char> = WITH_SECRETS.chars().collect();
        let place = random.usize(..letters.len());
        let typed =
            random.choice(["", "", "\"", "'", "\\", "x", "=", "é", "{", "${", "\n", "\u{1b}"]);
        letters.splice(place..place + random.usize(..2), typed.unwrap().chars());
        if let Err(report) = read_for(Needs::Everything, &String::from_iter(letters)) {
            assert!(!report.contains("hunter2") && !report.contains('\u{1b}'), "{report}");
            refused += 1;
        }
    }
    assert!(refused > 2000);
}

#[test]
fn a_misplaced_or_faulty_secret_is_not_shown() {
    for (section, line) in [
        ("rollups.sales", "password = 'hunter2'"),
        ("rollups.sales", "url = 'mysql://app:hunter2@db'"),
        ("database", "url: postgres://app:hunter2@db?sslmode=require"),
        ("database", "url = '${SECRET}'"),
        ("kafka.properties", "sasl.jaas.config = 'Plain required password=\"hunter2\";'"),
        ("kafka.properties", "security.protocol = 'hunter2'"),
        ("kafka.properties", "debug = 'all,hunter2'"),
    ] {
        let report = report(&with(section, line));
        assert!(!report.contains("hunter2"), "{report}");
    }
}
