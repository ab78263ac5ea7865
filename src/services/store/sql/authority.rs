//! Finds, in a file of several certificates, the one that a server's certificate goes back to.
//!
//! sqlx reads only the first. Trying each in turn would get this host blocked by MySQL, which
//! counts failed handshakes, so one handshake with the whole file tells which to give it. sqlx
//! still verifies every connection itself.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslRef, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509VerifyResult};

use crate::core::problem::Problem;

/// The way to a server's certificate, and the authorities that the user trusts.
#[derive(Clone)]
pub struct Authorities {
    /// A path, or the certificates themselves.
    pub bundle: String,
    pub host: String,
    pub port: u16,
    /// The name that the handshake asks for.
    pub server_name: String,
    /// Says what the server needs to hear before a handshake.
    pub request_tls: fn(&mut TcpStream) -> io::Result<()>,
}

impl Authorities {
    /// The server's authority, in PEM, if the bundle has several and it is one of them. It blocks.
    pub fn find(&self, timeout: Duration) -> io::Result<Option<Vec<u8>>> {
        let pem = match self.bundle.trim_start().starts_with("-----BEGIN") {
            true => self.bundle.clone().into_bytes(),
            false => std::fs::read(&self.bundle)?,
        };
        let certificates = X509::stack_from_pem(&pem)?;
        if certificates.len() < 2 {
            return Ok(None);
        }
        let mut store = X509StoreBuilder::new()?;
        certificates.into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        connector.set_cert_store(store.build());
        connector.set_verify(SslVerifyMode::PEER);
        let handshake = connector.build().configure()?.verify_hostname(false);

        let mut socket = self.connect(timeout)?;
        (self.request_tls)(&mut socket)?;
        match handshake.connect(without_brackets(&self.server_name), socket) {
            Ok(stream) => root_of(stream.ssl()),
            // A server that wants our certificate hangs up, but has shown its own by then.
            Err(HandshakeError::Failure(ended)) => root_of(ended.ssl()),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn connect(&self, timeout: Duration) -> io::Result<TcpStream> {
        let mut addresses = (without_brackets(&self.host), self.port).to_socket_addrs()?;
        let socket = addresses.find_map(|it| TcpStream::connect_timeout(&it, timeout).ok());
        let socket = socket.ok_or(io::ErrorKind::NotConnected)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        Ok(socket)
    }
}

fn root_of(handshake: &SslRef) -> io::Result<Option<Vec<u8>>> {
    let is_verified = handshake.verify_result() == X509VerifyResult::OK;
    let chain = Vec::from_iter(handshake.verified_chain().into_iter().flatten());
    let Some((root, links)) = chain.split_last().filter(|_| is_verified) else { return Ok(None) };
    let sent = Vec::from_iter(handshake.peer_cert_chain().into_iter().flatten());
    if links.iter().any(|link| !sent.contains(link)) {
        return Err(io::Error::other(
            Problem::new("the server does not send its intermediate certificate")
                .help("append that one to the server's own certificate file"),
        ));
    }
    Ok(Some(root.to_pem()?))
}

fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

/// The last value that the URL gives for any of `names`.
pub fn parameter(url: &str, names: &[&str]) -> Option<String> {
    let url = url::Url::parse(url).ok()?;
    let values = url.query_pairs().filter(|(name, _)| names.contains(&&**name));
    values.last().map(|(_, value)| value.into())
}

/// PostgreSQL's `SSLRequest` message, to which the server answers with one byte.
pub fn request_postgres_tls(socket: &mut TcpStream) -> io::Result<()> {
    const LENGTH: u32 = 8;
    const CODE: u32 = 80_877_103;
    socket.write_all([LENGTH, CODE].map(u32::to_be_bytes).as_flattened())?;
    socket.read_exact(&mut [0])
}

/// MySQL's `SSLRequest` packet, in answer to the server's greeting.
pub fn request_mysql_tls(socket: &mut TcpStream) -> io::Result<()> {
    /// 32 bytes follow, and the greeting was packet 0.
    const HEADER: [u8; 4] = [32, 0, 0, 1];
    /// `CLIENT_PROTOCOL_41`, `CLIENT_SSL` and `CLIENT_SECURE_CONNECTION`.
    const CAPABILITIES: u32 = 0x200 | 0x800 | 0x8000;
    const MAX_PACKET_BYTES: u32 = 1 << 24;
    const UTF8MB4: u8 = 45;
    let mut header = [0; 4];
    socket.read_exact(&mut header)?;
    let greeting_bytes = u32::from_le_bytes([header[0], header[1], header[2], 0]);
    socket.read_exact(&mut vec![0; greeting_bytes as usize])?;
    let numbers = [CAPABILITIES, MAX_PACKET_BYTES].map(u32::to_le_bytes);
    socket.write_all(&[&HEADER, numbers.as_flattened(), &[UTF8MB4], &[0; 23]].concat())
}
