//! What the fuzz targets check. The product's pure modules are included by path, so that its Kafka
//! client and TLS library are not built.

#[path = "../../src/core"]
pub mod core {
    pub mod budget;
    pub mod decode;
    pub mod problem;
    pub mod value;
}
mod streams;

use std::sync::Arc;

use crate::core::decode::{
    ApicurioId, Contents, Decoder, Element, Encoding, Format, KeyEncoding, OwnedRecord,
    RegistrySchemas, SchemaId, Undecoded, WriterSchema,
};
use crate::core::value::{Field, MAX_ELEMENTS, Row, Value, members};
use crate::streams::{STREAMS, Stream, TYPES};

/// Decoders of one format, for which a schema is both local and number 1 in each kind of registry.
pub struct Subject(Vec<Decoders>);

impl Subject {
    pub fn new(format: Format, schema: Option<&str>) -> Self {
        let files = Vec::from_iter(schema.map(|text| ("schema", text)));
        let encoding = Encoding::from_texts(format, &files, None).expect("a valid schema");
        let registered = WriterSchema::parse(format, schema.unwrap_or(""), &[]);
        Self(STREAMS.iter().map(|stream| Decoders::new(stream, &encoding, &registered)).collect())
    }

    /// Makes the next record the first that the decoders of all fields see.
    pub fn forget(&mut self) {
        for Decoders { encoding, registry, fields, all, .. } in &mut self.0 {
            *all = Decoder::new(encoding, fields.clone(), Some(registry.clone()));
        }
    }

    /// Decodes bytes as a record's value, key and header, checks what holds for any bytes, and
    /// gives the outcome as text.
    pub fn check(&mut self, bytes: &[u8]) -> String {
        let mut record = OwnedRecord {
            payload: Some(bytes.into()),
            key: Some(bytes.into()),
            headers: vec![(b"trace.context".into(), Some(bytes.into()))],
            ..OwnedRecord::default()
        };
        // Some lengths get the headers in which Apicurio names a schema.
        if bytes.len() % 4 == 3 {
            let id = Some(1_u64.to_be_bytes().into());
            record.headers.push((b"apicurio.value.globalId".into(), id));
        }
        self.0.iter_mut().map(|decoders| decoders.check(&record)).collect()
    }
}

struct Decoders {
    encoding: Encoding,
    registry: Arc<RegistrySchemas>,
    fields: Arc<[Field]>,
    all: Decoder,
    /// It wants each path once, as configurations do, which takes the quickest way.
    some: Decoder,
    none: Decoder,
}

impl Decoders {
    fn new(stream: &Stream, plain: &Encoding, schema: &Result<WriterSchema, String>) -> Self {
        let key = match stream.has_structured_key {
            true => KeyEncoding::Structured(Box::new(plain.clone())),
            false => KeyEncoding::Int,
        };
        let unnest = stream.unnest.map(|path| path.parse().expect("a valid path"));
        let encoding = Encoding { key, unnest, ..plain.clone() };
        let registry = Arc::new(RegistrySchemas::new(stream.framing));
        let apicurio = [ApicurioId::Global, ApicurioId::Content].map(|it| SchemaId::Apicurio(it, 1));
        for id in [SchemaId::Id(1), SchemaId::Guid(1)].into_iter().chain(apicurio) {
            registry.insert(id, schema.clone());
        }
        let fields = stream.fields();
        let decoder = |fields| Decoder::new(&encoding, fields, Some(registry.clone()));
        let some = fields
            .chunks(TYPES)
            .zip([1, 0, 3, 2, 5, 5, 0, 4].iter().cycle())
            .map(|(types, index)| types[*index].clone());
        let (all, some, none) =
            (decoder(fields.clone()), decoder(some.collect()), decoder(Arc::new([])));
        Self { encoding, registry, fields, all, some, none }
    }

    fn check(&mut self, record: &OwnedRecord) -> String {
        let mut rows = String::new();
        let verdicts = read(&mut self.all, record, |row| rows += &check_row(row));
        // A key's schema is asked for only if a field is in the key.
        if !matches!(verdicts, Err(Undecoded::NeedsSchema(_))) {
            for other in [&mut self.some, &mut self.none] {
                let found = read(other, record, |_| {});
                assert_eq!(found, verdicts, "the fields wanted decided the verdict");
            }
        }
        format!("{verdicts:?} {rows}\n")
    }
}

/// What became of each of a record's events.
fn read(
    decoder: &mut Decoder,
    record: &OwnedRecord,
    mut each: impl FnMut(&Row),
) -> Result<Vec<Element>, Undecoded> {
    let mut row = decoder.new_row();
    let count = match decoder.decode(record, &mut row)? {
        Contents::Nothing => return Ok(vec![Element::Nothing]),
        Contents::InRow => {
            each(&row);
            return Ok(vec![Element::InRow { begins_object: true }]);
        }
        Contents::Events(count) => count,
    };
    assert!((1..=MAX_ELEMENTS).contains(&count));
    let elements = (0..count).map(|_| {
        let element = decoder.next_event(record, &mut row);
        if let Element::InRow { .. } = element {
            each(&row);
        }
        element
    });
    Ok(elements.collect())
}

fn check_row(row: &Row) -> String {
    assert_eq!(row.present() & row.faulty(), 0);
    let values: Vec<_> = members(row.present()).map(|field| (field, row.get(field))).collect();
    for (_, value) in &values {
        match value {
            Value::Text(text) => assert!(str::from_utf8(text).is_ok() && !text.contains(&0)),
            Value::Float(number) => assert!(number.is_finite()),
            Value::Decimal(units) => assert!(units.abs() < 10_i128.pow(38)),
            Value::Time(micros) => assert!(jiff::Timestamp::from_microsecond(*micros).is_ok()),
            _ => {}
        }
    }
    for cause in members(row.faulty()).map(|field| row.fault(field)) {
        assert!(cause.len() < 500 && !cause.contains(char::is_control), "{cause:?}");
    }
    format!("{values:?} {}", row.faulty())
}
