//! Kafka's fetch messages, from version 15 on, as far as the proxy meddles with them.

use std::io::Read;

use memchr::memmem;

/// How long a request may wait, if it is a fetch.
pub fn fetch_wait_ms(request: &[u8]) -> Option<u32> {
    const FETCH: [u8; 2] = [0, 1];
    request.get(4..6).filter(|kind| *kind == FETCH)?;
    let client_id_bytes = u16::from_be_bytes(*request.get(12..)?.first_chunk()?);
    let body = request.get(15 + usize::from(client_id_bytes)..)?;
    Some(u32::from_be_bytes(*body.first_chunk()?))
}

/// Reads on until `buffer`, which has `filled` bytes, ends where a reply does. Gives that length.
pub fn complete_reply(mut from: impl Read, buffer: &mut [u8], mut filled: usize) -> usize {
    let mut end = 0;
    while end != filled {
        if let Some(size) = buffer[..filled].get(end..).and_then(<[u8]>::first_chunk) {
            end += 4 + u32::from_be_bytes(*size) as usize;
        } else if let Ok(more @ 1..) = from.read(&mut buffer[filled..]) {
            filled += more;
        } else {
            break;
        }
    }
    filled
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
