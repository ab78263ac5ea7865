//! What librdkafka's messages mean to a reader.

use rdkafka::error::RDKafkaErrorCode;

use super::bookmark::{Bookmark, LostPlace};
use super::raw::Message;
use crate::core::decode::Record;
use crate::core::pipeline::{Fetched, ReadFailure, ReadFailureKind};

/// Moves the bookmark over records or an event of one partition, and gives what is new in them.
pub(super) fn follow<'a>(bookmark: &mut Bookmark, messages: &'a [Message]) -> Fetched<'a, Message> {
    let first = &messages[0];
    let followed = match first.code() {
        RDKafkaErrorCode::NoError => bookmark.pass(messages).map(Fetched::Records),
        RDKafkaErrorCode::PartitionEOF => {
            bookmark.reach_end(first.offset()).map(|()| Fetched::End(first.offset()))
        }
        code => Ok(Fetched::Failed(failure(code, first.payload()))),
    };
    followed.unwrap_or_else(|LostPlace| {
        let cause = "the last record that was read is no longer in the log".into();
        Fetched::Failed(ReadFailure { kind: ReadFailureKind::OutOfRange, cause })
    })
}

fn failure(code: RDKafkaErrorCode, text: Option<&[u8]>) -> ReadFailure {
    use RDKafkaErrorCode::{
        AutoOffsetReset, BadCompression, BadMessage, InvalidMessage, NotImplemented,
        TopicAuthorizationFailed,
    };
    let cause = text.map_or(code.to_string(), |text| String::from_utf8_lossy(text).into());
    let kind = match code {
        // Its checksum held, and the broker has unpacked it. Only for zstd has librdkafka a limit.
        BadCompression if cause.contains("(codec 0x4)") => {
            let cause =
                "a zstd batch unpacks to more than `receive.message.max.bytes` allows".into();
            return ReadFailure { kind: ReadFailureKind::Oversized, cause };
        }
        BadMessage | BadCompression | InvalidMessage | NotImplemented => ReadFailureKind::Corrupt,
        AutoOffsetReset => ReadFailureKind::OutOfRange,
        TopicAuthorizationFailed => ReadFailureKind::Forbidden,
        _ => ReadFailureKind::Other,
    };
    ReadFailure { kind, cause }
}
