//! A stream's `fields`.

use super::error::Fault;
use super::reader::{Item, Table};
use crate::core::expr::{MAX_DIGITS, MAX_SCALE};
use crate::core::problem::Problem;
use crate::core::value::{Field, FieldType, Source, TimeUnit};

const NAMED_TYPES: [FieldType; 9] = [
    FieldType::Text,
    FieldType::Int,
    FieldType::Float,
    FieldType::Bool,
    FieldType::Timestamp(None),
    FieldType::Timestamp(Some(TimeUnit::Seconds)),
    FieldType::Timestamp(Some(TimeUnit::Millis)),
    FieldType::Timestamp(Some(TimeUnit::Micros)),
    FieldType::Timestamp(Some(TimeUnit::Nanos)),
];

pub fn read(item: &Item<'_>) -> Result<Field, Fault> {
    if item.key().is_empty() || item.key().contains('\0') {
        return Err(item.key_fault(Problem::new("a field's name can't be empty or hold a NUL")));
    }
    if item.is_table() { detailed(item.key(), &item.table()?) } else { typed(item.key(), item) }
}

/// The position of the field that `item` names.
pub fn find(fields: &[Field], item: &Item<'_>) -> Result<usize, Fault> {
    let name = item.text()?;
    let names = fields.iter().map(|field| &field.name);
    let position = names.clone().position(|known| *known == name);
    position.ok_or_else(|| item.fault(Problem::unknown("field", &name, names)))
}

fn detailed(name: &str, table: &Table<'_>) -> Result<Field, Fault> {
    table.only(&["type", "from", "default", "time_zone"])?;
    let mut field = typed(name, &table.required("type", "\"text\"")?)?;
    field.source = table.optional("from", source)?.unwrap_or(field.source);
    field.time_zone = table.optional("time_zone", |item| match field.field_type {
        FieldType::Timestamp(_) => item.time_zone(),
        _ => Err(item.key_fault(Problem::new("only a timestamp field has a `time_zone`"))),
    })?;
    field.default = table.optional("default", |item| {
        let unfit = |cause| item.fault(Problem::new(format!("the default of `{name}`: {cause}")));
        field.parse_text(&item.scalar()?).map_err(unfit)
    })?;
    Ok(field)
}

fn typed(name: &str, item: &Item<'_>) -> Result<Field, Fault> {
    let written = item.text()?.to_lowercase().replace(' ', "");
    let (written, optional) = written.strip_suffix('?').map_or((&*written, false), |it| (it, true));
    let field_type = field_type(written).map_err(|problem| item.fault(problem))?;
    Ok(Field { optional, ..Field::new(name, field_type) })
}

fn field_type(written: &str) -> Result<FieldType, Problem> {
    if let Some(digits) = written.strip_prefix("decimal") {
        return decimal(digits).ok_or_else(|| {
            Problem::new(format!("`{written}` is not a valid decimal")).help(
                "write it like decimal(18,6): up to 38 digits in all, and up to 30 of them after \
                 the point",
            )
        });
    }
    let names = NAMED_TYPES.iter().map(FieldType::to_string).chain(["decimal(18,6)".into()]);
    let named = NAMED_TYPES.into_iter().find(|known| known.to_string() == written);
    named.ok_or_else(|| Problem::unknown("type", written, names))
}

fn decimal(digits: &str) -> Option<FieldType> {
    let digits = digits.strip_prefix('(')?.strip_suffix(')')?;
    let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    let fits = (1..=MAX_DIGITS).contains(&precision) && scale <= MAX_SCALE.min(precision);
    fits.then_some(FieldType::Decimal { precision, scale })
}

fn source(item: &Item<'_>) -> Result<Source, Fault> {
    let text = item.nonempty_text()?;
    match (text.as_str(), text.strip_prefix("$headers.")) {
        ("$key", _) => Ok(Source::Key),
        ("$timestamp", _) => Ok(Source::Timestamp),
        ("$schema", _) => Ok(Source::Schema),
        (_, Some(name)) if !name.is_empty() => Ok(Source::Header(name.into())),
        _ if text.starts_with('$') => {
            let known = ["$key", "$timestamp", "$schema", "$headers.NAME"];
            Err(item.fault(Problem::unknown("source", &text, known)))
        }
        _ if text.split('.').any(str::is_empty) => Err(item.must_be("a path like \"geo.country\"")),
        _ => Ok(Source::Path(text.split('.').map(String::from).collect())),
    }
}
