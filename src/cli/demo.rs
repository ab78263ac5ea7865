//! `tallyfold demo`

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::{print, progress_bar, signals, table};
use crate::commands::demo::{Source, Stage};
use crate::commands::http;
use crate::commands::run::{self, Health, Mode};
use crate::error::{Error, Result};
use crate::services::clock::now_us;

const LIVE_HISTORY: u64 = 50_000;
const LIVE_PAUSE: Duration = Duration::from_millis(50);

/// See it work: the real pipeline on an embedded broker and SQLite
#[derive(clap::Args)]
#[command(after_help = "\
It needs no configuration and no services, and leaves nothing behind.

Examples:
  tallyfold demo                   live totals and the dashboard, until Ctrl-C
  tallyfold demo --events 1000000  count a million events, and check the tables")]
pub struct Args {
    /// End after this many events, and check the tables against what was sent
    #[arg(long, value_name = "N")]
    events: Option<u64>,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let interrupted = signals::stop_requested();
        let stage = Stage::set_up().await?;
        let (health, is_over) = (Arc::new(Health::default()), Notify::new());
        let show = async {
            match self.events {
                Some(events) => count_and_check(&stage, events).await,
                None => trickle(&stage, health.clone()).await,
            }
        };
        let service =
            run::run(stage.plan.clone(), Mode::Forever, health.clone(), is_over.notified());
        let mut service = std::pin::pin!(service);
        let outcome = tokio::select! {
            outcome = show => outcome,
            outcome = &mut service => return outcome,
            () = interrupted => match self.events {
                Some(_) => Err(Error::Failed("interrupted before the tables were checked".into())),
                None => Ok(()),
            },
        };
        is_over.notify_one();
        outcome.and(service.await)
    }
}

async fn count_and_check(stage: &Stage, events: u64) -> Result<()> {
    let source = with_history(stage, events).await?;
    print(totals(stage, 8).await?)?;
    let differences = source.differences().await?;
    if differences.is_empty() {
        return print("Checked: every row matches the totals worked out from the events sent.");
    }
    print(differences[..differences.len().min(20)].join("\n"))?;
    Err(Error::failed(format!("the tables differ in {} places", differences.len())))
}

async fn trickle(stage: &Stage, health: Arc<Health>) -> Result<()> {
    let banner = format!(
        "Dashboard: http://{}/  (Ctrl-C ends the demo)\nMeanwhile: tallyfold status -c {}\n",
        http::serve(&stage.plan, health).await?,
        stage.config_file.display(),
    );
    print(&banner)?;
    let mut source = with_history(stage, LIVE_HISTORY).await?;
    // A terminal is redrawn; a log grows, so it gets fewer.
    let is_terminal = std::io::stdout().is_terminal();
    let events_between = if is_terminal { 20 } else { 100 };
    loop {
        let totals = totals(stage, 3).await?;
        print(if is_terminal {
            format!("\x1b[H\x1b[J{banner}\n{}", totals.trim_end())
        } else {
            totals
        })?;
        for _ in 0..events_between {
            source.send(now_us() / 1000)?;
            tokio::time::sleep(LIVE_PAUSE).await;
        }
    }
}

async fn with_history(stage: &Stage, events: u64) -> Result<Source<'_>> {
    let mut source = Source::connect(stage)?;
    let bar = progress_bar::new(events, "counting two weeks of events");
    source.send_history(events, |stored| bar.set_position(stored)).await?;
    Ok(source)
}

async fn totals(stage: &Stage, rows_each: usize) -> Result<String> {
    let mut text = String::new();
    for rollup in stage.plan.rollups() {
        let (rows, newest) = stage.newest_rows(rollup, rows_each).await?;
        let (name, shown) = (&rollup.name, newest.rows.len());
        text += &format!("{name}: {shown} of {rows} rows\n{}\n\n", table::render(&newest));
    }
    Ok(format!("{text}{} events went through Kafka into SQLite.\n", stage.events_stored().await?))
}
