//! What a partition gives to its reader.

use rdkafka::error::RDKafkaErrorCode;

use super::bookmark::{Bookmark, LostPlace};
use super::raw::Message;
use crate::decode::Record;

/// What a partition gave.
pub enum Run<'a> {
    /// In order. Offsets can have holes.
    Records(&'a [Message]),
    /// All below this offset has been given. It stops short of an open transaction.
    End(i64),
    /// Nothing follows until the partition is read anew.
    Failed(Failure),
}

#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// A batch failed its checksum or can't be unpacked. librdkafka would go on past it.
    pub is_corrupt: bool,
    /// The offset is not, or no longer, in the log.
    pub is_out_of_range: bool,
    pub is_forbidden: bool,
    pub cause: String,
}

/// Moves the bookmark over a run, and gives what is new in it.
pub(super) fn follow<'a>(bookmark: &mut Bookmark, run: Run<'a>) -> Run<'a> {
    let followed = match run {
        Run::Records(records) => bookmark.pass(records).map(Run::Records),
        Run::End(end) => bookmark.reach_end(end).map(|()| run),
        Run::Failed(_) => Ok(run),
    };
    followed.unwrap_or_else(|LostPlace| {
        let cause = "the last record that was read is no longer in the log".into();
        Run::Failed(Failure { is_out_of_range: true, cause, ..Failure::default() })
    })
}

pub(super) fn classify(run: &[Message]) -> Run<'_> {
    use RDKafkaErrorCode::{
        AutoOffsetReset, BadCompression, BadMessage, InvalidMessage, NoError, NotImplemented,
        PartitionEOF,
    };
    match run[0].code() {
        NoError => Run::Records(run),
        PartitionEOF => Run::End(run[0].offset()),
        code => Run::Failed(Failure {
            is_corrupt: matches!(
                code,
                BadMessage | BadCompression | InvalidMessage | NotImplemented
            ),
            is_out_of_range: code == AutoOffsetReset,
            is_forbidden: code == RDKafkaErrorCode::TopicAuthorizationFailed,
            cause: run[0]
                .payload()
                .map_or(code.to_string(), |text| String::from_utf8_lossy(text).into()),
        }),
    }
}
