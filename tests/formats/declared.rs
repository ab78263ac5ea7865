//! Streams as a user declares them, over the same kind of event in each format.

use tallyfold::config::{self, Needs};
use tallyfold::core::decode::{Decoder, Encoding, OwnedRecord};
use tallyfold::core::encode::Encoder;

use crate::{Probe, record};

pub const FORMATS: [&str; 3] = ["json", "avro", "protobuf"];

const ORDER_AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long", "default": 0},
    {"name": "note", "type": ["null", "string"], "default": null},
    {"name": "tags", "type": {"type": "array", "items": "string"}, "default": []},
    {"name": "labels", "type": {"type": "map", "values": "string"}, "default": {}},
    {"name": "total", "default": null, "type": ["null", {"type": "record", "name": "Numeric",
        "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]}]},
    {"name": "items", "default": [], "type": {"type": "array", "items": {"type": "record",
        "name": "Item", "fields": [
            {"name": "sku", "type": "string", "default": ""},
            {"name": "count", "type": ["null", "string"], "default": null},
            {"name": "sizes", "type": {"type": "array", "items": "long"}, "default": []}]}}}]}"#;

const ORDER_PROTO: &str = r#"syntax = "proto3";
    message Order {
        message Numeric { int32 scale = 1; bytes value = 2; }
        message Item { string sku = 1; optional string count = 2; repeated int64 sizes = 3; }
        int64 id = 1;
        optional string note = 2;
        repeated string tags = 3;
        map<string, string> labels = 4;
        Numeric total = 5;
        repeated Item items = 6;
    }"#;

/// A stream of orders on the topic `orders`.
pub struct Declared {
    pub probe: Probe,
    pub encoding: Encoding,
}

impl Declared {
    /// `settings` are lines of the stream's section, and `fields` those of its fields.
    #[track_caller]
    pub fn new(format: &str, settings: &str, fields: &str) -> Self {
        Self::parse(format, settings, fields).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn parse(format: &str, settings: &str, fields: &str) -> Result<Self, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("order.avsc"), ORDER_AVRO).unwrap();
        std::fs::write(folder.path().join("order.proto"), ORDER_PROTO).unwrap();
        let schemas = match format {
            "avro" => "schemas = ['order.avsc']",
            "protobuf" => "schemas = ['order.proto']\nmessage = 'Order'",
            _ => "",
        };
        let text = format!(
            "[streams.orders]\ntopic = 'orders'\nformat = '{format}'\n{schemas}\n{settings}
             [streams.orders.fields]\n{fields}
             [rollups.daily]\nstream = 'orders'\nbucket = 'day'\nmeasures = {{ n = 'count(*)' }}"
        );
        let plan = config::parse_for(Needs::Nothing, &text, "test", folder.path(), |_| None);
        let stream = plan.map_err(|error| error.problem().to_string())?.streams.remove(0);
        // The last field is the record's time.
        let fields: std::sync::Arc<[_]> = stream.fields[..stream.fields.len() - 1].into();
        let decoder = Decoder::new(&stream.encoding, fields.clone(), None).of_topic("orders");
        let probe = Probe { row: decoder.new_row(), decoder, fields };
        Ok(Self { probe, encoding: stream.encoding.clone() })
    }

    /// The record of an event that is given as JSON.
    pub fn record(&self, json: &str) -> OwnedRecord {
        record(Encoder::new(&self.encoding).unwrap().encode(json.as_bytes()).unwrap())
    }

    pub fn read(&mut self, json: &str) -> String {
        self.probe.read_record(&self.record(json))
    }
}

/// Fields of these types and paths, as in `int items[0].count`, with commas between them.
pub fn fields(list: &str) -> String {
    let declared = list.split(", ").enumerate().map(|(index, field)| {
        let (type_name, path) = field.split_once(' ').unwrap();
        format!("f{index} = {{ type = '{type_name}', from = '{path}' }}\n")
    });
    declared.collect()
}

/// Why a JSON stream with these fields is refused, with the help.
#[track_caller]
pub fn refusal(fields: &str) -> String {
    Declared::parse("json", "", fields).err().expect("it is refused")
}
