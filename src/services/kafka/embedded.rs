//! librdkafka's mock cluster, as the demo's broker. It keeps only the last 5 MiB of a partition.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, Producer};

use super::{Error, Result, raw};

/// Gives their addresses on loopback. They live as long as the process, so that no client that is
/// still closing sees them go down.
pub fn start_embedded_brokers<'a>(
    count: usize,
    topics: impl IntoIterator<Item = &'a str>,
    partitions: i32,
) -> Result<String> {
    let failed = |error: KafkaError| Error::Fatal(format!("the embedded broker: {error}"));
    let host = ClientConfig::new()
        .set("test.mock.num.brokers", count.to_string())
        .create()
        .map_err(failed)?;
    let host: &BaseProducer = Box::leak(Box::new(host));
    raw::ready_mock_cluster(host.client());
    let cluster = host.client().mock_cluster().expect("the client was made with one");
    for topic in topics {
        cluster.create_topic(topic, partitions, 1).map_err(failed)?;
    }
    Ok(cluster.bootstrap_servers())
}
