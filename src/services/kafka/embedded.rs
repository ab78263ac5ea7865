//! librdkafka's mock cluster, as the demo's broker. It keeps only the last 5 MiB of a partition.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, Producer};

use super::{Error, Result, raw};

/// Gives its address on loopback. It lives as long as the process, so that no client that is still
/// closing sees it go down.
pub fn start_embedded_broker<'a>(
    topics: impl IntoIterator<Item = &'a str>,
    partitions: i32,
) -> Result<String> {
    let failed = |error: KafkaError| Error::Fatal(format!("the embedded broker: {error}"));
    let host = ClientConfig::new().set("test.mock.num.brokers", "1").create().map_err(failed)?;
    let host: &BaseProducer = Box::leak(Box::new(host));
    raw::ready_mock_cluster(host.client());
    let cluster = host.client().mock_cluster().expect("the client was made with one");
    for topic in topics {
        cluster.create_topic(topic, partitions, 1).map_err(failed)?;
    }
    Ok(cluster.bootstrap_servers())
}
