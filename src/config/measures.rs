//! A rollup's `measures`.

use super::error::Fault;
use super::names::Names;
use super::reader::Table;
use crate::core::expr::{AggregateCall, Scope};
use crate::core::problem::Problem;
use crate::core::rollup::{Function, Measure};

const MAX_MEASURES: usize = 100;
const FUNCTIONS: [(&str, Function); 9] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("avg", Function::Avg),
    ("min", Function::Min),
    ("max", Function::Max),
    ("latest", Function::Latest),
    ("earliest", Function::Earliest),
    ("approx_count_distinct", Function::ApproxCountDistinct),
    ("approx_percentile", Function::ApproxPercentile(0.5)),
];

pub fn read(
    table: &Table<'_>,
    scope: Scope<'_>,
    columns: &mut Names,
) -> Result<Vec<Measure>, Fault> {
    if !(1..=MAX_MEASURES).contains(&table.items().count()) {
        let problem = Problem::new(format!("a rollup has from 1 to {MAX_MEASURES} measures"));
        return Err(
            table.fault(problem.help("write them like measures = { events = \"count(*)\" }"))
        );
    }
    let measures = table.items().map(|item| {
        columns.add(item.key()).map_err(|problem| item.key_fault(problem))?;
        measure(item.key(), &item.text()?, scope).map_err(|problem| item.fault(problem))
    });
    measures.collect()
}

fn measure(name: &str, text: &str, scope: Scope<'_>) -> Result<Measure, Problem> {
    let call = AggregateCall::parse(text, scope, &FUNCTIONS.map(|function| function.0))?;
    let (called, function) = FUNCTIONS[call.function];
    let (function, argument) = match (function, call.arguments.as_deref()) {
        (Function::Count, None) => (function, None),
        (Function::ApproxPercentile(_), arguments) => match arguments {
            Some([value, rank]) if let Some(rank @ 0.0..=1.0) = rank.as_number() => {
                (Function::ApproxPercentile(rank), Some(value.clone().expect_number()?))
            }
            _ => {
                let problem =
                    Problem::new(format!("`{called}` takes a value and a rank from 0 to 1"));
                return Err(problem.help("write it like approx_percentile(latency_ms, 0.99)"));
            }
        },
        (Function::Sum | Function::Avg, Some([value])) => {
            (function, Some(value.clone().expect_number()?))
        }
        (_, Some([value])) => (function, Some(value.clone())),
        _ => {
            let or_star = if function == Function::Count { ", or `*`" } else { "" };
            return Err(Problem::new(format!("`{called}` takes one argument{or_star}")));
        }
    };
    Ok(Measure { name: name.into(), function, argument, filter: call.filter })
}
