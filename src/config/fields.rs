//! A stream's `fields`.

use jiff::tz::TimeZone;

use super::error::Fault;
use super::reader::{Item, Table};
use crate::core::expr::{Expr, MAX_DIGITS, MAX_SCALE, Scope};
use crate::core::problem::Problem;
use crate::core::value::{
    Field, FieldType, OwnedValue, Path, Root, Source, TimeUnit, check_time_format,
};

const MAX_PATHS: usize = 16;
const NAMED_TYPES: [FieldType; 10] = [
    FieldType::Text,
    FieldType::Int,
    FieldType::Float,
    FieldType::Bool,
    FieldType::Timestamp(None),
    FieldType::Timestamp(Some(TimeUnit::Days)),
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
    position.ok_or_else(|| {
        let problem = Problem::unknown("field", &name, names);
        item.fault(match name.contains(['(', '|', '/']) {
            true => problem.help("declare it among the stream's fields as NAME = { expr = \"...\" }, and write that name here"),
            false => problem,
        })
    })
}

fn detailed(name: &str, table: &Table<'_>) -> Result<Field, Fault> {
    table.only(&["type", "from", "expr", "default", "time_zone", "local", "format", "encoding"])?;
    if let Some(item) = table.get("expr") {
        return computed(name, table, &item);
    }
    let mut field = typed(name, &table.required("type", "\"text\"")?)?;
    field.source = table.optional("from", source)?.unwrap_or(field.source);
    read_time_keys(&mut field, table)?;
    field.base64_scale = table.optional("encoding", |item| match field.field_type {
        FieldType::Decimal { scale, .. } => item.choice("encoding", &[("base64", scale)]),
        _ => Err(item.key_fault(Problem::new("only a decimal field has an `encoding`"))),
    })?;
    field.default = default(&field, table)?;
    Ok(field)
}

fn default(field: &Field, table: &Table<'_>) -> Result<Option<OwnedValue>, Fault> {
    table.optional("default", |item| {
        let unfit = |cause| Problem::new(format!("the default of `{}`: {cause}", field.name));
        field.parse_text(&item.scalar()?).map_err(|cause| item.fault(unfit(cause)))
    })
}

fn read_time_keys(field: &mut Field, table: &Table<'_>) -> Result<(), Fault> {
    let FieldType::Timestamp(unit) = field.field_type else {
        let stray = ["time_zone", "local", "format"].into_iter().find_map(|key| table.get(key));
        return stray.map_or(Ok(()), |item| {
            Err(item
                .key_fault(Problem::new(format!("only a timestamp field has a `{}`", item.key()))))
        });
    };
    field.time_zone = table.optional("time_zone", Item::time_zone)?;
    match (table.get("time_zone"), table.get("local")) {
        (Some(zone), None) if unit.is_some() => {
            let problem =
                format!("a number in `{}` may count from 1970 in UTC, or in this zone", field.name);
            return Err(zone.key_fault(Problem::new(problem).help(
                "add `local = true` if numbers are the zone's wall clock, as Debezium writes a \
                 DATETIME; or `local = false` if only text without an offset is in that zone",
            )));
        }
        (None, Some(local)) if local.flag()? => {
            let problem = Problem::new("`local = true` needs the zone whose wall clock is meant");
            return Err(local.key_fault(problem.help("add a `time_zone`, like \"Europe/Paris\"")));
        }
        (_, local) => field.is_local = local.as_ref().map_or(Ok(false), Item::flag)?,
    }
    field.time_format = table.optional("format", |item| {
        let format = item.nonempty_text()?;
        let problem = match check_time_format(&format) {
            _ if unit.is_some() => Problem::new("a `format` spells no number since 1970")
                .help("declare the field as plain `timestamp`"),
            Err(cause) => Problem::new(format!("no time can be read in this format: {cause}"))
                .help("write it as for strptime, like \"%d.%m.%Y %H:%M:%S\""),
            Ok(false) if field.time_zone.is_none() => Problem::new("this format has no UTC offset")
                .help(
                    "set the field's `time_zone`, or end the format with %z if the times have one",
                ),
            Ok(_) => return Ok(format),
        };
        Err(item.fault(problem))
    })?;
    Ok(())
}

/// Its type and default are settled by [`complete`], once all fields are known.
fn computed(name: &str, table: &Table<'_>, sql: &Item<'_>) -> Result<Field, Fault> {
    if let Some(stray) =
        table.items().find(|item| !["expr", "type", "default"].contains(&item.key()))
    {
        let problem = Problem::new(format!("a field with `expr` has no `{}`", stray.key()));
        return Err(stray.key_fault(problem.help("declare another field with it, and use that")));
    }
    let declared = table.optional("type", |item| typed(name, item))?;
    let source = Source::Computed { sql: sql.nonempty_text()?, is_cast: declared.is_some() };
    Ok(Field { source, optional: true, ..declared.unwrap_or(Field::new(name, FieldType::Text)) })
}

/// Checks what a field says about other fields, and about the stream's `unnest`.
pub fn complete(
    fields: &mut [Field],
    index: usize,
    item: &Item<'_>,
    unnest: Option<&Path>,
) -> Result<(), Fault> {
    let unnested = unnest.map_or(&[][..], |path| &path.steps);
    for path in fields[index].paths() {
        let array = Path { root: path.root, steps: path.to_element().into() };
        if !array.steps.is_empty()
            && (path.root != Root::Payload || !unnested.starts_with(&array.steps))
        {
            let problem =
                Problem::new(format!("`{path}` is in an array that the stream does not unnest"));
            let (array, first) = (array.to_string(), path.to_string().replace("[]", "[0]"));
            let array = toml::Value::from(array.trim_end_matches("[]"));
            let mut help = format!("for only the first element, write `{first}`");
            if path.root == Root::Payload {
                help = format!("to count each element, give the stream `unnest = {array}`; {help}");
            }
            return Err(item.fault(problem.help(help)));
        }
    }
    let Source::Computed { is_cast, .. } = fields[index].source else { return Ok(()) };
    let (table, scope) =
        (item.table()?, Scope { fields, time_zone: &TimeZone::UTC, has_repeats: false });
    let blame = |problem| table.get("expr").unwrap_or(item.clone()).fault(problem);
    let kind = Expr::of_field(index, scope).map_err(blame)?.kind();
    if !is_cast {
        fields[index].field_type = FieldType::of(kind);
    }
    fields[index].default = default(&fields[index], &table)?;
    Ok(())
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
    let paths = item.one_or_more()?.iter().map(path).collect::<Result<Vec<_>, _>>()?;
    match paths.len() {
        1..=MAX_PATHS => Ok(Source::Paths(paths)),
        _ => Err(item.must_be(&format!("a path, or a list of 1 to {MAX_PATHS} paths"))),
    }
}

pub fn path(item: &Item<'_>) -> Result<Path, Fault> {
    item.nonempty_text()?.parse().map_err(|problem: Problem| item.fault(problem))
}
