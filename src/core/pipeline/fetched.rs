//! What a reader gives of one partition.

pub enum Fetched<'a, R> {
    /// In order. Offsets can have holes.
    Records(&'a [R]),
    /// All below this offset has been given. It stops short of an open transaction.
    End(i64),
    /// Nothing follows until the partition is read anew.
    Failed(ReadFailure),
}

#[derive(Clone, Debug)]
pub struct ReadFailure {
    pub kind: ReadFailureKind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadFailureKind {
    /// A batch failed its checksum or can't be unpacked.
    Corrupt,
    /// A batch is sound, and unpacks to more than the client may hold.
    Oversized,
    /// The offset is not, or no longer, in the log.
    OutOfRange,
    Forbidden,
    Other,
}
