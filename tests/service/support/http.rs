//! An HTTP client, and a server that answers from a closure.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use super::{block_on, certificate, patience};

pub static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
    builder.timeout(patience()).build().unwrap()
});

/// The status and the body.
#[track_caller]
pub fn get(url: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = headers
        .iter()
        .fold(CLIENT.get(url), |request, (name, value)| request.header(*name, *value));
    let reply = block_on(async {
        let response = request.send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
    });
    reply.unwrap()
}

pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub body: Vec<u8>,
}

pub struct HttpServer {
    pub url: String,
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl HttpServer {
    /// With `tls` it shows the test authority's certificate. `answer` gives a status and JSON.
    pub fn start(tls: bool, answer: impl Fn(Request) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, closed) = (listener.local_addr().unwrap(), Arc::<AtomicBool>::default());
        let url = format!("{}://{address}", if tls { "https" } else { "http" });
        let server = Self { url, address, closed: closed.clone() };
        let acceptor = tls.then(|| {
            let [chain, key] =
                ["server.pem", "server.key"].map(|file| std::fs::read(certificate(file)).unwrap());
            let identity = native_tls::Identity::from_pkcs8(&chain, &key).unwrap();
            native_tls::TlsAcceptor::new(identity).unwrap()
        });
        std::thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !closed.load(Ordering::SeqCst)) {
                // A client may hang up at any point, as one does that distrusts the certificate.
                let _ = match &acceptor {
                    Some(tls) => tls.accept(client).ok().and_then(|client| serve(client, &answer)),
                    None => serve(client, &answer),
                };
            }
        });
        server
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(client: impl Read + Write, answer: impl Fn(Request) -> (u16, String)) -> Option<()> {
    let mut client = BufReader::new(client);
    let head: Vec<_> =
        (&mut client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.into())
    };
    let length = header("content-length").map_or(0, |length: String| length.parse().unwrap());
    let mut body = vec![0; length];
    client.read_exact(&mut body).ok()?;
    let path = head.first()?.split(' ').nth(1)?.into();
    let (status, body) = answer(Request { path, authorization: header("authorization"), body });
    let reply = format!(
        "HTTP/1.1 {status} Test\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    );
    client.get_mut().write_all(reply.as_bytes()).ok()
}
