//! `tallyfold query`

use std::io::{self, Write};
use std::ops::ControlFlow;

use super::{Common, table, written};
use crate::commands::report::query::{Query, QueryOptions, Question};
use crate::commands::report::rollup_named;
use crate::commands::report::sheet::{Entry, Sheet};
use crate::config::Needs;
use crate::error::Result;
use crate::services::store::Store;

/// Show a rollup's rows by range and key, regrouped if you like
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tallyfold query api_usage_daily --key api_key=k1 --from 2026-12-01
  tallyfold query api_usage_daily --bucket month --by api_key --csv > invoices.csv
  tallyfold query api_usage_daily --bucket all --by endpoint --top 10 --sort errors
  tallyfold query banner_clicks_daily --bucket week --by    each week's visitors, over all banners")]
pub struct Args {
    /// The rollup's name
    rollup: String,
    #[command(flatten)]
    request: QueryOptions,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print a JSON list of objects
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let question = Question::new(rollup_named(&plan, &self.rollup)?, &self.request)?;
        question.notes.iter().for_each(|note| eprintln!("note: {note}"));
        let mut snapshot = Store::open_existing(&plan.database)?.snapshot().await?;
        let query = Query::open(&mut snapshot, &question).await?;

        let mut output = match (self.csv, self.json) {
            (true, _) => Output::Csv { has_begun: false },
            (_, true) => Output::Json { has_begun: false },
            _ => Output::Table { pages: table::Pages::default(), marks: query.may_be_partial() },
        };
        let mut outcome = Ok(());
        let write = |page| {
            outcome = io::stdout().write_all(output.render(page).as_bytes());
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        query.run(&mut snapshot, plan.flush.max_memory_bytes, write).await?;
        snapshot.end().await?;
        written(outcome.and_then(|()| io::stdout().write_all(output.ending().as_bytes())))
    }
}

enum Output {
    /// `marks`: whether the column that marks partial rows is worth showing.
    Table {
        pages: table::Pages,
        marks: bool,
    },
    Csv {
        has_begun: bool,
    },
    Json {
        has_begun: bool,
    },
}

impl Output {
    fn render(&mut self, mut page: Sheet) -> String {
        match self {
            Self::Table { pages, marks } => {
                page.columns.truncate(page.columns.len() - usize::from(!*marks));
                for row in &mut page.rows {
                    let is_partial = row.pop() == Some(Entry::Bool(true));
                    row.extend(marks.then(|| if is_partial { "partial" } else { "" }.into()));
                }
                pages.render(&page) + "\n"
            }
            Self::Csv { has_begun } => page.to_csv(!std::mem::replace(has_begun, true)),
            Self::Json { has_begun } => String::from_iter(page.objects().map(|object| {
                let lead = if std::mem::replace(has_begun, true) { ",\n" } else { "[\n" };
                lead.to_owned() + &serde_json::to_string(&object).expect("keys are text")
            })),
        }
    }

    fn ending(&self) -> &'static str {
        match self {
            Self::Json { has_begun: true } => "\n]\n",
            Self::Json { has_begun: false } => "[]\n",
            _ => "",
        }
    }
}
