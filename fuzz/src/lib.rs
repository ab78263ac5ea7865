//! What the fuzz targets check. The product's pure modules are included by path, so that its Kafka
//! client and TLS library are not built.

#[path = "../../src/core"]
pub mod core {
    pub mod budget;
    pub mod decode;
    pub mod value;
}

use std::sync::Arc;

use crate::core::decode::{Decoder, Encoding, Format, OwnedRecord, RegistrySchemas, SchemaId, WriterSchema};
use crate::core::value::{Field, FieldType, Row, TimeUnit, Value, members};

const PATHS: &str = "number text flag ratio time local day price big id color either either.number \
    labels.a labels.b.text list numbered.-1.text inner.text inner.inner.time";

/// Every path as every type.
fn fields() -> Arc<[Field]> {
    let decimal = FieldType::Decimal { precision: 38, scale: 6 };
    let time = FieldType::Timestamp(Some(TimeUnit::Millis));
    let types = [FieldType::Text, FieldType::Int, FieldType::Float, FieldType::Bool, decimal, time];
    let zone = jiff::tz::TimeZone::fixed(jiff::tz::offset(9));
    let typed =
        |path| types.map(|it| Field { time_zone: Some(zone.clone()), ..Field::new(path, it) });
    PATHS.split_whitespace().flat_map(typed).collect()
}

/// Decoders of one format, for which a schema is both local and number 1 in the registry.
pub struct Subject {
    encoding: Encoding,
    registry: Arc<RegistrySchemas>,
    fields: Arc<[Field]>,
    all: Decoder,
    /// It wants each path once, as configurations do, which takes the quickest way.
    some: Decoder,
    none: Decoder,
}

impl Subject {
    pub fn new(format: Format, schema: Option<&str>) -> Self {
        let files = Vec::from_iter(schema.map(|text| ("schema", text)));
        let encoding = Encoding::from_texts(format, &files, None).expect("a valid schema");
        let registry = Arc::new(RegistrySchemas::default());
        registry.insert(SchemaId::Id(1), WriterSchema::parse(format, schema.unwrap_or(""), &[]));
        let fields = fields();
        let decoder = |fields| Decoder::new(&encoding, fields, Some(registry.clone()));
        let some = fields
            .chunks(6)
            .zip([1, 0, 3, 2, 5, 5, 0, 4].iter().cycle())
            .map(|(types, index)| types[*index].clone());
        let (all, some, none) =
            (decoder(fields.clone()), decoder(some.collect()), decoder(Arc::new([])));
        Self { encoding, registry, fields, all, some, none }
    }

    /// Makes the next event the first that the decoder of all fields sees.
    pub fn forget(&mut self) {
        self.all = Decoder::new(&self.encoding, self.fields.clone(), Some(self.registry.clone()));
    }

    /// Decodes a payload, checks what holds for any bytes, and gives the outcome as text.
    pub fn check(&mut self, payload: &[u8]) -> String {
        let record = OwnedRecord { payload: Some(payload.into()), ..OwnedRecord::default() };
        let mut row = Row::new(self.fields.len());
        let others = [self.none.decode(&record, &mut row), self.some.decode(&record, &mut row)];
        let outcome = self.all.decode(&record, &mut row);
        assert!(
            others.iter().all(|other| *other == outcome),
            "the fields wanted decided the verdict"
        );
        if let Err(refusal) = outcome {
            return format!("{refusal:?}");
        }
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
            assert!(cause.len() < 400 && !cause.contains(char::is_control), "{cause:?}");
        }
        format!("{values:?} {}", row.faulty())
    }
}
