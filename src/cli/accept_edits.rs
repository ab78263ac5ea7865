//! `tallyfold accept-edits`

use super::confirm::Consent;
use super::findings::some_of;
use super::table::printable;
use super::{Common, print};
use crate::commands::report::rollup_named;
use crate::config::Needs;
use crate::core::rollup::{Shape, bucket_text};
use crate::error::Result;
use crate::services::clock::now_us;
use crate::services::store::Store;

/// Take rows that were edited or added by hand as right, so that `verify` passes them
#[derive(clap::Args)]
#[command(after_help = "\
It changes no row. It names the buckets, and exits 2 without a yes.

Examples:
  tallyfold accept-edits api_usage_daily        see which buckets were edited
  tallyfold accept-edits api_usage_daily --yes  and keep them as they are")]
pub struct Args {
    rollup: String,
    #[command(flatten)]
    consent: Consent,
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let plan = common.plan(Needs::Everything)?;
        let shape = Shape::of(rollup_named(&plan, &self.rollup)?);
        let (name, store) = (shape.name(), Store::open_existing(&plan.database)?);
        let Some(edited) = store.edited_buckets(&shape).await? else {
            return print(printable(&format!("{name} has no edits to accept.")));
        };
        let buckets = edited.iter().map(|bucket| bucket_text(shape.rollup.bucket, *bucket));
        let effect = format!(
            "{name} keeps its rows of {} as they are, and no rebuild will replace them",
            some_of(&Vec::from_iter(buckets))
        );
        self.consent.ask(&effect)?;
        store.accept_edits(&shape, &edited, &effect, now_us()).await?;
        print("The edits are accepted.")
    }
}
