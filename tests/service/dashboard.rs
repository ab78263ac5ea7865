//! The dashboard in a browser, `/api`, and who may see them.

use serde_json::{Value, json};

use crate::support::*;

const GUARDED: [&str; 4] = ["/", "/assets/main.js", "/api/status", "/api/query?rollup=daily"];
const OPEN: [&str; 3] = ["/metrics", "/healthz", "/readyz"];

fn call(customer: &str, bytes: i64) -> Event {
    Event::json(json!({"at": millis("2024-03-01T12:00:00Z"), "customer": customer, "bytes": bytes}))
}

#[track_caller]
fn api(service: &Process, path: &str) -> Value {
    let (status, body) = service.get(path);
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[test]
fn the_dashboard_follows_the_totals_and_shows_event_text_as_text() {
    let hostile = "<img src=x onerror=\"document.title='run'\"></td><script>alert(1)</script>";
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let bad_bytes =
        json!({"at": millis("2024-03-01T12:00:00Z"), "customer": "a", "bytes": "<img>"});
    setup.topic.send([call(hostile, i64::MAX), call(hostile, 2), call("a\u{202e}b", 1)]);
    setup.topic.send([Event::json(bad_bytes)]);
    let service = setup.config.with("http.token = 'sesame'").start();
    setup.wait_until_read();

    let mut browser = Browser::open(&service.address(), Some("sesame"));
    browser.wait_for_text("top", &[hostile, "a\\u{202e}b"]);
    browser.wait_for_text("rejects", &["field bytes is invalid", "<img>"]);
    browser.wait_for_text("rollups", &["daily", "current · lag 0"]);
    browser.evaluate("measure.value = 'total'; measure.dispatchEvent(new Event('change'))");
    browser.wait_for_text("reading", &["2024-03-01", "9,223,372,036,854,775,810"]);
    setup.topic.send([call("newcomer", 1234)]);
    browser.wait_for_text("top", &["newcomer", "1,234"]);

    let count = |selector| format!("document.querySelectorAll('{selector}').length");
    assert_eq!(browser.evaluate(&count("main img, main script")), 0);
    assert_eq!(browser.evaluate(&count("#chart canvas")), 1);
    let hosts =
        "[...new Set(performance.getEntriesByType('resource').map(r => new URL(r.name).origin))]";
    assert_eq!(browser.evaluate(hosts), json!([service.address()]));
    assert_eq!(browser.complaints, [] as [Value; 0]);

    setup.database.execute("DROP TABLE daily");
    setup.topic.send([call("late", 1)]);
    browser.wait_for_text("problems", &["Stopped on 1 of 1 partitions"]);
    assert!(!service.stop().text().contains("sesame"));
    browser.wait_for_text("failures", &["tallyfold does not answer"]);
}

#[test]
fn the_dashboard_says_when_it_has_not_read_every_bucket() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(100);
    let service = setup.config.start();
    setup.wait_until_read();
    setup.database.execute(
        "INSERT INTO daily (bucket, customer, calls, _revision)
         SELECT '2024-03-02', 'filler-' || n, 1, 1 FROM generate_series(1, 300000) n",
    );
    let last_day =
        setup.database.number("SELECT sum(calls) FROM daily WHERE bucket = '2024-03-03'");
    let overview = api(&service, "/api/overview?rollup=daily&measure=calls&buckets=30");
    let totals = json!([{"bucket": "2024-03-03", "calls": last_day, "_partial": false}]);
    assert_eq!(overview["totals"], totals);
    let (status, body) = service.get("/api/query?rollup=daily");
    assert_contains(&body, "over 10000 rows");
    assert_eq!(status, 400);

    let mut browser = Browser::open(&service.address(), None);
    browser.wait_for_text("coverage", &["Only the latest 1 day of 3"]);
    browser.wait_for_text("top-scope", &["latest 1 day"]);
}

#[test]
fn the_api_gives_what_the_commands_give() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    setup.send(100);
    setup.topic.send([Event::bad("garbage", "")]);
    let service = setup.config.start();
    setup.wait_until_read();
    let command = |line: &str| setup.config.run(&Vec::from_iter(line.split(' '))).exits(0).json();

    let rows = api(&service, "/api/query?rollup=daily&key=customer%3Dcustomer-3&bucket=week&by=");
    assert_eq!(
        rows["rows"],
        command("query daily --key customer=customer-3 --bucket week --by --json")
    );
    assert!(rows["rows"][0]["calls"].as_i64() > Some(0));
    assert_eq!(api(&service, "/api/rejects"), command("rejects list --json"));
    let events = |status: Value| status["rollups"][0]["events"].clone();
    assert_eq!(events(api(&service, "/api/status")), events(command("status --json")));
    for (parameters, cause) in [("rollup=nope", "unknown rollup"), ("rollup=daily&form=1", "form")]
    {
        let (status, body) = service.get(&format!("/api/query?{parameters}"));
        assert_eq!(status, 400);
        assert_contains(&body, cause);
    }
}

#[test]
fn event_data_is_shown_only_on_loopback_or_with_the_token() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.config.catch_up();
    let (bearer, foreign) = (("authorization", "Bearer sesame"), ("host", "localhost.example"));
    // The password is "sesame", and "wrong".
    let [basic, wrong] =
        ["Basic eDpzZXNhbWU=", "Basic c2VzYW1lOndyb25n"].map(|v| ("authorization", v));
    let prefix = ("authorization", "Bearer sesam");
    for (listen, token, attempts) in [
        (
            "127.0.0.1",
            "",
            vec![(vec![], 200), (vec![("host", "localhost:1")], 200), (vec![foreign], 403)],
        ),
        (
            "127.0.0.1",
            "sesame",
            vec![(vec![], 401), (vec![bearer], 200), (vec![bearer, foreign], 403)],
        ),
        ("0.0.0.0", "", vec![(vec![], 403), (vec![("authorization", "Bearer ")], 403)]),
        (
            "0.0.0.0",
            "sesame",
            vec![(vec![wrong], 401), (vec![prefix], 401), (vec![basic, foreign], 200)],
        ),
    ] {
        let http = format!("http = {{ listen = '{listen}:0', token = '{token}' }}");
        let service = setup.config.with(&http).start();
        let address = service.address().replace("0.0.0.0", "127.0.0.1");
        for (headers, status) in attempts {
            let answer = |path: &str| get(&format!("{address}{path}"), &headers).0;
            assert_eq!(GUARDED.map(answer), [status; 4], "{http} {headers:?}");
            wait_until("the open paths to answer", || OPEN.map(answer) == [200; 3]);
        }
        service.stop();
    }
}
