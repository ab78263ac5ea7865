//! librdkafka's mock cluster, as the demo's broker. It keeps only the last 5 MiB of a partition.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, Producer};

use super::{Error, Result, raw};

/// It listens on loopback until it is dropped.
pub struct EmbeddedBroker {
    _host: BaseProducer,
    pub address: String,
}

impl EmbeddedBroker {
    pub fn start<'a>(topics: impl IntoIterator<Item = &'a str>, partitions: i32) -> Result<Self> {
        let failed = |error: KafkaError| Error::Fatal(format!("the embedded broker: {error}"));
        let host: BaseProducer =
            ClientConfig::new().set("test.mock.num.brokers", "1").create().map_err(failed)?;
        raw::ready_mock_cluster(host.client());
        let cluster = host.client().mock_cluster().expect("the client was made with one");
        for topic in topics {
            cluster.create_topic(topic, partitions, 1).map_err(failed)?;
        }
        let address = cluster.bootstrap_servers();
        drop(cluster);
        Ok(Self { _host: host, address })
    }
}
