//! Fills a topic, or a JSON Lines file, with a workload's events.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use crate::encode::Format;
use crate::events::{Events, Job};
use crate::expected::Expected;
use crate::schema::{self, Field, Shape, Times};
use crate::trickle::Pace;
use crate::{Result, block_on};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    brokers: String,
    #[arg(long)]
    registry: String,
    #[arg(long)]
    topic: String,
    /// Receives `event.avsc` and the expected tables.
    #[arg(long)]
    folder: PathBuf,
    #[arg(long)]
    job: Job,
    #[arg(long)]
    format: Format,
    #[arg(long)]
    shape: Shape,
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    events: u64,
    #[arg(long)]
    keys: u64,
    #[arg(long)]
    partitions: u64,
    /// A setting of the producer, as NAME=VALUE.
    #[arg(long)]
    property: Vec<String>,
    /// Gives each event another order of fields.
    #[arg(long)]
    shuffle: bool,
    #[arg(long, default_value = "millis")]
    times: Times,
    /// Puts so many JSON events into each record, as its array `calls`.
    #[arg(long)]
    elements: Option<u64>,
    /// Writes `events.jsonl` into the folder, and leaves the topic empty.
    #[arg(long)]
    lines: bool,
    /// Events a second, spread evenly over the partitions.
    #[arg(long)]
    rate: Option<u64>,
    /// Watches this PostgreSQL database, and prints how long events took to show in it.
    #[arg(long, requires = "rate")]
    probe: Option<String>,
}

pub fn run(options: &Options) -> Result {
    let mut fields = options.shape.fields(options.job, options.times);
    fs::write(options.folder.join("event.avsc"), schema::avro("Event", &fields).to_string())?;
    block_on(create_topic(options))?;
    let prefix = options.format.prefix(block_on(register(options, &fields))?);
    let producer = producer(options)?;
    let lines = options.lines.then(|| File::create(options.folder.join("events.jsonl")));
    let mut lines = lines.transpose()?.map(BufWriter::new);
    let mut pace = options.rate.map(|rate| Pace::new(rate, options.probe.clone()));

    let owner = options.shape.owner();
    let mut events = Events::new(options.job, options.keys, options.seed);
    let mut expected = Expected::new(options.job, owner);
    let mut order = fastrand::Rng::with_seed(options.seed);
    let (mut key, mut payload) = (Vec::new(), Vec::new());
    for index in 0..options.events {
        let event = events.draw();
        expected.add(&event);
        if options.shuffle {
            order.shuffle(&mut fields);
        }
        match options.elements {
            None => payload.clone_from(&prefix),
            Some(count) if index % count == 0 => payload = br#"{"calls":["#.into(),
            Some(_) => payload.push(b','),
        }
        options.format.write(&fields, &event, &mut payload);
        match options.elements {
            None => {}
            Some(count) if (index + 1) % count == 0 || index + 1 == options.events => {
                payload.extend(b"]}")
            }
            Some(_) => continue,
        }
        if let Some(lines) = &mut lines {
            payload.push(b'\n');
            lines.write_all(&payload)?;
            continue;
        }
        let mut partition = event.owner % options.partitions;
        if let Some(pace) = &mut pace {
            pace.wait_for_turn(index);
            partition = index % options.partitions;
        }
        key.clear();
        owner.write(&event, &mut key);
        let record = BaseRecord::to(&options.topic).key(&key).payload(&payload);
        send(&producer, record.partition(partition as i32))?;
    }
    // An event that was not delivered fails every contestant's check.
    producer.flush(Duration::from_secs(120))?;
    lines.map(BufWriter::into_inner).transpose()?;
    pace.map(Pace::print_delays).transpose()?;
    expected.write(&options.folder)
}

fn producer(options: &Options) -> Result<BaseProducer> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &options.brokers)
        .set("compression.type", "lz4")
        .set("enable.idempotence", "true")
        .set("delivery.report.only.error", "true")
        .set("linger.ms", if options.rate.is_some() { "2" } else { "50" });
    for property in &options.property {
        let (name, value) = property.split_once('=').ok_or("a property is NAME=VALUE")?;
        config.set(name, value);
    }
    Ok(config.create()?)
}

fn send(producer: &BaseProducer, mut record: BaseRecord<Vec<u8>, Vec<u8>>) -> Result {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => {
                record = unsent;
                producer.poll(Duration::from_millis(2));
            }
            Err((error, _)) => return Err(error.into()),
        }
    }
}

async fn create_topic(options: &Options) -> Result {
    let admin: AdminClient<_> =
        ClientConfig::new().set("bootstrap.servers", &options.brokers).create()?;
    let topic =
        NewTopic::new(&options.topic, options.partitions as i32, TopicReplication::Fixed(1));
    match admin.create_topics([&topic], &AdminOptions::new()).await?.remove(0) {
        // A trickle's topic is made first, so that its consumer is ready before the first event.
        Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
        Err((_, code)) => Err(code.into()),
    }
}

async fn register(options: &Options, fields: &[Field]) -> Result<u32> {
    let body = match options.format {
        Format::Json => return Ok(0),
        Format::Avro => json!({"schema": schema::avro("Event", fields).to_string()}),
        Format::Protobuf => {
            let file = format!("syntax = \"proto3\";\n{}", schema::protobuf("Event", fields));
            json!({"schemaType": "PROTOBUF", "schema": file})
        }
    };
    #[derive(serde::Deserialize)]
    struct Registered {
        id: u32,
    }
    let url = format!("{}/subjects/{}-value/versions", options.registry, options.topic);
    let response = reqwest::Client::new().post(url).json(&body).send().await?;
    Ok(response.error_for_status()?.json::<Registered>().await?.id)
}
