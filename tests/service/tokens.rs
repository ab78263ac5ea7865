//! Renewing the token with which Kafka's clients log in.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::Value;

use crate::support::*;

fn start(setup: &Setup, provider: &str) -> Process {
    let authority = certificate("ca.pem");
    setup.config.with_oidc(provider).with_kafka(&[("ssl.ca.location", &authority)]).start()
}

#[test]
fn a_token_is_renewed_also_after_the_provider_has_failed() {
    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let provider = HttpServer::start(false, move |_| match counter.fetch_add(1, SeqCst) {
        0 => (200, token_answer(Some(3))),
        1 => (503, String::new()),
        _ => (200, token_answer(None)),
    });
    let service = start(&setup, &provider.url);
    wait_until("a third request, after the first token's end", || requests.load(SeqCst) == 3);
    setup.send(20);
    setup.assert_exact();
    // This makes a new client, which has to log in now.
    wait_until("Kafka to tell the lag", || {
        let status: Value = serde_json::from_str(&service.get("/api/status").1).unwrap();
        status["rollups"][0]["lag"] == 0
    });
    assert_eq!(requests.load(SeqCst), 3);
}

#[test]
fn events_are_counted_while_the_provider_hangs() {
    let setup = Setup::new(Engine::Sqlite, 1, USAGE);
    let provider = TcpListener::bind("127.0.0.1:0").unwrap();
    provider.set_nonblocking(true).unwrap();
    let _service = start(&setup, &format!("http://{}", provider.local_addr().unwrap()));
    setup.send(20);
    wait_until("the first events", || {
        if let Ok((mut client, _)) = provider.accept() {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            let answer = token_answer(Some(3));
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}", answer.len());
            write!(client, "{head}\r\n\r\n{answer}").unwrap();
        }
        setup.events_read("daily") == 20
    });

    wait_until("events to be stored before the service gives up a request", || {
        let (mut unanswered, _) = retry("a request for a token", || provider.accept());
        setup.send(20);
        setup.wait_until_read();
        is_still_waiting(&mut unanswered)
    });
    setup.assert_exact();
}

fn is_still_waiting(client: &mut TcpStream) -> bool {
    client.set_nonblocking(true).unwrap();
    client.read_to_end(&mut vec![]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
