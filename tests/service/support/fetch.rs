//! Kafka's fetch messages, from version 15 on, as far as the proxy meddles with them.

use std::io::{self, Read};

use memchr::memmem;

/// How long a request may wait, if it is a fetch.
pub fn fetch_wait_ms(request: &[u8]) -> Option<u32> {
    const FETCH: [u8; 2] = [0, 1];
    request.get(4..6).filter(|kind| *kind == FETCH)?;
    let client_id_bytes = u16::from_be_bytes(*request.get(12..)?.first_chunk()?);
    let body = request.get(15 + usize::from(client_id_bytes)..)?;
    Some(u32::from_be_bytes(*body.first_chunk()?))
}

/// Reads one request or reply, and gives its length.
pub fn read_message(mut from: impl Read, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    buffer.resize(4 + u32::from_be_bytes(size) as usize, 0);
    buffer[..4].copy_from_slice(&size);
    from.read_exact(&mut buffer[4..]).map(|()| buffer.len())
}

/// Empties a short reply for one partition, if its records hold `text`. The reply keeps its
/// length: the records' bytes become a tagged field that no client knows.
pub fn withhold_records(reply: &mut [u8], text: &str) -> bool {
    const RECORDS_AT: usize = 72;
    if memmem::find(reply, text.as_bytes()).is_none() {
        return false;
    }
    // After the field come the topic's and the reply's own counts of tags.
    let size = reply.len() - RECORDS_AT - 5 - 2;
    let (no_records, tags, tag) = (1, 1, 99);
    let start = [no_records, tags, tag, size as u8 | 0x80, (size >> 7) as u8];
    reply[RECORDS_AT..][..start.len()].copy_from_slice(&start);
    true
}
