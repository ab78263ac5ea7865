//! The least that a consumer on librdkafka can cost: the product's reader, and nothing after it.

use std::path::PathBuf;
use std::time::Duration;

use tallyfold::core::pipeline::Fetched;
use tallyfold::services::kafka::Reader;

use crate::Result;

#[derive(clap::Args)]
pub struct Options {
    /// tallyfold's configuration, for its Kafka settings and its topic.
    #[arg(long)]
    config: PathBuf,
    #[arg(long)]
    partitions: i32,
    #[arg(long)]
    events: usize,
}

pub fn run(options: &Options) -> Result {
    let plan = tallyfold::config::load(&options.config)?;
    let mut reader = Reader::new(&plan.kafka, 1)?;
    for partition in 0..options.partitions {
        reader.read_from(&plan.streams[0].topics[0], partition, 0)?;
    }
    let (mut events, mut failure) = (0, None);
    while events < options.events {
        let was_busy = reader.read(|_, _, run| match run {
            Fetched::Records(records) => events += records.len(),
            Fetched::End(_) => {}
            Fetched::Failed(failed) => failure = Some(failed.cause),
        });
        if let Some(cause) = failure {
            return Err(cause.into());
        }
        if !was_busy {
            std::thread::park_timeout(Duration::from_millis(100));
        }
    }
    Ok(())
}
