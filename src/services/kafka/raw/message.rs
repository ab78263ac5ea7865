//! A message of librdkafka's, read in place.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use rdkafka::bindings as c;
use rdkafka::error::RDKafkaErrorCode;

use super::NO_ERROR;
use crate::core::decode::Record;

/// A record, or an event of its partition such as its end. It is only ever lent by a [`super::Queue`],
/// whose client therefore outlives it.
#[repr(transparent)]
pub struct Message(NonNull<c::rd_kafka_message_t>);

/// # Safety
/// `start` is null, or points to `length` bytes that live for `'a`.
#[inline]
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}

impl Message {
    #[inline]
    fn fields(&self) -> &c::rd_kafka_message_t {
        // SAFETY: it is valid until it is dropped.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(in crate::services::kafka) fn is_record(&self) -> bool {
        self.fields().err == NO_ERROR
    }

    #[inline]
    pub(in crate::services::kafka) fn is_beside(&self, other: &Self) -> bool {
        let (ours, its) = (self.fields(), other.fields());
        (ours.rkt, ours.partition) == (its.rkt, its.partition)
    }

    pub(in crate::services::kafka) fn code(&self) -> RDKafkaErrorCode {
        self.fields().err.into()
    }

    /// Its topic and partition.
    pub(in crate::services::kafka) fn place(&self) -> Option<(&str, i32)> {
        let topic = NonNull::new(self.fields().rkt)?;
        // SAFETY: the message holds a reference to its topic, which owns the name.
        let name = unsafe { CStr::from_ptr(c::rd_kafka_topic_name(topic.as_ptr())) };
        Some((name.to_str().ok()?, self.fields().partition))
    }
}

impl Record for Message {
    fn partition(&self) -> i32 {
        self.fields().partition
    }

    #[inline]
    fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// In an error, this is its description.
    #[inline]
    fn payload(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    #[inline]
    fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: the message is valid, and the type's pointer may be null.
        Some(unsafe { c::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) })
            .filter(|ms| *ms != -1)
    }

    #[inline]
    fn leader_epoch(&self) -> i32 {
        // SAFETY: the message is valid.
        unsafe { c::rd_kafka_message_leader_epoch(self.0.as_ptr()) }
    }

    // rdkafka's accessor panics on a name that is not UTF-8.
    fn header(&self, index: usize) -> Option<(&[u8], Option<&[u8]>)> {
        let (mut headers, mut name, mut value, mut length) =
            (ptr::null_mut(), ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns its parsed headers, and the pointers are set on success.
        unsafe {
            let found = c::rd_kafka_message_headers(self.0.as_ptr(), &raw mut headers) == NO_ERROR
                && c::rd_kafka_header_get_all(
                    headers,
                    index,
                    &raw mut name,
                    &raw mut value,
                    &raw mut length,
                ) == NO_ERROR;
            found.then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, length)))
        }
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { c::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
