//! The calls into librdkafka that the rdkafka crate does not wrap. All `unsafe` code is here.
#![allow(unsafe_code)]

mod message;
mod queue;

use std::ffi::{CStr, CString};
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

pub use message::Message;
pub(super) use queue::Queue;

use super::tokens::Token;

/// A mock cluster names no controller, which admin calls would wait for, and keeps a new group
/// waiting for three seconds.
pub(super) fn ready_mock_cluster(host: &Client<impl ClientContext>) {
    // SAFETY: the client is valid and owns its cluster, and both calls take the cluster's lock.
    unsafe {
        let cluster = c::rd_kafka_handle_mock_cluster(host.native_ptr());
        if !cluster.is_null() {
            c::rd_kafka_mock_set_controller_id(cluster, 1);
            c::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
        }
    }
}

/// rdkafka's own `fetch_cluster_id` never frees the text that librdkafka gives it.
pub(super) fn cluster_id(client: &Client<impl ClientContext>, timeout: Duration) -> Option<String> {
    let timeout_ms = timeout.as_millis().try_into().unwrap_or(i32::MAX);
    // SAFETY: the client is valid, and the text is ours to free once it is copied.
    unsafe {
        let text = NonNull::new(c::rd_kafka_clusterid(client.native_ptr(), timeout_ms))?.as_ptr();
        let id = CStr::from_ptr(text).to_str().ok().map(String::from);
        c::rd_kafka_mem_free(client.native_ptr(), text.cast());
        id
    }
}

/// A partition's high watermark in the last reply to a fetch. It asks no broker.
pub(super) fn last_known_end(
    client: &Client<impl ClientContext>,
    topic: &str,
    partition: i32,
) -> Option<i64> {
    let (topic, mut start, mut end) = (CString::new(topic).ok()?, 0, -1);
    // SAFETY: the client is valid, and the call keeps none of the pointers.
    let outcome = unsafe {
        let (client, topic) = (client.native_ptr(), topic.as_ptr());
        c::rd_kafka_get_watermark_offsets(client, topic, partition, &raw mut start, &raw mut end)
    };
    (outcome == NO_ERROR && end >= 0).then_some(end)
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
