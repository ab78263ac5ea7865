//! Mistakes in a stream's fields that reject nothing, and so would go unnoticed: a misspelt field
//! that may be null, a misspelt `unnest`, and a scale that rounds digits away.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::Stream;
use crate::core::decode::{
    ANY_DECIMAL, Decoder, Encoding, OwnedRecord, RegistrySchemas, describe, describe_schemas,
};
use crate::core::problem::{Problem, nearest};
use crate::core::value::{
    Field, FieldSet, FieldType, Path, Row, Value, amount, members, power_of_ten, select,
};

/// So many records of a topic are searched for a path like that of an absent field.
const RECORDS_DESCRIBED: usize = 100;
const MAX_PRECISION: u8 = 38;

/// Of one stream, over any number of its topics.
pub struct Survey {
    declared: Arc<[Field]>,
    unnest: Option<Path>,
    /// Those that could be decoded.
    records: i64,
    events: i64,
    absent: FieldSet,
    /// The decimals whose scale is less than that of [`ANY_DECIMAL`].
    narrow: FieldSet,
    cuts: BTreeMap<usize, Cut>,
    known_paths: BTreeSet<String>,
}

/// Reads one topic's records for a survey: without defaults, and with all digits.
pub struct Lens {
    decoder: Decoder,
    row: Row,
    schemas: Option<Arc<RegistrySchemas>>,
    records_described: usize,
}

#[derive(Default)]
struct Cut {
    events: i64,
    /// The most digits after the point, and the first value that has them.
    scale: u8,
    example: i128,
}

impl Survey {
    pub fn new(stream: &Stream) -> Self {
        let fields = &stream.fields;
        let is_read = |field: &Field| !field.is_computed();
        let is_narrow = |field: &Field| {
            scale_of(field.field_type).is_some_and(|scale| Some(scale) < scale_of(ANY_DECIMAL))
        };
        Self {
            declared: fields.clone(),
            unnest: stream.encoding.unnest.clone(),
            records: 0,
            events: 0,
            absent: select(fields, is_read),
            narrow: select(fields, |field| is_read(field) && is_narrow(field)),
            cuts: BTreeMap::new(),
            known_paths: BTreeSet::new(),
        }
    }

    pub fn lens(
        &mut self,
        topic: &str,
        encoding: &Encoding,
        schemas: Option<Arc<RegistrySchemas>>,
    ) -> Lens {
        let leaves = describe_schemas(encoding).into_iter().flat_map(|it| it.leaves);
        self.known_paths.extend(leaves.map(|leaf| leaf.path.to_string()));
        let bare = self.declared.iter().enumerate().map(|(index, field)| {
            let field_type =
                if self.narrow >> index & 1 == 1 { ANY_DECIMAL } else { field.field_type };
            Field { field_type, default: None, ..field.clone() }
        });
        let decoder = Decoder::new(encoding, bare.collect(), schemas.clone()).of_topic(topic);
        Lens { row: decoder.new_row(), decoder, schemas, records_described: 0 }
    }

    /// Records that can't be decoded are passed over, since a trial tells of them.
    pub fn examine(&mut self, lens: &mut Lens, records: &[OwnedRecord]) {
        for record in records {
            if self.absent | self.narrow == 0 && self.events > 0 {
                return;
            }
            let read = lens.decoder.for_each_row(record, &mut lens.row, |row| self.note(row));
            self.records += i64::from(read.is_ok() && record.payload.is_some());
            if self.absent != 0 && lens.records_described < RECORDS_DESCRIBED {
                lens.records_described += 1;
                let leaves =
                    describe(record, lens.schemas.as_deref()).into_iter().flat_map(|it| it.leaves);
                self.known_paths.extend(leaves.map(|leaf| leaf.path.to_string()));
            }
        }
    }

    fn note(&mut self, row: &Row) {
        self.events += 1;
        self.absent &= !(row.present() | row.faulty());
        for index in members(self.narrow & row.present()) {
            let Value::Decimal(units) = row.get(index) else { continue };
            let declared = scale_of(self.declared[index].field_type).unwrap_or_default();
            let needed = (declared..).find(|scale| holds(*scale, units)).unwrap_or(declared);
            if needed > declared {
                let cut = self.cuts.entry(index).or_default();
                cut.events += 1;
                if needed > cut.scale {
                    (cut.scale, cut.example) = (needed, units);
                }
            }
        }
    }

    /// Each with the field that it is about, if any.
    pub fn problems(&self) -> Vec<(Option<&Field>, Problem)> {
        if self.events == 0 {
            let unnest = self.unnest.iter().filter(|_| self.records > 0);
            return unnest.map(|path| (None, self.lack_of_elements(path))).collect();
        }
        let absent = members(self.absent).map(|index| &self.declared[index]);
        let cuts = self.cuts.iter().map(|(index, cut)| (&self.declared[*index], cut));
        let cuts = cuts.map(|(field, cut)| (Some(field), self.rounding(field, cut)));
        absent.map(|field| (Some(field), self.absence(field))).chain(cuts).collect()
    }

    fn lack_of_elements(&self, unnest: &Path) -> Problem {
        let wanted = unnest.to_string();
        let wanted = wanted.trim_end_matches("[]");
        let arrays = self.known_paths.iter().filter_map(|path| Some(path.rsplit_once("[]")?.0));
        let near = nearest(wanted, &Vec::from_iter(arrays))
            .filter(|near| *near != wanted)
            .map(|near| format!("the events have `{near}`"));
        let message = format!(
            "`unnest` finds no element of {wanted} in {}, so nothing is counted",
            amount(self.records, "record")
        );
        Problem { message, help: near }
    }

    fn absence(&self, field: &Field) -> Problem {
        let events = match self.events {
            1 => "the one event".into(),
            events => format!("all {events} events"),
        };
        let message = format!("the field {} is absent or null in {events}", field.name);
        let known = Vec::from_iter(self.known_paths.iter().map(String::as_str));
        let near = field.paths().iter().find_map(|path| {
            let written = path.to_string();
            nearest(&written, &known).filter(|near| *near != written)
        });
        Problem { message, help: near.map(|near| format!("the events have `{near}`")) }
    }

    fn rounding(&self, field: &Field, cut: &Cut) -> Problem {
        let example = Value::Decimal(cut.example).display(ANY_DECIMAL.kind()).to_string();
        let problem = Problem::new(format!(
            "the field {} is {}, which rounds away digits in {} of {}, as in {}",
            field.name,
            field.field_type,
            cut.events,
            amount(self.events, "event"),
            example.trim_end_matches('0'),
        ));
        let FieldType::Decimal { precision, scale } = field.field_type else { return problem };
        let precision = (precision - scale + cut.scale).min(MAX_PRECISION);
        problem.help(format!("decimal({precision},{}) keeps them", cut.scale))
    }
}

fn scale_of(field_type: FieldType) -> Option<u8> {
    if let FieldType::Decimal { scale, .. } = field_type { Some(scale) } else { None }
}

/// Whether a scale keeps every digit of so many units of [`ANY_DECIMAL`].
fn holds(scale: u8, units: i128) -> bool {
    let dropped = scale_of(ANY_DECIMAL).unwrap_or_default().saturating_sub(scale);
    power_of_ten(dropped.into()).is_some_and(|step| units % step == 0)
}
