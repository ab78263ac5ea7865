//! Kafka Connect's envelope, `{"schema": …, "payload": …}`. Its schema has the scales of decimals.

use jiter::Jiter;

use super::Json;
use crate::core::decode::wanted::{PlaceId, ROOT, Wanted};

const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// Keeps the scales of the wanted places as the present event's schema gives them.
#[derive(Default)]
pub struct ConnectScales {
    /// The last event up to the end of its schema. Most events begin with the same bytes.
    start: Vec<u8>,
    schema_at: usize,
}

impl ConnectScales {
    pub fn if_needed(wanted: &Wanted) -> Option<Self> {
        let has_base64 = wanted.fields.iter().any(|field| field.base64_scale.is_some());
        wanted.place(ROOT).child(b"payload").filter(|_| has_base64).map(|_| Self::default())
    }

    #[inline(never)]
    pub fn follow(&mut self, event: &[u8], wanted: &mut Wanted) {
        if !self.start.is_empty() && event.starts_with(&self.start) {
            return;
        }
        let span = schema_span(event).unwrap_or_default();
        let text = &event[span.clone()];
        if *text != self.start[self.schema_at..] {
            let mut scales = Vec::new();
            let payload = wanted.place(ROOT).child(b"payload");
            if let (Ok(schema), Some(payload)) = (Json::parse(text), payload) {
                find_scales(&schema, payload, wanted, &mut scales);
            }
            wanted.set_scales(&scales);
        }
        (self.start, self.schema_at) = (event[..span.end].into(), span.start);
    }
}

fn schema_span(event: &[u8]) -> Option<std::ops::Range<usize>> {
    let mut parser = Jiter::new(event).with_allow_inf_nan();
    let mut is_schema = parser.next_object_bytes().ok()?? == b"schema";
    loop {
        let peek = parser.peek().ok()?;
        let start = parser.current_index();
        parser.known_skip(peek).ok()?;
        if is_schema {
            return Some(start..parser.current_index());
        }
        is_schema = parser.next_key_bytes().ok()?? == b"schema";
    }
}

fn find_scales(schema: &Json, id: PlaceId, wanted: &Wanted, scales: &mut Vec<(PlaceId, i64)>) {
    let place = wanted.place(id);
    scales.extend(decimal_scale(schema).map(|scale| (id, scale)));
    let members = place.children.iter().map(|(key, id)| (member_schema(schema, key), *id));
    let items = place.indexes.iter().map(|(_, id)| *id).chain(place.elements);
    for (inner, id) in members.chain(items.map(|id| (schema.at(["items"]), id))) {
        inner.into_iter().for_each(|inner| find_scales(inner, id, wanted, scales));
    }
}

/// The schema of a struct's field, or of a map's values.
pub fn member_schema<'a>(schema: &'a Json, key: &str) -> Option<&'a Json> {
    let Some(Json::Array(fields)) = schema.at(["fields"]) else { return schema.at(["values"]) };
    fields.iter().find(|field| field.at(["field"]).and_then(Json::as_text) == Some(key))
}

pub fn decimal_scale(schema: &Json) -> Option<i64> {
    let (Json::Text(scale) | Json::Number(scale)) = schema.at(["parameters", "scale"])? else {
        return None;
    };
    let is_decimal = schema.at(["name"]).and_then(Json::as_text).is_none_or(|name| name == DECIMAL);
    scale.parse::<i32>().ok().filter(|_| is_decimal).map(i64::from)
}

pub fn is_connect_envelope(event: &Json) -> bool {
    let Json::Object(members) = event else { return false };
    let schema = members.get("schema").filter(|it| **it == Json::Null || it.at(["type"]).is_some());
    members.len() == 2 && schema.is_some() && members.contains_key("payload")
}
