//! A TCP proxy that breaks the way to a database or a broker.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use memchr::memmem;
use url::Url;

use super::fetch::{fetch_wait_ms, read_message, withhold_records};
use super::{Database, Topic, wait_until};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    #[default]
    None,
    /// Closes every connection, old and new.
    Down,
    /// A connection that is used goes silent for good, and neither end is told.
    Swallow,
    /// Keeps `COMMIT` from the database until the fault is lifted.
    HoldCommit,
    /// Passes `COMMIT` on, and keeps the reply until the fault is lifted.
    HoldCommitReply,
    /// Passes `COMMIT` on, and closes the connection in place of the reply.
    DropCommitReply,
    /// Makes the broker refuse each offset commit, by misspelling its topic.
    FailOffsetCommits,
    /// Changes a byte of this text wherever a reply has it.
    Damage(&'static str),
    /// Acts as Kafka 3.6 does if records with this text are in slow tiered storage: a fetch of one
    /// partition gets them only if it may wait for over a second.
    SlowStorage(&'static str),
}

pub struct Proxy {
    /// A database's URL, or a broker's address.
    pub address: String,
    local: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// A broker's own address in its replies, and the proxy's to put in its place.
    advertised: Option<(Vec<u8>, Vec<u8>)>,
    topic: String,
}

#[derive(Default)]
struct State {
    fault: Fault,
    hits: usize,
    sockets: Vec<TcpStream>,
    closed: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    /// In a transaction that may write. Only such a one's `COMMIT` is meddled with.
    writing: AtomicBool,
    committing: AtomicBool,
    silent: AtomicBool,
    /// The correlation ids of the fetches that may wait for a second at most.
    hurried: Mutex<HashSet<Vec<u8>>>,
}

impl Proxy {
    pub fn to_database(database: &Database) -> Self {
        let mut url = Url::parse(&database.url).unwrap();
        let server = url.socket_addrs(|| None).unwrap()[0];
        let mut proxy = Self::start(listen(), server, Shared::default());
        url.set_port(Some(proxy.local.port())).unwrap();
        // The proxy must see the statements.
        let mysql = database.engine.is_mysql();
        url.set_query(Some(if mysql { "ssl-mode=disabled" } else { "sslmode=disable" }));
        proxy.address = url.into();
        proxy
    }

    pub fn to_broker(topic: &Topic) -> Self {
        let (listener, server) = (listen(), topic.brokers.parse().unwrap());
        let on_the_wire = |address: SocketAddr| {
            [address.ip().to_string().as_bytes(), &i32::from(address.port()).to_be_bytes()].concat()
        };
        let advertised = Some((on_the_wire(server), on_the_wire(listener.local_addr().unwrap())));
        let shared = Shared { advertised, topic: topic.name.clone(), ..Shared::default() };
        Self::start(listener, server, shared)
    }

    fn start(listener: TcpListener, server: SocketAddr, shared: Shared) -> Self {
        let (local, shared) = (listener.local_addr().unwrap(), Arc::new(shared));
        let proxy = Self { address: local.to_string(), local, shared: shared.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.state();
                if state.closed {
                    return;
                } else if state.fault == Fault::Down {
                    state.hits += 1;
                } else if let Ok(server) = TcpStream::connect(server) {
                    for socket in [&client, &server] {
                        socket.set_nodelay(true).unwrap();
                        state.sockets.push(socket.try_clone().unwrap());
                    }
                    let (writing, committing, silent, hurried) = Default::default();
                    let link =
                        Arc::new(Link { client, server, writing, committing, silent, hurried });
                    for is_request in [true, false] {
                        let (shared, link) = (shared.clone(), link.clone());
                        std::thread::spawn(move || shared.relay(&link, is_request));
                    }
                }
            }
        });
        proxy
    }

    pub fn set(&self, fault: Fault) {
        let mut state = self.shared.state();
        (state.fault, state.hits) = (fault, 0);
        if fault == Fault::Down {
            state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
        self.shared.changed.notify_all();
    }

    /// Waits until the present fault has struck `count` times.
    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        wait_until("the proxy's fault to strike", || self.shared.state().hits >= count);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Fault::Down);
        self.shared.state().closed = true;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.local);
    }
}

fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn relay(&self, link: &Link, is_request: bool) {
        let (from, mut to) =
            if is_request { (&link.client, &link.server) } else { (&link.server, &link.client) };
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = self.read(from, &mut buffer) {
            let chunk = &mut buffer[..length];
            if !self.meddle(link, is_request, chunk)
                || !link.silent.load(SeqCst) && to.write_all(chunk).is_err()
            {
                break;
            }
        }
        if !link.silent.load(SeqCst) {
            let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        }
    }

    /// A broker's messages are read one by one, since clients send several without waiting.
    fn read(&self, mut from: &TcpStream, buffer: &mut Vec<u8>) -> io::Result<usize> {
        if self.advertised.is_some() { read_message(from, buffer) } else { from.read(buffer) }
    }

    /// Applies the fault to what was just read. False: close the connection.
    fn meddle(&self, link: &Link, is_request: bool, chunk: &mut [u8]) -> bool {
        let says = |words: &str| is_request && memmem::find(chunk, words.as_bytes()).is_some();
        if says("BEGIN") || says("START TRANSACTION") {
            link.writing.store(!says("READ ONLY"), SeqCst);
        }
        // Faults are meant for flushes, not for heartbeats.
        if says("tallyfold_processes") {
            link.writing.store(false, SeqCst);
        }
        let is_commit = (says("COMMIT\0") || says("COMMIT;")) && link.writing.swap(false, SeqCst);
        let is_commit_reply = link.committing.swap(is_commit, SeqCst) && !is_request;
        if let Some((broker, proxy)) = &self.advertised {
            while let Some(at) = memmem::find(chunk, broker) {
                chunk[at..at + proxy.len()].copy_from_slice(proxy);
            }
        }
        let mut state = self.state();
        let fault = state.fault;
        let strikes = match fault {
            Fault::None | Fault::Down => false,
            Fault::Swallow => !link.silent.swap(true, SeqCst),
            Fault::HoldCommit => is_commit,
            Fault::HoldCommitReply | Fault::DropCommitReply => is_commit_reply,
            Fault::FailOffsetCommits => {
                is_request && is_offset_commit(chunk) && misspell(chunk, &self.topic)
            }
            Fault::Damage(text) => !is_request && misspell(chunk, text),
            Fault::SlowStorage(_) if is_request => {
                let is_hurried = fetch_wait_ms(chunk).is_some_and(|ms| ms <= 1000);
                link.hurried.lock().unwrap().extend(is_hurried.then(|| chunk[8..12].to_vec()));
                false
            }
            Fault::SlowStorage(text) => {
                link.hurried.lock().unwrap().remove(&chunk[4..8]) && withhold_records(chunk, text)
            }
        };
        state.hits += usize::from(strikes);
        if strikes && matches!(fault, Fault::HoldCommit | Fault::HoldCommitReply) {
            drop(self.changed.wait_while(state, |state| state.fault == fault));
        }
        !(strikes && fault == Fault::DropCommitReply)
    }
}

fn misspell(bytes: &mut [u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).map(|at| bytes[at] = b'_').is_some()
}

fn is_offset_commit(request: &[u8]) -> bool {
    request[4..].starts_with(&[0, 8])
}
