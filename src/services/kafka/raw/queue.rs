//! A consumer's queues, read in batches.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::{Message, NO_ERROR};
use crate::core::decode::Record;
use crate::services::kafka::Context;

/// One of a consumer's queues.
pub struct Queue {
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

    /// Lends the messages that are waiting, up to a batch of them. It takes no further one once
    /// their values have `max_bytes`.
    pub fn take<T>(&mut self, max_bytes: usize, read: impl FnOnce(&[Message]) -> T) -> T {
        if self.messages.is_empty() {
            let (start, room) = (self.messages.as_mut_ptr().cast(), self.messages.capacity());
            // SAFETY: the vector is empty, a `Message` is such a pointer, and the call fills as
            // many as it returns.
            unsafe {
                let count = c::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, start, room);
                self.messages.set_len(count.try_into().unwrap_or(0));
            }
        }
        let mut bytes = 0;
        let is_last = |message: &Message| {
            bytes += message.payload().map_or(0, <[u8]>::len);
            bytes >= max_bytes
        };
        let count =
            self.messages.iter().position(is_last).map_or(self.messages.len(), |last| last + 1);
        read(self.messages.drain(..count).as_slice())
    }

    /// Drops what it has taken of a partition and not yet lent.
    pub fn discard(&mut self, topic: &str, partition: i32) {
        self.messages.retain(|message| message.place() != Some((topic, partition)));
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
