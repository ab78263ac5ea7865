//! The calls into librdkafka that the rdkafka crate does not wrap. All `unsafe` code is here.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use super::Context;
use super::oidc::Token;
use crate::decode::Record;

/// A record, or an event of its partition such as its end. It is only ever lent by a [`Queue`],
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
    pub(super) fn is_record(&self) -> bool {
        self.fields().err == NO_ERROR
    }

    #[inline]
    pub(super) fn is_beside(&self, other: &Self) -> bool {
        let (ours, its) = (self.fields(), other.fields());
        (ours.rkt, ours.partition) == (its.rkt, its.partition)
    }

    pub(super) fn code(&self) -> RDKafkaErrorCode {
        self.fields().err.into()
    }

    /// Its topic and partition.
    pub(super) fn place(&self) -> Option<(&str, i32)> {
        let topic = NonNull::new(self.fields().rkt)?;
        // SAFETY: the message holds a reference to its topic, which owns the name.
        let name = unsafe { CStr::from_ptr(c::rd_kafka_topic_name(topic.as_ptr())) };
        Some((name.to_str().ok()?, self.fields().partition))
    }
}

impl Record for Message {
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

    // librdkafka allocates a parser to find that out, which costs as much as decoding the event.
    #[inline]
    fn lacks_headers(&self) -> bool {
        let c::rd_kafka_message_t { payload, len, .. } = *self.fields();
        // SAFETY: only record format 2 has leader epochs, and in it the number of headers follows
        // the value. Unless the value is empty, librdkafka lends it from within the record.
        len > 0 && self.leader_epoch() >= 0 && unsafe { *payload.cast::<u8>().add(len) } == 0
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

/// One of a consumer's queues.
pub(super) struct Queue {
    queue: NonNull<c::rd_kafka_queue_t>,
    messages: Vec<Message>,
    to_wake: Option<Box<Thread>>,
    consumer: Arc<BaseConsumer<Context>>,
}

impl Queue {
    /// A new one, for replies.
    pub fn new(consumer: &Arc<BaseConsumer<Context>>) -> Self {
        Self::get(consumer, c::rd_kafka_queue_new)
    }

    /// Parts the consumer's logs and errors from its messages, which rdkafka has merged.
    ///
    /// Forwarding each partition to a queue of ours would not do: librdkafka undoes that a moment
    /// after an unassignment, which can be after the next assignment.
    pub fn of_events(consumer: &Arc<BaseConsumer<Context>>) -> Self {
        let events = Self::get(consumer, c::rd_kafka_queue_get_main);
        // SAFETY: the queue is valid, and null ends its forwarding.
        unsafe { c::rd_kafka_queue_forward(events.queue.as_ptr(), ptr::null_mut()) };
        events
    }

    /// Undoes [`Queue::of_events`]. Destroying a consumer frees its unread messages only by way of
    /// this forwarding, and waits for ever while one is left.
    pub fn merge_events(&self) {
        // SAFETY: the client is valid.
        unsafe { c::rd_kafka_poll_set_consumer(self.client()) };
    }

    /// The consumer's messages. The calling thread is unparked whenever some arrive.
    pub fn of_messages(consumer: &Arc<BaseConsumer<Context>>, batch_size: usize) -> Self {
        unsafe extern "C" fn wake(_: *mut c::rd_kafka_t, thread: *mut c_void) {
            // SAFETY: the box lives until the callback is removed, under the queue's lock.
            unsafe { &*thread.cast::<Thread>() }.unpark();
        }
        let mut queue = Self::get(consumer, c::rd_kafka_queue_get_consumer);
        queue.messages.reserve_exact(batch_size);
        let thread = ptr::from_mut(&mut **queue.to_wake.insert(Box::new(std::thread::current())));
        // SAFETY: see `wake`.
        unsafe {
            c::rd_kafka_queue_cb_event_enable(queue.queue.as_ptr(), Some(wake), thread.cast())
        };
        queue
    }

    fn get(
        consumer: &Arc<BaseConsumer<Context>>,
        getter: unsafe extern "C" fn(*mut c::rd_kafka_t) -> *mut c::rd_kafka_queue_t,
    ) -> Self {
        // SAFETY: the client is valid, and each getter gives a reference that is ours to release.
        let queue = NonNull::new(unsafe { getter(consumer.client().native_ptr()) });
        let queue = queue.expect("a consumer with a group id has all its queues");
        Self { queue, messages: Vec::new(), to_wake: None, consumer: consumer.clone() }
    }

    /// Hands the waiting logs and errors to the consumer's context, as `poll` would.
    pub fn serve_events(&self) {
        let context = self.consumer.context();
        context.log_in(self.consumer.client());
        let (mut facility, mut text, mut level) = (ptr::null(), ptr::null(), 0);
        // SAFETY: an event owns its texts, which are copied or used before it is freed.
        unsafe {
            while let Some(event) = NonNull::new(c::rd_kafka_queue_poll(self.queue.as_ptr(), 0)) {
                let (event, read) = (event.as_ptr(), |text| CStr::from_ptr(text).to_string_lossy());
                if c::rd_kafka_event_log(event, &raw mut facility, &raw mut text, &raw mut level)
                    == 0
                {
                    context.write_log(level, &read(facility), &read(text));
                } else if c::rd_kafka_event_error(event) != NO_ERROR {
                    let error = KafkaError::Global(c::rd_kafka_event_error(event).into());
                    context.error(error, &read(c::rd_kafka_event_error_string(event)));
                }
                c::rd_kafka_event_destroy(event);
            }
        }
    }

    /// Lends the messages that are waiting, up to a batch of them.
    pub fn take<T>(&mut self, read: impl FnOnce(&[Message]) -> T) -> T {
        let (start, room) = (self.messages.as_mut_ptr().cast(), self.messages.capacity());
        // SAFETY: the vector is empty, a `Message` is such a pointer, and the call fills as many
        // as it returns.
        unsafe {
            let count = c::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, start, room);
            self.messages.set_len(count.try_into().unwrap_or(0));
        }
        let outcome = read(&self.messages);
        self.messages.clear();
        outcome
    }

    /// A topic's id, which rdkafka's metadata lacks, and its number of partitions. The id is empty
    /// if the broker gives none.
    pub fn describe(
        &self,
        topic: &str,
        timeout: Duration,
    ) -> Result<(String, usize), RDKafkaErrorCode> {
        let topic = CString::new(topic).expect("topic names hold no NUL");
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: the request copies its arguments, and its one reply is read before it is freed.
        unsafe {
            let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
            let options = c::rd_kafka_AdminOptions_new(self.client(), operation);
            c::rd_kafka_AdminOptions_set_request_timeout(
                options,
                timeout_ms,
                [0; 256].as_mut_ptr(),
                256,
            );
            let topics =
                c::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
            c::rd_kafka_DescribeTopics(self.client(), topics, options, self.queue.as_ptr());
            c::rd_kafka_TopicCollection_destroy(topics);
            c::rd_kafka_AdminOptions_destroy(options);
            let event =
                c::rd_kafka_queue_poll(self.queue.as_ptr(), timeout_ms.saturating_add(1000));
            if event.is_null() {
                return Err(RDKafkaErrorCode::OperationTimedOut);
            }
            let description = read_description(event);
            c::rd_kafka_event_destroy(event);
            description
        }
    }

    fn client(&self) -> *mut c::rd_kafka_t {
        self.consumer.client().native_ptr()
    }
}

/// # Safety
/// `event` is the reply to a `DescribeTopics` request.
unsafe fn read_description(
    event: *mut c::rd_kafka_event_t,
) -> Result<(String, usize), RDKafkaErrorCode> {
    // SAFETY: all that is read here is owned by the event.
    unsafe {
        let (mut topics, mut partitions) = (0, 0);
        if c::rd_kafka_event_error(event) != NO_ERROR {
            return Err(c::rd_kafka_event_error(event).into());
        }
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &raw mut topics);
        if topics == 0 {
            return Err(RDKafkaErrorCode::UnknownTopicOrPartition);
        }
        let error = c::rd_kafka_TopicDescription_error(*descriptions);
        if !error.is_null() && c::rd_kafka_error_code(error) != NO_ERROR {
            return Err(c::rd_kafka_error_code(error).into());
        }
        c::rd_kafka_TopicDescription_partitions(*descriptions, &raw mut partitions);
        let id = c::rd_kafka_TopicDescription_topic_id(*descriptions);
        let high = c::rd_kafka_Uuid_most_significant_bits(id) as u64;
        let id =
            uuid::Uuid::from_u64_pair(high, c::rd_kafka_Uuid_least_significant_bits(id) as u64);
        Ok((if id.is_nil() { String::new() } else { id.to_string() }, partitions))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.messages.clear();
        // SAFETY: we own the queue, and the client is still alive.
        unsafe {
            if self.to_wake.is_some() {
                c::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            }
            c::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// A mock cluster names no controller, which admin calls would wait for, and keeps a new group
/// waiting for three seconds.
pub(super) fn ready_mock_cluster(host: &rdkafka::client::Client<impl rdkafka::ClientContext>) {
    // SAFETY: the client is valid and owns its cluster, and both calls take the cluster's lock.
    unsafe {
        let cluster = c::rd_kafka_handle_mock_cluster(host.native_ptr());
        if !cluster.is_null() {
            c::rd_kafka_mock_set_controller_id(cluster, 1);
            c::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
        }
    }
}

/// Whether librdkafka took it. rdkafka's own way has no room for extensions.
pub(super) fn set_token<C: ClientContext>(client: &Client<C>, token: &Token) -> bool {
    let texts = [&token.value, &token.principal].into_iter().chain(&token.extensions);
    let Ok(texts) = texts.map(|text| CString::new(&**text)).collect::<Result<Vec<_>, _>>() else {
        return false;
    };
    let mut extensions: Vec<_> = texts[2..].iter().map(|text| text.as_ptr()).collect();
    // SAFETY: the call copies the texts, which outlive it.
    NO_ERROR
        == unsafe {
            c::rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                texts[0].as_ptr(),
                token.expires_at_ms,
                texts[1].as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                [0; 256].as_mut_ptr(),
                256,
            )
        }
}
